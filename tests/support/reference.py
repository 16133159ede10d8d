"""What the macros should give, in plain numpy on the raw reader's output."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.testing import assert_allclose

import tims2parquet as t2p

EVERYTHING = (-np.inf, np.inf)


class Study(NamedTuple):
    dataset: t2p.Dataset
    raw: dict


def within(values, bounds):
    return (values >= bounds[0]) & (values <= bounds[1])


class Raw:
    def __init__(self, path, **options):
        with t2p.open_run(path, **options) as run:
            self.name, frames, peaks = run.name, run.frames, run.peaks().read_all()
            self.spectra, self.selections = (table.to_pylist() for table in run.spectrum_index())
            self.windows = [row for part in run.table_parts("windows") for row in part.to_pylist()]
        filled = set(peaks["frame"].unique().to_pylist())
        with t2p.open_run(path) as strict:
            self.frames = [
                row
                for row in frames.to_pylist()
                if row["frame"] in filled or is_readable(strict, row["frame"])
            ]
        for name in peaks.column_names:
            setattr(self, name, peaks[name].to_numpy())
        level_of = {row["frame"]: row["ms_level"] for row in self.frames}
        self.level = np.array([level_of[frame] for frame in self.frame.tolist()])
        self.lowest_level = int(self.level.min())
        self.has_mobility = bool(np.isfinite(self.mobility).any())

    def strongest(self, level):
        return np.argmax(np.where(self.level == level, self.intensity, -1))

    def trace(self, level, window=None, rt=EVERYTHING, mobility=None, reduce=np.sum, scans=None):
        """Intensity by frame. `scans` has the ranges that count in each frame that does."""
        is_inside = within(self.mz, window or EVERYTHING)
        is_inside &= within(self.mobility, mobility) if mobility else True
        frame, scan, intensity = (v[is_inside] for v in (self.frame, self.scan, self.intensity))
        trace = {}
        for row in self.frames:
            if row["ms_level"] != level or not within(row["rt"], rt):
                continue
            own = frame == row["frame"]
            if scans is None and level == 2 and window is not None:
                scans = self.isolating(None)
            if scans is not None:
                if row["frame"] not in scans:
                    continue
                ranges = [r for r in scans[row["frame"]] if r[0] is not None]
                if ranges:
                    own &= np.any([(scan >= b) & (scan < e) for b, e in ranges], axis=0)
            covers = window is None or (
                row["scan_type"] not in ("sim", "mrm", "icp")
                and row["mz_lower"] <= window[1]
                and row["mz_upper"] >= window[0]
            )
            if own.any() or covers:
                trace[row["frame"]] = reduce(intensity[own]) if own.any() else 0
        return trace

    def isolating(self, precursor):
        scans = {}
        by_frame = {row["frame"]: row for row in self.frames}
        windows = [w for w in self.windows if w["mz_lower"] <= (precursor or 0) <= w["mz_upper"]]
        for row in self.selections:
            frame = by_frame.get(row["frame"], {"ms_level": 1})
            if frame["ms_level"] == 1:
                continue
            if precursor is None:
                own = [row]
            elif frame["scan_type"] == "dia_pasef":
                own = [w for w in windows if w["window_group"] == frame["window_group"]]
            elif frame["scan_type"] == "all_ions":
                own = [row]
            else:
                width = row["isolation_width"] or 0.7
                own = [row] * (abs(row["isolation_mz"] - precursor) <= width / 2)
            for part in own:
                scans.setdefault(row["frame"], []).append((part["scan_begin"], part["scan_end"]))
        return scans


def is_readable(run, frame):
    try:
        run.peaks([frame], threads=1).read_all()
    except t2p.BadFrameError:
        return False
    return True


def ppm_window(mz, ppm):
    return mz - mz * ppm / 1e6, mz + mz * ppm / 1e6


def assert_trace(rows, expected):
    """A frame with several selections has a row for each, which are added up here."""
    rows = pa.table(rows).group_by("frame").aggregate([("intensity", "sum")])
    rows = rows.rename_columns(["frame", "intensity"]).sort_by("frame")
    assert rows["frame"].to_pylist() == sorted(expected)
    assert_allclose(rows["intensity"].to_numpy(), [expected[k] for k in sorted(expected)], 1e-12)
