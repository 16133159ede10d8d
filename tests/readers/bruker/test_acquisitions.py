"""Every kind of acquisition, simulated, against what the simulator put into it."""

import numpy as np
import pyarrow as pa
import pytest
from support.helpers import edit, sorted_points

import tims2parquet as t2p
from tims2parquet.conversion import blocks
from tims2parquet.readers.bruker import spectra as bruker_spectra
from tims2parquet.simulate import BRUKER_MODES

TDF_VARIANTS = [
    *((mode, {}) for mode in BRUKER_MODES if not mode.startswith("tsf")),
    ("mixed", {"codec": 1, "schema": (1, 0), "extra_scans": 40, "accumulation_time": 50}),
    ("mixed", {"codec": 1, "schema": (2, 0), "accumulation_time": 50}),
    ("mixed", {"codec": 1, "schema": (3, 1), "vary_accumulation": True}),
    ("dda", {"schema": (3, 8), "vary_accumulation": True, "mz_model": 2, "polarity": "-"}),
    ("dda", {"empty_frames": [1, 7], "blobless_frames": [12, 45], "null_precursors": True}),
]


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_POINTS", 4_000)
    monkeypatch.setattr(blocks, "TILE_ROWS", 1_000)
    monkeypatch.setattr(bruker_spectra, "_PART_SELECTIONS", 40)


def converted(run, **options):
    out = run.path.parent / "out"
    t2p.convert(run.path, out, **options)
    return t2p.open_dataset(out)


def true_points(run):
    is_scaled = run.settings.schema >= (3, 0)
    parts = []
    for frame in run.frames:
        scan, tof, count = run.truth[frame["id"]]
        scale = 100.0 / frame["accumulation_time"] if is_scaled else 1.0
        parts.append([np.full(len(tof), frame["id"]), scan, tof, np.floor(count * scale + 0.5)])
    return np.concatenate(parts, axis=1)


@pytest.mark.parametrize(("mode", "options"), TDF_VARIANTS)
def test_peaks_and_spectra_are_those_written(simulated, mode, options):
    run = simulated(mode, **options)
    dataset = converted(run)
    frame, scan, tof, intensity = truth = true_points(run)
    peaks = sorted_points(pa.table(dataset.sql("FROM peaks")))
    assert np.array_equal([peaks[c] for c in ("frame", "scan", "tof", "intensity")], truth)
    counts = dataset.sql("SELECT frame, peak_count FROM frames ORDER BY frame").fetchall()
    assert counts == list(zip(run.frames["id"], run.frames["peaks"], strict=True))

    with t2p.open_run(run.path) as raw:
        spectra = raw.spectra().read_all()
    assert len(spectra["native_id"].unique()) == len(spectra)
    assert spectra["spectrum"].to_pylist() == list(range(len(spectra)))
    selections = dataset.sql("SELECT spectrum, frame, scan_begin, scan_end FROM selections")
    chosen = np.zeros((len(spectra), len(tof)), bool)
    for number, own_frame, begin, end in selections.fetchall():
        chosen[number] |= (frame == own_frame) & (scan >= begin) & (scan < end)
    for number, own in enumerate(chosen):
        indices, slots = np.unique(tof[own], return_inverse=True)
        sums = np.bincount(slots, intensity[own]).tolist()
        assert spectra["intensity"][number].as_py() == sums
        if number % 9 == 0:
            spectrum = dataset.spectrum("run", number)
            assert (spectrum.tof.tolist(), spectrum.intensity.tolist()) == (indices.tolist(), sums)
            assert spectrum.mz.tolist() == spectra["mz"][number].as_py()
    assert [f for f in t2p.check(dataset.path, run.path) if f.severity != "info"] == []


def test_precursors_are_summed_over_their_frames(simulated):
    run = simulated("dda")
    dataset = converted(run)
    found = dataset.sql("""
        SELECT native_id, s.frame, scan_begin, scan_end
        FROM selections s JOIN spectra USING (run, spectrum) WHERE ms_level = 2""").fetchall()
    expected = run.windows[["owner", "frame", "scan_begin", "scan_end"]].tolist()
    assert sorted(found) == sorted((f"precursor={owner}", *rest) for owner, *rest in expected)
    assert len(expected) > len(run.precursors)
    rows = dataset.sql("FROM spectra WHERE ms_level = 2 ORDER BY precursor").fetchnumpy()
    analytes = run.precursors["analyte"]
    assert np.allclose(rows["precursor_mz"], run.analytes.mz[analytes], rtol=1e-5)
    assert np.array_equal(rows["precursor_charge"], run.analytes.charge[analytes])
    assert np.allclose(rows["mobility"], run.analytes.mobility[analytes], atol=0.005)
    assert np.array_equal(rows["parent_frame"], run.precursors["parent"])


@pytest.mark.parametrize(
    ("mode", "pattern", "several_a_frame"),
    [
        ("dia", r"frame=\d+ window=[12]", True),
        ("prm", r"frame=\d+ target=\d+", True),
        ("maldi_pasef", r"frame=\d+ selection=\d+", True),
        ("diagonal", r"frame=\d+", False),
        ("msms", r"frame=\d+", False),
    ],
)
def test_native_ids_name_their_source(simulated, mode, pattern, several_a_frame):
    query = """SELECT bool_and(regexp_full_match(native_id, ?)), count(*) > count(DISTINCT frame)
               FROM spectra WHERE ms_level = 2"""
    assert converted(simulated(mode)).sql(query, [pattern]).fetchall()[0] == (True, several_a_frame)


def test_dia_windows_bound_the_mobility_of_their_peaks(simulated):
    run = simulated("dia", pressure_drift=0)
    dataset = converted(run)
    assert dataset.sql("SELECT count(*) FROM windows").fetchall()[0] == (len(run.windows),)
    assert dataset.sql("""
        SELECT bool_and((p.scan >= scan_begin AND p.scan < scan_end)
                        = (p.mobility BETWEEN mobility_lower - 1e-9 AND mobility_upper + 1e-9))
        FROM peaks p JOIN frames USING (run, frame) JOIN windows USING (run, window_group)
    """).fetchall()[0] == (True,)


@pytest.mark.parametrize("profile", [False, True])
@pytest.mark.parametrize("peak_widths", [False, True])
def test_tsf_has_one_representation_in_peaks(simulated, profile, peak_widths):
    run = simulated(
        "tsf_imaging", peaks=2_000, tof_bins=20_000, profile=profile, peak_widths=peak_widths
    )
    dataset = converted(run)
    places = dataset.sql("SELECT x, y FROM frames ORDER BY frame").fetchall()
    assert places == run.frames[["x", "y"]].tolist()
    lines = dataset.sql(f"SELECT count(*), count(tof) FROM {'centroids' if profile else 'peaks'}")
    assert lines.fetchall()[0] == (run.peak_count, 0)
    truth = run.truth[3]
    assert np.array_equal(dataset.spectrum("run", "frame=3", centroid=True).intensity, truth[1])
    if profile:
        spectrum = dataset.spectrum("run", "frame=3")
        assert np.array_equal(spectrum.tof, np.flatnonzero(truth.profile))
        flanked = spectrum.with_zeros()
        is_near_signal = np.convolve(truth.profile > 0, [1, 1, 1], "same") > 0
        assert np.array_equal(flanked.tof, np.flatnonzero(is_near_signal))
        assert np.array_equal(flanked.intensity, truth.profile[flanked.tof])
        assert np.array_equal(flanked.mz[flanked.intensity > 0], spectrum.mz)


def test_stored_counts_are_not_scaled(simulated):
    run = simulated(vary_accumulation=True)
    total = converted(run, stored_counts=True).sql("SELECT sum(intensity) FROM peaks").fetchall()[0]
    assert total == (run.total_counts,)


def test_missing_tables_are_empty_ones(simulated):
    run = simulated("ms1")
    tables = "Precursors PasefFrameMsMsInfo FrameMsMsInfo Segments FrameProperties CalibrationInfo"
    edit(run.path, "".join(f"DROP TABLE IF EXISTS {table};" for table in tables.split()))
    assert converted(run).sql("SELECT peak_count, spectrum_count FROM runs").fetchall()[0] == (
        run.peak_count,
        run.frame_count,
    )


def test_a_frames_own_property_overrides_its_groups(simulated):
    run = simulated("ms1")
    edit(
        run.path,
        """INSERT INTO PropertyDefinitions (Id, PermanentName, Type, DisplayGroupName, DisplayName,
               DisplayValueText, DisplayFormat, DisplayDimension, Description)
           VALUES (9999, 'Test_Voltage', 1, '', '', '', '', '', '');
           INSERT INTO GroupProperties SELECT Id, 9999, 1.5 FROM PropertyGroups;
           INSERT INTO FrameProperties VALUES (2, 9999, 'off');""",
    )
    query = "SELECT frame, value, text FROM frame_properties WHERE name = 'Test_Voltage' ORDER BY 1"
    values = converted(run).sql(query).fetchall()
    assert values[:3] == [(1, 1.5, None), (2, None, "off"), (3, 1.5, None)]
    assert len(values) == run.frame_count


def test_peaks_can_select_frames(simulated):
    run = simulated()
    with t2p.open_run(run.path / "analysis.tdf") as raw:
        assert raw.peaks([12, 1]).read_all()["frame"].unique().to_pylist() == [1, 12]
        with pytest.raises(t2p.RunError, match="no frame 999"):
            raw.peaks([999])
