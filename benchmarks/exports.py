"""Centroids and exported files, on `dda-hela` and on a simulated ddaPASEF run.

AlphaTims needs an older pandas, so it runs in the Python that ALPHATIMS_PYTHON names, if any.
"""

import os
import shutil
import sys
import time
import warnings
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measuring import OURS, Bench, Figure, Usage, duration, faster, seconds_of, timed_process

import tims2parquet as t2p

MILLIONS = 300
PEERS = {"mgf": ("AlphaTims", "pyOpenMS"), "mzML": ("pyOpenMS", "openmassspec-io")}
# A peer is stopped once it has taken so many times as long as we did.
PATIENCE = 4


def _hela(bench: Bench) -> dict[str, Path]:
    run = bench.real_runs / "bruker" / "dda-hela.d"
    if not run.is_dir():
        return {}
    # Some peers open a run for writing.
    return {
        "dda-hela": Path(
            shutil.copytree(run, bench.scratch(run.name), copy_function=shutil.copyfile)
        )
    }


def _simulated(bench: Bench) -> dict[str, Path]:
    return {f"{bench.peaks(MILLIONS)}, simulated": bench.run("dda", MILLIONS)}


def centroids(bench: Bench) -> Iterator[Figure]:
    import timsrust_pyo3

    def ours(run: Path) -> None:
        with t2p.open_run(run) as opened:
            deque(opened.spectra(centroid=True, ms_level=2), 0)

    for name, run in (_hela(bench) | _simulated(bench)).items():
        trials = partial(ours, run), partial(timsrust_pyo3.read_all_spectra, str(run))
        count = bench.rounds + (5 if name == "dda-hela" else 0)
        times = zip(*([seconds_of(trial) for trial in trials] for _ in range(count)), strict=True)
        own, theirs = map(min, times)
        yield faster(f"Centroided MS/MS as Arrow batches, {name}", own, "timsrust_pyo3", theirs)


def exports(bench: Bench) -> Iterator[Figure]:
    for name, run in _hela(bench).items():
        yield from _files(bench, name, run)


def large_exports(bench: Bench) -> Iterator[Figure]:
    for name, run in _simulated(bench).items():
        yield from _files(bench, name, run)


def _files(bench: Bench, name: str, run: Path) -> Iterator[Figure]:
    bench.convert(run)
    for form, peers in PEERS.items():

        def export(source: Path, form: str = form) -> Usage:
            return timed_process([*OURS, "export", source, "-o", bench.scratch(f"export.{form}")])

        usage = bench.best(raw=partial(export, run), stored=partial(export, bench.work / "out"))
        raw, stored = usage["raw"], usage["stored"]
        work = f"{form}, {name}"
        for peer in peers:
            python = os.environ.get("ALPHATIMS_PYTHON") if peer == "AlphaTims" else sys.executable
            if python:
                out = bench.scratch(f"export.{form}")
                command = [python, Path(__file__).with_name("export_peers.py"), peer, run, out]
                yield _beside(work, raw.seconds, peer, command)
        bench.scratch(f"export.{form}")
        yield faster(f"{work}, from its dataset", stored.seconds, "from the raw run", raw.seconds)
        yield Figure("… memory", f"{stored.megabytes:.0f} MB", f"raw: {raw.megabytes:.0f} MB")


def _beside(work: str, ours: float, peer: str, command: list[object]) -> Figure:
    limit, start = max(PATIENCE * ours, 15), time.perf_counter()
    try:
        return faster(work, ours, peer, timed_process(["timeout", limit, *command]).seconds)
    except RuntimeError:
        if time.perf_counter() - start < limit:
            return Figure(work, duration(ours), f"{peer}: failed")
        return Figure(
            work, duration(ours), f"{peer}: over {duration(limit)}", f"> {limit / ours:.1f}"
        )


def writers(bench: Bench) -> Iterator[Figure]:
    """The libraries that could write for us, given finished arrays, beside our whole export."""
    from psims.controlled_vocabulary import OBOCache
    from psims.mzml.writer import MzMLWriter
    from pyimzml.ImzMLWriter import ImzMLWriter

    def with_psims(rows: list, path: Path) -> None:
        offline = OBOCache(enabled=False, use_remote=False)
        with MzMLWriter(path.open("wb"), close=True, vocabulary_resolver=offline) as writer:
            writer.controlled_vocabularies()
            with writer.run(id="run"), writer.spectrum_list(len(rows)):
                for k, (mz, intensity) in enumerate(rows):
                    writer.write_spectrum(mz, intensity, id=f"scan={k}", compression="none")

    def with_pyimzml(rows: list, path: Path) -> None:
        with ImzMLWriter(str(path), mode="processed") as writer:
            for k, (mz, intensity) in enumerate(rows):
                # It refuses a pixel without peaks.
                if len(mz):
                    writer.addSpectrum(mz, intensity, (k + 1, 1))

    cases = {"dda-hela.d": ("mzML", with_psims), "maldi-imaging-tsf.d": ("imzML", with_pyimzml)}
    for name, (form, peer) in cases.items():
        if (path := bench.real_runs / "bruker" / name).is_dir():
            out = bench.work / f"export.{form}"
            with t2p.open_run(path) as run, warnings.catch_warnings(action="ignore"):
                table = run.spectra(centroid=True).read_all()
                rows = list(zip(table["mz"].to_numpy(), table["intensity"].to_numpy(), strict=True))
                ours, theirs = (
                    min(seconds_of(trial) for _ in range(bench.rounds))
                    for trial in (partial(run.export, out), partial(peer, rows, out))
                )
            library = peer.__name__.removeprefix("with_")
            yield faster(f"{form} of {name}, in a running process", ours, library, theirs)
