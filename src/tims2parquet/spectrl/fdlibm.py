"""log1p and expm1 by the algorithms of Sun's fdlibm 5.3, for finite arguments of 0 and above.

The format prescribes them because math libraries differ in the last bit. The constants,
thresholds and order of operations are fdlibm's, and changing any of them changes tokens.
fdlibm compares the upper 32 bits of a float, which is why some thresholds are not round.
"""

import math

import numpy as np
from numba import float64, int64

from .jit import kernel

_LN2_HIGH = 6.93147180369123816490e-01
_LN2_LOW = 1.90821492927058770002e-10
_INVERSE_LN2 = 1.44269504088896338700e00
_EXPM1_OVERFLOW = 7.09782712893383973096e02
_L1, _L2, _L3, _L4, _L5, _L6, _L7 = (
    6.666666666666735130e-01,
    3.999999999940941908e-01,
    2.857142874366239149e-01,
    2.222219843214978396e-01,
    1.818357216161805012e-01,
    1.531383769920937332e-01,
    1.479819860511658591e-01,
)
_Q1, _Q2, _Q3, _Q4, _Q5 = (
    -3.33333333333331316428e-02,
    1.58730158725481460165e-03,
    -7.93650757867487942473e-05,
    4.00821782732936239552e-06,
    -2.01099218183624371326e-07,
)
_SQRT2_MINUS_1 = float.fromhex("0x1.a827ap-2")
_HALF_LN2 = float.fromhex("0x1.62e43p-2")
_THREE_HALVES_LN2 = float.fromhex("0x1.0a2b2p0")
_SQRT2_LEADING_MANTISSA = 0x6A09E


@kernel(float64, int64)
def _times_power_of_two(x: float, exponent: int) -> float:
    """Exact, where `x` and the result are normal numbers."""
    return np.int64(np.float64(x).view(np.int64) + (exponent << 52)).view(np.float64)


@kernel(float64)
def log1p(x: float) -> float:
    if x < 2.0**-54:
        return x
    if x < 2.0**-29:
        return x - x * x * 0.5

    # Reduce to 1 + x = 2**k * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    k, f, correction, near_power_of_two = 0, x, 0.0, False
    if x >= _SQRT2_MINUS_1:
        u = 1.0 + x if x < 2.0**53 else x
        high = int(np.float64(u).view(np.int64)) >> 32
        k, mantissa = (high >> 20) - 1023, high & 0xFFFFF
        if x < 2.0**53:
            correction = (1.0 - (u - x) if k > 0 else x - (u - 1.0)) / u
        if mantissa >= _SQRT2_LEADING_MANTISSA:
            k += 1
            mantissa = (0x100000 - mantissa) >> 2
        near_power_of_two = mantissa == 0
        f = _times_power_of_two(u, -k) - 1.0

    half_square = 0.5 * f * f
    low = k * _LN2_LOW + correction
    if near_power_of_two:
        if f == 0.0:
            return k * _LN2_HIGH + low
        r = half_square * (1.0 - 0.66666666666666666 * f)
        return k * _LN2_HIGH - ((r - low) - f)
    s = f / (2.0 + f)
    z = s * s
    r = z * (_L1 + z * (_L2 + z * (_L3 + z * (_L4 + z * (_L5 + z * (_L6 + z * _L7))))))
    if k == 0:
        return f - (half_square - s * (half_square + r))
    return k * _LN2_HIGH - ((half_square - (s * (half_square + r) + low)) - f)


@kernel(float64)
def expm1(x: float) -> float:
    if x > _EXPM1_OVERFLOW:
        return math.inf
    if x < 2.0**-54:
        return x

    # Reduce to x = k * ln(2) + r, with r within ln(2) / 2 of zero.
    k, r, correction = 0, x, 0.0
    if x >= _HALF_LN2:
        k = 1 if x < _THREE_HALVES_LN2 else int(_INVERSE_LN2 * x + 0.5)
        high, low = x - k * _LN2_HIGH, k * _LN2_LOW
        r = high - low
        correction = (high - r) - low

    half = 0.5 * r
    h = r * half
    series = 1.0 + h * (_Q1 + h * (_Q2 + h * (_Q3 + h * (_Q4 + h * _Q5))))
    t = 3.0 - series * half
    e = h * ((series - t) / (6.0 - r * t))
    if k == 0:
        return r - (r * e - h)
    e = (r * (e - correction) - correction) - h
    if k == 1:
        return -2.0 * (e - (r + 0.5)) if r < -0.25 else 1.0 + 2.0 * (r - e)
    if k > 56:
        return _times_power_of_two(1.0 - (e - r), k) - 1.0
    unit = _times_power_of_two(1.0, -k)
    y = (1.0 - unit) - (e - r) if k < 20 else (r - (e + unit)) + 1.0
    return _times_power_of_two(y, k)
