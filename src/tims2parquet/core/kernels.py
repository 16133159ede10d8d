"""How every numba kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., object])


class _DispensableCache(FunctionCache):  # type: ignore[misc]
    """With a full quota, kernels are compiled again the next time. numba itself would fail."""

    def save_overload(self, *arguments: Any) -> None:
        try:
            super().save_overload(*arguments)
        except OSError:
            # The index is written first, and may now point to the code of an earlier release.
            with suppress(OSError):
                Path(self._cache_file._index_path).unlink()


def kernel(function: Function, argument_types: tuple[Any, ...] | None = None) -> Function:
    """Compile without the GIL and cache the machine code on disk: for these types at once, or else
    on first use. There is no fastmath, since exact values and tokens need IEEE 754 rounding."""
    # Python's error model tests every division for zero, which stops loops from vectorising.
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    # This fails if neither the package's folder nor the user's cache folder can be written.
    with suppress(RuntimeError):
        compiled._cache = _DispensableCache(function)
    if argument_types is not None:
        compiled.compile(argument_types)
        compiled.disable_compile()
    return compiled
