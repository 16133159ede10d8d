"""Ways to make a spectrum smaller that leave a record of what was removed."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from . import header, peaks
from .errors import SpectrlError, located
from .model import Processing, Spectrum

# Total ion current, base peak m/z and intensity, highest and lowest observed m/z.
_WHOLE_SPECTRUM_TERMS = frozenset(
    ("MS:1000285", "MS:1000504", "MS:1000505", "MS:1000527", "MS:1000528")
)


def top_n(spectrum: Spectrum, n: int) -> Spectrum:
    """The `n` most intense peaks, sorted by m/z. Of equally intense peaks, lower m/z is kept.

    Terms that summarise the full spectrum, such as its TIC, move to the processing step that
    records the selection. A spectrum of at most `n` peaks is returned as it is.

    Args:
        spectrum: The spectrum to thin out. It is not changed.
        n: How many peaks to keep.

    Example:
        >>> spectrl.top_n(spectrum.to_spectrl(), 2).length
        2
    """
    try:
        n = header.COUNT.read(n)
    except SpectrlError as error:
        raise located("the number of peaks to keep", error) from None
    columns = peaks.checked_columns(spectrum)
    if spectrum.length <= n:
        return spectrum
    if "intensity" not in columns:
        raise SpectrlError("selecting the most intense peaks needs an intensity array")
    columns = peaks.sorted_by_mz(spectrum, columns)
    ranking = np.argsort(-columns["intensity"].astype(np.float64), kind="stable")
    columns = peaks.take(spectrum, columns, np.sort(ranking[:n]))
    step = Processing(
        operation="spectrl:peak-selection",
        revision=1,
        parameters={
            "method": "highest-intensity",
            "inputPeakCount": spectrum.length,
            "outputPeakCount": n,
        },
        source_params=[p for p in spectrum.params if p.accession in _WHOLE_SPECTRUM_TERMS],
    )
    return replace(
        spectrum,
        arrays={key: replace(spectrum.arrays[key], values=columns[key]) for key in columns},
        params=[p for p in spectrum.params if p.accession not in _WHOLE_SPECTRUM_TERMS],
        processing=[*spectrum.processing, step],
    )


def drop_user_params(spectrum: Spectrum) -> Spectrum:
    """The spectrum without user parameters at any level, and with a record of their number.

    Args:
        spectrum: The spectrum to strip. It is not changed.

    Example:
        >>> spectrl.drop_user_params(spectrum.to_spectrl()).scans[0].user_params
        []
    """
    removed = 0

    def stripped(part: Any) -> Any:
        nonlocal removed
        if isinstance(part, (list, tuple)):
            return [stripped(item) for item in part]
        if not is_dataclass(part) or isinstance(part, type):
            return part
        changes = {field.name: stripped(getattr(part, field.name)) for field in fields(part)}
        if "user_params" in changes:
            removed += len(changes["user_params"])
            changes["user_params"] = []
        return replace(part, **changes)

    result = stripped(spectrum)
    result.arrays = {key: stripped(array) for key, array in spectrum.arrays.items()}
    if removed:
        parameters = {"userParamsRemoved": removed}
        result.processing.append(
            Processing(operation="spectrl:metadata-omission", revision=1, parameters=parameters)
        )
    return result
