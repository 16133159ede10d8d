"""Kernels that are compiled for one set of argument types."""

from collections.abc import Callable
from typing import Any

import numba

from tims2parquet.core import kernels

# Read-only arguments also accept writable arrays, so each kernel is compiled once.
FLOATS, WORDS, BYTES = (
    numba.types.Array(kind, 1, "C", readonly=True)
    for kind in (numba.float64, numba.uint64, numba.uint8)
)


def kernel(*argument_types: Any) -> Callable[[kernels.Function], kernels.Function]:
    return lambda function: kernels.kernel(function, argument_types)
