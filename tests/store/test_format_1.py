"""Every release opens a dataset of format version 1."""

import json
import os
import shutil
from datetime import datetime

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from store.format_1.make import HERE, answers
from support.converting import contents, snapshot, statuses
from support.helpers import edit, rows

from tims2parquet import ConversionError, check, convert, info, open_dataset
from tims2parquet.core import schema
from tims2parquet.readers.bruker import frames
from tims2parquet.readers.intensity_limits import IntensityLimits
from tims2parquet.store import format_1, layout
from tims2parquet.store.local import LocalStore
from tims2parquet.store.parquet import VERSION_KEY

FROZEN = HERE / "dataset"


def close(value):
    return pytest.approx(value, rel=1e-12) if isinstance(value, float) else value


def test_it_is_intact():
    assert check(FROZEN) == []


def test_it_gives_the_recorded_answers():
    recorded, found = json.loads((HERE / "answers.json").read_text()), answers(FROZEN)
    assert found.keys() == recorded.keys()
    for question, answer in recorded.items():
        assert answer
        expected = [[close(value) for value in row] for row in answer]
        assert found[question] == expected, question


def test_new_runs_join_it_with_the_same_schemas(archive, out):
    convert(archive / "a.d", shutil.copytree(FROZEN, out))
    assert open_dataset(out).runs == ["a.d", "dia.d"]
    assert check(out) == []
    for table in schema.TABLES:
        first, *others = map(pq.read_schema, (out / table).rglob("*.parquet"))
        assert all(first.equals(other) for other in others), f"{table} needs a new format version"
    assert rows(out, "SELECT DISTINCT format_version FROM runs") == [(2,)]
    before, after = contents(FROZEN), contents(out)
    assert [key for key in before if before[key] != after[key]] == [("run=dia.d", "runs")]


def downgrade(out, run, **changes):
    """Give a run the row that format version 1 has."""
    (file,) = (out / "runs" / f"run={run}").iterdir()
    (row,) = pq.ParquetFile(file).read().to_pylist()
    row |= {"acquired_at": row["acquired_at_text"], "format_version": 1} | changes
    pq.write_table(
        pa.Table.from_pylist([row], format_1.runs_schema().with_metadata({VERSION_KEY: "1"})), file
    )
    file.rename(file.with_name(layout.run_file(LocalStore(file.parent).checksum(file.name))))
    shutil.rmtree(out / layout.WORK_FOLDER, ignore_errors=True)


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("2026-02-03T14:29:18.3823691-05:30", datetime(2026, 2, 3, 19, 59, 18, 382369)),
        ("2024-01-17T00:23:36.623+01:00", datetime(2024, 1, 16, 23, 23, 36, 623000)),
        ("2013-11-25T03:37:13Z", datetime(2013, 11, 25, 3, 37, 13)),
        ("2006-08-08T17:28:15", datetime(2006, 8, 8, 17, 28, 15)),
        ("2006-18-08T17:28:15", None),
        (None, None),
    ],
)
def test_every_engine_shows_the_new_columns_without_writing(dataset, other, text, time):
    downgrade(dataset, "a.d", acquired_at=text)
    before, opened = snapshot(dataset), open_dataset(dataset)
    own = {name: run.row for name, run in opened.queries().snapshot.runs.items()}
    expected = {"acquired_at": time, "acquired_at_text": text, "analyser": "Q-TOF"}
    expected |= {"calibration": "acquisition", "source_checksum": None}
    assert own["a.d"].items() >= expected.items()
    everything = [{"run": name} | row for name, row in own.items()]
    assert pa.table(opened.sql("FROM runs ORDER BY run")).to_pylist() == everything
    assert opened.polars("runs").collect().to_dicts() == everything
    assert opened.arrow("runs").to_table().to_pylist() == everything
    assert opened.pandas("runs")["acquired_at"].dtype.kind == "M"
    assert info(dataset)["runs"][0]["acquired_at"] == (time and f"{time.isoformat()}+00:00")
    assert snapshot(dataset) == before


def test_printed_views_work_before_and_after_migration(cli, archive, out):
    script = cli("sql", shutil.copytree(FROZEN, out), "--definitions").out
    query = "SELECT acquired_at, acquired_at_text, analyser FROM runs WHERE run = 'dia.d'"
    for _ in range(2):
        with duckdb.connect() as connection:
            assert connection.execute(script).execute(query).fetchall() == rows(FROZEN, query)
        convert(archive / "a.d", out)


def test_a_crash_at_any_step_of_migration_loses_nothing(archive, out, tmp_path):
    shutil.copytree(FROZEN, out)
    crashes, rename = [], os.rename

    def keep_state(source, target):
        if "dia.d" in f"{source}{target}":
            crashes.append(shutil.copytree(out, tmp_path / f"crash{len(crashes)}"))
        rename(source, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "rename", keep_state)
        convert(archive / "a.d", out)
    assert len(crashes) >= 3
    query = "SELECT run, acquired_at, (SELECT sum(intensity) FROM peaks) FROM runs"
    for crash in crashes:
        assert rows(crash, query) == rows(FROZEN, query)
        convert(archive / "a.d", crash)
        assert contents(crash) == contents(out)
        assert check(crash) == []


def test_runs_without_a_fault_are_skipped_and_left_as_they_are(archive, dataset):
    for run in ("a.d", "b.d"):
        downgrade(dataset, run)
    before = contents(dataset)
    assert statuses(convert(archive, dataset)) == {"a.d": "skipped", "b.d": "skipped"}
    assert contents(dataset) == before


def test_a_run_that_was_misread_is_converted_again(edited_run, archive, out):
    sources = [archive, edited_run("bruker_bbcid")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(frames, "_BROADBAND_CID", -1)
        convert(sources, out)
    for run in ("a.d", "b.d", "bbcid.d"):
        downgrade(out, run)
    edit(archive / "b.d", "UPDATE MzCalibration SET C1 = C1 * 1.00001")
    assert statuses(convert(sources, out)) == {
        "a.d": "skipped",
        "b.d": "converted",
        "bbcid.d": "converted",
    }
    assert rows(out, "SELECT count(*) FROM frames WHERE scan_type = 'all_ions'") == [(4,)]
    assert rows(out, "SELECT DISTINCT format_version FROM runs") == [(2,)]


def test_a_corrupt_frame_that_was_let_through_is_noticed(edited_run, shared_runs, out):
    run = edited_run("flipped_bit")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(IntensityLimits, "require", lambda *_: None)
        convert(run, out)
    downgrade(out, "flipped.d")
    with pytest.raises(ConversionError, match="frame 1"):
        convert(run, out)
    shutil.copyfile(shared_runs / "bruker/dia-pro.d/analysis.tdf_bin", run / "analysis.tdf_bin")
    assert statuses(convert(run, out)) == {"flipped.d": "converted"}
