"""What every benchmark needs: inputs, timed processes and figures."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

OURS = [sys.executable, "-m", "tims2parquet"]
PEERS = [sys.executable, str(Path(__file__).with_name("peers.py"))]


class Figure(NamedTuple):
    work: str
    ours: str
    peer: str = ""
    ratio: str = ""


def faster(work: str, ours: float, peer: str, theirs: float) -> Figure:
    """How many times as fast as a peer, from both times in seconds."""
    return Figure(work, duration(ours), f"{peer}: {duration(theirs)}", f"{theirs / ours:.2f}")


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    processor_seconds: float

    @property
    def cost(self) -> str:
        return f"{duration(self.processor_seconds)} of CPU, {self.megabytes:.0f} MB"


def timed_process(command: list[Any], environment: dict[str, str] | None = None) -> Usage:
    # Otherwise one process would pay for writing out what an earlier one left in memory.
    os.sync()
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)),
        env=os.environ | (environment or {}),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    errors = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed:\n{errors.decode()}")
    seconds = time.perf_counter() - start
    return Usage(seconds, usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime)


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def size_of(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())


@dataclass(frozen=True)
class Bench:
    work: Path
    real_runs: Path
    scale: float
    seed: int
    rounds: int

    def run(self, mode: str, millions: float, **options: Any) -> Path:
        """A simulated run of so many million peaks, kept for later benchmarks."""
        settings = {"peaks": int(millions * 1e6 * self.scale), "seed": self.seed} | options
        path = self.work / "_".join([mode, *(f"{k}{v}" for k, v in settings.items()), "run.d"])
        if not path.exists():
            call = f"simulate_bruker({str(path)!r}, {mode!r}, **{settings})"
            timed_process([sys.executable, "-c", f"from tims2parquet.simulate import *; {call}"])
        return path

    def scratch(self, name: str) -> Path:
        """A path at which there is nothing."""
        path = self.work / name
        shutil.rmtree(path, ignore_errors=True)
        path.unlink(missing_ok=True)
        return path

    def peaks(self, millions: float) -> str:
        return f"{millions * self.scale:,g} M peaks"

    def best(self, **trials: Callable[[], Usage]) -> dict[str, Usage]:
        """Each trial's fastest round. They take turns, so that a slow spell hits them alike."""
        rounds = [{name: trial() for name, trial in trials.items()} for _ in range(self.rounds)]
        return {name: min(results[name] for results in rounds) for name in trials}

    def convert(self, source: Path, *options: Any) -> Usage:
        """Convert into `self.work / "out"`, through the command line."""
        return timed_process([*OURS, source, self.scratch("out"), *options])

    def convert_with_peer(self, peer: str, source: Path) -> Usage:
        return timed_process([*PEERS, peer, source, self.scratch(f"{peer}.parquet")])
