"""What a run's entry in `ready` is going to do, and whether it still may.

A mirror that is made during a change, and that deletes nothing, keeps the change's entry for good.
So an entry in a folder acts only on the very rows that its run had when it was made.
"""

from tims2parquet.core import schema
from tims2parquet.errors import DatasetError, NewerFormatError
from tims2parquet.store import layout
from tims2parquet.store.base import Store
from tims2parquet.store.bucket_changes import marked_changes
from tims2parquet.store.runs import Manifest


def former_rows(store: Store, run: str) -> dict[str, list[str]]:
    """Return the old name of a ready run in a folder, with the keys of its rows in `runs`.

    The renaming mark holds those keys as empty folders. Other ready runs have no such mark.
    """
    mark = layout.ready_entry(run, layout.key(layout.RENAMING_MARK, "runs"))
    return {
        old: [
            layout.key(layout.run_folder("runs", old), name)
            for name in store.names(layout.run_folder(mark, old))
        ]
        for old in store.runs_in(mark)
    }


def is_superseded(store: Store, run: str) -> bool:
    """Tell whether a run in a folder has a row that came after its entry in `ready`."""
    folder = layout.ready_entry(run, layout.PREDECESSORS)
    # Release 0.2.0 named no predecessors.
    if store.state(folder) is None:
        return False
    rows = {key.rpartition("/")[2] for key in store.rows_of(run)}
    return not rows <= set(store.names(folder))


def would_lose_a_run(store: Store, run: str) -> bool:
    """Tell whether an entry in a folder lacks files, while the run it replaces is still there."""
    tables = frozenset(store.names(layout.run_folder(layout.READY, run))) & schema.TABLES.keys()
    replaced = [
        *store.rows_of(run),
        *(k for old in former_rows(store, run) for k in store.rows_of(old)),
    ]
    # A removal stages no table, and a migration only the row.
    if not replaced or tables <= {"runs"}:
        return False
    try:
        for key in store.run_files(layout.ready_entry(run, "runs")):
            manifest = Manifest(store, run, key, frozenset(tables))
            for table in schema.TABLES:
                manifest.keys(table, tolerates_cut=False)
            return False
    except NewerFormatError:
        raise
    except DatasetError:
        pass
    return True


def is_being_removed(store: Store, run: str) -> bool:
    """Tell whether a run still has its row, although its removal has been decided."""
    if not store.is_remote:
        is_marked = store.state(layout.ready_entry(run, layout.REMOVAL_MARK))
        return bool(is_marked and store.rows_of(run)) and not is_superseded(store, run)
    removals = [each for each in marked_changes(store, run) if each.kind == layout.REMOVAL_MARK]
    return any(
        layout.version_of(key) < each.number for each in removals for key in store.rows_of(run)
    )
