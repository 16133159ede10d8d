"""A filter gives the same rows whether DuckDB sees part of it or not."""

import duckdb
import polars as pl
import pytest

from tims2parquet.sql.polars_views import lazy_frame

MZ, RUN = pl.col("mz"), pl.col("run")
ROWS = "FROM range(50) t(i) SELECT i / 10 AS mz, i AS frame, if(i = 7, NULL, 'r''' || i % 3) AS run"
# Each filter, and how many of the 50 rows DuckDB then has to hand over.
FILTERS = [
    (MZ.is_between(1.1, 2), 10),
    (MZ.is_between(1.1, 2, closed="none"), 10),
    (MZ.is_between(2, 1), 11),
    (MZ > 4.5, 4),
    (pl.col("frame") <= 2, 3),
    (RUN == "r'1", 16),
    (RUN.is_in(["r'1", "other"]), 16),
    (MZ.is_between(1.1, 2) & RUN.str.contains("1"), 10),
    ((MZ < 1) | (MZ > 4), 50),
    (~MZ.is_between(1, 2), 50),
    (MZ.is_between(1, pl.col("frame")), 50),
    (float("nan") > MZ, 50),
    (RUN.is_in(["r'1", None], nulls_equal=True), 50),
]


@pytest.mark.parametrize(("predicate", "handed_over"), FILTERS, ids=str)
def test_filters(predicate, handed_over, monkeypatch):
    relation = duckdb.sql(ROWS)
    expected = relation.pl().filter(predicate).select("frame")
    frame, sizes, original = lazy_frame(relation), [], pl.DataFrame.filter

    def counting(rows, *arguments):
        sizes.append(len(rows))
        return original(rows, *arguments)

    monkeypatch.setattr(pl.DataFrame, "filter", counting)
    assert frame.filter(predicate).select("frame").collect().equals(expected)
    assert sum(sizes) == handed_over


def test_a_limit_and_a_filter_keep_their_order():
    frame = lazy_frame(duckdb.sql(ROWS))
    assert frame.head(13).filter(MZ > 1).collect()["frame"].to_list() == [11, 12]
    assert frame.filter(MZ > 1).head(2).collect()["frame"].to_list() == [11, 12]
    assert frame.select(pl.len()).collect().item() == 50
