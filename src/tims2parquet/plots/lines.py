"""The rows of a result, split into the lines of a picture."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.analysis.trace_keys import keys_only
from tims2parquet.core import traces
from tims2parquet.plots import figures

#: Rows that differ in one of these are different lines. The values spell them in a label.
_KEYS = {
    "name": "{}",
    "precursor_mz": "precursor {:.10g}",
    "mz": "m/z {:.10g}",
    "run": "{}",
    **dict.fromkeys(traces.FRAME_KEYS, "{}"),
    "window_group": "window group {}",
    "isolation_mz": "isolating {:.6g}",
    "collision_energy": "{:.3g} eV",
    "window_number": "window {}",
    "target": "target {}",
    "scan_method": "method {}",
}
KEYS = list(_KEYS)


@dataclass
class Line:
    keys: dict[str, Any]
    x: NDArray[np.float64]
    y: NDArray[np.float64]
    #: Its rows of `Dataset.quantify`.
    peaks: list[dict[str, Any]] = field(default_factory=list)

    def label(self, names: list[str]) -> str:
        values = self.keys | {"polarity": figures.POLARITIES.get(self.keys["polarity"])}
        return ", ".join(
            _KEYS[n].format(values[n]) for n in KEYS if n in names and values.get(n) is not None
        )


def split_lines(rows: pa.Table, x: str, peaks: pa.Table | None = None) -> list[Line]:
    """In the order of the targets in `rows`, and then of their other keys."""
    rows = keys_only(rows)
    keys = [key for key in KEYS if key in rows.column_names]
    grouped = rows.group_by(keys, use_threads=False).aggregate([(x, "list"), ("intensity", "list")])
    order = [(key, "ascending") for key in keys if key not in ("name", "precursor_mz", "mz")]
    if "name" in keys:
        grouped = grouped.append_column(
            "place", pc.index_in(grouped["name"], rows["name"].unique())
        )
        order = [("place", "ascending"), ("mz", "ascending"), *order]
    grouped = grouped.sort_by(order)
    arrays = zip(grouped[f"{x}_list"].to_numpy(), grouped["intensity_list"].to_numpy(), strict=True)
    lines = {
        tuple(values.values()): Line(values, np.sort(xs), ys[np.argsort(xs)])
        for values, (xs, ys) in zip(grouped.select(keys).to_pylist(), arrays, strict=True)
    }
    for peak in [] if peaks is None else keys_only(peaks).to_pylist():
        if peak["area"] and (line := lines.get(tuple(peak.get(key) for key in keys))):
            line.peaks.append(peak)
    return list(lines.values())


def distinguishing(lines: list[Line], besides: list[str] | None = None) -> list[str]:
    """The fewest keys, in their order, that tell the lines apart as well as all do."""
    chosen, known = [], list(besides or [])

    def count(names: list[str]) -> int:
        return len({tuple(line.keys.get(name) for name in names) for line in lines})

    for key in KEYS:
        if key not in known and count([*known, key]) > count(known):
            chosen.append(key)
            known.append(key)
    return chosen
