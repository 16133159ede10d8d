"""Chromatograms, target lists and spectra from a cohort, beside the same peaks from the peers."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import peers
import polars as pl
from measuring import Bench, Figure, duration, faster, seconds_of
from spectra import single_spectra

import tims2parquet as t2p
from tims2parquet.core.schema import TABLES
from tims2parquet.store.layout import partition

# Peptides crowd around this m/z. A nearly empty window would flatter every reader.
MZ, PRECURSOR, PPM = 622.311, 710.3, 20
LOWER, UPPER = MZ - MZ * PPM / 1e6, MZ + MZ * PPM / 1e6
TARGET_COUNT = 1_000
RUN_COUNT = 1_000


RUNS, MILLIONS_A_RUN = 20, 50


def best_seconds(calls: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Wall time for each call. They take turns, so that a slow spell hits them alike."""
    times = [[seconds_of(call) for call in calls] for _ in range(rounds)]
    return [min(own) for own in zip(*times, strict=True)]


def chromatogram(dataset: t2p.Dataset, peer: str, files: list[str]) -> Iterator[Figure]:
    """opentimspy's files have a row for each peak, and openmassspec-io's for each spectrum."""
    points, theirs = (
        f"read_parquet({files}, filename = true)",
        pl.scan_parquet(files, include_file_paths="run"),
    )
    if peer == "openmassspec-io":
        lists = "unnest(mz) AS mz, unnest(intensity) AS intensity"
        points = f"(SELECT filename, index AS frame, {lists} FROM {points} WHERE ms_level = 1)"
        theirs = theirs.filter(pl.col("ms_level") == 1)
        theirs = theirs.select("run", "mz", "intensity", frame="index").explode("mz", "intensity")
    connection = duckdb.connect()
    query = (
        f"SELECT filename, frame, sum(intensity) FROM {points} "
        f"WHERE mz BETWEEN {LOWER} AND {UPPER} GROUP BY ALL"
    )

    def in_polars(peaks: pl.LazyFrame) -> pl.DataFrame:
        chosen = peaks.filter(pl.col("mz").is_between(LOWER, UPPER)).group_by("run", "frame")
        return chosen.agg(pl.col("intensity").sum()).collect(engine="streaming")

    ours = dataset.polars("peaks").filter(pl.col("ms_level") == 1)
    for engine, our_call, their_call in (
        (
            "DuckDB (`ds.xic`)",
            lambda: dataset.xic(MZ, PPM),
            lambda: connection.sql(query).fetchall(),
        ),
        ("polars", lambda: in_polars(ours), lambda: in_polars(theirs)),
    ):
        times = best_seconds([their_call, our_call, our_call, our_call], 3)
        yield faster(f"{PPM} ppm chromatogram in {engine}", min(times[1:]), peer, times[0])


def fragment_chromatogram(dataset: t2p.Dataset, where: str) -> Figure:
    runs = [run for (run,) in dataset.sql("SELECT DISTINCT run FROM windows").fetchall()]
    calls = [
        lambda: dataset.xic(MZ, PPM, precursor=PRECURSOR, runs=runs),
        lambda: dataset.xic(MZ, PPM, runs=runs),
    ]
    fragment, ms1 = best_seconds(calls, 7)
    return faster(f"Fragment chromatogram in {where}", fragment, "MS1 chromatogram", ms1)


def target_list(dataset: t2p.Dataset) -> Iterator[Figure]:
    """Targets without time or mobility bounds, which leave no block out."""
    targets = {"mz": np.random.default_rng(0).uniform(350, 1400, TARGET_COUNT)}
    calls = [
        lambda: dataset.quantify(ppm=PPM, targets=targets),
        lambda: dataset.xic(ppm=PPM, targets=targets),
        lambda: dataset.sql("SELECT sum(intensity), sum(mz) FROM peaks").fetchall(),
    ]
    areas, traces, scan = best_seconds(calls, 2)
    for what, ours in (("Areas", areas), ("Traces", traces)):
        yield faster(f"{what} of {TARGET_COUNT:,} targets", ours, "2 full scans", 2 * scan)


def linked_runs(dataset: t2p.Dataset, folder: Path, count: int) -> Path:
    """A dataset of so many runs, whose files are links to those of one run."""
    for table in TABLES:
        source = dataset.path / table / partition(dataset.runs[0])
        files = [file.relative_to(source) for file in source.rglob("*.parquet")]
        for number in range(count):
            for file in files:
                link = Path(folder, table, partition(f"{number}.d"), file)
                link.parent.mkdir(parents=True, exist_ok=True)
                os.link(source / file, link)
    return folder


def opening(dataset: t2p.Dataset) -> Figure:
    """Opening reads no peaks, so their size is moot."""
    with TemporaryDirectory(dir=dataset.path.parent) as folder:
        linked_runs(dataset, Path(folder), RUN_COUNT)
        (ours,) = best_seconds([lambda: t2p.open_dataset(folder).runs], 3)
    return Figure(f"Open a dataset of {RUN_COUNT:,} runs", duration(ours))


def cohort(bench: Bench) -> Iterator[Figure]:
    out, files = bench.scratch("cohort"), {peer: [] for peer in peers.BATCHES}
    for number in range(RUNS):
        mode, seed = ("dda", "dia")[number % 2], bench.seed + number
        run = bench.run(mode, MILLIONS_A_RUN, seed=seed, density=0.8 + 0.03 * number)
        t2p.convert(run, out)
        for peer, own in files.items():
            own.append(str(out / f"{peer}-{number}.parquet"))
            peers.convert(peer, run, Path(own[-1]))
        shutil.rmtree(run)
    label = f"{RUNS} runs of {bench.peaks(RUNS * MILLIONS_A_RUN)} in all"
    yield Figure(f"**A cohort of {label}, half ddaPASEF and half diaPASEF**", "")
    with t2p.open_dataset(out) as dataset:
        for peer, own in files.items():
            yield from chromatogram(dataset, peer, own)
            for file in own:
                Path(file).unlink()
        yield fragment_chromatogram(dataset, "the DIA runs")
        yield from target_list(dataset)
        yield from single_spectra(bench, dataset)
        yield opening(dataset)
    shutil.rmtree(out)
    bench.convert(bench.run("dia", 300, density=1.3))
    where = f"one run of {bench.peaks(300)}"
    yield fragment_chromatogram(t2p.open_dataset(bench.work / "out"), where)
