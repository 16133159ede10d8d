"""Converting into a dataset that already has runs."""

import os
import shutil

import pytest
from support.converting import contents, edit_database, snapshot, statuses

from tims2parquet import ConversionError, check, convert, open_dataset
from tims2parquet.conversion import job
from tims2parquet.store.layout import WORK_FOLDER
from tims2parquet.store.local import LocalStore
from tims2parquet.store.local_publishing import LocalPublisher

CUT_SHORT = "DELETE FROM Frames WHERE Id > 6; DELETE FROM DiaFrameMsMsInfo WHERE Frame > 6"


def count(dataset, table, run):
    query = f"SELECT count(*) FROM {table} WHERE run = ?"
    return open_dataset(dataset).sql(query, [run]).fetchall()[0][0]


def test_finished_runs_are_skipped_without_being_opened(cli, archive, dataset, monkeypatch):
    # Both are copies, so the first time their contents have to be compared.
    convert(archive, dataset)
    monkeypatch.delattr(job, "open_with")
    before = snapshot(dataset)
    result = cli(archive, dataset)
    assert result.status == 0
    assert "2 runs skipped" in result.out
    assert snapshot(dataset) == before


def test_a_copy_with_new_dates_is_the_same_run(archive, dataset):
    os.utime(archive / "a.d" / "analysis.tdf", (1e9, 1e9))
    assert statuses(convert(archive, dataset)) == {"a.d": "skipped", "b.d": "skipped"}


def test_a_source_that_has_grown_is_redone(archive, out, tmp_path):
    early = shutil.copytree(archive / "b.d", tmp_path / "early" / "b.d")
    edit_database(early, CUT_SHORT)
    convert(early, out)
    assert count(out, "frames", "b.d") == 6
    (outcome,) = convert(archive / "b.d", out)
    assert (outcome.status, outcome.reason) == ("converted", "its source has changed")
    assert count(out, "frames", "b.d") == 12


def test_a_shorter_copy_does_not_replace_the_whole_run(archive, dataset):
    edit_database(archive / "b.d", CUT_SHORT)
    with pytest.raises(ConversionError, match="fewer than the 12"):
        convert(archive, dataset)
    assert count(dataset, "frames", "b.d") == 12


def test_skipped_frames_are_redone_when_the_copy_is_complete(archive, out):
    binary = archive / "a.d" / "analysis.tdf_bin"
    whole = binary.read_bytes()
    binary.write_bytes(whole[:1000].ljust(len(whole), b"\0"))
    os.utime(binary, (1e9, 1e9))
    assert convert(archive / "a.d", out, skip_bad_frames=True)[0].peaks < 2_000
    binary.write_bytes(whole)
    assert convert(archive / "a.d", out, skip_bad_frames=True)[0].peaks == 2_000


def test_leftovers_are_cleared_even_of_runs_that_are_not_named(archive, dataset):
    leftover = dataset / WORK_FOLDER / "staging" / "run=gone.d" / "0000"
    leftover.mkdir(parents=True)
    (leftover / "half.tmp").touch()
    assert [finding.code for finding in check(dataset)] == ["unfinished_run"]
    convert(archive, dataset)
    assert not leftover.parent.exists()


def test_a_different_run_under_a_taken_name_needs_overwrite(cli, other, dataset):
    before = contents(dataset)
    result = cli(other, dataset)
    assert result.status == 1
    assert "is a different run" in result.err
    assert "--overwrite" in result.err
    assert contents(dataset) == before
    assert cli(other, dataset, "--overwrite").status == 0
    assert (count(dataset, "peaks", "a.d"), count(dataset, "peaks", "b.d")) == (3_000, 2_000)
    assert check(dataset) == []


def test_overwrite_mends_a_damaged_row(cli, archive, dataset):
    before = contents(dataset)
    os.truncate(next(dataset.glob("runs/run=a.d/*")), 10)
    assert "--overwrite" in cli(archive, dataset).err
    assert cli(archive / "a.d", dataset, "--overwrite").status == 0
    assert contents(dataset) == before


@pytest.mark.parametrize("option", ["--stored-counts", "--compact", "--pressure-compensation=none"])
@pytest.mark.parametrize("more", [[], ["--overwrite"], ["--dry-run"]])
def test_options_that_change_meanings_are_not_mixed(cli, archive, dataset, option, more):
    before = contents(dataset)
    result = cli(archive / "a.d", dataset, option, *more)
    assert result.status == 1
    assert option.replace("=", " ") in result.err
    assert contents(dataset) == before


def test_an_only_run_can_be_overwritten_with_other_options(archive, out):
    convert(archive / "a.d", out)
    convert(archive / "a.d", out, stored_counts=True, overwrite=True)
    assert open_dataset(out).sql("SELECT stored_counts FROM runs").fetchall() == [(True,)]


def test_options_are_compared_again_at_publishing(archive, out, monkeypatch):
    publish = LocalPublisher.publish

    def overtaken(publisher, run, stage, admit):
        if run == "a.d":
            convert(archive / "b.d", out, stored_counts=True)
        publish(publisher, run, stage, admit=admit)

    monkeypatch.setattr(LocalPublisher, "publish", overtaken)
    with pytest.raises(ConversionError, match="cannot mix"):
        convert(archive / "a.d", out)
    assert open_dataset(out).runs == ["b.d"]


def test_the_work_for_a_run_does_not_grow_with_the_dataset(archive, dataset, monkeypatch):
    for number in range(50):
        shutil.copytree(dataset / "runs" / "run=a.d", dataset / "runs" / f"run={number}.d")
    visited, listing = [], LocalStore.runs_in

    def counted(store, folder):
        for entry in listing(store, folder):
            visited.append(entry)
            yield entry

    monkeypatch.setattr(LocalStore, "runs_in", counted)
    convert(archive, dataset, overwrite=True, threads=1)
    assert 0 < len(visited) < 10
