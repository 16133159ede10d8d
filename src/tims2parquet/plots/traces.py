"""Chromatograms and mobilograms, overlaid across runs."""

from collections.abc import Iterator
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.analysis.chromatograms import NOTHING_MEASURED
from tims2parquet.core.arguments import Range, Runs
from tims2parquet.core.extras import import_extra
from tims2parquet.dataset import Dataset
from tims2parquet.errors import QueryError
from tims2parquet.plots import figures

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: Rows that differ in one of these are different lines. The values spell them in a legend.
_KEYS = {
    "name": "{}",
    "mz": "m/z {:.10g}",
    "run": "{}",
    "polarity": "{}",
    "scan_type": "{}",
    "representation": "{}",
    "scan_method": "method {}",
    "window_group": "window group {}",
    "isolation_mz": "isolating {:.2f}",
    "collision_energy": "{:.3g} eV",
}
# Quadrupoles interleave their transitions. In other scans these drift, or count the frames.
_ONLY_IN = {
    "scan_method": ["mrm", "sim"],
    "isolation_mz": ["mrm", "product_ion"],
    "collision_energy": ["mrm", "product_ion"],
}
_MOST_LEGEND_ENTRIES = 20
_MOST_LINES = 2_000
_MOST_MARKED_POINTS = 15
# A pause of this many usual steps is a stretch that was not measured.
_GAP_STEPS = 20


def tic(
    dataset: Dataset,
    *,
    runs: Runs = None,
    rt: Range | None = None,
    ms_level: int | None = None,
    instrument: bool = False,
    color_by: str | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Total ion chromatograms.

    Args:
        dataset: An open dataset.
        runs: One run or several. By default, all.
        rt: Retention times in seconds, as (lower, upper). Both are included; None is open.
        ms_level: 1 or 2. By default, the lowest that each run has.
        instrument: Take the values that the instrument recorded, which reads no peaks.
        color_by: A column of the sample sheet, by which runs are coloured.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> figure = t2p.plots.tic(ds)
    """
    rows = dataset.tic(runs=runs, rt=rt, ms_level=ms_level, instrument=instrument)
    return _overview(ax, dataset, rows, "Total ion chromatogram", color_by)


def bpc(
    dataset: Dataset,
    *,
    runs: Runs = None,
    rt: Range | None = None,
    ms_level: int | None = None,
    instrument: bool = False,
    color_by: str | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Base peak chromatograms.

    Args:
        dataset: An open dataset.
        runs: One run or several. By default, all.
        rt: Retention times in seconds, as (lower, upper). Both are included; None is open.
        ms_level: 1 or 2. By default, the lowest that each run has.
        instrument: Take the values that the instrument recorded, which reads no peaks.
        color_by: A column of the sample sheet, by which runs are coloured.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> figure = t2p.plots.bpc(ds, rt=(0, 60))
    """
    rows = dataset.bpc(runs=runs, rt=rt, ms_level=ms_level, instrument=instrument)
    return _overview(ax, dataset, rows, "Base peak chromatogram", color_by)


def xic(
    dataset: Dataset,
    mz: float | None = None,
    ppm: float | None = None,
    *,
    da: float | None = None,
    targets: Any = None,
    precursor: float | None = None,
    runs: Runs = None,
    rt: Range | None = None,
    mobility: Range | None = None,
    ms_level: int | None = None,
    color_by: str | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """The chromatograms of `Dataset.xic`.

    Args:
        dataset: An open dataset.
        mz: The centre of the m/z window.
        ppm: Half the window's width in ppm. By default the window suits each run: 20 ppm on
            a TOF, 0.5 on a scanning quadrupole, and the nearest channel in SIM, MRM and ICP-MS.
        da: Half the window's width in m/z units, in place of `ppm`.
        targets: A target list in place of `mz`: a file, a dataframe, or a list of dicts.
        precursor: Take the m/z as a fragment, in the scans that isolated this m/z.
        runs: One run or several. By default, all.
        rt: Retention times in seconds, as (lower, upper). Both are included; None is open.
        mobility: Mobilities in the runs' unit, as (lower, upper). Both are included.
        ms_level: 1 or 2. By default 2 with a precursor, and otherwise 1.
        color_by: A column of the sample sheet, by which runs are coloured.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> figure = t2p.plots.xic(ds, 1035.512)
    """
    ax = figures.axes(ax)
    rows = dataset.xic(
        mz,
        ppm,
        da=da,
        targets=targets,
        precursor=precursor,
        runs=runs,
        rt=rt,
        mobility=mobility,
        ms_level=ms_level,
    )
    title = figures.window_label(mz, ppm, da)
    title += f", from precursor {precursor:.10g}" if precursor is not None else ""
    return _overlay(ax, dataset, rows, title, color_by)


def mobilogram(
    dataset: Dataset,
    mz: float,
    ppm: float | None = None,
    *,
    da: float | None = None,
    runs: Runs = None,
    rt: Range | None = None,
    ms_level: int | None = None,
    color_by: str | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Intensity against mobility.

    Args:
        dataset: An open dataset.
        mz: The centre of the m/z window.
        ppm: Half the window's width in ppm. By default the window suits each run: 20 ppm on
            a TOF, 0.5 on a scanning quadrupole, and the nearest channel in SIM, MRM and ICP-MS.
        da: Half the window's width in m/z units, in place of `ppm`.
        runs: One run or several. By default, all.
        rt: Retention times in seconds, as (lower, upper). Both are included; None is open.
        ms_level: 1 (the default) or 2.
        color_by: A column of the sample sheet, by which runs are coloured.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> figure = t2p.plots.mobilogram(ds, 1035.512)
    """
    ax = figures.axes(ax)
    rows = dataset.mobilogram(mz, ppm, da=da, runs=runs, rt=rt, ms_level=ms_level)
    if len(units := rows["mobility_unit"].unique().to_pylist()) > 1:
        raise QueryError(
            f"One axis cannot show mobilities in {' and '.join(units)}. Choose runs with one unit."
        )
    return _overlay(ax, dataset, rows, figures.window_label(mz, ppm, da), color_by)


def _overview(
    ax: "Axes | None", dataset: Dataset, rows: pa.Table, title: str, color_by: str | None
) -> "Figure":
    levels = " and ".join(f"MS{level}" for level in sorted(rows["ms_level"].unique().to_pylist()))
    return _overlay(figures.axes(ax), dataset, rows, f"{title}, {levels}", color_by)


def _overlay(
    ax: "Axes", dataset: Dataset, rows: pa.Table, title: str, color_by: str | None
) -> "Figure":
    if not len(rows):
        raise QueryError(NOTHING_MEASURED)
    is_timed = "rt" in rows.column_names
    lines = _lines(rows, "rt" if is_timed else "mobility")
    differing = [key for key in _KEYS if len({line.get(key) for line in lines}) > 1]
    if len({line.get("name") for line in lines}) == len({line.get("mz") for line in lines}):
        differing = [key for key in differing if key != "mz"]
    if color_by is not None:
        groups = _groups(dataset, color_by)
        lines = [line | {"run": groups.get(line["run"], "not annotated")} for line in lines]
        differing = [key for key in _KEYS if key in {*differing, "run"}]
    labels = [_label(line, differing) or line["run"] for line in lines]
    in_minutes = is_timed and np.max(rows["rt"].to_numpy()) > 300
    colors, handles = dict(zip(sorted({*labels}), _colors(len({*labels})), strict=False)), {}
    for line, label in zip(lines, labels, strict=True):
        x, y = _with_gaps(line["x"], line["y"])
        is_drawn = np.isfinite(np.concatenate([[np.nan], y, [np.nan]]))
        is_marked = ~(is_drawn[:-2] | is_drawn[2:]) | (len(x) <= _MOST_MARKED_POINTS)
        (handles[label],) = ax.plot(
            x / 60 if in_minutes else x,
            y,
            color=colors[label],
            linewidth=1.2 if len(lines) <= _MOST_LEGEND_ENTRIES else 0.7,
            marker="." if is_marked.any() else "",
            markevery=is_marked,
        )
    if differing and len(handles) <= _MOST_LEGEND_ENTRIES:
        ax.legend(
            list(handles.values()),
            list(map(figures.as_typed, handles)),
            title=color_by and figures.as_typed(color_by),
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            fontsize="small",
        )
    elif differing:
        title += f", {len(lines):,} traces"
    shared = [key for key in ("name", "run", "polarity", "representation") if key not in differing]
    title += f" ({common})" if (common := _label(lines[0], shared)) else ""
    figures.style_intensity_axis(ax)
    ax.margins(x=0.01)
    if is_timed:
        x_label = f"Retention time ({'min' if in_minutes else 's'})"
    else:
        x_label = figures.MOBILITY_LABELS[rows["mobility_unit"][0].as_py()]
    return figures.finished(ax, title, x_label, figures.INTENSITY_LABEL)


def _lines(rows: pa.Table, x: str) -> list[dict[str, Any]]:
    """Each line's keys, and its arrays as `x` and `y`."""
    keys = [key for key in _KEYS if key in rows.column_names]
    for key in _ONLY_IN.keys() & keys:
        applies = pc.is_in(rows["scan_type"], pa.array(_ONLY_IN[key]))
        rows = rows.drop_columns(key).append_column(key, pc.if_else(applies, rows[key], None))
    lines = rows.group_by(keys, use_threads=False).aggregate([(x, "list"), ("intensity", "list")])
    if len(lines) > _MOST_LINES:
        raise QueryError(
            f"A picture cannot show {len(lines):,} traces. Choose fewer targets or runs."
        )
    lines = lines.sort_by([(key, "ascending") for key in keys])
    arrays = zip(lines[f"{x}_list"].to_numpy(), lines["intensity_list"].to_numpy(), strict=True)
    return [
        line | {"x": np.sort(xs), "y": ys[np.argsort(xs)]}
        for line, (xs, ys) in zip(lines.select(keys).to_pylist(), arrays, strict=True)
    ]


def _label(line: dict[str, Any], keys: list[str]) -> str:
    values = line | {"polarity": figures.POLARITIES.get(line["polarity"])}
    return ", ".join(_KEYS[key].format(values[key]) for key in keys if values.get(key) is not None)


def _groups(dataset: Dataset, column: str) -> dict[str, str]:
    samples = pa.table(dataset.sql("FROM samples"))
    if column.lower() not in samples.column_names:
        raise QueryError(
            f"The sample sheet has no column {column!r}. It has: {', '.join(samples.column_names)}."
        )
    values: dict[str, set[str]] = {}
    for row in samples.to_pylist():
        if (value := row[column.lower()]) is not None:
            values.setdefault(row["run"], set()).add(str(value))
    return {run: " + ".join(sorted(own)) for run, own in values.items()}


def _colors(count: int) -> Iterator[Any]:
    palettes = import_extra("matplotlib", "plot").colormaps
    paired = palettes["tab20"].colors
    if count <= len(paired):
        return cycle([*paired[::2], *paired[1::2]])
    return iter(palettes["viridis"](np.linspace(0, 0.95, count)))


def _with_gaps(
    x: NDArray[np.float64], y: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    steps = np.diff(x)
    gaps = np.flatnonzero(steps > _GAP_STEPS * (np.median(steps) if len(steps) else 0)) + 1
    return np.insert(x, gaps, np.nan), np.insert(y, gaps, np.nan)
