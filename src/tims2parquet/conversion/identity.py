"""Telling whether a source is a run that a dataset already has, and whether it has changed."""

import hashlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash

from tims2parquet.core.arrays import joined, numbers
from tims2parquet.readers.discovery import index_files, reading, source_files

if TYPE_CHECKING:
    from tims2parquet.readers.run import Run


def source_bytes(folder: Path) -> int:
    return sum(size for _, size, _ in _file_states(folder))


def source_stamp(folder: Path) -> str:
    """Equal while nobody touches the source. It needs no file to be opened."""
    return _hash(_file_states(folder))


def source_state(folder: Path) -> str:
    """Stricter than the stamp, since a file that is replaced can keep its size and date. The time
    of its last change of status cannot be kept, but it also differs between copies."""
    stats = _stats(folder)
    return _hash([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats])


def index_checksum(folder: Path) -> int:
    """Of the files that are read whole. Those of the frames are added as they are decoded."""
    digests = []
    with reading(folder):
        for path in index_files(folder):
            with path.open("rb") as file:
                digests.append(
                    (path.name.lower(), hashlib.file_digest(file, xxhash.xxh3_64).digest())
                )
    return int(_hash(sorted(digests)), 16)


def source_checksum(total: int) -> str:
    """The text for `runs`, from the sum of the checksums of the index and of all frames."""
    return f"{total % 2**64:016x}"


def _file_states(folder: Path) -> list[tuple[str, int, int]]:
    return [(name, stat.st_size, stat.st_mtime_ns) for name, stat in _stats(folder)]


def _stats(folder: Path) -> list[tuple[str, os.stat_result]]:
    with reading(folder):
        return [(path.name, path.stat()) for path in source_files(folder)]


def identify(run: "Run") -> dict[str, Any]:
    """The fingerprint is the same for an acquisition however far it has come. The digest is the
    same for copies of it in one state."""
    first_frame = run.frames.select(["frame", "rt", "tic", "base_peak_intensity"])[:1].to_pylist()
    origin = [run.header.get(key) for key in ("format", "instrument_serial", "acquired_at_text")]
    sizes = sorted((name.lower(), size) for name, size, _ in _file_states(run.path))
    columns = [run.frames[name] for name in ("frame", "rt", "tic", "mobility_factor")]
    columns += [joined(run.frames["mz_parameters"]).values, run.mobilities["mobility"]]
    contents = [xxhash.xxh3_64_hexdigest(numbers(column, np.float64).data) for column in columns]
    return {
        "source_bytes": sum(size for _, size in sizes),
        "source_fingerprint": _hash([origin, first_frame]),
        "source_digest": _hash([sizes, contents, sorted(run.header.items())]),
    }


def _hash(value: object) -> str:
    return xxhash.xxh3_128_hexdigest(ascii(value).encode())
