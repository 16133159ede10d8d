"""Asking a dataset questions. SQL alone never imports numba."""
