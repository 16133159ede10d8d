"""Recognising runs by their contents. Nothing here opens a run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import Path

from tims2parquet.core.urls import refuse_url, split_url
from tims2parquet.errors import RunError
from tims2parquet.readers.foreign import holds_raw_data, is_trace, marked_format, named_format


class Kind(Enum):
    TDF = "TDF"
    TSF = "TSF"
    MASSHUNTER = "MassHunter"


# Folders of operating systems, archivers and file servers, which hold shadows or old copies.
_CLUTTER = {"__macosx", "$recycle.bin", "system volume information", "@eadir", "#recycle"}
_CLUTTER |= {"#snapshot", "~snapshot", "@recycle", "lost+found"}

# These are read frame by frame, and all other files of a run whole.
_DATA_FILES = {"analysis.tdf_bin", "analysis.tsf_bin", "msprofile.bin", "mspeak.bin"}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame the source for the system's errors, which would otherwise pass for the output's."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"{path} cannot be read: {error}. Check its permissions and drive."
        ) from None


def require_local(path: Path) -> None:
    refuse_url(path, "A raw run", "Download it, or mount its storage, and give its folder")


def entries(folder: Path) -> dict[str, Path]:
    """A folder's contents by lower-case name, since copies do not always keep letter case."""
    return {entry.name.lower(): entry for entry in sorted(folder.iterdir())}


def run_name(folder: Path) -> str:
    """The folder's name with its `.d`, which keeps `001.d` a string in every engine."""
    name = absolute(folder).name
    return name if name.lower().endswith(".d") else f"{name}.d"


def absolute(path: Path) -> Path:
    """`path` from the root, without following links: a link's own name can name a run."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def real(path: Path) -> Path:
    """`path` with its links followed. Unlike `Path.resolve`, it takes a loop of links too."""
    return Path(os.path.realpath(path))


def kind_of(folder: Path) -> Kind | None:
    """Which reader a folder is for, if any."""
    if not folder.is_dir():
        return None
    found = entries(folder)
    stems = {kind: f"analysis.{kind.value.lower()}" for kind in (Kind.TDF, Kind.TSF)}
    # A tool that probes a folder with SQLite leaves an empty database in it. So first comes a kind
    # that has both its files, and last one that has only something empty.
    for kind, stem in stems.items():
        if _has_content(found.get(stem)) and f"{stem}_bin" in found:
            return kind
    acquisition = found.get("acqdata")
    if acquisition and acquisition.is_dir() and "msscan.bin" in entries(acquisition):
        return Kind.MASSHUNTER
    for kind, stem in stems.items():
        if f"{stem}_bin" in found or _has_content(found.get(stem)):
            return kind
    present = [kind for kind, stem in stems.items() if stem in found]
    return present[0] if present and not other_format(folder) else None


def _has_content(path: Path | None) -> bool:
    return path is not None and path.is_file() and path.stat().st_size > 0


def enclosing_run(path: Path) -> Path | None:
    """The run that `path` is, or lies in."""
    if split_url(path):
        return None
    path = absolute(path)
    for folder in (path, *path.parents):
        try:
            if kind_of(folder):
                return folder
        except PermissionError:
            # A parent that may be crossed but not listed, as home folders on clusters are.
            continue
    return None


def enclosing_raw_data(path: Path) -> Path | None:
    """Return the run of any vendor that `path` is or lies in, whether a reader takes it or not."""
    if run := enclosing_run(path):
        return run
    path = absolute(path)
    if path.is_file() and named_format(path):
        return path
    for folder in (path, *path.parents):
        # A parent may be crossed without being listed.
        with suppress(PermissionError):
            if folder.is_dir() and _is_foreign_run(folder):
                return folder
    return None


def _is_foreign_run(folder: Path) -> bool:
    """Tell a run by its name and contents together, since a user's folder can have either."""
    suffix = folder.suffix.lower()
    is_named_run = suffix == ".d" and other_format(folder) is not None
    return is_named_run or holds_raw_data(suffix, entries(folder).keys())


def locate(path: Path) -> tuple[Path, Kind]:
    """The folder and kind of the run at `path`, which may also be a file in the run."""
    require_local(path)
    with reading(path):
        if not path.exists():
            raise RunError(f"{path} does not exist. Check the path.")
        folder = path if path.is_dir() else enclosing_run(path) or path
        kind = kind_of(folder)
    if kind is None:
        raise RunError(
            f"{path} is {_describe(folder)}. Give a Bruker timsTOF run (with analysis.tdf or "
            "analysis.tsf) or an Agilent MassHunter run (with AcqData/MSScan.bin); "
            "convert other formats with ProteoWizard's msconvert."
        )
    return absolute(folder), kind


def find_runs(source: Path, left_behind: dict[Path, str]) -> Iterator[Path]:
    """Everything at or below `source` that looks like a run, readable or not.

    Other `.d` folders and folders that cannot be listed come too, so that they are reported as
    failures. Raw data of any other format goes into `left_behind`, with its kind.
    """
    try:
        if not source.is_dir():
            yield (source.exists() and enclosing_run(source)) or source
        # The shell's `archive/*` names this one too, and its shadows would clash with the runs.
        elif source.name.lower() != "__macosx":
            yield from _search(source, set(), left_behind)
    except OSError:
        yield source


def source_files(folder: Path) -> list[Path]:
    """The files whose contents decide what a run converts to."""
    found, kind = entries(folder), kind_of(folder)
    if kind is Kind.MASSHUNTER:
        # ICP-MS keeps its masses beside AcqData.
        beside = [path for name, path in found.items() if name == "msts_xaddition.xml"]
        return [path for path in (*entries(found["acqdata"]).values(), *beside) if path.is_file()]
    stem = "analysis.tsf" if kind is Kind.TSF else "analysis.tdf"
    return [
        path
        for name, path in found.items()
        if name.startswith((stem, "calibration.sqlite")) and not name.endswith("-shm")
    ]


def index_files(folder: Path) -> list[Path]:
    """Those of `source_files` that hold anything but frames and other detectors' traces."""
    files = filter(_has_content, source_files(folder))
    return [path for path in files if path.name.lower() not in _DATA_FILES and not is_trace(path)]


def _search(folder: Path, visited: set[Path], left_behind: dict[Path, str]) -> Iterator[Path]:
    if (target := real(folder)) in visited:
        return
    visited.add(target)
    try:
        is_run = kind_of(folder) is not None
        contents = [] if is_run else sorted(filter(_may_hold_runs, folder.iterdir()))
        children = list(filter(_is_folder, contents))
    except OSError:
        is_run, contents, children = True, [], []
    others = {path: kind for path in contents if (kind := named_format(path)) and path.is_file()}
    inside = [run for child in children for run in _search(child, visited, others)]
    yield from inside
    if is_run or (not inside and folder.suffix.lower() == ".d"):
        yield folder
        return
    kind = named_format(folder) or marked_format([path.name.lower() for path in contents])
    left_behind |= {folder: kind} if kind and not inside else others


def _is_folder(path: Path) -> bool:
    """A link to a run that has gone counts, so that it is reported."""
    return path.is_dir() or (path.suffix.lower() == ".d" and not path.exists())


def _may_hold_runs(folder: Path) -> bool:
    name = folder.name.lower()
    # `run=a.d` is a partition of a dataset that lies inside the archive.
    return name not in _CLUTTER and not name.startswith((".", "run="))


def _describe(path: Path) -> str:
    if not path.is_dir():
        return named_format(path) or "a file outside any run"
    return other_format(path) or "a folder without the files of a run"


def other_format(folder: Path) -> str | None:
    """What kind of run a folder is that no reader takes, if it is one."""
    found = entries(folder)
    if kind := marked_format(list(found)):
        return kind
    if any(name.endswith((".ch", ".uv", ".ms")) for name in found):
        return "an Agilent ChemStation run"
    if "acqdata" in found:
        return "a MassHunter folder without AcqData/MSScan.bin, so without mass spectra"
    return None
