"""The layout of the CBOR document: which key holds which part of the model."""

from typing import Any

import numpy as np

from . import model
from .errors import expected
from .shapes import (
    BOOLEAN,
    FREE_FORM,
    NONEMPTY_TEXT,
    PARAMETERS,
    TEXT,
    Field,
    Shape,
    attributes,
    checked,
    integer,
    list_of,
    map_of,
    record,
)
from .terms import MS_TAIL, NAMESPACED, PARAM, PREFIX, SCALAR, UNIT

LENGTH_KEY, SCAN_LIST_KEY, ARRAYS_KEY = 0, 3, 6
_DTYPES: dict[int, np.dtype[Any]] = {
    1000521: np.dtype("float32"),
    1000523: np.dtype("float64"),
    1000519: np.dtype("int32"),
}
_DTYPE_TAILS = {dtype: tail for tail, dtype in _DTYPES.items()}

COUNT = integer(0)
REVISION = integer(1)
_PARAMS = list_of(PARAM)
_USER_PARAMS = list_of(
    record(
        model.UserParam,
        Field("n", "name", NONEMPTY_TEXT, required=True),
        Field("v", "value", SCALAR),
        Field("u", "unit", UNIT),
    )
)

_RECORD_PARAMS = (Field(0, "params", _PARAMS), Field(1, "user_params", _USER_PARAMS))
_NAMED_RECORD = (
    *_RECORD_PARAMS,
    Field(2, "id", TEXT, nullable=True),
    Field(3, "name", TEXT, nullable=True),
)
_SOURCE = record(
    model.Source,
    *_NAMED_RECORD,
    Field(5, "location", TEXT, nullable=True),
    Field(6, "external_ids", list_of(NONEMPTY_TEXT), nullable=True),
    Field(7, "spectrum_ref", TEXT, nullable=True),
)
_SOFTWARE = record(model.Software, *_NAMED_RECORD, Field(4, "version", TEXT, nullable=True))
_COMPONENT_KIND = checked(
    "'source', 'analyzer' or 'detector'", lambda kind: kind in ("source", "analyzer", "detector")
)
_COMPONENT = record(
    model.Component,
    *_RECORD_PARAMS,
    Field(10, "kind", _COMPONENT_KIND, nullable=True),
    Field(11, "order", COUNT, nullable=True),
)
_INSTRUMENT = record(
    model.Instrument,
    *_NAMED_RECORD,
    Field(9, "components", list_of(_COMPONENT)),
    Field(12, "software", _SOFTWARE),
)
_ACQUISITION = record(model.Acquisition, Field(8, "instrument", _INSTRUMENT))
_PROCESSING = list_of(
    record(
        model.Processing,
        *_RECORD_PARAMS,
        Field(12, "software", _SOFTWARE),
        Field(13, "operation", TEXT, nullable=True),
        Field(14, "revision", REVISION, nullable=True),
        Field(15, "parameters", PARAMETERS, nullable=True),
        Field(16, "source_params", _PARAMS),
    )
)
_CONTEXT = (
    Field(3, "source", _SOURCE),
    Field(4, "acquisition", _ACQUISITION),
    Field(5, "processing", _PROCESSING),
)
_EXTENSIONS = map_of(
    NAMESPACED,
    record(
        model.Extension,
        Field("revision", "revision", REVISION, required=True),
        Field("required", "required", BOOLEAN, required=True),
        Field("data", "data", FREE_FORM, required=True),
    ),
)

_GROUP_PARAMS = Field(0, "params", _PARAMS, always=True)
_GROUP = record(model.ParamGroup, _GROUP_PARAMS, Field(1, "user_params", _USER_PARAMS))
_SCAN = record(
    model.Scan,
    _GROUP_PARAMS,
    Field(1, "windows", list_of(_GROUP)),
    Field(2, "user_params", _USER_PARAMS),
    *_CONTEXT,
)
_PRECURSOR = record(
    model.Precursor,
    Field(0, "isolation_window", _GROUP),
    Field(1, "selected_ions", list_of(_GROUP)),
    Field(2, "activation", _GROUP),
    *_CONTEXT,
)
_PRODUCT = record(model.Product, Field(0, "isolation_window", _GROUP))

# The reference writer keeps an empty "s", and raw tokens are meant to be identical.
SCAN_LIST = attributes(
    Field("c", "scan_combination", MS_TAIL), Field("s", "scans", list_of(_SCAN), always=True)
)
# The root, without the three keys named at the top.
METADATA = attributes(
    Field(1, "id", TEXT),
    Field(2, "params", _PARAMS),
    Field(4, "precursors", list_of(_PRECURSOR)),
    Field(5, "products", list_of(_PRODUCT)),
    Field(7, "user_params", _USER_PARAMS),
    Field(8, "source", _SOURCE),
    Field(9, "acquisition", _ACQUISITION),
    Field(10, "processing", _PROCESSING),
    Field(11, "extensions", _EXTENSIONS),
    Field(12, "ontology_versions", map_of(PREFIX, NONEMPTY_TEXT)),
)


def _read_dtype(wire: Any) -> np.dtype[Any]:
    if type(wire) is not int or wire not in _DTYPES:
        raise expected(f"one of the numeric types {list(_DTYPES)}", wire)
    return _DTYPES[wire]


def _identifier(value: Any) -> int | str:
    return (NAMESPACED if isinstance(value, str) else COUNT).read(value)


def _read_operation(wire: Any) -> model.Operation:
    if type(wire) is not list or len(wire) not in (2, 3) or wire[2:] == [{}]:
        raise expected("[identifier, revision] and perhaps a nonempty parameter map", wire)
    parameters = PARAMETERS.read(wire[2]) if wire[2:] else {}
    return model.Operation(_identifier(wire[0]), parameters, REVISION.read(wire[1]))


def _write_operation(operation: Any, depth: int) -> list[Any]:
    if not isinstance(operation, model.Operation):
        raise expected("an Operation", operation)
    wire = [_identifier(operation.identifier), REVISION.read(operation.revision)]
    if operation.parameters:
        wire.append(PARAMETERS.write(operation.parameters, depth + 1))
    return wire


OPERATION = Shape(_read_operation, _write_operation)
_check_fidelity = integer(0, 1).read
_FIDELITY = Shape(lambda wire: bool(_check_fidelity(wire)), lambda lossy, depth: int(lossy))

DESCRIPTORS = list_of(
    record(
        model.ArrayDescriptor,
        Field(0, "dtype", Shape(_read_dtype, lambda dtype, _: _DTYPE_TAILS[dtype]), required=True),
        Field(1, "accession", MS_TAIL, required=True),
        Field(2, "encoding", OPERATION, required=True),
        Field(4, "name", NONEMPTY_TEXT),
        Field(5, "data", checked("bytes", lambda data: isinstance(data, bytes)), required=True),
        Field(6, "unit", UNIT),
        Field(7, "lossy", _FIDELITY, required=True),
        Field(8, "params", _PARAMS),
        Field(9, "user_params", _USER_PARAMS),
        Field(10, "processing", _PROCESSING),
        Field(11, "extensions", _EXTENSIONS),
    )
)
