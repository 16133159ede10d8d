"""Time reading a simulated Q-TOF profile run to Arrow, beside rainbow-api and openreadout.

Every reader gives the non-zero points of each scan, with their m/z, as record batches that are
dropped at once. Each runs in a process of its own, which also tells its peak memory (Unix only).
rainbow-api holds the whole run as a dense matrix: 4 GB at the default size.
"""

import argparse
import multiprocessing
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import tims2parquet as t2p
from tims2parquet.simulate import AGILENT_ENCODINGS, simulate_agilent

SCANS, POINTS, ROUNDS = 5_000, 200_000, 3
WARM_UP_SCANS = 8


class Timing(NamedTuple):
    encoding: str
    task: str
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def batch(frame: int, mz: np.ndarray, intensity: np.ndarray) -> pa.RecordBatch:
    signal = np.flatnonzero(intensity != 0)
    frames = np.full(len(signal), frame, np.int32)
    return pa.record_batch({"frame": frames, "mz": mz[signal], "intensity": intensity[signal]})


def read_ours(path: Path, threads: int | None = None) -> Iterator[pa.RecordBatch]:
    with t2p.open_run(path) as run:
        yield from run.peaks(exact_mz=True, threads=threads)


def read_rainbow(path: Path) -> Iterator[pa.RecordBatch]:
    import rainbow

    (profiles,) = rainbow.read(str(path), hrms=True).datafiles
    for row in range(len(profiles.xlabels)):
        yield batch(row, *profiles.scan(row))


def read_openreadout(path: Path) -> Iterator[pa.RecordBatch]:
    import openreadout

    # Its `to_arrow` holds the whole run in memory, and is slower.
    with openreadout.File(path) as file:
        for row in range(file.scans(limit=0)["matched"]):
            spectrum = file.read_spectrum(row)
            yield batch(row, spectrum["mz"], spectrum["intensity"])


def count_rows(read: Callable[[Path], Iterable[pa.RecordBatch]], path: Path) -> int:
    return sum(map(len, read(path)))


def convert(path: Path) -> int:
    out = path.with_suffix(".out")
    t2p.convert(path, out)
    (summary,) = out.glob("runs/*/*.parquet")
    rows = pq.read_table(summary)["peak_count"][0].as_py()
    shutil.rmtree(out)
    return rows


TASKS: dict[str, Callable[[Path], int]] = {
    "tims2parquet": partial(count_rows, read_ours),
    "tims2parquet, one thread": partial(count_rows, partial(read_ours, threads=1)),
    "rainbow-api": partial(count_rows, read_rainbow),
    "openreadout": partial(count_rows, read_openreadout),
    "tims2parquet convert": convert,
}


def run_task(task: str, warm_up: Path, path: Path, points: int) -> tuple[float, float, int]:
    """Seconds, CPU seconds and peak bytes. Imports and compilation happen on the small run."""
    TASKS[task](warm_up)
    wall, cpu = time.perf_counter(), time.process_time()
    found = TASKS[task](path)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    if found != points:
        raise RuntimeError(f"{task} gave {found:,} points of {points:,}")
    unit = 1 if sys.platform == "darwin" else 1024
    return wall, cpu, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(scans: int = SCANS, points: int = POINTS, rounds: int = ROUNDS) -> list[Timing]:
    """The best round of each task. They take turns, so that a busy machine slows them alike."""
    results = []
    for encoding in AGILENT_ENCODINGS:
        with tempfile.TemporaryDirectory() as folder:
            simulate = partial(simulate_agilent, encoding=encoding, points=points)
            # A child's peak memory starts at its parent's, so the parent stays small.
            small = in_new_process(partial(simulate, scans=WARM_UP_SCANS), Path(folder, "small.d"))
            run = in_new_process(partial(simulate, scans=scans), Path(folder, "large.d"))
            timed = [
                [
                    in_new_process(run_task, task, small.path, run.path, run.peak_count)
                    for task in TASKS
                ]
                for _ in range(rounds)
            ]
        for task, own in zip(TASKS, zip(*timed, strict=True), strict=True):
            results.append(Timing(encoding, task, *min(own)))
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("scans", SCANS), ("points", POINTS), ("rounds", ROUNDS)):
        parser.add_argument(f"--{name}", type=int, default=default)
    timings = measure(**vars(parser.parse_args()))
    print(f"{'':38}{'seconds':>9}{'CPU':>9}{'peak MB':>9}")
    for encoding, task, seconds, cpu, peak in timings:
        print(f"{encoding:12}{task:26}{seconds:9.2f}{cpu:9.2f}{peak / 1e6:9.0f}")
