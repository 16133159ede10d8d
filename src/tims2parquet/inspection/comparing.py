"""Comparing a dataset with its raw runs, peak by peak.

The raw side is the streaming reader, so the writer's tiling is checked too.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import fields
from functools import cached_property, partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tims2parquet.conversion.identity import identify
from tims2parquet.conversion.point_hashes import first_differing_frame
from tims2parquet.conversion.sameness import index_differences
from tims2parquet.conversion.sources import Source, find_sources, left_behind_lines
from tims2parquet.core import schema
from tims2parquet.core.options import ReadOptions
from tims2parquet.core.threads import map_in_order
from tims2parquet.errors import DatasetError, Finding, NewerFormatError, RunError
from tims2parquet.inspection.integrity import check_dataset
from tims2parquet.readers.foreign import unconverted_data
from tims2parquet.readers.opening import open_with
from tims2parquet.readers.run import Run
from tims2parquet.readers.streaming import stream_points
from tims2parquet.store.base import BucketError, Store
from tims2parquet.store.runs import StoredRun
from tims2parquet.store.snapshots import RunFinder


def compare_sources(store: Store, paths: list[Path], threads: int | None) -> list[Finding]:
    findings, names = [], _Names(store)
    left_behind: dict[Path, str] = {}
    for source in find_sources(paths, name_depth=1, left_behind=left_behind):
        try:
            findings += _compare_source(store, source, names.of(source), threads)
        except RunError as error:
            findings.append(Finding(error.code, "error", str(error)))
    return findings + [
        Finding("left_behind", "warning", line) for line in left_behind_lines(left_behind)
    ]


def _compare_source(
    store: Store, source: Source, name: str | None, threads: int | None
) -> list[Finding]:
    if name is None:
        message = f"{source.path} is not in {store}. Convert it"
        return [Finding("run_not_converted", "error", message)]
    findings = check_dataset(store, [name], threads)
    if findings:
        return findings
    converted = RunFinder(store).snapshot([name]).run(name)
    row = converted.row
    options = ReadOptions(**{field.name: row[field.name] for field in fields(ReadOptions)})
    with open_with(source.path, options) as run:
        difference = next(_differences(converted, run, threads), None)
    if difference:
        message = (
            f"{name} in {store} differs from {source.path}: {difference}. If that is the right "
            "source, convert it again with --overwrite"
        )
        return [Finding("source_mismatch", "error", message)]
    findings += unconverted_data(run.path)
    if row["skipped_frames"]:
        message = f"{row['skipped_frames']:,} frames of {source.path} were skipped as unreadable"
        findings.append(Finding("bad_frame", "warning", message))
    message = f"all {row['peak_count']:,} peaks of {name} equal those of {source.path}"
    return [*findings, Finding("source_matches", "info", message)]


class _Names:
    """Finds a source's run by its fingerprint, since it may have another name; else by its name."""

    def __init__(self, store: Store) -> None:
        self._finder = RunFinder(store)
        self._finished = sorted(self._finder.names())

    def of(self, source: Source) -> str | None:
        with open_with(
            source.path, ReadOptions(approximate_calibration=True, acquisition_calibration=True)
        ) as run:
            fingerprint = identify(run)["source_fingerprint"]
        own = source.run if source.run in self._finished else None
        if own and self._fingerprint(own) == fingerprint:
            return own
        twins = self._by_fingerprint.get(fingerprint, [])
        return min(twins, key=lambda name: not name.endswith(source.run), default=own)

    @cached_property
    def _by_fingerprint(self) -> dict[str | None, list[str]]:
        names = defaultdict(list)
        for name in self._finished:
            names[self._fingerprint(name)].append(name)
        return names

    def _fingerprint(self, name: str) -> str | None:
        try:
            run = self._finder.find(name)
            return run.row["source_fingerprint"] if run else None
        except (NewerFormatError, BucketError):
            raise
        except DatasetError:
            # The check of that run's files reports it.
            return None


def _differences(converted: StoredRun, run: Run, threads: int | None) -> Iterator[str]:
    yield from index_differences(converted, run)
    frames = converted.read("frames")

    columns = [
        name for name in schema.PEAKS.names if name != "mobility" or not converted.row["compact"]
    ]

    def stored(table: str, file: str | None) -> Iterator[pa.Table]:
        if file is not None:
            with converted.open(table, file) as tiles:
                for tile in range(tiles.metadata.num_row_groups):
                    yield tiles.read([tile], columns)

    def compare(block: tuple[str, str | None]) -> str | None:
        table, file = block
        homes = frames[schema.POINT_COLUMNS[table][1]]
        own = frames["frame"].filter(homes.is_null() if file is None else pc.equal(homes, file))
        raw = partial(stream_points, run, table, own.to_pylist(), table == "centroids", threads=1)
        frame = first_differing_frame(raw, partial(stored, table, file), columns)
        return None if frame is None else f"the {table} of frame {frame} are not the same"

    blocks = [
        (table, file)
        for table, (_, file_column) in schema.POINT_COLUMNS.items()
        for file in pc.unique(frames[file_column]).to_pylist()
    ]
    yield from filter(None, map_in_order(compare, blocks, threads))
