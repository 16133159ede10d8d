"""The summary of a raw run or of a dataset."""

import json
import math
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from tims2parquet.dataset import open_dataset
from tims2parquet.errors import UsageError
from tims2parquet.readers import open_run
from tims2parquet.store.layout import finished_runs, is_dataset, read_run_row


def info(path: str | PathLike[str], runs: Iterable[str] | None = None) -> dict[str, Any]:
    """A raw run's row of `runs`; or a dataset's totals, with its rows (or those of some `runs`).

    No frame is decoded, so a raw run's `peak_count` is None where its index does not tell it.
    """
    if not is_dataset(Path(path)):
        if runs:
            raise UsageError(f"{path} is not a dataset, so it has no runs to choose from.")
        with open_run(path, approximate_calibration=True) as run:
            return _finite({"run": run.name} | run.summary())
    dataset = open_dataset(path, runs)
    files = finished_runs(dataset.path, dataset.runs)
    rows: list[dict[str, Any]] = [{"run": run} | read_run_row(file) for run, file in files.items()]
    for row in rows:
        row["details"] = json.loads(row["details"])
    totals = {
        name: sum(row[name] for row in rows)
        for name in ("frame_count", "spectrum_count", "peak_count", "source_bytes")
    }
    return _finite({"dataset": str(dataset.path), "run_count": len(rows), **totals, "runs": rows})


def _finite(value: Any) -> Any:
    """None in place of NaN, which JSON lacks."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
