"""Each macro against numpy on the raw run, and the arguments that it refuses."""

import re

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from support.reference import assert_trace, ppm_window, within

import tims2parquet as t2p


def test_xic(case):
    dataset, raw = case
    level = raw.lowest_level
    top = raw.strongest(level)
    mz, choice = raw.mz[top], {"runs": raw.name, "ms_level": level}
    assert_trace(dataset.xic(mz, 15, **choice), raw.trace(level, ppm_window(mz, 15)))
    rt = tuple(np.quantile([row["rt"] for row in raw.frames], [0.2, 0.9]))
    mobility = (raw.mobility[top] * 0.99, raw.mobility[top]) if raw.has_mobility else None
    assert_trace(
        dataset.xic(mz, da=0.4, rt=rt, mobility=mobility, **choice),
        raw.trace(level, (mz - 0.4, mz + 0.4), rt, mobility),
    )


def test_tic_and_bpc(case):
    dataset, raw = case
    level = raw.lowest_level
    for macro, reduce in (("tic", np.sum), ("bpc", np.max)):
        rows = dataset.sql(f"FROM {macro}(run := '{raw.name}', ms_level := {level})")
        assert_trace(rows, raw.trace(level, reduce=reduce))


def test_fragment_xic(case):
    dataset, raw = case
    if not (raw.level == 2).any():
        assert not dataset.xic(500, precursor=600, runs=raw.name)
        return
    top = raw.strongest(2)
    precursors = {row["isolation_mz"] for row in raw.selections if row["frame"] == raw.frame[top]}
    for precursor in sorted(value or 500 for value in precursors)[:2]:
        window = raw.mz[top] - 30, raw.mz[top] + 30
        expected = raw.trace(2, window, scans=raw.isolating(precursor))
        assert expected
        assert_trace(dataset.xic(raw.mz[top], da=30, precursor=precursor, runs=raw.name), expected)


def test_mobilogram(case):
    dataset, raw = case
    level = raw.lowest_level
    mz = raw.mz[raw.strongest(level)]
    query = f"FROM mobilogram({mz}, da := 0.5, run := '{raw.name}', ms_level := {level})"
    if not raw.has_mobility:
        with pytest.raises(t2p.QueryError, match="has ion mobility"):
            dataset.queries().fetch(query)
        return
    rows = dataset.queries().fetch(f"SELECT mobility, sum(intensity) {query} GROUP BY 1 ORDER BY 1")
    mobility, intensity = (column.to_numpy() for column in rows.columns)
    own = (raw.level == level) & within(raw.mz, (mz - 0.5, mz + 0.5))
    expected, place = np.unique(raw.mobility[own], return_inverse=True)
    assert_allclose(mobility[intensity > 0], expected, 1e-12)
    assert_allclose(intensity[intensity > 0], np.bincount(place, raw.intensity[own]))
    assert (intensity == 0).any()


def test_spectrum(case):
    dataset, raw = case
    frame = raw.frame[raw.strongest(raw.level.max())]
    number = next(row["spectrum"] for row in raw.selections if row["frame"] == frame)
    own = np.zeros(len(raw.mz), bool)
    for row in raw.selections:
        if row["spectrum"] == number:
            begin, end = row["scan_begin"], row["scan_end"]
            in_range = True if begin is None else (raw.scan >= begin) & (raw.scan < end)
            own |= (raw.frame == row["frame"]) & in_range
    keys = np.where(np.isnan(raw.tof), raw.mz, raw.tof)[own]
    _, first, place = np.unique(keys, return_index=True, return_inverse=True)
    name = number if number % 2 else repr(raw.spectra[number]["native_id"])
    rows = pa.table(dataset.sql(f"FROM spectrum('{raw.name[:-2]}', {name})"))
    assert rows.column_names == ["mz", "intensity"]
    assert_allclose(rows["mz"], raw.mz[own][first], 1e-12)
    assert_allclose(rows["intensity"], np.bincount(place, raw.intensity[own]))


@pytest.mark.parametrize("kind, run", [("real", "maldi-imaging-tsf"), ("compact", "maldi_tdf")])
def test_ion_image(request, kind, run):
    dataset, raws = request.getfixturevalue(kind)
    raw = raws[run]
    mz = raw.mz[raw.strongest(1)]
    rows = pa.table(dataset.sql(f"FROM ion_image({mz}, ppm := 50, run := '{run}')"))
    assert_trace(rows, raw.trace(1, ppm_window(mz, 50)))
    places = [{key: row[key] for key in ("frame", "x", "y")} for row in raw.frames]
    assert rows.select(["frame", "x", "y"]).sort_by("frame").to_pylist() == places


def test_ccs_is_the_readers(real):
    query = "SELECT ccs(mobility, precursor_mz, precursor_charge), ccs FROM spectra WHERE ccs > 0"
    found, expected = np.array(real.dataset.sql(query).fetchall()).T
    assert_allclose(found, expected, 1e-12)
    assert real.dataset.sql("SELECT ccs(1, 500, 0)").fetchall() == [(None,)]


@pytest.mark.parametrize(
    "kind, run", [("real", "dda-flex"), ("real", "yellow"), ("compact", "mixed")]
)
def test_annotated_peaks(request, kind, run):
    dataset, raws = request.getfixturevalue(kind)
    raw, source = raws[run], f"FROM annotated_peaks WHERE run = '{run}.d'"
    rt = {row["frame"]: row["rt"] for row in raw.frames}
    totals = dataset.sql(f"SELECT count(*), sum(rt), coalesce(sum(mobility), 0) {source}")
    expected = len(raw.mz), sum(rt[frame] for frame in raw.frame), np.nansum(raw.mobility)
    assert_allclose(totals.fetchall()[0], expected)
    query = f"SELECT spectrum, sum(intensity) {source} AND spectrum >= 0 GROUP BY 1 ORDER BY 1"
    for number, total in dataset.sql(query).fetchall()[-3:]:
        assert total == pytest.approx(dataset.spectrum(run, number).intensity.sum())


def test_scan_types_are_kept_apart(real):
    rows = real.dataset.xic(131, da=0.3, runs="yellow")
    assert rows.column_names[:5] == ["run", "frame", "rt", "polarity", "intensity"]
    assert rows["scan_type"].to_pylist() == ["full"] * 1307 + ["sim"] * 1309
    assert set(rows["representation"].to_pylist()) == {"centroid"}
    between_channels = real.dataset.xic(160, da=0.3, runs="yellow")
    assert set(between_channels["scan_type"].to_pylist()) == {"full"}


def test_the_instruments_chromatogram(real):
    rows = real.dataset.sql("FROM tic(run := ['copper'], instrument := true)")
    assert_trace(rows, {row["frame"]: row["tic"] for row in real.raw["copper"].frames})


def test_a_fragment_needs_a_window_at_its_mobility(real):
    def frames(mobility):
        rows = real.dataset.xic(500, precursor=810, runs="dia-pro", mobility=mobility)
        return rows["frame"].to_pylist()

    assert (frames((1.0, 1.1)), frames((0.7, 0.8))) == ([2], [])


@pytest.mark.parametrize(
    "query, message",
    [
        ("xic(500, run := 'nope')", "no run nope"),
        ("tic(run := ['yellow', 'nope'])", "no run nope"),
        ("bpc(run := [])", "list of runs is empty"),
        ("xic(NULL)", "mz is NULL"),
        ("xic(500, ppm := -1)", "ppm is -1"),
        ("xic(500, da := 0)", "da is 0"),
        ("xic(500, rt := 5)", "rt is 5"),
        ("xic(500, rt := [9, 1])", "two bounds"),
        ("xic(500, ms_level := 3)", "ms_level is 3"),
        ("xic(500, mobility := [1, 2], run := 'yellow')", "yellow.d has no ion mobility"),
        ("xic(500, mobility := [1, 2], run := ['dia-pro', 'ims-allions'])", "different units"),
        ("fragment_xic(0, 500)", "precursor is 0"),
        ("spectrum('yellow', 99999)", "no spectrum 99999"),
        ("spectrum(NULL, 1)", "one run"),
        ("ion_image(500, run := 'yellow')", "no MALDI positions"),
        ("xic(500, pmm := 3)", "Functions: bpc, ccs"),
    ],
)
def test_mistakes_are_errors(real, query, message):
    with pytest.raises(t2p.QueryError, match=re.escape(message)):
        real.dataset.queries().fetch(f"FROM {query}")


def test_definitions_work_in_plain_duckdb(cohort):
    folder, _ = cohort
    dataset = t2p.open_dataset(folder / "out", samples=folder / "raw" / "samples.csv")
    connection = duckdb.connect()
    connection.execute(dataset.definitions())
    for query in (
        "FROM xic(622.029, da := 1) JOIN samples USING (run) ORDER BY ALL",
        "FROM fragment_xic(710.3, 622.029, da := 9)",
        "FROM spectrum('control_dda_1', 'frame=1')",
        "SELECT count(spectrum) FROM annotated_peaks",
    ):
        assert connection.sql(query).fetchall() == dataset.sql(query).fetchall() != []
