"""Simulated runs read back, whole and with the edits that real runs show."""

import struct

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import needs
from support.agilent import (
    by_frame,
    copy_run,
    edited_records,
    finding_codes,
    overwrite,
    read_peaks,
    replace_text,
)

import tims2parquet as t2p
from tims2parquet import spectrl
from tims2parquet.core.limits import MAX_XML_BYTES
from tims2parquet.errors import BadFrameError, RunError
from tims2parquet.simulate import AGILENT_ENCODINGS, simulate_agilent


def first_token(path, out, **options):
    t2p.convert(path, out, **options)
    with t2p.open_dataset(out) as dataset:
        return spectrl.decode(dataset.spectrum(path.name, 0).token())


@pytest.mark.parametrize("encoding", AGILENT_ENCODINGS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"occupancy": 0, "points": 100_000, "polarity": "-"},
        {"occupancy": 0.99, "centroids": False, "per_scan_calibration": False},
        {"points": 100, "msms_per_cycle": 0, "scans": 1},
    ],
)
def test_round_trip(tmp_path, encoding, options):
    options = {"scans": 9, "points": 5000, "keep_truth": True} | options
    written = simulate_agilent(tmp_path / "a.d", encoding, **options)
    with t2p.open_run(written.path) as run:
        peaks, centroids = by_frame(run.peaks(exact_mz=True)), by_frame(run.centroids())
        spectra, frames = run.spectrum_index().spectra.to_pylist(), run.frames.to_pylist()
        assert run.findings() == []
    start, step = written.axis
    for scan, spectrum, frame in zip(written.scans, spectra, frames, strict=True):
        truth, own = written.truth[scan["id"]], peaks[scan["id"]]
        assert_array_equal(own["tof"], np.flatnonzero(truth.profile))
        assert_array_equal(own["intensity"], truth.profile[own["tof"]])
        assert_allclose(own["mz"], truth.calibration.mz(start + step * own["tof"]), rtol=1e-13)
        if written.settings.centroids and len(truth.centroid_times):
            own = centroids.pop(scan["id"])
            assert_array_equal(own["intensity"], truth.centroid_heights)
            assert_allclose(own["mz"], truth.calibration.mz(truth.centroid_times), rtol=1e-13)
        assert (frame["sample_count"], frame["tic"]) == (options["points"], truth.profile.sum())
        assert (frame["mz_lower"], frame["mz_upper"]) == pytest.approx((100, 1700), abs=0.05)
        is_msms = scan["ms_level"] == 2
        assert frame["scan_type"] == ("product_ion" if is_msms else "full")
        expected = {
            "native_id": f"scanId={scan['id']}",
            "rt": pytest.approx(scan["time"]),
            "ms_level": scan["ms_level"],
            "polarity": written.settings.polarity,
            "precursor_mz": scan["precursor_mz"] if is_msms else None,
            "precursor_charge": scan["charge"] if is_msms else None,
            "collision_energy": scan["energy"] if is_msms else None,
            "parent_frame": scan["parent"] if is_msms else None,
            "isolation_width": 4 if is_msms else None,
        }
        assert {name: spectrum[name] for name in expected} == expected
    assert not centroids
    assert sum(len(own["tof"]) for own in peaks.values()) == written.peak_count


def test_the_same_options_give_the_same_files(tmp_path):
    def files(threads):
        run = simulate_agilent(tmp_path / f"{threads}.d", scans=20, points=2000, threads=threads)
        return {file.name: file.read_bytes() for file in (run.path / "AcqData").iterdir()}

    assert files(1) == files(3)


@pytest.mark.parametrize(
    "options", [{"encoding": "zip"}, {"scans": 0}, {"points": 2**24}, {"occupancy": 1}]
)
def test_impossible_options_are_refused(tmp_path, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        simulate_agilent(tmp_path / "a.d", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("encoding", AGILENT_ENCODINGS)
def test_other_readers_read_the_same(simulated, encoding):
    rainbow, openreadout = needs.peer("rainbow", "rainbow-api"), needs.peer("openreadout")
    written = simulated[encoding]
    (profiles,) = rainbow.read(str(written.path), hrms=True).datafiles
    assert_array_equal(profiles.data, [scan.profile for scan in written.truth.values()])
    with openreadout.File(written.path) as file, t2p.open_run(written.path) as run:
        for row, ours in enumerate(by_frame(run.peaks(exact_mz=True)).values()):
            theirs = file.read_spectrum(row)
            signal = theirs["intensity"] != 0
            assert_array_equal(theirs["intensity"][signal], ours["intensity"])
            assert_allclose(theirs["mz"][signal], ours["mz"], rtol=1e-9)


def test_run_metadata(simulated):
    with t2p.open_run(simulated["lzf"].path) as run:
        summary = run.summary()
        properties = pa.concat_tables(run.table_parts("properties")).to_pylist()
    expected = {
        "vendor": "Agilent",
        "acquisition": "MS/MS",
        "instrument": "QTOF simulated",
        "sample_name": "Simulated sample",
        "acquired_at_text": "2026-01-05T09:00:00Z",
        "closed_properly": True,
        "ms2_spectra": 6,
        "mz_conversion": "per-scan calibration",
    }
    assert {name: summary[name] for name in expected} == expected
    values = [(row["name"], row["property_group"], row["value"]) for row in properties]
    assert ("Fragmentor", 1, 175) in values
    assert [value for name, _, value in values if name == "CycleNumber"] == [1] * 4 + [2] * 4


@pytest.mark.parametrize("change", [str.lower, str.upper])
def test_names_match_in_any_case(simulated, editable, change):
    path, data = editable
    for entry in [*data.iterdir(), data]:
        entry.rename(entry.with_name(change(entry.name)))
    assert read_peaks(path) == read_peaks(simulated["run_length"].path)
    assert finding_codes(path) == []


def test_a_field_declared_wider_than_it_is_stored(simulated, editable):
    path, data = editable
    replace_text(data / "MSScan.xsd", 'Factor" type="xs:float', 'Factor" type="xs:double')
    assert read_peaks(path) == read_peaks(simulated["run_length"].path)


@pytest.mark.parametrize("size", [None, 0, 68])
def test_a_deleted_profile_leaves_the_centroids(editable, size):
    path, data = editable
    with t2p.open_run(path) as run:
        centroids = run.centroids().read_all()
    content = (data / "MSProfile.bin").read_bytes()
    (data / "MSProfile.bin").unlink()
    if size is not None:
        (data / "MSProfile.bin").write_bytes(content[:size])
    assert read_peaks(path) == centroids
    assert finding_codes(path) == ["profile_missing"]
    (data / "MSPeak.bin").unlink()
    assert finding_codes(path) == ["data_missing"]
    with pytest.raises(BadFrameError, match=r"MSProfile\.bin, which is"):
        read_peaks(path)


def test_deleted_centroids_leave_the_profile(simulated, editable):
    path, data = editable
    (data / "MSPeak.bin").unlink()
    with t2p.open_run(path) as run:
        assert run.centroids().read_all().num_rows == 0
    assert read_peaks(path) == read_peaks(simulated["run_length"].path)
    assert finding_codes(path) == ["centroids_missing"]


def test_all_ions_scans_are_level_2(editable):
    path, data = editable
    with edited_records(data) as records:
        records["MSLevel"], records["ScanType"], records["CollisionEnergy"] = 1, 1, [5, 20] * 4
    with t2p.open_run(path) as run:
        assert run.frames["scan_type"].to_pylist() == ["full", "all_ions"] * 4
        spectra = run.spectrum_index().spectra
    assert spectra["ms_level"].to_pylist() == [1, 2] * 4
    assert spectra["collision_energy"].to_pylist() == [None, 20] * 4
    assert spectra["precursor_mz"].null_count == 8


@pytest.mark.parametrize(("code", "scan_type"), [(2048, "neutral_loss"), (4096, "neutral_gain")])
def test_a_neutral_mass_is_no_precursor(editable, tmp_path, code, scan_type):
    path, data = editable
    with edited_records(data) as records:
        records["MSLevel"], records["ScanType"], records["MzOfInterest"] = 2, code, 97.5
    with t2p.open_run(path) as run:
        assert set(run.frames["scan_type"].to_pylist()) == {scan_type}
        spectra = run.spectrum_index().spectra
    assert spectra["neutral_mass"].to_pylist() == [97.5] * 8
    assert spectra["precursor_mz"].null_count == 8
    (scan,) = first_token(path, tmp_path / "out").scans
    assert spectrl.Param("MS:1000803", 97.5, "MS:1000040") in scan.params


@pytest.mark.parametrize(("cut", "scans"), [(1, 7), (8 * 274, 0)])
def test_an_index_cut_short(editable, tmp_path, cut, scans):
    path, data = editable
    (data / "MSScan.bin").write_bytes((data / "MSScan.bin").read_bytes()[:-cut])
    with t2p.open_run(path) as run:
        assert run.spectra().read_all().num_rows == scans
    assert set(finding_codes(path)) == {"index_ends_early"}
    t2p.convert(path, tmp_path / "out")


def test_a_lost_calibration_record_falls_back_to_the_default(simulated, editable):
    path, data = editable
    overwrite(data / "MSMassCal.bin", 76, struct.pack("<d", np.nan))
    assert finding_codes(path) == ["default_calibration"]
    ours, intact = read_peaks(path), read_peaks(simulated["run_length"].path)
    ppm = 1e6 * (intact["mz"].to_numpy() / ours["mz"].to_numpy() - 1)
    first = simulated["run_length"].scans[0]
    assert_allclose(ppm, (ours["frame"].to_numpy() == first["id"]) * first["drift_ppm"], atol=0.01)


def test_an_unknown_formula_is_only_approximated_on_request(simulated, editable, tmp_path):
    path, data = editable
    replace_text(data / "DefaultMassCal.xml", "Polynomial", "OriginalFourTerm")
    with pytest.raises(RunError, match=r"OriginalFourTerm.*--approximate-calibration"):
        t2p.open_run(path)
    assert finding_codes(path, approximate_calibration=True) == ["calibration_not_applied"]
    approximate = read_peaks(path, approximate_calibration=True)
    assert_allclose(approximate["mz"], read_peaks(simulated["lzf"].path)["mz"], rtol=1e-5)
    described = first_token(path, tmp_path / "out", approximate_calibration=True)
    assert [param.name for param in described.user_params] == ["approximate calibration"]


@pytest.mark.parametrize("encoding", AGILENT_ENCODINGS)
@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("PointCount", 2**31 - 1, "outside the limit"),
        ("PointCount", -1, "outside the limit"),
        ("PointCount", 3001, "does not hold the 3,001 points"),
        ("ByteCount", 2**31 - 1, "outside the limit"),
        ("SpectrumOffset", 2**62, "truncated"),
        ("SpectrumFormatID", 9, "format 9 is not in"),
    ],
)
def test_a_bad_block_costs_one_frame(simulated, tmp_path, encoding, field, value, cause):
    path, data = copy_run(simulated[encoding].path, tmp_path)
    with edited_records(data) as records:
        records["SpectrumParamValues"][field][2, 0] = value
    ids = records["ScanID"].tolist()
    with pytest.raises(BadFrameError, match=f"frame {ids.pop(2)} cannot be read: .*{cause}"):
        read_peaks(path)
    assert read_peaks(path, skip_bad_frames=True)["frame"].unique().to_pylist() == ids


@pytest.mark.parametrize(
    ("offset", "value", "message"),
    [
        (76, 2**30, "blocks in a scan"),
        (80, 2**30, "format table runs into"),
        (88, 2**30, "bytes of format table"),
        (100, 1024, "unknown format.*compression 1024"),
        (228 + 274, 2000, "same ScanID"),
    ],
)
def test_a_bad_index_is_refused(editable, offset, value, message):
    path, data = editable
    overwrite(data / "MSScan.bin", offset, struct.pack("<i", value))
    with pytest.raises(RunError, match=message):
        t2p.open_run(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</xs:schema>", "", "not valid XML"),
        ("<xs:schema", '<!DOCTYPE a [<!ENTITY b "c">]><xs:schema', "document type"),
        ('DDScanID" type="xs:int', 'DDScanID" type="ScanRecordType', "does not define"),
        ('"ScanTime"', '"Time"', "no field ScanTime"),
    ],
)
def test_a_bad_schema_is_refused(editable, old, new, message):
    path, data = editable
    replace_text(data / "MSScan.xsd", old, new)
    with pytest.raises(RunError, match=message):
        t2p.open_run(path)


@pytest.mark.parametrize("name", ["MSScan.xsd", "DefaultMassCal.xml"])
def test_a_missing_file_is_named(editable, name):
    path, data = editable
    (data / name).unlink()
    with pytest.raises(RunError, match=name):
        t2p.open_run(path)


def test_oversized_metadata_is_left_out(editable):
    path, data = editable
    overwrite(data / "Devices.xml", MAX_XML_BYTES, b" ")
    with t2p.open_run(path) as run:
        (finding,) = run.findings()
    assert finding.code == "unreadable_metadata"
    assert "outside the limit" in finding.message
