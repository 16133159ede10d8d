"""Whether a dataset's files are the ones that were written.

The name of a run's `runs` file holds its checksum, its row holds that of `files`, and `files`
holds those of all the others.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tims2parquet.core import schema
from tims2parquet.core.threads import map_in_order
from tims2parquet.dataset import resolve_run
from tims2parquet.errors import DatasetError, Finding, NewerFormatError
from tims2parquet.store import layout
from tims2parquet.store.parquet import checksum

_REMEDY = "Restore it, or convert the run again with --overwrite"


class _Expected(NamedTuple):
    path: Path
    checksum: str
    byte_count: int | None = None


def check_dataset(root: Path, runs: Iterable[str] | None, threads: int | None) -> list[Finding]:
    only = None if runs is None else {resolve_run(root, run) for run in runs}
    finished = layout.finished_runs(root, only)
    findings = list(_outside_runs(root, set(finished))) if only is None else []
    expected: list[_Expected] = []
    for run, file in finished.items():
        try:
            listed = _listed_files(root, run, file)
        except _BrokenChainError as error:
            findings.append(error.finding)
            continue
        expected += listed[2:]
        findings += _unlisted(root, run, {entry.path for entry in listed})
    return findings + [finding for finding in map_in_order(_verify, expected, threads) if finding]


class _BrokenChainError(Exception):
    def __init__(self, finding: Finding) -> None:
        self.finding = finding


def _listed_files(root: Path, run: str, file: Path) -> list[_Expected]:
    """The run's `runs` and `files` files, both verified, and then all that they list."""
    head = _Expected(file, file.stem.rpartition("-")[2])
    try:
        row = layout.read_run_row(file)
    except NewerFormatError:
        raise
    except DatasetError as error:
        raise _BrokenChainError(
            _verify(head) or Finding("altered_file", "error", str(error))
        ) from None
    _require(head)
    index = _Expected(layout.run_table_file(root, "files", run), row["files_checksum"])
    _require(index)
    return [head, index] + [
        _Expected(
            root / entry["table_name"] / layout.partition(run) / entry["file"],
            entry["checksum"],
            entry["byte_count"],
        )
        for entry in layout.read_file(index.path).to_pylist()
    ]


def _require(expected: _Expected) -> None:
    if finding := _verify(expected):
        raise _BrokenChainError(finding)


def _verify(expected: _Expected) -> Finding | None:
    path = expected.path
    try:
        size = path.stat().st_size
        if expected.byte_count is not None and size < expected.byte_count:
            problem = f"is truncated at {size:,} of {expected.byte_count:,} bytes"
            return _error("truncated_file", path, problem)
        if checksum(path) != expected.checksum:
            return _error("altered_file", path, "has changed since it was written")
    except FileNotFoundError:
        return _error("missing_file", path, "is missing")
    except OSError as error:
        return _error("unreadable_file", path, f"cannot be read: {error.strerror}")
    return None


def _error(code: str, path: Path, problem: str) -> Finding:
    return Finding(code, "error", f"{path} {problem}. {_REMEDY}")


def _unlisted(root: Path, run: str, listed: set[Path]) -> Iterator[Finding]:
    for table in schema.TABLES:
        for path in sorted((root / table / layout.partition(run)).rglob("[!.]*")):
            if path.is_file() and path not in listed:
                yield _stray(path)


def _stray(path: Path) -> Finding:
    message = f"{path} is no part of the dataset, yet engines may read it as one. Move it out"
    return Finding("unexpected_file", "error", message)


def _outside_runs(root: Path, finished: set[str]) -> Iterator[Finding]:
    orphans: set[str] = set()
    for table in schema.TABLES:
        folders = layout.partitions_in(root / table)
        orphans |= folders.keys() - finished
        yield from map(_stray, sorted({*(root / table).glob("[!.]*")} - {*folders.values()}))
    work = root / layout.WORK_FOLDER
    swapping = layout.partitions_in(work / "ready").keys()
    for run in sorted(orphans - swapping):
        message = (
            f"{run} has tables in {root} but its row in runs is missing, so it is not shown. "
            "Convert it again, or delete its folders"
        )
        yield Finding("missing_file", "error", message)
    for run in sorted(layout.partitions_in(work / "staging").keys() | swapping):
        message = f"a conversion of {run} is running or was interrupted. Run it again to finish it"
        yield Finding("unfinished_run", "warning" if run in finished else "error", message)
    if not finished:
        yield Finding("no_runs", "error", f"{root} has no finished run. Convert some into it")
