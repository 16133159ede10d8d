"""Copying the runs of one dataset into another: which are due, and under which names."""

import logging
from collections.abc import Iterator
from typing import Literal, NamedTuple

from tims2parquet.core import arguments
from tims2parquet.core.arguments import AnyPath, Runs
from tims2parquet.errors import DatasetError, UsageError
from tims2parquet.store import layout
from tims2parquet.store.acquisitions import Acquisitions, repeated_acquisition
from tims2parquet.store.copying import copy_run, is_intact, is_same_run, is_same_source
from tims2parquet.store.opening import open_publisher, open_store
from tims2parquet.store.publishing import Publisher, explaining_write_errors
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
    with explaining_write_errors(publisher.store):
        publisher.require_safe_place()
        targets = _target_names(publisher, found)
        publisher.require_same_settings(
            next(iter(targets.values())) if overwrite and len(found) == 1 else None
        )
        # Whatever would be refused is refused before anything is copied.
        seen: dict[str, str] = {}
        for name in found:
            if (twin := seen.setdefault(layout.folded(name), name)) != name:
                raise DatasetError(
                    f"{twin} and {name} in {store} differ only in letter case, and would merge on "
                    "Windows and macOS. Rename one of them first."
                )

        def is_due(name: str) -> bool:
            is_there = _has_copy(publisher, found[name], targets[name], overwrite)
            return not (is_there and is_intact(publisher, targets[name], reads_all=False))

        due = dict(zip(found, publisher.store.map(is_due, found), strict=True))
        # A copy that has nothing to do leaves its target exactly as it is.
        if any(due.values()) or any(map(publisher.is_unfinished, targets.values())):
            publisher.prepare()
        if any(due.values()) and publisher.needs_migration():
            publisher.migrate()
        for name, run in found.items():
            if due[name]:
                with publisher.awaited_claim(targets[name]):
                    # Another process may have copied the run meanwhile.
                    due[name] = is_due(name)
                    if due[name]:
                        copy_run(run, publisher, targets[name])
            yield CopyOutcome(name, "copied" if due[name] else "skipped", targets[name])


def _target_names(publisher: Publisher, runs: dict[str, StoredRun]) -> dict[str, str]:
    """Give each run its own name, unless the target has its acquisition under another."""
    acquisitions = Acquisitions(publisher.store)

    def other_name(run: StoredRun) -> str | None:
        fingerprint = run.row["source_fingerprint"]
        names = acquisitions.names.get(fingerprint, set())
        if not names or run.name in names:
            return None
        if renamed := acquisitions.renamed(run.name, fingerprint):
            return renamed[0]
        # A run that is named like another of those being copied belongs to that one.
        rows = acquisitions.rows(names - runs.keys(), fingerprint)
        alike = {name: row for name, row in rows if is_same_source(row, run.row)}
        same = [name for name, row in alike.items() if is_same_run(row, run.row)]
        if alike and not same:
            raise DatasetError(
                f"{publisher.store} already has another conversion of {run.name}, under the name "
                f"{min(alike)}. Remove that one first, or choose other runs with --run."
            )
        if not same:
            warning = repeated_acquisition(repr(run.name), sorted(map(repr, names)))
            logging.getLogger("tims2parquet").warning("In the target, %s", warning.message)
        return min(same, default=None)

    if not acquisitions.names:
        return {name: name for name in runs}
    others = publisher.store.map(other_name, runs.values())
    targets = {name: other or name for name, other in zip(runs, others, strict=True)}
    for name, target in targets.items():
        if target != name and targets.get(target) == target:
            raise DatasetError(
                f"{publisher.store} has {name} under the name {target}, which another of the runs "
                "to copy has too. Rename one of the two, or choose other runs with --run."
            )
    return targets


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
