"""The same conversion on a real scheduler with two worker processes."""

import os
import socket
import threading

import psutil
import pytest
from distributed import Client, LocalCluster
from support.converting import contents, require_finished, small_run, statuses

from tims2parquet import ConversionError, UsageError, convert
from tims2parquet.conversion import blocks, workers
from tims2parquet.conversion.outcomes import Observer
from tims2parquet.simulate import simulate_agilent


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_by_address_on_the_command_line(cli, client, archive, out, tmp_path, monkeypatch):
    simulate_agilent(archive / "qtof.d")
    convert(archive, tmp_path / "threaded")
    # The workers have another working directory.
    monkeypatch.chdir(tmp_path)
    assert cli("archive", "out", "--scheduler", client.scheduler.address).status == 0
    require_finished(out, contents(tmp_path / "threaded"))


def test_workers_close_the_sources_afterwards(client, archive, out):
    convert(archive, out, scheduler=client)
    held = client.run(lambda: [file.path for file in psutil.Process().open_files()])
    assert len(held) == 2
    assert not [path for paths in held.values() for path in paths if str(archive) in path]


def test_a_bad_run_fails_alone_with_its_own_message(client, archive, out):
    os.truncate(archive / "a.d" / "analysis.tdf_bin", 100)
    with pytest.raises(ConversionError, match=r"a\.d: frame \d+ cannot be read") as caught:
        convert(archive, out, scheduler=client)
    assert statuses(caught.value.outcomes) == {"a.d": "failed", "b.d": "converted"}


def test_a_worker_killed_mid_run_changes_nothing(client, out, tmp_path, monkeypatch):
    run = small_run(tmp_path / "long.d", "ms1", peaks=200_000, frames=40)
    plan, submit = blocks.plan_blocks, workers.Workers.submit
    death = tmp_path / "death"

    def in_small_blocks(*arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(blocks, "BLOCK_POINTS", 2**15)
            return plan(*arguments)

    monkeypatch.setattr("tims2parquet.conversion.staging.plan_blocks", in_small_blocks)
    convert(run, tmp_path / "threaded")

    def submit_fatal(self, task, *arguments):
        def fatal(*arguments):
            result = task(*arguments)
            if any("00002" in each.file for each in result.files) and not death.exists():
                death.write_text(str(os.getpid()))
                os.truncate(arguments[1].folder / "peaks" / result.files[0].file, 100)
                psutil.Process().kill()
            return result

        return submit(self, fatal, *arguments)

    monkeypatch.setattr(workers.Workers, "submit", submit_fatal)
    processes = client.run(os.getpid).values()
    assert statuses(convert(run, out, scheduler=client)) == {"long.d": "converted"}
    assert int(death.read_text()) in processes
    require_finished(out, contents(tmp_path / "threaded"))


def test_a_client_that_goes_away_fails_the_runs_that_are_left(client, archive, out):
    with Client(client.scheduler.address, set_as_default=False) as doomed:

        class Closing(Observer):
            first = threading.Lock()

            def advanced(self, *_):
                if self.first.acquire(blocking=False):
                    doomed.close()

        for number in range(10):
            (archive / f"link{number}.d").symlink_to(archive / "a.d")
        with pytest.raises(ConversionError, match="Dask scheduler"):
            convert(list(archive.iterdir()), out, scheduler=doomed, threads=1, observer=Closing())


def test_a_scheduler_that_does_not_answer_is_reported(archive, out, monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(UsageError, match="No Dask scheduler answers"):
            convert(archive, out, scheduler=f"tcp://127.0.0.1:{unused.getsockname()[1]}")
    assert not out.exists()
