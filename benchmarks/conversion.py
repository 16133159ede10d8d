"""Converting and streaming timsTOF runs."""

import shutil
import sys
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import peers
from measuring import OURS, Bench, Figure, duration, faster, seconds_of, size_of, timed_process

import tims2parquet as t2p

THROUGH_PYTHON = "import sys, tims2parquet; tims2parquet.convert(*sys.argv[1:])"


def large_runs(bench: Bench) -> Iterator[Figure]:
    for label, run in (
        ("diaPASEF", bench.run("dia", 300, density=1.3)),
        ("ddaPASEF", bench.run("dda", 300, density=0.8, mz_model=2)),
    ):
        label = f"{label}, {bench.peaks(300)}"
        python = [sys.executable, "-c", THROUGH_PYTHON, run]
        usage = bench.best(
            **{peer: partial(bench.convert_with_peer, peer, run) for peer in peers.BATCHES},
            one=partial(bench.convert, run, "--threads", 1),
            python=lambda python=python: timed_process([*python, bench.scratch("out")]),
            ours=partial(bench.convert, run),
        )
        ours = usage["ours"].seconds
        for peer in peers.BATCHES:
            yield faster(f"Convert {label}", ours, peer, usage[peer].seconds)
        fastest = min(peers.BATCHES, key=usage.get)
        yield faster("… from Python", usage["python"].seconds, fastest, usage[fastest].seconds)
        yield faster("… all threads against one", ours, "one thread", usage["one"].seconds)
        yield from _sizes(bench, "… size", run)


def _sizes(bench: Bench, label: str, run: Path) -> Iterator[Figure]:
    """Against the `.d` folder. The run and its peers' files have just been written."""
    raw = size_of(run)
    theirs = (f"{p} {size_of(bench.work / f'{p}.parquet') / raw:.2f}" for p in peers.BATCHES)
    yield Figure(f"{label} / raw", f"{size_of(bench.work / 'out') / raw:.3f}", ", ".join(theirs))
    bench.convert(run, "--compact")
    yield Figure(f"{label} / raw, `--compact`", f"{size_of(bench.work / 'out') / raw:.3f}")


def streaming(bench: Bench) -> Iterator[Figure]:
    run = bench.run("dia", 300, density=1.3)

    def ours(threads: int | None) -> None:
        with t2p.open_run(run) as raw:
            deque(raw.peaks(threads=threads), 0)

    calls = [partial(ours, None), partial(ours, 1), lambda: deque(peers.opentimspy_batches(run), 0)]
    rounds = [[seconds_of(call) for call in calls] for _ in range(bench.rounds + 1)]
    all_threads, one_thread, theirs = map(min, zip(*rounds, strict=True))
    yield faster(f"Stream {bench.peaks(300)} as Arrow", all_threads, "opentimspy", theirs)
    yield faster("… on one thread", one_thread, "opentimspy", theirs)


def other_formats(bench: Bench) -> Iterator[Figure]:
    lzf, zstd = bench.run("dda", 100, codec=1), bench.run("dda", 100)
    usage = bench.best(lzf=partial(bench.convert, lzf), zstd=partial(bench.convert, zstd))
    label = f"Convert codec 1, {bench.peaks(100)}"
    yield faster(label, usage["lzf"].seconds, "our codec 2", usage["zstd"].seconds)

    pixels = int(100_000 * bench.scale)
    image = bench.run("tsf_imaging", 50, frames=pixels)
    usage = bench.best(
        ours=partial(bench.convert, image),
        theirs=partial(bench.convert_with_peer, "openreadout", image),
    )
    label = f"Convert TSF imaging, {pixels:,} pixels"
    yield faster(label, usage["ours"].seconds, "openreadout", usage["theirs"].seconds)
    yield Figure("… peak memory", f"{usage['ours'].megabytes:.0f} MB")


def memory(bench: Bench) -> Iterator[Figure]:
    for millions in (100, 1_000):
        run = bench.run("dda", millions)
        usage = bench.convert(run, "--threads", 2)
        measured = f"{usage.megabytes:.0f} MB in {duration(usage.seconds)}"
        yield Figure(f"Peak memory on 2 threads, ddaPASEF, {bench.peaks(millions)}", measured)
        if millions > 100:
            shutil.rmtree(run)


def real_runs(bench: Bench) -> Iterator[Figure]:
    usage = bench.best(help=partial(timed_process, [*OURS, "--help"]))
    yield Figure("`--help`", duration(usage["help"].seconds))
    if not bench.real_runs.is_dir():
        return
    for name in ("dda-scp", "dda-hela"):
        run = bench.real_runs / "bruker" / f"{name}.d"
        usage = bench.best(
            **{peer: partial(bench.convert_with_peer, peer, run) for peer in peers.BATCHES},
            ours=partial(bench.convert, run),
        )
        label = f"Convert the real run `{name}`"
        for peer in peers.BATCHES:
            yield faster(label, usage["ours"].seconds, peer, usage[peer].seconds)
    yield from _sizes(bench, "… size", run)
    command = [*OURS, bench.real_runs / "bruker" / "dda-flex.d", bench.scratch("out")]
    first = timed_process(command, {"NUMBA_CACHE_DIR": str(bench.scratch("kernels"))})
    yield Figure("The first conversion ever, which compiles the kernels", duration(first.seconds))
