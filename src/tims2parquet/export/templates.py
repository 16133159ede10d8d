"""The text that describes many spectra, from the one description that tokens have too.

Describing each spectrum in Python would take longer than all the rest of an export. So spectra that
differ only in their numbers and names are described once, with a `Column` in the place of each such
value, and Arrow fills in the text that a writer makes of that description.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet import spectrl
from tims2parquet.core.arrays import arrow, joined, numbers, viewed
from tims2parquet.spectra.batches import Batch
from tims2parquet.spectra.describing import describe

# A description is built differently for each value of these.
_DECIDING = {"ms_level", "polarity", "scan_type", "representation", "incomplete"}
_OF_FRAMES = ("scan_type", "representation", "scan_count", "mz_lower", "mz_upper", "x", "y", "spot")
# Text of only these characters needs no escaping in any format.
_PLAIN = r"^[A-Za-z0-9 =_.+-]*$"
# No escaped text has this character.
_MARK = "\0"


class Column:
    """One value for each of some spectra, of which none is NULL or 0."""

    def __init__(self, values: pa.Array) -> None:
        self.values = values

    def __truediv__(self, divisor: float) -> "Column":
        return Column(arrow(viewed(self.values) / divisor))

    def __abs__(self) -> "Column":
        return Column(pc.abs(self.values))

    def startswith(self, prefix: str) -> bool:
        return self.values[0].as_py().startswith(prefix)


class Text:
    """Spells values for a template. `escape` makes any text harmless in the format."""

    def __init__(self, escape: Callable[[str], str]) -> None:
        self._escape = escape
        self._columns: list[pa.Array] = []

    def __call__(self, value: Any) -> str:
        if not isinstance(value, Column):
            return self._escape(str(value))
        texts = value.values
        if texts.type != pa.string():
            texts = texts.cast(pa.string())
        elif not pc.all(pc.match_substring_regex(texts, _PLAIN)).as_py():
            texts = arrow([self._escape(each) for each in texts.to_pylist()])
        self._columns.append(texts)
        return f"{_MARK}{len(self._columns) - 1}{_MARK}"

    def filled(self, template: str, count: int) -> list[bytes]:
        if _MARK not in template:
            return [template.encode()] * count
        parts: list[Any] = template.split(_MARK)
        *constants, separator = arrow([*parts[::2], ""])
        parts[::2], parts[1::2] = constants, [self._columns[int(k)] for k in parts[1::2]]
        return pc.binary_join_element_wise(*parts, separator).view(pa.binary()).to_pylist()


#: From a description and the writer's own columns, the texts before, between and after the arrays.
Template = Callable[[spectrl.Spectrum, Mapping[str, Column], Text], Sequence[str]]


def render(
    batch: Batch,
    template: Template,
    escape: Callable[[str], str],
    own: Mapping[str, NDArray[Any]],
) -> list[NDArray[np.object_]]:
    """Each text of the template, as bytes for each spectrum. `own` also gains `scan_number`."""
    spectra, frames = _columns(batch.spectra), _columns(batch.frames.select(_OF_FRAMES))
    own_columns = {name: arrow(values) for name, values in own.items()}
    own_columns["scan_number"] = arrow(_scan_numbers(batch))
    pieces: list[NDArray[np.object_]] = []
    for members in _alike([*spectra.items(), *frames.items()], batch):
        rows = None if len(members) == len(batch) else arrow(members)
        row = dict.fromkeys(batch.spectra.column_names) | _standing_for(spectra, rows)
        frame = dict.fromkeys(_OF_FRAMES) | _standing_for(frames, rows)
        description, text = describe(batch.spectrum(members[0], row, frame)), Text(escape)
        extra = {k: Column(v if rows is None else v.take(rows)) for k, v in own_columns.items()}
        texts = template(description, extra, text)
        pieces = pieces or [np.empty(len(batch), object) for _ in texts]
        for piece, each in zip(pieces, texts, strict=True):
            piece[members] = np.fromiter(text.filled(each, len(members)), object, len(members))
    return pieces


def interleaved(*pieces: Sequence[Any] | NDArray[np.object_]) -> bytes:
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


def _columns(table: pa.Table) -> dict[str, pa.Array]:
    named = zip(table.column_names, table.columns, strict=True)
    return {name: joined(column) for name, column in named if column.null_count < len(column)}


def _alike(columns: list[tuple[str, pa.Array]], batch: Batch) -> list[NDArray[np.int64]]:
    """Groups of spectra with the same deciding values, and NULL or 0 in the same places."""
    states = [batch.pickings]
    for name, values in columns:
        if name in _DECIDING:
            states.append(numbers(values.dictionary_encode().indices, np.int64, null=-1))
            continue
        if values.null_count:
            states.append(viewed(values.is_null()))
        if values.type != pa.string():
            states.append(numbers(values, np.float64) == 0)
    table = np.array(states, np.int8)
    table = table[(table != table[:, :1]).any(axis=1)]
    if not len(table):
        return [np.arange(len(batch))]
    order = np.lexsort(table)
    return np.split(order, np.flatnonzero(np.diff(table[:, order]).any(axis=0)) + 1)


def _standing_for(columns: dict[str, pa.Array], rows: pa.Array | None) -> dict[str, Any]:
    values, start = {}, 0 if rows is None else rows[0].as_py()
    for name, column in columns.items():
        values[name] = first = column[start].as_py()
        if name not in _DECIDING and first not in (None, 0):
            values[name] = Column(column if rows is None else column.take(rows))
    return values
