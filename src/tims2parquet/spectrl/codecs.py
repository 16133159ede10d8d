"""Arrays to bytes and back, by encodings 0 to 4 or a registered one."""

import math
from typing import Any, NamedTuple

import numpy as np

from . import kernels, registry
from .errors import SpectrlError, expected
from .limits import check_encoded_size
from .model import ArrayDescriptor, Operation, Values
from .registry import DELTA_SHUFFLE, QUANTIZED, RAW, ROUNDED, SHUFFLE, WIDTHS

_MANTISSA_BITS = {4: 23, 8: 52}


class Encoded(NamedTuple):
    operation: Operation
    data: bytes


def exact(values: Values, identifier: int) -> Encoded:
    """Encoding 0, 1 or 2."""
    if identifier == RAW:
        data = values.astype(values.dtype.newbyteorder("<"), copy=False)
    else:
        data = kernels.shuffle(_words(values), values.itemsize, identifier == DELTA_SHUFFLE)
    return Encoded(Operation(identifier), data.tobytes())


def quantized(
    values: Values, parameters: dict[str, Any], relative_bound: float = math.inf
) -> Encoded | None:
    """Encoding 3, in the smallest width unless one is given. None if the values do not allow it."""
    indices, largest = kernels.quantize(
        values.astype(np.float64, copy=False),
        float(parameters["scale"]),
        parameters.get("log", False),
        values.itemsize == 4,
        relative_bound,
    )
    return None if largest == kernels.FAILED else _packed(QUANTIZED, parameters, indices, largest)


def rounded(values: Values, parameters: dict[str, Any]) -> Encoded | None:
    """Encoding 4, in the smallest width unless one is given. None if the values do not allow it."""
    words, used_bits, finite = kernels.round_mantissas(
        _words(values), _dropped_bits(parameters, values.dtype), values.itemsize == 4
    )
    return _packed(ROUNDED, parameters, words, used_bits) if finite else None


def encode_as(values: Values, operation: Operation) -> Encoded:
    """Apply exactly this encoding, or fail."""
    registry.check_operation(operation, values.dtype)
    identifier, parameters = operation.identifier, operation.parameters
    if not registry.is_core(operation):
        encode = registry.custom_encoding(operation).encode
        data = registry.call_custom(identifier, encode, values, parameters)
        if not isinstance(data, bytes):
            raise expected(f"bytes from {identifier}", data)
        check_encoded_size(len(data), len(values))
        return Encoded(operation, data)
    if identifier in (RAW, SHUFFLE, DELTA_SHUFFLE):
        return exact(values, int(identifier))
    encoded = (quantized if identifier == QUANTIZED else rounded)(values, parameters)
    if encoded is None:
        raise SpectrlError(
            f"encoding {identifier} with {parameters} cannot hold these values within its range "
            "and error bound; choose other parameters or an exact encoding"
        )
    return encoded


def decode(descriptor: ArrayDescriptor, length: int) -> Values:
    """The values of a descriptor whose declarations have been checked."""
    operation, data, dtype = descriptor.encoding, descriptor.data, descriptor.dtype
    check_encoded_size(len(data), length)
    if not registry.is_core(operation):
        return _decode_custom(descriptor, length)
    identifier, parameters = operation.identifier, operation.parameters
    width = parameters.get("width", dtype.itemsize)
    if len(data) != width * length:
        raise expected(f"{width * length} bytes for {length} values", len(data))
    if identifier == RAW:
        return np.frombuffer(data, dtype.newbyteorder("<")).astype(dtype)

    delta = parameters.get("delta", identifier == DELTA_SHUFFLE)
    words = kernels.unshuffle(np.frombuffer(data, np.uint8), width, delta)
    if identifier == QUANTIZED:
        values, in_range = kernels.dequantize(
            words, float(parameters["scale"]), parameters.get("log", False), dtype.itemsize == 4
        )
        if not in_range:
            raise SpectrlError("a quantized index exceeds 2**53 - 1")
        return values.astype(dtype, copy=False)
    if identifier == ROUNDED:
        dropped_bits = _dropped_bits(parameters, dtype)
        if int(words.max(initial=0)) >> (8 * dtype.itemsize - dropped_bits):
            raise SpectrlError(f"a rounded word has more bits than {dtype} can hold")
        words <<= np.uint64(dropped_bits)
    return (words if dtype.itemsize == 8 else words.astype(np.uint32)).view(dtype)


def _decode_custom(descriptor: ArrayDescriptor, length: int) -> Values:
    operation, dtype = descriptor.encoding, descriptor.dtype
    decoder = registry.custom_encoding(operation).decode
    values = registry.call_custom(
        operation.identifier, decoder, descriptor.data, dtype, length, operation.parameters
    )
    if not isinstance(values, np.ndarray) or values.dtype != dtype or values.shape != (length,):
        raise expected(f"{length} {dtype} values from {operation.identifier}", values)
    return values


def _words(values: Values) -> kernels.Words:
    if values.itemsize == 8:
        return values.view(np.uint64)
    return values.view(np.uint32).astype(np.uint64)


def _dropped_bits(parameters: dict[str, Any], dtype: np.dtype[Any]) -> int:
    dropped_bits = _MANTISSA_BITS[dtype.itemsize] - parameters["bits"]
    if dropped_bits < 0 or parameters.get("width", 1) > dtype.itemsize:
        raise expected(f"no more bits or width than {dtype} has", parameters)
    return dropped_bits


def _packed(
    identifier: int, parameters: dict[str, Any], words: kernels.Words, largest: int
) -> Encoded | None:
    for width in (parameters["width"],) if "width" in parameters else WIDTHS:
        if not largest >> (8 * width):
            data = kernels.shuffle(words, width, parameters.get("delta", False)).tobytes()
            return Encoded(Operation(identifier, {**parameters, "width": width}), data)
    return None
