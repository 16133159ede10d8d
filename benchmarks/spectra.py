"""Spectra and tokens from a dataset."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from statistics import median

import numpy as np
import spectrl_codec
from measuring import OURS, Bench, Figure, duration, faster, seconds_of, timed_process

import tims2parquet as t2p

EXPORTED = 100_000
SAMPLED = 60


def codec(bench: Bench) -> Iterator[Figure]:
    for label, ours, theirs in spectrl_codec.measure():
        yield faster(f"spectrl: {label}", ours, "spectrl 3.0.0", theirs)


def export(bench: Bench) -> Iterator[Figure]:
    bench.convert(bench.run("dda", 340, max_repeats=2))
    query = f"FROM spectra WHERE ms_level = 2 ORDER BY spectrum LIMIT {EXPORTED}"
    out = bench.work / "out"
    dataset = t2p.open_dataset(out)
    count = len(dataset.sql(query).fetchall())
    python = min(seconds_of(lambda: deque(dataset.tokens(query), 0)) for _ in range(bench.rounds))
    command = [*OURS, "tokens", out, "--sql", query, "-o", bench.scratch("tokens.csv")]
    usage = bench.best(
        all=partial(timed_process, command), one=partial(timed_process, [*command, "--threads", 1])
    )
    ours, one = usage["all"].seconds, usage["one"].seconds
    yield Figure(
        f"Export {count:,} ddaPASEF spectra as tokens",
        f"{count / ours:,.0f} a second",
        f"one thread: {count / one:,.0f} a second",
        f"{one / ours:.2f}",
    )
    yield Figure("… from Python", f"{count / python:,.0f} a second")


def dia_tokens(bench: Bench) -> Iterator[Figure]:
    bench.convert(bench.run("dia", 300, density=1.3))
    command = [*OURS, "tokens", bench.work / "out", "--sql", "FROM spectra"]
    usage = timed_process([*command, "-o", bench.scratch("tokens.csv")])
    work = f"Tokens of all profiles of a diaPASEF run of {bench.peaks(300)}"
    yield Figure(work, f"{duration(usage.seconds)}; {usage.cost}")


def single_spectra(bench: Bench, dataset: t2p.Dataset) -> Iterator[Figure]:
    """Medians over spectra drawn at random from all runs."""
    listed = dataset.sql("SELECT run, spectrum FROM spectra ORDER BY ALL").fetchall()
    drawn = np.random.default_rng(bench.seed).choice(len(listed), (2, SAMPLED))
    dataset.spectrum(*listed[0]).token()
    arrays = [seconds_of(partial(dataset.spectrum, *listed[k])) for k in drawn[0]]
    tokens = [seconds_of(lambda k=k: dataset.spectrum(*listed[k]).token()) for k in drawn[1]]
    yield Figure("One spectrum, median", duration(median(arrays)))
    yield Figure("… as a token", duration(median(tokens)))
