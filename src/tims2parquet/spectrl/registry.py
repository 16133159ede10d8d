"""The encodings and extensions that this process understands."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from .errors import SpectrlError, expected, located
from .header import REVISION
from .model import ArrayDescriptor, Extension, Operation, Values
from .shapes import BOOLEAN, Field, attributes, checked, integer
from .terms import NAMESPACED

RAW, SHUFFLE, DELTA_SHUFFLE, QUANTIZED, ROUNDED = range(5)
WIDTHS = (1, 2, 4, 8)

_SCALE = checked("a positive number", lambda scale: type(scale) in (int, float) and scale > 0)
_WIDTH = checked("1, 2, 4 or 8", lambda width: type(width) is int and width in WIDTHS)
_WIDTH_FIELD = Field("width", "width", _WIDTH, required=True)
_CORE_PARAMETERS: dict[int | str, Callable[[Any], object]] = {
    **dict.fromkeys((RAW, SHUFFLE, DELTA_SHUFFLE), attributes().read),
    QUANTIZED: attributes(
        Field("scale", "scale", _SCALE, required=True),
        _WIDTH_FIELD,
        Field("log", "log", BOOLEAN),
        Field("delta", "delta", BOOLEAN),
    ).read,
    ROUNDED: attributes(Field("bits", "bits", integer(0, 52), required=True), _WIDTH_FIELD).read,
}


@dataclass(frozen=True, slots=True)
class CustomEncoding:
    """A numeric encoding of your own.

    `encode(values, parameters)` gives bytes, and `decode(data, dtype, length, parameters)` gives
    `length` values of `dtype`, allocating at most 64 + 16 * length bytes on the way.
    `validate(parameters)` raises on parameters that it does not accept.
    """

    encode: Callable[[Values, dict[str, Any]], bytes]
    decode: Callable[[bytes, np.dtype[Any], int, dict[str, Any]], Values]
    validate: Callable[[dict[str, Any]], object] | None = None
    lossy: bool = False
    dtypes: tuple[str, ...] = ("float32", "float64", "int32")


_Entry = TypeVar("_Entry")
_encodings: dict[tuple[int | str, int], CustomEncoding] = {}
_extensions: dict[tuple[int | str, int], Callable[[Any], object]] = {}


def register_encoding(identifier: str, encoding: CustomEncoding, *, revision: int = 1) -> None:
    """Make a namespaced encoding available to `encode` and `decode`.

    Args:
        identifier: Its name, in the form "namespace:name".
        encoding: The functions that write and read it.
        revision: Which revision of the encoding they implement.

    Example:
        >>> raw = spectrl.CustomEncoding(
        ...     lambda values, _: values.tobytes(),
        ...     lambda data, dtype, *_: np.frombuffer(data, dtype),
        ... )
        >>> spectrl.register_encoding("example:raw", raw)
    """
    _register(_encodings, identifier, revision, encoding)


def register_extension(
    identifier: str, validate: Callable[[Any], object], *, revision: int = 1
) -> None:
    """Declare an extension understood. `decode` calls `validate(data)`, which raises to reject.

    Args:
        identifier: Its name, in the form "namespace:name".
        validate: A function of the extension's data.
        revision: Which revision of the extension it checks.

    Example:
        >>> spectrl.register_extension("example:note", str)
    """
    _register(_extensions, identifier, revision, validate)


def _register(
    table: dict[tuple[int | str, int], _Entry], identifier: str, revision: int, entry: _Entry
) -> None:
    key = (NAMESPACED.read(identifier), REVISION.read(revision))
    if identifier.startswith("spectrl:"):
        raise SpectrlError("the 'spectrl:' namespace is reserved; choose one of your own")
    if key in table:
        raise SpectrlError(f"{identifier} revision {revision} is already registered")
    table[key] = entry


def is_core(operation: Operation) -> bool:
    return operation.revision == 1 and operation.identifier in _CORE_PARAMETERS


def custom_encoding(operation: Operation) -> CustomEncoding:
    try:
        return _encodings[operation.identifier, operation.revision]
    except KeyError:
        raise SpectrlError(
            f"encoding {operation.identifier!r:.80} revision {operation.revision} is unknown; "
            "a token that uses it can be inspected, and register_encoding adds custom encodings"
        ) from None


def is_lossy(operation: Operation) -> bool:
    if is_core(operation):
        return operation.identifier in (QUANTIZED, ROUNDED)
    return custom_encoding(operation).lossy


def check_operation(operation: Operation, dtype: np.dtype[Any]) -> None:
    """Check that an encoding is known, and takes these parameters and this numeric type."""
    if is_core(operation):
        try:
            _CORE_PARAMETERS[operation.identifier](operation.parameters)
        except SpectrlError as error:
            raise located(f"parameters of encoding {operation.identifier}", error) from None
        supported = dtype.kind == "f" or not is_lossy(operation)
    else:
        encoding = custom_encoding(operation)
        if encoding.validate:
            call_custom(operation.identifier, encoding.validate, operation.parameters)
        supported = dtype.name in encoding.dtypes
    if not supported:
        raise SpectrlError(f"encoding {operation.identifier} does not support {dtype}")


def check_declarations(descriptor: ArrayDescriptor) -> None:
    """Check a descriptor against its encoding. An unknown encoding passes, for inspection."""
    operation = descriptor.encoding
    if is_core(operation) or (operation.identifier, operation.revision) in _encodings:
        check_operation(operation, descriptor.dtype)
        if descriptor.lossy != is_lossy(operation):
            raise expected(
                f"fidelity {int(not descriptor.lossy)} for encoding {operation.identifier}",
                int(descriptor.lossy),
            )


def check_extensions(extensions: Mapping[str, Extension]) -> None:
    for identifier, extension in extensions.items():
        if validate := _extensions.get((identifier, extension.revision)):
            call_custom(identifier, validate, extension.data)
        elif extension.required:
            raise SpectrlError(
                f"the required extension {identifier!r:.80} revision {extension.revision} is "
                "unknown; inspect the token, or add the extension with register_extension"
            )


def call_custom(identifier: int | str, function: Callable[..., _Entry], *arguments: Any) -> _Entry:
    """Run registered code, so that whatever it raises on bad input is a `SpectrlError`."""
    try:
        return function(*arguments)
    except Exception as error:
        raise SpectrlError(f"{identifier} failed: {error}") from error
