"""Copying the runs of one dataset into another: which are due, and under which names."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import compress
from typing import Literal, NamedTuple

from tims2parquet.core import arguments
from tims2parquet.core.arguments import AnyPath, Runs
from tims2parquet.errors import DatasetError, UsageError
from tims2parquet.store import layout
from tims2parquet.store.acquisitions import (
    Acquisitions,
    NewcomerError,
    former_names,
    later_names,
    repeated_acquisition,
)
from tims2parquet.store.base import Store
from tims2parquet.store.copying import copy_run, is_intact, is_same_run, is_same_source
from tims2parquet.store.opening import open_publisher, open_store
from tims2parquet.store.publishing import Publisher, explaining_write_errors
from tims2parquet.store.run_contents import run_contents
from tims2parquet.store.runs import StoredRun
from tims2parquet.store.snapshots import RunFinder, resolve_runs

Status = Literal["copied", "skipped"]


class CopyOutcome(NamedTuple):
    run: str
    status: Status
    #: The run's name in the target, which differs where the target has renamed it.
    target_name: str


def copy(
    source: AnyPath, out: AnyPath, runs: Runs = None, *, overwrite: bool = False
) -> dict[str, Status]:
    """Copy runs from one dataset into another, and tell which were copied and which skipped.

    Every file is verified against its checksum. A run that `out` already has is skipped, even
    if it has another name there.

    Args:
        source: A dataset's folder, or `s3://bucket/prefix`.
        out: The dataset to copy into. It is made if it does not exist.
        runs: The name of a run, or a list of names. By default, all.
        overwrite: Copy every run again, and replace any run of the same name.

    Example:
        >>> t2p.copy("out", "for-a-colleague", "control_dda_1")
        {'control_dda_1.d': 'copied'}
    """
    return {each.run: each.status for each in copy_each(source, out, runs, overwrite)}


def copy_each(source: AnyPath, out: AnyPath, runs: Runs, overwrite: bool) -> Iterator[CopyOutcome]:
    overwrite, store = arguments.flag("overwrite", overwrite), open_store(source)
    finder = RunFinder(store)
    chosen = None if runs is None else resolve_runs(store, runs, finder.names())
    if not (found := finder.snapshot(chosen).runs):
        raise DatasetError(f"{store} has no runs to copy. Convert some into it first.")
    publisher = open_publisher(out, next(iter(found.values())).manifest.settings)
    if str(publisher.store) == str(store):
        raise UsageError(f"{store} cannot be copied into itself. Give another dataset.")
    seen: dict[str, str] = {}
    for name in found:
        if (twin := seen.setdefault(layout.folded(name), name)) != name:
            raise DatasetError(
                f"{twin} and {name} in {store} differ only in letter case, and would merge on "
                "Windows and macOS. Rename one of them first."
            )
    if runs is None:
        _warn_of_unfinished_runs(store, set(store.runs_in("files")) - found.keys())
    with explaining_write_errors(publisher.store):
        publisher.require_safe_place()
        yield from _Transfer(publisher, found, overwrite).outcomes()


def _warn_of_unfinished_runs(store: Store, names: set[str]) -> None:
    for name in sorted(names):
        if run_contents(store, name).own:
            logging.getLogger("tims2parquet").warning(
                "%r has tables but no row in runs, so it is not copied. `tims2parquet check` "
                "tells why.",
                name,
            )


class _Transfer:
    """Some runs on their way into a dataset. Whatever is refused is so before any is copied."""

    def __init__(self, publisher: Publisher, runs: dict[str, StoredRun], overwrite: bool) -> None:
        self._publisher, self._runs, self._overwrite = publisher, runs, overwrite
        # A run that is being replaced has no row, so its name could not be told from a clash.
        folded = set(map(layout.folded, runs))
        for name in list(publisher.store.runs_in(layout.READY)):
            if name not in runs and layout.folded(name) in folded:
                publisher.await_changes(name)
        self._acquisitions = Acquisitions(publisher)
        #: For each run, the target's runs that were known to hold its acquisition.
        self._holders = {name: self._acquisitions.names(_fingerprint(runs[name])) for name in runs}
        self._targets = dict(zip(runs, publisher.store.map(self._target_name, runs), strict=True))
        for name, target in self._targets.items():
            if target != name and self._targets.get(target) == target:
                raise DatasetError(
                    f"{publisher.store} has {name} under the name {target}, which another of the "
                    "runs to copy has too. Rename one of the two, or choose other runs with --run."
                )
        is_only_run = overwrite and len(runs) == 1
        publisher.require_same_settings(min(self._targets.values()) if is_only_run else None)

    def outcomes(self) -> Iterator[CopyOutcome]:
        publisher, store = self._publisher, self._publisher.store
        due = store.map(self._is_due, self._runs)
        store.map(publisher.require_changeable, list(compress(self._targets.values(), due)))
        unfinished = {*store.runs_in(layout.READY), *store.runs_in(layout.STAGING)}
        # A copy that has nothing to do, and nothing to clear, leaves its target exactly as it is.
        if any(due) or not unfinished.isdisjoint(self._targets.values()):
            publisher.prepare()
        if any(due) and publisher.needs_migration():
            publisher.migrate()
        arrived: dict[str, set[str]] = defaultdict(set)
        for (name, run), is_due in zip(self._runs.items(), due, strict=True):
            is_copied = is_due and self._copy_if_due(name)
            if is_copied and run.row["frame_count"]:
                self._warn_of_repetition(name, arrived[_fingerprint(run)])
            arrived[_fingerprint(run)].add(self._targets[name])
            yield CopyOutcome(name, "copied" if is_copied else "skipped", self._targets[name])

    def _target_name(self, name: str) -> str:
        """Return a run's own name, unless the target has its acquisition under another."""
        run, holders = self._runs[name], self._holders[name]
        fingerprint = _fingerprint(run)
        if holders <= {name} or any(self._acquisitions.rows(holders & {name}, fingerprint)):
            return name
        if renamed := self._acquisitions.renamed(name, fingerprint):
            return renamed[0]
        # Where the source has an acquisition several times, each name keeps its own run.
        twins = {each for each, own in self._runs.items() if _fingerprint(own) == fingerprint}
        rows = list(self._acquisitions.rows(holders - twins, fingerprint))
        former = former_names(run.manifest.store, name, fingerprint)
        linked = {*former}
        for old in former:
            linked.update(later_names(self._publisher.store, old, fingerprint))
        for other, _ in rows:
            if other in linked:
                return other
        alike = {other: row for other, row in rows if is_same_source(row, run.row)}
        same = [other for other, row in alike.items() if is_same_run(row, run.row)]
        if alike and not same:
            raise DatasetError(
                f"{self._publisher.store} already has another conversion of {name}, under the "
                f"name {min(alike)}. Remove that one first, or choose other runs with --run."
            )
        return min(same, default=name)

    def _is_due(self, name: str) -> bool:
        target = self._targets[name]
        is_there = _has_copy(self._publisher, self._runs[name], target, self._overwrite)
        return not (is_there and is_intact(self._publisher, target, reads_all=False))

    def _copy_if_due(self, name: str) -> bool:
        """Decide again under the run's claim, since other commands may have been at work."""
        run, target = self._runs[name], self._targets[name]
        considered = {*self._runs, target, *self._holders[name]}
        admit = partial(self._acquisitions.require_no_newcomer, _fingerprint(run), considered)
        try:
            with self._publisher.awaited_claim(target):
                if is_due := self._is_due(name):
                    copy_run(run, self._publisher, target, admit=admit)
                return is_due
        except NewcomerError as newcomer:
            self._publisher.await_changes(newcomer.run)
            self._holders[name].add(newcomer.run)
            self._targets[name] = self._target_name(name)
            return self._copy_if_due(name)

    def _warn_of_repetition(self, name: str, arrived: set[str]) -> None:
        target, fingerprint = self._targets[name], _fingerprint(self._runs[name])
        earlier = self._acquisitions.rows(self._holders[name] - arrived - {target}, fingerprint)
        if others := (arrived - {target}) or set(dict(earlier)):
            warning = repeated_acquisition(repr(target), sorted(map(repr, others)))
            logging.getLogger("tims2parquet").warning("%s", warning.message)


def _fingerprint(run: StoredRun) -> str:
    return run.row["source_fingerprint"]


def _has_copy(publisher: Publisher, run: StoredRun, name: str, overwrite: bool) -> bool:
    publisher.require_distinct_name(name)
    if overwrite or not (old := publisher.published_row(name)):
        return False
    if is_same_run(old, run.row):
        return True
    if name != run.name:
        raise DatasetError(
            f"{publisher.store} already has another conversion of {run.name}, under the name "
            f"{name}. Replace that with --overwrite, or choose other runs with --run."
        )
    is_related = old["source_fingerprint"] == run.row["source_fingerprint"]
    raise DatasetError(
        f"{publisher.store} already has {run.name}, and it is "
        f"{'another conversion of that run' if is_related else 'a different run'}. Replace it "
        "with --overwrite, rename one of the two, or choose other runs with --run."
    )
