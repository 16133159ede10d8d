"""The rows of chromatograms, split into labelled lines."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.analysis.trace_keys import keys_only
from tims2parquet.core.arrays import arrow, viewed

#: Rows that differ in one of these are different lines. The values spell them in a label.
_KEYS = {"run": "{}", "precursor_mz": "{:.8g} →", "mz": "{:.9g}", "polarity": "({})"}
_KEYS |= {"scan_type": "{}", "representation": "{}", "isolation_mz": "isolating {:.6g}"}
_KEYS |= {"collision_energy": "{:.3g} eV", "window_group": "group {}"}
_KEYS |= {"window_number": "window {}", "target": "target {}", "scan_method": "method {}"}


class Line(NamedTuple):
    keys: dict[str, Any]
    label: str
    frame: NDArray[np.int32]
    rt: NDArray[np.float64]
    intensity: NDArray[np.float64]


def split_lines(rows: pa.Table) -> list[Line]:
    rows = keys_only(rows)
    names = [name for name in _KEYS if name in rows.column_names]
    if not len(rows := rows.sort_by([(name, "ascending") for name in (*names, "rt")])):
        return []
    codes = [
        viewed(rows[name].combine_chunks().dictionary_encode("encode").indices) for name in names
    ]
    starts = np.append(0, np.flatnonzero(np.diff(codes).any(axis=0)) + 1)
    keys = rows.select(names).take(arrow(starts)).to_pylist()
    telling = _telling(keys, names)
    columns = (np.split(viewed(rows[name]), starts[1:]) for name in Line._fields[2:])
    return [
        Line(own, " ".join(_KEYS[n].format(own[n]) for n in telling if own[n] is not None), *arrays)
        for own, *arrays in zip(keys, *columns, strict=True)
    ]


def _telling(keys: list[dict[str, Any]], names: list[str]) -> list[str]:
    """The fewest keys that tell the lines apart. A transition is always named in full."""

    def count(chosen: list[str]) -> int:
        return len({tuple(own[name] for name in chosen) for own in keys})

    chosen: list[str] = [name for name in ("precursor_mz", "mz") if name in names]
    for name in names:
        if count([*chosen, name]) > count(chosen) or (name == "run" and count([name]) > 1):
            chosen.append(name)
    return [name for name in names if name in chosen] or ["run"]
