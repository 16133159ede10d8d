"""Real runs, edited into the kinds that are easily misread."""

import struct

import numpy as np
import pytest
from support.agilent import copy_run, finding_codes, overwrite, read_peaks, replace_text
from support.helpers import edit, rows

import tims2parquet as t2p
from tims2parquet.readers.opening import origin_of


@pytest.mark.parametrize("mode", [3, 4])
def test_all_ions_frames_have_no_precursor(edited_run, out, mode):
    run = edited_run("bruker_bbcid")
    edit(run, f"UPDATE Frames SET ScanMode = {mode}")
    t2p.convert(run, out)
    found = rows(
        out,
        """SELECT frame, scan_type, s.collision_energy,
               coalesce(precursor_mz, s.isolation_mz, s.isolation_width, c.isolation_mz)
        FROM frames f JOIN spectra s USING (frame) JOIN selections c USING (frame)
        WHERE f.ms_level = 2 ORDER BY frame""",
    )
    assert found == [(frame, "all_ions", 35, None) for frame in range(2, 6)]
    assert rows(out, "SELECT acquisition FROM runs") == [("All Ions",)]


def test_a_spectrum_of_several_energies_claims_none(edited_run, out):
    t2p.convert(edited_run("stepped_collision_energy"), out)
    found = rows(
        out,
        """SELECT any_value(s.collision_energy), list(DISTINCT c.collision_energy)
        FROM spectra s JOIN selections c USING (spectrum) WHERE ms_level = 2 GROUP BY spectrum""",
    )
    assert any(len(energies) == 2 for _, energies in found)
    assert all(own == (energies[0] if len(energies) == 1 else None) for own, energies in found)


def test_plate_spots_are_no_pixels(simulated, out):
    run = simulated("tsf_imaging", frames=16).path
    edit(run, "UPDATE MaldiFrameInfo SET XIndexPos = -1, YIndexPos = -1")
    t2p.convert(run, out)
    assert rows(out, "SELECT count(x), count(y), count(stage_x) FROM frames") == [(0, 0, 16)]


@pytest.mark.parametrize("options", [{}, {"stored_counts": True}])
def test_a_frame_that_far_exceeds_its_index_is_bad(edited_run, out, options):
    run = edited_run("flipped_bit")
    with pytest.raises(t2p.ConversionError, match=r"frame 1 cannot be read: its intensities"):
        t2p.convert(run, out, **options)
    t2p.convert(run, out, skip_bad_frames=True, **options)
    assert rows(out, "SELECT DISTINCT frame FROM peaks ORDER BY 1") == [(2,), (3,), (4,), (5,)]


def test_an_agilent_frame_that_far_exceeds_its_index_is_bad(shared_runs, tmp_path):
    run, data = copy_run(shared_runs / "agilent" / "yellow.d", tmp_path)
    size = (data / "MSPeak.bin").stat().st_size
    overwrite(data / "MSPeak.bin", size - 8, struct.pack("<d", 1e15))
    (finding,) = t2p.check(run)
    assert (finding.code, "its intensities" in finding.message) == ("bad_frame", True)


@pytest.mark.parametrize("value", ["0", "1", "{0} / 3", "{0} / 200"])
def test_an_index_that_is_rough_unscaled_or_zero_still_converts(simulated, value):
    run = simulated(accumulation_time=0.5).path
    for column in ("SummedIntensities", "MaxIntensity"):
        edit(run, f"UPDATE Frames SET {column} = {value.format(column)}")
    assert len(read_peaks(run)) == 30_000


def test_an_empty_database_left_by_another_tool_is_ignored(edited_run, shared_runs):
    folder = edited_run("stray_empty_tdf")
    for name, original in (("tsf", "bruker/maldi-imaging-tsf.d"), ("agilent", "agilent/gold.d")):
        assert read_peaks(folder / f"{name}-stray.d").equals(read_peaks(shared_runs / original))
    with pytest.raises(t2p.RunError, match="BAF"):
        t2p.open_run(folder / "baf-stray.d")


def test_the_codec_of_an_absent_profile_does_not_matter(edited_run, shared_runs):
    run = edited_run("agilent_unknown_codec_of_absent_profile")
    with t2p.open_run(shared_runs / "agilent" / "gold.d") as original:
        assert read_peaks(run).equals(original.centroids().read_all())
    assert finding_codes(run) == ["profile_missing"]


@pytest.mark.parametrize(
    ("script", "peaks"),
    [
        ("UPDATE Frames SET MzCalibration = 99, TimsCalibration = 99 WHERE Id = 2", 30_000),
        (
            """PRAGMA writable_schema = ON; INSERT INTO sqlite_master
            VALUES ('table', 'v', 'v', 0, 'CREATE VIRTUAL TABLE v USING absent (a)')""",
            30_000,
        ),
        (
            """UPDATE Frames SET NumPeaks = 0, TimsId = NULL;
            UPDATE GlobalMetadata SET Value = 9 WHERE Key = 'TimsCompressionType'""",
            0,
        ),
    ],
    ids=["calibration", "virtual_table", "codec"],
)
def test_what_no_peak_uses_does_not_stop_a_run(simulated, out, script, peaks):
    run = simulated(empty_frames=[2]).path
    edit(run, script)
    assert t2p.convert(run, out)[0].peaks == peaks


def test_a_users_calibration_applies_unless_it_is_declined(edited_run, shared_runs, out):
    run, acquired = (
        edited_run("agilent_user_calibration"),
        read_peaks(shared_runs / "agilent/black.d"),
    )
    shifts = read_peaks(run)["mz"].to_numpy() / acquired["mz"].to_numpy() - 1
    assert np.abs(shifts * 1e6 - 10).max() < 0.05
    assert read_peaks(run, acquisition_calibration=True).equals(acquired)
    query = "SELECT calibration, mz_conversion FROM runs"
    t2p.convert(run, out, acquisition_calibration=True)
    assert rows(out, query) == [("acquisition", "per-scan calibration")]
    t2p.convert(run, out)
    assert rows(out, query) == [("recalibration", "user recalibration")]


@pytest.mark.parametrize("file", ["MSUserCal.bin", "MSUserCalIndex.bin"])
@pytest.mark.parametrize("kept", [None, 0, 200])
def test_a_users_calibration_that_is_incomplete_is_refused(edited_run, file, kept):
    path = edited_run("agilent_user_calibration") / "AcqData" / file
    path.unlink() if kept is None else path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(t2p.RunError, match="--acquisition-calibration"):
        t2p.open_run(path.parents[1])


@pytest.mark.parametrize("compact", [False, True])
def test_icp_transitions_that_end_at_one_mass_stay_apart(edited_run, shared_runs, out, compact):
    run, single = (
        edited_run("icp_msms_same_product"),
        read_peaks(shared_runs / "agilent" / "silver.d"),
    )
    t2p.convert(run, out, compact=compact)
    for number, (precursor, mass) in enumerate([(31, 12), (47, 13)]):
        expected = single.filter(single["mz"].to_numpy() == mass)["intensity"].to_pylist()
        query = f"""SELECT ms_level, scan_type, mz, mobility, intensity FROM annotated_peaks
            WHERE isolation_mz = {precursor} ORDER BY rt"""
        assert rows(out, query) == [(2, "icp", 47, None, value) for value in expected]
        spectrum = t2p.open_dataset(out).spectrum("icp-msms", number)
        assert (spectrum.precursor_mz, list(spectrum.intensity)) == (precursor, expected[:1])
    assert [finding.code for finding in t2p.check(out, run)] == ["source_matches"]


@pytest.mark.parametrize("compact", [False, True])
def test_multiplexed_frames_have_no_drift_times(shared_runs, tmp_path, out, compact):
    run, data = copy_run(shared_runs / "agilent" / "ims-ccs.d", tmp_path)
    original = read_peaks(run)
    replace_text(data / "IMSFrameMeth.xml", "<ImsGateMode>1<", "<ImsGateMode>2<")
    assert read_peaks(run).drop_columns("mobility").equals(original.drop_columns("mobility"))
    (outcome,) = t2p.convert(run, out, compact=compact)
    assert "multiplexed" in [finding.code for finding in outcome.findings]
    assert rows(out, "SELECT count(scan), count(mobility) FROM peaks") == [(len(original), 0)]
    assert rows(out, "SELECT mobility_unit FROM runs") == [(None,)]
    replace_text(data / "IMSFrameMeth.xml", "<ImsMuxProcessing>1<", "<ImsMuxProcessing>3<")
    assert read_peaks(run).equals(original)


def test_other_detectors_get_a_finding(shared_runs, tmp_path):
    run, data = copy_run(shared_runs / "agilent" / "gold.d", tmp_path)
    (data / "DAD1.cg").write_bytes(b"trace")
    assert finding_codes(run) == ["data_not_converted"]


@pytest.mark.parametrize(
    ("model", "term"),
    [
        ("timsTOF fleX MALDI-2", "MS:1003397"),
        ("timsMetabo", "MS:1003479"),
        ("timsUltra AIP", "MS:1003480"),
        (" timsOmni", "MS:1003481"),
    ],
)
def test_newer_instruments_have_their_terms(model, term):
    origin = origin_of({"vendor": "Bruker", "format": "TDF", "instrument": model}, "frame=1")
    assert term in repr(origin)
