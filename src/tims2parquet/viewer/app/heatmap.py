"""The map of m/z by mobility, with its isolation windows and a mobilogram beside it."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from bokeh import events
from bokeh.models import ColorBar, ColumnDataSource, HoverTool, LogColorMapper, Range1d
from bokeh.palettes import Inferno256
from numpy.typing import NDArray

from tims2parquet.analysis.maps import isolations
from tims2parquet.core.arrays import arrow, numbers, viewed
from tims2parquet.core.schema import INVERSE_K0_UNIT
from tims2parquet.dataset import Dataset
from tims2parquet.errors import QueryError
from tims2parquet.viewer import style
from tims2parquet.viewer.app.frames import Frames
from tims2parquet.viewer.app.panel import Context, Panel, spelled_time
from tims2parquet.viewer.app.state import State

_COLUMNS, _ROWS = 640, 190
# Cells narrower than the digitizer's steps would show empty stripes.
_NARROWEST_PPM = 10
_MOST_WINDOWS = 1_500
# How far from a window a click may be, as a share of the axes.
_REACH = 0.012
_THINNEST = 0.004
_SIDES = ("mz_lower", "mz_upper", "mobility_lower", "mobility_upper")


class Map(NamedTuple):
    cells: pa.Table
    columns: int
    #: Rows of `isolations`, and what they were asked for.
    windows: pa.Table
    asked: object


class Heatmap(Panel):
    name = "heatmap"
    needs = ("run", "frame", "rt", "mz_range", "mobility_range")

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.plot = plot = style.plot("m/z", "Mobility", x_range=Range1d(), y_range=Range1d())
        plot.background_fill_color, plot.ygrid.visible = "#05040f", False
        self._image = _source("cells", "image", "x", "y", "dw", "dh")
        self._outlines = _source("windows", "xs", "ys")
        self._chosen = _source("chosen", "xs", "ys")
        self._profile = _source("mobilities", "intensity", "mobility")
        self._colours = LogColorMapper(palette=Inferno256[20:], nan_color="#05040f", low=1, high=10)
        image = plot.image(
            "image", "x", "y", "dw", "dh", source=self._image, color_mapper=self._colours
        )
        plot.multi_line("xs", "ys", source=self._outlines, line_color="#5fdcff", line_alpha=0.7)
        self._rings = _source("precursors", "x", "y")
        ring = {"size": 9, "fill_color": None, "line_color": "#5fdcff", "line_width": 1.5}
        plot.scatter("x", "y", source=self._rings, **ring)
        plot.multi_line("xs", "ys", source=self._chosen, line_color="white", line_width=2.5)
        self.add_zoom("both")
        plot.add_tools(HoverTool(renderers=[image], tooltips="m/z $x{0.000}, $y{0.000}"))
        plot.on_event(events.Tap, self._on_click)
        plot.on_event(events.RangesUpdate, self._on_zoom)

        self.side = side = style.plot("Intensity", y_range=plot.y_range, x_range=Range1d())
        side.yaxis.visible, side.xaxis.formatter = False, style.count_format()
        side.xaxis.ticker.desired_num_ticks = 2
        side.harea(
            0, "intensity", "mobility", source=self._profile, color=style.colour(0), alpha=0.15
        )
        side.line("intensity", "mobility", source=self._profile, color=style.colour(0))
        side.add_layout(colour_bar(self._colours), "right")

    def applies(self, frames: Frames) -> bool:
        return frames.run.row["mobility_unit"] is not None

    def load(self, dataset: Dataset, state: State, frames: Frames) -> Map:
        frame, columns, earlier = frames.row(state.frame), _COLUMNS, self.data
        if state.mz_range:
            lower, upper = state.mz_range
            columns = int(
                np.clip((upper - lower) / max(upper, 1) * 1e6 / _NARROWEST_PPM, 4, _COLUMNS)
            )
        level = frame["ms_level"]
        try:
            cells = dataset.heatmap(
                state.run,
                frame=None if state.rt else state.frame,
                rt=state.rt,
                mz_range=state.mz_range,
                mobility=state.mobility_range,
                ms_level=level,
                bins=(columns, _ROWS),
            )
        except QueryError as error:
            raise QueryError(f"{error} Reset the zoom, or click the chromatogram.") from None
        times = cells["rt_lower"][0].as_py(), cells["rt_upper"][0].as_py()
        asked = frames, times, level
        if earlier and earlier.asked == asked:
            return Map(cells, columns, earlier.windows, asked)
        return Map(cells, columns, isolations(dataset.queries(state.run), times, level), asked)

    def draw(self) -> None:
        cells, columns = self.data.cells, self.data.columns
        (first,), (last,) = cells[:1].to_pylist(), cells[-1:].to_pylist()
        grid = viewed(cells["intensity"]).reshape(-1, columns)
        left, right = first["mz_lower"], last["mz_upper"]
        bottom, top = first["mobility_lower"], last["mobility_upper"]
        # Scans are not evenly spaced in mobility, and an image's rows are.
        middles = np.linspace(bottom, top, 2 * max(3 * len(grid) // 2, 64) + 1)[1::2]
        rows = np.searchsorted(viewed(cells["mobility_upper"])[::columns], middles)
        lit = grid[grid > 0] if grid.any() else np.ones(1)
        low, high = np.quantile(lit, [0.02, 0.9998]).tolist()
        self._colours.update(low=low, high=max(high, 10 * low))
        image = np.where(grid > 0, grid, np.nan).astype(np.float32)[rows]
        place = {"x": [left], "y": [bottom], "dw": [right - left], "dh": [top - bottom]}
        self._image.data = {"image": [image], **place}
        sums = grid.sum(axis=1)
        self._profile.data = {
            "intensity": sums,
            "mobility": viewed(cells["mobility"])[::columns].copy(),
        }
        self.side.x_range.end = 1.05 * sums.max() or 1
        self.set_axis("x", self.state.mz_range or (left, right))
        self.set_axis("y", self.state.mobility_range or (bottom, top))
        is_tims = first["mobility_unit"] == INVERSE_K0_UNIT
        self.plot.yaxis.axis_label = "1/K0 (V·s/cm²)" if is_tims else "Drift time (ms)"
        when = f"frame {first['first_frame']} at {spelled_time(first['rt_lower'])}"
        if first["frames"] > 1:
            when = "{frames:,} frames from {rt_lower:.1f} to {rt_upper:.1f} s".format(**first)
        self._caption = f"MS{first['ms_level']}, {when}"
        self._draw_windows()

    def follow(self, before: State) -> None:
        if (before.windows, before.spectrum) != (self.state.windows, self.state.spectrum):
            self._draw_windows()

    def table(self) -> pa.Table:
        return self.data.cells.select(["mz", "mobility", "intensity"])

    def mobilogram(self) -> pa.Table:
        return pa.table(
            {name: arrow(self._profile.data[name]) for name in ("mobility", "intensity")}
        )

    def _distances(self, x: Any, y: Any) -> NDArray[np.float64]:
        """From each window to a box of (lower, upper) in each axis, as a share of the axes."""
        left, right, bottom, top = (numbers(self.data.windows[s], np.float64) for s in _SIDES)
        across = np.maximum(left - x[1], x[0] - right) / np.ptp(_ends(self.plot.x_range))
        along = np.maximum(bottom - y[1], y[0] - top) / np.ptp(_ends(self.plot.y_range))
        return np.maximum(across, along)

    def _draw_windows(self) -> None:
        windows, caption = self.data.windows, self._caption
        numbered = viewed(windows["outline"])
        is_seen = self._distances(_ends(self.plot.x_range), _ends(self.plot.y_range)) <= 0
        shown = np.unique(numbered[is_seen & self.state.windows])
        if len(shown) > _MOST_WINDOWS:
            shown, caption = shown[:0], f"{caption}. Zoom in to see its {len(shown):,} windows"
        self._is_clickable = len(shown) > 0
        is_chosen = numbers(windows["spectrum"], np.int64, null=-1) == self.state.spectrum
        # A window of a few m/z is thinner than its outline, until the map is zoomed.
        left, right, bottom, top = (numbers(windows[side], np.float64) for side in _SIDES)
        is_thin = right - left < _THINNEST * np.ptp(_ends(self.plot.x_range))
        is_ringed = is_thin & np.isin(numbered, shown) & (np.bincount(numbered)[numbered] == 1)
        self._rings.data = {"x": (left + right)[is_ringed] / 2, "y": (bottom + top)[is_ringed] / 2}
        self._outlines.data = _outlines(windows, np.setdiff1d(shown, numbered[is_ringed]))
        self._chosen.data = _outlines(windows, np.unique(numbered[is_chosen]))
        self.report(caption=caption)

    def _on_click(self, event: Any) -> None:
        if not self.data or event.x is None:
            return
        spectrum = None
        if self._is_clickable:
            distances = self._distances((event.x, event.x), (event.y, event.y))
            if distances.min() <= _REACH:
                spectrum = self.data.windows["spectrum"][distances.argmin()].as_py()
        self.change(spectrum=spectrum)

    def _on_zoom(self, event: Any) -> None:
        self.change(
            mz_range=self.zoomed("x", event.x0, event.x1),
            mobility_range=self.zoomed("y", event.y0, event.y1),
        )


def colour_bar(colours: Any) -> ColorBar:
    return ColorBar(
        color_mapper=colours,
        width=9,
        padding=4,
        formatter=style.count_format(),
        major_label_text_font=style.FONT,
        major_label_text_color=style.MUTED,
        major_tick_line_color=None,
    )


def _source(name: str, *columns: str) -> ColumnDataSource:
    return ColumnDataSource({column: [] for column in columns}, name=name)


def _ends(axis: Any) -> tuple[float, float]:
    return axis.start, axis.end


def _outlines(windows: pa.Table, wanted: NDArray[Any]) -> dict[str, Any]:
    """Each goes down the left sides of its boxes and back up their right sides."""
    numbered = viewed(windows["outline"])
    left, right, bottom, top = (numbers(windows[side], np.float64) for side in _SIDES)
    xs, ys = [], []
    for begin, end in np.searchsorted(numbered, np.column_stack([wanted, wanted + 1])):
        own = slice(begin, end)
        x, y = np.repeat([left[own], right[own]], 2, 1), np.ravel([top[own], bottom[own]], "F")
        xs.append(np.concatenate([x[0], x[1, ::-1], x[0, :1]]).tolist())
        ys.append(np.concatenate([y, y[::-1], y[:1]]).tolist())
    return {"xs": xs, "ys": ys}
