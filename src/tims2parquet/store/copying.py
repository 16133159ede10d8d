"""Copying one finished run into a dataset, under any name, with every checksum verified."""

from collections.abc import Mapping
from typing import Any

from tims2parquet.core import schema
from tims2parquet.core.options import thread_count
from tims2parquet.core.threads import map_in_order
from tims2parquet.errors import DatasetError, NewerFormatError, RunReplacedError
from tims2parquet.store import layout
from tims2parquet.store.base import BucketError, Store
from tims2parquet.store.parquet import WrittenFile
from tims2parquet.store.publishing import Admit, Publisher
from tims2parquet.store.runs import StoredRun
from tims2parquet.store.snapshots import RunFinder

_FILES_AT_ONCE = 8


def copy_run(
    run: StoredRun,
    publisher: Publisher,
    name: str,
    is_move: bool = False,
    admit: Admit | None = None,
) -> None:
    """Publish a run under a claimed name. A move is within one dataset, and ends the old name."""
    manifest, source = run.manifest, run.manifest.store
    former_name = run.name if is_move else None
    stage = publisher.new_stage(name, former_name)

    def copy(file: WrittenFile) -> None:
        key = manifest.key_of(file.table_name, file.file)
        if file.table_name == "runs" and manifest.is_format_1:
            checksum = source.checksum(key)
            stage.write_present_row(run.row)
        else:
            checksum = stage.copy(source, key, file, may_share=is_move)
        if checksum != file.checksum:
            raise source.damaged(key, "has changed since it was written")

    try:
        with run.unreplaced():
            threads = min(2 * thread_count(None), _FILES_AT_ONCE)
            list(map_in_order(copy, files_of(run), threads))
    except (RunReplacedError, FileNotFoundError):
        raise DatasetError(
            f"Another command changed {run.name} in {source}, or took over {name}, while this one "
            "was at work. See what the run is now with `tims2parquet info` before you repeat it."
        ) from None
    publisher.publish(name, stage, former_name, admit)
    if note := source.read_note(layout.run_folder(layout.SOURCES, run.name)):
        publisher.note_source(name, note)
    if not is_move:
        _copy_renamings(source, publisher, run.row["source_fingerprint"])


def _copy_renamings(source: Store, publisher: Publisher, fingerprint: str) -> None:
    """Pass on an acquisition's former names, so that a conversion recognises it in the copy too."""
    for old in list(source.runs_in(layout.renamings_of(fingerprint))):
        key = layout.renaming_note(fingerprint, old)
        if (new := source.read_note(key)) and not publisher.store.read_note(key):
            publisher.write_note(key, new)


def files_of(run: StoredRun) -> list[WrittenFile]:
    """All files of a run, after making sure that each is there with its size."""
    manifest = run.manifest
    manifest.store.map(run.keys, schema.TABLES)
    files = [WrittenFile(**row) for row in run.read("files").to_pylist()]
    for file in files:
        # The list may come from a stranger, and must not lead out of the run's folder.
        if file.table_name not in schema.TABLES or not layout.is_own_file(
            file.table_name, file.file
        ):
            raise manifest.store.damaged(manifest.key_of("files"), f"lists {file.file!r}")
    size = manifest.listing()["files"][layout.SINGLE_FILE]
    files.append(WrittenFile("files", layout.SINGLE_FILE, 0, size, manifest.files_checksum))
    name = layout.with_version(manifest.key.rpartition("/")[2], 0)
    state = manifest.store.state(manifest.key)
    run.require_state(state)
    checksum = layout.checksum_in(name) or ""
    return [*files, WrittenFile("runs", name, 1, state.size if state else 0, checksum)]


def is_same_run(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two rows of `runs` are of one acquisition, converted into the same files."""
    return all(one[name] == other[name] for name in ("files_checksum", "source_fingerprint"))


def is_same_source(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Tell whether two rows of `runs` were converted from the same bytes, however that was done."""
    has_checksum = one["source_checksum"] and one["source_checksum"] == other["source_checksum"]
    return bool(has_checksum) or is_same_run(one, other)


def is_intact(publisher: Publisher, name: str, reads_all: bool) -> bool:
    """Whether a run has all its files: by their checksums if `reads_all`, else by their sizes."""
    try:
        if (run := RunFinder(publisher.store).find(name)) is None:
            return False
        files = files_of(run)
        return not reads_all or all(
            publisher.store.checksum(run.manifest.key_of(file.table_name, file.file))
            == file.checksum
            for file in files
        )
    except (NewerFormatError, BucketError):
        raise
    except DatasetError:
        return False
