"""Every release opens a dataset of format version 1."""

import json
import shutil

import pyarrow.parquet as pq
import pytest
from store.format_1.make import HERE, answers

from tims2parquet import check, convert, open_dataset
from tims2parquet.core import schema

FROZEN = HERE / "dataset"


def close(value):
    return pytest.approx(value, rel=1e-12) if isinstance(value, float) else value


def test_it_is_intact():
    assert check(FROZEN) == []


def test_it_gives_the_recorded_answers():
    recorded, found = json.loads((HERE / "answers.json").read_text()), answers(FROZEN)
    assert found.keys() == recorded.keys()
    for question, rows in recorded.items():
        assert rows
        expected = [[close(value) for value in row] for row in rows]
        assert found[question] == expected, question


def test_new_runs_join_it_with_the_same_schemas(archive, out):
    convert(archive / "a.d", shutil.copytree(FROZEN, out))
    assert open_dataset(out).runs == ["a.d", "dia.d"]
    assert check(out) == []
    for table in schema.TABLES:
        first, *others = map(pq.read_schema, (out / table).rglob("*.parquet"))
        assert all(first.equals(other) for other in others), f"{table} needs a new format version"
