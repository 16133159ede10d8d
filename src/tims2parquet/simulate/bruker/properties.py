"""Instrument properties: some set for a whole segment, some recorded with every frame."""

import sqlite3
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tims2parquet.simulate.bruker.plan import Plan
from tims2parquet.simulate.bruker.sqlite import ANY, INTEGER, TEXT, write_rows

# The values of `PropertyDefinitions.Type`.
INTEGER_TYPE, REAL_TYPE, TEXT_TYPE, INTEGER_LIST_TYPE, REAL_LIST_TYPE = 0, 1, 2, 10, 11


class _Property(NamedTuple):
    name: str
    type: int
    unit: str
    value: Callable[[np.void], Any]
    """Its value in a frame. A group takes that of its first frame."""


def _constant(name: str, kind: int, unit: str, value: Any) -> _Property:
    return _Property(name, kind, unit, lambda _: value)


# Frames record this one too, so that a frame's value must take precedence over its group's.
_OVERRIDDEN = _Property("Simulated_FrameType", INTEGER_TYPE, "", lambda f: int(f["msms_type"]))
_GROUP_PROPERTIES = [
    _Property("Simulated_Segment", INTEGER_TYPE, "", lambda f: int(f["segment"])),
    _constant("Simulated_CapillaryVoltage", REAL_TYPE, "V", 1450.0),
    _Property("Simulated_Polarity", TEXT_TYPE, "", lambda f: str(f["polarity"])),
    _constant("Simulated_RampSteps", INTEGER_LIST_TYPE, "", struct.pack("<3i", 1, 2, 3)),
    _OVERRIDDEN,
]
_FRAME_PROPERTIES = [
    _Property("TOF_DeviceTempCurrentValue1", REAL_TYPE, "°C", lambda f: float(f["t1"])),
    _OVERRIDDEN,
    _Property("Simulated_State", TEXT_TYPE, "", lambda f: "MS/MS" if f["msms_type"] else "MS"),
    _Property(
        "Simulated_Temperatures",
        REAL_LIST_TYPE,
        "°C",
        lambda f: struct.pack("<2d", f["t1"], f["t2"]),
    ),
    _Property("TOF_DeviceTempCurrentValue2", REAL_TYPE, "°C", lambda f: float(f["t2"])),
    _Property("Vacuum_CurrentFunnel_Averaged", REAL_TYPE, "mbar", lambda f: float(f["pressure"])),
]
_NEVER_SET = _constant("Simulated_Unset", REAL_TYPE, "", None)


def write_properties(database: sqlite3.Connection, plan: Plan) -> None:
    count = plan.settings.frame_properties
    # As on a real instrument, most of a long list never changes.
    per_frame = _FRAME_PROPERTIES[:count] + [
        _constant(f"Simulated_Setting{k}", REAL_TYPE, "V", k / 4)
        if k % 2
        else _constant(f"Simulated_Setting{k}", INTEGER_TYPE, "", k)
        for k in range(len(_FRAME_PROPERTIES), count)
    ]
    defined = dict.fromkeys([*_GROUP_PROPERTIES, _NEVER_SET, *per_frame])
    ids = {item: number for number, item in enumerate(defined, 1)}
    labels = ["GroupName", "Name", "ValueText", "Format", "Dimension"]
    write_rows(
        database,
        "PropertyDefinitions",
        {"Id": INTEGER, "PermanentName": TEXT, "Type": INTEGER}
        | {f"Display{label}": TEXT for label in labels}
        | {"Description": TEXT},
        [
            (number, p.name, p.type, "Simulated", p.name.partition("_")[2], "", "", p.unit, "")
            for p, number in ids.items()
        ],
    )

    frames = plan.schedule.frames
    firsts = frames[[segment.rows.start for segment in plan.schedule.segments]]
    write_rows(database, "PropertyGroups", {"Id": INTEGER}, firsts[["segment"]].tolist())
    for table, owner, field, owners, properties in (
        ("GroupProperties", "PropertyGroup", "segment", firsts, _GROUP_PROPERTIES),
        ("FrameProperties", "Frame", "id", frames, per_frame),
    ):
        getters = sorted((ids[item], item.value) for item in properties)
        rows = (
            (owner_id, number, value(frame))
            for owner_id, frame in zip(owners[field].tolist(), owners, strict=True)
            for number, value in getters
        )
        types = {owner: INTEGER, "Property": INTEGER, "Value": ANY}
        write_rows(database, table, types, rows, key_columns=2)
    database.execute(
        """
        CREATE VIEW Properties (Frame, Property, Value) AS
        SELECT Frames.Id, defined.Id, ifnull(
            (SELECT Value FROM FrameProperties
             WHERE Frame = Frames.Id AND Property = defined.Id),
            (SELECT Value FROM GroupProperties
             WHERE PropertyGroup = Frames.PropertyGroup AND Property = defined.Id))
        FROM Frames, PropertyDefinitions AS defined
        """
    )
