"""Bruker timsTOF and Agilent MassHunter runs as partitioned Parquet."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tims2parquet._version import __version__
from tims2parquet.errors import (
    BadFrameError,
    DatasetError,
    QueryError,
    RunError,
    Tims2ParquetError,
    UsageError,
)
from tims2parquet.readers import open_run

__all__ = [
    "BadFrameError",
    "DatasetError",
    "QueryError",
    "RunError",
    "Tims2ParquetError",
    "UsageError",
    "__version__",
    "open_run",
]
