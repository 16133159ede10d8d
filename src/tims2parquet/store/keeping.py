"""Looking after a dataset: removing and renaming its runs."""

import logging
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from difflib import get_close_matches
from typing import Any

from tims2parquet.core import arguments, schema
from tims2parquet.core.arguments import AnyPath
from tims2parquet.errors import DatasetError, NewerFormatError, QueryError, UsageError
from tims2parquet.store import layout
from tims2parquet.store.base import BucketError, Store
from tims2parquet.store.copying import copy_run, is_intact, is_same_run
from tims2parquet.store.opening import open_publisher, open_store
from tims2parquet.store.publishing import Publisher, explaining_write_errors
from tims2parquet.store.run_contents import run_contents
from tims2parquet.store.runs import StoredRun
from tims2parquet.store.snapshots import RunFinder

# What a run's note in `layout.BEGUN` says. That of a renaming goes on with the new name.
_REMOVAL, _RENAMING = "remove", "rename to "


def remove(out: AnyPath, runs: str | Iterable[str]) -> list[str]:
    """Delete runs from a dataset for good, without asking, and give the names of those it deleted.

    Files in a run's folders that the package did not write are left where they are.

    Args:
        out: A dataset's folder, or `s3://bucket/prefix`.
        runs: The exact name of a run, or a list of names. Only the `.d` may be left out.

    Example:
        >>> _ = t2p.copy("out", "smaller")
        >>> t2p.remove("smaller", ["treated_dda_1", "treated_dia_1"])
        ['treated_dda_1.d', 'treated_dia_1.d']
    """
    return remove_if(out, runs, lambda store, names: True)


def remove_if(
    out: AnyPath, runs: str | Iterable[str], agrees: Callable[[Store, list[str]], bool]
) -> list[str]:
    """Delete runs if `agrees` does, which is shown those that are still there."""
    store, publisher = open_store(out), open_publisher(out, {})
    given = list(runs) if arguments.is_collection(runs) else [runs]
    if not given:
        raise UsageError("The list of runs is empty. Name the runs to delete.")
    # What is left of a damaged or unfinished run can be removed too.
    unfinished = {*store.runs_in(layout.READY), *store.runs_in(layout.STAGING)}
    begun = {run for run in store.runs_in(layout.BEGUN) if _begun(store, run) == _REMOVAL}

    def has_files(run: str) -> bool:
        return bool(store.rows_of(run) or run_contents(store, run).own)

    def is_known(run: str) -> bool:
        # Windows and macOS would find a folder in any letter case, so the listings decide.
        is_listed = store.is_remote or any(run in store.runs_in(t) for t in schema.TABLES)
        return run in unfinished or run in begun or (is_listed and has_files(run))

    names = sorted({_exact_name(store, spelling, is_known) for spelling in given})
    stored = {name for name in names if has_files(name)}
    present = [name for name in names if name in stored or name in unfinished]
    listed = {name: _identity(publisher, name) for name in present}
    for name in present:
        publisher.require_changeable(name)
        if listed[name] is None:
            _require_no_renaming(store, name)
    if not agrees(store, present):
        return []
    with explaining_write_errors(store):
        publisher.prepare()
        for done, name in enumerate(present):
            _finish_renaming(publisher, name)
            with publisher.awaited_claim(name):
                if name in stored and not has_files(name):
                    # The claim itself finishes the removal that an interrupted command began.
                    is_as_listed = name in begun and _begun(store, name) == _REMOVAL
                else:
                    is_as_listed = _identity(publisher, name) == listed[name]
                if not is_as_listed:
                    raise _changed_meanwhile(store, name, present[:done])
                publisher.write_note(layout.run_folder(layout.BEGUN, name), _REMOVAL)
                _remove_claimed(publisher, name)
            _report_foreign_files(store, name)
        # Until here, a repeated command takes the name of a run that is already gone.
        for name in names:
            publisher.delete_note(layout.run_folder(layout.SOURCES, name))
        for name in names:
            publisher.delete_note(layout.run_folder(layout.BEGUN, name))
    # A name that had only the leftovers of an interrupted command was no run.
    return [name for name in present if name in stored or name in begun or listed[name]]


def _remove_claimed(publisher: Publisher, run: str) -> None:
    try:
        publisher.remove(run)
    except (BucketError, OSError) as error:
        if not publisher.is_unfinished(run):
            raise
        raise DatasetError(
            f"The deletion of {run} has begun, and the next command that writes to "
            f"{publisher.store} will finish it. It stopped for this reason: {error}"
        ) from None


def _require_no_renaming(store: Store, run: str) -> None:
    """Refuse a name whose run is stored under the other name of an unfinished renaming."""
    for old in store.runs_in(layout.BEGUN):
        new = (note := _begun(store, old)).removeprefix(_RENAMING)
        if note.startswith(_RENAMING) and run in (old, new, _interim_name(new)):
            raise DatasetError(
                f"The renaming of {old} to {new} in {store} is running or was interrupted. Nothing "
                f"was deleted. Run `tims2parquet rename` again, and then remove {new}."
            )


def _interim_name(new: str) -> str:
    return f"{new[:-2]}-renaming.d"


def _changed_meanwhile(store: Store, run: str, deleted: list[str]) -> DatasetError:
    others = f"Only {', '.join(deleted)} was deleted" if deleted else "Nothing was deleted"
    return DatasetError(
        f"{run} in {store} was renamed, written or removed by another command. {others}. See "
        "which runs there are with `tims2parquet info`, then name them again."
    )


def _exact_name(store: Store, spelling: Any, is_known: Callable[[str], bool]) -> str:
    """Return the one run that a name can mean, so that repeating a command never hits another."""
    # A shell completes the name of a run's source with a slash.
    given = arguments.text("run", spelling).rstrip("/")
    name = given if given.lower().endswith(".d") else f"{given}.d"
    for candidate in dict.fromkeys((name, given)):
        fits = len(layout.partition(candidate).encode()) <= layout.LONGEST_NAME
        if fits and is_known(candidate):
            return candidate
    names = {run.casefold(): run for run in sorted(RunFinder(store).names())}
    similar = [names[run] for run in get_close_matches(name.casefold(), names, 5, cutoff=0)]
    closest = f"The closest names are: {', '.join(similar)}." if similar else "It has no runs."
    case = " in that letter case" if name.casefold() in names else ""
    raise QueryError(f"{store} has no run {name!r}{case}. Nothing was changed. {closest}")


def _identity(publisher: Publisher, run: str) -> tuple[str, str] | None:
    """Return what tells a run from any that replaces it, or None if it has no readable row."""
    try:
        found = RunFinder(publisher.store).find(run)
        return (found.row["source_fingerprint"], found.row["files_checksum"]) if found else None
    except (NewerFormatError, BucketError):
        raise
    except DatasetError:
        return None


def _begun(store: Store, run: str) -> str:
    return store.read_note(layout.run_folder(layout.BEGUN, run)) or ""


def _finish_renaming(publisher: Publisher, run: str) -> None:
    """Wait for an unfinished renaming of a run, which only a claim on its new name carries out."""
    if (note := _begun(publisher.store, run)).startswith(_RENAMING):
        publisher.await_changes(note.removeprefix(_RENAMING))


def _report_foreign_files(store: Store, run: str) -> None:
    if foreign := run_contents(store, run).foreign:
        more = f". So were {len(foreign) - 1:,} more in that run's folders" if foreign[1:] else ""
        logging.getLogger("tims2parquet").warning(
            "%r was left in place, since tims2parquet did not write it%s",
            store.locate(foreign[0]),
            more,
        )


def rename(out: AnyPath, old: str, new: str) -> str:
    """Give a run another name, and return that name. It gets `.d` appended where it has none.

    Args:
        out: A dataset's folder, or `s3://bucket/prefix`.
        old: The run's exact name. Only the `.d` may be left out.
        new: A name that no other run has, in any letter case.

    Example:
        >>> _ = t2p.copy("out", "renamed", "control_dda_1")
        >>> t2p.rename("renamed", "control_dda_1", "blank")
        'blank.d'
    """
    store, new = open_store(out), _run_name(new)
    names = RunFinder(store).names()

    def is_known(run: str) -> bool:
        return run in names or _begun(store, run) == _RENAMING + new

    old = _exact_name(store, old, is_known)
    if old == new:
        raise UsageError(f"The run is already named {new}. Give another name.")
    steps = [(old, new)]
    if layout.folded(old) == layout.folded(new):
        if old in names and new in names:
            raise DatasetError(f"{store} already has a run {new}. Choose another name.")
        # Where letter case is ignored, the two names cannot exist side by side.
        interim = _interim_name(new)
        steps = [(old, interim), (interim, new)]
    with explaining_write_errors(store):
        publisher = open_publisher(out, {})
        # This refuses a run of a newer format before anything is written.
        _identity(publisher, old)
        publisher.prepare()
        is_repeated = _begun(store, old) == _RENAMING + new
        for step in steps:
            _move(out, publisher, *step, final_name=new, is_repeated=is_repeated)
        for name, _ in reversed(steps):
            publisher.delete_note(layout.run_folder(layout.BEGUN, name))
    return new


def _move(
    out: AnyPath, publisher: Publisher, old: str, new: str, final_name: str, is_repeated: bool
) -> None:
    """Rename a run in one step, or do nothing if an interrupted command has already done it."""
    store = publisher.store
    _finish_renaming(publisher, old)
    if publisher.is_unfinished(new):
        publisher.await_changes(new)
    if known := RunFinder(store).find(old):
        publisher = open_publisher(out, known.manifest.settings)
        _has_same_run(publisher, known, new)
        if publisher.needs_migration():
            publisher.migrate()
    with ExitStack() as held:
        # The claims are taken in one order, so that two processes cannot each wait for the other.
        for name in sorted((old, new)):
            held.enter_context(publisher.awaited_claim(name))
        if (run := RunFinder(store).find(old)) is None:
            if is_repeated and any(map(publisher.published_row, (new, final_name))):
                return
            raise DatasetError(
                f"{old} in {store} is damaged, or was renamed or removed by another command. "
                "Nothing was renamed. `tims2parquet check` lists what is damaged."
            )
        is_there = _has_same_run(publisher, run, new) and is_intact(publisher, new, reads_all=True)
        publisher.require_changeable(old)
        publisher.require_changeable(new)
        publisher.write_note(layout.run_folder(layout.BEGUN, old), _RENAMING + final_name)
        publisher.write_note(layout.renaming_note(run.row["source_fingerprint"], old), new)
        if is_there:
            publisher.remove(old)
        else:
            copy_run(run, publisher, new, is_move=True)
        publisher.delete_note(layout.run_folder(layout.SOURCES, old))
    _report_foreign_files(store, old)


def _has_same_run(publisher: Publisher, run: StoredRun, name: str) -> bool:
    """Tell whether a name belongs to an identical copy of a run. Refuse it if another has it."""
    publisher.require_distinct_name(name)
    existing_row = publisher.published_row(name)
    if existing_row and not is_same_run(existing_row, run.row):
        raise DatasetError(
            f"{publisher.store} already has a run {name}. Choose another name, or remove it first."
        )
    return existing_row is not None


def _run_name(given: str) -> str:
    name = arguments.text("new", given)
    if not name.removesuffix(".d").strip() or not name.isprintable() or {"/", "\\"} & set(name):
        raise arguments.refusal("new", name, "Give a name as for a folder, without slashes")
    name = name if name.lower().endswith(".d") else f"{name}.d"
    if len(layout.partition(name).encode()) > layout.LONGEST_NAME:
        raise arguments.refusal("new", name, "That is too long for a folder. Give a shorter name")
    return name
