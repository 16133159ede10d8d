"""What can be done to spectra, and the record of it that tokens and files carry."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from tims2parquet import spectrl
from tims2parquet._version import __version__
from tims2parquet.core import arguments
from tims2parquet.core.vocabulary import TERMS
from tims2parquet.spectrl import Param, Processing, UserParam

Steps = tuple[Processing, ...]


@dataclass(frozen=True)
class SpectrumOptions:
    """How points become a spectrum. The fields are arguments of `Dataset.export`."""

    mobility: bool = False
    centroid: bool = False
    refine_precursors: bool = False
    top_n: int | None = None
    min_intensity: float | None = None

    def __post_init__(self) -> None:
        for name in ("mobility", "centroid", "refine_precursors"):
            object.__setattr__(self, name, arguments.flag(name, getattr(self, name)))
        if self.top_n is not None:
            object.__setattr__(self, "top_n", arguments.whole("top_n", self.top_n))
        if (least := self.min_intensity) is not None:
            least = None if least == 0 else arguments.size("min_intensity", least)
            object.__setattr__(self, "min_intensity", least)

    @property
    def lists(self) -> list[str]:
        return ["mz", "intensity", "peak_mobility"] if self.mobility else ["mz", "intensity"]

    @property
    def drops_points(self) -> bool:
        return self.top_n is not None or self.min_intensity is not None


class Picking(IntEnum):
    """Who turned a spectrum's profile into peaks, and what their intensity is."""

    NONE = 0
    INSTRUMENT = 1
    AREA = 2
    HEIGHT = 3

    @classmethod
    def ours_for(cls, run_row: dict[str, Any]) -> "Picking":
        """The measure that the vendor's own centroids have, so that both can be compared."""
        return cls.HEIGHT if run_row["vendor"] == "Agilent" else cls.AREA


def step(action: str, *params: Param, **settings: Any) -> Processing:
    """Something that this package did. A setting's name has spaces for its underscores."""
    tool = [Param(TERMS["custom unreleased software tool"], "tims2parquet")]
    return Processing(
        [Param(TERMS[action]), *params],
        [UserParam(k.replace("_", " "), v) for k, v in settings.items() if v is not None],
        software=spectrl.Software(tool, version=__version__),
    )


def steps_of(picking: Picking, options: SpectrumOptions) -> Steps:
    steps = []
    if picking is Picking.INSTRUMENT:
        steps.append(step("peak picking", peaks_picked_by="the instrument"))
    elif picking is not Picking.NONE:
        steps.append(step("peak picking", Param(TERMS[f"{picking.name.lower()} peak picking"])))
    if options.refine_precursors:
        steps.append(step("precursor recalculation"))
    if options.min_intensity is not None:
        unit = TERMS["number of detector counts"]
        threshold = Param(TERMS["inclusive low intensity threshold"], options.min_intensity, unit)
        steps.append(step("low intensity data point removal", threshold))
    if options.top_n is not None:
        steps.append(step("data filtering", most_intense_points_kept=options.top_n))
    return tuple(steps)
