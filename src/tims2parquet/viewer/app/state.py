"""What a page shows, and how its address spells that."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any
from urllib.parse import urlencode

from tims2parquet.errors import UsageError

Span = tuple[float, float]

TRACES = {"tic": "TIC", "bpc": "BPC", "xic": "m/z", "transitions": "MRM"}


@dataclass(frozen=True)
class State:
    #: The runs of the chromatograms, and the one that the other panels show.
    runs: tuple[str, ...] = ()
    run: str = ""
    trace: str = "tic"
    #: These three are kept as they were typed.
    mz: str = ""
    precursor: str = ""
    ppm: str = ""
    #: With `rt`, all frames in those seconds that are of the same kind as this one are summed.
    frame: int | None = None
    rt: Span | None = None
    #: A spectrum that is shown in place of the frame's own, and the peptide that explains it.
    spectrum: int | None = None
    peptide: str = ""
    token: str = ""
    centroid: bool = False
    windows: bool = True
    normalise: bool = False
    #: The axes that are zoomed.
    time_range: Span | None = None
    mz_range: Span | None = None
    mobility_range: Span | None = None
    spectrum_range: Span | None = None

    def address(self) -> str:
        """A token goes in the fragment, which has room for it and is never sent to a server."""
        pairs: list[tuple[str, Any]] = [("runs", run) for run in self.runs]
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name not in ("runs", "token") and value != field.default:
                is_span = isinstance(value, tuple)
                value = ":".join(repr(float(end)) for end in value) if is_span else value
                pairs.append((field.name, int(value) if isinstance(value, bool) else value))
        return f"?{urlencode(pairs, safe=':,')}"

    def ions(self) -> list[float]:
        return typed_numbers("m/z", self.mz)

    def number(self, name: str) -> float | None:
        """The precursor or the ppm, if one was typed."""
        if len(found := typed_numbers(name, getattr(self, name))) > 1:
            raise UsageError(f"The {name} is {getattr(self, name)!r}. Type one number.")
        return found[0] if found else None


def typed_numbers(label: str, text: str) -> list[float]:
    if "." not in text and re.search(r"\d,\d", text):
        raise UsageError(
            f"The comma in {text!r} could be a decimal mark. Write decimals with a point, and put "
            "a space between numbers."
        )
    words = text.replace(",", " ").replace(";", " ").split()
    for word in words:
        if not re.fullmatch(r"\d+\.?\d*|\.\d+", word) or not 0 < float(word) < 1e9:
            raise UsageError(f"The {label} {word[:40]!r} is not a number above 0. Type it again.")
    return list(map(float, words))


def parsed(given: Mapping[str, list[str]]) -> dict[str, Any]:
    """The fields that an address or the page's form gives values for."""
    values: dict[str, Any] = {}
    for name, texts in given.items():
        try:
            values[name] = tuple(texts) if name == "runs" else _PARSERS[name](texts[-1])
        except (KeyError, ValueError):
            raise UsageError(
                f"The address has a wrong {name[:40]!r}, so the first view is shown. "
                "Check that the whole address was copied."
            ) from None
    return values


def _span(text: str) -> Span:
    lower, upper = map(float, text.split(":"))
    if not -math.inf < lower < upper < math.inf:
        raise ValueError(text)
    return lower, upper


def _id(text: str) -> int:
    if abs(number := int(text)) >= 2**31:
        raise ValueError(text)
    return number


_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(["run", "mz", "precursor", "ppm", "peptide", "token"], str.strip),
    **dict.fromkeys(["frame", "spectrum"], _id),
    **dict.fromkeys(["centroid", "windows", "normalise"], {"0": False, "1": True}.__getitem__),
    **dict.fromkeys(["rt", "time_range", "mz_range", "mobility_range", "spectrum_range"], _span),
    "trace": {name: name for name in TRACES}.__getitem__,
}
