"""`sql`, `xic` and `plot`, also with names that mean something in SQL, paths, HTML or TeX."""

import csv
import io
import json

import duckdb
import pyarrow.parquet as pq
import pytest

import tims2parquet as t2p
from tims2parquet.simulate import simulate_bruker

NAME = '_it\'s "é" [1]*%41#?=<b>$\\frac$ 日'


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward") / "it's [a]* 100%41 #é a=b"
    runs = [
        simulate_bruker(folder / f"{name}.d", "dia", peaks=30_000, frames=34).path
        for name in (NAME, "other")
    ]
    t2p.convert(runs, folder / "out", compact=True)
    with (folder / "sheet.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("run", 'a "b"; --'), (NAME, "=1+1"), ("other", "$\\frac$")])
    return folder


def test_awkward_names_in_queries(awkward, command):
    options = awkward / "out", "--run", NAME, "--samples", awkward / "sheet.csv"
    status, out, err = command("xic", *options, "--mz=600", "--da=9", "--quantify", "--format=csv")
    (row,) = csv.DictReader(io.StringIO(out))
    assert (status, err[:13], row["run"], row['a "b"; --']) == (
        0,
        "Note: 1 value",
        f"{NAME}.d",
        "'=1+1",
    )
    _, out, _ = command("xic", *options, "--mz=600", "--da=99", "--precursor=710", "--format=json")
    assert sum(row["intensity"] for row in json.loads(out)) > 0
    _, out, _ = command("tokens", *options, "--sql", "SELECT run, 1 AS spectrum FROM samples")
    assert "spectrl" in out
    assert command("sql", *options, "--definitions", "-o", awkward / "views.sql")[0] == 0
    connection = duckdb.connect().execute((awkward / "views.sql").read_text("utf-8"))
    query = "SELECT DISTINCT run FROM fragment_xic(710, 600, da := 99) WHERE intensity > 0"
    assert connection.execute(query).fetchall() == [(f"{NAME}.d",)]


def test_awkward_names_in_python(awkward):
    dataset = t2p.open_dataset(awkward / "out")
    assert set(dataset.xic(600, runs=NAME)["run"].to_pylist()) == {f"{NAME}.d"}
    assert sorted(dataset.polars("peaks").collect()["run"].unique()) == dataset.runs
    assert sorted(dataset.arrow("runs").to_table()["run"].to_pylist()) == dataset.runs
    assert "&lt;b&gt;$" in dataset._repr_html_()


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize(
    "arguments, suffix, start",
    [
        (["tic"], "png", b"\x89PNG"),
        (["xic", "--mz=600", "--da=5", "--color-by", 'a "b"; --'], "svg", b"<?xml"),
        (["mobilogram", "--mz=600", "--rt=0:"], "png", b"\x89PNG"),
        (["spectrum", "--run", NAME, "--spectrum=frame=2 window=1"], "PDF", b"%PDF"),
        (["heatmap", "--run", NAME, "--mz-range=400-1200"], "png", b"\x89PNG"),
    ],
)
def test_awkward_names_in_pictures(awkward, command, arguments, suffix, start):
    picture, sheet = awkward / f"%s [1].{suffix}", awkward / "sheet.csv"
    assert command("plot", *arguments, awkward / "out", "-o", picture, "--samples", sheet)[0] == 0
    assert picture.read_bytes().startswith(start)


def test_a_query_from_a_file_or_standard_input(plain, command, tmp_path, monkeypatch):
    query = "\ufeff-- How many?\nCREATE TABLE n AS SELECT count(*) AS n FROM runs;\nFROM n;"
    (path := tmp_path / "my query.sql").write_text(query, encoding="utf-8")
    for source in (["--file", path], [path], ["-"], []):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(query.encode())))
        assert command("sql", plain.dataset.path, *source, "--format=csv") == (0, "n\n3\n", "")


def test_xic_writes_what_python_gives(plain, command, tmp_path):
    out = tmp_path / "xic.parquet"
    command(
        "xic",
        plain.dataset.path,
        "--mz=600",
        "--ppm=900",
        "--rt=:50",
        "--mobility=.8:1.2",
        "-o",
        out,
    )
    assert pq.read_table(out) == plain.dataset.xic(600, 900, rt=(None, 50), mobility=(0.8, 1.2))


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        (["sql", "FROM peak"], 1, "Tables: annotated_peaks"),
        (["sql", "FROM samples"], 1, "--samples"),
        (["sql", "FROM xic(500, run := 'nope')"], 1, "Error: There is no run nope"),
        (["sql", " "], 2, "no query"),
        (["sql", "--file=missing.sql"], 1, "missing.sql"),
        (["sql", "FROM runs", "--samples=missing.csv"], 1, "missing.csv cannot be read"),
        (["xic"], 2, "one m/z or a target list"),
        (["xic", "--mz=500", "--rt=5"], 2, "FROM:TO"),
        (["xic", "--mz=500", "--rt=9:1"], 2, "lower bound first"),
        (["xic", "--mz=9000"], 0, "Warning: No frame measured"),
        (["plot", "tic", "-o", "a.jpg"], 2, ".png, .svg or .pdf"),
        (["plot", "tic", "-o", "a.png", "--mz=5"], 2, "does not take --mz"),
        (["plot", "ion-image", "-o", "a.png"], 2, "needs --mz"),
        (["plot", "heatmap", "-o", "a.png"], 2, "Give one --run"),
    ],
)
def test_mistakes(plain, command, arguments, status, message):
    place = 2 if arguments[0] == "plot" else 1
    result = command(*arguments[:place], plain.dataset.path, *arguments[place:])
    assert result[0] == status
    assert message in result[2]
