"""What the pictures hold."""

import numpy as np
import pytest
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from support.helpers import edit
from support.reference import ppm_window, within

import tims2parquet as t2p
from tims2parquet import plots


def legend(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


def test_an_overlay_has_a_line_for_each_scan_type(real):
    figure = plots.xic(real.dataset, 131, da=0.3, runs="yellow")
    (ax,), rows = figure.axes, real.dataset.xic(131, da=0.3, runs="yellow")
    assert legend(figure) == ["full", "sim"]
    assert ax.get_xlabel() == "Retention time (min)"
    assert_allclose(np.concatenate([line.get_xdata() for line in ax.lines]) * 60, rows["rt"])
    assert_allclose(np.concatenate([line.get_ydata() for line in ax.lines]), rows["intensity"])


def test_a_run_of_transitions_has_a_line_for_each(real):
    assert len(plots.tic(real.dataset, runs="qqq-mrm").axes[0].lines) == 4


def test_colour_by_a_column_on_the_callers_axes(cohort):
    folder, _ = cohort
    dataset = t2p.open_dataset(folder / "out", samples=folder / "raw" / "samples.csv")
    ax = Figure().add_subplot()
    assert legend(plots.bpc(dataset, color_by="Condition", ax=ax)) == ["control", "treated"]
    colors = [line.get_color() for line in ax.lines]
    assert colors[0] == colors[1] != colors[2] == colors[3]


@pytest.mark.parametrize(
    "run, outlines", [("dia-pro", 32), ("dia-diagonal", 20), ("ims-allions", 0)]
)
def test_a_heat_map_holds_its_frame_and_the_windows(real, run, outlines):
    raw = real.raw[run]
    frame = int(raw.frame[raw.strongest(1)])
    ax = plots.heatmap(real.dataset, run, frame=frame, mz_range=(150, 900)).axes[0]
    shown = (raw.frame == frame) & within(raw.mz, (150, 900))
    assert ax.collections[0].get_array().sum() == pytest.approx(raw.intensity[shown].sum())
    drawn = [c for c in ax.collections if isinstance(c, PolyCollection)]
    assert sum(len(collection.get_paths()) for collection in drawn) == outlines
    assert ("(ms)" if run == "ims-allions" else "(V·s/cm²)") in ax.get_ylabel()


def test_an_ion_image_has_each_pixel_in_its_place(real):
    raw = real.raw["maldi-imaging-tsf"]
    image = plots.ion_image(real.dataset, raw.name, 885.55, 50).axes[0].images[0].get_array()
    trace = raw.trace(1, ppm_window(885.55, 50))
    x, y = (np.array([row[key] for row in raw.frames]) for key in "xy")
    assert_allclose(image[y - y.min(), x - x.min()], [trace[row["frame"]] for row in raw.frames])


def test_a_spectrum_names_its_strongest_peak(real):
    spectrum = real.dataset.spectrum("copper", 0)
    figure = plots.spectrum(real.dataset, "copper", 0)
    assert figure.axes[0].texts[0].get_text() == f"{spectrum.mz[spectrum.intensity.argmax()]:.3f}"
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "draw, message",
    [
        (lambda ds: plots.xic(ds, 9000), "No frame measured"),
        (lambda ds: plots.mobilogram(ds, 500), "one unit"),
        (lambda ds: plots.heatmap(ds, "yellow"), "no ion mobility"),
        (lambda ds: plots.heatmap(ds, "dia-pro", frame=99), "no such frame"),
        (lambda ds: plots.ion_image(ds, "yellow", 500), "MALDI"),
        (lambda ds: plots.spectrum(ds, "yellow", 1, mz_range=(9, 1)), "not a range"),
        (lambda ds: plots.tic(ds, runs="copper", color_by="group"), "--samples"),
    ],
)
def test_nothing_to_draw_is_an_error(real, draw, message):
    with pytest.raises(t2p.Tims2ParquetError, match=message):
        draw(real.dataset)


def test_a_tic_has_every_run_at_its_lowest_level(real):
    figure = plots.tic(real.dataset, runs=["qqq-mrm", "copper"])
    assert {label.split(",")[0] for label in legend(figure)} == {"copper.d", "qqq-mrm.d"}


def test_the_shaded_area_is_the_one_that_was_integrated(cohort):
    dataset, choice = t2p.open_dataset(cohort[0] / "out"), {"runs": "treated_dda_1", "rt": (40, 80)}
    (shade,) = plots.xic(dataset, 1035.512, **choice).axes[0].collections
    x, y = shade.get_paths()[0].vertices.T
    area = abs(np.dot(x, np.roll(y, 1)) - np.dot(y, np.roll(x, 1))) / 2
    assert area == pytest.approx(dataset.quantify(1035.512, **choice)["area"][0].as_py(), rel=1e-6)


def test_many_traces_get_panels_and_very_many_get_rows(cohort):
    dataset = t2p.open_dataset(cohort[0] / "out")
    panels = plots.xic(dataset, np.arange(600, 608), da=1)
    assert [ax.get_title("left") for ax in panels.axes] == [str(mz) for mz in range(600, 608)]
    assert {len(ax.lines) for ax in panels.axes} == {4} and len(panels.legends) == 1
    stack = plots.xic(dataset, np.arange(600, 700), da=1)
    assert len(stack.axes[0].images[0].get_array()) == 400


def test_a_count_below_one_has_no_prefix():
    assert list(map(plots.figures.count_format(), [0.5, 2e3, 1.5e6])) == ["0.5", "2 k", "1.5 M"]


def test_the_spots_of_a_plate_are_drawn_by_stage_position(simulated, out):
    run = simulated("tsf_imaging", frames=36, peaks=3_000).path
    edit(run, "UPDATE MaldiFrameInfo SET XIndexPos = -1, YIndexPos = -1")
    t2p.convert(run, out)
    ax = plots.ion_image(t2p.open_dataset(out), "run", 600, da=100).axes[0]
    assert len(np.unique(ax.collections[0].get_offsets(), axis=0)) == 36
    assert ax.get_xlabel() == "Stage x (mm)"
