"""Centroids of profile spectra, with widths from the calibration or from the data."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core.arrays import arrow, joined, numbers, pooled, viewed
from tims2parquet.core.calibration import LINEAR, MzCalibrations
from tims2parquet.spectra.arrays import Spectra
from tims2parquet.spectra.peaks import find_peaks, measure_peaks, profile_width
from tims2parquet.spectra.summing import sorted_by_mz

FWHM_IN_SIGMAS = math.sqrt(8 * math.log(2))
#: The resolving power that a timsTOF states in its runs, as a peak width of 25 ppm.
TOF_RESOLUTION = 40_000
# Two equal Gaussians that lie further apart have a valley between them.
_RESOLVED_SIGMAS = 2.0
# What TIMS and drift tubes reach with their usual settings.
_MOBILITY_RESOLUTION = 60
# A shallower dip between two maxima is noise. Along mobility few ions make a peak.
_HIGHEST_VALLEY = 0.9
_HIGHEST_MOBILITY_VALLEY = 0.7


def centroid(
    spectra: Spectra,
    frames: pa.Table,
    is_profile: NDArray[np.bool_],
    by_height: bool,
    run_row: dict[str, Any],
) -> Spectra:
    """Peak lists in place of those spectra that are profiles. `frames` has a row for each."""
    if not is_profile.all():
        profiles, lists = np.flatnonzero(is_profile), np.flatnonzero(~is_profile)
        own_frames = frames.take(arrow(profiles))
        picked = centroid(
            spectra.take(profiles), own_frames, is_profile[profiles], by_height, run_row
        )
        order = np.argsort(np.concatenate([profiles, lists]))
        return Spectra.joined([picked, spectra.take(lists)]).take(order)

    is_continuous = numbers(frames["sample_count"].is_valid(), np.bool_)
    profile = spectra if spectra.mobility is None else _merged(spectra.offsets, spectra)
    rules = _mz_rules(profile, frames, is_continuous)
    starts, offsets = find_peaks(spectra.offsets, spectra.tof, spectra.intensity, rules)
    mobility = None
    if spectra.mobility is not None:
        spectra, starts, offsets = _split_by_mobility(spectra, starts, offsets, run_row)
        mobility = _means(starts, spectra.intensity, spectra.mobility)
    mz, sizes = pooled(offsets[-1], np.float64), pooled(offsets[-1], np.float64)
    heights = np.full(len(frames), by_height)
    measure_peaks(
        starts, offsets, spectra.tof, spectra.intensity, is_continuous, heights, mz, sizes
    )
    MzCalibrations(frames).convert(np.arange(len(frames)), offsets, mz)
    peaks = Spectra(offsets, mz, sizes, np.broadcast_to(np.int32(-1), len(mz)), mobility)
    return peaks if mobility is None else sorted_by_mz(peaks)


def _mz_rules(
    profile: Spectra, frames: pa.Table, is_continuous: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """The rules of `find_peaks` along the sampled axis."""
    parameters = joined(frames["mz_parameters"])
    values, firsts = viewed(parameters.values), viewed(parameters.offsets)[:-1]
    # m/z goes with the square of the flight time, so a peak is half as wide in time.
    growth = 1 / (2 * TOF_RESOLUTION * FWHM_IN_SIGMAS)
    bins_before_axis = values[firsts] / values[firsts + 1]
    rules = np.tile([0, growth, _RESOLVED_SIGMAS, 1.0], (len(frames), 1))
    rules[:, 0] = growth * bins_before_axis
    for k in np.flatnonzero(is_continuous).tolist():
        is_quadrupole = frames["mz_model"][k].as_py() == LINEAR
        shape = (1.0, 0.0) if is_quadrupole else (max(bins_before_axis[k], 1.0), 1.0)
        own = profile.part(slice(k, k + 1))
        # A third of a peak's own sigma calms the noise, and hardly widens it.
        sigma = profile_width(own.tof, own.intensity, *shape) / FWHM_IN_SIGMAS / 3
        rules[k] = sigma * shape[0], sigma * shape[1], 1.5 * FWHM_IN_SIGMAS, _HIGHEST_VALLEY
    return rules


def _split_by_mobility(
    spectra: Spectra,
    starts: NDArray[np.int64],
    offsets: NDArray[np.int64],
    run_row: dict[str, Any],
) -> tuple[Spectra, NDArray[np.int64], NDArray[np.int64]]:
    """Cut each peak in m/z along mobility. Each part is again a profile in m/z of its own."""
    assert spectra.mobility is not None
    span = (run_row["mobility_upper"] or 0) - (run_row["mobility_lower"] or 0)
    step = span / max((run_row["scans_per_frame"] or 0) - 1, 1) or 1e-3
    scans = np.rint(np.nan_to_num(spectra.mobility) / step).astype(np.int32)
    order = _order_within(starts, scans)
    spectra, scans = spectra.points(spectra.offsets, order), scans[order]
    rule = [
        0,
        1 / (_MOBILITY_RESOLUTION * FWHM_IN_SIGMAS),
        2 * FWHM_IN_SIGMAS,
        _HIGHEST_MOBILITY_VALLEY,
    ]
    parts, part_offsets = find_peaks(
        starts, scans, spectra.intensity, np.tile(rule, (len(starts) - 1, 1))
    )
    profiles = _merged(parts, spectra.points(parts, _order_within(parts, spectra.tof)))
    return profiles, profiles.offsets, part_offsets[offsets]


def _order_within(starts: NDArray[np.int64], values: NDArray[np.int32]) -> NDArray[np.int64]:
    groups = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    return np.argsort((groups << 32) + values, kind="stable")


def _merged(offsets: NDArray[np.int64], points: Spectra) -> Spectra:
    """One point for each `tof` of each range, with the mean mobility of those that it sums."""
    is_first = np.ones(len(points.tof) + 1, bool)
    is_first[1:-1] = points.tof[1:] != points.tof[:-1]
    is_first[offsets] = True
    starts = np.flatnonzero(is_first)
    return Spectra(
        np.searchsorted(starts, offsets),
        points.mz[starts[:-1]],
        np.add.reduceat(points.intensity, starts[:-1]),
        points.tof[starts[:-1]],
        _means(starts, points.intensity, points.mobility),
    )


def _means(starts: NDArray[np.int64], weights: NDArray[np.float64], values: Any) -> Any:
    weights = np.abs(weights) + np.finfo(np.float32).tiny
    return np.add.reduceat(weights * values, starts[:-1]) / np.add.reduceat(weights, starts[:-1])
