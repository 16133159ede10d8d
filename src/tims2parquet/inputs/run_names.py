"""The ways in which a user's file can spell the name of a run."""

import re
from collections.abc import Collection
from urllib.parse import unquote

_ARCHIVE = re.compile(r"(\.(zip|tar|gz|tgz|7z|rar))+$", re.I)
_PEAK_LIST = re.compile(r"(\.(mzml|mzxml|mgf|mzbin|ms2|pin))?(\.gz)?$", re.I)
#: FragPipe adds these to the name of a run when it converts it.
_STEPS = re.compile(r"(_(un)?calibrated|_diatracer)+$", re.I)


class RunNames:
    """Some runs, to be found by their names: also without `.d`, and in any letter case."""

    def __init__(self, runs: Collection[str]) -> None:
        # The closer spelling comes later, and so wins.
        spellings = (lambda name: name[:-2].casefold(), str.casefold, lambda name: name[:-2], str)
        self._runs = {spell(run): run for spell in spellings for run in sorted(runs)}

    def of_sample(self, cell: str) -> str | None:
        """Find the run that a cell of a sample sheet names."""
        return self._first([cell, _ARCHIVE.sub("", file_name(cell))])

    def of_searched_file(self, path: str) -> str | None:
        """Find the run that a searched file is named after."""
        stem = _PEAK_LIST.sub("", file_name(path))
        return self._first([path, file_name(path), stem, _STEPS.sub("", stem)])

    def _first(self, names: list[str]) -> str | None:
        spellings = [*names, *map(str.casefold, names)]
        return next((self._runs[name] for name in spellings if name in self._runs), None)


def path_parts(path: str) -> list[str]:
    """Split a path or a file URL of any system. A path into a run ends with the run's folder."""
    path = unquote(path) if path.startswith("file:") else path
    return re.split(r"[/\\]", re.sub(r"[/\\]+(analysis\.tdf(_bin)?)?$", "", path))


def file_name(path: str) -> str:
    return path_parts(path)[-1]
