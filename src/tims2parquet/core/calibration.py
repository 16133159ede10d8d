"""Exact m/z from an index on a sampled axis.

A frame's calibration is a model name and a list of numbers, as stored in `frames`. Readers and
datasets both evaluate it here, so a dataset needs no raw run to give exact values.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core.arrays import arrow, joined, numbers, viewed
from tims2parquet.core.kernels import kernel

# start, step
LINEAR = "linear"
# start, step; of the square root of m/z
SQUARE_ROOT = "square_root"
# start, step (ns), t0, beta, c2, c3, mass offset, lower, upper, 7 coefficients from power 0
BRUKER_TOF = "bruker_tof"
# start, step (ns), a, t0, lower, upper, then any number of coefficients from power 0
AGILENT_TOF = "agilent_tof"

_MODELS = (LINEAR, SQUARE_ROOT, BRUKER_TOF, AGILENT_TOF)
_LINEAR, _SQUARE_ROOT, _BRUKER_TOF, _AGILENT_TOF = range(4)
_NO_MODEL = -1

# Bruker's correction fades as exp(-d^2) outside its range: below double precision from here on.
_FADED_DISTANCE = 7.0
_NEWTON_STEPS = 4
# Short enough for the scratch array to stay in the fastest cache.
_STRIDE = 1024


class MzCalibrations:
    """The m/z calibration of every row of a `frames` table."""

    def __init__(self, frames: pa.Table) -> None:
        models = pc.index_in(frames["mz_model"], value_set=arrow(_MODELS))
        self._models = numbers(models, np.int64, null=_NO_MODEL)
        parameters = joined(frames["mz_parameters"])
        self._starts = numbers(parameters.offsets, np.int64)
        self._parameters = viewed(parameters.values)

    @property
    def sampled(self) -> NDArray[np.bool_]:
        """Whether each frame's points have a `tof`; the other frames are peak lists."""
        return self._models != _NO_MODEL

    def convert(
        self, rows: NDArray[np.int64], offsets: NDArray[np.int64], values: NDArray[np.float64]
    ) -> None:
        """Turn indices into m/z in place; `rows[k]` owns `values[offsets[k]:offsets[k + 1]]`."""
        _convert(self._models, self._starts, self._parameters, rows, offsets, values)


def mz_from_index(model: str, parameters: NDArray[np.float64], values: NDArray[np.float64]) -> None:
    """Turn indices, whole or fractional, into m/z in place, by one calibration."""
    own = np.array(parameters, np.float64)
    # Read-only like Arrow's memory, so that the kernel is compiled for one type only.
    own.flags.writeable = False
    _evaluate(_MODELS.index(model), own, values, np.empty(_STRIDE))


@kernel
def _convert(
    models: NDArray[np.int64],
    starts: NDArray[np.int64],
    parameters: NDArray[np.float64],
    rows: NDArray[np.int64],
    offsets: NDArray[np.int64],
    values: NDArray[np.float64],
) -> None:
    scratch = np.empty(_STRIDE, np.float64)
    for k in range(len(rows)):
        model = models[rows[k]]
        if model != _NO_MODEL:
            own = parameters[starts[rows[k]] : starts[rows[k] + 1]]
            _evaluate(model, own, values[offsets[k] : offsets[k + 1]], scratch)


@kernel
def _evaluate(
    model: int,
    parameters: NDArray[np.float64],
    values: NDArray[np.float64],
    scratch: NDArray[np.float64],
) -> None:
    start, step = parameters[0], parameters[1]
    for begin in range(0, len(values), _STRIDE):
        part = values[begin : begin + _STRIDE]
        for i in range(len(part)):
            part[i] = start + part[i] * step
        if model == _SQUARE_ROOT:
            for i in range(len(part)):
                part[i] *= part[i]
        elif model == _BRUKER_TOF:
            _solve_bruker(parameters, part, scratch)
            if parameters[8] > parameters[7]:
                _correct_bruker(parameters, part, scratch)
        elif model == _AGILENT_TOF:
            _solve_agilent(parameters, part, scratch)


@kernel
def _solve_bruker(
    parameters: NDArray[np.float64], times: NDArray[np.float64], roots: NDArray[np.float64]
) -> None:
    t0, beta, c2, c3 = parameters[2], parameters[3], parameters[4], parameters[5]
    for i in range(len(times)):
        flight = times[i] - t0
        # The textbook root cancels badly, since c2 is tiny or zero.
        roots[i] = 2.0 * flight / (beta + np.sqrt(beta * beta + 4.0 * c2 * flight))
    for _ in range(_NEWTON_STEPS if c3 != 0.0 else 0):
        for i in range(len(times)):
            root = roots[i]
            excess = t0 + root * (beta + root * (c2 + root * c3)) - times[i]
            roots[i] = root - excess / (beta + root * (2.0 * c2 + 3.0 * c3 * root))
    mass_offset = parameters[6]
    for i in range(len(times)):
        times[i] = roots[i] * roots[i] - mass_offset


@kernel
def _correct_bruker(
    parameters: NDArray[np.float64], mz: NDArray[np.float64], shifts: NDArray[np.float64]
) -> None:
    lower, upper = parameters[7], parameters[8]
    _clamped_polynomial(parameters[9:], lower, upper, mz, shifts)
    # Only the few points just outside the range need `exp`, which would not vectorise.
    fading = 0
    for i in range(len(mz)):
        distance = max(lower - mz[i], mz[i] - upper)
        shifts[i] = shifts[i] if distance < _FADED_DISTANCE else 0.0
        fading += (distance > 0.0) & (distance < _FADED_DISTANCE)
    for i in range(len(mz) if fading else 0):
        distance = max(lower - mz[i], mz[i] - upper)
        if (distance > 0.0) & (distance < _FADED_DISTANCE):
            shifts[i] *= np.exp(-distance * distance)
    for i in range(len(mz)):
        mz[i] -= shifts[i]


@kernel
def _solve_agilent(
    parameters: NDArray[np.float64], times: NDArray[np.float64], shifts: NDArray[np.float64]
) -> None:
    a, t0 = parameters[2], parameters[3]
    _clamped_polynomial(parameters[6:], parameters[4], parameters[5], times, shifts)
    for i in range(len(times)):
        root = a * (times[i] - t0)
        times[i] = root * root - shifts[i]


@kernel
def _clamped_polynomial(
    coefficients: NDArray[np.float64],
    lower: float,
    upper: float,
    x: NDArray[np.float64],
    out: NDArray[np.float64],
) -> None:
    for i in range(len(x)):
        out[i] = 0.0
    for power in range(len(coefficients) - 1, -1, -1):
        coefficient = coefficients[power]
        for i in range(len(x)):
            out[i] = out[i] * min(max(x[i], lower), upper) + coefficient
