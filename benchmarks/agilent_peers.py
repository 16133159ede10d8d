"""Time reading a simulated Q-TOF profile run to Arrow, beside rainbow-api and openreadout.

Every reader gives the non-zero points of each scan, with their m/z, as record batches that are
dropped at once. Each runs in a process of its own, which also tells its peak memory.
rainbow-api holds the whole run as a dense matrix: 4 GB at the default size.
"""

import multiprocessing
import resource
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from measuring import Bench, Figure, Usage, duration, faster

import tims2parquet as t2p
from tims2parquet.simulate import AGILENT_ENCODINGS, simulate_agilent

SCANS, POINTS = 5_000, 200_000
WARM_UP_SCANS = 8


def batch(frame: int, mz: np.ndarray, intensity: np.ndarray) -> pa.RecordBatch:
    signal = np.flatnonzero(intensity != 0)
    frames = np.full(len(signal), frame, np.int32)
    return pa.record_batch({"frame": frames, "mz": mz[signal], "intensity": intensity[signal]})


def read_ours(path: Path) -> Iterator[pa.RecordBatch]:
    with t2p.open_run(path) as run:
        yield from run.peaks(exact_mz=True)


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
    (outcome,) = t2p.convert(path, out)
    shutil.rmtree(out)
    return outcome.peaks


TASKS: dict[str, Callable[[Path], int]] = {
    "ours": partial(count_rows, read_ours),
    "rainbow-api": partial(count_rows, read_rainbow),
    "openreadout": partial(count_rows, read_openreadout),
    "convert": convert,
}


def run_task(task: str, warm_up: Path, path: Path, points: int) -> Usage:
    """Imports and compilation happen on the small run."""
    TASKS[task](warm_up)
    start = time.perf_counter()
    found = TASKS[task](path)
    seconds = time.perf_counter() - start
    if found != points:
        raise RuntimeError(f"{task} gave {found:,} points of {points:,}")
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return Usage(seconds, usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime)


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def agilent(bench: Bench) -> Iterator[Figure]:
    """The best round of each task. They take turns, so that a slow spell hits them alike."""
    scans = int(SCANS * bench.scale)
    for encoding in AGILENT_ENCODINGS:
        simulate = partial(simulate_agilent, encoding=encoding, points=POINTS, seed=bench.seed)
        small = in_new_process(partial(simulate, scans=WARM_UP_SCANS), bench.scratch("small.d"))
        run = in_new_process(partial(simulate, scans=scans), bench.scratch("large.d"))
        rounds = [
            {
                task: in_new_process(run_task, task, small.path, run.path, run.peak_count)
                for task in TASKS
            }
            for _ in range(bench.rounds)
        ]
        best = {task: min(own[task] for own in rounds) for task in TASKS}
        label = f"Read Agilent profiles ({encoding}), {scans:,} scans of {POINTS:,} points"
        for peer in ("openreadout", "rainbow-api"):
            yield faster(label, best["ours"].seconds, peer, best[peer].seconds)
        converted = best["convert"]
        yield Figure("… convert", f"{converted.megabytes:.0f} MB in {duration(converted.seconds)}")
