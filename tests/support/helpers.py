"""What tests of several parts need."""

import sqlite3
from contextlib import closing

import numpy as np

import tims2parquet as t2p
from tims2parquet.cli import main

BRUKER_RUNS = [
    "dda-flex",
    "dda-hela",
    "dda-lzf-truncated",
    "dda-scp",
    "dia-diagonal",
    "dia-idleflow",
    "dia-pro",
    "maldi-imaging-tdf",
    "maldi-imaging-tsf",
    "maldi-pasef-negative",
    "mrm-lzf",
    "prm-ht",
]


def edit(run, script, file="analysis.t?f"):
    """Change the database of a simulated run."""
    (database,) = run.glob(file)
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(script)


def rows(out, query):
    with t2p.open_dataset(out) as dataset:
        return dataset.sql(query).fetchall()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sorted_points(table):
    return table.sort_by([(name, "ascending") for name in ("frame", "scan", "tof", "mz")])


def largest_ppm(found, expected):
    return np.abs(np.asarray(found) / np.asarray(expected) - 1).max(initial=0) * 1e6


def run_command(capsys, *arguments):
    """The exit status, standard output and standard error of a command, run in this process."""
    try:
        main([str(argument) for argument in arguments])
        status = 0
    except SystemExit as stop:
        status = stop.code
    return status, *capsys.readouterr()
