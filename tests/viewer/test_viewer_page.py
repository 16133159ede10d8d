"""The viewer's jobs, done with the mouse, and what it shows against the API."""

import csv
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from PIL import Image
from support import series as planted
from support.browsing import answered, axis, click, drag, drawn, place, settled, viewer

import tims2parquet as t2p

RUN = "run_00.d"


@pytest.fixture(scope="module")
def served(series):
    folder, _ = series
    with viewer(folder / "out", "--samples", folder / "samples.csv") as (address, _):
        yield address, t2p.open_dataset(folder / "out")


@pytest.fixture(scope="module")
def served_real(real):
    with viewer(real.dataset.path) as (address, _):
        yield address, real.dataset


def visit(page, address):
    page.goto(address)
    settled(page)


def state(page):
    return {name: values[-1] for name, values in parse_qs(urlsplit(page.url).query).items()}


def span(page, name):
    return tuple(map(float, state(page)[name].split(":")))


def saved(page, button):
    with page.expect_download() as download:
        page.click(button)
    return download.value.path()


def table(page, panel):
    with saved(page, f"[data-table={panel}]").open(encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))


def assert_shows(page, spectrum):
    rows = table(page, "spectrum")
    assert list(map(float, rows["intensity"])) == spectrum.intensity.tolist()
    assert list(map(float, rows["mz"])) == spectrum.mz.tolist()
    peaks = dict(zip(drawn(page, "peaks", "intensity"), drawn(page, "peaks", "mz"), strict=True))
    assert max(peaks) == spectrum.intensity.max()


def assert_maps(page, cells):
    by_mobility = cells.group_by("mobility").aggregate([("intensity", "sum")]).sort_by("mobility")
    assert drawn(page, "mobilities", "intensity") == pytest.approx(
        by_mobility["intensity_sum"].to_pylist()
    )
    assert max(filter(None, drawn(page, "cells", "image")[0])) == max(
        cells["intensity"].to_pylist()
    )


def type_in(page, name, text, panel="chromatograms"):
    with answered(page, panel):
        page.fill(f"[name={name}]", text)
        page.keyboard.press("Enter")


def test_the_panels_follow_each_other(page, served):
    address, dataset = served
    visit(page, f"{address}?run={RUN}")
    tic = dataset.tic(runs=RUN, instrument=True)
    assert drawn(page, "lines", "intensity") == [tic["intensity"].to_pylist()]
    point, following = tic.to_pylist()[20:22]
    with answered(page, "heatmap", "spectrum"):
        click(page, "chromatograms", point["rt"], point["intensity"])
    assert_shows(page, dataset.spectrum(RUN, f"frame={point['frame']}"))
    assert_maps(page, dataset.heatmap(RUN, frame=point["frame"], bins=(640, 190)))
    with answered(page, "heatmap", "spectrum"):
        page.keyboard.press("ArrowRight")
    assert state(page)["frame"] == str(following["frame"])

    query = f"FROM spectra WHERE run = '{RUN}' AND parent_frame = {following['frame']} LIMIT 1"
    (precursor,) = dataset.queries().fetch(query).to_pylist()
    with answered(page, "spectrum"):
        click(page, "heatmap", precursor["isolation_mz"], precursor["mobility"])
    assert_shows(page, dataset.spectrum(RUN, precursor["spectrum"]))

    with answered(page, "heatmap", "spectrum"):
        drag(page, "chromatograms", (30, 10), (50, 10))
    rt = span(page, "rt")
    assert rt == pytest.approx((30, 50), abs=0.3)
    assert_shows(page, dataset.summed_spectrum(RUN, rt))
    with answered(page, "heatmap"):
        drag(page, "heatmap", (600, 0.9), (700, 1.1))
    zoom = {"mz_range": span(page, "mz_range"), "mobility": span(page, "mobility_range")}
    assert zoom["mz_range"] == pytest.approx((600, 700), abs=3)
    cells = dataset.heatmap(RUN, rt=rt, bins=(640, 190), **zoom)
    assert_maps(page, cells)
    assert list(map(float, table(page, "heatmap")["intensity"])) == cells["intensity"].to_pylist()
    assert axis(page, "spectrum", "x") == list(zoom["mz_range"])

    # The address restores all of it.
    shown = state(page), drawn(page, "peaks", "mz")
    visit(page, page.url)
    assert_maps(page, cells)
    assert (state(page), drawn(page, "peaks", "mz")) == shown
    with answered(page, "heatmap"):
        page.keyboard.press("Escape")
    assert axis(page, "heatmap", "x") == axis(page, "spectrum", "x") == pytest.approx([100, 1700])
    picture = Image.open(saved(page, "[data-picture=heatmap]"))
    assert picture.width > 1000 and len(picture.getcolors(10**6)) > 100


def test_chromatograms_across_runs(page, served):
    address, dataset = served
    visit(page, address)
    assert page.locator("#runs td button").all_inner_texts() == dataset.runs
    assert page.locator("#runs tbody td").nth(3).inner_text() == planted.MARKUP
    assert page.locator("#chromatograms .key span").all_inner_texts() == dataset.runs
    assert table(page, "chromatograms")["run"][0] == f"'{planted.ODD_RUN}"
    assert page.locator("img").count() == 0

    page.fill("#filter", "control")
    with answered(page, "chromatograms"):
        page.check("#all")
    controls = ["run_00.d", "run_02.d", "run_04.d", "run_06.d"]
    type_in(page, "mz", "622.029, 922.01")
    assert drawn(page, "lines", "intensity") == [
        dataset.xic(mz, runs=run)["intensity"].to_pylist()
        for run in controls
        for mz in (622.029, 922.01)
    ]
    with answered(page, "chromatograms"):
        page.click("#traces >> text=BPC")
    base_peaks = dataset.bpc(runs=controls, instrument=True)["intensity"].to_pylist()
    assert np.concatenate(drawn(page, "lines", "intensity")).tolist() == base_peaks

    for typed, advice in [
        ("622,029", "decimal mark"),
        ("5000", "Check the m/z"),
        ("1; DROP", "not a number"),
    ]:
        type_in(page, "mz", typed)
        assert advice in page.inner_text("#chromatograms .message")


def test_tokens(page, served):
    address, dataset = served
    visit(page, f"{address}?run={RUN}&spectrum=5")
    page.click("#copy")
    page.wait_for_selector("#notice >> text=clipboard")
    assert page.evaluate("navigator.clipboard.readText()") == dataset.spectrum(RUN, 5).token()

    other = dataset.spectrum("run_01.d", 9)
    with answered(page, "spectrum"):
        page.fill("#token", other.token(lossless=True))
    assert_shows(page, other)
    page.reload()
    page.wait_for_selector("#spectrum >> text=Pasted token")
    assert_shows(page, other)
    with answered(page, "spectrum"):
        page.fill("#token", other.token()[:60])
    assert "Paste all of one" in page.inner_text("#spectrum .message")


@pytest.mark.parametrize(
    ("query", "where", "advice"),
    [
        ("run=absent", "#notice", "absent"),
        ("sql=FROM+runs", "#notice", "wrong 'sql'"),
        (f"run={RUN}&frame=99999", "#spectrum .message", "Click the chromatogram"),
    ],
)
def test_a_wrong_address_says_what_to_do(page, served, query, where, advice):
    page.goto(f"{served[0]}?{query}")
    assert advice in page.wait_for_selector(where).inner_text()


def test_real_dia_and_mrm(page, served_real):
    address, dataset = served_real
    visit(page, f"{address}?run=dia-pro")
    query = "FROM spectra WHERE ms_level = 2 LIMIT 1 OFFSET 5"
    (window,) = dataset.queries("dia-pro").fetch(query).to_pylist()
    middle = (window["mobility_lower"] + window["mobility_upper"]) / 2
    with answered(page, "spectrum"):
        click(page, "heatmap", window["isolation_mz"], middle)
    assert_shows(page, spectrum := dataset.spectrum("dia-pro", window["spectrum"]))
    fragment = spectrum.mz[spectrum.intensity.argmax()]
    with answered(page, "chromatograms"):
        click(page, "spectrum", fragment, spectrum.intensity.max() / 2)
    expected = dataset.xic(round(fragment, 4), precursor=window["isolation_mz"], runs="dia-pro")
    assert (
        list(map(float, table(page, "chromatograms")["intensity"]))
        == expected["intensity"].to_pylist()
    )

    with answered(page, "chromatograms", "spectrum"):
        page.click("#runs >> text=qqq-mrm.d")
    assert page.is_hidden("#heatmap")
    total = dataset.sql("SELECT sum(intensity), count(*) FROM peaks WHERE run = 'qqq-mrm.d'")
    intensities = list(map(float, table(page, "chromatograms")["intensity"]))
    assert (sum(intensities), len(intensities)) == pytest.approx(total.fetchall()[0])
    assert all("→" in label for label in drawn(page, "lines", "label"))


def test_a_real_image(page, served_real):
    (address, dataset), run = served_real, "maldi-imaging-tsf.d"
    visit(page, f"{address}?run={run}")
    type_in(page, "mz", "885.55", "image")
    rows = dataset.ion_image(885.55, runs=run)
    pixels = rows["intensity"].to_numpy().reshape(20, 20)
    # A plot's rows run upwards.
    assert drawn(page, "pixels", "image")[0] == pixels[::-1].ravel().tolist()
    # The run's own record has a raster of 20 µm.
    assert drawn(page, "pixels", "dw") == pytest.approx([400], rel=1e-3)
    assert page.evaluate("Bokeh.documents[0].get_model_by_name('scale').visible")
    with answered(page, "image"):
        page.check("[name=normalise]")
    totals = dict(
        zip(*dataset.tic(runs=run).select(["frame", "intensity"]).to_pydict().values(), strict=True)
    )
    shares = [row["intensity"] / (totals[row["frame"]] or 1) for row in rows.to_pylist()]
    assert list(map(float, table(page, "image")["intensity"])) == pytest.approx(shares)
    with answered(page, "spectrum"):
        page.mouse.click(*place(page, "image", 3 * 20, 19 * 20))
    assert_shows(page, dataset.spectrum(run, f"frame={rows['frame'][3]}").with_zeros())


def test_a_search_jumps_to_the_evidence(page, tmp_path):
    run, native_id, peptide, charge, _, mz = planted.write_identifications(tmp_path, ["first.d"])[0]
    with viewer(tmp_path / "out", "--psms", tmp_path / "psms.csv") as (address, _):
        visit(page, address)
        with answered(page, "spectrum", "chromatograms", "heatmap"):
            page.fill("#search", peptide.replace("[Carbamidomethyl]", "").lower())
            page.keyboard.press("Enter")
        spectrum = t2p.open_dataset(tmp_path / "out").spectrum(
            run, int(state(page)["spectrum"]), centroid=True
        )
        assert spectrum.native_id == native_id
        ions = spectrum.annotate(f"{peptide}/{charge}")["ion"].drop_null().to_pylist()
        assert len(ions) > 3 and drawn(page, "ions", "ion") == ions
        assert [ion for ion in table(page, "spectrum")["ion"] if ion] == ions
        assert float(state(page)["mz"].split()[0]) == pytest.approx(mz, rel=5e-6)
        assert len(drawn(page, "lines", "label")) == 3
        page.fill("#search", "'; FROM runs --")
        page.keyboard.press("Enter")
        page.wait_for_selector("#matches >> text=Nothing matches")
        page.goto("about:blank")
