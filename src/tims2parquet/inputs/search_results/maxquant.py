"""The results of MaxQuant."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tims2parquet.core.arrays import arrow, numbers
from tims2parquet.core.row_files import RowFile
from tims2parquet.errors import QueryError
from tims2parquet.inputs.columns import Cells
from tims2parquet.inputs.files import open_table
from tims2parquet.inputs.headings import find_named, heading_key
from tims2parquet.inputs.messages import warn
from tims2parquet.inputs.search_results.layout import Layout
from tims2parquet.inputs.values import matches

MAXQUANT = Layout(
    "MaxQuant",
    {
        "run": "Raw file",
        "spectrum": "Scan number|MS/MS scan number",
        "peptide": "Modified sequence",
        "label": "Labeling state",
        "charge": "Charge",
        "protein": "Proteins",
        "decoy": "Reverse|Decoy",
        "rt": "Retention time",
        "mobility": "1/K0",
        "calculated_mz": "m/z",
        "calculated_mass": "Mass",
        "error_probability": "PEP",
    },
    ("run", "spectrum", "peptide", "charge"),
    "min",
    hides_labels=True,
)

_SCANS_FILE = "accumulatedMsmsScans"
_HEADINGS = {"run": "Raw file", "scan": "Scan number", "precursors": "PASEF precursor IDs"}
_SCANS = pa.schema({"source": pa.int32(), "number": pa.int64(), "precursors": pa.string()})


def summed_precursors(results: Path, sources: list[str]) -> RowFile | None:
    """Read which precursors MaxQuant summed for each of its scans, from a file beside `results`."""
    # The file may have been compressed or saved again, as the results may.
    found = sorted(
        results.parent.glob(f"{_SCANS_FILE}.*"), key=lambda each: (each.suffix != ".txt", each)
    )
    if not found:
        return None

    def batches() -> Iterator[pa.Table]:
        table = open_table(found[0], lambda name: heading_key(name) == "scannumber", "scan numbers")
        roles = find_named(table.header, _HEADINGS)
        for batch in table.batches():
            cells = Cells(table, batch, roles)
            source = numbers(pc.index_in(cells.text("run"), arrow(sources)), np.int32, -1)
            number, ids = np.nan_to_num(cells.numbers("scan")), cells.words("precursors")
            rows = pa.table([arrow(source), arrow(number.astype(np.int64)), ids], schema=_SCANS)
            yield rows.filter(arrow(matches(ids, r"^\d{1,9}(;\d{1,9}){0,99}$") & (source >= 0)))

    try:
        return RowFile.of_batches(_SCANS, batches())
    except QueryError as error:
        warn(f"{error} Without it, MaxQuant's rows are linked by m/z and time.")
        return None
