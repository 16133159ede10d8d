"""The recipes, the examples and the notebook run as they are written."""

import io
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

import duckdb
import nbclient
import nbformat
import pandas
import polars
import pytest
from distributed import LocalCluster
from support.browsing import viewer
from support.buckets import server  # noqa: F401

import tims2parquet as t2p
from tims2parquet.cli.demo import demo
from tims2parquet.simulate import simulate_bruker

PROJECT = Path(__file__).resolve().parents[1]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in PROJECT.glob("docs/*.md"))]
# Lines that install, set a variable, reach another computer, or start tests and benchmarks.
NOT_OURS = r"(pip|pytest|python|ssh|export)$|[A-Z0-9_]+="


def read(page):
    return (PROJECT / page).read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", read(page), re.M | re.S)


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    demo(folder / "out")
    return folder


@pytest.mark.parametrize("recipe", blocks("docs/recipes.md", "sql"), ids=lambda recipe: recipe[:40])
def test_recipe(demo_folder, recipe):
    dataset = t2p.open_dataset(demo_folder / "out", samples=demo_folder / "out" / "samples.csv")
    rows = dataset.sql(recipe).fetchall()
    assert rows
    assert all(any(column) for column in zip(*rows, strict=True))


@pytest.fixture(scope="module")
def inputs(demo_folder, tmp_path_factory):
    """The files and folders that the examples name."""
    folder = tmp_path_factory.mktemp("inputs")
    shutil.copytree(demo_folder / "out", folder / "out")
    for seed, name in enumerate(
        ["run", "sample", "a", "archive/blank", "archive/qc_1", "smaple_3"]
    ):
        simulate_bruker(folder / f"{name}.d", peaks=40_000, frames=40, seed=seed)
    simulate_bruker(folder / "tissue.d", "tsf_imaging", peaks=4_000, frames=16)
    t2p.convert([folder / "archive", folder / "smaple_3.d"], folder / "june")
    t2p.convert(folder / "tissue.d", folder / "images")
    (folder / "query.sql").write_text("SELECT count(*) FROM spectra")
    (folder / "recipe.sql").write_text(blocks("docs/recipes.md", "sql")[0])
    (folder / "hits.csv").write_text("file,id\ncontrol_dda_1,precursor=1\n")
    (folder / "targets.csv").write_text("name,mz\nfirst,622.029\n")
    return folder


@pytest.fixture
def in_examples(page, inputs, tmp_path, monkeypatch, request):
    """Works in a copy of the inputs. Gives what stands in for the examples' servers and token."""
    folder, text = shutil.copytree(inputs, tmp_path / "work"), read(page)
    monkeypatch.chdir(folder)
    if page == "docs/identifications.md":
        digest = request.getfixturevalue("digest")
        shutil.rmtree("out")
        Path("out").symlink_to(digest[0] / "out")
        Path("results.tsv").symlink_to(digest[0] / "raw" / "psms.tsv")
    stand_ins = {"/data/": "", "s3://lab": "s3://bucket", "--port 8050 --no-browser": ""}
    stand_ins["TOKEN"] = t2p.open_dataset("june").spectrum("blank", 1).token()
    if "s3://lab" in text:
        request.getfixturevalue("server")
    if "SLURMCluster" not in text:
        yield stand_ins
        return
    options = {"processes": False, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(n_workers=1, protocol="tcp", **options) as cluster:
        queue = SimpleNamespace(SLURMCluster=lambda **_: cluster)
        monkeypatch.setitem(sys.modules, "dask_jobqueue", queue)
        monkeypatch.setattr(cluster, "scale", lambda jobs: None)
        yield stand_ins | {"tcp://head:8786": cluster.scheduler_address}


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh") or blocks(p, "python")])
def test_the_examples(page, in_examples, command, monkeypatch):
    names = {"t2p": t2p, "duckdb": duckdb, "polars": polars, "pandas": pandas}
    for language, block in re.findall(r"^```(sh|python)\n(.*?)^```", read(page), re.M | re.S):
        for placeholder, stand_in in in_examples.items():
            block = block.replace(placeholder, stand_in)
        if language == "python":
            exec(block, names)
            continue
        for line in re.split(r"\n|&&", block.replace("\\\n", "")):
            if (words := shlex.split(line, comments=True)) and words[0] == "tims2parquet":
                run_line(words[1:], command, monkeypatch)
            elif words[:2] == ["duckdb", "-init"]:
                assert (
                    duckdb.connect().execute(f"{Path(words[2]).read_text()} FROM tic()").fetchall()
                )
            else:
                assert not words or re.match(NOT_OURS, words[0]), line


def run_line(words, command, monkeypatch):
    if words[0] == "view":
        with viewer(*words[1:]) as (address, _), urlopen(address) as answer:
            assert answer.status == 200
        return
    if "<" in words:
        *words, _, path = words
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(path).read_bytes())))
    status, _, errors = command(*words)
    assert status == 0 and "Warning" not in errors, (words, errors)


def test_the_reference_is_that_of_the_docstrings():
    assert runpy.run_path(PROJECT / "docs" / "make_api.py")["page"]() == read("docs/api.md")


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read(page)):
        target = (PROJECT / page).parent / path if path else PROJECT / page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def shown_by(name):
    """What a notebook displays when it is run. It is kept without its outputs."""
    notebook = nbformat.read(PROJECT / "notebooks" / name, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    nbclient.NotebookClient(notebook, timeout=300).execute()
    return [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", [])]


def test_the_tour():
    shown = shown_by("tour.ipynb")
    assert "4 runs" in next(data["text/html"] for data in shown if data)
    assert sum("image/png" in data for data in shown) == 3


def test_the_notebook_on_identifications():
    shown = shown_by("identifications.ipynb")
    assert "window" in next(data["text/html"] for data in shown if data)
    assert sum("image/png" in data for data in shown) == 2
