"""Compilation settings for the numeric kernels."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Read-only arguments also accept writable arrays, so each kernel is compiled once.
FLOATS, WORDS, BYTES = (
    numba.types.Array(kind, 1, "C", readonly=True)
    for kind in (numba.float64, numba.uint64, numba.uint8)
)


def kernel(*argument_types: Any) -> Callable[[_Function], _Function]:
    """Compile without fastmath: tokens depend on every rounding being the IEEE 754 one."""

    def compile_function(function: _Function) -> _Function:
        options = {"nogil": True, "error_model": "numpy"}
        try:
            return numba.njit(argument_types, cache=True, **options)(function)
        except RuntimeError:  # Numba found no writable folder for its cache.
            return numba.njit(argument_types, **options)(function)

    return compile_function
