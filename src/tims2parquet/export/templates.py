"""The text that describes many spectra, from the one description that tokens have too.

Describing each spectrum in Python would take longer than all the rest of an export. So spectra that
differ only in their numbers and names are described once, with a `Column` in the place of each such
value, and the text that a writer makes of that description is a template for them all.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet import spectrl
from tims2parquet.core.arrays import numbers
from tims2parquet.spectra.batches import Batch
from tims2parquet.spectra.describing import describe

# A description is built differently for each value of these.
_DECIDING = {"ms_level", "polarity", "scan_type", "representation", "incomplete", "is_decoy"}
_OF_FRAMES = ("scan_type", "representation", "scan_count", "mz_lower", "mz_upper", "x", "y", "spot")
# Text of only these characters needs no escaping in any format.
_PLAIN = re.compile(r"[A-Za-z0-9 =_.+-]*")
# No escaped text has this character.
_MARK = "\0"


class Column:
    """One value for each of some spectra. In a description, none is NULL or 0."""

    def __init__(self, values: list[Any]) -> None:
        self.values = values

    def __truediv__(self, divisor: float) -> "Column":
        return Column([value / divisor for value in self.values])

    def __abs__(self) -> "Column":
        return Column(list(map(abs, self.values)))

    def without_charge(self) -> "Column":
        return Column([value.partition("/")[0] for value in self.values])

    def startswith(self, prefix: str) -> bool:
        return self.values[0].startswith(prefix)


class Text:
    """Spells values for a template. `escape` makes any text harmless in the format."""

    def __init__(self, escape: Callable[[str], str]) -> None:
        self._escape = escape
        self._columns: list[list[Any]] = []

    def __call__(self, value: Any) -> str:
        if not isinstance(value, Column):
            return self._escape(str(value))
        values = value.values
        if values.count(values[0]) == len(values):
            return self(values[0])
        if isinstance(values[0], str) and not _PLAIN.fullmatch("".join(values)):
            values = list(map(self._escape, values))
        self._columns.append(values)
        return f"{_MARK}{len(self._columns) - 1}{_MARK}"

    def filled(self, template: str, count: int) -> list[bytes]:
        if _MARK not in template:
            return [template.encode()] * count
        parts = template.replace("%", "%%").split(_MARK)
        pattern, columns = "%s".join(parts[::2]), [self._columns[int(k)] for k in parts[1::2]]
        return [(pattern % values).encode() for values in zip(*columns, strict=True)]


#: From a description and the writer's own columns, the texts before, between and after the arrays.
Template = Callable[[spectrl.Spectrum, Mapping[str, Column], Text], Sequence[str]]


def render(
    batch: Batch,
    template: Template,
    escape: Callable[[str], str],
    own: Mapping[str, NDArray[Any]],
) -> list[list[bytes]]:
    """Each text of the template, as bytes for each spectrum. `own` also gains `scan_number`."""
    spectra, frames = _lists(batch.spectra), _lists(batch.frames.select(_OF_FRAMES))
    own = {**own, "scan_number": _scan_numbers(batch)}
    pieces: list[list[bytes]] = []
    for members in _alike([*spectra.items(), *frames.items()], batch):
        row = dict.fromkeys(batch.spectra.column_names) | _standing_for(spectra, members)
        frame = dict.fromkeys(_OF_FRAMES) | _standing_for(frames, members)
        description, text = describe(batch.spectrum(members[0], row, frame)), Text(escape)
        places = np.array(members)
        columns = {name: Column(values[places].tolist()) for name, values in own.items()}
        texts = template(description, columns, text)
        pieces = pieces or [[b""] * len(batch) for _ in texts]
        for piece, each in zip(pieces, texts, strict=True):
            for member, filled in zip(members, text.filled(each, len(members)), strict=True):
                piece[member] = filled
    return pieces


def interleaved(*pieces: Sequence[Any]) -> bytes:
    """The first of each sequence, then the second of each, and so on."""
    parts: list[Any] = [b""] * (len(pieces) * len(pieces[0]))
    for k, piece in enumerate(pieces):
        parts[k :: len(pieces)] = piece
    return b"".join(parts)


def _scan_numbers(batch: Batch) -> NDArray[np.int64]:
    """From 1. A whole frame or a sum has a number beyond those of the run's spectra."""
    spectra = numbers(batch.spectra["spectrum"], np.int64)
    beyond = numbers(batch.spectra["frame"], np.int64) + batch.run_row["spectrum_count"]
    return np.where(spectra < 0, beyond, spectra) + 1


def _lists(table: pa.Table) -> dict[str, list[Any]]:
    """The columns that are not all NULL."""
    named = zip(table.column_names, table.columns, strict=True)
    return {name: column.to_pylist() for name, column in named if column.null_count < len(column)}


def _alike(columns: list[tuple[str, list[Any]]], batch: Batch) -> list[list[int]]:
    """Groups of spectra with the same deciding values, and NULL or 0 in the same places."""
    states = [batch.pickings.tolist()]
    for name, values in columns:
        if name in _DECIDING:
            states.append(values)
        elif not all(values):
            states.append([value and True for value in values])
    groups = defaultdict(list)
    for member, state in enumerate(zip(*states, strict=True)):
        groups[state].append(member)
    return list(groups.values())


def _standing_for(columns: dict[str, list[Any]], members: list[int]) -> dict[str, Any]:
    return {
        name: Column([values[member] for member in members])
        if values[members[0]] and name not in _DECIDING
        else values[members[0]]
        for name, values in columns.items()
    }
