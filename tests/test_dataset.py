"""The public face: threads, purged files, a caller's dataframes, and wrong arguments."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import tims2parquet as t2p
from tims2parquet.core.leftovers import scratch_folder


@pytest.fixture
def ds(originals):
    return t2p.open_dataset(originals / "dataset")


def test_threads_share_a_dataset(ds, originals):
    questions = [
        lambda ds: ds.sql("FROM tic() ORDER BY ALL").fetchall(),
        lambda ds: pa.table(ds.sql("FROM annotated_peaks ORDER BY ALL")),
        lambda ds: ds.xic(700, da=300, runs="b"),
        lambda ds: ds.mobilogram(700, da=300),
        lambda ds: ds.pandas("runs")["peak_count"].tolist(),
        lambda ds: ds.tokens("FROM spectra LIMIT 3").read_all().num_rows,
        lambda ds: ds.sql("SELECT spectrl('a', 1)").fetchall(),
        lambda ds: ds.connection.execute("SELECT count(*) FROM peaks").fetchall(),
    ]
    alone = [ask(t2p.open_dataset(originals / "dataset")) for ask in questions]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda ask: ask(ds), questions * 5)) == alone * 5


def test_it_outlives_a_purge_of_temporary_files(ds):
    spilling = "SELECT count(*) FROM (SELECT DISTINCT md5(i::VARCHAR) FROM range(1500000) t(i))"
    ds.sql("SET memory_limit = '60MB'; SET threads = 1")
    before = ds.tic(), ds.sql("FROM tic()").fetchall(), ds.sql(spilling).fetchall()
    shutil.rmtree(scratch_folder())
    assert (ds.tic(), ds.sql("FROM tic()").fetchall(), ds.sql(spilling).fetchall()) == before


def test_sql_sees_the_callers_variables_and_no_others(ds):
    hits = pd.DataFrame({"run": ["a"], "spectrum": [1]})

    def elsewhere():
        return ds.sql("FROM hits")

    assert ds.sql("SELECT spectrum FROM hits").fetchall() == [(1,)]
    assert ds.tokens("FROM hits").read_all()["spectrum"].to_pylist() == hits["spectrum"].tolist()
    for query in (elsewhere, lambda: ds.sql("FROM self"), lambda: ds.sql("FROM variables")):
        with pytest.raises(t2p.QueryError, match="does not exist"):
            query()


def test_a_view_that_a_user_replaces_changes_no_answer(ds):
    before = ds.tic()
    ds.connection.execute("CREATE OR REPLACE VIEW frames AS SELECT 1 AS nothing")
    assert ds.tic() == before


@pytest.mark.parametrize(
    "wrong",
    [
        'ds.spectrum("a", None)',
        'ds.spectrum("a", 1.5)',
        'ds.spectrum("a", True)',
        "ds.spectrum(None, 1)",
        'ds.spectrum("a", 1, centroid="no")',
        'ds.quantify(700, ms_level="1")',
        'ds.xic("700")',
        'ds.xic(700, ppm="5")',
        'ds.xic(700, rt=("49s", "73s"))',
        "ds.xic(700, rt=49)",
        "ds.xic(700, rt=(1, 2, 3))",
        'ds.xic(700, rt=(float("nan"), 2))',
        "ds.xic(700, runs=5)",
        'ds.tic(instrument="no")',
        "ds.sql(None)",
        "ds.polars(None)",
        "ds.tokens(5)",
        'ds.tokens("FROM spectra", top_n=2.5)',
        'ds.spectra(threads="2")',
        'ds.heatmap("a", frame="1")',
        "t2p.open_dataset(None)",
        't2p.convert("a.d", "out", compact=1)',
        't2p.convert("a.d", "out", stored_counts="no")',
        't2p.convert("a.d", "out", name_depth=None)',
        't2p.convert(None, "out")',
        "t2p.open_run(5)",
        "t2p.check(ds.path, threads=0)",
    ],
)
def test_a_wrong_type_is_our_own_error(ds, wrong):
    with pytest.raises(t2p.UsageError):
        eval(wrong)


@pytest.mark.parametrize(
    "arguments",
    ["rt := ['49s', '73s']", "rt := ['1', 'NaN']", "mobility := ['a', '2']", "ppm := 5, da := 1"],
)
def test_a_macro_refuses_what_it_cannot_honour(ds, arguments):
    with pytest.raises(t2p.QueryError, match="Give"):
        ds.queries().fetch(f"FROM xic(700, {arguments})")


def test_numpy_values_are_arguments(ds):
    plain = ds.xic(700, da=300, rt=(0, 60), runs=["a"], ms_level=1)
    given = {"rt": np.array([0, 60]), "runs": np.array(["a"]), "ms_level": np.int64(1)}
    assert len(plain) and ds.xic(np.float32(700), da=np.int32(300), **given) == plain
    assert ds.spectrum("a", np.int32(1), mobility=np.True_).mobility is not None
