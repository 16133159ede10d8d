"""Copying, removing and renaming runs."""

import io
import shutil
from pathlib import Path

import pytest
from support.converting import contents, require_finished, require_whole, snapshot, statuses

import tims2parquet as t2p
from tims2parquet.store import local_publishing

FORMAT_1 = Path(__file__).with_name("format_1") / "dataset"


def only(found, run, renamed=None):
    return {
        (f"run={renamed or run}", table): files
        for (folder, table), files in found.items()
        if folder == f"run={run}"
    }


def crashes_of(change, folder, tmp_path):
    """Copies of `folder` as a crash before every third rename would leave it."""
    crashes, calls, real = [], [], local_publishing.rename

    def rename(*arguments, **options):
        if len(calls) % 3 == 0:
            crashes.append(shutil.copytree(folder, tmp_path / f"crash{len(crashes)}"))
        calls.append(arguments)
        real(*arguments, **options)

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
    t2p.convert(other.rename(other.with_name("c.d")), tmp_path / "compact", compact=True)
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
        assert {"a.d", "c 1.d"} & set(t2p.open_dataset(crash).runs)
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
    with pytest.raises(t2p.DatasetError, match="letter case"):
        t2p.copy(out, dataset, overwrite=True)
    require_finished(dataset, before)
    shutil.copytree(out, dataset, dirs_exist_ok=True)
    assert [finding.code for finding in t2p.check(dataset)] == ["similar_names"]
