"""Where a command's rows go: to a file, to a pipe, or to the terminal as a readable table."""

import math
import sys
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from tims2parquet.cli.reading_tables import TABLE_ROWS, print_table, table_text
from tims2parquet.cli.terminal import plain, report
from tims2parquet.core.formats import Format
from tims2parquet.errors import UsageError
from tims2parquet.export.saving import replacing
from tims2parquet.export.tables import TableWriter


@dataclass(frozen=True)
class Output:
    form: Format
    file: Path | None = None
    verbatim: bool = False

    @classmethod
    def chosen(
        cls, form: Format | None, file: Path | None, verbatim: bool, default: Format
    ) -> "Output":
        """From the options that the user gave."""
        if form in (Format.PARQUET, Format.XLSX) and file is None:
            raise UsageError(f"--format {form} needs a file. Add -o FILE.{form}.")
        if form is None and file is not None:
            if (suffix := file.suffix.lower().removeprefix(".")) not in list(Format):
                raise UsageError(
                    f"The name {file} does not tell a format. End it with .csv, .tsv, .json, "
                    ".parquet or .xlsx, or give --format."
                )
            form = Format(suffix)
        return cls(form or default, file, verbatim)

    @property
    def most_rows(self) -> int | None:
        """How many rows are needed, if not all. One beyond those shown tells of more."""
        return TABLE_ROWS + 1 if self.form is Format.TABLE and self.file is None else None

    def write(self, rows: pa.RecordBatchReader) -> None:
        writer = TableWriter(self.form, self.verbatim)
        if self.file is not None:
            with replacing(self.file) as path, path.open("wb") as file:
                if self.form is Format.TABLE:
                    file.write(table_text(rows, sys.maxsize - 1, math.inf, rounds=False).encode())
                else:
                    writer.write(rows, file)
        elif self.form is Format.TABLE:
            print_table(rows)
        elif sys.stdout.isatty():
            sys.stdout.writelines(plain(piece.decode()) for piece in writer.pieces(rows))
        else:
            sys.stdout.flush()
            writer.write(rows, sys.stdout.buffer)
        sys.stdout.flush()
        if count := writer.guarded:
            report(
                "Note",
                f"{count:,} value{'s' * (count != 1)} got a leading ' so that no spreadsheet runs "
                "them as formulas. --verbatim leaves it out, and -o FILE.xlsx needs none.",
            )
