"""Choosing the reader of a run, or of the vendor that a converted run came from."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tims2parquet.core.options import ReadOptions
from tims2parquet.core.vocabulary import Origin
from tims2parquet.readers.agilent import terms as agilent_terms
from tims2parquet.readers.bruker import terms as bruker_terms
from tims2parquet.readers.discovery import Kind, locate, reading

if TYPE_CHECKING:
    from tims2parquet.readers.run import Run

_ORIGINS = {terms.VENDOR: terms.origin for terms in (agilent_terms, bruker_terms)}


def open_with(path: Path, options: ReadOptions) -> "Run":
    """The reader of the run at `path`."""
    with reading(path):
        folder, kind = locate(path)
        # Imported here, so that finding and skipping runs does not wait for numba.
        if kind is Kind.MASSHUNTER:
            from tims2parquet.readers.agilent.run import AgilentRun

            return AgilentRun(folder, options)
        from tims2parquet.readers.bruker.run import BrukerRun

        return BrukerRun(folder, kind, options)


def origin_of(run_row: dict[str, Any], native_id: str) -> Origin:
    """The PSI-MS terms for where a spectrum came from. An unknown vendor gets general ones."""
    describe = _ORIGINS.get(run_row["vendor"])
    return describe(run_row, native_id) if describe else Origin()


def vendor_terms() -> dict[str, str]:
    """The accession of every term that a reader can give, by its published name."""
    return agilent_terms.TERMS | bruker_terms.TERMS
