"""The ion image of a MALDI run. A click picks a pixel."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from bokeh import events
from bokeh.models import ColumnDataSource, HoverTool, LinearColorMapper, PanTool, ScaleBar
from bokeh.palettes import Viridis256
from numpy.typing import NDArray

from tims2parquet.core.arrays import arrow, numbers, positions_in, viewed
from tims2parquet.dataset import Dataset
from tims2parquet.errors import QueryError
from tims2parquet.viewer import style
from tims2parquet.viewer.app.frames import Frames
from tims2parquet.viewer.app.heatmap import colour_bar
from tims2parquet.viewer.app.panel import Context, Panel
from tims2parquet.viewer.app.state import State

_MOST_PIXELS = 25 * 10**6
# A few hot pixels would otherwise leave the rest of an image dark.
_BRIGHTEST_QUANTILE = 0.995


class Picture(NamedTuple):
    title: str
    rows: pa.Table
    #: Of each row: in µm if `has_scale`, and otherwise in pixels.
    x: NDArray[np.float64]
    y: NDArray[np.float64]
    has_scale: bool
    #: The image and the size of its pixels. The spots of a plate have neither.
    raster: NDArray[np.float32] | None = None
    pitch: tuple[float, float] = (0, 0)


class IonImage(Panel):
    name = "image"
    needs = ("run", "mz", "precursor", "ppm", "normalise")

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._totals: tuple[Frames, pa.Table] | None = None
        self.plot = plot = style.plot(match_aspect=True)
        plot.axis.visible = plot.grid.visible = False
        plot.x_range.range_padding = plot.y_range.range_padding = 0.12
        self._colours = LinearColorMapper(palette=Viridis256, nan_color="#00000000", low=0, high=1)
        self._image = ColumnDataSource(
            {k: [] for k in ("image", "x", "y", "dw", "dh")}, name="pixels"
        )
        self._spots = ColumnDataSource({"x": [], "y": [], "image": []})
        self._mark = ColumnDataSource({"x": [0], "y": [0]})
        image = plot.image(
            "image", "x", "y", "dw", "dh", source=self._image, color_mapper=self._colours
        )
        colour = {"field": "image", "transform": self._colours}
        spots = plot.scatter("x", "y", source=self._spots, size=16, color=colour)
        ring = {"size": 14, "fill_color": None, "line_color": "#ff3b5c", "line_width": 2.5}
        plot.scatter("x", "y", source=self._mark, **ring)
        self._scale = ScaleBar(
            range=plot.x_range, unit="µm", location="bottom_left", bar_length=0.2, name="scale"
        )
        self._scale.update(
            label_text_font=style.FONT,
            border_line_color=None,
            background_fill_alpha=0.7,
            margin=0,
            padding=4,
        )
        plot.add_layout(self._scale)
        plot.add_layout(colour_bar(self._colours), "right")
        self.add_zoom("both", by_dragging=False)
        plot.add_tools(PanTool(), HoverTool(renderers=[image, spots], tooltips="@image"))
        plot.on_event(events.Tap, self._on_click)

    def applies(self, frames: Frames) -> bool:
        return bool(frames.run.row["maldi_spots"])

    def load(self, dataset: Dataset, state: State, frames: Frames) -> Picture:
        own = frames.row(state.frame)
        options = {"runs": state.run, "polarity": own["polarity"]}
        if len(ions := state.ions()) > 1:
            raise QueryError("An image shows one m/z. Type just one.")
        if ions:
            precursor, ppm = state.number("precursor"), state.number("ppm")
            level = 2 if precursor else own["ms_level"]
            rows = dataset.ion_image(ions[0], ppm, precursor=precursor, ms_level=level, **options)
            title = f"m/z {ions[0]:.10g}"
        else:
            rows = dataset.tic(instrument=True, **options)
            title = "Total ion current"
        if not len(rows):
            raise QueryError("No pixel measured this. Check the m/z and the precursor.")
        ids, intensity = viewed(rows["frame"]), numbers(rows["intensity"], np.float64)
        if state.normalise and ions:
            intensity, title = (
                intensity / self._tic(dataset, frames, ids),
                f"{title}, divided by TIC",
            )
        places = frames.table.take(arrow(positions_in(frames.ids, ids)))
        rows = places.select(["frame", "x", "y", "spot", "stage_x", "stage_y"])
        return _placed(title, rows.append_column("intensity", arrow(intensity)))

    def _tic(self, dataset: Dataset, frames: Frames, ids: NDArray[Any]) -> NDArray[np.float64]:
        """The sum of each frame's points. That reads the whole run, so it is kept."""
        if (known := self._totals) is None or known[0] is not frames:
            levels = frames.table["ms_level"].unique().to_pylist()
            parts = [dataset.tic(runs=frames.run.name, ms_level=level) for level in levels]
            self._totals = known = frames, pa.concat_tables(parts)
        totals = viewed(known[1]["intensity"])[positions_in(viewed(known[1]["frame"]), ids)]
        return np.where(totals > 0, totals, np.inf)

    def draw(self) -> None:
        picture: Picture = self.data
        x, y, values = picture.x, picture.y, numbers(picture.rows["intensity"], np.float64)
        lit = values[values > 0] if values.any() else np.ones(1)
        self._colours.high = float(np.quantile(lit, _BRIGHTEST_QUANTILE, method="higher"))
        if picture.raster is None:
            self._image.data = {name: [] for name in self._image.data}
            self._spots.data = {"x": x, "y": y, "image": values}
        else:
            (width, height), (rows, columns) = picture.pitch, picture.raster.shape
            corner = {"x": [x.min() - width / 2], "y": [y.min() - height / 2]}
            size = {"dw": [columns * width], "dh": [rows * height]}
            self._image.data = {"image": [picture.raster], **corner, **size}
            self._spots.data = {name: [] for name in self._spots.data}
        self._scale.visible = picture.has_scale
        self.follow(self.state)
        self.report(caption=picture.title, run=self.state.run)

    def follow(self, before: State) -> None:
        is_shown = viewed(self.data.rows["frame"]) == self.state.frame
        self._mark.data = {"x": self.data.x[is_shown], "y": self.data.y[is_shown]}

    def table(self) -> pa.Table:
        return self.data.rows

    def _on_click(self, event: Any) -> None:
        if self.data and event.x is not None:
            nearest = np.hypot(self.data.x - event.x, self.data.y - event.y).argmin()
            self.change(frame=self.data.rows["frame"][nearest].as_py(), rt=None)


def _placed(title: str, rows: pa.Table) -> Picture:
    stage = [numbers(rows[name], np.float64, null=np.nan) for name in ("stage_x", "stage_y")]
    if rows["x"].null_count:
        return Picture(title, rows, stage[0], stage[1], len(rows) > 1)
    # Pixels are numbered from the top, and a plot's axis runs upwards.
    x, y = numbers(rows["x"], np.int64), -numbers(rows["y"], np.int64)
    x, y = x - x.min(), y - y.min()
    if (x.max() + 1) * (y.max() + 1) > _MOST_PIXELS:
        raise QueryError("These positions are too far apart for one image. Use ion_image in SQL.")
    raster = np.full((y.max() + 1, x.max() + 1), np.nan, np.float32)
    raster[y, x] = 0
    np.add.at(raster, (y, x), viewed(rows["intensity"]))
    steps = [
        abs(float(np.polyfit(index, position, 1)[0]))
        for index, position in zip((x, y), stage, strict=True)
        if index.any() and np.ptp(position) > 0
    ]
    width, height = (steps[0], steps[-1]) if steps else (1.0, 1.0)
    return Picture(title, rows, x * width, y * height, bool(steps), raster, (width, height))
