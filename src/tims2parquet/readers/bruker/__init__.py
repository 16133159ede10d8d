"""Bruker timsTOF runs: TDF with ion mobility, TSF without."""
