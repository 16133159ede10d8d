"""Folders in which a dataset or a result must not be written."""

from pathlib import Path

from tims2parquet.core import schema
from tims2parquet.errors import DatasetError
from tims2parquet.readers.discovery import absolute, enclosing_run, other_format, real
from tims2parquet.store.layout import WORK_FOLDER
from tims2parquet.store.local import LocalStore


def enclosing_table(path: Path) -> str | None:
    """The table of a dataset in which `path` lies, if it does."""
    tables = (folder for folder in path.parents if folder.name in schema.TABLES)
    return next((table.name for table in tables if LocalStore(table.parent).is_dataset()), None)


def require_safe_output(out: Path) -> None:
    for spelling in (absolute(out), real(out)):
        foreign = (f for f in (spelling, *spelling.parents) if _is_foreign_run(f, f == spelling))
        if run := enclosing_run(spelling) or next(foreign, None):
            where = "is itself a run" if run == spelling else f"lies inside the run {run}"
            raise DatasetError(
                f"The output folder {out} {where}, and nothing is ever written into a run. "
                "Give a folder for the dataset as the last argument."
            )
        for folder in (spelling, *spelling.parents):
            if folder.name in schema.TABLES and (folder.parent / WORK_FOLDER).is_dir():
                raise DatasetError(
                    f"The output folder {out} would become part of the table {folder}. "
                    f"Give the dataset's own folder, {folder.parent}, or a new one."
                )
    if out.exists() and not out.is_dir():
        raise DatasetError(f"The output {out} is a file. Give a folder for the dataset.")
    for table in schema.TABLES:
        is_taken = (out / table).is_file() or any((out / table).glob("[!.]*"))
        # Asked second, since another process may be making this a dataset just now.
        if is_taken and not LocalStore(out).is_dataset():
            raise DatasetError(
                f"{out} is not a dataset, yet has its own {table}, which a table would mix "
                "with. Give a new or empty folder."
            )
        if is_taken:
            return


def _is_foreign_run(folder: Path, is_output: bool) -> bool:
    """A `.d` folder that no reader takes is still somebody's run."""
    if folder.suffix.lower() != ".d" or not folder.is_dir() or LocalStore(folder).is_dataset():
        return False
    return any(folder.iterdir()) if is_output else other_format(folder) is not None
