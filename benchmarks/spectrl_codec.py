"""Time the spectrl codec beside the reference package, which needs Python 3.12."""

import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import spectrl as reference

from tims2parquet import spectrl

PEAK_COUNTS = (200, 2_000, 100_000)
PARAMS = [("MS:1000511", 2), ("MS:1000130", None), ("MS:1000127", None), ("MS:1000285", 1.5e6)]
ROUNDS = 7


def spectra(peaks: int) -> tuple[spectrl.Spectrum, reference.InlineSpectrum]:
    """One spectrum of float64 m/z and whole-number intensities, in each package's model."""
    random = np.random.default_rng(peaks)
    mz = np.sort(random.uniform(100, 1700, peaks))
    intensity = np.ceil(random.lognormal(5, 1.5, peaks))
    ours = spectrl.Spectrum(
        {"mz": spectrl.Array(mz), "intensity": spectrl.Array(intensity)},
        params=[spectrl.Param(*param) for param in PARAMS],
    )
    params = [reference.SpectrlCvParam(*param) for param in PARAMS]
    return ours, reference.InlineSpectrum(peaks, mz=mz, intensity=intensity, params=params)


def best_seconds(calls: list[Callable[[], object]], number: int) -> list[float]:
    """CPU time for each call. They take turns, so that a busy machine slows them alike."""
    timers = [timeit.Timer(call, timer=time.process_time) for call in calls]
    rounds = [[timer.timeit(number) / number for timer in timers] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def measure() -> list[tuple[str, float, float]]:
    """(label, our seconds, the reference's seconds) for each operation and size."""
    results = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The reference warns of long tokens.
        for peaks in PEAK_COUNTS:
            ours, theirs = spectra(peaks)
            for profile, lossless in (("lossy", False), ("lossless", True)):
                token = spectrl.encode(ours, lossless=lossless)
                operations: dict[str, list[Callable[[], object]]] = {
                    "encode": [
                        partial(spectrl.encode, ours, lossless=lossless),
                        partial(reference.encode_spectrum, theirs, lossless=lossless),
                    ],
                    "decode": [
                        partial(spectrl.decode, token),
                        partial(reference.decode_token, token),
                    ],
                }
                for name, calls in operations.items():
                    our_time, their_time = best_seconds(calls, max(1, 20_000 // peaks))
                    results.append((f"{name} {profile}, {peaks:,} peaks", our_time, their_time))
    return results
