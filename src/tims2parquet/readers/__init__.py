"""Readers of raw runs. Each knows one vendor and nothing of Parquet."""
