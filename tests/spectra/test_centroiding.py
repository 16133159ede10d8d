"""Our centroids, against the vendors' own and against planted peaks."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tims2parquet as t2p
from tims2parquet.core import schema
from tims2parquet.spectra.arrays import Spectra
from tims2parquet.spectra.centroiding import centroid
from tims2parquet.spectra.pipeline import stream_of
from tims2parquet.spectra.processing import SpectrumOptions


def agreement(ours, theirs):
    """Over pairs of (m/z, intensity): the shares within 5 ppm, and within 10% in intensity."""
    errors = []
    for (mz, intensity), (due_mz, due) in zip(ours, theirs, strict=True):
        nearest = np.searchsorted((mz[1:] + mz[:-1]) / 2, due_mz)
        errors.append(np.abs([mz[nearest] / due_mz - 1, intensity[nearest] / due - 1]))
    return (np.hstack(errors) <= [[5e-6], [0.1]]).mean(axis=1)


@pytest.mark.parametrize(
    ("name", "least"), [("dda-hela", (0.88, 0.85)), ("dia-idleflow", (0.85, 0.78))]
)
def test_tdf_centroids_agree_with_brukers_library(shared_runs, name, least):
    vendor = pq.read_table(shared_runs / "expected" / name / "centroids.parquet").to_pandas()
    with t2p.open_run(shared_runs / "bruker" / f"{name}.d") as run:
        rows = run.spectra(centroid=True, ms_level=2).read_all().to_pandas().set_index("native_id")
    groups = dict(list(vendor.groupby("native_id")))
    ours = [(rows.mz[key], rows.intensity[key]) for key in groups]
    theirs = [(group.mz.to_numpy(), group.intensity.to_numpy()) for group in groups.values()]
    assert (agreement(ours, theirs) >= least).all()
    counted = sum(group.centroids.iloc[0] for group in groups.values())
    assert sum(len(mz) for mz, _ in ours) <= 1.15 * counted


@pytest.mark.parametrize(
    ("source", "least"),
    [("bruker/maldi-imaging-tsf.d", (0.95, 0.65)), ("agilent/gold.d", (0.8, 0.95))],
)
def test_profile_centroids_agree_with_the_instruments(shared_runs, out, source, least):
    t2p.convert(shared_runs / source, out)
    dataset, ours, theirs = t2p.open_dataset(out), [], []
    for run, number in dataset.sql("SELECT run, spectrum FROM spectra").fetchall()[::40]:
        (batch,) = stream_of(dataset.spectrum(run, number), SpectrumOptions(False, True)).batches(1)
        stored = dataset.spectrum(run, number, centroid=True)
        strongest = np.argsort(-stored.intensity)[:50]
        ours.append((batch.arrays.mz, batch.arrays.intensity))
        theirs.append((stored.mz[strongest], stored.intensity[strongest]))
    assert (agreement(ours, theirs) >= least).all()


def picked(tof, intensity, mobility=None, **frame):
    """On an axis whose m/z is 500 at index 0, and grows by 0.0025 a bin."""
    frame = {"mz_model": "linear", "mz_parameters": [500, 0.0025]} | frame
    frames = pa.Table.from_pylist([{"frame": 1, "rt": 0, "ms_level": 1} | frame], schema.FRAMES)
    points = Spectra(np.array([0, len(tof)]), tof * 0.0, intensity, tof.astype(np.int32), mobility)
    run = {"mobility_lower": 0.6, "mobility_upper": 1.6, "scans_per_frame": 1001}
    return centroid(points, frames, np.array([True]), "sample_count" in frame, run)


def gaussian(values, centre, sigma):
    return np.exp(-(((values - centre) / sigma) ** 2) / 2)


def test_isomers_come_apart_in_mobility():
    tof, mobility = (
        a.ravel() for a in np.meshgrid(np.arange(20), np.arange(900, 1100) / 1e3, indexing="ij")
    )
    ions = [(1000, 9, 0.96), (400, 10, 1.02)]
    each = [h * gaussian(tof, t, 1.5) * gaussian(mobility, m, 0.007) for h, t, m in ions]
    peaks = picked(tof, sum(each), mobility)
    assert peaks.mz == pytest.approx([500.0225, 500.025], abs=1e-5)
    assert peaks.mobility == pytest.approx([0.96, 1.02], abs=1e-4)
    assert peaks.intensity == pytest.approx([ion.sum() for ion in each], rel=1e-3)


@pytest.mark.parametrize("sigma", [1.5, 4, 20])
def test_a_profiles_width_comes_from_the_data(sigma):
    tof = np.arange(round(60 * sigma))
    centres, heights = np.array([20, 24, 45]) * sigma + 0.3, [1000, 700, 60]
    noise = np.random.default_rng(1).normal(1, 0.01, len(tof))
    profile = (100 + sum(map(lambda c, h: h * gaussian(tof, c, sigma), centres, heights))) * noise
    peaks = picked(tof, profile, sample_count=len(tof))
    assert (peaks.mz - 500) / 0.0025 == pytest.approx(centres, abs=0.15 * sigma)
    assert peaks.intensity == pytest.approx(np.add(heights, 100), rel=0.05)


@pytest.mark.parametrize("mobility", [False, True])
def test_a_dataset_and_its_raw_run_give_the_same_centroids_and_lose_no_ion(originals, mobility):
    dataset = t2p.open_dataset(originals / "dataset", "a")
    options = {"centroid": True, "mobility": mobility, "refine_precursors": True}
    rows = dataset.spectra(**options).read_all().drop_columns("run").to_pydict()
    with t2p.open_run(originals / "archive" / "a.d") as run:
        assert rows == run.spectra(**options).read_all().to_pydict()
    profiles = dataset.spectra().read_all()["intensity"].to_pylist()
    assert list(map(sum, rows["intensity"])) == list(map(sum, profiles))
    assert all(mz == sorted(mz) for mz in rows["mz"])
