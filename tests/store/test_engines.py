"""The dataset as plain Parquet, read without this package."""

import re
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tims2parquet as t2p
from tims2parquet.conversion import blocks
from tims2parquet.core import schema
from tims2parquet.simulate import simulate_bruker

NAMES = ["001.d", "2024-01-01.d", "a=b.d", "Probe ü #3 50%.d", "it's [1].d"]
MODES = ["dda", "dia", "tsf_imaging", "ms1", "prm"]
ENGINES = {
    "duckdb": lambda folder: pa.table(duckdb.sql(f"FROM '{folder}/**/*.parquet'")),
    "polars": lambda folder: pl.scan_parquet(folder).collect().to_arrow(),
    "pandas": lambda folder: pa.Table.from_pandas(pd.read_parquet(folder)),
    "pyarrow": pq.read_table,
}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    for name, mode in zip(NAMES, MODES, strict=True):
        options = {"profile": True, "tof_bins": 5_000} if "tsf" in mode else {}
        simulate_bruker(folder / "raw" / name, mode, peaks=2_000, frames=20, **options)
    t2p.convert(folder / "raw", folder / "out")
    return t2p.open_dataset(folder / "out")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("table", schema.TABLES)
def test_every_engine_reads_the_same_rows(cohort, engine, table):
    ours = cohort.sql(f"FROM {table}")
    found = ENGINES[engine](cohort.path / table)
    assert set(found.column_names) == set(ours.columns)
    assert set(found["run"].to_pylist()) <= set(NAMES)
    assert len(found) == ours.count("*").fetchall()[0][0]
    if len(found):
        typed = found.select(ours.columns).cast(pa.table(ours).schema)  # noqa: F841
        assert cohort.sql(f"FROM {table} EXCEPT ALL FROM typed").fetchall() == []


def test_every_run_writes_every_table_with_one_schema_and_the_version(cohort):
    assert cohort.runs == sorted(NAMES)
    for table, declared in schema.TABLES.items():
        folders = list((cohort.path / table).iterdir())
        assert len(folders) == len(NAMES)
        for folder in folders:
            files = list(folder.glob("*/*" if table in schema.POINT_TABLES else "*"))
            assert files
            for file in map(pq.ParquetFile, files):
                assert file.schema_arrow.equals(declared)
                assert file.metadata.metadata[b"tims2parquet.format_version"] == b"2"


def test_row_groups_are_tiles_in_time_and_mz(simulated, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_POINTS", 50_000)
    monkeypatch.setattr(blocks, "TILE_ROWS", 5_000)
    t2p.convert(simulated("ms1", peaks=200_000).path, tmp_path / "out")
    last_frame = 0
    for path in sorted((tmp_path / "out" / "peaks").rglob("*.parquet")):
        file, highest_tof = pq.ParquetFile(path), -1
        assert file.num_row_groups > 5
        for group in range(file.num_row_groups):
            tile, bounds = file.read_row_group(group), file.metadata.row_group(group).column(4)
            mz, tof = tile["mz"].to_numpy(), tile["tof"].to_numpy()
            assert (bounds.statistics.min, bounds.statistics.max) == (mz.min(), mz.max())
            assert tof.min() > highest_tof
            highest_tof = tof.max()
        frames = file.read()["frame"].to_numpy()
        assert frames.min() == last_frame + 1
        last_frame = frames.max()


def test_threads_do_not_change_the_files(simulated, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_POINTS", 4_000)
    run = simulated("dia").path
    sums = set()
    for threads in (1, 3):
        t2p.convert(run, tmp_path / str(threads), threads=threads)
        sums.add(t2p.info(tmp_path / str(threads))["runs"][0]["files_checksum"])
    assert len(sums) == 1


def test_compact_gives_the_same_peaks_through_the_view(simulated, tmp_path):
    run, peaks = simulated("mixed").path, []
    for compact in (False, True):
        out = tmp_path / str(compact)
        t2p.convert(run, out, compact=compact, pressure_compensation="frame")
        peaks.append(pa.table(t2p.open_dataset(out).sql("FROM peaks ORDER BY ALL")))
    assert peaks[0].equals(peaks[1])
    assert pq.read_table(tmp_path / "True" / "peaks")["mobility"].null_count == len(peaks[0])


def test_the_manual_describes_every_column():
    manual = (Path(__file__).parents[2] / "docs" / "dataset.md").read_text(encoding="utf-8")
    sections = {part.partition("\n")[0]: part for part in re.split("\n###? ", manual)}
    for table, declared in schema.TABLES.items():
        (section,) = (text for title, text in sections.items() if f"`{table}`" in title)
        first_cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
        assert set(re.findall(r"`(\w+)`", first_cells)) == set(declared.names), table
