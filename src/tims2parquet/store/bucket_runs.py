"""Finding the runs of a bucket, where a request for each run and query would be too slow."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from tims2parquet.errors import DatasetError
from tims2parquet.store import layout
from tims2parquet.store.base import BucketError, FileState
from tims2parquet.store.bucket import BucketStore
from tims2parquet.store.bucket_changes import Change, is_outstanding, marked_changes
from tims2parquet.store.runs import Manifest, StoredRun, lists_present_files, require_clear_order

# A run moves twice in a replacement: into its stage, and back into the tables.
_ATTEMPTS = 4


class _Place(NamedTuple):
    """Where a run's files in `runs` are, and which tables lie in a stage."""

    rows: dict[str, FileState]
    stage: str = ""
    staged: frozenset[str] = frozenset()


def _in_tables(listing: dict[str, FileState]) -> dict[str, _Place]:
    rows: dict[str, dict[str, FileState]] = defaultdict(dict)
    for key, state in listing.items():
        if run := layout.run_with_row(key):
            rows[run][key] = state
    return {run: _Place(own) for run, own in rows.items()}


def _shows_its_stage(change: Change, in_tables: dict[str, _Place]) -> bool:
    """Tell whether a change has withdrawn the row that it replaces, and not yet put its own."""
    if change.run in in_tables:
        return False
    if change.former:
        old_run, number = change.former
        rows = in_tables[old_run].rows if old_run in in_tables else {}
        return all(layout.version_of(key) >= number for key in rows)
    return change.kind == layout.REPLACEMENT_MARK


class ListedRuns:
    """One listing of `runs` tells of all runs, and a run's file is read once for each version."""

    def __init__(self, store: BucketStore) -> None:
        self._store = store
        self._names: set[str] | None = None
        self._loaded: dict[str, StoredRun] = {}

    def find(self, among: Collection[str] | None) -> tuple[set[str], dict[str, StoredRun]]:
        """The names of all runs, and the present version of those that are wanted."""
        for _ in range(_ATTEMPTS - 1):
            places = self.places()
            try:
                return self._load_all(places, among)
            except BucketError:
                raise
            except DatasetError:
                if self.places() == places:
                    raise
        return self._load_all(self.places(), among)

    def find_one(self, run: str) -> StoredRun | None:
        if places := _in_tables(self._store.states_below(layout.run_folder("runs", run))):
            # If this fails, the run may just have moved. The thorough way tells.
            with suppress(DatasetError):
                return self._load_all(places, None)[1][run]
        return self.find([run])[1].get(run)

    def places(self) -> dict[str, _Place]:
        listings = self._store.map(self._store.list_for_query, ["runs", layout.READY])
        places = _in_tables(listings[0])
        # A run that is being replaced has no file in `runs`, but a mark in `ready`.
        if listings[1] or self._names is None or not self._names <= places.keys():
            # A replacement can begin or end between two listings, but cannot elude all three.
            places |= self._in_stages(places)
            places |= _in_tables(self._store.list_for_query("runs"))
        self._names = set(places)
        return places

    def _in_stages(self, in_tables: dict[str, _Place]) -> dict[str, _Place]:
        places = {}
        for change in marked_changes(self._store):
            if _shows_its_stage(change, in_tables) and is_outstanding(self._store, change):
                staged = frozenset(self._store.names(change.stage))
                if rows := self._store.list_for_query(layout.key(change.stage, "runs")):
                    places[change.run] = _Place(rows, change.stage, staged)
        return places

    def _load_all(
        self, places: dict[str, _Place], among: Collection[str] | None
    ) -> tuple[set[str], dict[str, StoredRun]]:
        names = sorted(places if among is None else places.keys() & set(among))
        runs = {name: self._known(name, places[name]) for name in names}
        new = [name for name in names if runs[name] is None]
        runs |= zip(new, self._store.map(lambda n: self._load(n, places[n]), new), strict=True)
        return set(places), {name: run for name, run in runs.items() if run}

    def _known(self, name: str, place: _Place) -> StoredRun | None:
        run = self._loaded.get(name)
        state = run and place.rows.get(run.manifest.key)
        # Beside other rows, this one may have become outdated without changing.
        return run if run and state and state.stamp == run.stamp and len(place.rows) == 1 else None

    def _load(self, name: str, place: _Place) -> StoredRun:
        require_clear_order(self._store, place.rows)
        for key in sorted(sorted(place.rows), key=layout.version_of, reverse=True):
            manifest = Manifest(self._store, name, key, place.staged, place.stage)
            if len(place.rows) == 1 or lists_present_files(manifest):
                self._loaded[name] = run = StoredRun(manifest, place.rows[key].stamp)
                return run
        key = min(place.rows, default=place.stage)
        raise self._store.damaged(key, "lists other files than its run has")
