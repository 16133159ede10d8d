"""The options of reading and converting, declared once."""

from dataclasses import dataclass, fields
from enum import StrEnum

from tims2parquet.core import arguments
from tims2parquet.core.resources import default_threads
from tims2parquet.errors import UsageError


class PressureCompensation(StrEnum):
    """Which tunnel pressure corrects Bruker's 1/K0."""

    GLOBAL = "global"
    FRAME = "frame"
    NONE = "none"


@dataclass(frozen=True)
class ReadOptions:
    """What the values of a run mean, and what is tolerated in reading them."""

    pressure_compensation: str = PressureCompensation.GLOBAL.value
    stored_counts: bool = False
    approximate_calibration: bool = False
    skip_bad_frames: bool = False
    acquisition_calibration: bool = False

    def __post_init__(self) -> None:
        for field in fields(self):
            check = arguments.flag if field.type is bool else arguments.text
            object.__setattr__(self, field.name, check(field.name, getattr(self, field.name)))
        if self.pressure_compensation not in list(PressureCompensation):
            raise UsageError(
                f"pressure_compensation is {self.pressure_compensation!r}. "
                f"Use one of: {', '.join(PressureCompensation)}."
            )


def thread_count(threads: int | None) -> int:
    """The requested number of threads, or as many as this process's cores and memory allow."""
    return default_threads() if threads is None else arguments.whole("threads", threads)
