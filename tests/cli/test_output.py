"""How the command line prints and saves rows."""

import csv
import io
import json

import pyarrow.parquet as pq
import pytest

import tims2parquet as t2p
from tims2parquet.simulate import simulate_bruker


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("output")
    t2p.convert(simulate_bruker(folder / "a.d", "ms1", peaks=3_000, frames=5).path, folder / "out")
    return folder / "out"


def test_csv_keeps_text_from_running_in_a_spreadsheet(out, command):
    query = """SELECT '=1+1' AS "@a", '-' AS b, '-1.5' AS c, -2 AS d, 'x,"y"' AS e, [1, 2] AS e"""
    rows = list(csv.reader(io.StringIO(command("sql", out, query, "--format", "csv")[1])))
    assert rows == [
        ["'@a", "b", "c", "d", "e", "e"],
        ["'=1+1", "-", "-1.5", "-2", 'x,"y"', "[1, 2]"],
    ]


def test_json_is_valid_for_any_value(out, command):
    query = "SELECT 'nan'::DOUBLE a, [0.1] b, 'é\"' c, sum(frame) d FROM frames"
    expected = [{"a": None, "b": [0.1], "c": 'é"', "d": 15}]
    assert json.loads(command("sql", out, query, "--format", "json")[1]) == expected
    assert json.loads(command("sql", out, "FROM runs LIMIT 0", "--format", "json")[1]) == []


def test_a_table_escapes_control_characters_and_says_when_it_is_cut(out, command):
    assert "\\u001b[2J" in command("sql", out, "SELECT chr(27) || '[2J' AS a")[1]
    lines = command("sql", out, "FROM peaks")[1].splitlines()
    assert len(lines) == 1_003 and "first 1,000 rows" in lines[-1]


def test_a_files_name_chooses_its_format(out, command, tmp_path):
    for name in ("all.parquet", "all.TSV"):
        assert command("sql", out, "FROM peaks", "-o", tmp_path / name)[0] == 0
    stored = pq.read_table(tmp_path / "all.parquet")
    rows = list(csv.DictReader((tmp_path / "all.TSV").open(), delimiter="\t"))
    assert [float(row["mz"]) for row in rows] == stored["mz"].to_pylist()
    assert command("sql", out, "FROM peaks", "-o", tmp_path / "all.doc")[0] == 2


def test_a_failing_query_leaves_the_old_file(out, command, tmp_path):
    (tmp_path / "kept.csv").write_text("old")
    assert (
        command("sql", out, "SELECT native_id::INT FROM spectra", "-o", tmp_path / "kept.csv")[0]
        == 1
    )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("place", ["a.d/x.csv", "out/peaks/x.parquet"])
def test_results_are_not_written_into_a_run_or_a_table(out, command, place):
    status, _, errors = command("sql", out, "FROM runs", "-o", out.parent / place)
    assert (status, "lies inside" in errors, (out.parent / place).exists()) == (2, True, False)


def test_the_demo_converts_queries_and_can_be_repeated(command, tmp_path, out):
    for expected in ("4 runs converted", "4 runs skipped"):
        status, printed, _ = command("demo", tmp_path / "demo")
        assert status == 0
        assert expected in printed and "spectrl.v3." in printed and "simulated" in printed
