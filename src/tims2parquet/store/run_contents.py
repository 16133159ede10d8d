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
    """Refuse to change a run if another program's file in it is named like one of ours."""
    if not (own := run_contents(store, run).own):
        return
    rows, lists = ([key for key in own if key.startswith(f"{t}/")] for t in ("runs", "files"))
    # Without any sign of a run, a file that has just the name of ours may be anybody's.
    is_run = (rows and lists) or any(_has_our_footer(store, key) for key in own)
    # A single row is the run's own even if it is damaged.
    rows = [key for key in rows if len(rows) == 1 or _has_our_footer(store, key)]
    versions = set(map(layout.version_of, rows or lists)) or {0}
    blocks = _listed_blocks(
        store, run, [key for key in lists if layout.version_of(key) in versions]
    )

    def is_expected(key: str) -> bool:
        table = key.partition("/")[0]
        if table == "runs":
            return key in rows
        is_unlisted = table in schema.POINT_TABLES and layout.with_version(key, 0) not in blocks
        return layout.version_of(key) in versions and not is_unlisted

    for key in own:
        if not (is_run and is_expected(key)) and not _has_our_footer(store, key):
            raise DatasetError(
                f"{store.locate(key)} is named like a file of {run}, but nothing shows that "
                "tims2parquet wrote it, so it stays. Move it out, then run the same command again."
            )


def _listed_blocks(store: Store, run: str, lists: list[str]) -> set[str]:
    """Return the keys that some files of the `files` table name, or none if one is damaged."""
    try:
        rows = [row for key in lists for row in store.read(key, ["table_name", "file"]).to_pylist()]
    except BucketError:
        raise
    except DatasetError:
        return set()
    return {layout.key(layout.run_folder(row["table_name"], run), row["file"]) for row in rows}


def _has_our_footer(store: Store, key: str) -> bool:
    try:
        with store.reading(key), store.open(key) as source:
            # pyarrow carries our format version over into an edited copy, but adds its own key.
            return b"ARROW:schema" not in store.parquet(key, source).metadata.metadata
    except (NewerFormatError, BucketError):
        raise
    except DatasetError:
        # A file that has just been deleted is nobody's to lose.
        return store.state(key) is None
