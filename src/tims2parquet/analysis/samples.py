"""Sample annotations, from a sheet or an SDRF file, as the `samples` view."""

import re
import warnings
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tims2parquet.analysis.sheets import (
    SheetWarning,
    heading_key,
    is_missing,
    matches,
    read_sheet,
    run_spellings,
    some_of,
)
from tims2parquet.core.arrays import is_number
from tims2parquet.errors import QueryError
from tims2parquet.sql.constants import identifier, literal
from tims2parquet.sql.views import view
from tims2parquet.store.snapshots import Snapshot

_SDRF_KEY = "commentdatafile"
# In the order of preference.
_RUN_KEYS = ("run", _SDRF_KEY, "runname", "datafile", "rawfile", "filename", "file")
_ARCHIVE = re.compile(r"(\.(zip|tar|gz|tgz|7z|rar))+$", re.I)
# A leading zero or many digits mark an identifier, which must keep its spelling.
_IDENTIFIER = r"^(0\d+|\d{16,}|\+\d+|\d+[eE]\d+)$"


class Samples:
    def __init__(self, source: Any) -> None:
        needed = "a `run` column (in SDRF, `comment[data file]`)"
        self._sheet = read_sheet(source, lambda heading: heading_key(heading) in _RUN_KEYS, needed)
        self._last_view: tuple[object, str] | None = None
        self._keys = [heading_key(heading) for heading in self._sheet.header]
        self._run_column = next(self._keys.index(key) for key in _RUN_KEYS if key in self._keys)
        self._cells = [self._sheet.text(k).to_pylist() for k in range(len(self._keys))]

    def matched(self, runs: Collection[str]) -> list[tuple[str | None, int]]:
        """The run that each row names, if any, and the row's place. Repeated rows count once."""
        spellings = run_spellings(runs)
        result: list[tuple[str | None, int]] = []
        earlier: dict[str, list[list[str]]] = {}
        for place, cells in enumerate(map(list, zip(*self._cells, strict=True))):
            typed = cells[self._run_column]
            name = _ARCHIVE.sub("", re.split(r"[/\\]", typed.rstrip("/\\"))[-1])
            run = spellings.get(typed) or spellings.get(name) or spellings.get(name.casefold())
            values = cells[: self._run_column] + cells[self._run_column + 1 :]
            others = earlier.setdefault(run, []) if run else []
            if values in others:
                continue
            # SDRF has a row for each label of a multiplexed run.
            if others and _SDRF_KEY not in self._keys:
                raise self._sheet.error(
                    place, f"{run} is listed again, with other values. Keep one row for each run."
                )
            others.append(values)
            result.append((run, place))
        return result

    def warn_of_mismatches(self, shown: Sequence[str], all_runs: Collection[str]) -> None:
        matched, sheet = self.matched(all_runs), self._sheet
        unknown = [
            self._cells[self._run_column][place] or f"(line {sheet.lines[place]}, no name)"
            for run, place in matched
            if run is None
        ]
        unlisted = sorted({*shown} - {run for run, _ in matched})
        for names, what in (
            (unknown, "names runs that are not in the dataset"),
            (unlisted, "has no row for these runs, so `samples` lacks them"),
        ):
            if names:
                warnings.warn(
                    f"{sheet.source} {what}: {some_of(names)}", SheetWarning, stacklevel=4
                )

    def view(self, snapshot: Snapshot) -> str:
        """The view holds its values itself, so that it can be written out with the others."""
        names, last = (frozenset(snapshot.runs), snapshot.all_names), self._last_view
        if last is None or last[0] != names:
            self._last_view = last = names, self._statement(*names)
        return last[1]

    def _statement(self, shown: Collection[str], all_runs: Collection[str]) -> str:
        rows = sorted((run, place) for run, place in self.matched(all_runs) if run and run in shown)
        columns = {"run": f"[{', '.join(literal(run) for run, _ in rows)}]::VARCHAR[]"}
        for k, heading in enumerate(self._sheet.header):
            if k == self._run_column or not (heading or any(self._cells[k])):
                continue
            name = base = " ".join(heading.lower().split()) or f"column{k + 1}"
            repeat = 1
            while name in columns:
                repeat += 1
                name = f"{base}_{repeat}"
            kind, values = self._typed(name, k)
            columns[name] = f"[{', '.join(values[place] for _, place in rows)}]::{kind}[]"
        selected = (f"unnest({values}) AS {identifier(name)}" for name, values in columns.items())
        return view("samples", "SELECT " + ",\n       ".join(selected))

    def _typed(self, name: str, column: int) -> tuple[str, list[str]]:
        """A column's SQL type and values. In a column of text, NA may be a real value."""
        sheet, texts = self._sheet, self._cells[column]
        if sheet.separator is None:
            stored = sheet.columns[column]
            kind = _sql_type(stored.type)
            texts = stored.to_pylist() if pa.types.is_string(stored.type) else texts
            is_null = stored.is_null(nan_is_null=True).to_pylist()
            return kind, [
                "NULL" if null else literal(text) for text, null in zip(texts, is_null, strict=True)
            ]
        cells = sheet.text(column)
        values, has_value = sheet.numbers_in(cells), ~is_missing(cells)
        is_unclear = has_value & np.isnan(values)
        if 0 < 2 * is_unclear.sum() < has_value.sum():
            warnings.warn(
                f"{sheet.source}: the column {name} is kept as text, since "
                f"{texts[is_unclear.argmax()]!r} is not clearly a number. Write numbers like "
                f"1234.5.",
                SheetWarning,
                stacklevel=2,
            )
        if not has_value.any() or is_unclear.any() or matches(cells, _IDENTIFIER).any():
            return "VARCHAR", [literal(text) if text else "NULL" for text in texts]
        is_whole = matches(cells, r"^-?\d+$")[has_value].all()
        spelled = [
            "NULL" if np.isnan(value) else f"'{value!r}'::DOUBLE" for value in values.tolist()
        ]
        return "BIGINT" if is_whole else "DOUBLE", spelled


def _sql_type(kind: pa.DataType) -> str:
    if pa.types.is_timestamp(kind):
        return "TIMESTAMPTZ" if kind.tz else "TIMESTAMP"
    tests = {"BOOLEAN": pa.types.is_boolean, "BIGINT": pa.types.is_integer, "DOUBLE": is_number}
    tests |= {"DATE": pa.types.is_date, "TIME": pa.types.is_time}
    return next((name for name, fits in tests.items() if fits(kind)), "VARCHAR")


def annotated(rows: pa.RecordBatchReader, samples: pa.Table) -> pa.RecordBatchReader:
    """`rows` in their order, each followed by the annotations of its run."""
    runs = samples["run"].combine_chunks()
    if len(runs.unique()) < len(runs):
        raise QueryError(
            "The sample sheet has several rows for one run, so its values cannot follow that "
            "run's rows. Keep one row for each run, or join the samples table in SQL."
        )
    notes = samples.drop_columns("run")
    names = [f"sample_{name}" if name in rows.schema.names else name for name in notes.column_names]
    columns = pa.schema([*rows.schema, *zip(names, notes.schema.types, strict=True)])

    def extended(batch: pa.RecordBatch) -> list[pa.RecordBatch]:
        own = notes.take(pc.index_in(batch["run"], value_set=runs))
        return pa.table([*batch.columns, *own.columns], schema=columns).to_batches()

    return pa.RecordBatchReader.from_batches(columns, chain.from_iterable(map(extended, rows)))
