"""Rows as a readable table, CSV, JSON or Parquet."""

import csv
import io
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from rich.cells import cell_len

from tims2parquet.cli.parameters import Format
from tims2parquet.cli.terminal import one_line, plain
from tims2parquet.errors import UsageError
from tims2parquet.export.saving import replacing
from tims2parquet.sql.views import literal

TABLE_ROWS = 1_000

# A spreadsheet runs a cell that starts like this, unless it is a lone sign or a number.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_HARMLESS = r"[+\-]+|[+\-]?(\d+\.?\d*|\.\d+)([eE][+\-]?\d+)?"


def chosen_format(given: Format | None, output: Path | None, default: Format) -> Format:
    if given is Format.PARQUET and output is None:
        raise UsageError("Parquet needs a file. Add -o FILE.parquet.")
    if given or output is None:
        return given or default
    suffix = output.suffix.lower().removeprefix(".")
    if suffix not in list(Format):
        raise UsageError(
            f"The name {output} does not tell a format. End it with .csv, .tsv, .json or "
            ".parquet, or give --format."
        )
    return Format(suffix)


def write_rows(rows: pa.RecordBatchReader, form: Format, output: Path | None = None) -> None:
    if output is not None:
        with replacing(output) as path, path.open("wb") as file:
            _write(rows, form, file, whole=True)
    elif sys.stdout.isatty():
        for piece in _pieces(rows, form, whole=False):
            sys.stdout.write(plain(piece.decode()))
    else:
        sys.stdout.flush()
        _write(rows, form, sys.stdout.buffer, whole=False)
    sys.stdout.flush()


def _write(rows: pa.RecordBatchReader, form: Format, file: BinaryIO, whole: bool) -> None:
    if form is not Format.PARQUET:
        file.writelines(_pieces(rows, form, whole))
        return
    with pq.ParquetWriter(file, rows.schema, compression="zstd") as writer:
        for batch in rows:
            writer.write(batch)


def _pieces(rows: pa.RecordBatchReader, form: Format, whole: bool) -> Iterator[bytes]:
    with duckdb.connect() as connection:
        if form is Format.JSON:
            yield from _json(connection, rows)
        elif form is Format.TABLE:
            yield _table(connection, rows, sys.maxsize if whole else TABLE_ROWS).encode()
        else:
            yield from _separated(connection, rows, "\t" if form is Format.TSV else ",")


def _project(
    connection: duckdb.DuckDBPyConnection, batch: pa.RecordBatch, expressions: list[str]
) -> pa.Table:
    """DuckDB spells out every type. Columns go by position, since names can repeat."""
    numbered = batch.rename_columns([f"c{k}" for k in range(batch.num_columns)])
    return pa.table(connection.from_arrow(numbered).project(", ".join(expressions)))


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _as_text(expression: str) -> str:
    is_formula = (
        f"regexp_matches({expression}, {literal(_FORMULA)}) "
        f"AND NOT regexp_full_match({expression}, {literal(_HARMLESS)})"
    )
    return f"CASE WHEN {is_formula} THEN '''' || {expression} ELSE {expression} END"


def _separated(
    connection: duckdb.DuckDBPyConnection, rows: pa.RecordBatchReader, separator: str
) -> Iterator[bytes]:
    names = pa.record_batch({"name": rows.schema.names})
    header = io.StringIO()
    titles = _project(connection, names, [_as_text("c0")])[0].to_pylist()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(titles)
    # Held back until the first rows have come, so that a failing query prints nothing.
    pending = header.getvalue().encode()
    cells = [
        f"c{k}" if _is_number(kind) else _as_text(f"c{k}::VARCHAR")
        for k, kind in enumerate(rows.schema.types)
    ]
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator)
    for batch in rows:
        sink = io.BytesIO()
        pyarrow.csv.write_csv(_project(connection, batch, cells), sink, options)
        yield pending + sink.getvalue()
        pending = b""
    yield pending


def _json(connection: duckdb.DuckDBPyConnection, rows: pa.RecordBatchReader) -> Iterator[bytes]:
    # JSON has no NaN and no infinity.
    pairs = ", ".join(
        f"{literal(field.name)}, "
        + (
            f"CASE WHEN isfinite(c{k}) THEN c{k} END"
            if pa.types.is_floating(field.type)
            else f"c{k}"
        )
        for k, field in enumerate(rows.schema)
    )
    opening = "[\n"
    for batch in filter(len, rows):
        objects = _project(connection, batch, [f"json_object({pairs})::VARCHAR"])[0].to_pylist()
        yield (opening + ",\n".join(objects)).encode()
        opening = ",\n"
    yield b"[]\n" if opening == "[\n" else b"\n]\n"


def _table(connection: duckdb.DuckDBPyConnection, rows: pa.RecordBatchReader, most: int) -> str:
    casts = [f"c{k}::VARCHAR AS c{k}" for k in range(len(rows.schema))]
    lines = [[one_line(name) for name in rows.schema.names]]
    for batch in rows:
        for row in _project(connection, batch[: most + 1], casts).to_pylist():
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
    sides = [_is_number(kind) for kind in rows.schema.types]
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
