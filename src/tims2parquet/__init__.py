"""Bruker timsTOF and Agilent MassHunter runs as partitioned Parquet."""

from importlib import import_module
from typing import TYPE_CHECKING

from tims2parquet._version import __version__
from tims2parquet.errors import (
    BadFrameError,
    DatasetError,
    Finding,
    QueryError,
    RunError,
    Tims2ParquetError,
    UsageError,
)

if TYPE_CHECKING:
    from tims2parquet import plots
    from tims2parquet.analysis.unmeasured import UnmeasuredWarning
    from tims2parquet.conversion.cohort import convert
    from tims2parquet.conversion.outcomes import ConversionError
    from tims2parquet.dataset import Dataset, open_dataset
    from tims2parquet.inputs.messages import SheetWarning
    from tims2parquet.inspection.check import check
    from tims2parquet.inspection.info import info
    from tims2parquet.run import open_run
    from tims2parquet.spectra.spectrum import Spectrum
    from tims2parquet.store.keeping import remove, rename
    from tims2parquet.store.transfers import copy

# Imported on first use, so that `--help` waits for none of pyarrow, DuckDB and numba.
_HOMES = {
    "ConversionError": "conversion.outcomes",
    "Dataset": "dataset",
    "SheetWarning": "inputs.messages",
    "Spectrum": "spectra.spectrum",
    "UnmeasuredWarning": "analysis.unmeasured",
    "open_run": "run",
    "check": "inspection.check",
    "convert": "conversion.cohort",
    "info": "inspection.info",
    "open_dataset": "dataset",
    "copy": "store.transfers",
    "remove": "store.keeping",
    "rename": "store.keeping",
}

__all__ = [
    "BadFrameError",
    "ConversionError",
    "Dataset",
    "DatasetError",
    "Finding",
    "QueryError",
    "RunError",
    "SheetWarning",
    "Spectrum",
    "Tims2ParquetError",
    "UnmeasuredWarning",
    "UsageError",
    "__version__",
    "check",
    "convert",
    "copy",
    "info",
    "open_dataset",
    "open_run",
    "plots",
    "remove",
    "rename",
]


def __getattr__(name: str) -> object:
    if name == "plots":
        return import_module(f"{__name__}.plots")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
