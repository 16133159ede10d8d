"""A run's total ion current, and the stretches in which the spray failed."""

import json
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tims2parquet.core.arrays import arrow, numbers, viewed
from tims2parquet.core.schema import TARGETED_SCAN_TYPES
from tims2parquet.store.runs import StoredRun

_OF_FRAMES = ["frame", "rt", "ms_level", "scan_type", "polarity", "skipped", "tic", "pressure"]
_OF_FRAMES += ["peak_file", "mobility_calibration", "mobility_factor"]

# In a dropout the current is below this share of its level in so many frames before.
_DROPOUT_SHARE, _FRAMES_BEFORE = 0.2, 9


class Survey(NamedTuple):
    """The TIC that the instrument recorded, in the one kind of frame that shows a run best."""

    rt: NDArray[np.float64]
    tic: NDArray[np.float64]
    #: Whether a steady spray would give a steady current. MALDI and GC have no spray, and it
    #: does not where only chosen ions are measured.
    shows_spray: bool


def readable_frames(run: StoredRun) -> pa.Table:
    frames = run.read("frames", _OF_FRAMES)
    return frames.filter(arrow(~numbers(frames["skipped"], np.bool_)))


def survey_of(run: StoredRun, frames: pa.Table) -> Survey:
    names = ("ms_level", "scan_type", "polarity")
    kinds = list(zip(*(frames[name].to_pylist() for name in names), strict=True))
    if not (counts := Counter(kinds)):
        return Survey(np.empty(0), np.empty(0), False)
    best = min(counts, key=lambda kind: (kind[0], kind[1] in TARGETED_SCAN_TYPES, -counts[kind]))
    times, tic = viewed(frames["rt"]), numbers(frames["tic"], np.float64, null=np.nan)
    rows = np.flatnonzero(np.array([kind == best for kind in kinds]) & ~np.isnan(tic))
    rows = rows[np.argsort(times[rows], kind="stable")]
    is_gas = json.loads(run.row["details"] or "{}").get("separation") == "GC"
    has_spray = not (is_gas or run.row["maldi_spots"])
    return Survey(times[rows], tic[rows], best[:2] == (1, "full") and has_spray)


def dropouts(survey: Survey) -> list[tuple[float, float]]:
    """When the current fell abruptly, and when it came back. A fall that lasts to the end of the
    run is left out, since that is what a valve does that sends the wash to waste."""
    rt, tic, shows_spray = survey
    if not shows_spray or len(tic) <= _FRAMES_BEFORE:
        return []
    low, before = np.quantile(sliding_window_view(tic[:-1], _FRAMES_BEFORE), [0.25, 0.5], axis=1)
    # The tail of a peak is no fall: it stays above the run's usual level, or it comes gradually.
    limits = _DROPOUT_SHARE * np.minimum(before, np.median(tic)) * (2 * low >= before)
    found, end = [], 0
    for begin in np.flatnonzero(tic[_FRAMES_BEFORE:] < limits) + _FRAMES_BEFORE:
        if begin >= end:
            if not (is_back := tic[begin:] >= 2 * limits[begin - _FRAMES_BEFORE]).any():
                break
            end = begin + is_back.argmax()
            found.append((float(rt[begin]), float(rt[end])))
    return found
