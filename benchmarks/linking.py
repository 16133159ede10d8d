"""Linking the matches of a cohort, beside pandas merely reading their file."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measuring import OURS, Bench, Figure, Usage, duration, timed_process
from pyteomics.mass import std_aa_mass

import tims2parquet as t2p
from tims2parquet.simulate import simulate_bruker

RUNS, MATCHES, PEPTIDES = 100, 1_000_000, 300_000
#: With the others below, a row has as many columns as Sage writes.
SCORES = 26
#: A large cohort's DIA-NN report has each of its precursors in each run.
DIA_RUNS, DIA_ROWS = 200, 20_000_000


def linking(bench: Bench) -> Iterator[Figure]:
    out, results = bench.scratch("linked"), bench.scratch("results.sage.tsv")
    # About 55,000 precursors, as a short gradient has. Linking reads no peaks.
    run = simulate_bruker(bench.scratch("a.d"), peaks=100_000, frames=6_000, max_repeats=1)
    convert_as_cohort(run.path, out, RUNS)
    count = int(MATCHES * bench.scale)
    apart(write_results, out, results, count, bench.seed)
    reading = f"import pandas; pandas.read_csv({str(results)!r}, sep='\\t')"
    yield beside_pandas(
        bench, f"Link {count:,} of Sage's matches over {RUNS} simulated runs", out, results, reading
    )


def large_report(bench: Bench) -> Iterator[Figure]:
    out, report = bench.scratch("linked"), bench.scratch("report.parquet")
    run = simulate_bruker(bench.scratch("a.d"), "dia", peaks=100_000, frames=6_000)
    convert_as_cohort(run.path, out, DIA_RUNS)
    count = int(DIA_ROWS * bench.scale) // DIA_RUNS * DIA_RUNS
    apart(write_report, out, report, count // DIA_RUNS, bench.seed)
    reading = f"import pandas; pandas.read_parquet({str(report)!r})"
    work = f"Link {count:,} rows of a DIA-NN report over {DIA_RUNS} simulated runs"
    yield beside_pandas(bench, work, out, report, reading)
    command = [*OURS, "xic", out, "--run", "a", "--targets", report, "--quantify"]
    usage = timed_process([*command, "-o", bench.scratch("areas.parquet")])
    yield Figure("Make its target list, and quantify one run", spent(usage))


def apart(write: Callable[..., None], *arguments: object) -> None:
    """Write a file in another process, since a timed one inherits our highest use of memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(write, *arguments).result()


def convert_as_cohort(source: Path, out: Path, runs: int) -> None:
    t2p.convert(source, out)
    for table in out.glob("*/run=a.d"):
        for number in range(1, runs):
            table.with_name(f"run=a{number}.d").symlink_to(table.name)


def beside_pandas(bench: Bench, work: str, out: Path, results: Path, reading: str) -> Figure:
    query = "SELECT if(count(spectrum) = count(*), 1, error('Not all are linked')) FROM psms"
    best = bench.best(
        ours=lambda: timed_process([*OURS, "sql", out, "--psms", results, query]),
        peer=lambda: timed_process([sys.executable, "-c", reading]),
    )
    ours, peer = best.values()
    ratio = f"{peer.seconds / ours.seconds:.2f}"
    return Figure(work, spent(ours), f"pandas, only reading the file: {spent(peer)}", ratio)


def spent(usage: Usage) -> str:
    return f"{duration(usage.seconds)}, {usage.megabytes:,.0f} MB"


def write_report(out: Path, path: Path, precursors: int, seed: int) -> None:
    """Write random peptides that lie in the runs' windows, with 30 of a report's columns."""
    random = np.random.default_rng(seed)
    letters = random.choice(list(b"ACDEFGHILMNPQSTVWY"), (8 * precursors, 13)).astype(np.uint8)
    residues = np.zeros(256)
    residues[list(map(ord, std_aa_mass))] = list(std_aa_mass.values())
    residues[ord("C")] += 57.021464
    # The last term is a lysine with water and two protons.
    mz = (residues[letters].sum(axis=1) + 148.120081) / 2
    ions = pa.table({"sequence": letters.view("S13").ravel().astype(str), "mz": mz})
    with t2p.open_dataset(out) as dataset:
        runs, end = dataset.runs, dataset.sql("SELECT max(rt_upper) FROM runs").fetchall()[0][0]
        inside = pa.table(
            dataset.sql(f"""
                SELECT sequence, mz, any_value((mobility_lower + mobility_upper) / 2) AS mobility
                FROM ions JOIN (FROM windows WHERE run = 'a.d') ON mz > mz_lower AND mz < mz_upper
                GROUP BY sequence, mz ORDER BY hash(sequence) LIMIT {precursors}
            """)
        )
    assert len(inside) == precursors < len(ions)
    scores = ", ".join(f'random()::FLOAT AS "Score.{k}"' for k in range(18))
    writer = None
    for run in runs:
        rows = duckdb.from_arrow(inside).project(f"""
            '{run[:-2]}' AS Run,
            replace(sequence, 'C', 'C(UniMod:4)') || 'K' AS "Modified.Sequence",
            sequence || 'K' AS "Stripped.Sequence", "Modified.Sequence" || '2' AS "Precursor.Id",
            2 AS "Precursor.Charge", mz::FLOAT AS "Precursor.Mz", sequence[:4] AS "Protein.Group",
            ((5 + hash(sequence) % {int(end) - 15} + random()) / 60)::FLOAT AS RT,
            mobility::FLOAT AS IM, (random() / 100)::FLOAT AS "Q.Value",
            0.001::FLOAT AS "Global.Q.Value", 0 AS Decoy, {scores}
        """)
        table = pa.table(rows)
        writer = writer or pq.ParquetWriter(path, table.schema)
        writer.write_table(table)
    writer.close()


def write_results(out: Path, path: Path, count: int, seed: int) -> None:
    """Random peptides, as an open search would match them, numbered as Sage numbers a .d."""
    random = np.random.default_rng(seed)
    letters = random.choice(list(b"ACDEFGHILMNPQSTVWY"), (PEPTIDES, 14)).astype(np.uint8)
    peptides = pa.array(letters.view("S14").ravel().astype(str))
    with t2p.open_dataset(out) as dataset:
        picked = pa.table(dataset.sql("FROM spectra WHERE run = 'a.d' AND precursor_charge > 0"))
        runs = pa.array(dataset.runs)
    rows = picked.take(random.integers(len(picked), size=count))
    rows = rows.append_column("filename", runs.take(random.integers(len(runs), size=count)))
    rows = rows.append_column("sequence", peptides.take(random.integers(PEPTIDES, size=count)))
    scores = ", ".join(f"random()::FLOAT AS score_{k}" for k in range(SCORES))
    duckdb.from_arrow(rows).project(f"""
        replace(sequence, 'C', 'C[+57.0215]') || 'K' AS peptide,
        'sp|P12345|' || sequence AS proteins, filename, precursor - 1 AS scannr, 1 AS rank,
        1 AS label, ((precursor_mz - 1.007276) * precursor_charge)::FLOAT AS expmass,
        precursor_charge AS charge, (rt / 60)::FLOAT AS rt, mobility::FLOAT AS ion_mobility,
        (random() / 50)::FLOAT AS spectrum_q, 14 AS peptide_len, 0 AS missed_cleavages,
        spectrum AS psm_id, {scores}
    """).write_csv(str(path), sep="\t")
