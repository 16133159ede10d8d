"""The run summary, from the tables that every reader gives."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core import schema
from tims2parquet.core.arrays import numbers, scalar, viewed
from tims2parquet.core.times import utc_time
from tims2parquet.errors import Finding

_OF_SPECTRA = ("spectrum_count", "ms1_spectra", "ms2_spectra", "precursor_count")


def count_spectra(spectra: pa.Table) -> Counter[str]:
    """What some rows of `spectra` add to the summary."""
    levels = (_count(spectra["ms_level"], level) for level in (1, 2))
    counts = len(spectra), *levels, pc.count(spectra["precursor"]).as_py()
    return Counter(dict(zip(_OF_SPECTRA, counts, strict=True)))


def summarise(header: dict[str, Any], frames: pa.Table, spectra: Counter[str]) -> dict[str, Any]:
    """A reader's header with counts and ranges added, in the order of the `runs` columns."""
    polarities = sorted(pc.unique(frames["polarity"].drop_null()).to_pylist())
    known = {
        "acquired_at": utc_time(header.get("acquired_at_text")),
        "polarities": "".join(polarities) or None,
        "frame_count": len(frames),
        "ms1_frames": _count(frames["ms_level"], 1),
        "ms2_frames": _count(frames["ms_level"], 2),
        "pasef_frames": _count(frames["scan_type"], "dda_pasef"),
        "dia_frames": _count(frames["scan_type"], "dia_pasef"),
        "skipped_frames": _count(frames["skipped"], True),
        **{name: spectra[name] for name in _OF_SPECTRA},
        "dia_window_groups": pc.count_distinct(frames["window_group"]).as_py(),
        "maldi_spots": pc.count_distinct(frames["spot"]).as_py(),
        "peak_count": pc.sum(frames["peak_count"], skip_nulls=False, min_count=0).as_py(),
        "centroid_count": pc.sum(frames["centroid_count"], skip_nulls=False, min_count=0).as_py(),
        "scans_per_frame": pc.max(frames["scan_count"]).as_py(),
        "rt_lower": pc.min(frames["rt"]).as_py(),
        "rt_upper": pc.max(frames["rt"]).as_py(),
        "mz_lower": pc.min(frames["mz_lower"]).as_py(),
        "mz_upper": pc.max(frames["mz_upper"]).as_py(),
    } | header
    return {name: known[name] for name in schema.RUNS.names if name in known}


def count_mismatches(frames: pa.Table, decoded: NDArray[np.int64]) -> list[Finding]:
    """Frames that read without error, as empty ones do, but not to the count in the index."""
    indexed = numbers(frames["peak_count"], np.int64, null=-1)
    ids = viewed(frames["frame"])
    return [
        Finding(
            "peak_count_mismatch",
            "warning",
            f"frame {ids[row]} holds {decoded[row]:,} peaks and the index says {indexed[row]:,}",
            int(ids[row]),
        )
        for row in np.flatnonzero((indexed >= 0) & (indexed != decoded))
    ]


def _count(column: pa.ChunkedArray, value: object) -> int:
    return pc.sum(pc.equal(column, scalar(value)), min_count=0).as_py()
