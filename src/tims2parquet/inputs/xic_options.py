"""The options of `xic` and `quantify`, which also fill the empty cells of a target list."""

from dataclasses import dataclass
from typing import Any

from tims2parquet.core import arguments
from tims2parquet.core.arguments import Range
from tims2parquet.errors import UsageError

POLARITIES = dict.fromkeys(["+", "pos", "positive", "p"], "+")
POLARITIES |= dict.fromkeys(["-", "\N{MINUS SIGN}", "neg", "negative", "n"], "-")
_TIME_UNITS = ("s", "min")


@dataclass(frozen=True)
class XicOptions:
    """The fields are the arguments of `Dataset.xic`, checked. `rt` is always in seconds."""

    ppm: float | None = None
    da: float | None = None
    rt: Range | None = None
    mobility: Range | None = None
    ms_level: int | None = None
    precursor: float | None = None
    polarity: str | None = None
    rt_unit: str | None = None

    def __post_init__(self) -> None:
        if self.ppm is not None and self.da is not None:
            raise UsageError("ppm and da each set the width of the m/z window. Give one of them.")
        checked: dict[str, Any] = {"ms_level": arguments.level(self.ms_level)}
        for name in ("ppm", "da", "precursor"):
            if getattr(self, name) is not None:
                checked[name] = arguments.size(name, getattr(self, name))
        for name in ("rt", "mobility"):
            checked[name] = arguments.bounds(name, getattr(self, name))
        if self.polarity is not None:
            checked["polarity"] = POLARITIES.get(arguments.text("polarity", self.polarity).lower())
            if checked["polarity"] is None:
                raise arguments.refusal("polarity", self.polarity, "Use + or -")
        if self.rt_unit is not None and arguments.text("rt_unit", self.rt_unit) not in _TIME_UNITS:
            raise arguments.refusal("rt_unit", self.rt_unit, "Use s or min")
        if self.precursor is not None and checked["ms_level"] == 1:
            raise UsageError("A precursor's fragments are at MS level 2. Leave out the MS level.")
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def level(self) -> int:
        return self.ms_level or (1 if self.precursor is None else 2)
