"""Consecutive spectra of one run, with all that describes them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import arrow, scalar, viewed
from tims2parquet.spectra.arrays import Spectra
from tims2parquet.spectra.processing import Picking, SpectrumOptions, Steps
from tims2parquet.spectra.spectrum import Spectrum


@dataclass(frozen=True)
class Batch:
    """It can be sent to a process."""

    run: str
    run_row: dict[str, Any]
    spectra: pa.Table
    #: Each spectrum's first frame.
    frames: pa.Table
    arrays: Spectra
    #: Each spectrum's `Picking`, and all that was done to the spectra of each.
    pickings: NDArray[np.int64]
    steps: dict[Picking, Steps]
    #: How many spectra of its stream come before it.
    start: int = 0

    def __len__(self) -> int:
        return len(self.spectra)

    def __iter__(self) -> Iterator[Spectrum]:
        rows = zip(_rows(self.spectra), _rows(self.frames), strict=True)
        return (self.spectrum(k, row, frame) for k, (row, frame) in enumerate(rows))

    def spectrum(self, k: int, row: dict[str, Any], frame: dict[str, Any]) -> Spectrum:
        arrays, picking = self.arrays, Picking(self.pickings.item(k))
        points = slice(arrays.offsets.item(k), arrays.offsets.item(k + 1))
        return Spectrum(
            self.run,
            arrays.mz[points],
            arrays.intensity[points],
            None if arrays.mobility is None else arrays.mobility[points],
            arrays.tof[points],
            schema.CENTROID if picking else frame["representation"],
            row,
            frame,
            self.run_row,
            self.steps[picking],
        )

    def take(self, chosen: slice | NDArray[np.int64]) -> "Batch":
        # Taken and not sliced: pickling a slice of an Arrow table copies the whole table.
        rows = arrow(np.arange(len(self))[chosen])
        arrays = self.arrays.part(chosen) if isinstance(chosen, slice) else self.arrays.take(chosen)
        return replace(
            self,
            spectra=self.spectra.take(rows),
            frames=self.frames.take(rows),
            arrays=arrays,
            pickings=self.pickings[chosen],
        )

    def with_zeros(self) -> "Batch":
        """As `Spectrum.with_zeros`, for each."""
        if self.pickings.all() or self.frames["sample_count"].null_count == len(self):
            return self
        return replace(self, arrays=Spectra.joined([each.with_zeros() for each in self]))

    def spectrum_numbers(self) -> pa.Array:
        """The `spectrum` column, with NULL for a whole frame or a sum that is no spectrum."""
        values = viewed(self.spectra["spectrum"])
        return arrow(values, mask=values < 0)

    def rows(self, columns: pa.Schema) -> pa.RecordBatch:
        """One row for each spectrum, with the columns of `row_schema`."""
        offsets = arrow(self.arrays.offsets, pa.int32())
        flat = (self.arrays.mz, self.arrays.intensity, self.arrays.mobility)
        described = self.spectra.combine_chunks().to_batches()[0].columns[1 : len(schema.SPECTRA)]
        lists = [
            pa.ListArray.from_arrays(offsets, arrow(each)) for each in flat if each is not None
        ]
        run = [pa.repeat(scalar(self.run), len(self))] * ("run" in columns.names)
        return pa.record_batch([*run, self.spectrum_numbers(), *described, *lists], schema=columns)


def _rows(table: pa.Table) -> Iterable[dict[str, Any]]:
    """As `to_pylist`, which spends most of its time on the columns that are all NULL."""
    empty = dict.fromkeys(table.column_names)
    filled = [name for name in empty if table[name].null_count < len(table)]
    return (empty | row for row in table.select(filled).to_pylist())


def row_schema(options: SpectrumOptions, with_run: bool) -> pa.Schema:
    """The columns of `spectra`, and then a spectrum's arrays as lists."""
    fields = [*schema.SPECTRA, *(pa.field(name, pa.list_(pa.float64())) for name in options.lists)]
    if with_run:
        fields[:1] = [pa.field("run", pa.string(), False), fields[0].with_nullable(True)]
    return pa.schema(fields)


def as_reader(
    batches: Iterable[Batch], options: SpectrumOptions, with_run: bool
) -> pa.RecordBatchReader:
    columns = row_schema(options, with_run)
    return pa.RecordBatchReader.from_batches(columns, (batch.rows(columns) for batch in batches))
