"""Real runs against the vendor's exports, and against the summaries that they store."""

import json
import re

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import needs
from support.agilent import by_frame, copy_run, finding_codes, read_export, read_peaks

import tims2parquet as t2p
from tims2parquet.core.calibration import AGILENT_TOF, mz_from_index
from tims2parquet.core.options import ReadOptions
from tims2parquet.errors import BadFrameError, RunError
from tims2parquet.readers.agilent.flight_times import FlightTimes
from tims2parquet.readers.agilent.folder import Folder
from tims2parquet.readers.agilent.index import Index

SINGLE_PRECISION = 2.0**-23

# The scans without data, and the findings on opening.
RUNS = {
    "amber": (0, []),
    "black": (0, ["profile_missing"]),
    "copper": (1, []),
    "cyan": (0, ["default_calibration"]),
    "entab": (0, []),
    "gold": (0, []),
    "ims-allions": (0, []),
    "ims-ccs": (0, []),
    "qqq-apci": (0, []),
    "qqq-gfb": (182, ["data_missing"]),
    "qqq-mix": (0, []),
    "qqq-mrm": (0, []),
    "qqq-sim": (0, []),
    "qqq-thyrox": (233, ["data_missing"]),
    "qtof-index": (1333, ["data_missing"]),
    "silver": (0, []),
    "yellow": (0, []),
}


def stored(path, field):
    return Index(Folder(path)).records.reals(field)


def per_frame(run, points, function):
    ids = run.frames["frame"].to_pylist()
    return np.array([function(points[frame]) if frame in points else 0.0 for frame in ids])


def summaries(run, points):
    """Each frame's sum, maximum and base peak m/z."""
    return (
        per_frame(run, points, lambda own: own["intensity"].sum()),
        per_frame(run, points, lambda own: own["intensity"].max()),
        per_frame(run, points, lambda own: own["mz"][own["intensity"].argmax()]),
    )


def test_no_run_is_left_out(shared_runs):
    assert {path.stem for path in (shared_runs / "agilent").glob("*.d")} == set(RUNS)


@pytest.mark.parametrize("name", RUNS)
def test_conversion_keeps_every_point(real, name, tmp_path):
    bad_frames, codes = RUNS[name]
    assert finding_codes(real(name)) == codes
    if bad_frames:
        with pytest.raises(BadFrameError, match=r"MSProfile\.bin.*--skip-bad-frames"):
            read_peaks(real(name))
    t2p.convert(real(name), tmp_path, skip_bad_frames=bool(bad_frames))
    with t2p.open_run(real(name), skip_bad_frames=True) as run:
        expected = run.peaks().read_all()
    order = [(column, "ascending") for column in ("frame", "scan", "mz", "intensity")]
    written = duckdb.read_parquet(f"{tmp_path}/peaks/**/*.parquet").select(*expected.column_names)
    assert pa.table(written).cast(expected.schema).sort_by(order) == expected.sort_by(order)
    summary = duckdb.read_parquet(f"{tmp_path}/runs/*/*.parquet")
    assert summary.select("vendor, skipped_frames").fetchall() == [("Agilent", bad_frames)]


def test_quadrupole_profiles_equal_the_export(real, shared_runs):
    with t2p.open_run(real("qqq-apci")) as run:
        spectra = run.spectra().read_all().to_pylist()
    exports = read_export(shared_runs, "qqq-apci", "spectrum")
    for ours, theirs in zip(spectra, exports, strict=True):
        signal = theirs.intensity != 0
        assert ours["native_id"] == theirs.id
        assert_array_equal(ours["intensity"], theirs.intensity[signal])
        assert_allclose(ours["mz"], theirs.x[signal], rtol=SINGLE_PRECISION)


@pytest.mark.parametrize("name", ["qqq-apci", "qqq-gfb", "qqq-thyrox"])
def test_scans_are_described_as_in_the_export(real, shared_runs, name):
    with t2p.open_run(real(name)) as run:
        rows = zip(run.spectrum_index().spectra.to_pylist(), run.frames.to_pylist(), strict=True)
    scans = {spectrum["native_id"]: spectrum | frame for spectrum, frame in rows}
    exports = list(read_export(shared_runs, name, "spectrum"))
    assert len(exports) == sum(scan["scan_type"] != "mrm" for scan in scans.values())
    for theirs in exports:
        ours, params = scans[theirs.id], theirs.params
        assert ours["polarity"] == ("+" if "positive scan" in params else "-")
        assert ours["rt"] == pytest.approx(60 * float(params["scan start time"]))
        for column, param in {
            "ms_level": "ms level",
            "precursor_mz": "selected ion m/z",
            "collision_energy": "collision energy",
            "mz_lower": "scan window lower limit",
            "mz_upper": "scan window upper limit",
        }.items():
            expected = pytest.approx(float(params[param])) if param in params else None
            assert ours[column] == expected, (theirs.id, column)


@pytest.mark.parametrize("name", ["qqq-gfb", "qqq-mix", "qqq-mrm", "qqq-sim", "qqq-thyrox"])
def test_one_query_gives_each_exported_chromatogram(real, shared_runs, name):
    with t2p.open_run(real(name), skip_bad_frames=True) as run:
        database = duckdb.connect()
        database.register("peaks", run.peaks().read_all())
        database.register("spectra", run.spectrum_index().spectra)
        database.register("frames", run.frames)
        tic = run.frames["tic"].to_numpy()
    total, *transitions = read_export(shared_runs, name, "chromatogram")
    assert_allclose(tic, total.intensity, rtol=SINGLE_PRECISION)
    assert transitions
    for theirs in transitions:
        named = {key: float(value) for key, value in re.findall(r"(\w+)=(\S+)", theirs.id)}
        ours = database.execute(
            """SELECT spectra.rt, intensity
               FROM peaks JOIN spectra USING (frame) JOIN frames USING (frame)
               WHERE scan_type IN ('mrm', 'sim') AND abs(mz - $product) < 0.1
                 AND (scan_type = 'sim' OR abs(precursor_mz - $precursor) < 0.01)
                 AND spectra.rt / 60 BETWEEN $start - 1e-6 AND $end + 1e-6
               ORDER BY spectra.rt""",
            {"precursor": named["Q1"], "product": named.get("Q3", named["Q1"])}
            | {key: named[key] for key in ("start", "end")},
        ).fetchnumpy()
        assert_array_equal(ours["intensity"], theirs.intensity, theirs.id)
        assert_allclose(ours["rt"], 60 * theirs.x, rtol=SINGLE_PRECISION)


def test_drift_bins_equal_the_export(real, shared_runs):
    with t2p.open_run(real("ims-ccs")) as run:
        points = by_frame(run.peaks(exact_mz=True))
        times = dict(zip(points, run.frames["rt"].to_pylist(), strict=True))
        assert run.summary()["mobility_unit"] == "ms"
    bins = [(frame, scan) for frame, own in points.items() for scan in np.unique(own["scan"])]
    exports = read_export(shared_runs, "ims-ccs", "spectrum")
    for (frame, scan), theirs in zip(bins, exports, strict=True):
        own, signal = points[frame], theirs.intensity != 0
        in_bin = own["scan"] == scan
        assert_array_equal(own["intensity"][in_bin], theirs.intensity[signal])
        assert_allclose(own["mz"][in_bin], theirs.x[signal], rtol=SINGLE_PRECISION)
        assert_allclose(own["mobility"][in_bin], float(theirs.params["ion mobility drift time"]))
        assert times[frame] == pytest.approx(60 * float(theirs.params["scan start time"]))


@pytest.mark.parametrize("name", ["ims-ccs", "ims-allions"])
def test_the_sum_of_a_frame_is_not_counted_twice(real, name):
    with t2p.open_run(real(name)) as run:
        assert_array_equal(summaries(run, by_frame(run.peaks()))[0], run.frames["tic"])
        spectra = run.spectra().read_all()
        assert [sum(own) for own in spectra["intensity"].to_pylist()] == run.frames[
            "tic"
        ].to_pylist()
        assert len(spectra["native_id"].unique()) == len(run.frames)


def test_high_energy_frames_are_level_2(real):
    with t2p.open_run(real("ims-allions")) as run:
        kinds = run.frames.select(["scan_method", "ms_level", "scan_type"]).to_pylist()
    # The run's second method is the one with a ramp of collision energies.
    assert {tuple(kind.values()) for kind in kinds} == {(1, 1, "full"), (2, 2, "all_ions")}


@pytest.mark.parametrize(
    ("name", "table", "sum_tolerance", "mz_tolerance"),
    [
        ("cyan", "peaks", {"rtol": 0}, 2e-10),
        ("gold", "centroids", {"rtol": 1e-12}, 3e-10),
        ("copper", "centroids", {"rtol": 1e-12}, 3e-10),
        ("entab", "peaks", {"rtol": 3e-6}, SINGLE_PRECISION),
        ("silver", "peaks", {"rtol": 1e-12}, None),
        ("yellow", "peaks", {"atol": 1.3}, None),
    ],
)
def test_points_agree_with_the_stored_summaries(real, name, table, sum_tolerance, mz_tolerance):
    with t2p.open_run(real(name), skip_bad_frames=True) as run:
        points = by_frame(run.centroids() if table == "centroids" else run.peaks(exact_mz=True))
        intact = slice(len(run.frames) - RUNS[name][0])
        sums, maxima, base_mz = (values[intact] for values in summaries(run, points))
        assert_allclose(sums, run.frames["tic"][intact], **sum_tolerance)
    block = "SpectrumParamValues1" if table == "centroids" else "SpectrumParamValues0"
    assert_array_equal(maxima, stored(real(name), f"{block}.MaxY")[intact])
    if mz_tolerance:
        assert_allclose(base_mz, stored(real(name), "BasePeakMZ")[intact], rtol=mz_tolerance)


def test_lzf_profiles_agree_with_their_blocks_and_centroids(real):
    with t2p.open_run(real("gold")) as run:
        points = by_frame(run.peaks(exact_mz=True))
        _, maxima, base_mz = summaries(run, points)
        first_mz = run.frames["mz_lower"]
    assert_array_equal(maxima, stored(real("gold"), "SpectrumParamValues0.MaxY"))
    assert_allclose(first_mz, stored(real("gold"), "SpectrumParamValues0.MinX"), rtol=1e-9)
    one_sample = 0.009
    assert_allclose(base_mz, stored(real("gold"), "BasePeakMZ"), atol=one_sample)


@pytest.mark.parametrize("name", ["amber", "gold"])
def test_profiles_without_usable_sums_equal_those_of_another_reader(real, name):
    rainbow = needs.peer("rainbow", "rainbow-api")
    (theirs,) = rainbow.read(str(real(name)), hrms=True).datafiles
    with t2p.open_run(real(name)) as run:
        points = by_frame(run.peaks(exact_mz=True))
    for row, own in enumerate(points.values()):
        assert_array_equal(own["tof"], np.flatnonzero(theirs.data[row]))
        assert_array_equal(own["intensity"], theirs.data[row, own["tof"]])
        assert_allclose(own["mz"], theirs.mass_labels(row)[own["tof"]], atol=1e-4)
    assert len(points) == len(theirs.data)


def test_centroids_stand_in_for_deleted_profiles(real):
    with t2p.open_run(real("black")) as run:
        points = by_frame(run.peaks())
        _, maxima, _ = summaries(run, points)
        assert set(run.frames["representation"].to_pylist()) == {"centroid"}
        assert run.frames["mz_model"].null_count == len(run.frames)
        assert run.centroids().read_all().num_rows == 0
    assert_array_equal(maxima, stored(real("black"), "SpectrumParamValues1.MaxY"))
    # Each scan was calibrated on trifluoroacetate; the default calibration is about 1 ppm off.
    errors = [np.abs(own["mz"] / 112.985587 - 1).min() for own in points.values()]
    assert len(errors) == 9
    assert max(errors) < 1e-8


def test_per_scan_calibration_gives_the_exported_mz(real, shared_runs):
    exported = json.loads((shared_runs / "expected/qtof-index/first_scan_mz.json").read_text())
    folder = Folder(real("qtof-index"))
    records = Index(folder).records
    ids, offsets = records.labels("CalibrationID")[:1], records.integers("MassCalOffset")[:1]
    own, default = (
        FlightTimes(folder, ids, place, np.array([True]), None, ReadOptions()).parameters[0]
        for place in (offsets, 0 * offsets)
    )
    # The run has no data, but its index has the first and last peak by the default calibration.
    ends = np.array([records.reals(f"SpectrumParamValues1.{end}")[0] for end in ("MinX", "MaxX")])
    times = default[3] + np.sqrt(ends) / default[2]
    for _ in range(5):
        mz = times.copy()
        mz_from_index(AGILENT_TOF, default, mz)
        times += (np.sqrt(ends) - np.sqrt(mz)) / default[2]
    mz_from_index(AGILENT_TOF, own, times)
    assert_allclose(times, [exported[0], exported[-1]], rtol=1e-12)


def test_icp_channels_become_masses(real, tmp_path):
    with t2p.open_run(real("silver")) as run:
        assert run.peaks().read_all()["mz"].to_pylist() == [12, 13] * len(run.frames)
        kinds = run.frames.group_by(["ms_level", "scan_type", "mz_lower", "mz_upper"]).aggregate([])
        assert [tuple(kind.values()) for kind in kinds.to_pylist()] == [(1, "icp", 12, 13)]
    path, _ = copy_run(real("silver"), tmp_path)
    (path / "MSTS_XAddition.xml").unlink()
    with pytest.raises(RunError, match=r"masses of its channels are not in MSTS_XAddition\.xml"):
        read_peaks(path)


def test_a_mobility_index_cut_short_has_bad_frames(real, tmp_path):
    path, data = copy_run(real("ims-ccs"), tmp_path)
    (data / "MSScan.bin").write_bytes((data / "MSScan.bin").read_bytes()[:-15_000])
    with pytest.raises(BadFrameError, match="lacks its drift bins"):
        read_peaks(path)
    with t2p.open_run(path, skip_bad_frames=True) as run:
        sums = summaries(run, by_frame(run.peaks()))[0]
        assert_array_equal(sums, [*run.frames["tic"].to_pylist()[:6], 0, 0])


def test_a_bad_drift_bin_takes_its_whole_frame(real, tmp_path):
    path, data = copy_run(real("ims-ccs"), tmp_path)
    (data / "MSProfile.bin").write_bytes((data / "MSProfile.bin").read_bytes()[:-1])
    assert read_peaks(path, skip_bad_frames=True)["frame"].unique().to_pylist() == [*range(1, 8)]


def test_metadata_of_a_gc_run(real):
    with t2p.open_run(real("yellow")) as run:
        summary, frames = run.summary(), run.frames
        metadata, segments = (
            pa.concat_tables(run.table_parts(table)).to_pylist()
            for table in ("metadata", "segments")
        )
    assert summary["acquisition"] == "full scan + SIM"
    assert summary["instrument"].startswith("SingleQuadrupole")
    assert summary["details"]["separation"] == "GC"
    assert summary["sample_name"] is None
    assert summary["method"].endswith(".M")
    assert {"section": "Devices", "key": "DeviceID", "item": "Device[1]", "value": "1"} in metadata
    assert [segment["rt_upper"] for segment in segments] == [frames["rt"][-1].as_py()]
