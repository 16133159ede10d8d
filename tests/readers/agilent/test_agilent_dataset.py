"""Agilent runs in a dataset, beside a Bruker run."""

import re
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.agilent import read_export

import tims2parquet as t2p
from tims2parquet import spectrl
from tims2parquet.core import schema
from tims2parquet.simulate import simulate_bruker

REAL_RUNS = ["black", "ims-allions", "ims-ccs", "qqq-apci", "qqq-mix", "silver", "yellow"]


@pytest.fixture(scope="module")
def cohort(real, simulated, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    bruker = simulate_bruker(folder / "bruker.d", peaks=20_000, frames=22)
    t2p.convert([bruker.path, simulated["lzf"].path, *map(real, REAL_RUNS)], folder / "out")
    return folder / "out"


@pytest.fixture(scope="module")
def dataset(cohort):
    with t2p.open_dataset(cohort) as opened:
        yield opened


@pytest.mark.parametrize("table", schema.TABLES)
def test_every_engine_opens_the_mixed_cohort(cohort, table):
    listed = duckdb.read_parquet(f"{cohort}/{table}/**/*.parquet", hive_partitioning=True)
    counts = dict(listed.aggregate("run, count(*)").fetchall())
    assert dict(pl.read_parquet(cohort / table).group_by("run").len().iter_rows()) == counts
    sizes = pd.read_parquet(cohort / table).groupby("run", observed=True).size()
    assert sizes.to_dict() == counts
    if table in ("peaks", "frames", "spectra", "runs"):
        assert len(counts) == len(REAL_RUNS) + 2


@pytest.mark.parametrize("name", REAL_RUNS)
def test_spectra_equal_the_raw_run_and_survive_a_token(real, dataset, name):
    with t2p.open_run(real(name)) as run:
        spectra = run.spectra().read_all()
    for row in spectra.take([0, 1, len(spectra) // 2]).to_pylist():
        spectrum = dataset.spectrum(f"{name}.d", row["native_id"])
        assert_array_equal(spectrum.mz, row["mz"])
        assert_array_equal(spectrum.intensity, row["intensity"])
        decoded = spectrl.decode(spectrum.token(lossless=True))
        assert_array_equal(decoded.arrays["intensity"].values, spectrum.with_zeros().intensity)


def test_profiles_get_back_the_zeros_of_the_export(dataset, shared_runs):
    theirs = next(read_export(shared_runs, "qqq-apci", "spectrum"))
    ours = dataset.spectrum("qqq-apci.d", theirs.id).with_zeros()
    flanked = np.convolve(theirs.intensity != 0, [1, 1, 1], "same") > 0
    assert_array_equal(ours.intensity, theirs.intensity[flanked])
    assert_allclose(ours.mz, theirs.x[flanked], rtol=2.0**-23)


def test_centroids_beside_a_profile(dataset, simulated):
    scan_id, truth = next(iter(simulated["lzf"].truth.items()))
    spectrum = dataset.spectrum("lzf.d", f"scanId={scan_id}", centroid=True)
    assert_array_equal(spectrum.intensity, truth.centroid_heights)


def test_the_documented_query_gives_a_transition(dataset, shared_runs):
    manual = (Path(__file__).parents[3] / "docs" / "agilent.md").read_text(encoding="utf-8")
    (query,) = re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)
    _, theirs, *_ = read_export(shared_runs, "qqq-mix", "chromatogram")
    assert_array_equal(dataset.sql(query).fetchnumpy()["intensity"], theirs.intensity)
