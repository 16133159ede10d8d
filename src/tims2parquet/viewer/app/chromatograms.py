"""Chromatograms across the chosen runs. A click picks a frame, and a drag a range of time."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from bokeh import events
from bokeh.models import BoxAnnotation, BoxSelectTool, ColumnDataSource, HoverTool, Range1d, Span

from tims2parquet.core.arrays import arrow, scalar, viewed
from tims2parquet.core.schema import TARGETED_SCAN_TYPES
from tims2parquet.core.traces import GAP_STEPS, POINT_SCAN_TYPE
from tims2parquet.dataset import Dataset
from tims2parquet.errors import QueryError
from tims2parquet.viewer import style
from tims2parquet.viewer.app.frames import Frames, transitions
from tims2parquet.viewer.app.lines import Line, split_lines
from tims2parquet.viewer.app.panel import Context, Panel
from tims2parquet.viewer.app.state import State
from tims2parquet.viewer.thinning import extremes

# All lines together get this many bins, and each between the other two numbers.
_BINS, _LEAST_BINS, _MOST_BINS = 12_000, 100, 1_200
_RUNS_A_QUERY = 24
_MOST_IN_KEY, _MOST_DOTTED = 24, 12


class Traces(NamedTuple):
    title: str
    rows: pa.Table
    lines: list[Line]


class Chromatograms(Panel):
    name = "chromatograms"
    needs = ("runs", "trace", "mz", "precursor", "ppm")

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._unit = 1
        self.plot = plot = style.plot(
            "Retention time (s)", "Intensity", x_range=Range1d(), y_range=Range1d()
        )
        plot.yaxis.formatter = style.count_format()
        empty: dict[str, Any] = {
            name: [] for name in ("rt", "intensity", "colour", "label", "width")
        }
        self._lines = ColumnDataSource(empty, name="lines")
        self._dots = ColumnDataSource(dict(empty))
        lines = plot.multi_line(
            "rt", "intensity", source=self._lines, line_color="colour", line_width="width"
        )
        plot.scatter("rt", "intensity", source=self._dots, color="colour", size=5)
        self._mark = Span(dimension="height", line_color=style.INK, line_dash="dashed", location=0)
        self._band = BoxAnnotation(fill_color=style.colour(0), fill_alpha=0.12, visible=False)
        plot.center += [self._mark, self._band]
        self.add_zoom("width", by_dragging=False)
        plot.add_tools(
            drag := BoxSelectTool(dimensions="width", renderers=[]),
            HoverTool(renderers=[lines], tooltips="@label", limit=3),
        )
        plot.toolbar.active_drag = drag
        plot.on_event(events.Tap, self._on_click)
        plot.on_event(events.SelectionGeometry, self._on_drag)
        plot.on_event(events.RangesUpdate, self._on_zoom)

    def applies(self, frames: Frames) -> bool:
        return not frames.run.row["maldi_spots"]

    def load(self, dataset: Dataset, state: State, frames: Frames) -> Traces:
        if not (runs := list(state.runs)):
            raise QueryError("Tick one or more runs in the table.")
        if state.trace == "xic":
            if not (ions := state.ions()):
                raise QueryError(
                    "Type one or more m/z on the left, or click a peak of the spectrum."
                )
            precursor = state.number("precursor")
            rows = _extracted(dataset, runs, ions, state.number("ppm"), precursor)
            title = "Fragment chromatograms" if precursor else "Extracted ion chromatograms"
        elif state.trace == "transitions":
            rows, title = _transitions(dataset, runs), "Transitions and channels"
        else:
            rows = _recorded(getattr(dataset, state.trace), runs)
            title = "Total ion current" if state.trace == "tic" else "Base peak intensity"
            title += ", as the instrument recorded it"
        if not (lines := split_lines(rows)):
            raise QueryError(
                "No frame of the ticked runs measured this. Check the m/z, and give a precursor "
                "only for a fragment that MS/MS scans would show."
            )
        if absent := len({*runs} - {line.keys["run"] for line in lines}):
            title += f" ({absent:,} of the runs did not measure this)"
        return Traces(title, rows, lines)

    def draw(self) -> None:
        lines: list[Line] = self.data.lines
        is_long = max(line.rt[-1] for line in lines) > style.LONGEST_IN_SECONDS
        self._unit, unit = (60, "min") if is_long else (1, "s")
        self.plot.xaxis.axis_label = f"Retention time ({unit})"
        self._draw_lines()
        self._draw_marks()
        key = [(line.label, style.colour(k)) for k, line in enumerate(lines[:_MOST_IN_KEY])]
        if more := len(lines) - len(key):
            key.append((f"and {more:,} more: point at a line to name it", "transparent"))
        self.report(caption=self.data.title, key=key)

    def follow(self, before: State) -> None:
        if (before.time_range, before.run) != (self.state.time_range, self.state.run):
            self._draw_lines()
        self._draw_marks()

    def table(self) -> pa.Table:
        (lower, upper), times = self._span(), viewed(self.data.rows["rt"])
        return self.data.rows.filter(arrow((times >= lower) & (times <= upper)))

    def _span(self) -> tuple[float, float]:
        first = min(line.rt[0] for line in self.data.lines)
        last = max(line.rt[-1] for line in self.data.lines)
        margin = 0.005 * (last - first) or 1
        return self.state.time_range or (first - margin, last + margin)

    def _draw_lines(self) -> None:
        span, lines = self._span(), self.data.lines
        bins = int(np.clip(_BINS // len(lines), _LEAST_BINS, _MOST_BINS))
        drawn, dots, highest = [], [], 0.0
        for number, line in enumerate(lines):
            begin, end = np.searchsorted(line.rt, span)
            highest = line.intensity[begin:end].max(initial=highest)
            rt, intensity = (
                axis[max(begin - 1, 0) : end + 1] for axis in (line.rt, line.intensity)
            )
            is_points = line.keys["scan_type"] == POINT_SCAN_TYPE
            if is_points or len(line.rt) <= _MOST_DOTTED:
                points = zip(rt / self._unit, intensity, strict=True)
                dots += [(x, y, style.colour(number), "", 0) for x, y in points]
            rt, intensity = _thinned(rt[: 0 if is_points else None], intensity, bins)
            width = 1.6 if line.keys["run"] == self.state.run else 1
            drawn.append((rt / self._unit, intensity, style.colour(number), line.label, width))
        for source, rows in ((self._lines, drawn), (self._dots, dots)):
            source.data = {name: [row[k] for row in rows] for k, name in enumerate(source.data)}
        self.set_axis("x", span, self._unit)
        self.set_axis("y", (0, 1.06 * highest or 1))

    def _draw_marks(self) -> None:
        state = self.state
        self._mark.visible = state.rt is None and state.frame in self.frames
        self._band.visible = state.rt is not None
        if state.rt:
            self._band.update(left=state.rt[0] / self._unit, right=state.rt[1] / self._unit)
        elif state.frame in self.frames:
            self._mark.location = self.frames.row(state.frame)["rt"] / self._unit

    def _pick(self, time: float, height: float | None, rt: tuple[float, float] | None) -> None:
        """Show the nearest point. Another run's line must be clearly nearer than the shown
        run's."""
        width, top = np.ptp(self._span()), self.plot.y_range.end
        choices = []
        for line in self.data.lines:
            k = int(np.abs(line.rt - time).argmin())
            distance = 5 * abs(line.rt[k] - time) / width
            distance += 0 if height is None else abs(line.intensity[k] - height) / top
            choices.append((distance + 0.03 * (line.keys["run"] != self.state.run), line, k))
        _, line, k = min(choices, key=lambda choice: choice[0])
        self.change(run=line.keys["run"], frame=int(line.frame[k]), rt=rt)

    def _on_click(self, event: Any) -> None:
        if self.data and event.x is not None:
            self._pick(event.x * self._unit, event.y, None)

    def _on_drag(self, event: Any) -> None:
        if self.data and event.final:
            lower, upper = sorted(round(event.geometry[x] * self._unit, 3) for x in ("x0", "x1"))
            self._pick((lower + upper) / 2, None, (lower, upper) if lower < upper else None)

    def _on_zoom(self, event: Any) -> None:
        self.change(time_range=self.zoomed("x", event.x0, event.x1, self._unit))


def _extracted(
    dataset: Dataset, runs: list[str], ions: list[float], ppm: float | None, precursor: float | None
) -> pa.Table:
    if len(ions) > 1:
        return dataset.xic(ions, ppm, precursor=precursor, runs=runs)
    # A single m/z is quicker by itself, but can then be overtaken only between two calls.
    parts = (runs[k : k + _RUNS_A_QUERY] for k in range(0, len(runs), _RUNS_A_QUERY))
    rows = pa.concat_tables(
        dataset.xic(ions[0], ppm, precursor=precursor, runs=own) for own in parts
    )
    for name, value in (("precursor_mz", precursor), ("mz", ions[0])):
        if value and name not in rows.column_names:
            rows = rows.append_column(name, pa.repeat(scalar(value), len(rows)))
    return rows


def _recorded(overview: Any, runs: list[str]) -> pa.Table:
    """The instrument's totals read no peaks. A run whose MS1 frames are all lost shows its MS2."""
    rows = overview(runs=runs, instrument=True)
    if absent := {*runs} - {*rows["run"].unique().to_pylist()}:
        rows = pa.concat_tables([rows, overview(runs=absent, instrument=True, ms_level=2)])
    if not len(rows := rows.filter(rows["intensity"].is_valid())):
        raise QueryError(
            "The ticked runs have no readable frame with this value. Tick another run."
        )
    return rows


def _transitions(dataset: Dataset, runs: list[str]) -> pa.Table:
    words = ("MRM", "SIM", "ICP")
    stored = dataset.queries(runs).snapshot.runs.values()
    targeted = [run.name for run in stored if any(word in run.row["acquisition"] for word in words)]
    if not targeted or not len(targets := transitions(dataset, targeted)):
        raise QueryError("None of the ticked runs has MRM, SIM or ICP-MS scans. Choose TIC or m/z.")
    rows = dataset.xic(targets=targets, runs=targeted)
    return rows.filter(arrow(np.isin(rows["scan_type"].to_pylist(), TARGETED_SCAN_TYPES)))


def _thinned(rt: Any, intensity: Any, bins: int) -> tuple[Any, Any]:
    """With a break in the line wherever nothing was measured for a while."""
    kept, steps = extremes(rt, intensity, bins), np.diff(rt)
    pauses = np.flatnonzero(steps > GAP_STEPS * np.median(steps)) if len(steps) else kept[:0]
    breaks = np.searchsorted(kept, pauses, "right")
    return np.insert(rt[kept], breaks, np.nan), np.insert(intensity[kept], breaks, np.nan)
