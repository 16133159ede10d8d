"""Summaries and checks of raw runs and of datasets."""
