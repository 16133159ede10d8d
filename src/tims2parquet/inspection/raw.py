"""Decoding a whole raw run, for its findings."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.options import ReadOptions
from tims2parquet.core.threads import map_in_order
from tims2parquet.errors import Finding, RunError
from tims2parquet.readers.discovery import locate
from tims2parquet.readers.opening import open_with
from tims2parquet.readers.run import Run
from tims2parquet.readers.streaming import plan_batches, read_chunks
from tims2parquet.readers.summary import count_mismatches


def check_run(path: Path, threads: int | None) -> list[Finding]:
    # What is no run at all is an error of the caller's, not a finding.
    locate(path)
    try:
        with open_with(path, ReadOptions(approximate_calibration=True)) as run:
            return run.findings() + _decode_all(run, threads)
    except RunError as error:
        return [Finding(error.code, "error", str(error))]


def _decode_all(run: Run, threads: int | None) -> list[Finding]:
    bad_frames: list[Finding] = []
    counts = {table: np.zeros(len(run.frames), np.int64) for table in schema.POINT_TABLES}

    def count(batch: tuple[str, NDArray[np.int64]]) -> None:
        table, rows = batch
        for chunk in read_chunks(run, table, rows, bad_frames):
            counts[table][chunk.rows] = np.diff(chunk.offsets)

    every_row = np.arange(len(run.frames))
    batches = ((table, rows) for table in counts for rows in plan_batches(run, table, every_row))
    list(map_in_order(count, batches, threads))
    by_frame = {finding.frame or 0: finding for finding in bad_frames}
    is_read = ~np.isin(run.axes.frame_ids, list(by_frame))
    mismatches = count_mismatches(run.frames.filter(is_read), counts["peaks"][is_read])
    return [by_frame[frame] for frame in sorted(by_frame)] + mismatches
