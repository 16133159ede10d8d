"""Opening tables: every route to the same rows gives the same rows."""

import csv
import gzip
import io
import os
import random
import threading
import zipfile

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tims2parquet as t2p
from tims2parquet.inputs import text_files
from tims2parquet.inputs.files import open_table, sources_in
from tims2parquet.inputs.targets import read_targets
from tims2parquet.inputs.xic_options import XicOptions


def rows_of(path):
    batch = open_table(path, lambda heading: heading == "mz", "mz").whole(10**6)
    return [list(row.values()) for row in batch.to_pylist()]


def read(source):
    return read_targets(source, XicOptions())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_rows_do_not_depend_on_where_blocks_end(tmp_path, monkeypatch, encoding, ending):
    chance = random.Random(1)
    notes = ["", "plain", "µ€é", 'a "b"', "x; y", "two\nlines", *["usual"] * 30]
    rows = [[f"n{k}", str(100 + k), chance.choice(notes)] for k in range(400)]
    text = io.StringIO()
    csv.writer(text, delimiter=";", lineterminator="\n").writerows([["name", "mz", "note"], *rows])
    content = text.getvalue().replace("n77;", " ;; \n\nn77;").replace("\n", ending)
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(content.encode(encoding)))
    lines = text.getvalue().replace("n77;", "\n\nn77;").split("\n")
    due = [
        [*row, next(k for k, x in enumerate(lines, 1) if x.startswith(f"{row[0]};"))]
        for row in rows
    ]
    for size in (62, 200, 2**21):
        monkeypatch.setattr(text_files, "_BLOCK_BYTES", size)
        assert rows_of(path) == due


def test_one_odd_byte_late_in_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "_BLOCK_BYTES", 64)
    (path := tmp_path / "a.tsv").write_bytes(b"mz\tnote\n" + b"5\tx\n" * 99 + b"6\t\xb5\x81\n")
    assert rows_of(path)[-1] == ["6", "µ\x81", 101]


@pytest.mark.parametrize(
    "rows",
    [
        'A,1,"\nB,2,x\nC,3,y\n',
        'A,1,"\nB,2,"\nC,3,y\n',
        'A,1,"open\nB,2,x\nC,3,"closed"\n',
        '"A,1,x\nB,2,x\n',
        'A,1,"x',
    ],
)
def test_a_quote_never_swallows_rows(tmp_path, rows):
    (path := tmp_path / "a.csv").write_text("name,mz,note\n" + rows)
    with pytest.raises(t2p.QueryError, match="line 2: a cell starts with a double quote"):
        rows_of(path)


@pytest.mark.parametrize("cell", ["#REF!", "#DIV/0!", "=B1*2"])
@pytest.mark.parametrize("heading", ["rt (min)", "polarity"])
def test_a_cell_that_failed_is_not_empty(tmp_path, cell, heading):
    book = openpyxl.Workbook()
    for row in (["mz", heading], [500, None], [600, cell]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    (tmp_path / "a.csv").write_text(f"mz,{heading}\n500,\n600,{cell}\n")
    for name in ("a.xlsx", "a.csv"):
        with pytest.raises(t2p.QueryError, match=f"{name}, line 3: .*{cell[:3]}"):
            read(tmp_path / name)


def test_the_farthest_cell_of_a_workbook_costs_nothing(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"], book.active["XFD1048576"] = "mz", 500, " "
    book.save(tmp_path / "a.xlsx")
    assert rows_of(tmp_path / "a.xlsx") == [["500", 2]]


def test_an_open_document_sheet(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{cell.format(text)}</table:table-row>" for text in ("mz", 5))
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f'<d><table:table table:name="a">{rows}</table:table></d>')
    assert rows_of(tmp_path / "a.ods") == [["5", 2]]


def test_columns_of_any_type_are_carried_or_refused(tmp_path):
    columns = {"mz": [5.0, None], "blob": [b"\xff\0", None], "parts": [[1, 2], None]}
    pq.write_table(pa.table(columns), path := tmp_path / "a.parquet")
    carried = {name: cells.to_pylist() for name, cells in read(path).carried.items()}
    assert carried == {"blob": ["\\xff"], "parts": ["[1, 2]"]}
    for wrong in ([b"\xff"], pd.to_timedelta([90], "s")):
        with pytest.raises(t2p.QueryError, match="not clearly a number"):
            read(pd.DataFrame({"mz": [5], "rt (s)": wrong}))
    assert read(pl.DataFrame({"mz": ["5.5"], "name": ["a"]})).mz.tolist() == [5.5]


def test_an_unrelated_column_does_not_choose_the_decimal_mark(tmp_path):
    (path := tmp_path / "a.tsv").write_text("mz\twells\n622.029\t1,2\n")
    assert read(path).mz.tolist() == [622.029]
    path.write_text("mz;version\n622,029;1.5\n500,25;2.5\n")
    assert read(path).mz.tolist() == [622.029, 500.25]


@pytest.mark.parametrize("content", [b"", b"\xff" * 3_000_000, b"x" * 12_000_000, b"PK\3\4"])
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_wrong_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(t2p.QueryError, match=name):
        read(tmp_path / name)


def test_a_file_counts_once_under_any_name(tmp_path):
    first, copy, other = (tmp_path / name for name in "abc")
    for path, text in ((first, "mz\n5"), (copy, "mz\n5"), (other, "mz\n6")):
        path.write_text(text)
    assert sources_in([first, os.path.relpath(first), other, copy]) == [first, other]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="The system has no named pipes.")
def test_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["mz\n5\n"], daemon=True).start()
    assert rows_of(pipe) == [["5", 2]]
