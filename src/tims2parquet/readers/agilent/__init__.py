"""Agilent MassHunter runs: TOF, Q-TOF, quadrupole, GC-MS, ICP-MS and ion mobility."""
