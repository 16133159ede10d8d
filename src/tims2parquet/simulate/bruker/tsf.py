"""The spectra of simulated TSF frames, which have no mobility axis."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tims2parquet.simulate.bruker.events import Words
from tims2parquet.simulate.bruker.isolation import ION_INTENSITY
from tims2parquet.simulate.bruker.plan import Beam, Plan
from tims2parquet.simulate.bruker.sample import Floats

PEAK_SIGMA = 1.4
PEAK_REACH = np.arange(-4, 5)
CENTROID_JITTER = 0.15
MOST_SIGNAL = 0.8
NOISE_INTENSITY = 40.0


class TsfFrame(NamedTuple):
    """A frame's spectra as stored."""

    tof: Floats
    """The fractional TOF index of each line, ascending."""
    intensity: NDArray[np.float32]
    width: NDArray[np.float32] | None
    """Each line's width at half height, in TOF bins, where the run stores widths."""
    profile: Words | None
    """The intensity of every TOF bin, where the run stores profiles."""


def draw_spectrum(plan: Plan, beam: Beam, frame: np.void, random: np.random.Generator) -> TsfFrame:
    settings, count = plan.settings, int(frame["peaks"])
    ions = beam.ions(frame)
    for window in plan.windows_of(frame):
        ions = ions * (np.abs(beam.analytes.mz - window["mz"]) <= window["width"] / 2)
    line_tof, line_share = beam.lines(frame)
    heights = (ION_INTENSITY * ions[:, None] * line_share).ravel()
    visible = np.flatnonzero(heights > NOISE_INTENSITY)
    strongest = visible[np.argsort(-heights[visible])[: int(MOST_SIGNAL * count)]]

    noise = count - len(strongest)
    noise_tof = random.uniform(0, settings.tof_bins - 1, noise)
    signal_tof = random.normal(line_tof.ravel()[strongest], CENTROID_JITTER)
    tof = np.concatenate([signal_tof, noise_tof])
    mean = np.concatenate([heights[strongest], np.full(noise, NOISE_INTENSITY)])
    scattered = mean + np.sqrt(mean * NOISE_INTENSITY) * (random.gamma(4, 0.25, count) - 1)
    order = np.argsort(tof)
    tof, intensity = tof[order], np.ceil(scattered[order]).astype(np.float32)

    width = profile = None
    if settings.peak_widths:
        width = (2.355 * PEAK_SIGMA * random.lognormal(0, 0.1, count)).astype(np.float32)
    if settings.profile:
        profile = _profile(tof, intensity, settings.tof_bins)
    return TsfFrame(tof, intensity, width, profile)


def _profile(tof: Floats, intensity: NDArray[np.float32], bins: int) -> Words:
    index = np.round(tof).astype(np.int64)[:, None] + PEAK_REACH
    height = intensity[:, None] * np.exp(-0.5 * ((index - tof[:, None]) / PEAK_SIGMA) ** 2)
    on_axis = (index >= 0) & (index < bins)
    profile = np.zeros(bins, np.uint32)
    np.add.at(profile, index[on_axis], np.round(height[on_axis]).astype(np.uint32))
    return profile
