"""The spectrum of a frame, of a range of time, of a precursor, or of a pasted token."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from bokeh import events
from bokeh.models import ColumnDataSource, HoverTool, Range1d
from numpy.typing import NDArray

from tims2parquet.core.arrays import arrow
from tims2parquet.dataset import Dataset
from tims2parquet.errors import QueryError, Tims2ParquetError
from tims2parquet.viewer import style
from tims2parquet.viewer.app.frames import Frames
from tims2parquet.viewer.app.panel import Context, Panel, spelled_time
from tims2parquet.viewer.app.state import State
from tims2parquet.viewer.thinning import extremes

_ION_COLUMNS = ("mz", "intensity", "ion", "error_ppm", "colour")
_BINS, _MOST_LABELS = 1_500, 12
# As shares of the m/z axis: the room of a label, and how far from a peak a click may be.
_LABEL_WIDTH, _REACH = 0.075, 0.006
_STICKS, _UNEXPLAINED = "#34465e", "#a9b2be"
_SERIES = {"b": style.colour(0), "y": style.ALERT}


class Shown(NamedTuple):
    title: str
    mz: NDArray[np.float64]
    intensity: NDArray[np.float64]
    #: The dataset's `Spectrum`, unless a token is shown.
    spectrum: Any = None
    #: Whether the points sample a curve, with zeros between its peaks.
    is_curve: bool = False
    #: The rows of `Spectrum.annotate` that have an ion, if the peptide is known.
    ions: pa.Table | None = None


class SpectrumPanel(Panel):
    name = "spectrum"
    needs = ("run", "frame", "rt", "spectrum", "peptide", "token", "centroid")

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.plot = plot = style.plot("m/z", "Intensity", x_range=Range1d(), y_range=Range1d())
        plot.yaxis.formatter = style.count_format()
        self._sticks = ColumnDataSource({"mz": [], "intensity": []}, name="peaks")
        self._curve = ColumnDataSource({"mz": [], "intensity": []})
        self._labels = ColumnDataSource({"mz": [], "intensity": [], "text": []})
        self._drawn = plot.segment(
            "mz", 0, "mz", "intensity", source=self._sticks, color=_STICKS, line_width=1.3
        )
        plot.line("mz", "intensity", source=self._curve, color=_STICKS)
        lettering = {
            "text_align": "center",
            "text_font": {"value": style.FONT},
            "y_offset": -2,
        }
        lettering |= {"text_font_size": "11px"}
        plot.text("mz", "intensity", "text", source=self._labels, color=style.MUTED, **lettering)
        self._ions = ColumnDataSource({name: [] for name in _ION_COLUMNS}, name="ions")
        of_ions = {"source": self._ions, "color": "colour"}
        ions = plot.segment("mz", 0, "mz", "intensity", line_width=2, **of_ions)
        plot.text("mz", "intensity", "ion", **of_ions, **lettering)
        plot.add_tools(
            HoverTool(renderers=[ions], tooltips="@ion: @error_ppm{0.0} ppm", attachment="above")
        )
        self.add_zoom("width")
        tooltip = "m/z @mz{0.0000}: @intensity{0,0}"
        plot.add_tools(HoverTool(renderers=[self._drawn], tooltips=tooltip, limit=1))
        plot.on_event(events.Tap, self._on_click)
        plot.on_event(events.RangesUpdate, self._on_zoom)

    def load(self, dataset: Dataset, state: State, frames: Frames) -> Shown:
        if state.token:
            return _of_token(state.token)
        frame, number = frames.row(state.frame), state.spectrum
        precursor = state.number("precursor") if frame["ms_level"] > 1 else None
        if number is None and state.rt:
            if frame["ms_level"] > 1:
                precursor = precursor or frames.spectrum_of(frame["frame"], None)["isolation_mz"]
            kind = {"ms_level": frame["ms_level"], "polarity": frame["polarity"]}
            found = dataset.summed_spectrum(
                state.run, state.rt, centroid=state.centroid, precursor=precursor, **kind
            )
            title = "summed from {:.1f} to {:.1f} s".format(*state.rt)
        else:
            if number is None:
                number = frames.spectrum_of(frame["frame"], precursor)["spectrum"]
            found = dataset.spectrum(state.run, number, centroid=state.centroid)
            title = f"{found.native_id} {_place(found.frame_row)}"
        curve, ions = found.with_zeros(), None
        title = f"MS{found.ms_level}{_selection(found.row)}, {title}"
        if not len(found):
            title += ". It has no points"
        if peptide := state.peptide or found.peptide:
            try:
                ions = found.annotate(peptide).drop_null()
                title = f"{peptide} with {len(ions)} ions. {title}"
            except Tims2ParquetError as error:
                title = f"{error} {title}"
        return Shown(title, curve.mz, curve.intensity, found, curve is not found, ions)

    def draw(self) -> None:
        (lower, upper), (begin, end) = self._span(), self._within()
        mz, intensity = self.data.mz[begin:end], self.data.intensity[begin:end]
        as_curve = self.data.is_curve and len(mz) < 4 * _BINS
        self._curve.data = {
            "mz": mz[: as_curve * len(mz)],
            "intensity": intensity[: as_curve * len(mz)],
        }
        self._drawn.glyph.line_alpha = 0.15 if as_curve else 1
        kept = extremes(mz, intensity, _BINS, lows=False)
        mz, intensity = mz[kept], intensity[kept]
        self._sticks.data = {"mz": mz, "intensity": intensity}
        named = _apart(mz, intensity, _LABEL_WIDTH * (upper - lower)) if not self.data.ions else []
        digits = (
            1
            if self.data.spectrum is not None and self.frames.run.manifest.has_unit_resolution
            else 4
        )
        texts = [f"{value:.{digits}f}" for value in mz[named]]
        self._labels.data = {"mz": mz[named], "intensity": intensity[named], "text": texts}
        self._draw_ions()
        self.set_axis("x", (lower, upper))
        self.set_axis("y", (0, 1.14 * float(intensity.max(initial=0)) or 1))
        self.report(caption=self.data.title)

    def _draw_ions(self) -> None:
        ions = self.data.ions.to_pydict() if self.data.ions else {name: [] for name in _ION_COLUMNS}
        self._ions.data = ions | {"colour": [_SERIES.get(ion[0], style.INK) for ion in ions["ion"]]}
        self._drawn.glyph.line_color = _UNEXPLAINED if self.data.ions else _STICKS

    def follow(self, before: State) -> None:
        if (before.mz_range, before.spectrum_range) != (
            self.state.mz_range,
            self.state.spectrum_range,
        ):
            self.draw()

    def table(self) -> pa.Table:
        own, shown = slice(*self._within()), self.data
        rows = pa.table({"mz": arrow(shown.mz[own]), "intensity": arrow(shown.intensity[own])})
        if shown.ions:
            rows = rows.join(shown.ions.drop_columns("intensity"), "mz").sort_by("mz")
        return rows

    def _follows_map(self) -> bool:
        """A precursor's fragments and a token have nothing to do with the map's m/z axis."""
        return self.state.spectrum is None and not self.state.token

    def _span(self) -> tuple[float, float]:
        if zoom := self.state.mz_range if self._follows_map() else self.state.spectrum_range:
            return zoom
        frame = {} if self.data.spectrum is None else self.data.spectrum.frame_row
        if self._follows_map() and frame.get("scan_count") and frame["mz_upper"]:
            return frame["mz_lower"], frame["mz_upper"]
        lower, upper = self.data.mz[[0, -1]].tolist() if len(self.data.mz) else (100, 1000)
        margin = max(0.04 * (upper - lower), 0.5)
        return lower - margin, upper + margin

    def _within(self) -> tuple[int, int]:
        lower, upper = self._span()
        return int(np.searchsorted(self.data.mz, lower)), int(
            np.searchsorted(self.data.mz, upper, "right")
        )

    def _on_click(self, event: Any) -> None:
        """Extract the highest peak near the click."""
        if not self.data or event.x is None:
            return
        reach = _REACH * np.ptp(self._span())
        begin, end = np.searchsorted(self.data.mz, [event.x - reach, event.x + reach])
        if begin < end:
            mz = self.data.mz[begin + self.data.intensity[begin:end].argmax()]
            row = {} if self.data.spectrum is None else self.data.spectrum.row
            precursor = row.get("isolation_mz") or row.get("precursor_mz")
            self.change(
                trace="xic", mz=f"{mz:.4f}", precursor=f"{precursor:.4f}" if precursor else ""
            )

    def _on_zoom(self, event: Any) -> None:
        field = "mz_range" if self._follows_map() else "spectrum_range"
        self.change(**{field: self.zoomed("x", event.x0, event.x1)})


def token_of(spectrum: Any) -> tuple[str, str]:
    """A token, and what the user should know of it."""
    from tims2parquet.spectrl import Budgets

    try:
        return spectrum.token(), ""
    except QueryError:
        most = Budgets().peaks // 4
        return spectrum.token(top_n=most), f" It keeps the {most:,} most intense points."


def _of_token(text: str) -> Shown:
    from tims2parquet import spectrl

    text = text.strip("\"'")
    try:
        found = spectrl.decode(spectrl.from_url(text) if "://" in text else text)
    except spectrl.SpectrlError as error:
        raise QueryError(
            f"This is not a whole token: {error}. Paste all of one, which starts with spectrl.v3."
        ) from None
    if found.mz is None or found.intensity is None:
        raise QueryError(
            "This token has no m/z and intensities. `tims2parquet decode` describes it."
        )
    mz, intensity = np.asarray(found.mz, np.float64), np.asarray(found.intensity, np.float64)
    order = np.argsort(mz, kind="stable")
    return Shown(f"Pasted token: {(found.id or 'no id')[:200]}", mz[order], intensity[order])


def _place(frame: dict[str, Any]) -> str:
    if frame["x"] is not None:
        return f"at pixel ({frame['x']}, {frame['y']})"
    return f"at spot {frame['spot']}" if frame["spot"] else f"at {spelled_time(frame['rt'])}"


def _selection(row: dict[str, Any]) -> str:
    if row["window_group"] is not None and row["isolation_width"]:
        half = row["isolation_width"] / 2
        return f" of {row['isolation_mz'] - half:.1f} to {row['isolation_mz'] + half:.1f}"
    if not (mz := row["precursor_mz"] or row["isolation_mz"]):
        return ""
    charge = row["precursor_charge"]
    return f" of {round(mz, 4)}" + (f" ({abs(charge)}{row['polarity'] or ''})" if charge else "")


def _apart(mz: NDArray[np.float64], intensity: NDArray[np.float64], room: float) -> list[int]:
    """The highest peaks whose labels would touch neither each other nor a higher peak."""
    chosen: list[int] = []
    heights = intensity.copy()
    while len(chosen) < _MOST_LABELS and heights.max(initial=0) > 0.03 * intensity.max(initial=0):
        highest = int(heights.argmax())
        distances = np.abs(mz - mz[highest])
        if intensity[distances <= room / 2].max() == intensity[highest]:
            chosen.append(highest)
        heights[distances <= room * (1 if highest in chosen else 0.1)] = 0
    return chosen
