"""The README, followed from top to bottom, gives right answers on the demo and on a real run."""

import ast
import csv
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sysconfig
from contextlib import chdir, closing
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

import numpy as np
import pytest
from pyteomics import mgf
from support.browsing import viewer
from support.helpers import largest_ppm

import tims2parquet
from tims2parquet import spectrl
from tims2parquet.cli import demo
from tims2parquet.simulate import simulate_cohort
from tims2parquet.simulate.bruker.sample import ELUTION_SIGMA

README = (Path(__file__).resolve().parents[1] / "README.md").read_text("utf-8")
CONVERT, *COMMANDS = re.findall(r"^tims2parquet (.*)", README, re.M)
(DEMO,) = re.findall(r"`tims2parquet (demo .*?)`", README)
(CONVERT_IN_PYTHON,) = re.findall(r"`(tims2parquet\.convert\(.*?)`", README)
(PYTHON,) = re.findall(r"^```python\n(.*?)^```", README, re.M | re.S)
(NAMED_MZ,) = map(float, re.findall(r"m/z ([\d.]+) is an ion", README))
PROGRAM = shutil.which("tims2parquet", path=sysconfig.get_path("scripts"))


def follow(folder, first):
    """Run the first command and all that follow it, and keep what each shows."""
    shown, names, values = {}, {}, []
    wide = os.environ | {"COLUMNS": "1000"}
    with chdir(folder):
        for line in (first, *COMMANDS):
            words = shlex.split(line, comments=True)
            if words[0] == "view":
                with viewer(*words[1:]) as (address, _), urlopen(address) as answer:
                    shown["view"] = answer.read().decode()
            else:
                shown[words[0]] = subprocess.check_output([PROGRAM, *words], env=wide).decode()
        for statement in ast.parse(PYTHON).body:
            if isinstance(statement, ast.Expr):
                values.append(eval(ast.unparse(statement), names))
            else:
                exec(ast.unparse(statement), names)
        names["ds"].close()
    trace, token, peaks = values
    return SimpleNamespace(
        **shown, folder=folder, trace=trace, token=token, peaks=dict(peaks.rows()), names=names
    )


def by_run(table):
    """Read a printed table, none of whose values has a space."""
    headings, _, *lines, _ = map(str.split, table.splitlines())
    rows = [dict(zip(headings, line, strict=True)) for line in lines]
    return {row["run"]: row for row in rows}


def exported(shown, run):
    """Read the MGF file of a run."""
    with mgf.MGF(str(shown.folder / run.replace(".d", ".mgf"))) as spectra:
        return list(spectra)


def precursor_mz(token):
    """Decode the m/z of a token's selected ion."""
    (ion,) = spectrl.decode(token).precursors[0].selected_ions
    return next(param.value for param in ion.params if param.accession == "MS:1000744")


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    return follow(tmp_path_factory.mktemp("readme"), DEMO)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """The demo's runs, with what the simulator put into them."""
    runs = simulate_cohort(tmp_path_factory.mktemp("planted"), peaks=demo._PEAKS_A_RUN)
    return {run.path.name: run for run in runs}


def named_ion(run):
    """Find the one analyte that has the README's m/z."""
    (row,) = np.flatnonzero(np.abs(run.analytes.mz - NAMED_MZ) < 0.001)
    return run.analytes[row]


def test_the_query_counts_the_simulated_spectra(shown, planted):
    counts = {run: int(row["count_star()"]) for run, row in by_run(shown.sql).items()}
    assert counts.keys() == planted.keys()
    for name, run in planted.items():
        surveys = np.sum(run.frames["msms_type"] == 0)
        if "dda" in name:
            assert counts[name] == surveys + len(run.precursors)
        assert len(exported(shown, name)) == counts[name] - surveys > 1_000


def test_the_areas_show_the_planted_ion_and_its_fold_change(shown, planted):
    rows = by_run(shown.xic)
    assert rows.keys() == planted.keys()
    for name, row in rows.items():
        ion = named_ion(planted[name])
        assert float(row["apex_rt"]) == pytest.approx(ion.rt, abs=1)
        assert float(row["apex_mobility"]) == pytest.approx(ion.mobility, abs=0.02)
        assert float(row["fwhm"]) == pytest.approx(2.355 * ELUTION_SIGMA, rel=0.2)
        assert largest_ppm(float(row["observed_mz"]), ion.mz) < 3
    for mode in ("dda", "dia"):
        control, treated = (float(rows[f"{c}_{mode}_1.d"]["area"]) for c in ("control", "treated"))
        assert treated / control == pytest.approx(4, rel=0.1)


def test_the_token_holds_a_planted_precursor_and_its_fragments(shown, planted):
    (row,) = csv.DictReader(shown.tokens.splitlines())
    run, number = planted[row["run"]], int(row["native_id"].removeprefix("precursor="))
    (analyte,) = run.precursors["analyte"][run.precursors["id"] == number]
    ion = run.analytes[analyte]
    assert holds(row["token"], ion) >= len(ion.fragment_mz) - 2


def holds(token, ion):
    """Check that a token's precursor is this analyte, and count the fragments that it has."""
    assert largest_ppm(precursor_mz(token), ion.mz) < 10
    mz = spectrl.decode(token).arrays["mz"].values
    return sum(np.abs(mz / fragment - 1).min() < 20e-6 for fragment in ion.fragment_mz)


def test_the_python_block_finds_what_was_planted(shown, planted):
    for name, run in planted.items():
        trace = shown.trace[shown.trace["run"] == name]
        centre = np.average(trace["rt"], weights=trace["intensity"])
        assert centre == pytest.approx(named_ion(run).rt, abs=ELUTION_SIGMA)
    strongest = shown.names["spectra"].row(0, named=True)
    run = planted[strongest["run"]]
    (analyte,) = run.precursors["analyte"][run.precursors["id"] == strongest["precursor"]]
    ion = run.analytes[analyte]
    assert holds(shown.token, ion) == len(ion.fragment_mz)
    assert shown.peaks == {name: run.peak_count for name, run in planted.items()}


def test_the_viewer_lists_the_runs(shown, planted):
    assert [name for name in planted if name.removesuffix(".d") in shown.view] == list(planted)


def test_the_same_steps_on_a_real_run(shared_runs, tmp_path):
    run = shutil.copytree(shared_runs / "bruker" / "dda-hela.d", tmp_path / "run.d")
    shown = follow(tmp_path, CONVERT)
    with closing(sqlite3.connect(f"{run.as_uri()}/analysis.tdf?immutable=1", uri=True)) as index:
        peaks, surveys, precursors, strongest = index.execute(
            """SELECT sum(NumPeaks), sum(MsMsType = 0), (SELECT count(*) FROM Precursors),
            (SELECT MonoisotopicMz FROM Precursors ORDER BY Intensity DESC)
            FROM Frames"""
        ).fetchone()
    assert int(by_run(shown.sql)["run.d"]["count_star()"]) == surveys + precursors
    assert len(exported(shown, "run.d")) == precursors
    peak = by_run(shown.xic)["run.d"]
    assert float(peak["area"]) > 0 and float(peak["signal_to_noise"]) > 10
    assert abs(float(peak["mz_error_ppm"])) < 10
    apex = shown.trace["rt"][shown.trace["intensity"].idxmax()]
    assert float(peak["peak_start"]) < apex < float(peak["peak_end"])
    (row,) = csv.DictReader(shown.tokens.splitlines())
    for token in (row["token"], shown.token):
        assert spectrl.decode(token).length >= 50
        assert largest_ppm(precursor_mz(token), strongest) < 1
    assert shown.peaks == {"run.d": peaks}


def test_python_converts_as_the_command_does(simulated, tmp_path, monkeypatch):
    run = simulated()
    monkeypatch.chdir(tmp_path)
    eval(CONVERT_IN_PYTHON, {"tims2parquet": tims2parquet})
    with tims2parquet.open_dataset("study") as dataset:
        assert dataset.sql("SELECT count(*) FROM peaks").fetchall() == [(run.peak_count,)]
