"""How every numba kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function, argument_types: tuple[Any, ...] | None = None) -> Function:
    """Compile without the GIL and cache the machine code on disk: for these types at once, or else
    on first use. There is no fastmath, since exact values and tokens need IEEE 754 rounding."""
    # Python's error model tests every division for zero, which stops loops from vectorising.
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(argument_types, cache=True, **options)(function)
    except RuntimeError:
        # Neither the package's folder nor the user's cache folder can be written.
        return numba.njit(argument_types, **options)(function)
