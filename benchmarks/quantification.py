"""Quantifying a long list of transitions in one diaPASEF run.

AlphaTims needs an older pandas, so it runs in the Python that ALPHATIMS_PYTHON names, if any.
"""

import csv
import os
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from measuring import OURS, Bench, Figure, duration, faster, seconds_of, timed_process

import tims2parquet as t2p

PRECURSORS, FRAGMENTS, WINDOW_SECONDS = 10_000, 6, 60


def quantification(bench: Bench) -> Iterator[Figure]:
    run, out = bench.run("dia", 300, density=1.3), bench.work / "out"
    bench.convert(run)
    dataset, targets = t2p.open_dataset(out), bench.scratch("targets.csv")
    _write_targets(dataset, targets, np.random.default_rng(bench.seed))
    command = [*OURS, "xic", out, "--targets", targets, "--quantify", "-o"]
    usage = bench.best(ours=partial(timed_process, [*command, bench.scratch("areas.parquet")]))
    call = partial(dataset.quantify, targets=targets)
    seconds = min(seconds_of(call) for _ in range(bench.rounds + 1))
    work = f"Quantify {PRECURSORS:,} precursors with {FRAGMENTS} fragments, {bench.peaks(300)}"
    if python := os.environ.get("ALPHATIMS_PYTHON"):
        peer = [python, Path(__file__).with_name("slicing_peer.py"), run, targets]
        printed = subprocess.run(peer, capture_output=True, check=True).stdout
        loading, slicing = map(float, printed.split()[-2:])
        yield faster(work, seconds, "AlphaTims' slicing", slicing)
        yield faster("… whole process", usage["ours"].seconds, "with loading", loading + slicing)
    else:
        yield Figure(work, duration(seconds))
    yield Figure("… memory", f"{usage['ours'].megabytes:.0f} MB")


def _write_targets(dataset: t2p.Dataset, path: Path, random: np.random.Generator) -> None:
    ((lowest, highest, length),) = dataset.sql(
        "SELECT min(mz_lower), max(mz_upper), (SELECT max(rt) FROM frames) FROM windows"
    ).fetchall()
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["name", "precursor_mz", "product_mz", "rt_lower", "rt_upper"])
        for number in range(PRECURSORS):
            precursor = random.uniform(lowest, highest)
            start = random.uniform(0, max(length - WINDOW_SECONDS, 0))
            for product in random.uniform(250, 1400, FRAGMENTS):
                writer.writerow([f"p{number}", precursor, product, start, start + WINDOW_SECONDS])
