"""Tables and images that are read in several parts."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from support.helpers import edit

import tims2parquet as t2p
from tims2parquet.readers.bruker.database import Database

ROWS = 70_000


def database_ending_with(last, path):
    """Whole numbers in a column without a type, and one other value after them."""
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE t (value)")
        connection.executemany("INSERT INTO t VALUES (?)", zip([*range(ROWS), last]))
    return Database(path)


@pytest.mark.parametrize(("last", "expected"), [(0.1, 0.1), ("2.5", 2.5), (None, np.nan)])
def test_a_late_value_of_another_type(tmp_path, last, expected):
    found = database_ending_with(last, tmp_path / "a.tdf").numbers("t", ["value"])["value"]
    np.testing.assert_array_equal(found, [*range(ROWS), expected])


@pytest.mark.parametrize("last", ["12 volts", b"\x01"])
def test_a_late_value_that_is_no_number(tmp_path, last):
    with pytest.raises(t2p.RunError, match=r"a\.tdf is not an intact"):
        database_ending_with(last, tmp_path / "a.tdf").numbers("t", ["value"])


def test_one_bad_pixel_costs_no_other(simulated, out):
    run = simulated("tsf_imaging", frames=64).path
    with closing(sqlite3.connect(run / "analysis.tsf")) as connection:
        stated = dict(connection.execute("SELECT Id, NumPeaks FROM Frames WHERE Id <> 30"))
    edit(run, "UPDATE Frames SET NumPeaks = NumPeaks + 1 WHERE Id = 30")
    with pytest.raises(t2p.ConversionError, match="frame 30 "):
        t2p.convert(run, out)
    t2p.convert(run, out, skip_bad_frames=True)
    counts = t2p.open_dataset(out).sql("SELECT frame, count(*) FROM peaks GROUP BY frame")
    assert dict(counts.fetchall()) == stated
