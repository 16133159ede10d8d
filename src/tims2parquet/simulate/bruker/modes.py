"""The acquisition modes: the frames of one cycle, and their sizes on a real instrument."""

from dataclasses import dataclass
from enum import IntEnum

DIA_GROUPS = 16
DIAGONAL_GROUPS = 8


class FrameType(IntEnum):
    """The values of `Frames.MsMsType`."""

    MS1 = 0
    MSMS = 2
    DDA = 8
    DIA = 9
    PRM = 10


@dataclass(frozen=True)
class Mode:
    scan_mode: int
    """The value of `Frames.ScanMode`."""
    ms1_peaks: int
    """Peaks in the MS1 frame that opens each cycle; 0 where cycles have none."""
    msms_type: FrameType = FrameType.MS1
    msms_frames: int = 0
    msms_peaks: int = 0
    since_schema: tuple[int, int] = (1, 0)
    tsf: bool = False
    maldi: bool = False

    @property
    def cycle(self) -> list[tuple[FrameType, int]]:
        """The type and the peak count of each frame of a cycle."""
        survey = [(FrameType.MS1, self.ms1_peaks)] if self.ms1_peaks else []
        return survey + [(self.msms_type, self.msms_peaks)] * self.msms_frames


MODES = {
    "ms1": Mode(0, 200_000),
    "dda": Mode(8, 200_000, FrameType.DDA, 10, 2_500, since_schema=(2, 0)),
    "dia": Mode(9, 200_000, FrameType.DIA, DIA_GROUPS, 20_000, since_schema=(3, 1)),
    "diagonal": Mode(9, 200_000, FrameType.DIA, DIAGONAL_GROUPS, 30_000, since_schema=(3, 7)),
    "prm": Mode(10, 200_000, FrameType.PRM, 2, 2_500, since_schema=(3, 7)),
    "msms": Mode(2, 200_000, FrameType.MSMS, 3, 10_000),
    "maldi_pasef": Mode(20, 0, FrameType.DDA, 1, 2_500, since_schema=(3, 7), maldi=True),
    "maldi_tdf": Mode(20, 20_000, since_schema=(3, 7), maldi=True),
    "tsf": Mode(1, 3_000, FrameType.MSMS, 2, 300, since_schema=(3, 4), tsf=True),
    "tsf_imaging": Mode(20, 500, since_schema=(3, 4), tsf=True, maldi=True),
}
MIXED_SEGMENTS = ("dda", "dia", "prm", "msms", "ms1")
BRUKER_MODES = (*MODES, "mixed")
