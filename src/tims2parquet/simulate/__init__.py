"""Writes simulated vendor runs, for the demo, the tests and the benchmarks.

Nothing here imports a reader: these runs are what the readers are tested against.
"""

from tims2parquet.simulate.bruker import (
    BRUKER_MODES,
    Analytes,
    BrukerSettings,
    SimulatedRun,
    TdfFrame,
    TsfFrame,
    simulate_bruker,
)
from tims2parquet.simulate.cohort import simulate_cohort

__all__ = [
    "BRUKER_MODES",
    "Analytes",
    "BrukerSettings",
    "SimulatedRun",
    "TdfFrame",
    "TsfFrame",
    "simulate_bruker",
    "simulate_cohort",
]
