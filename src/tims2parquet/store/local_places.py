"""Folders in which a dataset or a result must not be written."""

from pathlib import Path

from tims2parquet.core import schema
from tims2parquet.errors import DatasetError
from tims2parquet.readers.discovery import absolute, enclosing_raw_data, real
from tims2parquet.store.layout import WORK_FOLDER
from tims2parquet.store.local import LocalStore


def enclosing_dataset_folder(path: Path) -> str | None:
    """Say in which table or work folder of a dataset `path` lies, if it does."""
    for folder in path.parents:
        if folder.name == WORK_FOLDER:
            return "work folder"
        if folder.name in schema.TABLES and LocalStore(folder.parent).is_dataset():
            return f"{folder.name} table"
    return None


def require_safe_output(out: Path) -> None:
    for spelling in (absolute(out), real(out)):
        if run := enclosing_raw_data(spelling) or (spelling if _is_taken_d(spelling) else None):
            where = "is itself a run" if run == spelling else f"lies inside the run {run}"
            raise DatasetError(
                f"The output folder {out} {where}, and nothing is ever written into a run. "
                "Give a folder for the dataset as the last argument."
            )
        if WORK_FOLDER in spelling.parts:
            raise DatasetError(
                f"The output folder {out} lies in the work folder of a dataset, where files are "
                "deleted without notice. Give the dataset's own folder, or a new one."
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


def _is_taken_d(folder: Path) -> bool:
    """Tell whether a folder is named like a run and holds something that is no dataset."""
    if folder.suffix.lower() != ".d" or not folder.is_dir() or LocalStore(folder).is_dataset():
        return False
    return any(folder.iterdir())
