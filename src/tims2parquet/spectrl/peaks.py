"""Checks on the numbers in a spectrum's arrays, and reordering of its peaks."""

from typing import Any

import numpy as np

from .errors import SpectrlError, expected, located
from .model import Array, Spectrum, Values

_NATIVE_TYPES = frozenset(np.dtype(name) for name in ("float64", "float32", "int32"))
_INT32 = np.iinfo(np.int32)


def checked_columns(spectrum: Spectrum) -> dict[str, Values]:
    """Each array's values: valid, contiguous and in one of the format's numeric types."""
    columns = {}
    for key, array in spectrum.arrays.items():
        try:
            if not isinstance(key, str) or not isinstance(array, Array):
                raise expected("an Array under a text key", array)
            columns[key] = _as_supported(array.values)
            check_values(key, columns[key])
        except SpectrlError as error:
            raise in_array(key, error) from None
    if len({len(values) for values in columns.values()}) > 1:
        lengths = {key: len(values) for key, values in columns.items()}
        raise expected("arrays of one length", lengths)
    return columns


def in_array(key: str, error: SpectrlError) -> SpectrlError:
    return located(f"array {key!r:.80}", error)


def check_values(key: str, values: Values) -> None:
    if np.count_nonzero(np.isfinite(values)) != len(values):
        raise SpectrlError("values must be finite, but some are NaN or infinite")
    if key == "mz" and np.count_nonzero(values < 0):
        raise SpectrlError("m/z values must not be negative")


def sorted_by_mz(spectrum: Spectrum, columns: dict[str, Values]) -> dict[str, Values]:
    mz = columns.get("mz")
    if mz is None or not np.count_nonzero(mz[1:] < mz[:-1]):
        return columns
    return take(spectrum, columns, np.argsort(mz, kind="stable"))


def take(spectrum: Spectrum, columns: dict[str, Values], peaks: Values) -> dict[str, Values]:
    """The given peaks of every column."""
    if spectrum.extensions or any(array.extensions for array in spectrum.arrays.values()):
        raise SpectrlError(
            "extensions may depend on the order of the peaks; remove them before sorting or "
            "selecting, and add them again afterwards"
        )
    return {key: values[peaks] for key, values in columns.items()}


def _as_supported(source: Any) -> Values:
    try:
        values = np.asarray(source, None if hasattr(source, "dtype") else np.float64)
    except (TypeError, ValueError, OverflowError):
        raise expected("numbers", source) from None
    if values.ndim != 1 or values.dtype.kind not in "fiu":
        raise expected("a one-dimensional array of real numbers", values)
    if values.dtype in _NATIVE_TYPES:
        return np.ascontiguousarray(values)
    if values.dtype.kind == "f":
        return values.astype(np.float32 if values.itemsize == 4 else np.float64)
    if len(values) and not _INT32.min <= int(values.min()) <= int(values.max()) <= _INT32.max:
        raise SpectrlError("integer values do not fit int32; convert them to float64")
    return values.astype(np.int32)
