"""Bruker timsTOF runs: TDF with ion mobility, TSF without."""

from tims2parquet.readers.bruker.run import BrukerRun

__all__ = ["BrukerRun"]
