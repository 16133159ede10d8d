"""Results on their way into spreadsheets and back, and commands that once gave tracebacks."""

import csv
import datetime
import os
import subprocess
import sys

import duckdb
import openpyxl
import pytest
from support.converting import COMMAND, small_run

import tims2parquet as t2p

TEXTS = "SELECT unnest(['-H2O', '=1+1', '''-H2O', '+', '-5', '<r>a</r>']) AS text"


def test_the_guard_is_announced_and_can_be_left_out(cli, dataset):
    guarded = cli("sql", dataset, TEXTS, "--format=csv")
    assert [row[0] for row in csv.reader(guarded.out.split())][1:4] == ["'-H2O", "'=1+1", "''-H2O"]
    assert "3 values" in guarded.err and "--verbatim" in guarded.err
    verbatim = cli("sql", dataset, TEXTS, "--format=csv", "--verbatim")
    assert [row[0] for row in csv.reader(verbatim.out.split())][1:4] == ["-H2O", "=1+1", "'-H2O"]
    assert verbatim.err == cli("sql", dataset, "FROM runs", "--format=csv").err == ""


def test_our_own_csv_is_read_back(cli, tmp_path, out):
    t2p.convert(small_run(tmp_path / "-20C.d"), out)
    sheet = tmp_path / "sheet.csv"
    cli("sql", out, "SELECT run, 1 AS spectrum, '-H2O' AS loss FROM runs", "-o", sheet)
    assert "'-20C.d" in sheet.read_text()
    tokens = cli("tokens", out, "--sql", f"FROM '{sheet}'", "--verbatim")
    assert tokens.status == 0 and '"-20C.d",1,' in tokens.out
    samples = t2p.open_dataset(out, samples=sheet).sql("SELECT run, loss FROM samples")
    assert samples.fetchall() == [("-20C.d", "-H2O")]


def test_a_workbook_has_typed_cells(cli, dataset, tmp_path):
    query = f"SELECT *, 1.5, 2, true, NULL, DATE '2020-01-02', [1], 2::HUGEINT << 60 FROM ({TEXTS})"
    assert cli("sql", dataset, query, "-o", tmp_path / "a.xlsx") == (0, "", "")
    _, *rows = openpyxl.load_workbook(tmp_path / "a.xlsx").active.rows
    assert [row[0].value for row in rows] == ["-H2O", "=1+1", "'-H2O", "+", "-5", "<r>a</r>"]
    assert {row[0].data_type for row in rows} == {"s"}
    others = [1.5, 2, True, None, datetime.datetime(2020, 1, 2), "[1]", str(2**61)]
    assert [cell.value for cell in rows[0][1:]] == others


def test_an_interval_can_be_written_to_parquet(cli, dataset, tmp_path):
    file = tmp_path / "a.parquet"
    assert cli("sql", dataset, "SELECT INTERVAL 90 SECOND AS lag", "-o", file).status == 0
    assert duckdb.read_parquet(str(file)).fetchall() == [(datetime.timedelta(seconds=90),)]


def test_the_display_limit_reaches_the_query(cli, dataset):
    # Sorting all rows would need far more than this memory and temporary space.
    limits = "SET memory_limit = '50MB'; SET max_temp_directory_size = '1MB'; "
    result = cli("sql", dataset, limits + "FROM range(30000000) ORDER BY range DESC")
    assert result.status == 0
    assert result.out.split()[2:4] == ["29999999", "29999998"] and "first 1,000" in result.out


@pytest.mark.parametrize("query", ["EXPLAIN FROM runs", "SHOW TABLES", "DESCRIBE peaks"])
def test_other_statements_are_shown_too(cli, dataset, query):
    result = cli("sql", dataset, query)
    assert result.status == 0 and "row" in result.out


def test_a_mistyped_command_is_no_source(cli, dataset):
    result = cli("xci", dataset, "--mz", "500")
    assert result.status == 2 and "not a command" in result.err and "xic?" in result.err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_paths_that_are_not_utf8(archive, dataset, tmp_path):
    def run(*arguments):
        result = subprocess.run([*COMMAND, *arguments], capture_output=True)
        assert b"Traceback" not in result.stderr and b"unexpectedly" not in result.stderr
        return result

    odd = tmp_path / os.fsdecode(b"caf\xe9")
    archive.rename(odd)
    assert run(odd, tmp_path / "out").returncode == 0
    assert run("sql", dataset, "FROM runs", "-o", odd / "runs.parquet").returncode == 0
    assert b"UTF-8" in run("sql", dataset, f"FROM '{odd}/runs.parquet'").stderr
    assert b"UTF-8" in run(odd / "a.d", odd / "out").stderr
    assert b"UTF-8" in run("xic", dataset.rename(odd / "moved"), "--mz=5").stderr


def test_conversion_does_not_import_pandas(shared_runs, out):
    script = """
import sys, tims2parquet
tims2parquet.convert(sys.argv[1:-1], sys.argv[-1], skip_bad_frames=True, threads=1)
assert "pandas" not in sys.modules
"""
    names = ["dda-lzf-truncated", "dda-flex", "prm-ht", "dia-pro", "maldi-imaging-tsf"]
    sources = [shared_runs / "bruker" / f"{name}.d" for name in names]
    sources += [shared_runs / "agilent" / f"{name}.d" for name in ("gold", "silver", "ims-ccs")]
    subprocess.run([sys.executable, "-c", script, *sources, out], check=True)
