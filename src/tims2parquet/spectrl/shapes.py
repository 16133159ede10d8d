"""Building blocks that map the model to CBOR values and back, checking both directions alike."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from . import cbor
from .errors import SpectrlError, expected, located
from .limits import MAX_SAFE_INTEGER


class Shape(NamedTuple):
    """`read` takes a CBOR value. `write` takes a model value and its depth below the root."""

    read: Callable[[Any], Any]
    write: Callable[[Any, int], Any]


class Field(NamedTuple):
    """An attribute's place in a CBOR map.

    `required` fields must be on the wire. `nullable` ones read null as absent. `always` ones
    are written even when empty.
    """

    key: int | str
    attribute: str
    shape: Shape
    required: bool = False
    nullable: bool = False
    always: bool = False


def checked(what: str, is_valid: Callable[[Any], object]) -> Shape:
    """A value that is the same in the model and on the wire."""

    def check(value: Any, depth: int = 0) -> Any:
        if not is_valid(value):
            raise expected(what, value)
        return value

    return Shape(check, check)


def integer(minimum: int, maximum: int = MAX_SAFE_INTEGER) -> Shape:
    def check(value: Any, depth: int = 0) -> int:
        number = cbor.normalise_number(value) if isinstance(value, (float, np.number)) else value
        if type(number) is not int or not minimum <= number <= maximum:
            raise expected(f"an integer from {minimum} to {maximum}", value)
        return number

    return Shape(check, check)


def list_of(shape: Shape) -> Shape:
    read_item, write_item = shape

    def read(items: Any) -> list[Any]:
        if type(items) is not list:
            raise expected("a list", items)
        return [read_item(item) for item in items]

    def write(items: Any, depth: int) -> list[Any]:
        if not isinstance(items, (list, tuple)):
            raise expected("a list", items)
        return [write_item(item, depth + 1) for item in items]

    return Shape(read, write)


def map_of(keys: Shape, values: Shape) -> Shape:
    def read(items: Any) -> dict[Any, Any]:
        return {keys.read(key): values.read(value) for key, value in _as_map(items).items()}

    def write(items: Any, depth: int) -> dict[Any, Any]:
        return {
            keys.write(key, depth + 1): values.write(value, depth + 1)
            for key, value in _as_map(items).items()
        }

    return Shape(read, write)


def attributes(*fields: Field) -> Shape:
    """A map with fixed keys: written from an object's attributes, read as keyword arguments."""
    by_key = {field.key: field for field in fields}
    required = [field for field in fields if field.required]
    writers = [(f.key, f.attribute, f.shape.write, f.always or f.required) for f in fields]
    required_keys = {field.key for field in required}

    def read(wire: Any) -> dict[str, Any]:
        found = {}
        for key, value in _as_map(wire).items():
            field = by_key.get(key)
            if field is None:
                raise expected(f"one of the keys {list(by_key)}", key)
            if value is not None or not field.nullable:
                try:
                    found[field.attribute] = field.shape.read(value)
                except SpectrlError as error:
                    raise located(field.attribute, error) from None
        for field in required:
            if field.key not in wire:
                raise SpectrlError(f"key {field.key!r} ({field.attribute}) is missing")
        return found

    def write(source: Any, depth: int) -> dict[int | str, Any]:
        wire = {}
        for key, attribute, write_value, always in writers:
            value = getattr(source, attribute)
            if value is None:
                if key not in required_keys:
                    continue
            elif not always and isinstance(value, (list, tuple, dict)) and not value:
                continue
            try:
                wire[key] = write_value(value, depth + 1)
            except SpectrlError as error:
                raise located(attribute, error) from None
        return wire

    return Shape(read, write)


def record(model: type, *fields: Field) -> Shape:
    """A map with fixed keys that stands for an instance of `model`."""
    read_attributes, write_attributes = attributes(*fields)

    def write(value: Any, depth: int) -> Any:
        if not isinstance(value, model):
            raise expected(f"a {model.__name__}", value)
        return write_attributes(value, depth)

    return Shape(lambda wire: model(**read_attributes(wire)), write)


def _as_map(value: Any) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise expected("a map", value)
    return value


TEXT = checked("text", lambda value: isinstance(value, str))
NONEMPTY_TEXT = checked("nonempty text", lambda value: isinstance(value, str) and value)
BOOLEAN = checked("true or false", lambda value: isinstance(value, bool))
# cbor.loads has already applied every rule that free-form data must obey.
FREE_FORM = Shape(lambda value: value, cbor.normalise)
PARAMETERS = map_of(TEXT, FREE_FORM)
