"""From the paths that a user gave to named runs, and whether the output folder is safe."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tims2parquet.core import schema
from tims2parquet.errors import DatasetError, RunError, UsageError
from tims2parquet.readers.discovery import (
    absolute,
    enclosing_run,
    find_runs,
    locate,
    other_format,
    real,
    run_name,
)
from tims2parquet.store.layout import WORK_FOLDER, is_dataset, partition

_LONGEST_FILE_NAME = 255


@dataclass(frozen=True)
class Source:
    run: str
    path: Path
    #: Why this source cannot be converted, where that is known without opening it.
    refusal: str = ""


def find_sources(paths: Sequence[Path], name_depth: int) -> list[Source]:
    if name_depth < 1:
        raise UsageError(f"name_depth is {name_depth}. Use 1 or more.")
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


def require_safe_output(out: Path) -> None:
    for spelling in (absolute(out), real(out)):
        foreign = (f for f in (spelling, *spelling.parents) if _is_foreign_run(f, f == spelling))
        if run := enclosing_run(spelling) or next(foreign, None):
            where = "is itself a run" if run == spelling else f"lies inside the run {run}"
            raise DatasetError(
                f"The output folder {out} {where}, and nothing is ever written into a run. "
                "Give a folder for the dataset as the last argument."
            )
        for folder in (spelling, *spelling.parents):
            if folder.name in schema.TABLES and (folder.parent / WORK_FOLDER).is_dir():
                raise DatasetError(
                    f"The output folder {out} would become part of the table {folder}. "
                    f"Give the dataset's own folder, {folder.parent}, or a new one."
                )
    if out.exists() and not out.is_dir():
        raise DatasetError(f"The output {out} is a file. Give a folder for the dataset.")
    for table in schema.TABLES:
        is_taken = (out / table).is_file() or any((out / table).glob("[!.]*"))
        # Asked second, since another process may be making this a dataset just now.
        if is_taken and not is_dataset(out):
            raise DatasetError(
                f"{out} is not a dataset, yet has its own {table}, which a table would mix "
                "with. Give a new or empty folder."
            )
        if is_taken:
            return


def _is_foreign_run(folder: Path, is_output: bool) -> bool:
    """A `.d` folder that no reader takes is still somebody's run."""
    if folder.suffix.lower() != ".d" or not folder.is_dir() or is_dataset(folder):
        return False
    return any(folder.iterdir()) if is_output else other_format(folder) is not None
