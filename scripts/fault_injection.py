"""Kill conversions at random moments, and check that no run is ever partly visible or lost.

    python scripts/fault_injection.py --kills 200 --seed 1 [--bucket s3://bucket/prefix]

With --bucket, the usual AWS settings name the server, and a new prefix below that one is used.

Each victim is the command line, forked from this process after its imports, so that kills land in
staging and publishing. The script therefore needs Linux; the package does not.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import shutil
import signal
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

import tims2parquet
from tims2parquet import cli
from tims2parquet.conversion import processes
from tims2parquet.core import schema
from tims2parquet.simulate import simulate_bruker
from tims2parquet.store import layout
from tims2parquet.store.base import Store
from tims2parquet.store.opening import open_publisher
from tims2parquet.store.transfers import copy

#: The bytes of each file, by run and table.
Contents = dict[tuple[str, str], dict[str, bytes]]
#: A folder, or the URL of a bucket's prefix.
Place = Path | str

_MODES = ("dda", "dia", "tsf")
_PATIENCE_SECONDS = 120
_SETTLING_SECONDS = 1.0


class ViolationError(AssertionError):
    """A promise that the package did not keep."""


def require(condition: object, violation: str) -> None:
    if not condition:
        raise ViolationError(violation)


def _store(root: Place) -> Store:
    return open_publisher(root, {}).store


def contents(root: Place) -> Contents:
    """Everything that lies in the table folders, whatever its name, without version numbers."""
    found: Contents = {}
    store = _store(root)

    def read(key: str) -> bytes:
        return b"".join(store.pieces(key))

    for table in schema.TABLES:
        for name in store.names(table):
            require(name.startswith("run="), f"{name} in {table} is no partition")
            found[name, table] = {}
        keys = list(store.keys_below(table))
        for key, content in zip(keys, store.map(read, keys), strict=True):
            _, name, file = key.split("/", 2)
            file = layout.with_version(file, 0)
            require(file not in found[name, table], f"{key} is there in two versions")
            found[name, table][file] = content
    return found


def require_whole(root: Place, *versions: Contents) -> None:
    """Plain readers see each table of a run whole, and the package sees each run whole.

    In a bucket, a run that `runs` does not list may lack files, but never mixes two versions.
    """
    found, store = contents(root), _store(root)
    for key, files in found.items():
        wholes = [version.get(key, {}) for version in versions]
        if store.is_remote and (key[0], "runs") not in found:
            require(any(files.items() <= whole.items() for whole in wholes), f"{key} is mixed")
        else:
            require(files and files in wholes, f"{key} is partial")
    if not store.is_dataset():
        return
    with tims2parquet.open_dataset(root) as dataset:
        # The package shows the new version of a run whose replacement was interrupted.
        swapping = set(store.runs_in(layout.READY))
        for run in set(dataset.runs) - swapping:
            keys = [(layout.partition(run), table) for table in schema.TABLES]
            require(
                any(all(found.get(key) == version[key] for key in keys) for version in versions),
                f"{run} is shown, yet mixes versions or lacks a table",
            )
        stated = dict(dataset.sql("SELECT run, peak_count FROM runs").fetchall())
        shown = dict(dataset.sql("SELECT run, count(*) FROM peaks GROUP BY run").fetchall())
        require(shown == stated, f"the package shows {shown} peaks, and its runs say {stated}")
        if stated.keys() - swapping and not store.is_remote:
            query = "SELECT run, count(*) FROM read_parquet(?) GROUP BY run"
            with duckdb.connect() as plain:
                seen = dict(plain.execute(query, [f"{root}/peaks/**/*.parquet"]).fetchall())
            stated = {run: count for run, count in stated.items() if run not in swapping}
            require(seen.items() >= stated.items(), f"DuckDB sees {seen} peaks, not {stated}")


def require_finished(root: Place, expected: Contents) -> None:
    require(contents(root) == expected, "the next invocation did not finish the job")
    # Tests make several runs from copies of one, which is no fault of the writer.
    findings = [each for each in tims2parquet.check(root) if each.code != "repeated_acquisition"]
    require(not findings, f"check reports {findings}")


@dataclass(frozen=True)
class Kill:
    """A signal before the victim's n-th rename or write to a bucket, or some time into staging."""

    signal: signal.Signals
    rename: int | None
    seconds: float
    uses_processes: bool


def _victim(arguments: list[str], kill: Kill, output: int) -> None:
    os.setsid()
    os.dup2(output, 1)
    os.dup2(output, 2)
    sys.stdout = sys.stderr = os.fdopen(output, "w", buffering=1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    renames = itertools.count()

    def count(event: str, details: tuple[object, ...]) -> None:
        sent = details[1] if event == "http.client.send" else None
        is_write = isinstance(sent, bytes) and sent.startswith((b"PUT /", b"POST /"))
        if (event == "os.rename" or is_write) and next(renames) == kill.rename:
            os.killpg(0, kill.signal)

    sys.addaudithook(count)
    if kill.uses_processes:
        processes.RUNS_PER_PROCESS = 1
    cli.main(arguments)


def _attack(arguments: list[str], out: Place, kill: Kill) -> bool:
    """Whether the kill landed before the conversion ended."""
    stale = _stages(store := _store(out))
    reading, writing = multiprocessing.Pipe(duplex=False)
    context = multiprocessing.get_context("fork")
    victim = context.Process(target=_victim, args=(arguments, kill, writing.fileno()))
    victim.start()
    writing.close()
    if kill.rename is None:
        while victim.is_alive() and _stages(store) <= stale:
            time.sleep(0.002)
        time.sleep(kill.seconds)
        if victim.is_alive():
            # A terminal interrupts the whole group. `kill -9` hits the parent alone.
            (os.killpg if kill.signal == signal.SIGINT else os.kill)(victim.pid, kill.signal)
    # The pipe ends only when the last descendant has gone, so this finds orphans too.
    output = b""
    with reading:
        while True:
            if not reading.poll(_PATIENCE_SECONDS):
                os.killpg(victim.pid, signal.SIGKILL)
                raise ViolationError(f"a process outlived {kill}")
            if not (more := os.read(reading.fileno(), 2**16)):
                break
            output += more
    victim.join()
    # The server may still be working on the victim's last requests.
    time.sleep(_SETTLING_SECONDS * store.is_remote)
    said = output.decode(errors="replace")
    if kill.signal != signal.SIGKILL:
        require("Traceback" not in said and "failed" not in said, f"{kill} printed:\n{said}")
    status = -kill.signal if kill.signal == signal.SIGKILL else 128 + kill.signal
    require(victim.exitcode in (0, status), f"{kill} gave status {victim.exitcode}:\n{said}")
    return victim.exitcode != 0


def _stages(store: Store) -> set[tuple[str, str]]:
    runs = list(store.runs_in(layout.STAGING))
    return {
        (run, name) for run in runs for name in store.names(layout.run_folder(layout.STAGING, run))
    }


def _delete(out: Place) -> None:
    if isinstance(out, Path):
        shutil.rmtree(out, ignore_errors=True)
        return
    store = _store(out)
    store.delete(
        [key for top in (*schema.TABLES, layout.WORK_FOLDER) for key in store.keys_below(top)]
    )


def campaign(folder: Path, kills: int, seed: int, bucket: str | None = None) -> Counter[str]:
    out = f"{bucket}/{folder.name}" if bucket else folder / "out"
    chance, tally = random.Random(seed), Counter[str]()
    for number, version in enumerate(("old", "new")):
        for mode in _MODES:
            path = folder / version / f"{mode}.d"
            simulate_bruker(path, mode, peaks=20_000 + 10_000 * number, frames=40, seed=number)
        tims2parquet.convert(folder / version, folder / f"{version}-out", threads=2)
    started = time.monotonic()
    tims2parquet.convert(folder / "new", out, threads=2)
    seconds = time.monotonic() - started
    old, new = contents(folder / "old-out"), contents(folder / "new-out")
    while tally["kills"] < kills:
        overwrite = chance.random() < 0.5
        _delete(out)
        if overwrite:
            copy(folder / "old-out", out)
        arguments = [str(folder / "new"), str(out), "--threads=2", *["--overwrite"] * overwrite]
        # Sometimes the conversion that recovers is killed too.
        for attempt in range(min(chance.choice((1, 1, 2)), kills - tally["kills"])):
            renames = len(_MODES) * len(schema.TABLES) * (3 if bucket else 2 + overwrite)
            rename = chance.randrange(renames) if chance.random() < 0.5 else None
            kill = Kill(
                chance.choice((signal.SIGKILL, signal.SIGKILL, signal.SIGINT, signal.SIGTERM)),
                rename,
                chance.uniform(0, seconds),
                uses_processes=rename is None and chance.random() < 0.12,
            )
            landed = _attack(arguments, out, kill)
            require_whole(out, old, new)
            swapping = set(_store(out).runs_in(layout.READY))
            kept = tims2parquet.open_dataset(out).runs if overwrite else []
            require(not overwrite or len(kept) == len(_MODES), f"{kill} lost a run")
            if landed:
                tally.update(["kills", kill.signal.name])
                tally["during --overwrite"] += overwrite
                tally["during a recovery"] += attempt > 0
                tally["with worker processes"] += kill.uses_processes
                tally["left a run half published"] += bool(swapping)
                tally["left staged files"] += bool(_stages(_store(out)))
        tims2parquet.convert(folder / "new", out, overwrite=overwrite)
        require_finished(out, new)
    _delete(out)
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--bucket", metavar="URL", help="convert into this bucket")
    arguments = parser.parse_args()
    with TemporaryDirectory(prefix="fault-injection-") as folder:
        tally = campaign(Path(folder), arguments.kills, arguments.seed, arguments.bucket)
    for what, count in tally.items():
        print(f"{count:5}  {what}")
    print("No partial run was visible, and none was lost.")


if __name__ == "__main__":
    main()
