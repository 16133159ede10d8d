"""What lies in a run's folders: the files that the package wrote, and those of other programs."""

from collections.abc import Iterable
from typing import NamedTuple

from tims2parquet.core import schema
from tims2parquet.errors import DatasetError, NewerFormatError
from tims2parquet.store import layout
from tims2parquet.store.base import BucketError, Store


class RunContents(NamedTuple):
    """The keys in a run's folders. They are told apart by their names, since a damaged or
    half-deleted run has no list of its files."""

    own: list[str]
    foreign: list[str]


def run_contents(store: Store, run: str, tables: Iterable[str] = schema.TABLES) -> RunContents:
    def listed(table: str) -> list[str]:
        return sorted(store.keys_below(layout.run_folder(table, run)))

    contents = RunContents([], [])
    for keys in store.map(listed, tables):
        for key in keys:
            table, _, file = key.split("/", 2)
            (contents.own if layout.is_own_file(table, file) else contents.foreign).append(key)
    return contents


def require_no_lookalike(store: Store, run: str) -> None:
    """Refuse to change a run if another program's file in it is named like one of its blocks."""
    if not (blocks := run_contents(store, run, schema.POINT_TABLES).own):
        return
    lists = run_contents(store, run, ["files"]).own
    try:
        rows = [row for key in lists for row in store.read(key, ["table_name", "file"]).to_pylist()]
    except BucketError:
        raise
    except DatasetError:
        # Without its list, a damaged block of the run could not be told from a stranger's file.
        return
    listed = {layout.key(layout.run_folder(row["table_name"], run), row["file"]) for row in rows}
    for key in blocks if rows else []:
        if layout.with_version(key, 0) not in listed and not _has_format_version(store, key):
            raise DatasetError(
                f"{store.locate(key)} is named like a file of {run}, but tims2parquet did not "
                "write it and will not delete it. Move it out, then run the same command again."
            )


def _has_format_version(store: Store, key: str) -> bool:
    try:
        store.read(key, [])
    except (NewerFormatError, BucketError):
        raise
    except DatasetError:
        return False
    return True
