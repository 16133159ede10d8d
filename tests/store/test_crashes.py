"""Crashes, full disks and Ctrl-C."""

import errno
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from support.converting import FAULT_INJECTION, contents, require_finished, require_whole

from tims2parquet import ConversionError, Tims2ParquetError, check, convert, open_dataset
from tims2parquet.readers import binary
from tims2parquet.store.layout import WORK_FOLDER

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals or resource limits")


@pytest.fixture(autouse=True)
def no_wait_for_swaps(monkeypatch):
    """Spare a reader the second in which it waits for a crashed writer to go on."""
    monkeypatch.setattr("tims2parquet.store.snapshots._SWAP_SECONDS", 0)


def before_calls(patch, names, hook):
    """Call `hook(name, *arguments)` before each call of these functions of `os`."""
    for name in names:

        def hooked(*arguments, name=name, real=getattr(os, name), **options):  # noqa: B008
            hook(name, *arguments)
            return real(*arguments, **options)

        patch.setattr(os, name, hooked)


@pytest.fixture
def versions(other, dataset, tmp_path):
    """The dataset's contents before and after `other` overwrites its a.d."""
    after = shutil.copytree(dataset, tmp_path / "after")
    convert(other, after, overwrite=True)
    return contents(dataset), contents(after)


def test_a_crash_at_any_step_of_publishing_is_rolled_forward(
    archive, other, dataset, versions, tmp_path
):
    crashes = []

    def keep_state(*_):
        if any((dataset / WORK_FOLDER / "ready").iterdir()):
            crashes.append(shutil.copytree(dataset, tmp_path / f"crash{len(crashes)}"))

    with pytest.MonkeyPatch.context() as patch:
        before_calls(patch, ["rename"], keep_state)
        convert(other, dataset, overwrite=True)
    hidden = 0
    for crash in crashes:
        require_whole(crash, *versions)
        hidden += not (crash / "runs" / "run=a.d").exists()
        assert open_dataset(crash).runs == ["a.d", "b.d"]
        assert [finding.code for finding in check(crash)] == ["unfinished_run"]
        # The source of the interrupted run is not needed.
        convert(archive / "b.d", crash)
        require_finished(crash, versions[1])
    assert hidden > 20


def test_a_disk_that_fills_at_any_step_loses_nothing(other, dataset, versions, tmp_path):
    for first_failing in itertools.count():
        out = shutil.copytree(dataset, tmp_path / "full")
        steps = itertools.count()

        def fail(*_, steps=steps, first_failing=first_failing):
            if next(steps) >= first_failing:
                raise OSError(errno.ENOSPC, "No space left on device")

        with pytest.MonkeyPatch.context() as patch:
            before_calls(patch, ["rename", "replace", "fsync"], fail)
            try:
                convert(other, out, overwrite=True, threads=1)
                break
            except Tims2ParquetError as error:
                message = str(error)
        assert "No space left" in message
        assert f"into {out}" in message
        assert not any((out / WORK_FOLDER / "staging").iterdir())
        if contents(out) != versions[0]:
            require_whole(out, *versions)
            convert(other, out)
            require_finished(out, versions[1])
        shutil.rmtree(out)
    assert first_failing > 60
    require_finished(out, versions[1])


@posix
def test_a_write_that_the_system_refuses_is_reported_plainly(other, dataset, versions):
    limited = (
        "import resource, sys; from tims2parquet.cli import main;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)); main(sys.argv[1:])"
    )
    command = [sys.executable, "-B", "-c", limited, other, dataset, "--overwrite"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "Free some space" in line
    require_finished(dataset, versions[0])


@pytest.mark.parametrize("skip_bad_frames", [False, True])
def test_a_failing_source_drive_is_not_taken_for_the_output(
    archive, out, monkeypatch, skip_bad_frames
):
    class Failing(pa.OSFile):
        def read_at(self, *_):
            raise OSError(errno.EIO, "Input/output error")

    opened = binary.BinaryFile.__init__

    def open_failing(file, path):
        opened(file, path)
        file._file = Failing(str(path))

    monkeypatch.setattr(binary.BinaryFile, "__init__", open_failing)
    with pytest.raises(ConversionError, match="tdf_bin cannot be read") as caught:
        convert(archive / "a.d", out, skip_bad_frames=skip_bad_frames)
    assert str(out) not in str(caught.value)
    assert not any(out.glob("runs/*"))


@posix
def test_data_reaches_the_disk_before_it_is_published(archive, out, monkeypatch):
    flushed, published = set(), []

    def note(name, subject, target=None):
        if name == "fsync":
            flushed.add(os.fstat(subject).st_ino)
            return
        subject, target = Path(subject), Path(target)
        if target.parent.name == "ready":
            assert {path.stat().st_ino for path in (subject, *subject.rglob("*"))} <= flushed
        elif target.parents[1] == out:
            needed = [subject.parents[1]]
            if target.parent.name == "runs":
                needed += [out, *(out / table for table in published)]
            assert {path.stat().st_ino for path in needed} <= flushed
            published.append(target.parent.name)
            flushed.discard(out.stat().st_ino)
        flushed.discard(target.parent.stat().st_ino)

    before_calls(monkeypatch, ["fsync", "rename", "replace"], note)
    convert(archive / "a.d", out)
    assert published[-1] == "runs"
    assert sorted(published) == sorted(path.name for path in out.glob("[!.]*"))
    assert (out / "runs").stat().st_ino in flushed


@posix
def test_ctrl_c_ends_the_command_even_while_a_worker_is_stuck(archive, out):
    stuck = """
import signal, sys, threading
from tims2parquet.cli import main
from tims2parquet.readers.binary import BinaryFile

def read(*_, first=threading.Lock()):
    if first.acquire(blocking=False):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    threading.Event().wait()

signal.signal(signal.SIGINT, signal.default_int_handler)
BinaryFile.read = read
main(sys.argv[1:])
"""
    command = [sys.executable, "-c", stuck, archive, out, "--threads=1"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 130
    assert result.stderr == "Interrupted. Run the same command again to finish.\n"
    assert not any(out.glob("runs/*"))
    convert(archive, out)
    assert check(out) == []


@pytest.mark.skipif(sys.platform != "linux", reason="the script forks")
def test_random_kills():
    command = [sys.executable, FAULT_INJECTION, "--kills=6"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "6  kills" in result.stdout
