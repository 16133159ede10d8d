"""Parquet with one row for each spectrum."""

from collections.abc import Callable, Iterable
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from tims2parquet.core import schema
from tims2parquet.core.arrays import arrow, joined, scalar
from tims2parquet.export.peak_lists import processing_text
from tims2parquet.spectra.batches import Batch, row_schema
from tims2parquet.spectra.describing import CONVERSION, caveats
from tims2parquet.spectra.matches import MATCH_FIELDS, match_column
from tims2parquet.spectra.pipeline import Stream
from tims2parquet.spectra.processing import SpectrumOptions

# With the columns of `spectra`, these tell all that a token does.
_OF_FRAMES = ("scan_type", "mz_lower", "mz_upper", "x", "y", "spot")
_OF_RUN = ("vendor", "format", "instrument", "software", "software_version", "mobility_unit")


def write_rows(
    streams: Iterable[Stream],
    options: SpectrumOptions,
    has_matches: bool,
    file: BinaryIO,
    threads: int,
    advance: Callable[[int], None],
) -> None:
    basic = row_schema(options, with_run=True)
    texts = [(name, pa.string()) for name in ("representation", "processing", *_OF_RUN)]
    of_matches = list(MATCH_FIELDS) * has_matches
    columns = pa.schema([*basic, *map(schema.FRAMES.field, _OF_FRAMES), *texts, *of_matches])

    def rows(batch: Batch) -> pa.RecordBatch:
        notes = caveats(batch.run_row)
        done = {
            picking: "; ".join([processing_text([CONVERSION, *steps]), *notes])
            for picking, steps in batch.steps.items()
        }
        representation = joined(batch.frames["representation"])
        if options.centroid:
            representation = pa.repeat(scalar(schema.CENTROID), len(batch))
        arrays = [
            *batch.rows(basic).columns,
            *(joined(batch.frames[name]) for name in _OF_FRAMES),
            representation,
            arrow([done[picking] for picking in batch.pickings.tolist()]),
            *(pa.repeat(scalar(batch.run_row[k], pa.string()), len(batch)) for k in _OF_RUN),
            *(match_column(batch, field) for field in of_matches),
        ]
        return pa.record_batch(arrays, schema=columns)

    plain = [name for name in columns.names if name not in options.lists]
    with pq.ParquetWriter(
        file,
        columns,
        compression="zstd",
        use_dictionary=plain,
        write_statistics=plain,
        use_byte_stream_split=[f"{name}.list.element" for name in options.lists],
    ) as writer:
        for stream in streams:
            for batch in stream.map(rows, threads):
                writer.write(batch)
                advance(len(batch))
