"""A raw run as a source of spectra."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import offsets_of
from tims2parquet.core.points import PointBuffer
from tims2parquet.errors import Finding, RunError
from tims2parquet.readers.run import Run
from tims2parquet.readers.streaming import read_frames
from tims2parquet.readers.summary import count_spectra, summarise
from tims2parquet.spectra.source import FramePoints, Request, Source


class RawSource(Source):
    """Every spectrum of an open run."""

    def __init__(self, reader: Run) -> None:
        self._reader, self.run = reader, reader.name
        self.frames, self.axes = reader.frames, reader.axes
        self.spectra, self.selections = reader.spectrum_index()
        summary = summarise(reader.header, reader.frames, count_spectra(self.spectra))
        self.run_row = dict.fromkeys(schema.RUNS.names) | summary | asdict(reader.options)

    def whole_run(self) -> Source:
        return self

    def point_counts(self, table: str) -> NDArray[np.int64]:
        return self._reader.estimated_points(table)

    def readers(
        self, requests: Sequence[Request], threads: int
    ) -> Iterator[Callable[[], FramePoints]]:
        return (partial(self._decode, request) for request in requests)

    def refusal(self, problem: str) -> RunError:
        return RunError(f"{self._reader.path} {problem}")

    def _decode(self, request: Request) -> FramePoints:
        bad_frames: list[Finding] = []
        noted = bad_frames if self._reader.options.skip_bad_frames else None
        buffer = PointBuffer(int(self.point_counts("peaks")[request.rows].clip(0).sum()) + 1)
        counts = [
            read_frames(self._reader, table, [row], buffer, noted)[0]
            for table, row in request.tables_and_rows()
        ]
        skipped = [finding.frame for finding in bad_frames]
        return FramePoints(offsets_of(counts), buffer.filled, skipped, True)
