"""Simulated traces whose true areas are known."""

import math

import numpy as np

from tims2parquet.analysis.peaks.integration import PEAK, integrate

#: The signal that one ion leaves.
PULSE = 60


def shape(t, apex, sigma, tail=0.0):
    """A peak of area 1: a Gaussian, smeared by an exponential of `tail` sigmas."""
    z = (t - apex) / sigma
    if not tail:
        return np.exp(-0.5 * z**2) / (sigma * math.sqrt(2 * math.pi))
    z = z + min(tail, 1.0) * 0.7
    erfc = np.vectorize(math.erfc)((1 / tail - z) / math.sqrt(2))
    return np.exp((0.5 / tail**2 - z / tail).clip(max=50)) * erfc / (2 * tail * sigma)


def counted(random, expected):
    """Ions arrive one by one, and each leaves a pulse of its own size."""
    return np.round(random.gamma(3.0 * random.poisson(expected / PULSE), PULSE / 3))


def scene(random, kind, step=1.0, span=120):
    """Times, the signal of area 1, what else is there, and the apex's time."""
    t = np.arange(0, span, step)
    apex, sigma = span / 2 + random.uniform(-8, 8), random.uniform(2, 4)
    peak = shape(t, apex, sigma, random.uniform(0.5, 1.5) if kind == "tailing" else 0)
    height, rest = peak.max(), np.zeros(len(t))
    if kind == "overlapping":
        offset = random.choice([-1, 1]) * random.uniform(4, 6) * sigma
        rest += shape(t, apex + offset, sigma) * random.uniform(0.3, 2)
    if kind == "sloping":
        rest += height * np.linspace(*random.uniform(0.05, 0.8, 2), len(t))
    return t, peak, rest, apex


def integrated(t, traces, expected=None, window=(-np.inf, np.inf), group=1):
    """The peaks of some traces on the same times. `group` consecutive ones share their bounds."""
    count = len(traces)
    y = np.ravel(traces).astype(float)
    peaks, members = np.empty(count, PEAK), np.arange(count)
    expected = np.full(count, np.nan if expected is None else expected, float)
    offsets, windows = np.arange(count + 1) * len(t), np.full((count, 2), window, float)
    integrate(
        np.arange(0, count + 1, group),
        members,
        offsets,
        np.tile(t, count),
        y,
        0 * y,
        windows,
        expected,
        peaks,
    )
    return peaks
