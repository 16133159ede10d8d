"""How every numba kernel is compiled.

This is the only module that uses private members of numba, and pyproject.toml bounds numba's
version for it. The public `cache=True` loads the compiler in every process, and fails on a full
disk.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., object])


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import all that it can compile, which machine code does not need."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, *arguments: Any) -> None:
        """With a full quota, kernels are compiled again the next time. numba itself would fail."""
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
        compiled._cache = _Cache(function)
    if argument_types is not None:
        compiled.compile(argument_types)
        compiled.disable_compile()
    return compiled
