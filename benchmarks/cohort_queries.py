"""Time chromatograms and target lists on a converted dataset, beside the same peaks from a peer.

python benchmarks/cohort_queries.py DATASET [PEER.parquet ...]
"""

import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb
import numpy as np
import polars as pl

import tims2parquet as t2p
from tims2parquet.layout import partition
from tims2parquet.schema import TABLES

MZ, PRECURSOR, PPM = 622.029, 710.3, 20
LOWER, UPPER = MZ - MZ * PPM / 1e6, MZ + MZ * PPM / 1e6
TARGET_COUNT = 1_000
RUN_COUNT = 1_000


class Result(NamedTuple):
    """The target is met if `reference / ours` is at least `target`."""

    label: str
    ours: float
    reference: float
    target: float


def best_seconds(calls: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Wall time for each call. They take turns, so that a busy machine slows them alike."""

    def seconds(call: Callable[[], object]) -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    times = [[seconds(call) for call in calls] for _ in range(rounds)]
    return [min(own) for own in zip(*times, strict=True)]


def chromatogram(dataset: t2p.Dataset, peer: str, files: Sequence[Path]) -> list[Result]:
    """The peer's files, one for each run, have `mz`, `intensity`, and `frame` or `rt`."""
    paths, connection = [str(file) for file in files], duckdb.connect()
    key = "frame" if "frame" in pl.read_parquet_schema(paths[0]) else "rt"
    query = (
        f"SELECT filename, {key}, sum(intensity) FROM read_parquet({paths}, filename = true) "
        f"WHERE mz BETWEEN {LOWER} AND {UPPER} GROUP BY ALL"
    )
    in_window, total = pl.col("mz").is_between(LOWER, UPPER), pl.col("intensity").sum()
    our_peaks = dataset.polars("peaks").filter(pl.col("ms_level") == 1, in_window)
    their_peaks = pl.scan_parquet(paths, include_file_paths="run").filter(in_window)
    in_duckdb = [lambda: dataset.xic(MZ, PPM), lambda: connection.execute(query).fetchall()]
    in_polars = [
        our_peaks.group_by("run", "frame").agg(total).collect,
        their_peaks.group_by("run", key).agg(total).collect,
    ]
    return [
        Result(f"{PPM} ppm chromatogram in {engine}, against {peer}", *best_seconds(calls, 3), 50)
        for engine, calls in (("DuckDB", in_duckdb), ("polars", in_polars))
    ]


def fragment_chromatogram(dataset: t2p.Dataset) -> list[Result]:
    """Over the DIA runs, if there are any."""
    runs = [run for (run,) in dataset.sql("SELECT DISTINCT run FROM windows").fetchall()]
    if not runs:
        return []
    calls = [
        lambda: dataset.xic(MZ, PPM, precursor=PRECURSOR, runs=runs),
        lambda: dataset.xic(MZ, PPM, runs=runs),
    ]
    return [Result("fragment chromatogram, against MS1", *best_seconds(calls, 7), 1)]


def target_list(dataset: t2p.Dataset) -> list[Result]:
    """Targets without time or mobility bounds, which leave no block out."""
    targets = {"mz": np.random.default_rng(0).uniform(350, 1400, TARGET_COUNT)}
    calls = [
        lambda: dataset.quantify(ppm=PPM, targets=targets),
        lambda: dataset.xic(ppm=PPM, targets=targets),
        lambda: dataset.sql("SELECT sum(intensity), sum(mz) FROM peaks").fetchall(),
    ]
    areas, traces, scan = best_seconds(calls, 2)
    return [
        Result(f"{what} of {TARGET_COUNT:,} targets, against 2 full scans", ours, 2 * scan, 1)
        for what, ours in (("areas", areas), ("traces", traces))
    ]


def opening(dataset: t2p.Dataset) -> list[Result]:
    """On a dataset of links to one run's files. Opening reads no peaks, so their size is moot."""
    with TemporaryDirectory(dir=dataset.path.parent) as folder:
        for table in TABLES:
            source = dataset.path / table / partition(dataset.runs[0])
            files = [file.relative_to(source) for file in source.rglob("*.parquet")]
            for number in range(RUN_COUNT):
                for file in files:
                    link = Path(folder, table, partition(f"{number}.d"), file)
                    link.parent.mkdir(parents=True, exist_ok=True)
                    os.link(source / file, link)
        (ours,) = best_seconds([lambda: t2p.open_dataset(folder).runs], 3)
    return [Result(f"opening {RUN_COUNT:,} runs, against 1 s", ours, 1, 1)]


def measure(path: Path, peers: dict[str, Sequence[Path]]) -> list[Result]:
    """`peers` has each peer's Parquet files of the dataset's runs, by the peer's name."""
    with t2p.open_dataset(path) as dataset:
        results = [row for peer in peers.items() for row in chromatogram(dataset, *peer)]
        return [*results, *fragment_chromatogram(dataset), *target_list(dataset), *opening(dataset)]


if __name__ == "__main__":
    folder, *peer_files = map(Path, sys.argv[1:])
    print(f"{'':56}{'ours, ms':>10}{'reference, ms':>15}{'ratio':>7}{'target':>8}")
    for label, ours, theirs, target in measure(folder, {"peer": peer_files} if peer_files else {}):
        print(f"{label:56}{ours * 1e3:10.1f}{theirs * 1e3:15.1f}{theirs / ours:7.2f}{target:8}")
