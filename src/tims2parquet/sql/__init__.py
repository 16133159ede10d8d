"""The DuckDB connection, with its views and macros. Nothing here imports numba."""
