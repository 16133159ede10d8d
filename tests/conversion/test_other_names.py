"""An acquisition is stored once, whatever it or its source has been renamed to."""

import shutil

import pytest
from support.converting import contents, edit_database, statuses

import tims2parquet as t2p
from tims2parquet.store.local_publishing import LocalPublisher


def peak_counts(folder):
    with t2p.open_dataset(folder) as dataset:
        return dict(dataset.sql("SELECT run, count(*) FROM peaks GROUP BY run").fetchall())


@pytest.mark.parametrize("has_work_folder", [True, False])
@pytest.mark.parametrize(
    ("option", "said"),
    [(None, "2 runs skipped"), ("--dry-run", "a.d as z.d"), ("--overwrite", "2 runs converted")],
)
def test_a_renamed_run_does_not_come_back(cli, archive, dataset, option, said, has_work_folder):
    t2p.rename(dataset, "a", "y")
    t2p.rename(dataset, "y", "z")
    if not has_work_folder:
        shutil.rmtree(dataset / ".tims2parquet")
    result = cli(archive, dataset, *[option] * bool(option))
    assert (result.status, said in result.out) == (0, True)
    assert peak_counts(dataset) == {"b.d": 2_000, "z.d": 2_000}


def test_a_renamed_source_or_another_depth_adds_no_run(archive, dataset):
    assert statuses(t2p.convert(archive, dataset, name_depth=2)) == {
        "a.d": "skipped",
        "b.d": "skipped",
    }
    (outcome,) = t2p.convert((archive / "a.d").rename(archive / "first.d"), dataset)
    assert (outcome.run, outcome.status) == ("a.d", "skipped")
    assert "first.d is this run under another name" in next(outcome.warnings())
    assert peak_counts(dataset).keys() == {"a.d", "b.d"}


def test_swapped_names_stay_swapped(archive, dataset):
    for old, new in [("a", "x"), ("b", "a"), ("x", "b")]:
        t2p.rename(dataset, old, new)
    before = contents(dataset)
    assert [outcome.run for outcome in t2p.convert(archive, dataset)] == ["b.d", "a.d"]
    with pytest.raises(t2p.ConversionError, match="command of its own"):
        t2p.convert(archive, dataset, overwrite=True)
    assert contents(dataset) == before


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("steps", ["bc ab", "ax ba xb"])
def test_names_that_are_passed_on_double_nothing(archive, dataset, out, steps, overwrite, caplog):
    t2p.copy(dataset, out)
    before = contents(out)
    for old, new in steps.split():
        t2p.rename(dataset, old, new)
        (archive / f"{old}.d").rename(archive / f"{new}.d")
    t2p.copy(dataset, out, overwrite=overwrite)
    assert contents(out) == before
    assert "same acquisition" not in caplog.text
    shutil.rmtree(out / ".tims2parquet")
    with pytest.raises(t2p.ConversionError, match="names no longer match"):
        t2p.convert(archive, out, overwrite=overwrite)
    assert contents(out) == before


def test_copy_knows_a_run_that_each_dataset_has_renamed(archive, dataset, out):
    t2p.copy(dataset, out)
    edit_database(archive / "a.d", "UPDATE MzCalibration SET C1 = C1 * 1.00001")
    t2p.convert(archive, dataset)
    t2p.rename(dataset, "a", "p")
    t2p.rename(out, "a", "q")
    with pytest.raises(t2p.DatasetError, match=r"another conversion of p\.d, under the name q\.d"):
        t2p.copy(dataset, out)


def test_a_changed_source_replaces_its_renamed_run_only_when_told(archive, dataset):
    t2p.rename(dataset, "a", "z")
    before = contents(dataset)
    edit_database(archive / "a.d", "UPDATE MzCalibration SET C1 = C1 * 1.00001")
    with pytest.raises(t2p.ConversionError, match=r"as z\.d, and its source has changed"):
        t2p.convert(archive, dataset)
    assert contents(dataset) == before
    assert statuses(t2p.convert(archive / "a.d", dataset, overwrite=True)) == {"z.d": "converted"}
    assert [finding.code for finding in t2p.check(dataset, archive)] == ["source_matches"] * 2


def test_another_acquisition_can_take_the_old_name(other, dataset):
    t2p.rename(dataset, "a", "z")
    t2p.convert(other, dataset)
    assert peak_counts(dataset) == {"a.d": 3_000, "b.d": 2_000, "z.d": 2_000}


def test_copies_that_are_given_together_are_converted_and_reported(cli, archive, out):
    shutil.copytree(archive / "a.d", archive / "again.d")
    result = cli(archive, out)
    assert (result.status, result.err.count("[repeated_acquisition]")) == (0, 1)
    (finding,) = t2p.check(out)
    assert finding.message.startswith("a.d is the same acquisition as again.d")


@pytest.mark.parametrize("renamed_in", ["source", "target"])
@pytest.mark.parametrize("overwrite", [False, True])
def test_copy_knows_a_renamed_run(dataset, out, renamed_in, overwrite):
    t2p.copy(dataset, out)
    t2p.rename(dataset if renamed_in == "source" else out, "a", "z")
    before = contents(out)
    done = t2p.copy(dataset, out, overwrite=overwrite)
    assert set(done.values()) == {"copied" if overwrite else "skipped"}
    assert contents(out) == before


@pytest.mark.parametrize("command", ["convert", "copy"])
def test_two_commands_at_once_store_an_acquisition_once(
    archive, dataset, out, command, monkeypatch
):
    publish, twin = LocalPublisher.publish, shutil.copytree(archive / "a.d", archive / "twin.d")

    def overtaken(publisher, run, *arguments, **options):
        if run == "a.d":
            t2p.convert(twin, out)
        publish(publisher, run, *arguments, **options)

    monkeypatch.setattr(LocalPublisher, "publish", overtaken)
    if command == "convert":
        assert statuses(t2p.convert(archive / "a.d", out)) == {"twin.d": "skipped"}
    else:
        assert t2p.copy(dataset, out, "a") == {"a.d": "skipped"}
    assert peak_counts(out) == {"twin.d": 2_000}
    assert t2p.check(out) == []


def test_copy_warns_when_it_passes_a_repeated_acquisition_on(dataset, out, caplog):
    for folder in list(dataset.glob("[!.]*/run=a.d")):
        shutil.copytree(folder, folder.with_name("run=z.d"))
    t2p.copy(dataset, out)
    assert "'z.d' is the same acquisition as 'a.d'" in caplog.text


def test_a_copy_of_a_dataset_knows_its_renamings(archive, dataset, out):
    t2p.rename(dataset, "a", "z")
    t2p.copy(dataset, out)
    edit_database(archive / "a.d", "UPDATE MzCalibration SET C1 = C1 * 1.00001")
    with pytest.raises(t2p.ConversionError, match=r"as z\.d"):
        t2p.convert(archive, out)


def test_copy_knows_a_run_that_was_recalibrated_and_renamed(archive, dataset, out):
    t2p.copy(dataset, out)
    edit_database(archive / "a.d", "UPDATE MzCalibration SET C1 = C1 * 1.00001")
    t2p.convert(archive, dataset)
    t2p.rename(dataset, "a", "z")
    with pytest.raises(t2p.DatasetError, match=r"another conversion of z\.d, under the name a\.d"):
        t2p.copy(dataset, out)
    t2p.copy(dataset, out, overwrite=True)
    assert peak_counts(out).keys() == {"a.d", "b.d"}
