"""The summary of a raw run or of a dataset."""

import json
import math
from datetime import UTC, datetime
from typing import Any

from tims2parquet.core.arguments import AnyPath, Runs
from tims2parquet.errors import UsageError
from tims2parquet.store.opening import is_dataset, open_store
from tims2parquet.store.snapshots import RunFinder, resolve_runs


def info(path: AnyPath, runs: Runs = None) -> dict[str, Any]:
    """A raw run's row of `runs`; or a dataset's totals, with its rows.

    No frame is decoded, so a raw run's `peak_count` is None where its index does not tell it.

    Args:
        path: A raw run or a dataset.
        runs: The names of the runs to include of a dataset. By default, all.

    Example:
        >>> t2p.info("out")["run_count"]
        4
    """
    # Imported late, so that a dataset does not wait for numba.
    if not is_dataset(path):
        from tims2parquet.run import open_run

        if runs is not None:
            raise UsageError(f"{path} is not a dataset, so it has no runs to choose from.")
        with open_run(path, approximate_calibration=True) as run:
            return _for_json({"run": run.name} | run.summary())
    finder = RunFinder(open_store(path))
    snapshot = finder.snapshot(
        None if runs is None else resolve_runs(finder.store, runs, finder.names())
    )
    rows: list[dict[str, Any]] = [{"run": name} | run.row for name, run in snapshot.runs.items()]
    for row in rows:
        row["details"] = json.loads(row["details"])
    totals = {
        name: sum(row[name] for row in rows)
        for name in ("frame_count", "spectrum_count", "peak_count", "source_bytes")
    }
    return _for_json(
        {"dataset": str(snapshot.store), "run_count": len(rows), **totals, "runs": rows}
    )


def _for_json(value: Any) -> Any:
    """None in place of NaN, and text in place of a time, since JSON has neither."""
    if isinstance(value, datetime):
        return value.replace(tzinfo=UTC).isoformat()
    if isinstance(value, dict):
        return {key: _for_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_for_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
