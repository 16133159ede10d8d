"""Raw data that no reader takes: other formats, and other detectors' files within a run."""

from collections.abc import Collection
from pathlib import Path

from tims2parquet.errors import Finding

_OPENLAB = "an Agilent OpenLab result"
_FOLDERS = {".rslt": _OPENLAB, ".sirslt": _OPENLAB, ".raw": "a Waters run"}
_FILES = {
    ".dx": "an Agilent OpenLab or JCAMP-DX file",
    ".raw": "a Thermo or PerkinElmer run",
    ".wiff": "a SCIEX run",
    ".wiff2": "a SCIEX run",
    ".t2d": "a SCIEX run",
    ".lcd": "a Shimadzu run",
    ".qgd": "a Shimadzu run",
    ".mbi": "a MOBILion run",
    ".uimf": "a UIMF run",
}
#: Files that tell the format of the folder that they are in.
_MARKERS = {
    "analysis.baf": "a Bruker BAF run",
    "analysis.yep": "a Bruker YEP run",
    "fid": "a Bruker FID run",
    "ser": "a Bruker FT-ICR run",
    "data.ms": "an Agilent ChemStation run",
    "msd1.ms": "an Agilent ChemStation run",
}
_MINI_TDF = ("ms2spectrum.bin", "ms2spectrum.parquet")
# Chromatograms and spectra of pumps and optical detectors: Agilent's, and then HyStar's.
_TRACE_SUFFIXES = {".cd", ".cg", ".sd", ".sp", ".ch", ".uv", ".u2", ".unt"}
_MOST_NAMED = 4


def marked_format(names: list[str]) -> str | None:
    """The format of a folder with these entries, which are in lower case."""
    if any(name.endswith(_MINI_TDF) for name in names):
        return "a Bruker miniTDF run"
    return next((kind for marker, kind in _MARKERS.items() if marker in names), None)


def holds_raw_data(suffix: str, names: Collection[str]) -> bool:
    """Tell whether a folder is beyond doubt a run, by its suffix and its entries in lower case."""
    if suffix == ".raw":
        return any(name.startswith(("_func", "_header")) for name in names)
    if suffix in _FOLDERS:
        return bool(names)
    has_transient = any(name in names for name in ("fid", "ser")) and "acqus" in names
    return has_transient or any(name in names for name in ("analysis.baf", "analysis.yep"))


def named_format(path: Path) -> str | None:
    """The format that the name of a file or folder stands for."""
    suffix = path.suffix.lower()
    if suffix not in _FILES and suffix not in _FOLDERS:
        return None
    return (_FOLDERS if path.is_dir() else _FILES).get(suffix)


def is_trace(path: Path) -> bool:
    return path.suffix.lower() in _TRACE_SUFFIXES or path.name.lower().startswith(
        "chromatography-data"
    )


def unconverted_data(run: Path) -> list[Finding]:
    """A finding if the run has measurements that a dataset will lack."""
    folders = [
        run,
        *(path for path in run.iterdir() if path.name.lower() == "acqdata" and path.is_dir()),
    ]
    traces = (path for folder in folders for path in folder.iterdir() if is_trace(path))
    names = sorted(p.name for p in traces if p.name[0] != "." and p.is_file() and p.stat().st_size)
    if not names:
        return []
    listed = ", ".join(names[:_MOST_NAMED])
    if more := len(names[_MOST_NAMED:]):
        listed += f" and {more:,} more"
    message = f"its LC or UV traces ({listed}) are not converted; keep the raw run if you need them"
    # A file's name need not be valid Unicode.
    return [Finding("data_not_converted", "warning", message.encode(errors="replace").decode())]
