"""Bridges between numpy and Arrow, and helpers for consecutive ranges.

`pyarrow.array`, `pyarrow.scalar` and `to_numpy` import pandas wherever it is installed, which takes
longer than converting a small run. `arrow`, `scalar` and `numbers` go through buffers instead.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, DTypeLike, NDArray


def pooled(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised array from Arrow's pool, which reuses pages instead of faulting new ones."""
    memory = pa.allocate_buffer(max(count, 1) * np.dtype(dtype).itemsize)
    return np.frombuffer(memory, dtype)[:count]


def release_memory() -> None:
    """Give free memory back to the system: that of Arrow, and that of numpy."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()


def arrow(
    values: NDArray[Any] | Sequence[Any],
    kind: pa.DataType | None = None,
    mask: NDArray[np.bool_] | None = None,
) -> pa.Array:
    """Numbers, flags, text or bytes as an Arrow array. None, NaN and `mask` give NULL."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        array = _fixed_width(values, mask)
    else:
        array = _from_objects(values.tolist() if isinstance(values, np.ndarray) else values, mask)
    return array if kind is None or array.type == kind else array.cast(kind)


def scalar(value: object, kind: pa.DataType | None = None) -> pa.Scalar:
    """One value, as an argument for `pyarrow.compute`."""
    return arrow([value], kind)[0]


def _fixed_width(values: NDArray[Any], mask: NDArray[np.bool_] | None) -> pa.Array:
    if values.dtype.kind == "f":
        mask = np.isnan(values) if mask is None else mask | np.isnan(values)
    data = np.packbits(values, bitorder="little") if values.dtype.kind == "b" else values
    buffers = [_validity(mask), pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _from_objects(values: Sequence[Any], mask: NDArray[np.bool_] | None) -> pa.Array:
    example = next((value for value in values if value is not None), None)
    if example is None:
        return pa.nulls(len(values))
    is_null = np.array([value is None for value in values])
    mask = is_null if mask is None else mask | is_null
    if not isinstance(example, str | bytes):
        return _fixed_width(np.array([example if v is None else v for v in values]), mask)
    is_text = isinstance(example, str)
    pieces = [b"" if v is None else v.encode() if is_text else v for v in values]
    offsets = offsets_of(list(map(len, pieces)))
    buffers = [_validity(mask), pa.py_buffer(offsets), pa.py_buffer(b"".join(pieces))]
    array = pa.Array.from_buffers(pa.large_binary(), len(values), buffers)
    return array.cast(pa.string() if is_text else pa.binary())


def _validity(mask: NDArray[np.bool_] | None) -> pa.Buffer | None:
    if mask is None or not mask.any():
        return None
    return pa.py_buffer(np.packbits(~mask, bitorder="little"))


def viewed(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """A column of numbers as a read-only array, without a copy where it has one chunk.

    The values in the places of NULLs are arbitrary.
    """
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else joined(column)
    if pa.types.is_boolean(column.type):
        column = column.cast(pa.uint8())
    kind = column.type
    letter = "f" if pa.types.is_floating(kind) else "i" if pa.types.is_signed_integer(kind) else "u"
    data, start = column.buffers()[1] or b"", column.offset * kind.byte_width * bool(len(column))
    values = np.frombuffer(data, f"{letter}{kind.byte_width}", len(column), start)
    values.flags.writeable = False
    return values


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def joined(column: pa.ChunkedArray) -> pa.Array:
    """A column's chunks as one array."""
    return pa.concat_arrays(column.chunks) if column.num_chunks else pa.nulls(0, column.type)


def gathered(
    parts: Iterable[pa.Table | pa.RecordBatch], rows: int, byte_count: float = np.inf
) -> Iterator[pa.Table]:
    """Small parts joined until they have so many rows or bytes. Empty ones are left out."""
    waiting, held_rows, held_bytes = [], 0, 0
    for part in chain(parts, [None]):
        if part is not None and len(part):
            waiting.append(
                pa.Table.from_batches([part]) if isinstance(part, pa.RecordBatch) else part
            )
            held_rows, held_bytes = held_rows + len(part), held_bytes + part.get_total_buffer_size()
        if waiting and (part is None or held_rows >= rows or held_bytes >= byte_count):
            yield pa.concat_tables(waiting)
            waiting, held_rows, held_bytes = [], 0, 0


def numbers(column: pa.Array | pa.ChunkedArray, dtype: DTypeLike, null: float = 0) -> NDArray[Any]:
    """A column of numbers or flags as a writable array, with `null` in place of NULL."""
    if not column.null_count:
        return np.array(viewed(column), dtype)
    return np.where(viewed(column.is_null()), np.array(null, dtype), viewed(column)).astype(dtype)


def offsets_of(counts: ArrayLike) -> NDArray[np.int64]:
    """Where each of some consecutive ranges starts, and where the last ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def ranges(starts: NDArray[np.int64], counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """The concatenation of `arange(start, start + count)` for each pair."""
    offsets = offsets_of(counts)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)


def positions_in(known: NDArray[Any], wanted: NDArray[Any]) -> NDArray[np.int64]:
    """The position of each wanted id among unique ids in any order; -1 where it is absent."""
    if not len(known):
        return np.full(len(wanted), -1, np.int64)
    order = np.argsort(known, kind="stable")
    found = order[np.searchsorted(known[order], wanted).clip(max=len(known) - 1)]
    return np.where(known[found] == wanted, found, -1)


def split_by_weight(weights: NDArray[Any], target: float) -> list[slice]:
    """Cut a sequence into consecutive slices of about equal weight, each near `target` or less."""
    if not len(weights):
        return []
    ends = np.cumsum(weights, dtype=np.float64)
    parts = max(int(np.ceil(ends[-1] / target)), 1)
    cuts = np.searchsorted(ends - weights / 2, ends[-1] * np.arange(1, parts) / parts)
    edges = sorted({0, *cuts.tolist(), len(weights)})
    return [slice(begin, end) for begin, end in pairwise(edges)]
