"""The writer's choice of encoding for each array: the lossless and the default lossy profile."""

import math

import numpy as np

from . import codecs, kernels
from .codecs import Encoded
from .deflate_size import smallest_deflated
from .fdlibm import expm1, log1p
from .limits import MAX_SAFE_INTEGER
from .model import Values
from .registry import DELTA_SHUFFLE, RAW, SHUFFLE

_EXACT_ENCODINGS = {"mz": DELTA_SHUFFLE, "intensity": SHUFFLE}
_MZ_BOUND = 0.1e-6
_INTENSITY_SCALE = 3600
_INTENSITY_BOUND = 2 * expm1(0.5 / _INTENSITY_SCALE)
_INTENSITY_BITS = 12


def choose(key: str, values: Values, *, lossless: bool, compressed: bool) -> Encoded:
    """The smallest encoding that the profile allows; of equals, the first."""
    exact = codecs.exact(values, _EXACT_ENCODINGS.get(key, RAW))
    if lossless or key not in _EXACT_ENCODINGS or values.dtype.kind != "f":
        return exact
    minimum, smallest_positive, whole = kernels.survey(values.astype(np.float64, copy=False))
    if minimum < 0:
        return exact
    if key == "mz":
        lossy = [_ppm_mz(values, smallest_positive)]
    else:
        lossy = [
            codecs.quantized(values, {"scale": 1}) if whole else None,
            codecs.rounded(values, {"bits": _INTENSITY_BITS}),
            _log_intensity(values, smallest_positive),
        ]
    candidates = [exact, *(candidate for candidate in lossy if candidate is not None)]
    if not compressed or len(candidates) == 1:
        return min(candidates, key=lambda candidate: len(candidate.data))
    return candidates[smallest_deflated([candidate.data for candidate in candidates])]


def _ppm_mz(values: Values, smallest: float) -> Encoded | None:
    step = log1p(_MZ_BOUND * (1 - 1e-7) * (smallest / (smallest + 1)))
    if step == 0 or (scale := 0.5 / step) > MAX_SAFE_INTEGER:
        return None
    parameters = {"scale": math.ceil(scale), "log": True, "delta": True}
    return codecs.quantized(values, parameters, _MZ_BOUND)


def _log_intensity(values: Values, smallest: float) -> Encoded | None:
    scale: float = _INTENSITY_SCALE
    if smallest < 1:
        scale = max(scale, _INTENSITY_SCALE / 2 * (smallest + 1) / smallest)
    if scale > MAX_SAFE_INTEGER:
        return None
    return codecs.quantized(values, {"scale": math.ceil(scale), "log": True}, _INTENSITY_BOUND)
