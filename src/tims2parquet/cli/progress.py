"""What the user sees of a conversion."""

import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from tims2parquet.cli.signals import tidying_up
from tims2parquet.cli.terminal import one_line
from tims2parquet.conversion.cohort import convert
from tims2parquet.conversion.outcomes import ConversionError, Observer, Outcome
from tims2parquet.conversion.sources import left_behind_lines
from tims2parquet.core.leftovers import removed_on_stop
from tims2parquet.core.urls import as_typed

_VERBS = {
    "planned": "to convert",
    "converted": "converted",
    "skipped": "skipped",
    "failed": "failed",
}


def convert_with_progress(sources: list[Path], out: Path, **options: Any) -> None:
    observer, outcomes = _Bar(), []
    try:
        with (
            tidying_up(observer.interrupted),
            removed_on_stop(observer.progress.console.show_cursor),
        ):
            outcomes = convert(sources, out, observer=observer, **options)
    except ConversionError as error:
        outcomes = error.outcomes
        raise
    finally:
        observer.progress.stop()
        if options.get("dry_run"):
            for outcome in outcomes:
                verb = {"planned": "convert", "skipped": "skip"}.get(outcome.status, "refuse")
                reason = f": {outcome.reason}" if outcome.reason and verb != "refuse" else ""
                print(one_line(f"{verb} {outcome.source} as {outcome.run}{reason}"))
        if outcomes:
            print(
                one_line(
                    f"{as_typed(out)}: {_tally(outcomes, observer.others)} in "
                    f"{observer.seconds:.1f} s"
                ),
                flush=True,
            )


def _tally(outcomes: list[Outcome], others: int) -> str:
    counts = Counter(outcome.status for outcome in outcomes)
    parts = [
        f"{count:,} run{'s' * (count != 1)} {verb}"
        for status, verb in _VERBS.items()
        if (count := counts[status])  # type: ignore[index]
    ]
    if counts["converted"]:
        parts[0] += f" ({sum(outcome.peaks for outcome in outcomes):,} peaks)"
    if others:
        parts.append(f"{others:,} of other formats left behind")
    return ", ".join(parts)


class _Bar(Observer):
    """Progress goes by the sources' bytes, which are known before any run is opened."""

    def __init__(self) -> None:
        console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self.progress = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[rate]:.1f} M peaks/s"),
            TimeRemainingColumn(),
            TextColumn("left"),
            console=console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )
        self._task = self.progress.add_task("", rate=0.0)
        self._lock, self._start = threading.Lock(), time.monotonic()
        self._left: dict[str, float] = {}
        self._runs = self._finished = self._points = 0
        self._total = 0.0
        #: How many files and folders of other formats were found.
        self.others = 0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    def left_behind(self, kinds: dict[Path, str]) -> None:
        self.others = len(kinds)
        for line in left_behind_lines(kinds):
            self.progress.console.print(one_line(f"Warning: {line}"))

    def started(self, source_bytes: dict[str, int]) -> None:
        self._left, self._runs = dict(source_bytes), len(source_bytes)
        self._total = sum(source_bytes.values())
        self._show(0)
        self.progress.start()

    def advanced(self, run: str, source_bytes: float, points: int) -> None:
        with self._lock:
            self._left[run] = self._left.get(run, 0) - source_bytes
            self._points += points
            self._show(source_bytes)

    def interrupted(self) -> None:
        self.progress.console.print("Interrupted. Run the same command again to finish.")

    def waiting(self, runs: list[str]) -> None:
        others = f" and {len(runs) - 1:,} more" if len(runs) > 1 else ""
        self.progress.console.print(
            one_line(f"Waiting for another process to finish {runs[0]}{others}")
        )

    def held_by(self, holder: str) -> None:
        self.progress.console.print(one_line(f"It is held by {holder}"))

    def finished(self, outcome: Outcome) -> None:
        with self._lock:
            self._finished += 1
            # What was skipped is no progress: it would make the time left look short.
            self._total -= self._left.pop(outcome.run, 0)
            self._show(0)
            lines = [f"Warning: {warning}" for warning in outcome.warnings()]
            if outcome.status == "converted" and outcome.reason:
                lines.append(f"{outcome.run} was converted again, since {outcome.reason}")
            if self._runs > 1 and outcome.status in ("converted", "failed"):
                lines.append(f"[{self._finished}/{self._runs}] {outcome.run} {outcome.status}")
            for line in lines:
                self.progress.console.print(one_line(line))

    def _show(self, advance: float) -> None:
        self.progress.update(
            self._task,
            description=f"{self._finished}/{self._runs} runs",
            total=self._total,
            advance=advance,
            rate=self._points / 1e6 / max(self.seconds, 1e-3),
        )
