"""The Bruker simulator, checked through readers that other people wrote."""

import csv
import sqlite3
import struct
from contextlib import closing

import numpy as np
import openmassspec_io
import openreadout
import opentimspy
import pytest
import zstandard
from support import needs

from tims2parquet.simulate import BRUKER_MODES, simulate_bruker, simulate_cohort
from tims2parquet.simulate.lzf import lzf_compress

TDF_MODES = [mode for mode in BRUKER_MODES if not mode.startswith("tsf")]


@pytest.fixture
def simulate(tmp_path):
    def write(mode="dda", **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.d"
        defaults = {"peaks": 30_000, "frames": 45, "keep_truth": True}
        return simulate_bruker(path, mode, **defaults | options)

    return write


def query(run, sql):
    (database,) = run.path.glob("analysis.t?f")
    with closing(sqlite3.connect(f"{database.as_uri()}?immutable=1", uri=True)) as connection:
        return connection.execute(sql).fetchall()


def contents(run):
    return {file.name: file.read_bytes() for file in run.path.iterdir()}


def blob(run, frame):
    ((offset,),) = query(run, f"SELECT TimsId FROM Frames WHERE Id = {frame}")
    data = next(run.path.glob("*_bin")).read_bytes()
    return data[offset : offset + struct.unpack_from("<I", data, offset)[0]]


def intensity_near(spectrum, mz, ppm=20):
    return spectrum["intensity"][np.abs(spectrum["mz"] / mz - 1) < ppm * 1e-6].sum()


@pytest.mark.parametrize("mode", TDF_MODES)
def test_opentimspy_returns_the_truth(simulate, mode):
    run = simulate(mode)
    opentimspy.setup_opensource()
    columns = ("scan", "tof", "intensity")
    read = opentimspy.OpenTIMS(run.path).query(run.frames["id"], columns=("frame", *columns))
    assert len(read["frame"]) == run.peak_count == 30_000
    assert read["intensity"].sum() == run.total_counts
    assert np.array_equal(read["frame"], np.repeat(run.frames["id"], run.frames["peaks"]))
    for column, truth in zip(columns, zip(*run.truth.values(), strict=True), strict=True):
        assert np.array_equal(read[column], np.concatenate(truth))


@pytest.mark.parametrize(
    "options",
    [
        {"codec": 1, "schema": (1, 0)},
        {"codec": 1, "schema": (2, 0), "extra_scans": 300},
        {"codec": 1, "schema": (3, 1)},
        {"schema": (3, 8), "mz_model": 2, "polarity": "-", "empty_frames": [2]},
    ],
)
def test_openreadout_sums_frames_to_the_truth(simulate, options):
    run = simulate("ms1", frames=4, **options)
    with openreadout.open(run.path) as peer:
        assert peer.check()["ok"]
        for index, frame in enumerate(run.truth.values()):
            summed = np.bincount(frame.tof, frame.count)
            assert np.array_equal(peer.read_spectrum(index)["intensity"], summed[summed > 0])
    assert (run.truth[1].scan.max() >= run.settings.scans) == ("extra_scans" in options)


@pytest.mark.parametrize("mode", ["tsf", "tsf_imaging"])
@pytest.mark.parametrize("profile", [False, True])
@pytest.mark.parametrize("peak_widths", [False, True])
def test_openreadout_reads_tsf(simulate, mode, profile, peak_widths):
    run = simulate(
        mode, frames=6, peaks=600, tof_bins=5000, profile=profile, peak_widths=peak_widths
    )
    with openreadout.open(run.path) as peer:
        assert peer.check()["ok"]
        for index, frame in enumerate(run.truth.values()):
            lines = peer.read_spectrum(index, centroid=True)
            assert np.array_equal(lines["intensity"], frame.intensity)
            if profile:
                read = peer.read_spectrum(index)["intensity"]
                assert np.array_equal(read[read > 0], frame.profile[frame.profile > 0])
    first, stored = run.truth[1], blob(run, 1)
    lines = zstandard.decompress(stored[8 : 8 + struct.unpack_from("<I", stored, 4)[0]])
    assert lines[12 * len(first.tof) :] == (first.width.tobytes() if peak_widths else b"")


@pytest.mark.parametrize(("mode", "codec"), [("dda", 2), ("dia", 2), ("dia", 1)])
def test_openmassspec_finds_the_survey_frames(simulate, mode, codec):
    run = simulate(mode, codec=codec)
    table = openmassspec_io.read_arrow(str(run.path)).read_all()
    sizes = [len(row["mz"]) for row in table.to_pylist() if row["ms_level"] == 1]
    assert sizes == run.frames["peaks"][run.frames["msms_type"] == 0].tolist()


@pytest.mark.parametrize("mz_model", [1, 2])
def test_lines_lie_at_the_analytes_mz_despite_the_temperature(simulate, mz_model):
    # This much drift moves every line by about 20 ppm, and the digitizer is fine enough for 0.1.
    run = simulate(
        "tsf_imaging",
        frames=1,
        mz_model=mz_model,
        temperature_drift=10,
        tof_bins=4_000_000,
        peaks=1000,
    )
    with openreadout.open(run.path) as peer:
        read = peer.read_spectrum(0)["mz"]
    strong = run.analytes.mz[(run.analytes.abundance > 200) & (run.analytes.pattern == 0)]
    errors = np.abs(read / strong[:, None] - 1).min(axis=1)
    assert len(errors) > 3
    assert errors.max() < 0.5e-6


@pytest.mark.parametrize("polarity", ["+", "-"])
def test_precursors_lie_at_the_analytes_compensated_mobility(simulate, polarity):
    run = simulate(polarity=polarity, pressure_drift=5)
    ((c0, c1, c2, c3, c4, c6, c7),) = query(
        run, "SELECT C0, C1, C2, C3, C4, C6, C7 FROM TimsCalibration"
    )
    info = dict(query(run, "SELECT KeyName, Value FROM CalibrationInfo"))
    ((pressure,),) = query(run, "SELECT Pressure FROM Frames WHERE Id = 1")
    difference = float(info["MobilitiyReferencePressure"]) - pressure
    factor = 1 + float(info["MobilitiyPressureCompensationFactor"]) / 100 * difference
    scan = np.array(query(run, "SELECT ScanNumber FROM Precursors ORDER BY Id"))[:, 0]
    voltage = np.abs(c2 + (c3 - c2) / c1 * (scan - c0 - c4))
    assert (c2 < 0) == (polarity == "-")
    assert abs(factor - 1) > 0.02
    expected = run.analytes.mobility[run.precursors["analyte"]]
    assert factor * voltage / (c6 * voltage + c7) == pytest.approx(expected, rel=1e-9)


def test_a_precursors_spectrum_holds_its_fragments(simulate):
    run = simulate(frames=11, peaks=230_000)
    precursor = run.precursors[run.precursors["intensity"].argmax()]
    with openreadout.open(run.path) as peer:
        spectra = map(peer.read_spectrum, range(len(run.precursors) + 1))
        spectrum = next(s for s in spectra if s["native_id"] == f"precursor={precursor['id']}")
    explained = sum(
        intensity_near(spectrum, mz) for mz in run.analytes.fragment_mz[precursor["analyte"]]
    )
    assert explained > 0.8 * spectrum["intensity"].sum()


def test_an_analyte_elutes_at_its_apex(simulate):
    run = simulate("ms1", frames=None, peaks=300_000)
    inside = run.analytes[(run.analytes.rt > 20) & (run.analytes.rt < 100)]
    analyte = inside.abundance.argmax()
    with openreadout.open(run.path) as peer:
        trace = [
            intensity_near(peer.read_spectrum(k), inside.mz[analyte])
            for k in range(run.frame_count)
        ]
    assert np.average(run.frames["time"], weights=trace) == pytest.approx(inside.rt[analyte], abs=1)
    assert 4 <= np.sum(np.array(trace) > 0.05 * max(trace)) <= 12


def test_an_image_shows_its_pattern(simulate):
    run = simulate("tsf_imaging", frames=100)
    in_disc = run.analytes[run.analytes.pattern == 0]
    mz = in_disc.mz[in_disc.abundance.argmax()]
    with openreadout.open(run.path) as peer:
        image = np.reshape(
            [intensity_near(peer.read_spectrum(k), mz) for k in range(100)], (10, 10)
        )
    positions = query(run, "SELECT YIndexPos, XIndexPos FROM MaldiFrameInfo ORDER BY Frame")
    assert positions == list(np.ndindex(10, 10))
    assert image[4:6, 4:6].min() > 10 * image[[0, -1]].max()


def test_full_frames_compress_like_real_ones(simulate):
    run = simulate("dia", frames=17, peaks=520_000)
    assert 2.2 < len(blob(run, 1)) / len(run.truth[1].tof) < 2.6
    assert 45 < np.median(run.truth[1].count) < 60
    assert 0.6 < run.frames["peaks"][1:].mean() / 20_000 < 1.4


def test_selections_do_not_overlap_and_precursors_repeat(simulate):
    run = simulate()
    per_frame = query(run, "SELECT count(*) FROM PasefFrameMsMsInfo GROUP BY Frame")
    repeats = query(run, "SELECT DISTINCT count(*) FROM PasefFrameMsMsInfo GROUP BY Precursor")
    overlaps = query(
        run,
        """SELECT * FROM PasefFrameMsMsInfo a JOIN PasefFrameMsMsInfo b USING (Frame)
           WHERE a.ScanNumBegin < b.ScanNumBegin AND b.ScanNumBegin < a.ScanNumEnd""",
    )
    assert 9 <= np.mean(per_frame) <= 10
    assert sorted(repeats) == [(count,) for count in range(1, 7)]
    assert not overlaps


@pytest.mark.parametrize(
    ("mode", "options", "sql", "expected"),
    [
        ("prm", {}, "SELECT count(*) > 2 * count(DISTINCT Frame) FROM PrmFrameMsMsInfo", [(1,)]),
        (
            "dia",
            {},
            "SELECT WindowGroup FROM DiaFrameMsMsInfo WHERE Frame IN (2, 17, 19)",
            [(1,), (16,), (1,)],
        ),
        (
            "diagonal",
            {},
            "SELECT DISTINCT count(*) FROM DiaFrameMsMsWindows GROUP BY WindowGroup",
            [(927,)],
        ),
        (
            "msms",
            {},
            "SELECT Frame, Parent FROM FrameMsMsInfo LIMIT 4",
            [(2, 1), (3, 1), (4, 1), (6, 5)],
        ),
        ("maldi_pasef", {}, "SELECT DISTINCT Precursor FROM PasefFrameMsMsInfo", [(None,)]),
        ("mixed", {}, "SELECT DISTINCT MsMsType FROM Frames", [(0,), (8,), (9,), (10,), (2,)]),
        (
            "mixed",
            {"schema": (2, 0)},
            "SELECT DISTINCT Polarity, MzCalibration FROM Frames",
            [("+", 1), ("-", 2), ("+", 3)],
        ),
        (
            "dda",
            {"null_precursors": True},
            "SELECT MonoisotopicMz IS NULL, Charge IS NULL, Parent IS NULL FROM Precursors LIMIT 4",
            [(0, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1)],
        ),
        (
            "dda",
            {"blobless_frames": [3], "empty_frames": [5]},
            "SELECT Id, TimsId IS NULL FROM Frames WHERE NumPeaks = 0",
            [(3, 1), (5, 0)],
        ),
        (
            "ms1",
            {"vary_accumulation": True},
            "SELECT count(DISTINCT AccumulationTime) > 40 FROM Frames",
            [(1,)],
        ),
        ("ms1", {"frame_properties": 150}, "SELECT count(*) FROM FrameProperties", [(150 * 45,)]),
        (
            "ms1",
            {},
            "SELECT DISTINCT typeof(Value) FROM Properties ORDER BY 1",
            [("blob",), ("integer",), ("null",), ("real",), ("text",)],
        ),
        (
            "ms1",
            {},
            "SELECT Value FROM GlobalMetadata WHERE Key = 'InstrumentName'",
            [("timsTOF (simulated)",)],
        ),
    ],
)
def test_tables(simulate, mode, options, sql, expected):
    assert query(simulate(mode, **options), sql) == expected


@pytest.mark.parametrize(
    ("schema", "last_column", "dia", "prm"),
    [
        ((1, 0), "PropertyGroup", False, False),
        ((2, 0), "RampTime", False, False),
        ((3, 1), "RampTime", True, False),
        ((3, 7), "Pressure", True, True),
        ((3, 8), "Denoised", True, True),
    ],
)
def test_schemas_differ_in_tables_and_columns(simulate, schema, last_column, dia, prm):
    run = simulate("ms1", frames=2, schema=schema)
    tables = {name for (name,) in query(run, "SELECT name FROM sqlite_master")}
    assert query(run, "PRAGMA table_info(Frames)")[-1][1] == last_column
    assert ("DiaFrameMsMsWindows" in tables, "PrmTargets" in tables) == (dia, prm)


@pytest.mark.parametrize("mode", BRUKER_MODES)
def test_a_tiny_run_has_its_peaks(simulate, mode):
    run = simulate(mode, frames=None, peaks=7)
    assert query(run, "SELECT sum(NumPeaks), count(*) FROM Frames") == [(7, run.frame_count)]


def test_the_seed_decides_the_bytes_and_threads_do_not(simulate):
    one, three, other = (
        simulate(frames=200, seed=seed, threads=threads)
        for seed, threads in ((1, 1), (1, 3), (2, 1))
    )
    assert contents(one) == contents(three) != contents(other)
    assert np.array_equal(one.analytes.mz[:500], other.analytes.mz[:500])


@pytest.mark.parametrize(
    ("mode", "options", "message"),
    [
        ("swath", {}, "mode must be one of"),
        ("dia", {"schema": (2, 0)}, "schema must be one of"),
        ("dda", {"peaks": 0}, "peaks must be positive"),
        ("dda", {"extra_scans": 5}, "0 with codec 2"),
        ("dda", {"empty_frames": [46]}, "frames 1 to 45"),
    ],
)
def test_impossible_options_are_refused(simulate, tmp_path, mode, options, message):
    with pytest.raises(ValueError, match=message):
        simulate(mode, **options)
    assert not list(tmp_path.iterdir())


def test_an_existing_path_is_refused(tmp_path):
    with pytest.raises(FileExistsError, match="already exists"):
        simulate_bruker(tmp_path)


def test_a_cohort_shares_its_sample_and_differs_by_condition(tmp_path):
    control, treated, dia = simulate_cohort(tmp_path, runs=3, peaks=40_000)
    with (tmp_path / "samples.csv").open(encoding="utf-8") as file:
        rows = [(row["run"], row["condition"]) for row in csv.DictReader(file)]
    assert rows == [
        (control.path.name, "control"),
        (treated.path.name, "treated"),
        (dia.path.name, "control"),
    ]
    assert np.array_equal(control.analytes.rt[:1000], dia.analytes.rt[:1000])
    ratio = treated.analytes.abundance[:1000] / control.analytes.abundance[:1000]
    assert np.array_equal(ratio, np.where(control.analytes.responds[:1000], 4, 1))
    assert 50 < np.sum(ratio == 4) < 150


@pytest.mark.parametrize("size", [1, 2, 33, 100_000])
def test_lzf_takes_data_that_does_not_compress(size):
    data = np.random.default_rng(size).integers(256, size=size, dtype=np.uint8)
    assert needs.liblzf().decompress(lzf_compress(data), size) == data.tobytes()
