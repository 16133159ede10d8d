"""`tims2parquet copy`, `remove` and `rename`."""

import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tims2parquet.cli.parameters import DatasetArgument, RunsOption
from tims2parquet.cli.terminal import one_line
from tims2parquet.core.urls import as_typed
from tims2parquet.errors import DatasetError, UsageError

if TYPE_CHECKING:
    from tims2parquet.store.base import Store


def copy(
    source: Annotated[Path, typer.Argument(metavar="FROM", help="A dataset: a folder or s3://.")],
    out: Annotated[Path, typer.Argument(metavar="TO", help="Another, which may be new.")],
    runs: RunsOption = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace runs of the same name in TO.")
    ] = False,
) -> None:
    """Copy runs into another dataset, and verify their checksums."""
    from tims2parquet.store.transfers import copy_each

    counts = Counter[str]()
    for run, status, target_name in copy_each(source, out, runs, overwrite):
        counts[status] += 1
        renamed = f": the target has it as {target_name}" if target_name != run else ""
        print(one_line(f"{run} {status}{renamed}"), file=sys.stderr)
    tally = ", ".join(f"{_runs(count)} {status}" for status, count in sorted(counts.items()))
    print(one_line(f"{as_typed(out)}: {tally}"))


def remove(
    out: DatasetArgument,
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="The runs' exact names.")],
    yes: Annotated[bool, typer.Option("--yes", help="Delete without asking.")] = False,
) -> None:
    """Delete runs from a dataset, after asking."""
    from tims2parquet.store.keeping import remove_if

    def agrees(store: "Store", names: list[str]) -> bool:
        if not names:
            print("An interrupted command has already deleted these runs.")
            return True
        print(one_line(f"This deletes {_runs(len(names))} from {store} for good:"))
        for line in store.map(lambda name: _described(store, name), names):
            print(one_line(f"  {line}"), flush=True)
        if not yes and not (sys.stdin and sys.stdin.isatty()):
            raise UsageError("Nothing was deleted, since there is no terminal to ask. Add --yes.")
        if not (yes or typer.confirm("Delete?", err=True)):
            print("Nothing was deleted.")
            raise typer.Exit(1)
        return True

    removed = remove_if(out, runs, agrees)
    print(one_line(f"{as_typed(out)}: {_runs(len(removed))} removed"))


def rename(
    out: DatasetArgument,
    old: Annotated[str, typer.Argument(metavar="OLD", help="The run's exact name.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its new name.")],
) -> None:
    """Give a run of a dataset another name."""
    from tims2parquet.store.keeping import rename as rename_run

    name = rename_run(out, old, new)
    print(one_line(f"{as_typed(out)}: {old} is now {name}"))


def _described(store: "Store", name: str) -> str:
    from tims2parquet.store.snapshots import RunFinder

    with suppress(DatasetError):
        if run := RunFinder(store).find(name):
            size = sum(sum(files.values()) for files in run.manifest.listing().values())
            acquired = run.row["acquired_at_text"] or "at an unknown time"
            peaks = run.row["peak_count"]
            return f"{name}: {peaks:,} peaks, {size / 1e6:,.1f} MB, acquired {acquired}"
    return f"{name}: damaged or unfinished"


def _runs(count: int) -> str:
    return f"{count:,} run{'s' * (count != 1)}"
