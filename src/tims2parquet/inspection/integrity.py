"""Whether a dataset's files are the ones that were written.

The name of a run's `runs` file holds its checksum, its row holds that of `files`, and `files`
holds those of all the others.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from tims2parquet.core import schema
from tims2parquet.core.threads import map_in_order
from tims2parquet.errors import DatasetError, Finding, NewerFormatError
from tims2parquet.store import layout
from tims2parquet.store.acquisitions import repeated_acquisition
from tims2parquet.store.base import BucketError, Store
from tims2parquet.store.bucket_changes import unfinished_runs
from tims2parquet.store.ready_entries import is_being_removed
from tims2parquet.store.run_contents import run_contents
from tims2parquet.store.runs import StoredRun
from tims2parquet.store.snapshots import RunFinder, mixed_settings, resolve_runs

_REMEDY = "Restore it, or convert the run again with --overwrite"


class _Expected(NamedTuple):
    key: str
    checksum: str | None
    byte_count: int | None = None


def check_dataset(store: Store, runs: Iterable[str] | None, threads: int | None) -> list[Finding]:
    finder = RunFinder(store)
    names = sorted(finder.names()) if runs is None else resolve_runs(store, runs, finder.names())
    findings: list[Finding] = []
    expected: list[_Expected] = []
    found: dict[str, StoredRun] = {}
    fingerprints: dict[str, str] = {}
    finished = set(names)

    def examine(name: str) -> tuple[StoredRun | None, list[_Expected], list[Finding]]:
        try:
            if (run := finder.find(name)) is None:
                finished.remove(name)
                return None, [], []
            if broken := _verify_list(store, run):
                return None, [], [broken]
            listed = _listed_files(run)
            # Runs without frames can have one fingerprint by chance, and add nothing to any sum.
            if run.row["frame_count"]:
                fingerprints[name] = run.row["source_fingerprint"]
            return run, listed, list(_unlisted(store, run, {entry.key for entry in listed}))
        except (NewerFormatError, BucketError):
            raise
        except DatasetError as error:
            keys = store.rows_of(name)
            causes = filter(None, (_verify(store, _run_file(key)) for key in keys))
            return None, [], [next(causes, Finding("altered_file", "error", str(error)))]

    for run, listed, faults in store.map(examine, names):
        found |= {run.name: run} if run else {}
        expected += listed
        findings += faults
    findings += _twins(store, names)
    findings += _repeated_acquisitions(fingerprints)
    if conflict := mixed_settings(store, found):
        findings.append(Finding("mixed_options", "error", conflict))
    findings += filter(None, map_in_order(partial(_verify, store), expected, threads))
    findings = [*(_outside_runs(store, finished) if runs is None else []), *findings]
    # A file manager can leave thousands, so the first stands for all.
    clutter = [finding for finding in findings if finding.code == "system_file"]
    return [finding for finding in findings if finding.code != "system_file"] + clutter[:1]


def _twins(store: Store, names: list[str]) -> Iterator[Finding]:
    seen: dict[str, str] = {}
    for name in names:
        if (twin := seen.setdefault(layout.folded(name), name)) != name:
            message = (
                f"{twin} and {name} in {store} would merge on Windows and macOS, which ignore "
                "letter case. Change one with `tims2parquet rename`"
            )
            yield Finding("similar_names", "warning", message)


def _repeated_acquisitions(fingerprints: dict[str, str]) -> Iterator[Finding]:
    by_fingerprint = defaultdict(list)
    for name, fingerprint in sorted(fingerprints.items()):
        by_fingerprint[fingerprint].append(name)
    for first, *others in by_fingerprint.values():
        if others:
            yield repeated_acquisition(first, others)


def _run_file(key: str) -> _Expected:
    return _Expected(key, layout.checksum_in(key.rpartition("/")[2]))


def _verify_list(store: Store, run: StoredRun) -> Finding | None:
    """The first fault in the two files that vouch for all the others."""
    manifest = run.manifest
    listing = _Expected(manifest.key_of("files"), manifest.files_checksum)
    return _verify(store, _run_file(manifest.key)) or _verify(store, listing)


def _listed_files(run: StoredRun) -> list[_Expected]:
    return [
        _Expected(
            run.manifest.key_of(row["table_name"], row["file"]), row["checksum"], row["byte_count"]
        )
        for row in run.read("files").to_pylist()
    ]


def _verify(store: Store, expected: _Expected) -> Finding | None:
    def error(code: str, problem: str) -> Finding:
        return Finding(code, "error", f"{store.locate(expected.key)} {problem}. {_REMEDY}")

    try:
        if (state := store.state(expected.key)) is None:
            return error("missing_file", "is missing")
        if expected.byte_count is not None and state.size < expected.byte_count:
            problem = f"is truncated at {state.size:,} of {expected.byte_count:,} bytes"
            return error("truncated_file", problem)
        if store.checksum(expected.key) != expected.checksum:
            return error("altered_file", "has changed since it was written")
    except OSError as cause:
        return error("unreadable_file", f"cannot be read: {cause.strerror or cause}")
    except BucketError:
        raise
    except DatasetError:
        return error("unreadable_file", "was replaced or removed while it was read")
    return None


def _unlisted(store: Store, run: StoredRun, listed: set[str]) -> Iterator[Finding]:
    listed |= {run.manifest.key, run.manifest.key_of("files")}
    for table in schema.TABLES.keys() - run.manifest.waiting:
        for key in sorted(store.keys_below(layout.run_folder(table, run.name))):
            if key not in listed:
                yield _stray(store, key)


def _stray(store: Store, key: str) -> Finding:
    if layout.is_clutter(key):
        message = (
            "is a hidden or system file, and there may be more. They can stop a plain reader that "
            "takes every file in a folder. Delete them, or use the patterns of docs/dataset.md"
        )
        return Finding("system_file", "warning", f"{store.locate(key)} {message}")
    message = "is no part of the dataset, yet engines may read it as one. Move it out"
    return Finding("unexpected_file", "error", f"{store.locate(key)} {message}")


def _outside_runs(store: Store, finished: set[str]) -> Iterator[Finding]:
    orphans: set[str] = set()
    for table in schema.TABLES:
        for name in sorted(store.names(table)):
            if run := layout.run_of(name):
                orphans.add(run)
            else:
                yield _stray(store, layout.key(table, name))
    swapping, staging = set(store.runs_in(layout.READY)), set(store.runs_in(layout.STAGING))
    leftovers = swapping | staging
    if store.is_remote:
        swapping, staging = unfinished_runs(store)
    for run in sorted(orphans - finished - swapping):
        own, foreign = run_contents(store, run)
        yield from (_stray(store, key) for key in foreign)
        if not own:
            continue
        message = (
            f"{run} has tables in {store} but its row in runs is missing, so it is not shown. "
            "Convert it again, or delete them with `tims2parquet remove`"
        )
        yield Finding("missing_file", "error", message)
    for run in sorted(swapping | staging):
        message = (
            f"a command that converts, copies, renames or removes {run} is running or was "
            "interrupted. Run it again to finish it"
        )
        if is_being_removed(store, run):
            message = (
                f"the deletion of {run} is running or was interrupted. The next command that "
                "writes finishes it, so copy the run elsewhere now if you want to keep it"
            )
        is_harmless = run in finished and run not in swapping
        yield Finding("unfinished_run", "warning" if is_harmless else "error", message)
    for run in sorted(leftovers - swapping - staging):
        message = (
            f"{store.locate(layout.WORK_FOLDER)} holds what an interrupted command or a late "
            f"request left of {run}. No query reads it, and the next command that writes clears it"
        )
        yield Finding("unfinished_run", "warning", message)
    if not finished:
        yield Finding("no_runs", "error", f"{store} has no finished run. Convert some into it")
