"""Everything else in the database, as the long tables `metadata`, `properties` and `segments`."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from tims2parquet.core import schema
from tims2parquet.core.arrays import arrow, positions_in
from tims2parquet.readers.bruker.database import (
    BYTES,
    NUMBER,
    TEXT,
    Database,
    Numbers,
    quoted,
    take,
)
from tims2parquet.readers.bruker.frames import MAPPED_COLUMNS

_PART_ROWS = 2**16

# Other tables of the dataset hold these whole.
_MAPPED_TABLES = {
    *map(str.lower, MAPPED_COLUMNS),
    "diaframemsmsinfo",
    "diaframemsmswindowgroups",
    "diaframemsmswindows",
    "framemsmsinfo",
    "frameproperties",
    "groupproperties",
    "pasefframemsmsinfo",
    "precursors",
    "prmframemsmsinfo",
    "propertygroups",
    "segments",
}
# Tables that already are lists of keys and values: the columns of the item, key and value.
_KEYED_TABLES = {
    "globalmetadata": ["", "Key", "Value"],
    "calibrationinfo": ["KeyPolarity", "KeyName", "Value"],
}


def metadata_parts(database: Database) -> Iterator[pa.Table]:
    for table in database.tables:
        if table.lower() in _MAPPED_TABLES:
            continue
        entries = _entries(database, table)
        while part := list(islice(entries, _PART_ROWS)):
            items, keys, values = ([*map(_as_text, column)] for column in zip(*part, strict=True))
            columns = {"item": items, "key": [key or "" for key in keys], "value": values}
            yield schema.build_table(schema.METADATA, columns | {"section": [table] * len(part)})


def _entries(database: Database, table: str) -> Iterator[tuple[Any, ...]]:
    if table.lower() in _KEYED_TABLES:
        yield from database.rows(table, _KEYED_TABLES[table.lower()])
        return
    names = database.columns(table)
    has_id = names[0].lower() == "id"
    for number, row in enumerate(database.rows(table, names), 1):
        for name, value in list(zip(names, row, strict=True))[has_id:]:
            yield row[0] if has_id else number, name, value


def _as_text(value: object) -> str | None:
    if value is None:
        return None
    return value.hex() if isinstance(value, bytes) else str(value)


def property_parts(database: Database) -> Iterator[pa.Table]:
    defined = database.rows("PropertyDefinitions", ["Id", "PermanentName"])
    names = {key: str(name) for key, name in defined}
    for table, owner, ours in (
        ("GroupProperties", "PropertyGroup", "property_group"),
        ("FrameProperties", "Frame", "frame"),
    ):
        if database.columns(table):
            yield from _properties(database, table, (owner, "Property", "Value"), ours, names)
    for table, owner in (("Frames", "Id"), ("MaldiFrameInfo", "Frame")):
        for column in sorted(set(database.columns(table)) - MAPPED_COLUMNS[table]):
            stored = (owner, "0", quoted(column))
            yield from _properties(database, table, stored, "frame", {0: f"{table}.{column}"})


def _properties(
    database: Database,
    table: str,
    stored: tuple[str, str, str],
    owner_column: str,
    names: dict[Any, str],
) -> Iterator[pa.Table]:
    """`stored` has SQL for the owner, the id and the value. A long run has ten million rows."""

    def part(batch: pa.RecordBatch, **values: pa.Array) -> pa.Table:
        ids = batch.column(1).dictionary_encode()
        labels = [names.get(key, f"property_{key:.0f}") for key in ids.dictionary.to_pylist()]
        named = arrow(labels, pa.string()).take(ids.indices)
        columns = {owner_column: batch.column(0), "name": named, **values}
        return schema.build_table(schema.PROPERTIES, columns)

    owner, key, value = stored
    keys, has_keys = [(f"{owner} + 0", NUMBER), (f"{key} + 0", NUMBER)], f"{owner} + {key} NOT NULL"
    # SQLite sorts every number before any text or blob.
    for batch in database.batches(table, [*keys, (value, NUMBER)], f"{value} < '' AND {has_keys}"):
        yield part(batch, value=batch.column(2))
    others = [
        (f"CASE typeof({value}) WHEN '{name}' THEN {value} END", kind)
        for name, kind in (("text", TEXT), ("blob", BYTES))
    ]
    for batch in database.batches(table, keys + others, f"{value} >= '' AND {has_keys}"):
        # Neither SQLite nor its driver checks that text is UTF-8.
        texts = batch.column(2).view(pa.binary()).dictionary_encode()
        decoded = [text.decode(errors="replace") for text in texts.dictionary.to_pylist()]
        text = arrow(decoded, pa.string()).take(texts.indices)
        yield part(batch, text=text, bytes=batch.column(3))


def segments(database: Database, frames: Numbers) -> pa.Table:
    stored = database.numbers("Segments", ["Id", "FirstFrame", "LastFrame", "IsCalibrationSegment"])
    columns = {
        "segment": np.nan_to_num(stored["Id"]),
        "first_frame": stored["FirstFrame"],
        "last_frame": stored["LastFrame"],
        "rt_lower": take(frames["Time"], positions_in(frames["Id"], stored["FirstFrame"])),
        "rt_upper": take(frames["Time"], positions_in(frames["Id"], stored["LastFrame"])),
        "is_calibration": stored["IsCalibrationSegment"],
    }
    return schema.build_table(schema.SEGMENTS, columns)
