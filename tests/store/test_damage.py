"""A query reads exactly the files that a finished run lists, or fails and names the file."""

import re
import shutil
import subprocess
import sys
import threading

import duckdb
import pyarrow as pa
import pytest
from support.converting import small_run

import tims2parquet as t2p
from tims2parquet.conversion import blocks
from tims2parquet.store.local_publishing import LocalPublisher

PEAKS = 2_000
COUNTS = {
    "sql": lambda ds: ds.sql("SELECT count(*) FROM peaks").fetchall()[0][0],
    "polars": lambda ds: len(ds.polars("peaks").collect()),
    "polars view": lambda ds: len(ds.polars("stored_peaks").collect()),
    "arrow": lambda ds: ds.arrow("peaks").count_rows(),
    "pandas": lambda ds: len(ds.pandas("peaks")),
}
QUESTIONS = COUNTS | {
    "xic": lambda ds: ds.xic(700, da=600),
    "targets": lambda ds: ds.xic(targets={"mz": [700]}, da=600),
    "tic": lambda ds: ds.sql("FROM tic()").fetchall(),
    "mobilogram": lambda ds: ds.mobilogram(700, da=600),
    "spectrum": lambda ds: ds.spectrum("a", 0).intensity.tolist(),
    "spectra": lambda ds: ds.spectra().read_all(),
    "heatmap": lambda ds: ds.heatmap("a"),
}
each_question = pytest.mark.parametrize("ask", QUESTIONS.values(), ids=QUESTIONS)


def ms1_file(dataset, run="a.d"):
    (file,) = (dataset / "peaks" / f"run={run}" / "ms_level=1").iterdir()
    return file


@each_question
@pytest.mark.parametrize("damage", ["file", "folder", "cut", "exchanged"])
def test_a_lost_or_altered_file_is_named(dataset, ask, damage):
    file = ms1_file(dataset)
    if damage == "cut":
        file.write_bytes(file.read_bytes()[:-20])
    elif damage == "exchanged":
        shutil.copy(ms1_file(dataset, "b.d"), file)
    else:
        file.unlink() if damage == "file" else shutil.rmtree(file.parent)
    # A lazy result fails in its own library's way, if the fault shows only in reading.
    with pytest.raises(Exception if damage == "cut" else t2p.DatasetError) as caught:
        ask(t2p.open_dataset(dataset))
    assert file.as_posix() in str(caught.value)


@each_question
def test_a_file_that_goes_after_a_first_query_is_named_too(dataset, ask):
    opened, file = t2p.open_dataset(dataset), ms1_file(dataset)
    ask(opened)
    file.unlink()
    with pytest.raises(Exception, match=re.escape(file.name)):
        ask(opened)


def test_the_other_runs_still_answer(dataset, originals):
    ms1_file(dataset).unlink()
    damaged, whole = t2p.open_dataset(dataset), t2p.open_dataset(originals / "dataset")
    assert damaged.tic(runs="b") == whole.tic(runs="b")
    assert COUNTS["sql"](t2p.open_dataset(dataset, "b")) == PEAKS


@each_question
def test_stray_copies_are_not_read(dataset, originals, ask):
    for file in list(dataset.glob("[!.]*/**/*.parquet")):
        shutil.copy(file, file.with_stem(f"{file.stem} (1)"))
    assert ask(t2p.open_dataset(dataset)) == ask(t2p.open_dataset(originals / "dataset"))


@each_question
def test_a_mirror_that_keeps_old_files_answers_as_its_original(dataset, other, tmp_path, ask):
    mirror = shutil.copytree(dataset, tmp_path / "mirror")
    t2p.convert(other, dataset, overwrite=True)
    shutil.copytree(dataset, mirror, dirs_exist_ok=True)
    assert len(list((mirror / "runs" / "run=a.d").iterdir())) == 2
    assert ask(t2p.open_dataset(mirror)) == ask(t2p.open_dataset(dataset))
    assert [finding.code for finding in t2p.check(mirror)] == ["unexpected_file"]


def test_merged_datasets_of_other_options_are_refused(archive, out, tmp_path, cli):
    t2p.convert(archive / "a.d", out)
    t2p.convert(archive / "b.d", tmp_path / "counts", stored_counts=True)
    opened = t2p.open_dataset(out)
    shutil.copytree(tmp_path / "counts", out, dirs_exist_ok=True)
    for ask in QUESTIONS.values():
        if ask not in (QUESTIONS["spectrum"], QUESTIONS["heatmap"]):
            with pytest.raises(t2p.DatasetError, match=r"b\.d with --stored-counts"):
                ask(opened)
    assert [finding.code for finding in t2p.check(out)] == ["mixed_options"]
    assert cli("xic", out, "--mz=700").status == 1
    assert cli("xic", out, "--mz=700", "--run=b").status == 0


def test_a_name_selects_one_run(tmp_path, out):
    for name in ("x.d", "x.d.d"):
        small_run(tmp_path / "raw" / name)
    t2p.convert(tmp_path / "raw", out)
    dataset = t2p.open_dataset(out)
    for typed, meant in (("x", "x.d"), ("x.d", "x.d"), ("x.d.d", "x.d.d")):
        found = dataset.sql(f"SELECT DISTINCT run FROM tic(run := '{typed}')").fetchall()
        assert found == [(meant,)]
        assert dataset.xic(700, runs=typed)["run"].unique().to_pylist() == [meant]


def test_a_lazy_result_never_reads_part_of_a_new_version(dataset, other, monkeypatch):
    opened = t2p.open_dataset(dataset)
    relation, frame, files = opened.sql("FROM peaks"), opened.polars("peaks"), opened.arrow("peaks")
    monkeypatch.setattr(blocks, "BLOCK_POINTS", 500)
    t2p.convert(other, dataset, overwrite=True)
    for finish in (relation.fetchall, frame.collect, files.to_table):
        with pytest.raises(Exception, match=r"a\.d"):
            finish()
    assert {count(opened) for count in COUNTS.values()} == {3_000 + PEAKS}


def test_a_relation_made_during_a_replacement_checks_its_rows(dataset, other, monkeypatch):
    opened, publish, held = t2p.open_dataset(dataset), LocalPublisher.publish, []

    def query_first(*arguments, **options):
        held.append(opened.sql("SELECT count(*) FROM frames"))
        assert held[0].fetchall() == [(24,)]
        publish(*arguments, **options)

    monkeypatch.setattr(LocalPublisher, "publish", query_first)
    t2p.convert(other, dataset, overwrite=True)
    with pytest.raises(duckdb.Error, match="was replaced"):
        held[0].fetchall()


def test_a_relation_that_checks_its_rows_outlives_its_dataset(dataset):
    (dataset / ".tims2parquet" / "staging" / "run=a.d" / "0000").mkdir(parents=True)
    script = (
        "import gc, sys, tims2parquet as t;"
        "rows = t.open_dataset(sys.argv[1]).sql('SELECT count(*) FROM runs');"
        "gc.collect(); print(rows.fetchall())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, dataset]).strip() == b"[(2,)]"


def test_queries_during_overwrites_see_each_run_old_or_new(archive, dataset, other):
    def totals(ds):
        rows = ds.tic().group_by("run").aggregate([("intensity", "sum")])
        return tuple(rows.sort_by("run")["intensity_sum"].to_pylist())

    def counts(ds):
        query = "SELECT (SELECT sum(peak_count) FROM frames), count(*) FROM peaks"
        return ds.sql(query).fetchall()[0]

    opened = t2p.open_dataset(dataset)
    right = {totals(opened), (2 * PEAKS, 2 * PEAKS), (3_000 + PEAKS, 3_000 + PEAKS)}
    t2p.convert(other, dataset, overwrite=True)
    right.add(totals(opened))
    sources = [archive / "a.d", other] * 12
    writer = threading.Thread(
        target=lambda: [t2p.convert(source, dataset, overwrite=True) for source in sources]
    )
    writer.start()
    answers = []
    while writer.is_alive() or not answers:
        assert opened.runs == ["a.d", "b.d"]
        for ask in (totals, counts):
            try:
                answers.append(ask(opened))
            except (t2p.Tims2ParquetError, duckdb.Error) as error:
                assert "a.d" in str(error)
    writer.join()
    assert set(answers) <= right


def test_an_arrow_dataset_keeps_its_partition_columns(dataset):
    rows = t2p.open_dataset(dataset).arrow("peaks").to_table(columns=["run", "ms_level"])
    assert rows.schema == pa.schema([("run", pa.string()), ("ms_level", pa.int32())])
    assert {tuple(row.values()) for row in rows.to_pylist()} == {
        (run, level) for run in ("a.d", "b.d") for level in (1, 2)
    }
