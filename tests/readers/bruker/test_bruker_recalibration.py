"""`calibration.sqlite`, in files made for the purpose, against Bruker's own library."""

import ctypes
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support import needs
from support.helpers import edit, largest_ppm, rows

import tims2parquet as t2p

FILE = "calibration.sqlite"
GLOBAL_COMPENSATION = 1


def write_states(run, *sources):
    """State n has frame calibrators 10 n ppm up, a reference 7 n ppm up, and 1/K0 n% down."""
    (own,) = run.glob("analysis.t?f")
    with closing(sqlite3.connect(run / FILE)) as database:
        database.execute("ATTACH ? AS own", [str(own)])
        database.execute("CREATE TEMP TABLE s (n INTEGER, source TEXT)")
        database.executemany("INSERT INTO s VALUES (?, ?)", enumerate(sources, 1))
        columns = [row[1] for row in database.execute("PRAGMA own.table_info(MzCalibration)")]
        others = ", ".join(name for name in columns if name[0] == "C" and int(name[1:]) > 1)
        is_tdf = own.suffix == ".tdf"
        curves = ", ".join(f"C{k}" if is_tdf else f"0.0 AS C{k}" for k in range(10))
        database.executescript(f"""
            CREATE TABLE main.GlobalMetadata (Key, Value);
            INSERT INTO main.GlobalMetadata VALUES ('SchemaType', 'CALIBRATION_SQLITE'),
                ('SchemaVersionMajor', '1'), ('SchemaVersionMinor', '0');
            CREATE TABLE CalibrationState AS SELECT n AS Id, 'key' || n AS Key,
                (2030 - n) || '-01-01T00:00:00+00:00' AS DateTime, source AS Source,
                n AS PositiveReferenceCalibratorId, n AS NegativeReferenceCalibratorId,
                CAST(1 AS INTEGER) AS HasFrameCalibrators FROM s;
            CREATE TABLE main.CalibrationInfo AS
                SELECT n AS CalibrationState, i.* FROM s, own.CalibrationInfo i;
            CREATE TEMP TABLE m AS SELECT * FROM own.MzCalibration LIMIT 1;
            CREATE TABLE DigitizerConstants AS SELECT n AS CalibrationState, DigitizerTimebase,
                DigitizerDelay + 0.01 AS DigitizerDelay FROM s, m;
            CREATE TABLE RefMzCalibration AS SELECT n AS CalibrationState, n AS Id, ModelType, T1,
                T2, dC1, dC2, C0, C1 * (1 + 7e-6 * n) AS C1, {others} FROM s, m;
            CREATE TABLE FrameMzCalibration AS SELECT n AS CalibrationState, f.Id + 5 AS Id,
                ModelType, C0, C1 * (1 + 1e-5 * n + 1e-8 * f.Id) AS C1, {others}
                FROM s, m, own.Frames f;
            CREATE TABLE FrameMzCalibrationMapping AS SELECT n AS CalibrationState, Id AS FrameId,
                Id + 5 AS FrameMzCalibrationId FROM s, own.Frames;
            CREATE TABLE main.TimsCalibration AS SELECT n AS CalibrationState, Id + 3 AS Id,
                ModelType, {curves} FROM s, {"own.TimsCalibration" if is_tdf else "m WHERE 0"};
            UPDATE main.TimsCalibration
                SET C6 = C6 * (1 + CalibrationState / 100.0),
                    C7 = C7 * (1 + CalibrationState / 100.0);
            CREATE TABLE TimsCalibrationMapping AS SELECT n AS CalibrationState, Id AS FrameId,
                {"TimsCalibration + 3" if is_tdf else "0"} AS TimsCalibrationId
                FROM s, own.Frames WHERE {int(is_tdf)};
        """)


def vendor_values(run, function, frames, positions, recalibrated=True):
    """A conversion by Bruker's library, of each position in its frame."""
    bridge = needs.peer("opentims_bruker_bridge")
    try:
        library = ctypes.CDLL(str(Path(bridge.__file__).with_name("libtimsdata.so")))
    except OSError:
        pytest.skip("Bruker's library does not run on this system")
    prefix = function.partition("_")[0]
    opener = library.tims_open_v2 if prefix == "tims" else library.tsf_open
    opener.restype = ctypes.c_uint64
    handle = ctypes.c_uint64(opener(bytes(run), int(recalibrated), GLOBAL_COMPENSATION))
    assert handle.value
    results = []
    for frame, position in zip(frames, positions, strict=True):
        given, result = ctypes.c_double(position), ctypes.c_double()
        arguments = ctypes.c_int64(frame), ctypes.byref(given), ctypes.byref(result), 1
        assert getattr(library, function)(handle, *arguments)
        results.append(result.value)
    getattr(library, f"{prefix}_close")(handle)
    return np.array(results)


@pytest.fixture
def copy(shared_runs, tmp_path):
    def make(name):
        run = tmp_path / f"{name}.d"
        run.mkdir()
        for file in (shared_runs / "bruker" / run.name).iterdir():
            shutil.copyfile(file, run / file.name)
        return run

    return make


@pytest.mark.parametrize(
    "name", ["dda-scp", "dda-flex", "maldi-pasef-negative", "maldi-imaging-tsf"]
)
@pytest.mark.parametrize(
    ("script", "state"),
    [
        ("", 2),
        ("UPDATE CalibrationState SET HasFrameCalibrators = 0", 2),
        ("DELETE FROM FrameMzCalibrationMapping WHERE CalibrationState = 2 AND FrameId = 1", 1),
        ("DELETE FROM TimsCalibrationMapping WHERE CalibrationState = 2 AND FrameId = 1", None),
        ("DELETE FROM FrameMzCalibrationMapping WHERE FrameId = 1", 0),
        ("DELETE FROM CalibrationState", 0),
    ],
    ids=["frames", "reference", "lacks_mz", "lacks_mobility", "all_incomplete", "no_state"],
)
def test_values_are_the_vendors(copy, name, script, state):
    path, is_tsf = copy(name), name.endswith("tsf")
    write_states(path, "timsTOF", "DataAnalysis")
    edit(path, script, FILE)
    state = (2 if is_tsf else 1) if state is None else state
    with t2p.open_run(path) as run:
        assert run.summary()["calibration"] == ["acquisition", "instrument", "recalibration"][state]
        ids = run.frames["frame"].to_pylist()
        points = run.peaks(ids[:: 1 + len(ids) // 4], exact_mz=True).read_all()
    points = points.take(np.linspace(0, len(points) - 1, 200).astype(int)).to_pydict()
    function = f"{'tsf' if is_tsf else 'tims'}_index_to_mz"
    expected = vendor_values(path, function, points["frame"], points["tof"])
    assert largest_ppm(points["mz"], expected) <= 0.001
    if not is_tsf:
        expected = vendor_values(path, "tims_scannum_to_oneoverk0", points["frame"], points["scan"])
        assert np.abs(points["mobility"] - expected).max() <= 1e-9


@pytest.mark.parametrize("name", ["dda-scp", "dda-flex"])
def test_precursors_follow_the_applied_calibration(copy, name):
    path = copy(name)
    write_states(path, "DataAnalysis")
    spectra = []
    for as_acquired in (True, False):
        with t2p.open_run(path, acquisition_calibration=as_acquired) as run:
            table = run.spectra().read_all()
            spectra.append(table.filter(table["ccs"].is_valid()).to_pandas())
    old, new = spectra
    parents = old.parent_frame.astype(int)
    for column in ("precursor_mz", "monoisotopic_mz", "largest_peak_mz", "average_mz"):
        indices = vendor_values(path, "tims_mz_to_index", parents, old[column], recalibrated=False)
        assert (
            largest_ppm(new[column], vendor_values(path, "tims_index_to_mz", parents, indices))
            <= 0.001
        )
    assert new.isolation_mz.equals(old.isolation_mz)
    scans = vendor_values(path, "tims_oneoverk0_to_scannum", parents, old.mobility, False)
    expected = vendor_values(path, "tims_scannum_to_oneoverk0", parents, scans)
    assert np.abs(new.mobility - expected).max() <= 1e-7
    assert largest_ppm(new.ccs / old.ccs, new.mobility / old.mobility) < 1


def test_a_recalibration_that_is_added_later_is_noticed(simulated, command, tmp_path):
    run, out = simulated().path, tmp_path / "out"
    state = "SELECT calibration, acquisition_calibration, (SELECT sum(mz) FROM peaks) FROM runs"
    t2p.convert(run, out)
    ((*_, acquired),) = rows(out, state)
    write_states(run, "DataAnalysis")
    assert [finding.code for finding in t2p.check(out, run)] == ["source_mismatch"]
    assert [t2p.convert(run, out)[0].status for _ in range(2)] == ["converted", "skipped"]
    assert rows(out, state)[0][:2] == ("recalibration", False)
    assert rows(out, state)[0][2] / acquired - 1 > 5e-6
    assert [finding.code for finding in t2p.check(out, run)] == ["source_matches"]
    assert "1 run converted" in command(run, out, "--acquisition-calibration")[1]
    assert rows(out, state) == [("acquisition", True, pytest.approx(acquired, rel=1e-12))]
    assert [finding.code for finding in t2p.check(out, run)] == ["source_matches"]


@pytest.mark.parametrize("unapplied", [False, True])
def test_the_instruments_own_state_is_not_called_a_later_one(simulated, unapplied):
    path = simulated("tsf").path
    write_states(path, "timsTOF")
    with t2p.open_run(path, acquisition_calibration=unapplied) as run:
        (finding,) = run.findings()
    assert finding.code == "instrument_calibration"
    assert "later" not in finding.message


@pytest.mark.parametrize(
    "script",
    [
        None,
        "DROP TABLE CalibrationState",
        "DROP TABLE FrameMzCalibrationMapping",
        "DELETE FROM DigitizerConstants",
        "DELETE FROM FrameMzCalibration WHERE Id = 6",
        "UPDATE FrameMzCalibration SET ModelType = 9",
        "UPDATE FrameMzCalibration SET C1 = 'x'",
        "UPDATE TimsCalibration SET ModelType = 9",
        "UPDATE GlobalMetadata SET Value = '2' WHERE Key = 'SchemaVersionMajor'",
    ],
)
def test_a_file_that_is_not_understood_is_refused(simulated, tmp_path, script):
    run = simulated().path
    if script:
        write_states(run, "DataAnalysis")
        edit(run, script, FILE)
    else:
        (run / FILE).write_bytes(b"no database" * 100)
    with pytest.raises(
        t2p.ConversionError, match=r"calibration\.sqlite.*--acquisition-calibration"
    ):
        t2p.convert(run, tmp_path / "out", approximate_calibration=True)
    assert t2p.convert(run, tmp_path / "out", acquisition_calibration=True)[0].peaks == 30_000


def test_an_empty_file_is_no_recalibration(simulated):
    run = simulated().path
    (run / FILE).touch()
    assert t2p.check(run) == []
