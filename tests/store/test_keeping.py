"""Copying, removing and renaming runs."""

import io
import os
import shutil
import threading
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from support.converting import (
    contents,
    require_finished,
    require_whole,
    small_run,
    snapshot,
    statuses,
)

import tims2parquet as t2p
from tims2parquet.store import local_publishing
from tims2parquet.store.keeping import remove_if

FORMAT_1 = Path(__file__).with_name("format_1") / "dataset"


def only(found, run, renamed=None):
    return {
        (f"run={renamed or run}", table): files
        for (folder, table), files in found.items()
        if folder == f"run={run}"
    }


def peak_counts(folder):
    with t2p.open_dataset(folder) as dataset:
        return dict(dataset.sql("SELECT run, count(*) FROM peaks GROUP BY run").fetchall())


def crashes_of(change, folder, tmp_path, every=3):
    """Copy `folder` as a crash before every so many renames would leave it."""
    crashes, calls, real = [], [], local_publishing.rename

    def rename(*arguments, **options):
        # Workers finish their staged files with `replace`, while others are still being written.
        if options.get("replace"):
            return real(*arguments, **options)
        if len(calls) % every == 0:
            crashes.append(shutil.copytree(folder, tmp_path / f"crash{len(crashes)}"))
        calls.append(arguments)
        return real(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local_publishing, "rename", rename)
        change()
    assert len(crashes) > 4
    return crashes


def test_copy_takes_some_runs_and_then_the_rest(cli, archive, dataset, out):
    assert cli("copy", dataset, out, "--run", "A").out == f"{out}: 1 run copied\n"
    require_finished(out, only(contents(dataset), "a.d"))
    assert t2p.copy(dataset, out) == {"a.d": "skipped", "b.d": "copied"}
    next(out.glob("frames/run=a.d/*")).unlink()
    assert t2p.copy(dataset, out) == {"a.d": "copied", "b.d": "skipped"}
    require_finished(out, contents(dataset))
    assert set(statuses(t2p.convert(archive, out)).values()) == {"skipped"}


def test_copy_replaces_and_mixes_nothing_unasked(cli, other, dataset, out, tmp_path):
    t2p.convert(other, out)
    before = snapshot(out)
    assert "already has a.d, and it is a different run" in cli("copy", dataset, out).err
    assert cli("copy", out, out).status == 2
    t2p.convert(small_run(tmp_path / "c.d", seed=4), tmp_path / "compact", compact=True)
    assert "cannot mix" in cli("copy", tmp_path / "compact", out, "--overwrite").err
    assert snapshot(out) == before
    assert cli("copy", dataset, out, "--overwrite").status == 0
    require_finished(out, contents(dataset))


@pytest.mark.parametrize("table", ["peaks", "runs"])
def test_copy_notices_a_flipped_bit(dataset, out, table):
    file = next((dataset / table / "run=b.d").rglob("*.parquet"))
    content = bytearray(file.read_bytes())
    content[content.rindex(b"parquet-cpp")] ^= 1
    file.write_bytes(content)
    with pytest.raises(t2p.DatasetError, match=f"{file.name} has changed"):
        t2p.copy(dataset, out)
    require_finished(out, only(contents(dataset), "a.d"))


def test_format_1_is_copied_into_and_from(dataset, tmp_path):
    old = shutil.copytree(FORMAT_1, tmp_path / "old")
    t2p.copy(old, dataset)
    assert t2p.copy(dataset, old) == {"a.d": "copied", "b.d": "copied", "dia.d": "skipped"}
    require_finished(old, contents(dataset))
    assert {row["format_version"] for row in t2p.info(old)["runs"]} == {2}


def test_remove_says_what_goes_and_asks(cli, dataset, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    before = contents(dataset)
    status, said, error = cli("remove", dataset, "a")
    assert (status, "--yes" in error, "a.d: 2,000 peaks" in said) == (2, True, True)
    assert cli("remove", dataset, "a", "absent", "--yes").status == 1
    monkeypatch.setattr("sys.stdin", Terminal("\ny\n"))
    assert cli("remove", dataset, "a").status == 1
    require_finished(dataset, before)
    assert cli("remove", dataset, "a").status == 0
    require_finished(dataset, only(before, "b.d"))
    shutil.rmtree(dataset / "runs" / "run=b.d")
    assert "damaged or unfinished" in cli("remove", dataset, "b", "--yes").out
    assert contents(dataset) == {}


def test_a_crash_in_remove_is_finished_by_the_same_command(dataset, tmp_path):
    before = contents(dataset)
    for crash in crashes_of(lambda: t2p.remove(dataset, "a"), dataset, tmp_path):
        require_whole(crash, before)
        t2p.remove(crash, "a")
        require_finished(crash, only(before, "b.d"))


def test_a_crash_in_rename_is_finished_by_the_same_command(dataset, tmp_path):
    before = contents(dataset)
    after = only(before, "b.d") | only(before, "a.d", "c%201.d")
    for crash in crashes_of(lambda: t2p.rename(dataset, "a", "c 1"), dataset, tmp_path):
        assert peak_counts(crash) in ({"a.d": 2_000, "b.d": 2_000}, {"b.d": 2_000, "c 1.d": 2_000})
        assert not {"run=a.d", "run=c%201.d"} <= {run for run, _ in contents(crash)}
        assert t2p.rename(crash, "a", "c 1") == "c 1.d"
        require_finished(crash, after)
    require_finished(dataset, after)


@pytest.mark.parametrize(
    ("new", "message"),
    [("b", "already has"), ("B.d", "letter case"), ("../x", "slashes"), ("", "Give a name")],
)
def test_rename_refuses(cli, dataset, new, message):
    before = contents(dataset)
    assert message in cli("rename", dataset, "a", new).err
    require_finished(dataset, before)


def test_names_that_differ_in_case_are_refused_across_commands(other, dataset, out):
    before = contents(dataset)
    with pytest.raises(t2p.ConversionError, match="letter case"):
        t2p.convert(other.rename(other.with_name("A.d")), dataset, overwrite=True)
    t2p.copy(dataset, out, "a")
    assert t2p.rename(out, "a", "A") == "A.d"
    require_finished(out, only(before, "a.d", "A.d"))
    t2p.convert(other.with_name("A.d"), other.with_name("converted"))
    with pytest.raises(t2p.DatasetError, match="letter case"):
        t2p.copy(other.with_name("converted"), dataset, overwrite=True)
    require_finished(dataset, before)
    shutil.copytree(out, dataset, dirs_exist_ok=True)
    assert [finding.code for finding in t2p.check(dataset)] == [
        "similar_names",
        "repeated_acquisition",
    ]


def test_a_copy_that_skips_every_run_changes_nothing(tmp_path):
    old = shutil.copytree(FORMAT_1, tmp_path / "old")
    before = snapshot(old)
    assert t2p.copy(FORMAT_1, old) == {"dia.d": "skipped"}
    assert snapshot(old) == before


def test_a_refused_rename_migrates_nothing(dataset, tmp_path):
    old = shutil.copytree(FORMAT_1, tmp_path / "old")
    for folder in dataset.glob("[!.]*/run=a.d"):
        shutil.copytree(folder, old / folder.parent.name / folder.name)
    before = contents(old)
    with pytest.raises(t2p.DatasetError, match="already has"):
        t2p.rename(old, "dia", "a")
    assert contents(old) == before


@pytest.mark.parametrize(("typed", "bystander"), [("a.d", "A.d"), ("a", "A.d"), ("a.d", "a.d.d")])
@pytest.mark.parametrize("command", [("remove", "--yes"), ("rename", "z")])
def test_a_repeated_command_never_takes_a_similar_name(cli, dataset, command, typed, bystander):
    for folder in dataset.glob("[!.]*/run=b.d"):
        folder.rename(folder.with_name(f"run={bystander}"))
    assert cli(command[0], dataset, typed, command[1]).status == 0
    before = contents(dataset)
    status, _, error = cli(command[0], dataset, typed, command[1])
    assert (status, f"closest names are: {bystander}" in error) == (1, True)
    assert contents(dataset) == before
    assert only(before, bystander)


def test_a_crash_in_removing_several_runs_is_finished_by_the_same_command(cli, dataset, tmp_path):
    for crash in crashes_of(lambda: t2p.remove(dataset, ["a", "b"]), dataset, tmp_path):
        assert cli("remove", crash, "a", "b", "--yes").status == 0
        assert contents(crash) == {}
        assert cli("remove", crash, "a", "b", "--yes").status == 1


def test_a_crash_in_a_change_of_case_is_finished_by_the_same_command(dataset, tmp_path):
    before = contents(dataset)
    for crash in crashes_of(lambda: t2p.rename(dataset, "a", "A"), dataset, tmp_path)[::3]:
        assert sum(peak_counts(crash).values()) == 4_000
        assert t2p.rename(crash, "a", "A") == "A.d"
        require_finished(crash, only(before, "b.d") | only(before, "a.d", "A.d"))


def test_a_crash_in_copying_over_another_case_is_finished_by_the_same_command(
    dataset, out, tmp_path
):
    t2p.copy(dataset, out, "a")
    t2p.rename(out, "a", "A")
    before = contents(out)
    for crash in crashes_of(lambda: t2p.copy(dataset, out, "a", overwrite=True), out, tmp_path)[
        ::2
    ]:
        t2p.copy(dataset, crash, "a", overwrite=True)
        require_finished(crash, before)


def test_a_link_to_a_users_folder_is_reported(cli, dataset, tmp_path, caplog):
    (tmp_path / "notes").mkdir()
    (link := dataset / "peaks/run=a.d/link").symlink_to(tmp_path / "notes")
    assert [finding.code for finding in t2p.check(dataset)] == ["unexpected_file"]
    assert cli("remove", dataset, "a", "--yes").status == 0
    assert link.is_dir() and "was left in place" in caplog.text


def test_after_a_crash_in_rename_other_commands_lose_and_double_nothing(
    originals, dataset, tmp_path
):
    crashes = crashes_of(lambda: t2p.rename(dataset, "a", "z"), dataset, tmp_path)
    for crash in crashes[::3]:
        t2p.convert(originals / "archive", crash)
        assert sum(peak_counts(crash).values()) == 4_000
    for crash in crashes[1::3]:
        assert set(t2p.copy(originals / "dataset", crash).values()) == {"skipped"}
        assert sum(peak_counts(crash).values()) == 4_000
    for crash in crashes[2::3]:
        hidden_name = "z" if "a.d" in peak_counts(crash) else "a"
        with pytest.raises(t2p.Tims2ParquetError):
            t2p.remove(crash, hidden_name)
        assert sum(peak_counts(crash).values()) == 4_000


@pytest.mark.parametrize("change", ["rename", "replace"])
def test_remove_deletes_only_the_run_that_it_showed(dataset, other, change):
    def agrees(*_):
        if change == "rename":
            return t2p.rename(dataset, "a", "z")
        return t2p.convert(other, dataset, overwrite=True)

    with pytest.raises(t2p.DatasetError, match="Nothing was deleted"):
        remove_if(dataset, "a", agrees)
    assert len(peak_counts(dataset)) == 2


def test_queries_during_renames_count_the_run_once(dataset):
    def rename_to_and_fro():
        for old, new in [("a", "z"), ("z", "a")] * 8:
            t2p.rename(dataset, old, new)

    opened, writer = t2p.open_dataset(dataset), threading.Thread(target=rename_to_and_fro)
    writer.start()
    answers = set()
    while writer.is_alive() or not answers:
        assert len(opened.runs) == 2
        with suppress(t2p.DatasetError):
            answers.add(len(opened.pandas("peaks")))
    writer.join()
    assert answers == {4_000}


USER_FILES = [
    "metadata/run=a.d/notes.txt",
    "runs/run=a.d/.hidden",
    "frames/run=a.d/part-00001.parquet",
    "frames/run=a.d/more/deeper/mine.parquet",
    "peaks/run=a.d/ms_level=1/part-00000 2.parquet",
]


def plant_files(dataset):
    for name in USER_FILES:
        (dataset / name).parent.mkdir(parents=True, exist_ok=True)
        (dataset / name).write_text(name)


@pytest.mark.parametrize("name", ["remove", "rename", "convert", "copy"])
def test_no_command_deletes_a_users_files_even_if_it_crashes(dataset, other, tmp_path, name):
    t2p.convert(other, tmp_path / "new")
    command, left = {
        "remove": (lambda folder: t2p.remove(folder, "a"), {}),
        "rename": (lambda folder: t2p.rename(folder, "a", "z"), {"z.d": 2_000}),
        "convert": (lambda folder: t2p.convert(other, folder, overwrite=True), {"a.d": 3_000}),
        "copy": (lambda folder: t2p.copy(tmp_path / "new", folder, overwrite=True), {"a.d": 3_000}),
    }[name]
    plant_files(dataset)
    crashes = crashes_of(lambda: command(dataset), dataset, tmp_path)[::2]
    for crash in crashes:
        command(crash)
    for folder in [dataset, *crashes]:
        assert peak_counts(folder) == left | {"b.d": 2_000}
        for file in USER_FILES:
            place = file.replace("a.d", "z.d") if name == "rename" else file
            assert (folder / place).read_text() == file
        assert {finding.code for finding in t2p.check(folder)} == {"unexpected_file", "system_file"}


def test_a_folder_with_only_a_users_files_is_no_run(cli, archive, dataset, caplog):
    plant_files(dataset)
    assert cli("remove", dataset, "a", "--yes").status == 0
    assert "was left in place" in caplog.text
    assert cli("remove", dataset, "a", "--yes").status == 1
    assert "has no run 'a'" in cli("info", dataset, "--run", "a").err
    assert statuses(t2p.convert(archive, dataset)) == {"a.d": "converted", "b.d": "skipped"}
    assert all((dataset / file).read_text() == file for file in USER_FILES)


@pytest.mark.parametrize(
    "name",
    [
        "peaks/run=a.d/ms_level=1/part-00099.parquet",
        "peaks/run=a.d/ms_level=1/part-00000-v2.parquet",
        "frames/run=a.d/part-00000-v2.parquet",
        "files/run=a.d/part-00000-v2.parquet",
        "runs/run=a.d/part-0123456789abcdef.parquet",
    ],
)
def test_an_edited_copy_that_is_named_like_ours_stops_a_change(cli, other, dataset, name):
    original = pq.ParquetFile(next((dataset / name).parent.iterdir()))
    edited = original.read().replace_schema_metadata(original.metadata.metadata)
    pq.write_table(edited, dataset / name)
    before = snapshot(dataset / name.partition("/")[0])
    for arguments in (
        ["remove", dataset, "a", "--yes"],
        ["rename", dataset, "a", "z"],
        [other, dataset, "--overwrite"],
    ):
        assert f"{name} is named like" in cli(*arguments).err
    assert snapshot(dataset / name.partition("/")[0]) == before


@pytest.mark.parametrize(
    "name",
    [
        "frames/run=z.d/part-00000.parquet",
        "files/run=z.d/part-00000.parquet",
        "peaks/run=z.d/ms_level=1/part-00000.parquet",
    ],
)
def test_a_users_file_in_the_place_of_an_arriving_one_stays(cli, other, dataset, name):
    (dataset / name).parent.mkdir(parents=True)
    (dataset / name).write_text("mine")
    source = other.rename(other.with_name("z.d"))
    for arguments in (["rename", dataset, "a", "z"], [source, dataset]):
        assert f"{name} is named like" in cli(*arguments).err
    assert (dataset / name).read_text() == "mine"


def test_a_users_file_stays_in_a_run_that_has_lost_its_list(cli, other, dataset):
    (mine := dataset / "peaks/run=a.d/ms_level=1/part-00042.parquet").write_text("mine")
    (dataset / "files/run=a.d/part-00000.parquet").write_text("cut")
    for arguments in (["remove", dataset, "a", "--yes"], [other, dataset, "--overwrite"]):
        assert "part-00042.parquet is named like" in cli(*arguments).err
    mine.unlink()
    assert cli(other, dataset, "--overwrite").status == 0


def test_links_in_a_received_work_folder_are_not_followed(dataset, tmp_path):
    (mine := tmp_path / "mine" / "frames" / "notes.txt").parent.mkdir(parents=True)
    mine.write_text("mine")
    work = dataset / ".tims2parquet"
    (work / "begun").mkdir()
    (work / "begun" / "run=a.d").symlink_to(mine)
    for folder in ("staging", "ready"):
        (work / folder / "run=b.d").symlink_to(tmp_path / "mine")
    t2p.remove(dataset, "a")
    assert mine.read_text() == "mine"
    assert peak_counts(dataset) == {"b.d": 2_000}


def test_a_write_protected_run_is_refused_and_stays(cli, archive, other, dataset, monkeypatch):
    before, protected = contents(dataset), dataset / "frames" / "run=a.d"
    with monkeypatch.context() as patch:
        # The tests may run as root, whom no permission stops.
        patch.setattr(os, "access", lambda path, mode: Path(path) != protected)
        for arguments in (
            ["remove", dataset, "a", "--yes"],
            ["rename", dataset, "a", "z"],
            [other, dataset, "--overwrite"],
        ):
            assert f"{protected} is write-protected" in cli(*arguments).err
    t2p.convert(archive / "b.d", dataset, overwrite=True)
    require_finished(dataset, only(before, "a.d") | only(contents(dataset), "b.d"))


def test_a_deletion_that_fails_half_way_says_that_it_is_pending(cli, archive, dataset, caplog):
    def failing(*_):
        raise OSError("The drive has gone")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local_publishing.LocalPublisher, "_retire", failing)
        assert "The deletion of a.d has begun" in cli("remove", dataset, "a", "--yes").err
    assert "the deletion of a.d is running or was interrupted" in cli("check", dataset).out
    t2p.convert(archive / "b.d", dataset)
    assert "Finishing the deletion of 'a.d'" in caplog.text


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.parametrize("name", ["a.d", "z.d"])
def test_a_private_run_stays_private(other, dataset, name):
    for path in [*dataset.glob("[!.]*/run=a.d"), *dataset.glob("[!.]*/run=a.d/**/*")]:
        path.chmod(0o700 if path.is_dir() else 0o600)
    if name == "a.d":
        t2p.convert(other, dataset, overwrite=True)
    else:
        t2p.rename(dataset, "a", name)
    paths = [*dataset.glob(f"[!.]*/run={name}"), *dataset.glob(f"[!.]*/run={name}/**/*")]
    assert {path.stat().st_mode & 0o777 for path in paths} == {0o700, 0o600}


def test_a_repeated_copy_clears_what_the_crash_left(dataset, out):
    t2p.copy(dataset, out)
    (out / ".tims2parquet" / "staging" / "run=b.d" / "0000").mkdir(parents=True)
    assert set(t2p.copy(dataset, out).values()) == {"skipped"}
    assert t2p.check(out) == []


def test_check_names_a_copy_of_a_runs_folder(dataset):
    shutil.copytree(dataset / "peaks" / "run=a.d", dataset / "peaks" / "run=a.d - Copy")
    (finding,) = t2p.check(dataset)
    assert (finding.code, "run=a.d - Copy" in finding.message) == ("unexpected_file", True)


def test_a_mirror_of_a_downloaded_bucket_never_gives_the_older_run(other, dataset, tmp_path):
    for file in list(dataset.glob("[!.]*/run=a.d/**/*.parquet")):
        os.utime(file.rename(file.with_stem(f"{file.stem}-v1")), (1e9, 1e9))
    mirror, second = (shutil.copytree(dataset, tmp_path / name) for name in ("mirror", "second"))
    t2p.convert(other, dataset, overwrite=True)
    shutil.copytree(dataset, mirror, dirs_exist_ok=True)
    assert peak_counts(mirror) == {"a.d": 3_000, "b.d": 2_000}

    t2p.remove(dataset, "a")
    t2p.convert(other, dataset)
    shutil.copytree(dataset, second, dirs_exist_ok=True)
    with pytest.raises(t2p.DatasetError, match="not clear which is the present one"):
        peak_counts(second)
    t2p.convert(other, second, overwrite=True)
    require_finished(second, contents(dataset))


@pytest.mark.parametrize("name", ["remove", "rename", "overwrite"])
def test_a_mirror_made_during_a_change_never_repeats_it(originals, other, dataset, tmp_path, name):
    change = {
        "remove": lambda: t2p.remove(dataset, "a"),
        "rename": lambda: t2p.rename(dataset, "a", "z"),
        "overwrite": lambda: t2p.copy(originals / "dataset", dataset, "a", overwrite=True),
    }[name]
    mirrors = crashes_of(change, dataset, tmp_path)[::2]
    t2p.convert(other, dataset, overwrite=True)
    for mirror in mirrors:
        shutil.copytree(dataset, mirror, dirs_exist_ok=True)
        t2p.copy(originals / "dataset", mirror, "b", overwrite=True)
        assert peak_counts(mirror) == peak_counts(dataset)
        assert peak_counts(mirror)["a.d"] == 3_000


def test_a_run_that_is_restored_after_an_interrupted_removal_stays(originals, dataset, tmp_path):
    crashes = crashes_of(lambda: t2p.remove(dataset, "a"), dataset, tmp_path)
    for crash in [crash for crash in crashes if "a.d" not in peak_counts(crash)]:
        shutil.copytree(originals / "dataset", crash, dirs_exist_ok=True)
        t2p.convert(originals / "archive" / "b.d", crash)
        require_finished(crash, contents(originals / "dataset"))


def test_a_ready_run_that_lacks_a_file_replaces_nothing(archive, dataset, tmp_path):
    before = contents(dataset)
    crashes = crashes_of(lambda: t2p.rename(dataset, "a", "z"), dataset, tmp_path, every=1)
    ready = crashes[1] / ".tims2parquet" / "ready" / "run=z.d"
    next(ready.glob("peaks/*/*")).unlink()
    (ready / "frames" / "notes.txt").write_text("mine")
    t2p.convert(archive / "b.d", crashes[1])
    assert contents(crashes[1]) == before | {("run=z.d", "frames"): {"notes.txt": b"mine"}}


def test_copy_warns_of_a_run_that_has_lost_its_row(dataset, out, caplog):
    shutil.rmtree(dataset / "runs" / "run=b.d")
    assert t2p.copy(dataset, out) == {"a.d": "copied"}
    assert "'b.d' has tables but no row in runs" in caplog.text


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_private_table_protects_a_run_on_its_way(dataset, tmp_path):
    (dataset / "frames").chmod(0o700)
    crash = crashes_of(lambda: t2p.rename(dataset, "a", "z"), dataset, tmp_path)[1]
    assert (crash / ".tims2parquet/ready/run=z.d").stat().st_mode & 0o777 == 0o700
