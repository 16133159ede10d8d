"""Work that has no peer, beside the nearest plain operation or as processor time."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import process_time

import polars as pl
from cohort_queries import LOWER, MZ, UPPER, linked_runs
from measuring import OURS, Bench, Figure, duration, faster, seconds_of, timed_process

import tims2parquet as t2p
from tims2parquet.core.options import ReadOptions
from tims2parquet.readers.opening import open_with

SMALL_RUNS = 3_000
MOBILITY = (0.9, 0.92)


def processor_seconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = process_time()
        call()
        times.append(process_time() - start)
    return min(times)


def many_runs(bench: Bench) -> Iterator[Figure]:
    bench.convert(bench.run("dda", 0.002, frames=12))
    many = linked_runs(t2p.open_dataset(bench.work / "out"), bench.scratch("many"), SMALL_RUNS)
    rows, first = ["-o", bench.work / "rows.csv"], "FROM spectra WHERE spectrum = 1"
    for label, arguments in {
        "`info`": ["info", many],
        "`xic`": ["xic", many, "--mz", MZ, *rows],
        "`xic --quantify`": ["xic", many, "--mz", MZ, "--quantify", *rows],
        "a token from each": ["tokens", many, "--sql", first, *rows],
        "`plot tic`": ["plot", "tic", many, "-o", bench.work / "tic.png"],
    }.items():
        usage = bench.best(ours=partial(timed_process, [*OURS, *arguments]))["ours"]
        yield Figure(f"{SMALL_RUNS:,} small runs: {label}", usage.cost)


def long_run(bench: Bench) -> Iterator[Figure]:
    run, out = bench.run("dia", 300, density=1.3), bench.work / "out"
    converting = bench.convert(run)
    checking = timed_process([*OURS, "check", out, "--source", run])
    label = f"`check --source`, {bench.peaks(300)}"
    yield Figure(label, checking.cost, f"converting: {converting.cost}")
    query = f"FROM spectrum('{run.name}', 'frame=1')"
    yield Figure("The `spectrum` macro, MS1", timed_process([*OURS, "sql", out, query]).cost)

    t2p.convert(run, bench.scratch("compact"), compact=True)
    plain, compact = (t2p.open_dataset(bench.work / name) for name in ("out", "compact"))
    scan = "SELECT sum(intensity) FROM peaks WHERE mobility BETWEEN {} AND {}".format(*MOBILITY)
    for label, ask in {
        "A chromatogram in a mobility range": lambda d: d.xic(MZ, mobility=MOBILITY),
        "A mobility filter on all peaks": lambda d: d.sql(scan).fetchall(),
    }.items():
        ours, usual = (processor_seconds(partial(ask, each)) for each in (compact, plain))
        yield faster(f"{label}, `--compact` (CPU)", ours, "default", usual)
    in_sql = plain.sql(f"FROM annotated_peaks WHERE mz BETWEEN {LOWER} AND {UPPER}")
    in_polars = plain.polars("annotated_peaks").filter(pl.col("mz").is_between(LOWER, UPPER))
    ours, usual = map(processor_seconds, (in_polars.collect, lambda: in_sql.filter("true").pl()))
    yield faster("`annotated_peaks` in an m/z range, in polars (CPU)", ours, "SQL", usual)


def database(bench: Bench) -> Iterator[Figure]:
    """A run that is nearly all database: it has a hundred peaks in a frame."""
    frames = int(150_000 * bench.scale)
    run = bench.run("dda", 15, frames=frames, frame_properties=66, max_repeats=2)

    def read() -> None:
        with open_with(run, ReadOptions()) as raw, ThreadPoolExecutor(2) as pool:
            tasks = raw.spectrum_parts(), raw.table_parts("properties")
            list(pool.map(partial(deque, maxlen=0), tasks))

    seconds = min(seconds_of(read) for _ in range(bench.rounds + 1))
    bench.convert(run)
    ((precursors, values),) = (
        t2p.open_dataset(bench.work / "out")
        .sql("SELECT count(precursor), (SELECT count(*) FROM properties) FROM spectra")
        .fetchall()
    )
    label = f"Read a database of {precursors:,} precursors and {values:,} property values"
    yield Figure(label, duration(seconds))
