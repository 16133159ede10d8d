"""The spectrl v3 format: one mass spectrum and its metadata as a URL-safe text token."""

from .editing import drop_user_params, top_n
from .errors import SpectrlError, TooLargeError
from .framing import Compression
from .limits import Budgets
from .model import (
    Acquisition,
    Array,
    ArrayDescriptor,
    Component,
    Extension,
    Header,
    Inspection,
    Instrument,
    Operation,
    Param,
    ParamGroup,
    Precursor,
    Processing,
    Product,
    Scan,
    Software,
    Source,
    Spectrum,
    UserParam,
)
from .reader import decode, inspect
from .registry import CustomEncoding, register_encoding, register_extension
from .urls import from_url, to_url
from .writer import encode

__all__ = [
    "Acquisition",
    "Array",
    "ArrayDescriptor",
    "Budgets",
    "Component",
    "Compression",
    "CustomEncoding",
    "Extension",
    "Header",
    "Inspection",
    "Instrument",
    "Operation",
    "Param",
    "ParamGroup",
    "Precursor",
    "Processing",
    "Product",
    "Scan",
    "Software",
    "Source",
    "SpectrlError",
    "Spectrum",
    "TooLargeError",
    "UserParam",
    "decode",
    "drop_user_params",
    "encode",
    "from_url",
    "inspect",
    "register_encoding",
    "register_extension",
    "to_url",
    "top_n",
]
