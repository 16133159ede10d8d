"""The format table of MSScan.bin, which says where each kind of block is and how it is encoded."""

import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tims2parquet.core.limits import require_within
from tims2parquet.errors import CorruptDataError

PROFILE_FILE, PEAK_FILE = "MSProfile.bin", "MSPeak.bin"
UNCOMPRESSED, LZF, RUN_LENGTH = 0, 512, 4096

_ENTRY, _DESCRIPTOR = struct.Struct("<5i"), struct.Struct("<iidii")
_FILES = {2: PROFILE_FILE, 3: PEAK_FILE}
_SPARSE_GRID = 2
_SAMPLINGS = (1, _SPARSE_GRID, 4, 8)
_MZ, _FLIGHT_TIME = 5, 7
_ABUNDANCE, _RESPONSE = 15, 8
_NUMBER_TYPES: dict[int, np.dtype[Any]] = {
    3: np.dtype("<i4"),
    5: np.dtype("<f4"),
    6: np.dtype("<f8"),
}
_EVERY_VALUE, _START_AND_STEP = 2, 3
_MOST_ARRAYS = 64


@dataclass(frozen=True)
class Format:
    """A block holds x values, then intensities, then any further arrays."""

    file: str
    compression: int
    x_type: np.dtype[Any]
    y_type: np.dtype[Any]
    #: Whether x is only a start and a step.
    is_sampled: bool
    is_flight_time: bool
    #: Whether x may be ICP-MS channel numbers.
    has_channels: bool
    bytes_per_point: int

    @property
    def axis_bytes(self) -> int:
        return 2 * self.x_type.itemsize if self.is_sampled else 0

    def plain_size(self, points: Any) -> Any:
        """The bytes of a block without compression, for one count of points or an array of them."""
        return self.axis_bytes + points * self.bytes_per_point


class _Array(NamedTuple):
    position: int
    quantity: int
    scale: float
    number_type: int
    scheme: int


class UnknownFormat(NamedTuple):
    problem: str
    #: None if that is unknown too.
    file: str | None


def parse_formats(table: bytes, count: int) -> tuple[dict[int, Format], dict[int, UnknownFormat]]:
    """The formats by id, and what is unknown about the others. Runs declare more than they use."""
    formats, unknown, offset = {}, {}, 0
    try:
        for _ in range(count):
            key, storage, compression, sampling, array_count = _ENTRY.unpack_from(table, offset)
            require_within(array_count, _MOST_ARRAYS, "arrays in a block")
            offset += _ENTRY.size
            arrays = []
            for _ in range(array_count):
                arrays.append(_Array(*_DESCRIPTOR.unpack_from(table, offset)))
                offset += _DESCRIPTOR.size
            if problem := _unknown_code(storage, compression, sampling, arrays):
                unknown[key] = UnknownFormat(problem, _FILES.get(storage))
            else:
                formats[key] = _format(storage, compression, sampling, arrays)
    except struct.error:
        raise CorruptDataError("its format table runs into its records") from None
    return formats, unknown


def _unknown_code(
    storage: int, compression: int, sampling: int, arrays: list[_Array]
) -> str | None:
    if len(arrays) < 2:
        return f"array count {len(arrays)}"
    x, y = arrays[:2]
    expected: list[tuple[str, object, Any]] = [
        ("storage", storage, _FILES),
        ("compression", compression, (UNCOMPRESSED, LZF, RUN_LENGTH)),
        ("sampling", sampling, _SAMPLINGS),
        ("x quantity", x.quantity, (_MZ, _FLIGHT_TIME)),
        ("y quantity", y.quantity, (_ABUNDANCE, _RESPONSE)),
        ("scheme", x.scheme, (_EVERY_VALUE, _START_AND_STEP)),
        *(("scheme", array.scheme, (_EVERY_VALUE,)) for array in arrays[1:]),
        *(("number type", array.number_type, _NUMBER_TYPES) for array in arrays),
        *(("scale", array.scale, (1.0,)) for array in (x, y)),
        ("array order", (x.position, y.position), [(1, 2)]),
    ]
    if compression == RUN_LENGTH:
        shape = (len(arrays), x.scheme, x.number_type, y.number_type)
        expected.append(("run-length layout", shape, [(2, _START_AND_STEP, 6, 3)]))
    return next((f"{what} {code}" for what, code, known in expected if code not in known), None)


def _format(storage: int, compression: int, sampling: int, arrays: list[_Array]) -> Format:
    x, y = arrays[:2]
    listed = [array for array in arrays if array.scheme == _EVERY_VALUE]
    return Format(
        file=_FILES[storage],
        compression=compression,
        x_type=_NUMBER_TYPES[x.number_type],
        y_type=_NUMBER_TYPES[y.number_type],
        is_sampled=x.scheme == _START_AND_STEP,
        is_flight_time=x.quantity == _FLIGHT_TIME,
        has_channels=sampling == _SPARSE_GRID and y.quantity == _RESPONSE,
        bytes_per_point=sum(_NUMBER_TYPES[array.number_type].itemsize for array in listed),
    )
