"""From the paths that a user gave to named runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tims2parquet.errors import RunError, UsageError
from tims2parquet.readers.discovery import (
    absolute,
    find_runs,
    locate,
    real,
    run_name,
)
from tims2parquet.store.layout import partition

_LONGEST_FILE_NAME = 255


@dataclass(frozen=True)
class Source:
    run: str
    path: Path
    #: Why this source cannot be converted, where that is known without opening it.
    refusal: str = ""


def find_sources(paths: Sequence[Path], name_depth: int) -> list[Source]:
    found: dict[tuple[str, Path], Source] = {}
    barren: list[Source] = []
    for path in paths:
        runs = list(find_runs(path))
        if not runs:
            refusal = (
                f"No runs were found in {path}. Give a .d folder, or a folder that holds some."
            )
            barren.append(Source(str(path), path, refusal))
        for run in runs:
            name = _name(run, name_depth)
            found.setdefault((name, real(run)), Source(name, run))
    if not found:
        if barren:
            raise RunError(barren[0].refusal)
        raise UsageError("No source was given. Give a .d folder, or a folder that holds some.")
    # Some file systems ignore letter case, and datasets travel between them.
    rivals = defaultdict(list)
    for source in found.values():
        rivals[source.run.casefold()].append(source.path)
    depths = {name: _depth_apart(paths) for name, paths in rivals.items() if len(paths) > 1}
    sources = []
    for source in found.values():
        name = source.run.casefold()
        refusal = _clash(source, rivals[name], depths[name]) if name in depths else _unfit(source)
        sources.append(Source(source.run, source.path, refusal))
    return sources + list(dict.fromkeys(barren))


def _name(folder: Path, depth: int) -> str:
    parents = absolute(folder).parent.parts[1:]
    return "_".join([*parents[max(len(parents) - depth + 1, 0) :], run_name(folder)])


def _depth_apart(rivals: list[Path]) -> int | None:
    """The least `name_depth` that gives each of these a name of its own."""
    for depth in range(2, max(len(absolute(path).parts) for path in rivals) + 1):
        if len({_name(path, depth).casefold() for path in rivals}) == len(rivals):
            return depth
    return None


def _clash(source: Source, rivals: list[Path], depth: int | None) -> str:
    remedy = "Rename one of them."
    if depth:
        remedy = (
            f"Use --name-depth {depth} to put parent folders into all names "
            f"({_name(source.path, depth)}), or rename one of them."
        )
    other = next(path for path in rivals if path != source.path)
    return f"{source.path} and {other} would both be named {source.run}. {remedy}"


def _unfit(source: Source) -> str:
    try:
        locate(source.path)
        if len(partition(source.run).encode()) <= _LONGEST_FILE_NAME:
            return ""
    except RunError as error:
        return str(error)
    except UnicodeError:
        return f"{str(source.path)!a} has a name that is not valid Unicode. Rename it."
    return f"{source.path} has too long a name for a folder in the dataset. Rename it."
