"""From the paths that a user gave to named runs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tims2parquet.errors import RunError, UsageError
from tims2parquet.readers.discovery import (
    absolute,
    find_runs,
    locate,
    real,
    require_local,
    run_name,
)
from tims2parquet.store.layout import LONGEST_NAME, folded, partition


@dataclass(frozen=True)
class Source:
    run: str
    path: Path
    #: Why this source cannot be converted, where that is known without opening it.
    refusal: str = ""


def find_sources(
    paths: Sequence[Path], name_depth: int, left_behind: dict[Path, str]
) -> list[Source]:
    """`left_behind` is given the raw data of other formats that is found, each with its kind."""
    found: dict[tuple[str, Path], Source] = {}
    barren: list[Source] = []
    for path in paths:
        require_local(path)
        others: dict[Path, str] = {}
        runs = list(find_runs(path, others))
        left_behind |= others
        if not runs:
            advice = "Give a .d folder, or a folder that holds some"
            refusal = (
                ". ".join([f"No runs were found in {path}", *left_behind_lines(others), advice])
                + "."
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
        rivals[folded(source.run)].append(source.path)
    depths = {name: _depth_apart(paths) for name, paths in rivals.items() if len(paths) > 1}
    sources = []
    for source in found.values():
        name = folded(source.run)
        refusal = _clash(source, rivals[name], depths[name]) if name in depths else _unfit(source)
        sources.append(Source(source.run, source.path, refusal))
    return sources + list(dict.fromkeys(barren))


def left_behind_lines(kinds: Mapping[Path, str]) -> Iterator[str]:
    """A sentence for each kind of raw data that no reader takes."""
    by_kind = defaultdict(list)
    for path, kind in kinds.items():
        by_kind[kind].append(path)
    for kind, (first, *others) in by_kind.items():
        more = f", like {len(others):,} more of its kind" if others else ""
        yield f"{first} is {kind}, which cannot be converted and is left behind{more}"


def _name(folder: Path, depth: int) -> str:
    parents = absolute(folder).parent.parts[1:]
    return "_".join([*parents[max(len(parents) - depth + 1, 0) :], run_name(folder)])


def _depth_apart(rivals: list[Path]) -> int | None:
    """The least `name_depth` that gives each of these a name of its own."""
    for depth in range(2, max(len(absolute(path).parts) for path in rivals) + 1):
        if len({folded(_name(path, depth)) for path in rivals}) == len(rivals):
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
        if len(partition(source.run).encode()) <= LONGEST_NAME:
            return ""
    except RunError as error:
        return str(error)
    except UnicodeError:
        return f"{str(source.path)!a} has a name that is not valid Unicode. Rename it."
    return f"{source.path} has too long a name for a folder in the dataset. Rename it."
