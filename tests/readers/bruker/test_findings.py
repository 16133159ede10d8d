"""Runs that are unfinished, damaged or of another kind."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from support.helpers import contents, edit

import tims2parquet as t2p

SET = "UPDATE GlobalMetadata SET Value = '{1}' WHERE Key = '{0}';".format


def codes(path):
    return {finding.code for finding in t2p.check(path)}


def test_an_intact_run_has_no_findings(simulated, command):
    run = simulated().path
    assert command("check", run) == (0, f"{run}: OK\n", "")


@pytest.mark.parametrize(
    ("script", "code"),
    [
        (SET("ClosedProperly", 0), "not_closed_properly"),
        (SET("TimsCompressionType", 7), "unsupported_compression"),
        ("UPDATE MzCalibration SET ModelType = 9", "calibration_not_applied"),
        ("UPDATE TimsCalibration SET ModelType = 9", "calibration_not_applied"),
        ("UPDATE MzCalibration SET C7 = 3", "calibration_unvalidated"),
        ("UPDATE Frames SET NumPeaks = NumPeaks + 1 WHERE Id = 12", "peak_count_mismatch"),
        ("UPDATE Frames SET TimsId = 1e9 WHERE Id = 12", "bad_frame"),
        ("DELETE FROM Frames WHERE Id = 2", "dangling_reference"),
        ("UPDATE PasefFrameMsMsInfo SET ScanNumEnd = 5000 WHERE Frame = 2", "dangling_reference"),
        ("DELETE FROM Frames WHERE Id > 12", "index_ends_early"),
    ],
)
def test_check_reports_each_finding(simulated, script, code):
    run = simulated(mz_model=2).path
    edit(run, script)
    assert code in codes(run)


def test_conversion_stores_findings_and_prints_warnings(simulated, command, tmp_path):
    run = simulated().path
    (run / "calibration.sqlite").write_bytes(b"later")
    (run / "chromatography-data.sqlite").write_bytes(b"traces")
    status, _, errors = command(run, tmp_path / "out", "--acquisition-calibration")
    assert status == 0
    assert "Warning: run.d: its LC or UV traces (chromatography-data.sqlite)" in errors
    stored = t2p.open_dataset(tmp_path / "out").sql("SELECT code FROM findings").fetchall()
    assert stored == [("data_not_converted",), ("unreadable_recalibration",)]


def test_an_unknown_model_needs_consent_to_be_approximated(simulated, tmp_path):
    run = simulated().path
    edit(run, "UPDATE MzCalibration SET ModelType = 9")
    with pytest.raises(t2p.ConversionError, match=r"unknown model type 9.*--approximate-calib"):
        t2p.convert(run, tmp_path / "out")
    t2p.convert(run, tmp_path / "out", approximate_calibration=True)
    dataset = t2p.open_dataset(tmp_path / "out")
    recorded = dataset.sql("SELECT approximate_calibration, mz_conversion FROM runs").fetchall()[0]
    assert recorded == (True, "acquisition-range approximation")
    assert dataset.spectrum("run", 0).to_spectrl().user_params[0].name == "approximate calibration"


@pytest.mark.parametrize("codec", [1, 2])
def test_a_cut_off_frame_is_named(simulated, command, tmp_path, codec):
    run = simulated(codec=codec)
    binary = run.path / "analysis.tdf_bin"
    with t2p.open_run(run.path) as raw:
        kept = len(raw.peaks(range(1, 45)).read_all())
    with closing(sqlite3.connect(run.path / "analysis.tdf")) as database:
        (last,) = database.execute("SELECT max(TimsId) FROM Frames").fetchone()
    binary.write_bytes(binary.read_bytes()[: last + 20])
    status, _, errors = command(run.path, tmp_path / "out")
    assert (status, "run.d: frame 45 cannot be read" in errors) == (1, True)
    assert command("check", run.path)[0] == 1
    (outcome,) = t2p.convert(run.path, tmp_path / "out", skip_bad_frames=True)
    assert outcome.peaks == kept


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"analysis.baf": b""}, "Bruker BAF run"),
        ({"DATA.MS": b""}, "ChemStation"),
        ({"analysis.tdf": b""}, "no analysis.tdf_bin"),
        ({"analysis.tdf": b"text" * 100, "analysis.tdf_bin": b""}, "not an intact timsTOF SQLite"),
    ],
)
def test_other_folders_are_refused_by_name(command, tmp_path, files, named):
    run = tmp_path / "other.d"
    run.mkdir()
    for name, data in files.items():
        (run / name).write_bytes(data)
    for arguments in ((run, tmp_path / "out"), ("info", run)):
        status, _, errors = command(*arguments)
        assert status == 1
        assert named in errors and "other.d" in errors


def acquisition_in_progress(run, last_frame):
    """A copy of `run` that was cut off with its frames up to `last_frame` only in the log."""
    live, copy = run.with_name("live.d"), run.with_name("unfinished.d")
    shutil.copytree(run, live)
    edit(live, SET("ClosedProperly", 0) + "DELETE FROM Frames WHERE Id > 3; VACUUM;")
    with closing(sqlite3.connect(live / "analysis.tdf", isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;")
        database.execute("ATTACH ? AS whole", [str(run / "analysis.tdf")])
        for frame in range(4, last_frame + 1):
            database.execute("INSERT INTO Frames SELECT * FROM whole.Frames WHERE Id = ?", [frame])
        shutil.copytree(live, copy, ignore=shutil.ignore_patterns("*-shm"))
    return copy


def test_rows_that_are_only_in_the_log_are_converted(simulated, tmp_path):
    run = simulated("ms1")
    unfinished = acquisition_in_progress(run.path, run.frame_count)
    before = contents(unfinished)
    (outcome,) = t2p.convert(unfinished, tmp_path / "out")
    assert outcome.peaks == run.peak_count
    assert {f.code for f in outcome.findings} == {"wal_applied", "not_closed_properly"}
    assert t2p.info(unfinished)["details"]["wal_commits_applied"] == run.frame_count - 3
    assert contents(unfinished) == before


def test_a_stale_log_does_not_cut_a_finished_run_short(simulated, tmp_path):
    run = simulated("ms1")
    shutil.copy(acquisition_in_progress(run.path, 10) / "analysis.tdf-wal", run.path)
    before = contents(run.path)
    (outcome,) = t2p.convert(run.path, tmp_path / "out")
    assert (outcome.peaks, [f.code for f in outcome.findings]) == (run.peak_count, ["wal_stale"])
    assert contents(run.path) == before


def test_info_says_the_same_of_a_run_and_of_its_dataset(simulated, command, tmp_path):
    run = simulated("mixed", sample_name="Sample \x1b[31m")
    t2p.convert(run.path, tmp_path / "out")
    raw = json.loads(command("info", run.path, "--format", "json")[1])
    (stored,) = json.loads(command("info", tmp_path / "out", "--json")[1])["runs"]
    assert raw.items() <= stored.items()
    assert (raw["peak_count"], raw["polarities"]) == (run.peak_count, "+-")
    readable = command("info", run.path)[1]
    assert "30,000" in readable and "\x1b" not in readable
