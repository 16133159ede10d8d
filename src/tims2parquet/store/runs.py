"""One finished run of a dataset: the files that it lists, and reading exactly those."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from tims2parquet.core import schema, traces
from tims2parquet.errors import DatasetError, RunReplacedError
from tims2parquet.store import format_1, layout
from tims2parquet.store.base import FileState, Store
from tims2parquet.store.bucket_files import BucketFile

#: The columns of `runs` that must be the same throughout a dataset.
DATASET_WIDE = ("pressure_compensation", "stored_counts", "compact")


class OpenFile(NamedTuple):
    """A Parquet file that any number of threads may read."""

    metadata: pq.FileMetaData
    source: pa.NativeFile

    def read(self, groups: Iterable[int], columns: list[str] | None = None) -> pa.Table:
        groups, source = list(groups), self.source
        if isinstance(source, BucketFile):
            source = source.holding(self._spans(groups, columns))
        file = pq.ParquetFile(source, metadata=self.metadata, pre_buffer=False)
        return file.read_row_groups(groups, columns, use_threads=False)

    def _spans(self, groups: list[int], columns: list[str] | None) -> Iterator[range]:
        """Where in the file these columns of these row groups lie."""
        for group in map(self.metadata.row_group, groups):
            for chunk in map(group.column, range(group.num_columns)):
                if columns is None or chunk.path_in_schema.partition(".")[0] in columns:
                    start = chunk.dictionary_page_offset or chunk.data_page_offset
                    yield range(start, start + chunk.total_compressed_size)

    def bounds(self, column: str) -> list[tuple[Any, Any]]:
        """The least and the greatest value of a column of numbers, in each row group."""
        place = self.metadata.schema.names.index(column)
        groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
        statistics = (group.column(place).statistics for group in groups)
        return [(each.min_raw, each.max_raw) for each in statistics]


class Manifest:
    """What a file in `runs` says of its run. That file's name has its checksum, so this can be
    kept for as long as the name is there.

    `waiting` are the tables that an interrupted replacement has not moved into place. They lie
    in `stage`, or else in the run's folder of `ready`.
    """

    def __init__(
        self, store: Store, run: str, key: str, waiting: frozenset[str], stage: str = ""
    ) -> None:
        self.store, self.run, self.key, self.waiting = store, run, key, waiting
        self._version = layout.version_of(key)
        self._verified: dict[str, list[str]] = {}
        self._stage = stage or layout.run_folder(layout.READY, run)
        with store.reading(key), store.open(key) as source:
            footer = (file := store.parquet(key, source)).metadata
            #: From a bucket the row has come with the footer, and is kept to save a request.
            self.rows = file.read(use_threads=False).to_pylist() if store.is_remote else None
        if footer.num_rows != 1:
            raise store.damaged(key, f"has {footer.num_rows:,} rows instead of one")
        # The statistics of a single row are its values, and come with the footer.
        row = footer.row_group(0)
        self.settings = {name: _statistic(row, name) for name in DATASET_WIDE}
        self.files_checksum: str = _statistic(row, "files_checksum")
        self.is_format_1: bool = footer.num_columns == len(format_1.COLUMNS)
        self._listing: dict[str, dict[str, int]] | None = None
        self.has_unit_resolution = traces.has_unit_resolution(_analyser(row, self.is_format_1))

    def folder_of(self, table: str) -> str:
        if table in self.waiting:
            return layout.key(self._stage, table)
        return layout.run_folder(table, self.run)

    def key_of(self, table: str, file: str = layout.SINGLE_FILE) -> str:
        """Return the key of a file, given its name in the `files` or `frames` table."""
        name = layout.with_version(file, self._version) if self._version else file
        return layout.key(self.folder_of(table), name)

    def listing(self) -> dict[str, dict[str, int]]:
        """The size of each file, by table and by its path below the run's folder."""
        if self._listing is None:
            key = self.key_of("files")
            with self.store.reading(key), self.store.open(key) as source:
                content = source.read_buffer()
                if xxhash.xxh3_64_hexdigest(content) != self.files_checksum:
                    raise self.store.damaged(key, "has changed since it was written")
                file = self.store.parquet(key, pa.BufferReader(content))
                rows = file.read(["table_name", "file", "byte_count"], use_threads=False)
            listing = {"files": {layout.SINGLE_FILE: len(content)}}
            for table, name, size in zip(*rows.to_pydict().values(), strict=True):
                listing.setdefault(table, {})[name] = size
            self._listing = listing
        return self._listing

    def keys(self, table: str, tolerates_cut: bool) -> list[str]:
        """The files of a table, for an engine to read. They are compared with the list once.

        An engine that itself names a cut-off file can tolerate one, and so fail only the queries
        that need it.
        """
        if table == "runs":
            return [self.key]
        if table in self._verified:
            return self._verified[table]
        sizes = {self.key_of(table, name): size for name, size in self.listing()[table].items()}
        is_intact = True
        states = self.store.states(self.folder_of(table), sizes)
        for (key, size), state in zip(sizes.items(), states, strict=True):
            if state is None:
                raise self.store.damaged(key, "is missing")
            if state.size != size and (not tolerates_cut or self._is_parquet(key)):
                raise self.other_file(key, state.size, size)
            is_intact &= state.size == size
        return self._verified.setdefault(table, list(sizes)) if is_intact else list(sizes)

    def other_file(self, key: str, size: int, listed: int) -> DatasetError:
        return self.store.damaged(key, f"has {size:,} bytes, where its run lists {listed:,}")

    def _is_parquet(self, key: str) -> bool:
        with self.store.reading(key), self.store.open(key) as source:
            return source.size() > 4 and source.read_at(4, source.size() - 4) == b"PAR1"


def lists_present_files(manifest: Manifest) -> bool:
    """A copy that is refreshed without deleting anything keeps the row of each older version.
    Only the present one has the checksum of the `files` table."""
    with manifest.store.reading(key := manifest.key_of("files")):
        return manifest.store.checksum(key) == manifest.files_checksum


def require_clear_order(store: Store, rows: Mapping[str, FileState | None]) -> None:
    """Refuse a run's rows if one has a higher version, but an earlier date, than a different one.

    That happens in a mirror which deletes nothing, once its original has begun to count anew.
    """
    dates = {key: state.modified for key, state in rows.items() if state}
    for higher, lower in permutations(dates, 2):
        is_same = layout.with_version(higher, 0) == layout.with_version(lower, 0)
        is_disordered = (
            layout.version_of(higher) > layout.version_of(lower) and dates[higher] < dates[lower]
        )
        if is_disordered and not is_same:
            raise DatasetError(
                f"{store.locate(higher)} and {lower.rpartition('/')[2]} beside it are two "
                "conversions of one run, and it is not clear which is the present one. Mirror the "
                "original again with deleting turned on, or convert the run with --overwrite."
            )


def _analyser(row: pq.RowGroupMetaData, is_format_1: bool) -> str | None:
    if not row.column(_POSITIONS["details" if is_format_1 else "analyser"]).statistics.has_min_max:
        return None
    if not is_format_1:
        return _statistic(row, "analyser")
    stated = re.search(format_1.ANALYSER_IN_DETAILS, _statistic(row, "details"))
    return stated[1] if stated else None


def _statistic(row: pq.RowGroupMetaData, column: str) -> Any:
    raw = row.column(_POSITIONS[column]).statistics.min_raw
    return raw.decode() if isinstance(raw, bytes) else raw


_POSITIONS = {name: place for place, name in enumerate(schema.RUNS.names)}


@dataclass(frozen=True)
class StoredRun:
    """One version of a run. Once the run is replaced, reading raises `RunReplacedError`."""

    manifest: Manifest
    #: Of its file in `runs`, which is the first that a replacement takes away.
    stamp: Hashable

    @property
    def name(self) -> str:
        return self.manifest.run

    @cached_property
    def row(self) -> dict[str, Any]:
        """Its row of `runs`."""
        if self.manifest.rows:
            return format_1.upgraded_row(self.manifest.rows[0])
        with self.unreplaced():
            return self.manifest.store.read_row(self.manifest.key)

    def keys(self, table: str, tolerates_cut: bool = False) -> list[str]:
        try:
            return self.manifest.keys(table, tolerates_cut)
        except DatasetError:
            self.require_current()
            raise

    @contextmanager
    def open(self, table: str, file: str = layout.SINGLE_FILE) -> Iterator[OpenFile]:
        """One of the run's files, by its path below the run's folder."""
        store, key = self.manifest.store, self.manifest.key_of(table, file)
        with self.unreplaced(), store.reading(key), store.open(key) as source:
            listed = self.manifest.listing()[table].get(file, 0)
            if source.size() != listed:
                raise self.manifest.other_file(key, source.size(), listed)
            yield OpenFile(store.parquet(key, source).metadata, source)

    def read(self, table: str, columns: list[str] | None = None) -> pa.Table:
        """The run's rows of a table that has one file for each run."""
        with self.open(table) as file:
            return file.read(range(file.metadata.num_row_groups), columns)

    def require_current(self) -> None:
        self.require_state(self.manifest.store.state(self.manifest.key))

    def require_state(self, state: FileState | None) -> None:
        """`state` is the present one of its file in `runs`."""
        if state is None or state.stamp != self.stamp:
            raise RunReplacedError(
                f"{self.name} in {self.manifest.store} was replaced or removed while it was being "
                "read. Repeat the query."
            )

    @contextmanager
    def unreplaced(self) -> Iterator[None]:
        """Make sure that what the block read, or failed to read, was this version."""
        try:
            yield
        except DatasetError:
            self.require_current()
            raise
        self.require_current()
