"""Where things are in a dataset's folder, and which of its runs are finished."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa
import pyarrow.parquet as pq

from tims2parquet.core.schema import FORMAT_VERSION
from tims2parquet.errors import DatasetError, NewerFormatError

WORK_FOLDER = ".tims2parquet"
VERSION_KEY = "tims2parquet.format_version"

_PREFIX = "run="
# All engines undo percent-encoding in a partition's value. Letters of any script stay as they are.
ESCAPED_IN_PARTITIONS = re.compile(r"[^A-Za-z0-9._\-\x80-\U0010ffff]")


def partition(run: str) -> str:
    """The name of a run's folder within a table's folder."""
    return _PREFIX + ESCAPED_IN_PARTITIONS.sub(lambda match: quote(match[0], safe=""), run)


def partitions_in(folder: Path) -> dict[str, Path]:
    """The runs that have a folder in `folder`, which need not exist."""
    return dict(sorted(each_partition(folder)))


def each_partition(folder: Path) -> Iterator[tuple[str, Path]]:
    """In no order, so that the first one costs little however many there are."""
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as listing:
        for entry in listing:
            if entry.name.startswith(_PREFIX):
                yield unquote(entry.name.removeprefix(_PREFIX)), folder / entry.name


def parquet_files(folder: Path) -> list[Path]:
    """Without the hidden files that file managers leave, which engines pass over too."""
    names = _listing(folder)
    return [folder / name for name in names if name.endswith(".parquet") and name[0] != "."]


def finished_runs(root: Path, among: Collection[str] | None = None) -> dict[str, Path]:
    """The file of each run's row in `runs`, by run name, in the order of the names."""
    if among is None:
        folders = partitions_in(root / "runs")
    else:
        # The listing has the true letter case, which some file systems ignore.
        present = set(_listing(root / "runs"))
        names = {run: partition(run) for run in sorted(among)}
        folders = {run: root / "runs" / name for run, name in names.items() if name in present}
    return {run: files[0] for run, folder in folders.items() if (files := parquet_files(folder))}


def is_dataset(path: Path) -> bool:
    return (path / WORK_FOLDER).is_dir() or any(
        any(each_partition(path / table)) for table in ("runs", "peaks")
    )


@contextmanager
def open_file(path: Path) -> Iterator[pq.ParquetFile]:
    """One file of a dataset, after checking its format version."""
    try:
        with pa.OSFile(str(path)) as source:
            file = pq.ParquetFile(source, pre_buffer=False)
            _require_known_version(path, file.metadata.metadata or {})
            yield file
    except (OSError, pa.ArrowInvalid, UnicodeError) as error:
        raise DatasetError(
            f"{path} cannot be read: {error}. `tims2parquet check` lists what is damaged; "
            "convert such runs again with --overwrite."
        ) from error


def read_file(path: Path, columns: list[str] | None = None) -> pa.Table:
    with open_file(path) as file:
        return file.read(columns, use_threads=False)


def run_table_file(root: Path, table: str, run: str) -> Path:
    """The file of one run's rows of a table that is not partitioned further."""
    return root / table / partition(run) / table_file_name()


def read_run_table(root: Path, table: str, run: str, columns: list[str] | None = None) -> pa.Table:
    return read_file(run_table_file(root, table, run), columns)


def read_run_row(path: Path, columns: list[str] | None = None) -> dict[str, Any]:
    rows = read_file(path, columns).to_pylist()
    if len(rows) != 1:
        raise DatasetError(
            f"{path} has {len(rows):,} rows instead of one. Convert its run again with --overwrite."
        )
    return rows[0]


def table_file_name(label: str = "00000") -> str:
    return f"part-{label}.parquet"


def _require_known_version(path: Path, metadata: dict[bytes, bytes]) -> None:
    version = metadata.get(VERSION_KEY.encode(), b"")
    if not version.isdigit():
        raise DatasetError(
            f"{path} has no format version, so tims2parquet did not write it. "
            "Move it out of the dataset, or convert its run again with --overwrite."
        )
    if int(version) > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} has format version {int(version)}, which is newer than version "
            f"{FORMAT_VERSION} that this release reads. Upgrade tims2parquet."
        )


def _listing(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []
