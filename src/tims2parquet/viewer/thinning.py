"""Fewer points for a screen, without losing a peak or a gap."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def extremes(x: NDArray[Any], y: NDArray[Any], bins: int, lows: bool = True) -> NDArray[np.int64]:
    """The places of the highest point, and with `lows` of the lowest, in each bin of `x`.

    `x` ascends. Points that are few enough are all kept.
    """
    if len(x) <= bins * (1 + lows):
        return np.arange(len(x))
    starts = np.unique(np.searchsorted(x, np.linspace(x[0], x[-1], bins, endpoint=False)))
    sizes, kept = np.diff(starts, append=len(x)), [np.array([0, len(x) - 1])]
    for choose in (np.fmax, np.fmin)[: 1 + lows]:
        equal = np.flatnonzero(y == np.repeat(choose.reduceat(y, starts), sizes))
        kept.append(equal[np.searchsorted(equal, starts).clip(max=len(equal) - 1)])
    return np.unique(np.concatenate(kept))
