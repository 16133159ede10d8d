"""Finding a few rows of one run's tables without reading them all."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core.arrays import numbers
from tims2parquet.errors import QueryError
from tims2parquet.store.layout import open_file, read_run_table, run_table_file


@dataclass(frozen=True)
class Wanted:
    """Spectra of one run by number, and frames that are wanted whole."""

    run: str
    spectra: NDArray[np.int64]
    whole_frames: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))


def rows_with(root: Path, table: str, run: str, column: str, values: NDArray[Any]) -> pa.Table:
    """The rows whose `column` is among `values`, each of which must occur."""
    values = np.unique(values)
    with open_file(run_table_file(root, table, run)) as file:
        position, groups = file.schema.names.index(column), []
        for group in range(file.num_row_groups):
            bounds = file.metadata.row_group(group).column(position).statistics
            if np.searchsorted(values, bounds.min) < np.searchsorted(values, bounds.max, "right"):
                groups.append(group)
        rows = file.read_row_groups(groups, use_threads=False)
    stored = rows[column].to_numpy()
    is_wanted = np.isin(stored, values)
    require_found(run, column, np.setdiff1d(values, stored[is_wanted]).tolist())
    return rows.filter(is_wanted)


def numbers_of_ids(root: Path, run: str, native_ids: pa.Array) -> NDArray[np.int64]:
    stored = read_run_table(root, "spectra", run, ["native_id"])["native_id"].combine_chunks()
    found = pc.index_in(native_ids, value_set=stored)
    require_found(run, "native_id", native_ids.filter(found.is_null()).to_pylist())
    return numbers(found, np.int64)


def require_found(run: str, column: str, missing: list[Any]) -> None:
    if missing:
        more = f" (nor {len(missing) - 1:,} others)" if len(missing) > 1 else ""
        table = "frames" if column == "frame" else "spectra"
        raise QueryError(
            f"{run} has no {column} {missing[0]!r}{more}. The {table} table lists those it has."
        )
