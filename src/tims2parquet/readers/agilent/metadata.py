"""Everything else in a run, as the long tables `metadata`, `properties` and `segments`."""

from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np
import pyarrow as pa

from tims2parquet.core import schema
from tims2parquet.core.arrays import scalar
from tims2parquet.readers.agilent.channels import IONS_FILE, MASSES_FILE
from tims2parquet.readers.agilent.flight_times import DEFAULTS_FILE
from tims2parquet.readers.agilent.folder import Folder, number_of
from tims2parquet.readers.agilent.header import (
    CONTENTS_FILE,
    DEVICES_FILE,
    SAMPLE_FILE,
    sample_fields,
)
from tims2parquet.readers.agilent.mobility import METHODS_FILE
from tims2parquet.readers.agilent.plan import Plan
from tims2parquet.readers.agilent.records import BLOCK_ELEMENT

#: Every frame is in this group, which holds the fields that never change.
PROPERTY_GROUP = 1

_SEGMENTS_FILE = "MSTS.xml"
_DOCUMENTS = (
    CONTENTS_FILE,
    DEVICES_FILE,
    _SEGMENTS_FILE,
    DEFAULTS_FILE,
    METHODS_FILE,
    MASSES_FILE,
    IONS_FILE,
)
# These fields only locate data in the source.
_POINTER_ENDINGS = ("Offset", "ByteCount", "NumOfActualsPerScan")


def read_documents(folder: Folder) -> dict[str, Element]:
    return {name: folder.xml(name) for name in _DOCUMENTS}


def stated_scan_count(folder: Folder) -> float:
    segments = folder.xml(_SEGMENTS_FILE).iter("TimeSegment")
    return sum(number_of(segment, "NumOfScans") for segment in segments)


def metadata_parts(folder: Folder, documents: dict[str, Element]) -> Iterator[pa.Table]:
    sections = {name: list(_entries(document, None)) for name, document in documents.items()}
    sections[SAMPLE_FILE] = [(None, name, value) for name, value in sample_fields(folder)]
    for name, entries in sections.items():
        if entries:
            items, keys, values = map(list, zip(*entries, strict=True))
            section = pa.repeat(scalar(name.removesuffix(".xml")), len(keys))
            columns = {"section": section, "item": items, "key": keys, "value": values}
            yield schema.build_table(schema.METADATA, columns)


def _entries(element: Element, item: str | None) -> Iterator[tuple[str | None, str, str | None]]:
    """Each value's item, key and text. An item is a path such as `Device[2]`."""
    for name, value in element.attrib.items():
        if not name.startswith("{"):
            yield item, name, value
    seen = Counter[str]()
    for child in element:
        seen[child.tag] += 1
        place, text = item, (child.text or "").strip() or None
        if len(child) or child.attrib:
            place = f"{item + '/' if item else ''}{child.tag}[{seen[child.tag]}]"
            yield from _entries(child, place)
        if text or place == item:
            yield place, child.tag, text


def property_parts(plan: Plan) -> Iterator[pa.Table]:
    records = plan.records
    for name in records.columns:
        is_plumbing = name.startswith(BLOCK_ELEMENT) or name.endswith(_POINTER_ENDINGS)
        if is_plumbing or name in plan.mapped_fields or not records.count:
            continue
        values = records.reals(name)
        is_known = ~np.isnan(values)
        if (values == values[0]).all():
            columns = {"property_group": np.array([PROPERTY_GROUP]), "value": values[:1]}
        else:
            columns = {"frame": plan.frames["frame"][is_known], "value": values[is_known]}
        if count := len(columns["value"]):
            yield schema.build_table(
                schema.PROPERTIES, columns | {"name": pa.repeat(scalar(name), count)}
            )


def segments(plan: Plan) -> pa.Table:
    """From the frames themselves, since the times in MSTS.xml can be far off."""
    ids, times = plan.frames["frame"], plan.frames["rt"]
    numbers, firsts = np.unique(plan.segments, return_index=True)
    lasts = len(ids) - 1 - np.unique(plan.segments[::-1], return_index=True)[1]
    columns = {
        "segment": numbers,
        "first_frame": ids[firsts],
        "last_frame": ids[lasts],
        "rt_lower": times[firsts],
        "rt_upper": times[lasts],
    }
    return schema.build_table(schema.SEGMENTS, columns)
