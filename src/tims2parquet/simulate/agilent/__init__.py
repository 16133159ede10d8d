"""Simulated Agilent Q-TOF runs."""

from tims2parquet.simulate.agilent.run import SimulatedAgilentRun, simulate_agilent
from tims2parquet.simulate.agilent.settings import AGILENT_ENCODINGS, AgilentSettings
from tims2parquet.simulate.agilent.signal import AgilentScan

__all__ = [
    "AGILENT_ENCODINGS",
    "AgilentScan",
    "AgilentSettings",
    "SimulatedAgilentRun",
    "simulate_agilent",
]
