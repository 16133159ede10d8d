"""Spectra from a dataset and from a raw run, against sums of the raw points."""

import pytest

import tims2parquet as t2p
from tims2parquet.conversion import blocks
from tims2parquet.spectra import pipeline, stored


@pytest.mark.parametrize("mode", ["dda", "dia"])
@pytest.mark.parametrize("held", [0, 2**30], ids=["spilled", "in memory"])
def test_spectra_are_sums_of_their_selections_in_order(simulated, out, monkeypatch, mode, held):
    monkeypatch.setattr(blocks, "BLOCK_POINTS", 3_000)
    monkeypatch.setattr(pipeline, "BATCH_POINTS", 2_000)
    monkeypatch.setattr(stored, "_MOST_BYTES_HELD", held)
    source = simulated(mode).path
    t2p.convert(source, out)
    dataset = t2p.open_dataset(out)
    expected = {}
    for spectrum, _, intensity in dataset.sql(
        "SELECT spectrum, tof, sum(intensity) FROM annotated_peaks GROUP BY ALL ORDER BY ALL"
    ).fetchall():
        expected.setdefault(spectrum, []).append(intensity)
    rows = dataset.spectra().read_all()
    assert rows["spectrum"].to_pylist() == list(range(len(rows)))
    assert rows["intensity"].to_pylist() == [expected.get(k, []) for k in range(len(rows))]
    with t2p.open_run(source) as run:
        assert rows.drop_columns("run").to_pydict() == run.spectra().read_all().to_pydict()


def test_a_dataset_and_its_raw_run_give_the_same_spectra(case, shared_runs, simulated_sources):
    dataset, raw = case
    (source,) = [
        path for path in (*shared_runs.glob("*/*.d"), *simulated_sources) if path.name == raw.name
    ]
    with t2p.open_run(source, skip_bad_frames=True) as run:
        for mobility in {False, bool(raw.has_mobility)}:
            rows = dataset.spectra(f"FROM spectra WHERE run = '{raw.name}'", mobility=mobility)
            expected = run.spectra(mobility=mobility).read_all()
            assert rows.read_all().drop_columns("run").cast(expected.schema) == expected


def test_rows_choose_each_spectrum_once(originals):
    dataset = t2p.open_dataset(originals / "dataset")
    rows = dataset.spectra({"run": ["b", "a", "b.d", "a"], "spectrum": [2, 3, 2, 1]}).read_all()
    found = list(zip(rows["run"].to_pylist(), rows["spectrum"].to_pylist(), strict=True))
    assert found == [("a.d", 1), ("a.d", 3), ("b.d", 2)]
