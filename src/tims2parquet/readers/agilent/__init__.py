"""Agilent MassHunter runs: TOF, Q-TOF, quadrupole, GC-MS, ICP-MS and ion mobility."""

from tims2parquet.readers.agilent.run import AgilentRun

__all__ = ["AgilentRun"]
