"""Which runs a dataset has at one moment, and what users may call them."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

from tims2parquet.core import arguments, schema
from tims2parquet.core.spreadsheets import unguarded
from tims2parquet.errors import DatasetError, QueryError, UsageError
from tims2parquet.store import layout
from tims2parquet.store.base import Store
from tims2parquet.store.bucket import BucketStore
from tims2parquet.store.bucket_runs import ListedRuns
from tims2parquet.store.ready_entries import former_rows
from tims2parquet.store.runs import (
    DATASET_WIDE,
    Manifest,
    StoredRun,
    lists_present_files,
    require_clear_order,
)

# A replacement takes milliseconds to move its folders. One that takes longer was interrupted.
_SWAP_SECONDS = 1.0
_POLL_SECONDS = 0.005
_ATTEMPTS = 4


@dataclass(frozen=True)
class Snapshot:
    """Some finished runs, each in one version, by name and in the order of the names."""

    store: Store
    runs: dict[str, StoredRun]
    #: The names of all runs in the dataset, chosen or not.
    all_names: frozenset[str]

    @property
    def compact(self) -> bool:
        return any(run.manifest.settings["compact"] for run in self.runs.values())

    def by_format(self) -> tuple["Snapshot", "Snapshot"]:
        """The runs whose row of `runs` is of format version 1, and the others."""
        old = {name: run for name, run in self.runs.items() if run.manifest.is_format_1}
        new = {name: run for name, run in self.runs.items() if name not in old}
        return replace(self, runs=old), replace(self, runs=new)

    def paths(self, table: str, tolerates_cut: bool = False) -> list[str]:
        """Exactly the files that the runs list for a table."""
        lists = self.store.map(lambda run: run.keys(table, tolerates_cut), self.runs.values())
        return [self.store.locate(key) for keys in lists for key in keys]

    def run(self, spelling: Any) -> StoredRun:
        return self.runs[resolve_run(self.store, spelling, self.runs)]

    def is_being_replaced(self) -> bool:
        """Whether one of the runs is being converted again just now."""
        return any(run in self.runs for run in self.store.runs_in(layout.STAGING))

    def require_current(self) -> None:
        settled = [run for run in self.runs.values() if not run.manifest.waiting]
        states = self.store.states("runs", (run.manifest.key for run in settled))
        for run, state in zip(settled, states, strict=True):
            run.require_state(state)
        for run in self.runs.values():
            if run.manifest.waiting:
                run.require_current()

    @contextmanager
    def unreplaced(self) -> Iterator[None]:
        """Make sure that what an engine read, or failed to read, was these versions."""
        try:
            yield
        except (DatasetError, QueryError):
            self.require_current()
            raise
        self.require_current()


class RunFinder:
    """Takes snapshots of a store. What it has read of a run is kept for the next one."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._manifests: dict[str, Manifest] = {}
        self._interrupted: set[object] = set()
        #: The runs whose folder in `runs` was seen to hold a row, and not just a user's files.
        self._with_rows: set[str] = set()
        self._listed = ListedRuns(store) if isinstance(store, BucketStore) else None

    def names(self) -> set[str]:
        """List every run that has a row in `runs`, or lacks one only because it is being moved."""
        if self._listed:
            return set(self._listed.places())
        # A replacement can begin or end between two of these listings, but cannot elude all three.
        names = set(filter(self._has_row, self.store.runs_in("runs")))
        names |= set(filter(self._replacement, self.store.runs_in(layout.READY)))
        return names | set(filter(self._has_row, self.store.runs_in("runs")))

    def _has_row(self, run: str) -> bool:
        if run not in self._with_rows and self.store.rows_of(run):
            self._with_rows.add(run)
        return run in self._with_rows

    def snapshot(self, among: Collection[str] | None = None) -> Snapshot:
        for _ in range(_ATTEMPTS):
            if self._listed:
                names, runs = self._listed.find(among)
            else:
                names = self.names()
                chosen = sorted(names if among is None else names.intersection(among))
                runs = {name: run for name in chosen if (run := self.find(name))}
            # A run that was renamed meanwhile can have been found under neither name, or both.
            expected = len(names if among is None else names.intersection(among))
            distinct = {run.manifest.files_checksum for run in runs.values()}
            if len(distinct) == expected or self.names() == names:
                break
        if conflict := mixed_settings(self.store, runs):
            raise DatasetError(f"{conflict}, or choose runs of one kind with --run.")
        return Snapshot(self.store, runs, frozenset(names))

    def find(self, run: str) -> StoredRun | None:
        """A run's present version, if it is finished."""
        if self._listed:
            return self._listed.find_one(run)
        if found := self._load(run, layout.run_folder("runs", run)):
            return found
        deadline = time.monotonic() + _SWAP_SECONDS
        while mark := self._replacement(run):
            if mark in self._interrupted or time.monotonic() > deadline:
                self._interrupted.add(mark)
                # The new version is whole, though some of its tables are still in `ready`.
                tables = set(self.store.names(layout.run_folder(layout.READY, run)))
                waiting = frozenset(tables.intersection(schema.TABLES))
                if found := self._load(run, layout.ready_entry(run, "runs"), waiting):
                    return found
                break
            time.sleep(_POLL_SECONDS)
        if not (found := self._load(run, layout.run_folder("runs", run))):
            self._with_rows.discard(run)
        return found

    def _replacement(self, run: str) -> object:
        """Return the state of the mark by which a ready run stands in for a withdrawn one."""
        if mark := self.store.state(layout.ready_entry(run, layout.REPLACEMENT_MARK)):
            return mark
        rows = [row for rows in former_rows(self.store, run).values() for row in rows]
        if rows and not any(map(self.store.state, rows)):
            return self.store.state(layout.ready_entry(run, layout.RENAMING_MARK))
        return None

    def _load(
        self, run: str, folder: str, waiting: frozenset[str] = frozenset()
    ) -> StoredRun | None:
        keys = self.store.run_files(folder)
        if len(keys) > 1:
            require_clear_order(self.store, {key: self.store.state(key) for key in keys})
        for key in keys:
            if (state := self.store.state(key)) is None:
                return None
            manifest = self._manifests.get(run)
            try:
                if manifest is None or (manifest.key, manifest.waiting) != (key, waiting):
                    manifest = Manifest(self.store, run, key, waiting)
                if len(keys) > 1 and not lists_present_files(manifest):
                    continue
            except DatasetError:
                if self.store.state(key) != state:
                    return None
                raise
            self._manifests[run] = manifest
            return StoredRun(manifest, state.stamp)
        if keys:
            raise self.store.damaged(keys[0], "lists other files than its run has")
        return None


def mixed_settings(store: Store, runs: Mapping[str, StoredRun]) -> str | None:
    """Why some runs cannot share a dataset, if they cannot."""
    first = next(iter(runs.values()), None)
    for run in runs.values():
        if first and run.manifest.settings != first.manifest.settings:
            one, other = differing_options(first.manifest.settings, run.manifest.settings)
            return (
                f"{store} mixes runs whose values are not comparable: {first.name} was converted "
                f"{one}, and {run.name} {other} (says {store.locate(run.manifest.key)}). "
                "Convert them all with the same options"
            )
    return None


def differing_options(one: Mapping[str, Any], other: Mapping[str, Any]) -> tuple[str, str]:
    """How two conversions differ in what holds for a whole dataset, in words; empty if not."""
    names = [name for name in DATASET_WIDE if one[name] != other[name]]
    first, second = (" and ".join(_as_option(n, own[n]) for n in names) for own in (one, other))
    return first, second


def _as_option(name: str, value: object) -> str:
    option = f"--{name.replace('_', '-')}"
    if isinstance(value, bool):
        return f"{'with' if value else 'without'} {option}"
    return f"with {option} {value}"


def resolve_run(store: Store, spelling: Any, known: Collection[str]) -> str:
    """The run that a user means: by its very name, else with `.d` added, else in another case."""
    given = arguments.text("run", spelling)
    spellings = [name + suffix for name in (given, unguarded(given)) for suffix in ("", ".d")]
    for name in spellings:
        if name in known:
            return name
    by_case = {name.casefold(): name for name in sorted(known, reverse=True)}
    for name in map(str.casefold, spellings):
        if name in by_case:
            return by_case[name]
    similar = get_close_matches(spellings[1], sorted(known), 5, cutoff=0)
    raise QueryError(
        f"{store} has no run {given!r}. "
        + (f"The closest names are: {', '.join(similar)}." if similar else "It has no runs yet.")
    )


def resolve_runs(store: Store, spellings: Any, known: Collection[str]) -> list[str]:
    """`resolve_run` for one name or several. The result is sorted."""
    given = spellings if arguments.is_collection(spellings) else [spellings]
    if names := sorted({resolve_run(store, spelling, known) for spelling in given}):
        return names
    raise UsageError("The list of runs is empty. Name a run, or leave it out for all.")
