"""Peak areas against planted truth, a reference integration, and pyOpenMS."""

import csv
from functools import cache

import numpy as np
import pytest
from support import needs
from support.planted import PULSE, counted, integrated, scene, shape

import tims2parquet as t2p
from tims2parquet.simulate import simulate_bruker

KINDS = ["plain", "tailing", "overlapping", "sloping"]
AREA = 100_000


@cache
def planted(kind, step=1.0, area=AREA):
    random = np.random.default_rng(KINDS.index(kind))
    scenes = [scene(random, kind, step) for _ in range(100)]
    traces = [counted(random, area * peak + AREA * rest + 30) for _, peak, rest, _ in scenes]
    return scenes[0][0], traces, [apex for *_, apex in scenes]


@pytest.mark.parametrize("step", [0.3, 1.0, 1.8], ids=["PRM", "DDA", "DIA"])
@pytest.mark.parametrize("kind", KINDS)
def test_areas_and_fold_changes(kind, step):
    areas, doubled = (integrated(*planted(kind, step, area))["area"] for area in (AREA, 2 * AREA))
    assert np.median(abs(areas / AREA - 1)) < 0.05
    assert np.median(doubled / areas.clip(1)) == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("kind", KINDS)
def test_no_worse_than_openms(kind):
    oms = needs.peer("pyopenms")
    t, traces, apexes = planted(kind)
    picker, integrator, theirs = oms.PeakPickerChromatogram(), oms.PeakIntegrator(), []
    settings = picker.getDefaults()
    settings.setValue("gauss_width", 10.0)
    picker.setParameters(settings)
    for y, apex in zip(traces, apexes, strict=True):
        trace, picked = oms.MSChromatogram(), oms.MSChromatogram()
        trace.set_peaks((t, y))
        picker.pickChromatogram(trace, picked)
        nearest = int(abs(picked.get_peaks()[0] - apex).argmin())
        bounds = {a.getName(): a for a in picked.getFloatDataArrays()}
        left, right = (float(bounds[name][nearest]) for name in ("leftWidth", "rightWidth"))
        peak = integrator.integratePeak(trace, left, right)
        background = integrator.estimateBackground(trace, left, right, peak.apex_pos)
        # With one second between points, their sum of intensities is an area.
        theirs.append(peak.area - background.area)
    ours = integrated(t, traces, apexes)["area"]
    errors = [np.median(abs(np.array(areas) / AREA - 1)) for areas in (ours, theirs)]
    assert errors[0] <= errors[1] < 0.5


@pytest.mark.parametrize("points", [30, 60, 600])
def test_noise_has_no_apex(points):
    random, size = np.random.default_rng(points), (500, points)
    kinds = [counted(random, np.full(size, ions * PULSE)) for ions in (0.05, 0.3, 1, 10)]
    kinds += [random.normal(1000, 50, size) + slope * np.arange(points) for slope in (0, 5)]
    for traces in kinds:
        peaks = integrated(np.arange(float(points)), traces)
        assert (peaks["area"] > 0).mean() < 0.01
        assert np.isnan(peaks["apex_rt"][peaks["area"] == 0]).all()


def test_the_figures_of_a_clean_peak():
    t = np.arange(0, 100, 0.5)
    (peak,) = integrated(t, [1e4 * shape(t, 40, 3) + 100 + 2 * t])
    assert peak["area"] == pytest.approx(1e4, rel=0.005)
    assert peak["total_area"] == pytest.approx(1e4 + 100 * 99.5 + 99.5**2, rel=1e-6)
    assert (peak["apex_rt"], peak["fwhm"]) == pytest.approx((40, 2.3548 * 3), rel=0.02)
    assert peak["baseline_start"] == pytest.approx(100 + 2 * peak["peak_start"], rel=0.01)


def test_the_expected_time_and_the_window_choose_among_peaks():
    t = np.arange(120.0)
    y = [1e4 * shape(t, 30, 2) + 1e5 * shape(t, 70, 2) + 10]
    choices = [{}, {"expected": 33}, {"expected": 64}, {"window": (0, 50)}]
    assert [integrated(t, y, **choice)["apex_rt"][0] for choice in choices] == [70, 30, 70, 30]


def test_transitions_share_bounds_despite_an_interference():
    t = np.arange(120.0)
    traces = [area * shape(t, 50, 3) + 5 for area in (9e3, 5e3, 2e3)]
    traces[2] = traces[2] + 3e4 * shape(t, 90, 3)
    peaks = integrated(t, traces, group=3)
    assert peaks["area"] == pytest.approx([9e3, 5e3, 2e3], rel=0.01)
    assert len({*peaks["peak_start"]}) == len({*peaks["peak_end"]}) == 1


def test_a_missing_point_is_a_gap_and_too_few_are_no_trace():
    t = np.delete(np.arange(100.0), [49, 52])
    assert integrated(t, [1e4 * shape(t, 50, 4)])["area"][0] == pytest.approx(1e4, rel=0.01)
    assert np.isnan(integrated(t[:4], [[0, 5, 9, 0]])["area"][0])


def test_mrm_areas_match_a_reference_integration(shared_runs, out):
    t2p.convert(shared_runs / "agilent" / "qqq-mix.d", out)
    dataset = t2p.open_dataset(out)
    with (shared_runs.parent / "cases" / "qqq-mix-areas.csv").open() as file:
        known = list(csv.DictReader(file))
    rows = dataset.quantify(
        targets=[{k: row[k] for k in ("precursor_mz", "product_mz")} for row in known]
    )
    assert rows["area"].to_pylist() == pytest.approx(
        [float(row["area"]) for row in known], rel=0.03
    )
    assert (
        len({*zip(rows["precursor_mz"].to_pylist(), rows["peak_start"].to_pylist(), strict=True)})
        == 5
    )
    (flat,) = dataset.quantify(699.3, ms_level=2).to_pylist()
    assert flat["area"] < 100 and flat["total_area"] == pytest.approx(40_406, abs=1)


def test_identified_peptides_have_accurate_peaks(shared_runs, out):
    t2p.convert(shared_runs / "bruker" / "dda-hela.d", out)
    dataset = t2p.open_dataset(out)
    times = dict(dataset.sql("SELECT precursor, rt FROM spectra").fetchall())
    with (shared_runs / "expected" / "dda-hela" / "psms.csv").open() as file:
        targets = [
            {
                "peptide": row["peptide"],
                "charge": row["charge"],
                "rt (s)": times[int(row["precursor"])],
            }
            for row in csv.DictReader(file)
        ]
    rows = dataset.quantify(targets=targets).to_pandas()
    assert (rows["area"] > 0).mean() > 0.9
    assert rows["mz_error_ppm"].abs().median() < 3


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("mode, frames", [("dda", 1320), ("dia", 1020), ("prm", 900)])
def test_a_fold_change_in_simulated_runs(tmp_path, out, mode, frames):
    for seed, fold in enumerate((1, 3)):
        options = {"peaks": 6_000_000, "frames": frames, "seed": seed, "fold_change": fold}
        analytes = simulate_bruker(tmp_path / "raw" / f"{fold}.d", mode, **options).analytes
    t2p.convert(tmp_path / "raw", out)
    chosen = analytes[analytes.responds & (analytes.abundance > 1_500)]
    targets = {"mz": chosen.mz, "rt (s)": chosen.rt, "mobility": chosen.mobility}
    if mode != "dda":
        strongest = chosen.fragment_share.argmax(axis=1)
        targets |= {
            "precursor_mz": chosen.mz,
            "mz": chosen.fragment_mz[np.arange(len(chosen)), strongest],
        }
    rows = t2p.open_dataset(out).quantify(targets=targets).to_pandas()
    areas = rows[rows["area"] > 0].pivot_table("area", "name", "run").dropna()
    assert len(areas) >= 1
    assert (areas["3.d"] / areas["1.d"]).median() == pytest.approx(3, rel=0.05)


def test_a_few_ions_on_an_empty_baseline_are_a_peak():
    y = [0] * 8 + [14, 0, 144, 87, 51, 325, 661, 606, 1187, 779] + [0] * 12
    assert integrated(np.arange(30.0), [y])["area"][0] == pytest.approx(sum(y), rel=0.05)
