import math

import pyarrow as pa
import pytest

from tims2parquet.cli.reading_tables import table_text


def lines(columns, width=math.inf, rounds=True):
    return table_text(pa.table(columns).to_reader(), 1000, width, rounds).splitlines()


@pytest.mark.parametrize(
    ("name", "values", "shown"),
    [
        ("rt", [12.3456789, 1234.56789, None], ["12.35", "1234.57", "NULL"]),
        ("precursor_mz", [1221.990637, 622.02896], ["1221.9906", "622.0290"]),
        ("intensity", [123456789.0, 9.0], ["123456789", "9"]),
        ("area", [1234567.8, 0.31234, 0.0], ["1234568", "0.312", "0"]),
        ("q_value", [0.5, 1.234e-9], ["0.5", "1.23e-09"]),
        ("odd", [math.nan, -math.inf, 1e300], ["nan", "-inf", "1e+300"]),
    ],
)
def test_floats_are_rounded(name, values, shown):
    assert [line.strip() for line in lines({name: values})[2:-1]] == shown


def test_a_file_keeps_every_digit():
    assert lines({"rt": [12.3456789]}, rounds=False)[2] == "12.3456789"


def test_columns_that_do_not_fit_follow_below():
    columns = {"run": ["a", "b", "c"], "first": [1, 2, 3], "second": [4, 5, 6]}
    assert lines(columns, width=12) == [
        *["run  first", "---  -----", "a        1", "b        2", "c        3", ""],
        *["run  second", "---  ------", "a         4", "b         5", "c         6", "(3 rows)"],
    ]


def test_a_long_token_stays_whole():
    shown = lines({"run": ["a"] * 3, "spectrum": [1, 2, 3], "token": ["x" * 200] * 3}, width=80)
    assert shown[:3] == ["run       a", "spectrum  1", "token     " + "x" * 200]
