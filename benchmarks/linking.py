"""Linking a million matches over 100 runs, beside pandas merely reading their file."""

import sys
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from measuring import OURS, Bench, Figure, duration, timed_process

import tims2parquet as t2p
from tims2parquet.simulate import simulate_bruker

RUNS, MATCHES, PEPTIDES = 100, 1_000_000, 300_000
#: With the others below, a row has as many columns as Sage writes.
SCORES = 26


def linking(bench: Bench) -> Iterator[Figure]:
    out, results = bench.scratch("linked"), bench.scratch("results.sage.tsv")
    # About 55,000 precursors, as a short gradient has. Linking reads no peaks.
    run = simulate_bruker(bench.scratch("a.d"), peaks=100_000, frames=6_000, max_repeats=1)
    t2p.convert(run.path, out)
    for table in out.glob("*/run=a.d"):
        for number in range(1, RUNS):
            table.with_name(f"run=a{number}.d").symlink_to(table.name)
    count = int(MATCHES * bench.scale)
    write_results(out, results, count, bench.seed)
    query = f"SELECT if(count(spectrum) = {count}, 1, error('Not all are linked')) FROM psms"
    reading = f"import pandas; pandas.read_csv({str(results)!r}, sep='\\t')"
    best = bench.best(
        ours=lambda: timed_process([*OURS, "sql", out, "--psms", results, query]),
        peer=lambda: timed_process([sys.executable, "-c", reading]),
    )
    ours, peer = (f"{duration(use.seconds)}, {use.megabytes:,.0f} MB" for use in best.values())
    yield Figure(
        f"Link {count:,} of Sage's matches over {RUNS} simulated runs",
        ours,
        f"pandas, only reading the file: {peer}",
    )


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
