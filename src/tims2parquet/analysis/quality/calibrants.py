"""The ions of the usual tuning mix, measured only where they are really present.

Some ion lies near any m/z in a complex sample. A calibrant differs from those in three ways: it is
there in nearly every frame, it has its known mobility, and it stands far above its surroundings.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.analysis.maps import points_within
from tims2parquet.core.arrays import arrow, positions_in, viewed
from tims2parquet.core.mobility import Mobilities
from tims2parquet.core.schema import INVERSE_K0_UNIT
from tims2parquet.store.runs import StoredRun


class Calibrant(NamedTuple):
    mz: float
    polarity: str
    #: Its usual 1/K0 in nitrogen, which only tells where to look.
    mobility: float

    @property
    def error_column(self) -> str:
        return f"calibrant_{self.mz:.0f}_error_ppm"

    @property
    def mobility_column(self) -> str:
        return f"calibrant_{self.mz:.0f}_mobility"


CALIBRANTS = (
    Calibrant(622.028960, "+", 0.985),
    Calibrant(922.009798, "+", 1.190),
    Calibrant(1221.990637, "+", 1.382),
    Calibrant(601.978977, "-", 0.878),
    Calibrant(1033.988109, "-", 1.252),
    Calibrant(1333.968947, "-", 1.402),
)

# Half widths in ppm and as a share of 1/K0: of a peak, of the region in which its centre may lie,
# and of the surroundings with which it is compared.
_PEAK, _SEARCHED, _SURROUNDINGS = np.array([[25, 0.015], [40, 0.04], [150, 0.06]])
_LEAST_CONTRAST, _LEAST_SHARE_OF_FRAMES = 5, 0.7
# Without a mobility to go by, a few frames cannot tell a calibrant from a passing compound.
_LEAST_FRAMES_WITHOUT_MOBILITY, _LEAST_POINTS_WITH_MOBILITY = 8, 20
# So many blocks, spread over the run, bound the work for a run of any size.
_MOST_BLOCKS = 12


def calibrant_figures(run: StoredRun, frames: pa.Table) -> dict[str, float]:
    """The columns of the calibrants that are present. `frames` are the run's readable ones."""
    if run.manifest.has_unit_resolution or run.row["maldi_spots"]:
        return {}
    figures: dict[str, float] = {}
    for polarity in "+-":
        is_survey = np.array(frames["polarity"].to_pylist()) == polarity
        survey = frames.filter(arrow(is_survey & (viewed(frames["ms_level"]) == 1)))
        choices = [_spread(rows) for rows in (survey, *_first_calibration(run, survey)) if rows]
        for calibrant in (each for each in CALIBRANTS if each.polarity == polarity):
            found = (_measure(run, rows, calibrant) for rows in choices)
            figures |= next(filter(None, found), {})
    return figures


def _first_calibration(run: StoredRun, frames: pa.Table) -> list[pa.Table]:
    """Some methods spray the mix only in a segment of its own."""
    ids, segments = viewed(frames["frame"]), run.read("segments").to_pylist()
    return [
        frames.filter(arrow((ids >= segment["first_frame"]) & (ids <= segment["last_frame"])))
        for segment in segments
        if segment["is_calibration"] and None not in (segment["first_frame"], segment["last_frame"])
    ][:1]


def _spread(frames: pa.Table) -> pa.Table:
    files = [name or "" for name in frames["peak_file"].to_pylist()]
    names = np.array(list(dict.fromkeys(files)))
    chosen = names[np.linspace(0, len(names) - 1, _MOST_BLOCKS).round().astype(int)]
    return frames.filter(arrow(np.isin(files, chosen)))


def _measure(run: StoredRun, frames: pa.Table, calibrant: Calibrant) -> dict[str, float]:
    reach = calibrant.mz * _SURROUNDINGS[0] / 1e6
    tiles = list(points_within(run, frames, calibrant.mz - reach, calibrant.mz + reach))
    if not tiles:
        return {}
    frame, scan, mz, intensity = map(np.concatenate, zip(*tiles, strict=True))
    rows, offsets = positions_in(viewed(frames["frame"]), frame), [(mz / calibrant.mz - 1) * 1e6]
    if has_mobility := run.row["mobility_unit"] == INVERSE_K0_UNIT:
        mobility = Mobilities(frames, run.read("mobilities")).at(rows, scan)
        offsets.append(mobility / calibrant.mobility - 1)
    elif len(frames) < _LEAST_FRAMES_WITHOUT_MOBILITY:
        return {}
    axes, places = len(offsets), np.column_stack(offsets)
    is_near = _is_within(places, _SURROUNDINGS) & (intensity > 0)
    rows, places, intensity = rows[is_near], places[is_near], intensity[is_near]
    # Each frame has one vote, so that a bright compound which elutes nearby does not take over.
    weights = intensity / np.bincount(rows, intensity)[rows]
    if (centre := _densest(places, weights)) is None:
        return {}
    in_peak = _is_within(places - centre, _PEAK)
    share_of_area = np.prod(_PEAK[:axes] / _SURROUNDINGS[:axes])
    density = weights[in_peak].sum() / share_of_area
    if (
        density < _LEAST_CONTRAST * weights[~in_peak].sum() / (1 - share_of_area)
        or len(np.unique(rows[in_peak])) < _LEAST_SHARE_OF_FRAMES * len(frames)
        or (has_mobility and in_peak.sum() < _LEAST_POINTS_WITH_MOBILITY)
    ):
        return {}
    rows, places, intensity = rows[in_peak], places[in_peak], intensity[in_peak]
    totals = np.bincount(rows, intensity)
    error, *shift = (
        float(np.median(np.bincount(rows, intensity * axis)[totals > 0] / totals[totals > 0]))
        for axis in places.T
    )
    found = {calibrant.error_column: error}
    if has_mobility:
        found[calibrant.mobility_column] = calibrant.mobility * (1 + shift[0])
    return found


def _is_within(places: NDArray[np.float64], half_widths: NDArray[Any]) -> NDArray[np.bool_]:
    return (np.abs(places) <= half_widths[: places.shape[1]]).all(axis=1)


def _densest(places: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[Any] | None:
    """The centre of the strongest peak, found by moving a peak's box to the mean of its points."""
    if not len(searched := np.flatnonzero(_is_within(places, _SEARCHED))):
        return None
    counts, edges = np.histogramdd(places[searched], 5, weights=weights[searched])
    cell = np.unravel_index(counts.argmax(), counts.shape)
    centre = np.array([axis[k : k + 2].mean() for axis, k in zip(edges, cell, strict=True)])
    for _ in range(10):
        if not (in_peak := _is_within(places - centre, _PEAK)).any():
            return None
        centre = np.average(places[in_peak], 0, weights[in_peak])
    return centre if _is_within(centre[None], _SEARCHED)[0] else None
