"""Wire forms of accessions, units and controlled-vocabulary parameters."""

import re
from functools import lru_cache
from typing import Any

from . import cbor
from .errors import expected
from .model import Param, Scalar
from .shapes import Shape, checked, integer

_PREFIX = "[A-Za-z][A-Za-z0-9]*"
ACCESSION_SYNTAX = re.compile(f"{_PREFIX}:[A-Za-z0-9]+")
_SEVEN_DIGITS = re.compile(f"({_PREFIX}):([0-9]{{7}})")


def _matching(what: str, pattern: str | re.Pattern[str]) -> Shape:
    matches = re.compile(pattern).fullmatch
    return checked(what, lambda value: isinstance(value, str) and matches(value))


PREFIX = _matching("an ontology prefix such as 'MS'", _PREFIX)
NAMESPACED = _matching(
    "a namespaced identifier such as 'lab:name'", "[A-Za-z][A-Za-z0-9._-]*:[A-Za-z0-9._/-]+"
)
_check_accession = _matching("an accession such as 'MS:1000511'", ACCESSION_SYNTAX).read
_check_tail = integer(0, 9_999_999).read


@lru_cache(maxsize=4096)
def _split_text(accession: str) -> tuple[str | None, Any]:
    match = _SEVEN_DIGITS.fullmatch(_check_accession(accession))
    return (match[1], int(match[2])) if match else (None, accession)


def _split(accession: Any) -> tuple[str | None, Any]:
    """The prefix and tail of a seven-digit accession; None and the text of any other."""
    return _split_text(accession if isinstance(accession, str) else _check_accession(accession))


def _read_ms_tail(wire: Any) -> str:
    return f"MS:{_check_tail(wire):07d}"


def _write_ms_tail(accession: Any, depth: int) -> int:
    prefix, tail = _split(accession)
    if prefix != "MS":
        raise expected("'MS:' and seven digits", accession)
    return tail


def _read_unit(wire: Any) -> str:
    if type(wire) is str:
        return _check_accession(wire)
    if type(wire) is list and len(wire) == 2:
        return f"{PREFIX.read(wire[0])}:{_check_tail(wire[1]):07d}"
    return f"UO:{_check_tail(wire):07d}"


def _write_unit(unit: Any, depth: int) -> Any:
    prefix, tail = _split(unit)
    return tail if prefix is None or prefix == "UO" else [prefix, tail]


def _read_scalar(wire: Any) -> Scalar:
    if wire is None or type(wire) in (int, float, str):
        return wire
    raise expected("null, a number or text", wire)


def _write_scalar(value: Any, depth: int) -> Scalar:
    return value if value is None or isinstance(value, str) else cbor.normalise_number(value)


def _read_param(wire: Any) -> Param:
    if type(wire) is not list or len(wire) != 2:
        raise expected("an [accession, value] pair", wire)
    name, value = wire
    accession = _check_accession(name) if type(name) is str else _read_ms_tail(name)
    if type(value) is list and len(value) == 2:
        return Param(accession, _read_scalar(value[0]), _read_unit(value[1]))
    return Param(accession, _read_scalar(value))


def _write_param(param: Any, depth: int) -> list[Any]:
    if not isinstance(param, Param):
        raise expected("a Param", param)
    prefix, tail = _split(param.accession)
    value = _write_scalar(param.value, depth)
    return [
        tail if prefix == "MS" else param.accession,
        value if param.unit is None else [value, _write_unit(param.unit, depth)],
    ]


MS_TAIL = Shape(_read_ms_tail, _write_ms_tail)
UNIT = Shape(_read_unit, _write_unit)
SCALAR = Shape(_read_scalar, _write_scalar)
PARAM = Shape(_read_param, _write_param)
