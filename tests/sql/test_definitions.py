"""Printed definitions read the files that each run lists, whatever else comes into the folders."""

import os
import shutil

import duckdb
import pytest

import tims2parquet as t2p
from tims2parquet.conversion import blocks
from tims2parquet.core import schema

COUNTS = "SELECT " + ", ".join(f"(SELECT count(*) FROM {table})" for table in schema.TABLES)
QUERIES = [COUNTS, "SELECT run, peak_count FROM runs ORDER BY run", "FROM spectrum('a', 1)"]


def answers(script):
    with duckdb.connect() as connection:
        connection.execute(script)
        return [connection.sql(query).fetchall() for query in QUERIES]


def own_answers(folder):
    with t2p.open_dataset(folder) as dataset:
        return [dataset.sql(query).fetchall() for query in QUERIES]


@pytest.mark.parametrize("ending", [" 2", " (1)", "-1", " - Copy", "_old.2024", "9", "-v7"])
def test_copies_of_files_are_not_read(dataset, ending):
    script, expected = t2p.open_dataset(dataset).definitions(), own_answers(dataset)
    for file in list(dataset.glob("[!.]*/**/*.parquet")):
        if ending != "-v7" or file.parts[-3] != "runs":
            shutil.copy(file, file.with_stem(file.stem + ending))
    assert answers(script) == expected


def test_copies_of_folders_and_other_files_are_not_read(dataset):
    script, expected = t2p.open_dataset(dataset).definitions(), own_answers(dataset)
    for folder in [*dataset.glob("peaks/*/*"), *dataset.glob("[!.]*/run=*")]:
        shutil.copytree(folder, folder.with_name(f"{folder.name} 2"))
        for name in ("a.parquet", "._part-00000.parquet"):
            (folder / name).write_text("This is not Parquet.")
    assert answers(script) == expected


def test_a_mirror_that_keeps_old_files_answers_as_its_original(archive, other, out, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_POINTS", 300)
        t2p.convert(archive, out)
    mirror = shutil.copytree(out, tmp_path / "mirror")
    for row in mirror.glob("runs/*/*"):
        os.utime(row, (1e9, 1e9))
    script = t2p.open_dataset(mirror).definitions()
    t2p.convert(other, out, overwrite=True)
    shutil.copytree(out, mirror, dirs_exist_ok=True)
    assert answers(script) == own_answers(out)
    assert answers(script)[1] == [("a.d", 3_000), ("b.d", 2_000)]


def test_later_runs_are_read_and_unfinished_ones_are_not(archive, out):
    t2p.convert(archive / "a.d", out)
    script, before = t2p.open_dataset(out).definitions(), own_answers(out)
    t2p.convert(archive, out)
    assert answers(script) == own_answers(out) != before
    shutil.rmtree(out / "runs" / "run=b.d")
    assert answers(script) == before


def test_a_path_that_would_rename_the_runs_is_refused(dataset, tmp_path):
    moved = shutil.copytree(dataset, tmp_path / "run=5.d" / "study")
    with pytest.raises(t2p.DatasetError, match="would replace the values of the column run"):
        t2p.open_dataset(moved).definitions()
