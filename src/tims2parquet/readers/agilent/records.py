"""Files of fixed-size records, laid out by the XML schema that is stored beside them."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from tims2parquet.errors import CorruptDataError
from tims2parquet.readers.agilent.folder import Folder
from tims2parquet.readers.binary import BinaryFile

BLOCK_ELEMENT = "SpectrumParamValues"

#: Each field's number type by name, in the stored order. A nested field is `Outer.Inner`.
Layout = dict[str, np.dtype[Any]]

_NUMBER_TYPES = {
    "byte": "i1",
    "short": "<i2",
    "int": "<i4",
    "long": "<i8",
    "unsignedByte": "u1",
    "unsignedShort": "<u2",
    "unsignedInt": "<u4",
    "float": "<f4",
    "double": "<f8",
}
_MOST_FIELDS = 1024
_DEEPEST_TYPE = 8
_PIECE_BYTES = 4 * 2**20
# Far enough below the limit of int64 for the sum of two to fit.
_LARGEST_INTEGER = 2**61


def read_layout(folder: Folder, schema_name: str, record_type: str, blocks: int = 1) -> Layout:
    document = folder.required_xml(schema_name)
    types = {kind.get("name", ""): kind for kind in document.iter("complexType")}

    def expand(type_name: str, prefix: str, depth: int) -> Iterator[tuple[str, str]]:
        elements = _elements(types.get(type_name))
        if not elements or depth > _DEEPEST_TYPE:
            raise folder.damaged(schema_name, f"it does not define the type {type_name!r}")
        for element in elements:
            name, kind = element.get("name", ""), element.get("type", "").rpartition(":")[2]
            if kind in _NUMBER_TYPES:
                yield prefix + name, _NUMBER_TYPES[kind]
                continue
            for suffix in range(blocks) if name == BLOCK_ELEMENT else [""]:
                yield from expand(kind, f"{prefix}{name}{suffix}.", depth + 1)

    fields = list(islice(expand(record_type, "", 0), _MOST_FIELDS + 1))
    layout = {name: np.dtype(kind) for name, kind in fields}
    if not 0 < len(fields) <= _MOST_FIELDS or len(layout) != len(fields) or "" in layout:
        cause = f"a record must have up to {_MOST_FIELDS:,} fields, each with a name of its own"
        raise folder.damaged(schema_name, cause)
    return layout


def _elements(complex_type: Element | None) -> list[Element]:
    return [] if complex_type is None else complex_type.findall("*/element")


def record_type(layout: Layout) -> np.dtype[np.void]:
    return np.dtype(list(layout.items()))


class Records:
    """A file's records as columns. Any field may be absent, or of another width than usual."""

    def __init__(
        self,
        folder: Folder,
        file: BinaryFile,
        first: int,
        layout: Layout,
        wanted: Collection[str] | None = None,
    ) -> None:
        self._folder, self.file_name = folder, file.path.name
        kind = record_type(layout)
        if not 0 < first <= file.size:
            raise CorruptDataError(f"its records start at byte {first:,} of {file.size:,}")
        self.count, left_over = divmod(file.size - first, kind.itemsize)
        if left_over:
            message = f"the last record of {self.file_name} is cut off, so later scans are missing"
            folder.warn("index_ends_early", message)
        self.columns: dict[str, NDArray[Any]] = {
            name: np.empty(self.count, number_type)
            for name, number_type in layout.items()
            if wanted is None or name in wanted
        }
        step = _PIECE_BYTES // kind.itemsize
        for begin in range(0, self.count, step):
            size = min(step, self.count - begin) * kind.itemsize
            piece = np.frombuffer(file.read(first + begin * kind.itemsize, size), kind)
            for name, column in self.columns.items():
                column[begin : begin + step] = piece[name]

    def require(self, *names: str) -> None:
        for name in names:
            if name not in self.columns:
                raise self._folder.damaged(self.file_name, f"its schema has no field {name}")

    def reals(self, name: str) -> NDArray[np.float64]:
        """NaN where the field is absent or not finite."""
        if name not in self.columns:
            return np.full(self.count, np.nan)
        stored = self.columns[name]
        return np.where(np.isfinite(stored), stored, np.nan).astype(np.float64)

    def integers(self, name: str, absent: int = 0) -> NDArray[np.int64]:
        stored = self.columns.get(name)
        if stored is None or stored.dtype.kind == "f":
            stored = np.nan_to_num(self.reals(name), nan=absent)
        elif stored.dtype.itemsize < 8:
            return stored.astype(np.int64)
        return stored.clip(-_LARGEST_INTEGER, _LARGEST_INTEGER).astype(np.int64)

    def labels(self, name: str, absent: int = 0) -> NDArray[np.int32]:
        """Ids and codes, which the tables hold as int32."""
        limits = np.iinfo(np.int32)
        return self.integers(name, absent).clip(limits.min, limits.max).astype(np.int32)

    def unique_ids(self, name: str) -> NDArray[np.int32]:
        self.require(name)
        ids = self.labels(name)
        if not np.diff(np.sort(ids)).all():
            raise self._folder.damaged(self.file_name, f"two records have the same {name}")
        return ids

    def seconds(self, name: str) -> NDArray[np.float64]:
        """A time that every record must have, stored in minutes."""
        self.require(name)
        seconds = self.reals(name) * 60
        if not np.isfinite(seconds).all():
            raise self._folder.damaged(self.file_name, f"a record's {name} is not a number")
        return seconds
