"""The subset of CBOR that tokens use."""

import math
import struct
from collections.abc import Mapping
from typing import Any

import cbor2
import numpy as np

from .errors import SpectrlError, expected
from .limits import MAX_DEPTH, MAX_ITEMS, MAX_SAFE_INTEGER, check_limit

_UNSIGNED, _NEGATIVE, _BYTES, _TEXT, _ARRAY, _MAP, _TAG, _SIMPLE = range(8)
_KEY_TYPES = (_UNSIGNED, _NEGATIVE, _TEXT)
_FALSE_TRUE_NULL = (20, 21, 22)
_FLOATS = {25: struct.Struct(">e"), 26: struct.Struct(">f"), 27: struct.Struct(">d")}


def dumps(root: dict[int, Any], blob_bytes: int) -> bytes:
    """Canonical CBOR for normalised values, of which `blob_bytes` lie inside byte strings."""
    try:
        document = cbor2.dumps(root, canonical=True)
    except (cbor2.CBOREncodeError, UnicodeError) as error:
        raise SpectrlError(f"the metadata cannot be written as CBOR: {error}") from None
    # An item takes at least a byte, so ordinary documents need no count.
    if len(document) - blob_bytes > MAX_ITEMS:
        _check_items(document)
    return document


def loads(document: bytes) -> Any:
    _check_items(document)
    try:
        return cbor2.loads(document, allow_duplicate_keys=False)
    except cbor2.CBORDecodeError as error:
        raise SpectrlError(f"the payload is not valid CBOR: {error!s:.200}") from None


def normalise_number(value: object) -> int | float:
    """A number in its one wire form: an integer wherever that is exact and safe."""
    if isinstance(value, (float, np.floating)):
        number = float(value)
        if number.is_integer():
            return int(number) if abs(number) <= MAX_SAFE_INTEGER else number
        if math.isfinite(number):
            return number
    elif isinstance(value, (int, np.integer)) and not isinstance(value, bool):
        if abs(integer := int(value)) <= MAX_SAFE_INTEGER:
            return integer
        raise SpectrlError("an integer beyond 2**53 - 1 cannot be written; pass it as text")
    raise expected("a finite number or text", value)


def normalise(value: object, depth: int) -> Any:
    """Free-form data in its one wire form, for a place `depth` containers below the root."""
    check_limit("levels of nesting", depth, MAX_DEPTH)
    if value is None or isinstance(value, (str, bool, bytes)):
        return value
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, (list, tuple)):
        return [normalise(item, depth + 1) for item in value]
    if isinstance(value, (dict, Mapping)):
        return {_normalise_key(key): normalise(item, depth + 1) for key, item in value.items()}
    return normalise_number(value)


def _normalise_key(key: object) -> object:
    if isinstance(key, str):
        return key
    if isinstance(key, (int, np.integer)):
        return normalise_number(key)
    raise expected("an integer or text as a map key", key)


def _check_items(document: bytes) -> None:
    """Walk the item heads, before anything is allocated.

    cbor2 has no limit on the number of items, gives tags their meaning, ignores trailing data
    and hides how a number was spelled, so these rules cannot wait for its result.
    """
    position, end = 0, len(document)
    items = remaining = 1
    in_map = False
    parents: list[tuple[int, bool]] = []
    while remaining:
        if position >= end:
            raise SpectrlError("the CBOR document is truncated")
        major, argument = document[position] >> 5, document[position] & 31
        position += 1
        if in_map and not remaining & 1 and major not in _KEY_TYPES:
            raise SpectrlError("a CBOR map key is neither an integer nor text")
        remaining -= 1
        if major == _SIMPLE:
            if argument not in _FALSE_TRUE_NULL:
                position = _check_float(document, position, argument)
        elif argument >= 24:
            if argument > 27:
                raise SpectrlError("indefinite and reserved CBOR lengths are not allowed")
            start, position = position, position + (1 << (argument - 24))
            argument = int.from_bytes(document[start:position])
            if major <= _NEGATIVE and argument + major > MAX_SAFE_INTEGER:
                raise SpectrlError("a CBOR integer lies outside the safe range of 2**53 - 1")
        if major <= _NEGATIVE or major == _SIMPLE:
            pass
        elif major <= _TEXT:
            position += argument
        elif major == _TAG:
            raise SpectrlError("CBOR tags are not allowed")
        elif argument:
            parents.append((remaining, in_map))
            in_map = major == _MAP
            remaining = 2 * argument if in_map else argument
            items += remaining
            if items > MAX_ITEMS or len(parents) > MAX_DEPTH:
                check_limit("CBOR items", items, MAX_ITEMS)
                check_limit("levels of nesting", len(parents), MAX_DEPTH)
        while not remaining and parents:
            remaining, in_map = parents.pop()
    if position != end:
        problem = "is truncated" if position > end else "is followed by trailing data"
        raise SpectrlError(f"the CBOR document {problem}")


def _check_float(document: bytes, position: int, kind: int) -> int:
    """Check the float that starts at `position`, and return where it ends."""
    if kind not in _FLOATS:
        raise SpectrlError("CBOR simple values other than false, true and null are not allowed")
    end = position + _FLOATS[kind].size
    if end <= len(document):
        (value,) = _FLOATS[kind].unpack_from(document, position)
        if isinstance(normalise_number(value), int):
            raise SpectrlError(f"the CBOR float {value} must be written as an integer")
    return end
