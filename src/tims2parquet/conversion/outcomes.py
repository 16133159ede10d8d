"""What became of each run of a conversion, and who is told."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tims2parquet.conversion.sources import left_behind_lines
from tims2parquet.errors import Finding, Tims2ParquetError

_SHOWN_OF_A_KIND = 3


@dataclass(frozen=True)
class Outcome:
    """`skipped` means that the dataset already has the run; `planned` comes from a dry run."""

    run: str
    source: Path
    status: Literal["converted", "skipped", "planned", "failed"]
    #: The error of a failed run, or why a run was converted or skipped.
    reason: str = ""
    peaks: int = 0
    findings: list[Finding] = field(default_factory=list)

    def warnings(self) -> Iterator[str]:
        """The findings worth a user's attention, with long series cut short."""
        by_code = defaultdict(list)
        for finding in self.findings:
            if finding.severity != "info":
                by_code[finding.code].append(finding)
        for code, findings in by_code.items():
            for finding in findings[:_SHOWN_OF_A_KIND]:
                skipped = "; it was skipped" if finding.severity == "error" else ""
                yield f"{self.run}: {finding.message}{skipped} [{code}]"
            if more := len(findings[_SHOWN_OF_A_KIND:]):
                yield f"{self.run}: {more:,} more are in the findings table [{code}]"


class ConversionError(Tims2ParquetError):
    """Some runs failed. The others were converted; `outcomes` has them all."""

    def __init__(self, outcomes: list[Outcome]) -> None:
        super().__init__(outcomes)
        self.outcomes = outcomes

    def __str__(self) -> str:
        reasons = [outcome.reason for outcome in self.outcomes if outcome.status == "failed"]
        if len(self.outcomes) == 1:
            return reasons[0]
        heading = f"{len(reasons):,} of {len(self.outcomes):,} runs failed:"
        return "\n  ".join([heading, *reasons])


class Observer:
    """Hears how a conversion goes, from any thread. This one only logs the warnings."""

    def left_behind(self, kinds: dict[Path, str]) -> None:
        """The sources also hold this raw data of other formats, each with its kind."""
        for line in left_behind_lines(kinds):
            logging.getLogger("tims2parquet").warning(line)

    def started(self, source_bytes: dict[str, int]) -> None:
        """The runs are known, each with the size of its source."""

    def advanced(self, run: str, source_bytes: float, points: int) -> None:
        """That much more of a run is done."""

    def waiting(self, runs: list[str]) -> None:
        """All that is left are runs that other processes are converting."""

    def held_by(self, holder: str) -> None:
        """This says in words which process has the first of the runs that are waited for."""
        logging.getLogger("tims2parquet").warning("Waiting for a run that is held by %r", holder)

    def finished(self, outcome: Outcome) -> None:
        for warning in outcome.warnings():
            logging.getLogger("tims2parquet").warning(warning)
