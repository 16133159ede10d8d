"""The formats in which rows and spectra can be written."""

from enum import StrEnum
from pathlib import Path

from tims2parquet.errors import UsageError


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    TSV = "tsv"
    JSON = "json"
    PARQUET = "parquet"
    XLSX = "xlsx"


class SpectrumFormat(StrEnum):
    """The formats of `export`, by how a file's name ends."""

    MGF = "mgf"
    MSP = "msp"
    MZML = "mzML"
    MZML_GZ = "mzML.gz"
    IMZML = "imzML"
    PARQUET = "parquet"

    @classmethod
    def of(cls, path: Path) -> "SpectrumFormat":
        for form in cls:
            if path.name.lower().endswith(f".{form.lower()}"):
                return form
        endings = ", ".join(f".{form}" for form in cls)
        raise UsageError(f"The name {path} does not tell a format. End it with one of: {endings}.")

    @property
    def holds_one_run(self) -> bool:
        return "mzML" in self
