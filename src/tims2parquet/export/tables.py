"""Rows as CSV, TSV, JSON, Parquet or a workbook."""

import csv
import io
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from tims2parquet.core import spreadsheets
from tims2parquet.core.arrays import arrow, gathered, is_number
from tims2parquet.core.formats import Format
from tims2parquet.core.leftovers import scratch_folder
from tims2parquet.sql.constants import literal

_LEAST_ROWS, _LEAST_BYTES = 2**10, 2**20


class TableWriter:
    """Writes rows in one format. Afterwards, `guarded` has counted the cells that got the guard."""

    def __init__(self, form: Format, verbatim: bool = False) -> None:
        self._form, self._verbatim = form, verbatim
        self.guarded = 0

    def write(self, rows: pa.RecordBatchReader, file: BinaryIO) -> None:
        if self._form is Format.PARQUET:
            _parquet(rows, file)
        elif self._form is Format.XLSX:
            from tims2parquet.export.workbooks import write_workbook

            write_workbook(file, rows.schema.names, _cells(rows))
        else:
            file.writelines(self.pieces(rows))

    def pieces(self, rows: pa.RecordBatchReader) -> Iterator[bytes]:
        """A format of text, piece by piece."""
        with _connect() as connection:
            if self._form is Format.JSON:
                yield from _json(connection, rows)
            else:
                yield from self._separated(connection, rows)

    def _separated(
        self, connection: duckdb.DuckDBPyConnection, rows: pa.RecordBatchReader
    ) -> Iterator[bytes]:
        separator, header = "\t" if self._form is Format.TSV else ",", io.StringIO()
        titles = self._guard(arrow(rows.schema.names)).to_pylist()
        csv.writer(header, delimiter=separator, lineterminator="\n").writerow(titles)
        # Held back until the first rows have come, so that a failing query prints nothing.
        pending = header.getvalue().encode()
        kinds = rows.schema.types
        cells = [f"c{k}" if is_number(kind) else f"c{k}::VARCHAR" for k, kind in enumerate(kinds)]
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator)
        for batch in _batches(rows):
            sink, table = io.BytesIO(), project(connection, batch, cells)
            columns = [c if is_number(c.type) else self._guard(c) for c in table.columns]
            pyarrow.csv.write_csv(pa.table(columns, table.column_names), sink, options)
            yield pending + sink.getvalue()
            pending = b""
        yield pending

    def _guard(self, texts: Any) -> Any:
        if self._verbatim:
            return texts
        is_formula = pc.match_substring_regex(texts, spreadsheets.FORMULA)
        if not pc.any(is_formula).as_py():
            return texts
        is_harmless = pc.match_substring_regex(texts, f"^({spreadsheets.HARMLESS})$")
        needs_guard = pc.and_not(is_formula, is_harmless)
        self.guarded += pc.sum(needs_guard).as_py()
        return pc.if_else(needs_guard, pc.binary_replace_slice(texts, 0, 0, "'"), texts)


def _batches(rows: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """Thousands of runs may give a row each, and every batch costs a query or a row group."""
    for table in gathered(rows, _LEAST_ROWS, _LEAST_BYTES):
        yield from table.combine_chunks().to_batches()


def _parquet(rows: pa.RecordBatchReader, file: BinaryIO) -> None:
    try:
        pq.ParquetWriter(pa.MockOutputStream(), rows.schema).close()
    except pa.ArrowNotImplementedError:
        # pyarrow cannot write intervals and unions. DuckDB can, but only to a path.
        with TemporaryDirectory(dir=scratch_folder()) as folder, _connect() as connection:
            path = Path(folder, "rows.parquet")
            connection.from_arrow(rows).write_parquet(str(path), compression="zstd")
            with path.open("rb") as written:
                shutil.copyfileobj(written, file)
        return
    with pq.ParquetWriter(file, rows.schema, compression="zstd") as writer:
        for batch in _batches(rows):
            writer.write(batch)


def _cells(rows: pa.RecordBatchReader) -> Iterator[tuple[Any, ...]]:
    """Each row's values, as text where a workbook has no cell of their type."""

    def has_cell_type(kind: pa.DataType) -> bool:
        is_local_time = pa.types.is_timestamp(kind) and kind.tz is None and kind.unit != "ns"
        return (
            is_number(kind) or pa.types.is_boolean(kind) or pa.types.is_date(kind) or is_local_time
        )

    kinds = enumerate(rows.schema.types)
    cells = [f"c{k}" if has_cell_type(kind) else f"c{k}::VARCHAR" for k, kind in kinds]
    with _connect() as connection:
        for batch in _batches(rows):
            columns = project(connection, batch, cells).columns
            yield from zip(*(column.to_pylist() for column in columns), strict=True)


def project(
    connection: duckdb.DuckDBPyConnection, batch: pa.RecordBatch | pa.Table, expressions: list[str]
) -> pa.Table:
    """DuckDB spells out every type. Columns go by position, since names can repeat."""
    numbered = batch.rename_columns([f"c{k}" for k in range(batch.num_columns)])
    relation = connection.from_arrow(numbered).project(", ".join(expressions))
    return pa.RecordBatchReader.from_stream(relation).read_all()


def as_text(column: pa.ChunkedArray) -> list[str | None]:
    """Values of any type, as DuckDB spells them."""
    with _connect() as connection:
        return project(connection, pa.table([column], ["c0"]), ["c0::VARCHAR"])[0].to_pylist()


def _connect() -> duckdb.DuckDBPyConnection:
    """For one batch at a time, which is too little to share out."""
    return duckdb.connect(config={"threads": 1})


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
    for batch in _batches(rows):
        objects = project(connection, batch, [f"json_object({pairs})::VARCHAR"])[0].to_pylist()
        yield (opening + ",\n".join(objects)).encode()
        opening = ",\n"
    yield b"[]\n" if opening == "[\n" else b"\n]\n"
