"""Finding a few rows of one run's tables without reading them all."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core.arrays import arrow, joined, numbers, viewed
from tims2parquet.errors import QueryError
from tims2parquet.store.runs import StoredRun


@dataclass(frozen=True)
class Wanted:
    """Spectra of one run by number, and frames that are wanted whole."""

    run: StoredRun
    spectra: NDArray[np.int64]
    whole_frames: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    #: The peptides of the spectra, where the rows had some. Each `spectrum` has one row or more,
    #: with `peptide`, `charge`, `q_value`, `is_decoy` and `calculated_mz`. The best comes first.
    matches: pa.Table | None = None

    @classmethod
    def all_of(cls, run: StoredRun) -> "Wanted":
        return cls(run, np.arange(run.row["spectrum_count"]))

    def levels(self) -> NDArray[Any]:
        """The MS level of each spectrum and whole frame."""
        levels = viewed(self.run.read("spectra", ["ms_level"])["ms_level"])[self.spectra]
        if not len(self.whole_frames):
            return levels
        frames = rows_with(self.run, "frames", "frame", self.whole_frames)
        return np.concatenate([levels, viewed(frames["ms_level"])])

    def __len__(self) -> int:
        return len(self.spectra) + len(self.whole_frames)


def rows_with(run: StoredRun, table: str, column: str, values: NDArray[Any]) -> pa.Table:
    """The rows whose `column` is among `values`, each of which must occur."""
    values = np.unique(values)
    with run.open(table) as file:
        groups = [
            group
            for group, (least, most) in enumerate(file.bounds(column))
            if np.searchsorted(values, least) < np.searchsorted(values, most, "right")
        ]
        rows = file.read(groups)
    stored = viewed(rows[column])
    is_wanted = np.isin(stored, values)
    require_found(run, column, values[~np.isin(values, stored[is_wanted])].tolist())
    return rows if is_wanted.all() else rows.filter(arrow(is_wanted))


def numbers_of_ids(run: StoredRun, native_ids: pa.Array) -> NDArray[np.int64]:
    stored = joined(run.read("spectra", ["native_id"])["native_id"])
    found = pc.index_in(native_ids, value_set=stored)
    require_found(run, "native_id", native_ids.filter(found.is_null()).to_pylist())
    return numbers(found, np.int64)


def require_found(run: StoredRun, column: str, missing: list[Any]) -> None:
    if missing:
        more = f" (nor {len(missing) - 1:,} others)" if len(missing) > 1 else ""
        table = "frames" if column == "frame" else "spectra"
        raise QueryError(f"{run.name} has no {column} {missing[0]!r}{more}. See the {table} table.")
