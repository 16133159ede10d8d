"""q-values, for the engines that write none."""

import numpy as np
from numpy.typing import NDArray

from tims2parquet.analysis.identifications.cells import Cells, Floats


def q_values(cells: Cells, is_decoy: NDArray[np.bool_]) -> Floats:
    """The engine's own, or else from its error probabilities, or else from its decoys."""
    if "q_value" in cells:
        return cells.numbers("q_value")
    is_best = ~(cells.numbers("rank") > 1)
    errors = np.fmin(cells.numbers("error_probability"), 1 - cells.numbers("probability"))
    if not np.isnan(errors).all():
        return _lowest_rates(errors, is_best, errors.clip(0, 1) * ~is_decoy, ~is_decoy)
    if not is_decoy.any():
        return np.full(len(is_decoy), np.nan)
    badness = np.fmin(cells.numbers("expectation"), -cells.numbers("score"))
    return _lowest_rates(badness, is_best, is_decoy.astype(np.float64), ~is_decoy)


def _lowest_rates(
    badness: Floats, takes_part: NDArray[np.bool_], false: Floats, is_target: NDArray[np.bool_]
) -> Floats:
    """For each row, the lowest share of false matches in a list that reaches down to it."""
    rows = np.flatnonzero(takes_part & ~np.isnan(badness))
    rows = rows[np.argsort(badness[rows])]
    rates = np.cumsum(false[rows]) / np.cumsum(is_target[rows]).clip(1)
    # A list cannot end between two rows of one score.
    rates = rates[np.searchsorted(badness[rows], badness[rows], "right") - 1]
    result = np.full(len(badness), np.nan)
    result[rows] = np.minimum.accumulate(rates[::-1])[::-1].clip(max=1).round(15)
    return result
