"""Format version 1, which differs only in `runs`, presented as the present version."""

import re
from typing import Any

import pyarrow as pa

from tims2parquet.core import schema
from tims2parquet.core.times import utc_time

#: The columns that version 1 has. Its `acquired_at` is text.
COLUMNS = schema.RUNS.names[: schema.RUNS.names.index("acquired_at_text")]
#: Finds the analyser in `details`. Bruker runs, which all have the same, lack it there.
ANALYSER_IN_DETAILS = '"analyser": "([^"]+)"'
ANALYSER_OF_VENDOR = {"Bruker": "Q-TOF"}


def upgraded_row(row: dict[str, Any]) -> dict[str, Any]:
    """A row of `runs` of any version, with the present columns."""
    if "acquired_at_text" in row or "acquired_at" not in row:
        return row
    stated = re.search(ANALYSER_IN_DETAILS, row["details"] or "")
    return row | {
        "acquired_at": utc_time(row["acquired_at"]),
        "acquired_at_text": row["acquired_at"],
        "analyser": stated[1] if stated else ANALYSER_OF_VENDOR.get(row["vendor"]),
        # Version 1 applied no recalibration, and took no checksum of the source.
        "calibration": schema.AS_ACQUIRED,
        "acquisition_calibration": False,
        "source_checksum": None,
    }


def runs_schema() -> pa.Schema:
    fields = map(schema.RUNS.field, COLUMNS)
    return pa.schema(f.with_type(pa.string()) if f.name == "acquired_at" else f for f in fields)
