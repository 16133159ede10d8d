"""The quality figures, against planted faults, the vendor's own tables and arithmetic."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from support import series as planted
from support.helpers import edit

import tims2parquet as t2p
from tims2parquet.analysis.quality import table
from tims2parquet.analysis.quality.survey import Survey, dropouts
from tims2parquet.simulate import simulate_bruker


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    runs = planted.simulate_series(folder)
    return t2p.open_dataset(folder / "out"), runs


def by_run(rows):
    return {row["run"]: row for row in rows.to_pylist()}


def flags(rows):
    return {run: row["flags"] for run, row in by_run(rows).items() if row["flags"]}


def test_exactly_the_planted_faults_are_flagged(series):
    rows = series[0].qc()
    assert flags(rows) == {
        planted.DRIFTED: ["calibrant_error_ppm"],
        planted.DROPOUT: ["dropouts"],
        planted.WEAK: ["tic"],
    }
    assert (
        "only 25% of the median of this method's 8 runs" in by_run(rows)[planted.WEAK]["reasons"][0]
    )


def test_the_planted_values_are_measured(series):
    dataset, runs = series
    for run, row in by_run(dataset.qc()).items():
        for mz, mobility in planted.CALIBRANTS.items():
            error = planted.DRIFT_PPM * (run == planted.DRIFTED)
            assert row[f"calibrant_{mz:.0f}_error_ppm"] == pytest.approx(error, abs=1)
            assert row[f"calibrant_{mz:.0f}_mobility"] == pytest.approx(mobility, abs=0.002)
        assert row["calibrant_1222_error_ppm"] is row["calibrant_602_error_ppm"] is None
        gap = np.ptp(runs[run].frames["time"][planted.EMPTY_FRAMES]) * (run == planted.DROPOUT)
        assert row["dropout_seconds"] == pytest.approx(gap, abs=1.5)


def test_standards_show_the_drift_and_the_weak_injection(series):
    dataset, runs = series
    rows = dataset.qc(targets=planted.standards_of(runs["run_00.d"]))
    assert flags(rows) == {
        planted.DRIFTED: ["calibrant_error_ppm", "target_error_ppm"],
        planted.DROPOUT: ["dropouts"],
        planted.WEAK: ["tic", "target_area_ratio"],
    }
    weak = by_run(rows)[planted.WEAK]
    assert (weak["targets_found"], weak["target_area_ratio"]) == (4, pytest.approx(0.25, rel=0.2))


def test_two_runs_are_not_compared(series):
    assert flags(series[0].qc(runs=[planted.WEAK, "run_00"])) == {}


def test_the_view_is_computed_only_when_it_is_named(series, monkeypatch):
    dataset = series[0]
    assert dataset.sql("FROM qc").fetchall() == [
        tuple(r.values()) for r in dataset.qc().to_pylist()
    ]
    assert dataset.pandas("qc").shape == dataset.qc().shape
    monkeypatch.setattr(table, "qc", lambda *_: pytest.fail("the view was computed"))
    assert dataset.sql("SELECT count(*) FROM runs WHERE run <> 'qc' -- no qc").fetchall() == [(8,)]
    assert dataset.sql("SHOW TABLES").fetchall()
    assert "VIEW qc" not in dataset.definitions()


def test_the_view_follows_a_replaced_run(tmp_path):
    run = simulate_bruker(tmp_path / "a.d", peaks=5_000, frames=30, temperature_drift=0).path
    t2p.convert(run, tmp_path / "out")
    dataset = t2p.open_dataset(tmp_path / "out")
    for tic in (10, 20):
        edit(run, f"UPDATE Frames SET SummedIntensities = {tic} * (Id = 1)")
        t2p.convert(run, tmp_path / "out", overwrite=True)
        assert dataset.sql("SELECT tic, temperature_drift FROM qc").fetchall() == [(tic, 0)]


def test_identifications_are_counted_at_one_percent(tmp_path):
    identified = planted.write_identifications(tmp_path, ["first.d"])
    (row,) = t2p.open_dataset(tmp_path / "out", psms=tmp_path / "psms.csv").qc().to_pylist()
    assert row["psm_count"] == 20
    assert row["peptide_count"] == len({each[2] for each in identified[:20]})
    assert row["psm_error_ppm"] == pytest.approx(3, abs=0.05)
    assert row["calibrant_error_ppm"] is None


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([100] * 20 + [5] * 4 + [100] * 20 + [0] + [90] * 5, [(20, 24), (44, 45)]),
        ([100] * 30 + [1] * 10, []),
        ([1] * 15 + [100] * 30, []),
        ([10] * 20 + [5000] * 12 + [10] * 20, []),
    ],
    ids=["two gaps", "a valve at the end", "a late start", "a large peak"],
)
def test_dropouts(levels, expected):
    assert dropouts(Survey(np.arange(len(levels)), np.array(levels, float), True)) == expected


def test_real_runs_against_their_own_tables(real_dataset, shared_runs):
    rows = by_run(real_dataset.qc())
    path = shared_runs / "bruker" / "dda-scp.d" / "analysis.tdf"
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
        expected = database.execute(
            "SELECT (SELECT sum(SummedIntensities) FROM Frames WHERE MsMsType = 0), "
            "(SELECT avg(coalesce(Charge, 0) = 2) FROM Precursors), max(T1) - min(T1), "
            "max(Pressure) - min(Pressure) FROM Frames"
        ).fetchone()
    names = ("tic", "charge_2", "temperature_drift", "pressure_drift")
    assert [rows["dda-scp.d"][name] for name in names] == pytest.approx(expected)
    # Pictures of m/z by mobility show these ions, and no others, at the mix's known places.
    found = {
        run: [mz for mz in (622, 922, 1222, 602, 1034, 1334) if row[f"calibrant_{mz}_mobility"]]
        for run, row in rows.items()
    }
    assert {run: ions for run, ions in found.items() if ions} == {
        "dda-hela.d": [622, 922, 1222],
        "dda-scp.d": [622, 922],
        "dia-idleflow.d": [1222],
        "dia-pro.d": [622, 922, 1222],
    }
    assert not any(row["dropouts"] for row in rows.values())
    assert rows["maldi-imaging-tdf.d"]["dropouts"] is None
    assert "Frame 6 cannot be read" in rows["dda-lzf-truncated.d"]["reasons"][0]
