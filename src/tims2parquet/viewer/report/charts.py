"""The report's trends and overlaid TICs, and the ways to colour them."""

from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
from bokeh.models import ColumnDataSource, CustomJS, HoverTool, Range1d, TapTool

from tims2parquet.analysis.quality.calibrants import CALIBRANTS
from tims2parquet.analysis.quality.columns import FIGURES, Figure
from tims2parquet.viewer import style

Row = dict[str, Any]

_TRENDS = ["tic", "peak_count", "msms_rate", "precursor_intensity", "charge_2", "psm_count"]
_TRENDS += ["psm_error_ppm", "calibrant_error_ppm", *(c.mobility_column for c in CALIBRANTS)]
_TRENDS += ["target_area_ratio", "target_rt_shift", "target_error_ppm", "dropout_seconds"]
_TRENDS += ["pressure", "temperature"]
_OF_STANDARD = {
    "area": Figure("area", "{:.3g}", 2, True),
    "apex_rt": Figure("time", "{:.1f} s", 15),
    "mz_error_ppm": Figure("mass error", "{:+z.1f} ppm", 4),
}
_MOST_STANDARDS, _MOST_OVERLAYS = 8, 8
_OPEN_RUN = "const [row] = source.inspected.indices; openRun(source.data.number[row ?? -1])"


class Chart(NamedTuple):
    #: Of its plot in `Charts.plots`.
    key: str
    title: str


def method_name(row: Row) -> str:
    return PureWindowsPath(row["method"] or "").name or "Method not stated"


class Charts:
    """`rows` are in the order of acquisition, and `groups` have those of each method."""

    def __init__(
        self,
        rows: list[Row],
        groups: list[list[Row]],
        cells: dict[str, dict[str, str]],
        color_by: str | None,
    ) -> None:
        self._rows, self.plots = rows, dict[str, Any]()
        methods = {row["run"]: method_name(row) for row in rows}
        kinds = {row["run"]: row["acquisition"] for row in rows}
        columns = cells | {"(method)": methods, "(acquisition)": kinds}
        #: For each column, the colour of each value and of each run.
        self.colourings = {name: _colouring(rows, values) for name, values in columns.items()}
        telling = (
            name
            for name, colouring in self.colourings.items()
            if 1 < len(colouring["key"]) <= min(len(style.COLOURS), len(rows) - 1)
        )
        self.color_by = color_by or next(telling, "(acquisition)")
        times = [row["acquired_at"] for row in rows]
        self.by_time = None not in times and len(set(times)) > 1
        order = np.array(times, "datetime64[ms]") if self.by_time else np.arange(len(rows)) + 1
        self._source = self._source_of(rows, x=order)
        self._source.name = "trends"
        first, last = order[[0, -1]].astype(np.float64).tolist()
        margin = 0.04 * (last - first) or 1
        self._x_span = first - margin, last + margin
        self.trends = self._trends()
        self.standards = self._standards()
        self.overlays = self._overlays(groups)

    def _source_of(self, rows: list[Row], **columns: Any) -> ColumnDataSource:
        colours = self.colourings[self.color_by]["runs"]
        columns |= {name: [row[name] for row in rows] for name in ("run", "number")}
        # The page finds the sources by this tag when it changes their colours.
        return ColumnDataSource(
            columns | {"colour": [colours[row["number"]] for row in rows]}, tags=["runs"]
        )

    def _trends(self) -> list[Chart]:
        charts = []
        for name in _TRENDS:
            flag = "dropouts" if name == "dropout_seconds" else name
            flagged = [flag in row["flags"] for row in self._rows]
            charts += self._trend(name, FIGURES[name], [row[name] for row in self._rows], flagged)
        return charts

    def _standards(self) -> list[Chart]:
        charts = []
        keys = dict.fromkeys(key for row in self._rows for key in row["standards"])
        for number, key in enumerate(list(keys)[:_MOST_STANDARDS]):
            for column, figure in _OF_STANDARD.items():
                values = [row["standards"].get(key, {}).get(column) for row in self._rows]
                named = figure._replace(label=f"{key[0]}: {figure.label}")
                charts += self._trend(f"{column}_{number}", named, values, [False] * len(values))
        return charts

    def _trend(
        self, key: str, figure: Figure, values: list[Any], flagged: list[bool]
    ) -> list[Chart]:
        """One chart, or none if the figure says nothing about these runs."""
        known = np.array([value for value in values if value is not None], np.float64)
        if len(known) < 2 or not known.any():
            return []
        self._source.data[key] = np.array(values, np.float64)
        self._source.data[f"{key}_text"] = ["" if v is None else figure.spelled(v) for v in values]
        self._source.data[f"{key}_ring"] = np.array(flagged, np.float32)
        lower, upper = known.min(), known.max()
        is_wide = figure.is_amount and upper > 100 * known[known > 0].min()
        # An axis spans at least the tolerance, so that noise does not look like a trend.
        margin = max(0.12 * (upper - lower), figure.tolerance or 0.1)
        span = (0, 1.15 * upper) if figure.is_amount else (lower - margin, upper + margin)
        plot = self._plot(
            key,
            height=170,
            x_axis_type="datetime" if self.by_time else "linear",
            x_range=Range1d(*self._x_span),
            y_axis_type="log" if is_wide else "linear",
            y_range=Range1d(*((known[known > 0].min() / 3, upper * 3) if is_wide else span)),
        )
        plot.xaxis.ticker.desired_num_ticks, plot.yaxis.ticker.desired_num_ticks = 5, 4
        if not self.by_time:
            plot.xaxis.ticker.min_interval = 1
        if figure.is_amount:
            plot.yaxis.formatter = style.count_format()
        size, shared = 8 if len(values) < 100 else 5, {"x": "x", "y": key, "source": self._source}
        dots = plot.scatter(size=size, color="colour", line_color="white", **shared)
        ring = {"fill_color": None, "line_color": style.ALERT, "line_width": 2}
        plot.scatter(size=size + 8, line_alpha=f"{key}_ring", **ring, **shared)
        _pointing(plot, dots, f"@run: @{key}_text")
        unit = "" if "%" in figure.form else figure.form.partition("} ")[2]
        return [Chart(key, figure.label + f" ({unit})" * bool(unit))]

    def _overlays(self, groups: list[list[Row]]) -> list[Chart]:
        own = [group for group in groups if len(group) > 1][:_MOST_OVERLAYS]
        titled = [(method_name(group[0]), group) for group in own]
        others = [row for group in groups[len(own) :] for row in group]
        charts = []
        for number, (title, group) in enumerate(
            [
                *titled,
                (
                    "Several methods" if len(groups) > len(own) + 1 else method_name(groups[-1][0]),
                    others,
                ),
            ]
        ):
            # Flagged runs are drawn last, so that they lie on top.
            rows = sorted(
                (r for r in group if len(r["survey"].rt) > 1 and not r["about"]["maldi_spots"]),
                key=lambda r: bool(r["flags"]),
            )
            if not rows:
                continue
            # The currents of different methods have nothing to do with each other.
            is_scaled = group is others and len(rows) > 1
            tops = [row["survey"].tic.max() / 100 or 1 if is_scaled else 1 for row in rows]
            source = self._source_of(
                rows,
                rt=[np.float32(row["survey"].rt / 60) for row in rows],
                tic=[
                    np.float32(row["survey"].tic / top) for row, top in zip(rows, tops, strict=True)
                ],
            )
            plot = self._plot(f"overlay_{number}", "Retention time (min)", height=260)
            plot.yaxis.formatter, plot.y_range.start = style.count_format(), 0
            plot.x_range.range_padding = 0.01
            look = {"line_alpha": 0.75 if len(rows) < 30 else 0.3, "hover_line_color": style.INK}
            lines = plot.multi_line(
                "rt", "tic", source=source, line_color="colour", hover_line_alpha=1, **look
            )
            _pointing(plot, lines, "@run")
            count = f"{len(rows):,} run{'s' * (len(rows) > 1)}"
            charts.append(
                Chart(
                    f"overlay_{number}",
                    f"{title}, {count}" + ", each in percent of its maximum" * is_scaled,
                )
            )
        return charts

    def _plot(self, key: str, x_label: str = "", **options: Any) -> Any:
        options |= {"name": key, "sizing_mode": "stretch_width", "min_border_left": 48}
        self.plots[key] = style.plot(x_label, **options)
        return self.plots[key]


def _pointing(plot: Any, renderer: Any, tooltip: str) -> None:
    """Pointing at a run names it, and a click opens its section."""
    renderer.nonselection_glyph = renderer.selection_glyph = None
    opening = CustomJS(args={"source": renderer.data_source}, code=_OPEN_RUN)
    plot.add_tools(
        HoverTool(renderers=[renderer], tooltips=tooltip, limit=5),
        TapTool(renderers=[renderer], behavior="inspect", callback=opening),
    )


def _colouring(rows: list[Row], values: dict[str, str]) -> Row:
    key = {value: style.colour(k) for k, value in enumerate(sorted({*values.values()} - {None}))}
    runs = [key.get(values.get(row["run"], ""), style.UNKNOWN) for row in rows]
    return {"key": list(key.items()), "runs": runs}
