"""Everything else in the database, as the long tables `metadata`, `properties` and `segments`."""

import sqlite3
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from tims2parquet.core import schema
from tims2parquet.core.arrays import arrow, positions_in
from tims2parquet.readers.bruker.database import Database, Numbers, quoted, take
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
    with database.connect() as connection:
        for table, owner, ours in (
            ("GroupProperties", "PropertyGroup", "property_group"),
            ("FrameProperties", "Frame", "frame"),
        ):
            if database.columns(table):
                query = f"SELECT {owner} AS owner, Property AS id, Value AS value FROM {table}"
                yield from _properties(connection, query, ours, names)
        for table, owner in (("Frames", "Id"), ("MaldiFrameInfo", "Frame")):
            for column in sorted(set(database.columns(table)) - MAPPED_COLUMNS[table]):
                query = f"SELECT {owner} AS owner, 0 AS id, {quoted(column)} AS value FROM {table}"
                yield from _properties(connection, query, "frame", {0: f"{table}.{column}"})


def _properties(
    connection: sqlite3.Connection, query: str, owner: str, names: dict[Any, str]
) -> Iterator[pa.Table]:
    def part(owners: Any, ids: Any, **values: Any) -> pa.Table:
        used, positions = np.unique(ids, return_inverse=True)
        labels = [names.get(key, f"property_{key:.0f}") for key in used.tolist()]
        columns = {owner: np.asarray(owners), "name": arrow(labels).take(arrow(positions))}
        return schema.build_table(schema.PROPERTIES, columns | values)

    select = f"SELECT owner + 0, id + 0, value FROM ({query}) WHERE owner + id NOT NULL AND "
    # A long run has ten million numbers, which go straight into an array and never into lists.
    # SQLite sorts every number before any text or blob.
    flat = chain.from_iterable(connection.execute(select + "value < ''"))
    while len(numbers := np.fromiter(islice(flat, 3 * _PART_ROWS), np.float64)):
        yield part(numbers[0::3], numbers[1::3], value=numbers[2::3])
    cursor = connection.execute(select + "value >= ''")
    while rows := cursor.fetchmany(_PART_ROWS):
        owners, ids, values = zip(*rows, strict=True)
        texts = [value if isinstance(value, str) else None for value in values]
        blobs = [value if isinstance(value, bytes) else None for value in values]
        yield part(owners, ids, text=texts, bytes=blobs)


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
