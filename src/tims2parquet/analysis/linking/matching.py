"""Finding a match's spectrum by m/z, time and mobility alone."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tims2parquet.analysis.linking.candidates import (
    MOBILITY_SLACK,
    MOST_ISOTOPES,
    PPM,
    TIME_TOLERANCE,
    Candidates,
    Claims,
    Places,
)
from tims2parquet.core.arrays import numbers, ranges, split_by_weight
from tims2parquet.core.chemistry import ISOTOPE_STEP
from tims2parquet.inputs.values import Floats

#: In place of a spectrum, where several fit equally well.
AMBIGUOUS = -2

#: Within these, an engine's m/z and time are the instrument's, rounded.
_SAME_PPM, _SAME_SECONDS = 1.0, 0.051
_PAIRS_AT_ONCE = 1_000_000
#: In seconds. A window that is measured more seldom does not follow a peak.
_LONGEST_CYCLE = 5.0


def by_values(candidates: Candidates, claims: Claims) -> Places:
    """For each row, the one picked precursor that agrees with it."""
    result = np.full(len(claims.mz), -1)
    picked = np.flatnonzero(candidates.is_picked)
    picked = picked[np.argsort(candidates.mz[picked])]
    step, sorted_mz = ISOTOPE_STEP / np.abs(claims.charge), candidates.mz[picked]
    centres = claims.mz[:, None] + step[:, None] * np.arange(-1, MOST_ISOTOPES + 1)
    begins = np.searchsorted(sorted_mz, centres * (1 - PPM / 1e6))
    counts = np.searchsorted(sorted_mz, centres * (1 + PPM / 1e6)) - begins
    counts[np.isnan(claims.rt)] = 0
    for part in split_by_weight(totals := counts.sum(axis=1), _PAIRS_AT_ONCE):
        rows = np.repeat(np.arange(part.start, part.stop), totals[part])
        places = picked[ranges(begins[part].ravel(), counts[part].ravel())]
        first, last = candidates.times
        gaps = np.maximum(first[places] - claims.rt[rows], claims.rt[rows] - last[places])
        rows, places, gaps = (values[gaps <= TIME_TOLERANCE] for values in (rows, places, gaps))
        own, values = claims.take(rows), candidates.values
        fits = ~(np.abs(values["precursor_charge"][places] - np.abs(own.charge)) > 0)
        lower, upper = values["mobility_lower"][places], values["mobility_upper"][places]
        fits &= _beyond(own.mobility, lower, upper) <= MOBILITY_SLACK
        isotopes, ppm = candidates.isotope_errors(places, own)
        # Without a number to go by, a precursor is believed only within one isotope. One that lies
        # further off may still be the true one, and so makes a nearer one doubtful.
        is_near = np.abs(isotopes) <= 1
        fits &= np.isin(rows, rows[fits & is_near])
        same_mz, same_time = fits & (isotopes == 0) & (ppm <= _SAME_PPM), gaps <= _SAME_SECONDS
        # A calculated or recalibrated m/z is that close only in a few rows, and by chance.
        same_mz &= len(np.unique(rows[same_mz])) > len(np.unique(rows[fits])) / 2
        # A precursor whose very values the engine has copied rules out those that are only near.
        for chosen in (fits, fits & same_time, same_mz, same_mz & same_time):
            found, at, count = np.unique(rows[chosen], return_index=True, return_counts=True)
            result[found] = np.where(
                (count == 1) & is_near[chosen][at], places[chosen][at], AMBIGUOUS
            )
    return result


def by_window(candidates: Candidates, claims: Claims) -> Places:
    """For each row, the DIA or PRM window that holds it, in the frame that is nearest in time."""
    mz = np.where(np.isnan(claims.calculated_mz), claims.mz, claims.calculated_mz)
    order = np.argsort(mz)
    sorted_mz = mz[order]
    result, best = np.full(len(mz), -1), np.full(len(mz), np.inf)
    for series, boxes in _windows(candidates):
        times = candidates.rt[series]
        usual = np.median(np.diff(times)) if len(times) > 2 else np.inf
        cycle = min(float(usual), _LONGEST_CYCLE)
        begins = np.searchsorted(sorted_mz, boxes[:, 0])
        counts = np.searchsorted(sorted_mz, boxes[:, 1], "right") - begins
        for part in split_by_weight(counts, _PAIRS_AT_ONCE):
            rows = order[ranges(begins[part], counts[part])]
            lower, upper = (np.repeat(boxes[part, k], counts[part]) for k in (2, 3))
            beyond = _beyond(claims.mobility[rows], lower, upper)
            nearest = np.searchsorted((times[1:] + times[:-1]) / 2, claims.rt[rows])
            gap = np.abs(times[nearest] - claims.rt[rows])
            # A window that holds the apex in mobility comes before one that holds only a flank.
            cost = gap + 1e6 * beyond
            fits = (gap <= cycle + TIME_TOLERANCE) & (beyond <= MOBILITY_SLACK)
            np.minimum.at(best, rows[fits], cost[fits])
            is_best = fits & (cost == best[rows])
            result[rows[is_best]] = series[nearest[is_best]]
    return result


def _beyond(mobility: Floats, lower: Floats, upper: Floats) -> Floats:
    """How far a mobility lies outside its bounds, as a share of it. 0 if any is unknown."""
    return np.nan_to_num(np.maximum(lower - mobility, mobility - upper) / mobility).clip(0)


def _windows(candidates: Candidates) -> Iterator[tuple[Places, NDArray[np.float64]]]:
    """The spectra of each window in the order of time, and its bounds in m/z and mobility."""
    places, ids = np.flatnonzero(~candidates.is_picked), candidates.ids
    if not len(places):
        return
    bounds = [candidates.mz_lower, candidates.mz_upper]
    keys = [*bounds, ids["window_group"], ids["window_number"], ids["target"]]
    places = places[np.lexsort([key[places] for key in (candidates.rt, *keys)])]
    is_new = np.logical_or.reduce([key[places[1:]] != key[places[:-1]] for key in keys])
    bounds += [candidates.values["mobility_lower"], candidates.values["mobility_upper"]]
    names = ("mz_lower", "mz_upper", "mobility_lower", "mobility_upper")
    table = candidates.run.read("windows")
    steps = np.column_stack([numbers(table[name], np.float64, np.nan) for name in names])
    groups = numbers(table["window_group"], np.int64)
    for series in np.split(places, np.flatnonzero(is_new) + 1):
        group, number = ids["window_group"][series[0]], ids["window_number"][series[0]]
        if group >= 0 > number:
            # In diagonal PASEF a frame is one spectrum, and each of its scans has its own window.
            yield series, steps[groups == group]
        else:
            yield series, np.array([[bound[series[0]] for bound in bounds]])
