"""The recipes, the examples and the notebook run as they are written."""

import re
import shlex
from pathlib import Path

import nbclient
import nbformat
import pytest

import tims2parquet as t2p
from tims2parquet.cli.demo import demo

PROJECT = Path(__file__).resolve().parents[1]


def blocks(page, language):
    text = (PROJECT / "docs" / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    demo(folder / "out")
    return folder


@pytest.mark.parametrize("recipe", blocks("recipes.md", "sql"), ids=lambda recipe: recipe[:40])
def test_recipe(demo_folder, recipe):
    dataset = t2p.open_dataset(demo_folder / "out", samples=demo_folder / "out" / "samples.csv")
    rows = dataset.sql(recipe).fetchall()
    assert rows
    assert all(any(column) for column in zip(*rows, strict=True))


@pytest.mark.parametrize("page", ["analysis.md", "quantification.md"])
def test_the_examples(demo_folder, monkeypatch, command, page):
    monkeypatch.chdir(demo_folder)
    run_examples(command, page)


def test_the_examples_on_identifications(digest, tmp_path, monkeypatch, command):
    (tmp_path / "out").symlink_to(digest[0] / "out")
    (tmp_path / "results.tsv").symlink_to(digest[0] / "raw" / "psms.tsv")
    monkeypatch.chdir(tmp_path)
    run_examples(command, "identifications.md")


def run_examples(command, page):
    for line in "".join(blocks(page, "sh")).splitlines():
        status, _, errors = command(*shlex.split(line)[1:])
        assert (status, errors) == (0, ""), line
    exec("".join(blocks(page, "python")), {})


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
