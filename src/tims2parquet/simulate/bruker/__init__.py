"""Simulated Bruker timsTOF runs, in TDF and TSF."""

from tims2parquet.simulate.bruker.modes import BRUKER_MODES
from tims2parquet.simulate.bruker.run import SimulatedRun, simulate_bruker
from tims2parquet.simulate.bruker.sample import Analytes
from tims2parquet.simulate.bruker.settings import BrukerSettings
from tims2parquet.simulate.bruker.tdf import TdfFrame
from tims2parquet.simulate.bruker.tsf import TsfFrame

__all__ = [
    "BRUKER_MODES",
    "Analytes",
    "BrukerSettings",
    "SimulatedRun",
    "TdfFrame",
    "TsfFrame",
    "simulate_bruker",
]
