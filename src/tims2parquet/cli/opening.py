"""Opening a dataset for a command."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tims2parquet.analysis.unmeasured import UnmeasuredWarning
from tims2parquet.cli.terminal import report
from tims2parquet.dataset import Dataset, open_dataset
from tims2parquet.inputs.messages import SheetWarning


@contextmanager
def opened(
    out: Path, runs: list[str] | None, samples: Path | None, psms: list[Path] | None = None
) -> Iterator[Dataset]:
    """While it is open, warnings are printed without Python's file names and line numbers."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", SheetWarning)
        warnings.simplefilter("always", UnmeasuredWarning)
        warnings.showwarning = lambda message, *_, **__: report("Warning", message)
        with open_dataset(out, runs, samples=samples, psms=psms or None) as dataset:
            yield dataset
