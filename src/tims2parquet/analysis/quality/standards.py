"""A few figures for each run from the peaks of the user's standards."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import Any

import pyarrow as pa

Row = dict[str, Any]


def strongest_peaks(quantities: pa.Table) -> dict[str, dict[tuple[Any, ...], Row]]:
    """By run and by standard, the row of `quantify` that has the largest area, if it has any."""
    peaks: dict[str, dict[tuple[Any, ...], Row]] = defaultdict(dict)
    for row in quantities.to_pylist():
        own, key = peaks[row["run"]], (row["name"], row["mz"], row["precursor_mz"])
        if row["area"] is not None and row["area"] >= own.get(key, row)["area"]:
            own[key] = row
    return peaks


def add_standards(group: Sequence[Row], peaks: dict[str, dict[tuple[Any, ...], Row]]) -> None:
    """Areas and times are relative to each standard's median in the runs of this one method."""
    found = defaultdict(list)
    for row in group:
        for key, peak in peaks[row["run"]].items():
            if peak["area"]:
                found[key].append(peak)
    areas, times = (
        {key: median(peak[column] for peak in own) for key, own in found.items()}
        for column in ("area", "apex_rt")
    )
    for row in (each for each in group if peaks[each["run"]]):
        own = {key: peak for key, peak in peaks[row["run"]].items() if peak["area"]}
        row["targets_found"] = len(own)
        if own:
            row["target_area_ratio"] = median(p["area"] / areas[key] for key, p in own.items())
            row["target_rt_shift"] = median(p["apex_rt"] - times[key] for key, p in own.items())
        if errors := [p["mz_error_ppm"] for p in own.values() if p["mz_error_ppm"] is not None]:
            row["target_error_ppm"] = median(errors)
