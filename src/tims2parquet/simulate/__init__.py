"""Writes simulated vendor runs, for the demo, the tests and the benchmarks.

Nothing here imports a reader: these runs are what the readers are tested against.
"""

from tims2parquet.simulate.agilent import (
    AGILENT_ENCODINGS,
    AgilentScan,
    AgilentSettings,
    SimulatedAgilentRun,
    simulate_agilent,
)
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
    "AGILENT_ENCODINGS",
    "BRUKER_MODES",
    "AgilentScan",
    "AgilentSettings",
    "Analytes",
    "BrukerSettings",
    "SimulatedAgilentRun",
    "SimulatedRun",
    "TdfFrame",
    "TsfFrame",
    "simulate_agilent",
    "simulate_bruker",
    "simulate_cohort",
]
