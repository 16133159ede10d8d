"""The report, as a colleague opens it."""

import csv

import pytest
from support import series as planted
from support.browsing import click, drawn

import tims2parquet as t2p


@pytest.fixture
def opened(page, command, tmp_path):
    def open_report(out, *options):
        status, _, errors = command("report", out, "-o", tmp_path / "report.html", *options)
        assert (status, errors) == (0, "")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    return open_report


def test_a_series_with_three_faults(opened, series, tmp_path):
    (folder, runs), targets = series, tmp_path / "standards.csv"
    standards = planted.standards_of(runs["run_00.d"])
    standards[0]["name"] = planted.MARKUP
    with targets.open("w", newline="") as file:
        csv.writer(file).writerows([standards[0], *(each.values() for each in standards)])
    page = opened(folder / "out", "--samples", folder / "samples.csv", "--targets", targets)
    page.wait_for_function("Bokeh.documents[0]?.is_idle")
    dataset = t2p.open_dataset(folder / "out")
    rows = {row["run"]: row for row in dataset.qc(targets=targets).to_pylist()}

    flagged = [planted.DROPOUT, planted.WEAK, planted.DRIFTED]
    assert page.locator("h2").first.inner_text() == "3 runs need attention"
    assert page.locator("#attention a").all_inner_texts() == flagged
    assert page.locator("#attention li div div").all_inner_texts() == [
        reason for run in flagged for reason in rows[run]["reasons"]
    ]
    assert drawn(page, "trends", "run") == list(runs)
    for figure in ("tic", "calibrant_error_ppm", "target_area_ratio"):
        assert drawn(page, "trends", figure) == [rows[run][figure] for run in runs]
    assert drawn(page, "trends", "tic_ring") == [run == planted.WEAK for run in runs]

    assert page.locator("#key span").all_inner_texts() == ["control", "treated"]
    colours = drawn(page, "trends", "colour")
    assert colours == colours[:2] * 4 and colours[0] != colours[1]
    page.select_option("#color-by", "operator")
    assert page.inner_text("#key") == planted.MARKUP
    assert len(set(drawn(page, "trends", "colour"))) == 1
    assert page.inner_text("#run-7 summary b") == planted.ODD_RUN
    assert page.locator("img").count() == 0

    click(page, "tic", drawn(page, "trends", "x")[4], rows[planted.WEAK]["tic"])
    page.wait_for_selector("#run-4[open]")
    assert page.inner_text("#run-4 [data-figure=tic] td") == f"{rows[planted.WEAK]['tic']:.3g}"
    (peak, *_) = dataset.quantify(targets=targets, runs=planted.WEAK).to_pylist()
    cells = page.locator("#run-4 .standards td").all_inner_texts()
    assert [cells[0], *cells[2:4]] == [
        planted.MARKUP,
        f"{peak['area']:.3g}",
        f"{peak['apex_rt']:.1f}",
    ]


def test_every_kind_of_run_has_only_what_applies(opened, real):
    page = opened(real.dataset.path)
    page.wait_for_function("Bokeh.documents[0]?.is_idle")

    def figures(run):
        section = page.locator("details", has=page.get_by_text(run, exact=True))
        return set(
            section.locator("[data-figure]").evaluate_all("r => r.map(e => e.dataset.figure)")
        )

    assert page.locator("details").count() == len(real.dataset.runs)
    assert {"dropouts", "charge_2", "pressure"} <= figures("dda-flex.d")
    assert "calibrant_622_mobility" in figures("dia-pro.d")
    for run in ("qqq-mrm.d", "maldi-imaging-tsf.d", "yellow.d"):
        assert "tic" in figures(run)
        assert not figures(run) & {"dropouts", "charge_2", "pressure", "calibrant_error_ppm"}


def test_identifications(opened, tmp_path):
    planted.write_identifications(tmp_path, ["first.d", "second.d"])
    page = opened(tmp_path / "out", "--psms", tmp_path / "psms.csv")
    page.wait_for_function("Bokeh.documents[0]?.is_idle")
    assert drawn(page, "trends", "psm_count") == [20, 20]
    assert page.locator("[data-figure=psm_error_ppm] td").all_text_contents() == ["+3.0 ppm\n"] * 2


def test_one_run_without_any_chart(opened, real):
    page = opened(real.dataset.path, "--run", "maldi-pasef-negative")
    assert page.locator("h2:visible").all_inner_texts() == ["No run needs attention", "Runs"]


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["-o", "report.pdf"], "must end in .html"),
        (["-o", "report.html", "--color-by", "batch"], "Give one with --samples"),
        (["-o", "report.html", "--rt-unit", "min"], "Leave it out"),
    ],
)
def test_wrong_options_write_nothing(command, series, tmp_path, monkeypatch, options, advice):
    monkeypatch.chdir(tmp_path)
    status, _, errors = command("report", series[0] / "out", *options)
    assert (status, advice in errors, list(tmp_path.iterdir())) == (2, True, [])
