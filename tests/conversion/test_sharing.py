"""Several processes on one dataset, and the processes of one conversion."""

import os
import re
import shutil
import subprocess
import sys

import loky
import psutil
import pytest
from support.converting import COMMAND, contents, require_finished, statuses

from tims2parquet import ConversionError, check, convert
from tims2parquet.conversion import job, processes
from tims2parquet.conversion.outcomes import Observer
from tims2parquet.store.opening import open_publisher


@pytest.fixture
def many(archive):
    for number in range(6):
        shutil.copytree(archive / "a.d", archive / f"copy{number}.d")
    return archive


@pytest.fixture
def expected(many, tmp_path):
    convert(many, tmp_path / "expected")
    return contents(tmp_path / "expected")


def test_processes_share_an_archive_and_convert_each_run_once(many, out, expected):
    jobs = [subprocess.Popen([*COMMAND, many, out], stdout=subprocess.PIPE) for _ in range(2)]
    said = b"".join(process.communicate()[0] for process in jobs)
    assert [process.returncode for process in jobs] == [0, 0]
    assert sum(map(int, re.findall(rb"(\d+) runs? converted", said))) == 8
    require_finished(out, expected)


def test_a_held_run_is_left_alone_and_taken_over_when_its_holder_goes(archive, out):
    holder = open_publisher(out, {})
    holder.prepare()
    claim = holder.claim("a.d")
    claim.__enter__()
    stage, heard = holder.new_stage("a.d"), []

    class Releasing(Observer):
        def waiting(self, runs):
            heard.append((runs, stage.folder.exists()))
            claim.__exit__(None, None, None)

    outcomes = convert(archive, out, observer=Releasing())
    assert heard == [(["a.d"], True)]
    assert statuses(outcomes) == {"a.d": "converted", "b.d": "converted"}


def test_many_small_runs_go_to_processes_with_equal_output(many, out, expected, monkeypatch):
    monkeypatch.setattr(processes, "RUNS_PER_PROCESS", 2)
    # Only other processes can open a run now.
    monkeypatch.delattr(job, "open_with")
    os.truncate(shutil.copytree(many / "a.d", many / "cut.d") / "analysis.tdf_bin", 100)
    points = []

    class Counting(Observer):
        def advanced(self, run, source_bytes, more):
            points.append(more)

    with pytest.raises(ConversionError, match=r"1 of 9 runs failed:\n.*cut\.d.*truncated"):
        convert(many, out, threads=2, observer=Counting())
    assert sum(points) == 8 * 2_000
    require_finished(out, expected)


def test_threads_finish_the_job_when_a_process_is_killed(many, out, expected, monkeypatch):
    monkeypatch.setattr(processes, "RUNS_PER_PROCESS", 2)
    monkeypatch.setattr(processes, "_convert", lambda *_: os._exit(9))
    assert set(statuses(convert(many, out, threads=2)).values()) == {"converted"}
    require_finished(out, expected)


def test_few_or_finished_runs_start_no_process(many, out, monkeypatch):
    monkeypatch.delattr(loky, "ProcessPoolExecutor")
    assert set(statuses(convert(many, out, threads=2)).values()) == {"converted"}
    monkeypatch.setattr(processes, "RUNS_PER_PROCESS", 2)
    assert set(statuses(convert(many, out, threads=2)).values()) == {"skipped"}


def test_workers_do_not_outlive_a_killed_parent(many, out):
    stuck = """
import os, sys, threading
from tims2parquet import convert
from tims2parquet.conversion import processes

def hold(job, source, threads):
    with job.publisher.claim(source.run):
        os.write(1, b"%d\\n" % os.getpid())
        threading.Event().wait()

processes.RUNS_PER_PROCESS, processes._convert = 2, hold
convert(*sys.argv[1:], threads=2)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", stuck, many, out], **pipes) as parent:
        workers = [psutil.Process(int(parent.stdout.readline())) for _ in range(2)]
        parent.kill()
        try:
            # The pipes close when the last process that holds them has gone.
            parent.communicate(timeout=60)
        except subprocess.TimeoutExpired:
            for worker in workers:
                worker.kill()
            raise
    assert set(statuses(convert(many, out)).values()) == {"converted"}
    assert [finding.code for finding in check(out)] == ["repeated_acquisition"]
