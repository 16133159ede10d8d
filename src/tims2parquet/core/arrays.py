"""Small bridges between numpy and Arrow."""

import threading
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, DTypeLike, NDArray

_per_thread = threading.local()


def pooled(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised array from Arrow's pool, which reuses pages instead of faulting new ones."""
    return np.frombuffer(pa.allocate_buffer(max(count, 1) * np.dtype(dtype).itemsize), dtype)[
        :count
    ]


def scratch(purpose: str, count: int, dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised array that is valid until this thread asks again for the same purpose."""
    size = count * np.dtype(dtype).itemsize
    if not hasattr(_per_thread, purpose) or len(getattr(_per_thread, purpose)) < size:
        setattr(_per_thread, purpose, np.empty(size, np.uint8))
    return getattr(_per_thread, purpose)[:size].view(dtype)


def numbers(column: pa.Array | pa.ChunkedArray, dtype: DTypeLike, null: float = 0) -> NDArray[Any]:
    """A column as a writable array, with `null` in place of NULL."""
    filled = column.fill_null(null) if column.null_count else column
    return np.array(filled.to_numpy(zero_copy_only=False), dtype)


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
