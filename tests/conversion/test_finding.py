"""Finding and naming runs, and what happens when some are bad."""

import os
import shutil

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest
from support.converting import snapshot, statuses

from tims2parquet import ConversionError, convert, open_dataset
from tims2parquet.conversion import job
from tims2parquet.simulate import simulate_agilent


def test_runs_are_found_by_contents_at_any_depth(archive, out):
    shutil.copytree(archive / "a.d", archive / "2024" / "may" / "no_suffix")
    shutil.copytree(archive / "a.d", archive / "batch.d" / "inner.d")
    shouting = shutil.copytree(archive / "a.d", archive / "LOUD.D")
    for file in list(shouting.glob("analysis.*")):
        file.rename(file.with_name(file.name.upper()))
    simulate_agilent(archive / "2024" / "qtof.d")
    for clutter in ("__MACOSX", ".Trash-1000", "$RECYCLE.BIN", "@eaDir"):
        shutil.copytree(archive / "a.d", archive / clutter / "a.d")
    (archive / "2024" / "loop").symlink_to(archive)
    (archive / "notes.txt").touch()
    names = ["a.d", "b.d", "no_suffix.d", "inner.d", "LOUD.D", "qtof.d"]
    assert statuses(convert(archive, out)) == dict.fromkeys(names, "converted")


def test_a_run_given_twice_or_by_one_of_its_files_is_converted_once(archive, out):
    sources = [archive / "a.d" / "analysis.tdf", archive / "a.d", str(archive)]
    assert [outcome.run for outcome in convert(sources, out)] == ["a.d", "b.d"]


def test_a_dataset_inside_the_archive_is_no_source(archive):
    convert(archive, archive / "out")
    assert statuses(convert(archive, archive / "out")) == {"a.d": "skipped", "b.d": "skipped"}


@pytest.mark.parametrize(("name", "cause"), [("", "No runs were found"), ("x.d", "does not exist")])
def test_finding_none_is_an_error_and_makes_no_dataset(cli, tmp_path, out, name, cause):
    result = cli(tmp_path / name, out)
    assert result.status == 1
    assert cause in result.err
    assert not out.exists()


def test_what_the_shell_expands_from_a_star_does_not_stop_the_runs(cli, archive, out):
    (archive / "empty").mkdir()
    (archive / "__MACOSX" / "a.d").mkdir(parents=True)
    result = cli(*archive.iterdir(), out)
    assert result.status == 1
    assert f"No runs were found in {archive / 'empty'}" in result.err
    assert open_dataset(out).runs == ["a.d", "b.d"]


def test_bad_runs_are_each_named_and_do_not_stop_the_rest(cli, archive, out):
    os.truncate(shutil.copytree(archive / "a.d", archive / "0cut.d") / "analysis.tdf_bin", 100)
    (shutil.copytree(archive / "a.d", archive / "1junk.d") / "analysis.tdf").write_text("junk" * 99)
    (archive / "2baf.d").mkdir()
    (archive / "2baf.d" / "analysis.baf").touch()
    (archive / "3moved.d").symlink_to(archive / "cold storage")
    (archive / "4loop.d").symlink_to(archive / "4loop.d")
    before = snapshot(archive)
    result = cli(archive, out)
    assert result.status == 1
    assert "2 runs converted (4,000 peaks), 5 runs failed" in result.out
    summary = result.err.partition("5 of 7 runs failed:\n")[2].splitlines()
    causes = ["truncated", "SQLite", "BAF", "does not exist", "does not exist"]
    for line, run, cause in zip(summary, sorted(archive.glob("[0-9]*")), causes, strict=True):
        assert str(run) in line
        assert cause in line
    assert open_dataset(out).runs == ["a.d", "b.d"]
    assert cli("check", out).status == 0
    assert snapshot(archive) == before


def test_an_unforeseen_error_fails_only_its_run(archive, out, monkeypatch):
    identify = job.identify
    monkeypatch.setattr(job, "identify", lambda run: 1 / 0 if run.name == "a.d" else identify(run))
    with pytest.raises(ConversionError, match=r"a\.d failed unexpectedly: ZeroDivision") as caught:
        convert(archive, out)
    assert statuses(caught.value.outcomes) == {"a.d": "failed", "b.d": "converted"}


@pytest.mark.parametrize("arguments", [[], ["out", "--threads=0"], ["out", "--no-such-option"]])
def test_wrong_usage_has_status_2(cli, archive, arguments, monkeypatch):
    monkeypatch.chdir(archive)
    assert cli("a.d", *arguments).status == 2


def test_dry_run_shows_the_plan_and_writes_nothing(cli, archive, dataset, out, tmp_path):
    shutil.copytree(archive / "a.d", archive / "c.d")
    (archive / "d.d").mkdir()
    before = snapshot(tmp_path)
    result = cli(archive, dataset, "--dry-run")
    plan = [line.split()[:2] for line in result.out.splitlines()[:4]]
    verbs = zip(["skip", "skip", "convert", "refuse"], "abcd", strict=True)
    assert plan == [[verb, str(archive / f"{name}.d")] for verb, name in verbs]
    assert result.status == 1
    assert cli(archive / "a.d", out, "--dry-run").status == 0
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("name", ["a.d", "A.d", "a"])
def test_two_sources_of_one_name_are_told_how_to_part(cli, archive, other, out, name):
    other = other.rename(other.with_name(name))
    result = cli(archive, other, out)
    assert result.status == 1
    assert result.err.count("--name-depth 2") == 2
    assert open_dataset(out).runs == ["b.d"]
    assert cli(archive, other, out / "again", "--name-depth", 2).status == 0
    assert open_dataset(out / "again").runs == ["archive_a.d", "archive_b.d", f"other_{name[0]}.d"]
    assert cli("check", out / "again", "--source", other).status == 0


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("archive/b.d", "is itself a run"),
        ("archive/a.d/out", "lies inside the run"),
        ("archive/b.d/deep/er", "lies inside the run"),
        ("link/out", "lies inside the run"),
        ("baf.d", "is itself a run"),
        ("baf.d/out", "lies inside the run"),
        ("baf.d/analysis.baf", "lies inside the run"),
        ("file", "is a file"),
        ("project", "has its own metadata"),
        ("dataset/peaks", "part of the table"),
    ],
)
def test_an_unsafe_output_is_refused(cli, archive, dataset, tmp_path, target, cause):
    (tmp_path / "link").symlink_to(archive / "a.d")
    for file in ("baf.d/analysis.baf", "file", "project/metadata/samples.csv"):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    before = snapshot(tmp_path)
    result = cli(archive / "a.d", tmp_path / target, "--overwrite")
    assert result.status == 1
    assert cause in result.err
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    "odd", ['it\'s "so" [1] {a,b}', "50%25 #2 *? a=b;c", "Größe 样品 [red]:smile:"]
)
def test_odd_paths_and_names_work_in_every_command(cli, originals, tmp_path, odd):
    name = f"{odd}.d"
    run = shutil.copytree(originals / "archive" / "a.d", tmp_path / odd / name)
    out = tmp_path / odd / f"out {odd}"
    for arguments in (
        [run, out, "--dry-run"],
        ["info", run],
        [run.parent, out],
        [run, out],
        ["info", out, "--run", name],
        ["check", run],
        ["check", out, "--run", name],
        ["check", out, "--source", run],
        ["sql", out, "SELECT DISTINCT run FROM peaks", "--format", "csv"],
        ["xic", out, "--mz", 600, "--run", name, "--format", "csv"],
        ["tokens", out, "--sql", "SELECT * FROM spectra LIMIT 1", "--format", "csv"],
    ):
        result = cli(*arguments)
        assert result.status == 0, (arguments, result.err)
        assert odd in result.out.replace('""', '"'), arguments
    assert cli("plot", "tic", out, "-o", out.parent / f"{odd}.svg").status == 0
    assert (out.parent / f"{odd}.svg").stat().st_size
    assert open_dataset(out).spectrum(name, 0).token()
    plain = shutil.copytree(out, tmp_path / "plain") / "frames"
    assert set(pl.read_parquet(plain)["run"]) == {name}
    assert set(pq.read_table(plain)["run"].to_pylist()) == {name}
    assert duckdb.sql(f"SELECT DISTINCT run FROM '{plain}/*/*.parquet'").fetchall() == [(name,)]
    assert not set(next(plain.iterdir()).name) & set('<>:"\\|?*')


@pytest.mark.parametrize(("name", "cause"), [("% " * 60, "too long"), ("\udce9", "Unicode")])
def test_a_name_that_no_partition_can_have_fails_alone(cli, archive, out, name, cause):
    (archive / "b.d").rename(archive / f"{name}.d")
    result = cli(archive, out)
    assert result.status == 1
    assert cause in result.err
    assert open_dataset(out).runs == ["a.d"]
