"""Drawing many lines so that each can be told from the others."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tims2parquet.core import traces
from tims2parquet.core.extras import import_extra
from tims2parquet.plots import figures
from tims2parquet.plots.lines import Line, distinguishing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_COLOURS = 20
_MOST_PANELS = 48
#: A panel has room for a legend of this many lines.
_MOST_IN_PANEL = 8
_MOST_MARKED_POINTS = 15
_MOST_ROW_LABELS = 40
_STACK_COLUMNS = 800


@dataclass(frozen=True)
class Picture:
    lines: list[Line]
    title: str
    x_label: str
    #: What divides x to give the axis's unit.
    x_unit: float = 1.0
    #: The name of a sample sheet's column, and each run's value in it.
    color_by: str | None = None
    groups: dict[str, str] | None = None

    def legend_label(self, line: Line, keys: list[str]) -> str:
        if self.groups is None:
            return line.label(keys)
        group = self.groups.get(line.keys["run"], "not annotated")
        return Line(line.keys | {"run": group}, line.x, line.y).label([*keys, "run"])


def draw(picture: Picture, ax: "Axes | None") -> "Figure":
    """One overlay if its colours can be told apart; else a panel for each target, run or line;
    and where those would be too many, or on the caller's axes, a row of colour for each line."""
    lines = picture.lines
    keys = distinguishing(lines)
    shared = [
        key
        for key in ("name", "run", "polarity", "representation")
        if len({line.keys.get(key) for line in lines}) == 1
    ]
    title = picture.title + (f" ({common})" if (common := lines[0].label(shared)) else "")
    # The transitions of several precursors elute far apart, and are best seen in a panel each.
    precursors = {line.keys.get("precursor_mz") for line in lines}
    if (
        ax is None
        and 1 < len(precursors) <= _MOST_PANELS
        and _MOST_IN_PANEL < len(lines) >= 2 * len(precursors)
    ):
        panels = _grouped(lines, ["precursor_mz"])
        if max(map(len, panels.values())) <= _MOST_IN_PANEL:
            return _small_multiples(picture, panels, keys, title)
    if _label_count(picture, lines, keys) <= _MOST_COLOURS:
        ax = figures.axes(ax)
        handles = _overlay(ax, picture, lines, keys, _palette(picture, lines, keys))
        if len(handles) > 1 or picture.groups is not None:
            _legend(ax.legend, picture, handles, loc="upper left", bbox_to_anchor=(1, 1))
        return figures.finished(ax, title, picture.x_label, figures.INTENSITY_LABEL)
    if ax is None:
        groupings = [(_grouped(lines, keys[:n]), keys[n:]) for n in range(1, len(keys) + 1)]
        fitting = [each for each in groupings if 1 < len(each[0]) <= _MOST_PANELS]
        labelled = [
            each for each in fitting if _label_count(picture, lines, each[1]) <= _MOST_COLOURS
        ]
        if labelled or (fitting and len(lines) <= _MOST_IN_PANEL * len(fitting[-1][0])):
            return _small_multiples(picture, *(labelled or fitting[-1:])[0], title)
    return _stack(figures.axes(ax, height=7), picture, keys, title)


def _grouped(lines: list[Line], keys: list[str]) -> dict[str, list[Line]]:
    panels = defaultdict(list)
    for line in lines:
        panels[line.label(keys) or "MS1"].append(line)
    return panels


def _label_count(picture: Picture, lines: list[Line], keys: list[str]) -> int:
    return len({picture.legend_label(line, keys) for line in lines})


def _palette(picture: Picture, lines: list[Line], keys: list[str]) -> dict[str, Any]:
    paired = import_extra("matplotlib", "plot").colormaps["tab20"].colors
    labels = list(dict.fromkeys(picture.legend_label(line, keys) for line in lines))
    return dict(zip(labels, [*paired[::2], *paired[1::2]], strict=False))


def _legend(
    make: Callable[..., Any], picture: Picture, handles: dict[str, Any], **place: Any
) -> None:
    title = picture.color_by and figures.as_typed(picture.color_by)
    labels = [figures.as_typed(label) for label in handles]
    make(
        list(handles.values()),
        labels,
        title=title,
        frameon=False,
        **({"fontsize": "small"} | place),
    )


def _overlay(
    ax: "Axes", picture: Picture, lines: list[Line], keys: list[str], palette: dict[str, Any]
) -> dict[str, Any]:
    handles = {}
    for line in lines:
        label, steps = picture.legend_label(line, keys), np.diff(line.x)
        gaps = (
            np.flatnonzero(steps > traces.GAP_STEPS * (np.median(steps) if len(steps) else 0)) + 1
        )
        x, y = np.insert(line.x, gaps, np.nan), np.insert(line.y, gaps, np.nan)
        is_drawn = np.isfinite(np.concatenate([[np.nan], y, [np.nan]]))
        is_points = (
            line.keys.get("scan_type") == traces.POINT_SCAN_TYPE and "precursor_mz" in line.keys
        )
        is_marked = ~(is_drawn[:-2] | is_drawn[2:]) | (len(x) <= _MOST_MARKED_POINTS) | is_points
        (handles[label],) = ax.plot(
            x / picture.x_unit,
            y,
            color=palette[label],
            linestyle="none" if is_points else "-",
            linewidth=1.2 if len(lines) <= _MOST_COLOURS else 0.7,
            marker="." if is_marked.any() else "",
            markevery=is_marked,
            # Markers at zero lie on the axis, and would be cut in half.
            clip_on=False,
        )
        for peak in line.peaks:
            ends = [peak["peak_start"], peak["peak_end"]]
            times = np.union1d(line.x[(line.x > ends[0]) & (line.x < ends[1])], ends)
            baseline = np.interp(times, ends, [peak["baseline_start"], peak["baseline_end"]])
            top = np.interp(times, line.x, line.y)
            ax.fill_between(
                times / picture.x_unit, baseline, top, color=palette[label], alpha=0.25, linewidth=0
            )
    ax.margins(x=0.01)
    figures.style_intensity_axis(ax)
    return handles


def _small_multiples(
    picture: Picture, panels: dict[str, list[Line]], keys: list[str], title: str
) -> "Figure":
    across = min(len(panels), 3 if len(panels) <= 9 else 4 if len(panels) <= 24 else 6)
    down = -(-len(panels) // across)
    shares_legend = _label_count(picture, picture.lines, keys) <= (
        _MOST_IN_PANEL if picture.lines[0].keys.get("precursor_mz") else _MOST_COLOURS
    )
    figure = figures.new_figure(3.1 * across + 1.5 * (shares_legend and bool(keys)), 2 * down + 0.9)
    palette, handles = _palette(picture, picture.lines, keys), dict[str, Any]()
    for place, (label, lines) in enumerate(panels.items(), 1):
        ax = figure.add_subplot(down, across, place)
        if shares_legend:
            handles |= _overlay(ax, picture, lines, keys, palette)
        elif len(lines) > _MOST_IN_PANEL:
            alike = dict.fromkeys((picture.legend_label(line, []) for line in lines), "tab:blue")
            _overlay(ax, picture, lines, [], alike)
            label += f": {len(lines):,} traces"
        else:
            differing = distinguishing(lines)
            drawn = _overlay(ax, picture, lines, differing, _palette(picture, lines, differing))
            if len(drawn) > 1:
                _legend(ax.legend, picture, drawn, loc="best", fontsize="x-small", handlelength=1)
        ax.set_title(figures.as_typed(label), loc="left", fontsize="small")
        ax.tick_params(labelsize="small")
        ax.locator_params(nbins=4)
    if len(handles) > 1:
        _legend(figure.legend, picture, handles, loc="outside right center")
    figure.suptitle(figures.as_typed(title), x=0.01, ha="left", fontsize="medium")
    figure.supxlabel(picture.x_label, fontsize="medium")
    figure.supylabel(figures.INTENSITY_LABEL, fontsize="medium")
    return figure


def _stack(ax: "Axes", picture: Picture, keys: list[str], title: str) -> "Figure":
    """Each line is a row of an image, labelled at its side."""
    lines = picture.lines
    if picture.groups is not None:
        lines = sorted(lines, key=lambda line: picture.legend_label(line, []))
    lower, upper = min(line.x[0] for line in lines), max(line.x[-1] for line in lines)
    edges = np.linspace(lower, max(upper, lower + 1e-6), _STACK_COLUMNS + 1)
    image = np.empty((len(lines), _STACK_COLUMNS), np.float32)
    for row, line in zip(image, lines, strict=True):
        row[:] = np.interp((edges[1:] + edges[:-1]) / 2, line.x, line.y, np.nan, np.nan)
        # Where a column has several points it shows the highest, so that no narrow peak is lost.
        np.fmax.at(
            row, (np.searchsorted(edges, line.x, "right") - 1).clip(0, _STACK_COLUMNS - 1), line.y
        )
    scale = import_extra("matplotlib.colors", "plot").PowerNorm(0.5, 0, max(np.nanmax(image), 1))
    extent = edges[0] / picture.x_unit, edges[-1] / picture.x_unit, len(lines) - 0.5, -0.5
    shown = ax.imshow(
        image,
        norm=scale,
        aspect="auto",
        extent=extent,
        interpolation="nearest" if len(lines) < 800 else "auto",
    )
    rows = range(0, len(lines), -(-len(lines) // _MOST_ROW_LABELS))
    labels = [lines[k].label(keys) for k in rows]
    if picture.groups is not None:
        labels = [
            f"{picture.legend_label(lines[k], [])}: {label}"
            for k, label in zip(rows, labels, strict=True)
        ]
    ax.set_yticks(rows, list(map(figures.as_typed, labels)), fontsize="x-small")
    ax.figure.colorbar(
        shown, ax=ax, label=figures.INTENSITY_LABEL, pad=0.02, format=figures.count_format()
    )
    return figures.finished(ax, f"{title}, {len(lines):,} traces", picture.x_label, "")
