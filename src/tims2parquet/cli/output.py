"""Where a command's rows go: to a file, to a pipe, or to the terminal as a readable table."""

import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
from rich.cells import cell_len

from tims2parquet.cli.terminal import one_line, plain, report
from tims2parquet.core.formats import Format
from tims2parquet.errors import UsageError
from tims2parquet.export.saving import replacing
from tims2parquet.export.tables import TableWriter, is_number, project

TABLE_ROWS = 1_000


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
                    file.write(_table(rows, sys.maxsize - 1).encode())
                else:
                    writer.write(rows, file)
        elif self.form is Format.TABLE:
            sys.stdout.write(_table(rows, TABLE_ROWS))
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


def _table(rows: pa.RecordBatchReader, most: int) -> str:
    connection = duckdb.connect()
    casts = [f"c{k}::VARCHAR AS c{k}" for k in range(len(rows.schema))]
    lines = [[one_line(name) for name in rows.schema.names]]
    for batch in rows:
        for row in project(connection, batch[: most + 1], casts).to_pylist():
            lines.append(["NULL" if cell is None else one_line(cell) for cell in row.values()])
        if len(lines) > most + 1:
            break
    footer = f"({len(lines) - 1:,} row{'s' * (len(lines) != 2)})"
    if len(lines) > most + 1:
        lines = lines[: most + 1]
        footer = f"(the first {most:,} rows; --format csv or -o FILE gives them all)"
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    if sys.stdout.isatty() and sum(widths) + 2 * len(widths) > shutil.get_terminal_size().columns:
        return "\n".join([*_as_records(lines), footer, ""])
    lines.insert(1, ["-" * width for width in widths])
    sides = [is_number(kind) for kind in rows.schema.types]
    aligned = ("  ".join(map(_padded, line, widths, sides)).rstrip() for line in lines)
    return "\n".join([*aligned, footer, ""])


def _padded(cell: str, width: int, to_the_right: bool) -> str:
    padding = " " * (width - cell_len(cell))
    return padding + cell if to_the_right else cell + padding


def _as_records(lines: list[list[str]]) -> Iterator[str]:
    """Rows too wide for the terminal, a value to a line."""
    names, *rows = lines
    width = max(map(cell_len, names))
    for row in rows:
        yield from (
            f"{_padded(n, width, False)}  {cell}" for n, cell in zip(names, row, strict=True)
        )
        yield ""
