"""Real runs against the values of Bruker's own library."""

import base64
import gzip
import zlib
from xml.etree import ElementTree

import numpy as np
import openreadout
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest
from support.helpers import BRUKER_RUNS, largest_ppm, sorted_points

import tims2parquet as t2p

TDF_RUNS = [name for name in BRUKER_RUNS if not name.endswith("tsf")]
TSF_RUN = "maldi-imaging-tsf"
POINT = "frame, scan, tof, intensity, mz, mobility"


def vendor(shared_runs, name, file):
    rows = pyarrow.csv.read_csv(shared_runs / "expected" / name / f"{file}.csv")
    # The vendor's library reads the first scans of the frame that is cut off. We skip it whole.
    return rows.filter(rows["frame"].to_numpy() != 6) if name.endswith("truncated") else rows


def open_real(shared_runs, name, **options):
    return t2p.open_run(shared_runs / "bruker" / f"{name}.d", skip_bad_frames=True, **options)


def stored(dataset, name, table="peaks"):
    return pa.table(dataset.sql(f"SELECT {POINT} FROM {table} WHERE run = '{name}.d'"))


def matched(expected, points):
    """Each of the vendor's sample points beside ours, whose columns end in `_ours`."""
    keys = [name for name in ("frame", "scan", "tof") if name in expected.column_names]
    # Joining all points of a large run would be slow.
    points = points.filter(pc.is_in(points["tof"], expected["tof"].cast("int32").combine_chunks()))
    for key in keys:
        points = points.set_column(points.column_names.index(key), key, points[key].cast("int64"))
    joined = expected.join(points, keys, join_type="inner", right_suffix="_ours")
    assert len(joined) == len(expected)
    return {name: joined[name].to_numpy() for name in joined.column_names}


@pytest.mark.parametrize("name", BRUKER_RUNS)
def test_frame_totals_are_the_vendors(shared_runs, real_dataset, name):
    points = stored(real_dataset, name)
    frame, scan = points["frame"].to_numpy(), points["scan"].fill_null(0).to_numpy()
    expected = vendor(shared_runs, name, "frames").to_pydict()
    scans = np.zeros(max(frame.max(), *expected["frame"]) + 1, np.int32)
    scans[expected["frame"]] = expected.get("scans", 1)
    is_covered = scan < scans[frame]

    def totals(values):
        return np.bincount(frame, values * is_covered, len(scans))[expected["frame"]].tolist()

    assert totals(1) == expected["peaks"]
    for column in {"scan", "tof", "intensity"} - {"scan" if name == TSF_RUN else ""}:
        assert totals(points[column].to_numpy()) == expected[f"sum_{column}"]


@pytest.mark.parametrize("name", BRUKER_RUNS)
def test_stored_and_computed_mz_are_the_vendors(shared_runs, real_dataset, name):
    expected = vendor(shared_runs, name, "peaks")
    both = matched(expected, stored(real_dataset, name))
    assert np.array_equal(both["intensity_ours"], both["intensity"])
    assert largest_ppm(both["mz_ours"], both["mz"]) <= 0.061
    if name != TSF_RUN:
        assert np.abs(both["mobility_ours"] - both["mobility"]).max() <= 1e-9
    with open_real(shared_runs, name) as run:
        both = matched(expected, run.peaks(exact_mz=True).read_all())
    assert largest_ppm(both["mz_ours"], both["mz"]) <= 0.001


@pytest.mark.parametrize("name", TDF_RUNS)
@pytest.mark.parametrize(
    ("mode", "column"),
    [("global", "mobility"), ("frame", "mobility_per_frame"), ("none", "mobility_uncompensated")],
)
def test_mobility_is_the_vendors_in_each_compensation(shared_runs, tmp_path, name, mode, column):
    source = shared_runs / "bruker" / f"{name}.d"
    t2p.convert(source, tmp_path, pressure_compensation=mode, skip_bad_frames=True)
    both = matched(vendor(shared_runs, name, "peaks"), stored(t2p.open_dataset(tmp_path), name))
    assert np.abs(both["mobility_ours"] - both[column]).max() <= 1e-9


# Sorting the 26 million peaks of dda-hela would take long, and show nothing new.
@pytest.mark.parametrize("name", [name for name in BRUKER_RUNS if name != "dda-hela"])
def test_the_stream_has_the_rows_of_the_dataset(shared_runs, real_dataset, name):
    with open_real(shared_runs, name) as run:
        streamed = sorted_points(run.peaks().read_all())
    assert sorted_points(stored(real_dataset, name)).cast(streamed.schema).equals(streamed)


def test_tsf_centroids_are_the_vendors(shared_runs, real_dataset):
    centroids = stored(real_dataset, TSF_RUN, "centroids")
    frame, mz, intensity = (centroids[name].to_numpy() for name in ("frame", "mz", "intensity"))
    for expected in vendor(shared_runs, TSF_RUN, "frames").to_pylist():
        own = intensity[frame == expected["frame"]]
        assert (len(own), own.sum()) == (expected["centroids"], expected["sum_centroid_intensity"])
    for expected in vendor(shared_runs, TSF_RUN, "centroids").to_pylist():
        nearest = np.where(frame == expected["frame"], np.abs(mz - expected["mz"]), np.inf).argmin()
        assert largest_ppm(mz[nearest], expected["mz"]) <= 0.001
        assert intensity[nearest] == expected["intensity"]


def mzml_spectra(path):
    for element in ElementTree.fromstring(gzip.decompress(path.read_bytes())).iterfind(
        ".//{*}spectrum"
    ):
        terms = {e.get("name"): e.get("value") for e in element.iter() if e.get("name")}
        arrays = [
            np.frombuffer(zlib.decompress(base64.b64decode(binary.text)))
            for binary in element.iterfind(".//{*}binary")
        ]
        yield terms, *arrays


def test_dia_pro_agrees_with_its_mzml(shared_runs, real_dataset):
    spectra = list(mzml_spectra(shared_runs / "expected" / "dia-pro" / "vendor.mzML.gz"))
    for number, (terms, mz, intensity, mobility) in enumerate(spectra):
        ours = real_dataset.spectrum("dia-pro", number, mobility=True)
        order = np.lexsort((-mobility, mz))
        assert np.array_equal(ours.intensity, intensity[order])
        assert largest_ppm(ours.mz, mz[order]) <= 0.001
        assert np.abs(ours.mobility - mobility[order]).max() <= 1e-9
        assert ours.rt == pytest.approx(float(terms["scan start time"]))
        if ours.ms_level == 2:
            assert ours.isolation_mz == float(terms["isolation window target m/z"])
            assert ours.collision_energy == pytest.approx(float(terms["collision energy"]))
            assert ours.mobility_lower == pytest.approx(float(terms["ion mobility lower limit"]))
            assert ours.mobility_upper == pytest.approx(float(terms["ion mobility upper limit"]))
    # The mzML has spectra only, so it lacks exactly the peaks in scans that no window selects.
    (unselected, total) = real_dataset.sql("""
        SELECT count(*) FILTER (s.spectrum IS NULL), count(*) FROM peaks p
        LEFT JOIN selections s ON s.run = p.run AND s.frame = p.frame
            AND p.scan >= s.scan_begin AND p.scan < s.scan_end
        WHERE p.run = 'dia-pro.d'""").fetchall()[0]
    assert 0 < unselected == total - sum(len(mz) for _, mz, _, _ in spectra)


@pytest.mark.parametrize("name", ["dda-flex", "dda-scp", "dia-pro", "mrm-lzf", TSF_RUN])
def test_spectra_agree_with_an_independent_reader(shared_runs, name):
    with open_real(shared_runs, name, stored_counts=True, pressure_compensation="none") as run:
        ours = run.spectra().read_all()
    rows = {native_id: row for row, native_id in enumerate(ours["native_id"].to_pylist())}
    with openreadout.open(shared_runs / "bruker" / f"{name}.d") as peer:
        for index in range(0, len(ours), 1 + len(ours) // 100):
            theirs = peer.read_spectrum(index)
            own = ours.slice(rows[theirs["native_id"]], 1).to_pylist()[0]
            has_signal = theirs["intensity"] > 0
            assert np.array_equal(np.float32(own["intensity"]), theirs["intensity"][has_signal])
            # The peer leaves out the temperature's effect on two terms of the m/z model.
            assert largest_ppm(own["mz"], theirs["mz"][has_signal]) < 0.1
            assert (own["ms_level"], own["rt"]) == (theirs["ms_level"], theirs["rt_s"])
            if own["precursor"] is not None:
                assert own["precursor_mz"] == theirs["precursor_mz"]
                assert own["precursor_charge"] == theirs.get("precursor_charge")
                assert own["mobility"] == pytest.approx(theirs["inverse_reduced_mobility"])


@pytest.mark.parametrize("name", BRUKER_RUNS)
@pytest.mark.parametrize("resolved", [False, True])
def test_the_dataset_gives_the_spectra_of_the_raw_run(shared_runs, real_dataset, name, resolved):
    view = {"centroid" if name == TSF_RUN else "mobility": resolved}
    with open_real(shared_runs, name) as run:
        raw = run.spectra(**view).read_all()
    assert len(raw["native_id"].unique()) == len(raw)
    for number in np.unique(np.linspace(0, len(raw) - 1, 7).astype(int)).tolist():
        spectrum = real_dataset.spectrum(name, number, **view)
        expected = raw.slice(number, 1).to_pylist()[0]
        assert spectrum.mz.tolist() == expected.pop("mz")
        assert spectrum.intensity.tolist() == expected.pop("intensity")
        if "peak_mobility" in expected:
            assert spectrum.mobility.tolist() == expected.pop("peak_mobility")
        assert spectrum.row == expected


def test_a_truncated_run_fails_by_default_and_records_what_was_skipped(
    shared_runs, real_dataset, tmp_path
):
    with pytest.raises(t2p.ConversionError, match=r"dda-lzf-truncated\.d: frame 6 .*--skip-bad"):
        t2p.convert(shared_runs / "bruker" / "dda-lzf-truncated.d", tmp_path)
    assert t2p.open_dataset(tmp_path).runs == []
    for query in (
        "SELECT run, frame FROM frames WHERE skipped",
        "SELECT run, frame FROM spectra WHERE incomplete",
        "SELECT run, frame FROM findings WHERE code = 'bad_frame'",
    ):
        assert real_dataset.sql(query).fetchall() == [("dda-lzf-truncated.d", 6)]
