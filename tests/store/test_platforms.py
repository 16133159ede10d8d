"""Shared file systems, Windows, macOS and containers, simulated as their manuals describe them."""

import errno
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pandas
import polars
import pytest
from support.converting import contents, require_finished

import tims2parquet as t2p
from tims2parquet.cli import startup
from tims2parquet.conversion import cohort
from tims2parquet.core import resources
from tims2parquet.core.options import thread_count
from tims2parquet.store import disk, leases
from tims2parquet.store.opening import open_publisher

fcntl = pytest.importorskip("fcntl")


def failing(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def test_without_flock_a_dead_job_on_another_machine_is_taken_over(
    cli, archive, dataset, out, monkeypatch
):
    monkeypatch.setattr(fcntl, "flock", failing(errno.ENOLCK))
    monkeypatch.setattr(leases, "LEASE_SECONDS", 600)
    lease = out / ".tims2parquet" / "leases" / "run=a.d" / "7"
    lease.parent.mkdir(parents=True)
    lease.write_text("process 1 on node9\nnode9 boot namespace\n1\ntoken")
    monkeypatch.setattr(cohort, "PATIENCE_SECONDS", 0)
    status, _, errors = cli(archive / "a.d", out)
    assert status == 1
    assert "It is held by process 1 on node9" in errors and "is still held after" in errors
    os.utime(lease, (time.time() - 601,) * 2)
    assert cli(archive, out).status == 0
    require_finished(out, contents(dataset))


def test_without_flock_a_living_job_keeps_its_run(dataset, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", failing(errno.ENOSYS))
    monkeypatch.setattr(leases, "LEASE_SECONDS", 1.5)
    with open_publisher(dataset, {}).claim("a.d"):
        time.sleep(2)
        with pytest.raises(leases.RunBusyError), open_publisher(dataset, {}).claim("a.d"):
            pass


def test_a_wait_for_a_lock_is_explained_and_ends(dataset, monkeypatch, caplog):
    monkeypatch.setattr("tims2parquet.store.publishing.PATIENCE_SECONDS", 0.3)
    monkeypatch.setattr("tims2parquet.store.publishing._QUIET_SECONDS", 0)
    holder = f"process {os.getpid()} on"
    with open_publisher(dataset, {}).claim("a.d"), pytest.raises(t2p.DatasetError, match=holder):
        t2p.remove(dataset, "a")
    assert holder in caplog.text


def test_locks_serve_a_second_member_of_the_group(other, dataset, monkeypatch):
    locks, real = dataset / ".tims2parquet" / "locks", os.open
    locks.chmod(0o2775)
    t2p.convert(other, dataset, overwrite=True)
    assert (locks / "run=a.d").stat().st_mode & 0o777 == 0o664

    def as_another_user(path, flags, *rest, **options):
        if Path(path).parent == locks and flags & os.O_RDWR:
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path, flags, *rest, **options)

    # An earlier release left its locks writable by their owner alone.
    monkeypatch.setattr(os, "open", as_another_user)
    assert t2p.convert(other, dataset, overwrite=True)[0].status == "converted"


def test_renames_that_a_virus_scanner_holds_up_are_repeated(archive, dataset, out, monkeypatch):
    refused = set()
    for name in ("rename", "replace"):

        def scanned(source, target, real=getattr(os, name)):  # noqa: B008
            if source not in refused:
                refused.add(source)
                raise PermissionError(errno.EACCES, "The file is being used by another process")
            real(source, target)

        monkeypatch.setattr(os, name, scanned)
    t2p.convert(archive, out)
    assert len(refused) > 50
    require_finished(out, contents(dataset))


def test_windows_paths_are_freed_of_their_limit(monkeypatch):
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="win32"))
    assert disk.unlimited(r"C:\data\out") == r"\\?\C:\data\out"
    assert disk.unlimited(r"\\server\share\out") == r"\\?\UNC\server\share\out"
    assert disk.unlimited(r"\\?\C:\out") == r"\\?\C:\out"


def test_on_windows_patterns_are_expanded_and_a_closed_pipe_is_quiet(
    cli, archive, out, monkeypatch
):
    monkeypatch.setattr(startup, "sys", SimpleNamespace(platform="win32", stdout=sys.stdout))
    archive = archive.rename(archive.with_name("[may]"))
    assert "2 runs converted" in cli(archive / "*.d", out).out
    monkeypatch.setattr("tims2parquet.cli.output.Output.write", failing(errno.EINVAL))
    assert cli("sql", out, "SELECT * FROM runs") == (1, "", "")


def test_macos_empties_the_drives_cache_before_a_run_is_ready(archive, out, monkeypatch):
    events, real = [], os.rename
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: events.append(command))
    monkeypatch.setattr(os, "fsync", lambda _: events.append("fsync"))
    monkeypatch.setattr(os, "rename", lambda a, b: (events.append(b.parent.name), real(a, b)))
    t2p.convert(archive / "a.d", out)
    for step in ("ready", "runs"):
        assert events[events.index(step) - 1] == events[events.index(step) + 2] == 51


@pytest.mark.parametrize(
    ("membership", "files", "threads", "memory"),
    [
        ("0::/", {"cpu.max": "150000 100000", "memory.max": 5 << 30}, 2, "4.0 GiB"),
        ("0::/job/step", {"job/memory.max": 1280 << 20, "job/step/cpu.max": "max 1"}, 4, "1.0 GiB"),
        (
            "3:cpu,cpuacct:/docker/1\n2:memory:/docker/1",
            {
                "cpu/cpu.cfs_quota_us": 300000,
                "cpu/cpu.cfs_period_us": 100000,
                "memory/memory.limit_in_bytes": 2560 << 20,
            },
            3,
            "2.0 GiB",
        ),
    ],
)
def test_threads_and_duckdb_keep_to_a_containers_limits(
    dataset, tmp_path, monkeypatch, membership, files, threads, memory
):
    for name, value in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    monkeypatch.setattr(resources, "_MEMBERSHIPS", tmp_path / "membership")
    monkeypatch.setattr(resources, "_GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os, "sysconf", lambda _: 2**20)
    for name in ("_cpu_quota", "_system_memory"):
        monkeypatch.setattr(resources, name, getattr(resources, name).__wrapped__)

    def settings():
        query = "SELECT current_setting('threads'), current_setting('memory_limit')"
        return t2p.open_dataset(dataset).sql(query).fetchall()[0]

    assert (thread_count(None), settings()) == (threads, (threads, memory))
    monkeypatch.setenv("TIMS2PARQUET_THREADS", "5")
    monkeypatch.setenv("TIMS2PARQUET_MEMORY", "10 GiB")
    assert settings() == (5, "8.0 GiB")
    monkeypatch.setenv("TIMS2PARQUET_MEMORY", "8")
    with pytest.raises(t2p.UsageError, match="with its unit"):
        settings()


def test_a_full_quota_only_costs_the_kernel_cache(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import resource, numba\nfrom tims2parquet.core.kernels import kernel\n"
        "def double(x):\n    return 2 * x\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))\n"
        "print(kernel(double)(4), kernel(double, (numba.float64,))(4))"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    result = subprocess.run([sys.executable, "-B", script], capture_output=True, env=environment)
    assert (result.stdout, result.stderr) == (b"8 8.0\n", b"")
    assert not list(tmp_path.rglob("*.nb[ic]"))


def test_the_manuals_plain_readers_pass_over_system_files(dataset, monkeypatch):
    monkeypatch.chdir(dataset.rename(dataset.with_name("out")).parent)
    page = (Path(__file__).parents[2] / "docs" / "dataset.md").read_text("utf-8")
    examples = re.split(r"\n(?=\w)", re.search(r"```python\n(.*?)```", page, re.S)[1])
    engines = {"duckdb": duckdb, "polars": polars, "pandas": pandas}
    assert [line.partition(".")[0] for line in examples] == list(engines)

    def results():
        lines = (line.replace("622.01", "0").replace("622.05", "9999") for line in examples)
        relation, lazy, frames = (eval(line, engines) for line in lines)
        rows = lazy.collect()
        assert str(relation.select("ms_level").types[0]) == "BIGINT"
        assert rows["ms_level"].dtype == polars.Int64
        return (
            len(relation),
            len(rows),
            rows["run"].n_unique(),
            len(frames),
            frames["run"].nunique(),
        )

    for folder in [path for path in Path("out").glob("[!.]*/**") if path.is_dir()]:
        for name in (".DS_Store", "._part-00000.parquet", "._run=a.d", "desktop.ini", "Thumbs.db"):
            (folder / name).write_bytes(b"\0\5\26\7 not Parquet")
    assert results() == (4000, 4000, 2, 24, 2)
    assert [(each.code, each.severity) for each in t2p.check("out")] == [("system_file", "warning")]
