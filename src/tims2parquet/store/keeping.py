"""Looking after a dataset: copying, removing and renaming its runs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal

from tims2parquet.core import arguments, schema
from tims2parquet.core.arguments import AnyPath, Runs
from tims2parquet.errors import DatasetError, NewerFormatError, UsageError
from tims2parquet.store import layout
from tims2parquet.store.base import BucketError, Store
from tims2parquet.store.copying import copy_run, is_intact, is_same_run
from tims2parquet.store.opening import open_publisher, open_store
from tims2parquet.store.publishing import Publisher
from tims2parquet.store.runs import StoredRun
from tims2parquet.store.snapshots import RunFinder, resolve_run, resolve_runs

Status = Literal["copied", "skipped"]


def copy(
    source: AnyPath, out: AnyPath, runs: Runs = None, *, overwrite: bool = False
) -> dict[str, Status]:
    """Copy runs from one dataset into another, and tell which were copied and which skipped.

    Every file is verified against its checksum. A run that `out` already has is skipped.

    Args:
        source: A dataset's folder, or `s3://bucket/prefix`.
        out: The dataset to copy into. It is made if it does not exist.
        runs: The name of a run, or a list of names. By default, all.
        overwrite: Copy every run again, and replace any run of the same name.

    Example:
        >>> t2p.copy("out", "for-a-colleague", "control_dda_1")
        {'control_dda_1.d': 'copied'}
    """
    return dict(copy_each(source, out, runs, overwrite))


def copy_each(
    source: AnyPath, out: AnyPath, runs: Runs, overwrite: bool
) -> Iterator[tuple[str, Status]]:
    overwrite, store = arguments.flag("overwrite", overwrite), open_store(source)
    finder = RunFinder(store)
    chosen = None if runs is None else resolve_runs(store, runs, finder.names())
    if not (found := finder.snapshot(chosen).runs):
        raise DatasetError(f"{store} has no runs to copy. Convert some into it first.")
    publisher = open_publisher(out, next(iter(found.values())).manifest.settings)
    if str(publisher.store) == str(store):
        raise UsageError(f"{store} cannot be copied into itself. Give another dataset.")
    with _writing(publisher.store):
        publisher.require_safe_place()
        publisher.require_same_settings(
            next(iter(found)) if overwrite and len(found) == 1 else None
        )
        # Whatever would be refused is refused before anything is copied.
        seen: dict[str, str] = {}
        for name in found:
            if (twin := seen.setdefault(layout.folded(name), name)) != name:
                raise DatasetError(
                    f"{twin} and {name} in {store} differ only in letter case, and would merge on "
                    "Windows and macOS. Rename one of them first."
                )
        publisher.store.map(lambda run: _has_copy(publisher, run, overwrite), found.values())
        publisher.prepare()
        if publisher.needs_migration():
            publisher.migrate()
        for name, run in found.items():
            with publisher.awaited_claim(name):
                is_there = _has_copy(publisher, run, overwrite)
                if is_due := not (is_there and is_intact(publisher, name, reads_all=False)):
                    copy_run(run, publisher, name)
            yield name, "copied" if is_due else "skipped"


def _has_copy(publisher: Publisher, run: StoredRun, overwrite: bool) -> bool:
    publisher.require_distinct_name(run.name)
    if overwrite or not (old := publisher.published_row(run.name)):
        return False
    if is_same_run(old, run.row):
        return True
    is_related = old["source_fingerprint"] == run.row["source_fingerprint"]
    raise DatasetError(
        f"{publisher.store} already has {run.name}, and it is "
        f"{'another conversion of that run' if is_related else 'a different run'}. Replace it "
        "with --overwrite, rename one of the two, or choose other runs with --run."
    )


def remove(out: AnyPath, runs: str | Iterable[str]) -> list[str]:
    """Delete runs from a dataset for good, without asking, and give their names.

    Args:
        out: A dataset's folder, or `s3://bucket/prefix`.
        runs: The name of a run, or a list of names.

    Example:
        >>> _ = t2p.copy("out", "smaller")
        >>> t2p.remove("smaller", ["treated_dda_1", "treated_dia_1"])
        ['treated_dda_1.d', 'treated_dia_1.d']
    """
    return remove_if(out, runs, lambda store, names: True)


def remove_if(
    out: AnyPath, runs: str | Iterable[str], agrees: Callable[[Store, list[str]], bool]
) -> list[str]:
    store = open_store(out)
    # What is left of a damaged or unfinished run can be removed too.
    folders = (*schema.TABLES, layout.READY, layout.STAGING)
    known = set[str]().union(*store.map(lambda folder: set(store.runs_in(folder)), folders))
    names = resolve_runs(store, runs, known)
    publisher = open_publisher(out, {})
    store.map(lambda name: _require_known_format(publisher, name), names)
    if not agrees(store, names):
        return []
    with _writing(store):
        publisher.prepare()
        for name in names:
            with publisher.awaited_claim(name):
                publisher.remove(name)
    return names


def _require_known_format(publisher: Publisher, run: str) -> None:
    try:
        publisher.published_row(run)
    except (NewerFormatError, BucketError):
        raise
    except DatasetError:
        return


def rename(out: AnyPath, old: str, new: str) -> str:
    """Give a run another name, and return that name. It gets `.d` appended where it has none.

    Args:
        out: A dataset's folder, or `s3://bucket/prefix`.
        old: The run's present name.
        new: A name that no other run has, in any letter case.

    Example:
        >>> _ = t2p.copy("out", "renamed", "control_dda_1")
        >>> t2p.rename("renamed", "control_dda_1", "blank")
        'blank.d'
    """
    store, new = open_store(out), _run_name(new)
    finder = RunFinder(store)
    names = finder.names()
    old = resolve_run(store, old, names | set(store.runs_in(layout.READY)))
    if old == new:
        raise UsageError(f"The run is already named {new}. Give another name.")
    if layout.folded(old) == layout.folded(new):
        if new in names:
            raise DatasetError(f"{store} already has a run {new}. Choose another name.")
        # Where letter case is ignored, the two names cannot exist side by side.
        return rename(out, rename(out, old, f"{new[:-2]}-renaming"), new)
    with _writing(store), ExitStack() as held:
        _require_known_format(recovering := open_publisher(out, {}), old)
        recovering.prepare()
        known = finder.find(old)
        publisher = open_publisher(out, known.manifest.settings) if known else recovering
        publisher.require_distinct_name(new)
        if known and publisher.needs_migration():
            publisher.migrate()
        # In one order, so that two processes cannot each wait for the other.
        for name in sorted((old, new)):
            held.enter_context(publisher.awaited_claim(name))
        _move(publisher, old, new)
    return new


def _move(publisher: Publisher, old: str, new: str) -> None:
    """The new name is published before the old is removed, so a crash may leave both."""
    run, rival = RunFinder(publisher.store).find(old), publisher.published_row(new)
    if run is None:
        if rival is None:
            raise DatasetError(f"{old} was removed from {publisher.store} meanwhile.")
        return
    if rival and not is_same_run(rival, run.row):
        raise DatasetError(
            f"{publisher.store} already has a run {new}. Choose another name, or remove it first."
        )
    if not (rival and is_intact(publisher, new, reads_all=True)):
        copy_run(run, publisher, new, may_share=True)
    publisher.remove(old)


def _run_name(given: str) -> str:
    name = arguments.text("new", given)
    if not name.removesuffix(".d").strip() or not name.isprintable() or {"/", "\\"} & set(name):
        raise arguments.refusal("new", name, "Give a name as for a folder, without slashes")
    name = name if name.lower().endswith(".d") else f"{name}.d"
    if len(layout.partition(name).encode()) > layout.LONGEST_NAME:
        raise arguments.refusal("new", name, "That is too long for a folder. Give a shorter name")
    return name


@contextmanager
def _writing(store: Store) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DatasetError(
            f"{store} cannot be changed: {error}. Check the drive's free space and permissions, "
            "then run the same command again."
        ) from None
