"""polars, pandas, pyarrow and the notebook's summary."""

import sys

import pyarrow as pa
import pytest

import tims2parquet as t2p

ORDER = [(name, "ascending") for name in ("run", "frame", "scan", "tof")]


def test_compact_gives_the_same_peaks_everywhere(plain, compact):
    expected = pa.table(plain.dataset.sql("FROM peaks")).sort_by(ORDER)
    assert expected["mobility"].null_count == 0
    tables = [plain.dataset.arrow("peaks").to_table(), pa.table(compact.dataset.sql("FROM peaks"))]
    for dataset in (plain.dataset, compact.dataset):
        tables += [dataset.polars("peaks").collect().to_arrow(), pa.table(dataset.pandas("peaks"))]
    for table in tables:
        assert table.cast(expected.schema).sort_by(ORDER).equals(expected)
    with pytest.warns(UserWarning, match="mobility"):
        table = compact.dataset.arrow("peaks").to_table()
    rest = expected.drop_columns("mobility")
    assert table.cast(rest.schema).sort_by(ORDER).equals(rest)


def test_only_the_chosen_runs_and_views(cohort):
    folder, _ = cohort
    sheet = folder / "raw" / "samples.csv"
    dataset = t2p.open_dataset(folder / "out", "treated_dia_1", samples=sheet)
    assert dataset.polars("runs").collect()["run"].to_list() == ["treated_dia_1.d"]
    assert dataset.arrow("runs").to_table()["run"].to_pylist() == ["treated_dia_1.d"]
    assert dataset.polars("samples").collect()["condition"].to_list() == ["treated"]
    assert dataset.pandas("samples")["replicate"].tolist() == [1]


def test_a_dataset_without_runs(tmp_path):
    (tmp_path / ".tims2parquet").mkdir()
    dataset = t2p.open_dataset(tmp_path)
    assert dataset.polars("peaks").collect().shape == (0, 8)
    assert dataset.arrow("frames").count_rows() == 0
    assert len(dataset.xic(500)) == len(dataset.quantify(500)) == 0
    assert "0 runs" in dataset._repr_html_()


@pytest.mark.parametrize("method", ["polars", "pandas", "arrow"])
def test_an_unknown_table(plain, method):
    with pytest.raises(t2p.QueryError, match="frames"):
        getattr(plain.dataset, method)("frame; SELECT 1")


@pytest.mark.parametrize("package", ["polars", "pandas"])
def test_a_missing_extra_gives_the_install_line(plain, monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=f"pip install {package}"):
        getattr(plain.dataset, package)("frames")
