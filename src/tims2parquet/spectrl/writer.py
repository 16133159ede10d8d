"""From a spectrum to a token."""

from collections.abc import Mapping

import numpy as np

from . import array_identity, cbor, framing, header, peaks, registry
from .errors import SpectrlError, expected
from .framing import Compression
from .limits import MAX_PEAKS, Budgets, check_limit
from .model import Array, ArrayDescriptor, Operation, Spectrum, Values

# Root, array list, descriptor.
_OPERATION_DEPTH = 3


def encode(
    spectrum: Spectrum,
    *,
    lossless: bool = False,
    compression: Compression = "z",
    encodings: Mapping[str, Operation] | None = None,
    allow_lossy_unknown: bool = False,
    budgets: Budgets | None = None,
) -> str:
    """Write a spectrum as a token, with its peaks sorted by m/z.

    Raises `TooLargeError` if the token would break a hard limit, or be refused by a reader with
    these `budgets`, and `SpectrlError` if the spectrum is invalid.

    Args:
        spectrum: The arrays and their description.
        lossless: Keep every bit. By default m/z stays within 0.1 ppm, intensity within 0.028%,
            and other arrays exact.
        compression: "z" for zlib, "r" for none, "b" for Brotli, or "auto" for the shortest.
        encodings: The encoding of some arrays, by their keys, in place of the default.
        allow_lossy_unknown: Allow a lossy encoding of an array other than m/z and intensity.
        budgets: A reader's limits, which the token must not pass.

    Example:
        >>> spectrl.encode(spectrum.to_spectrl(), lossless=True)[:13]
        'spectrl.v3.z.'
    """
    # Imported here because loading numba takes longer than inspecting a token should.
    from . import codecs, profiles

    framing.check_compression(compression)
    columns = peaks.checked_columns(spectrum)
    length = header.COUNT.read(spectrum.length)
    check_limit("peaks", length, MAX_PEAKS)
    if budgets:
        budgets.check(peaks=length, arrays=len(columns))
    columns = peaks.sorted_by_mz(spectrum, columns)
    encodings = encodings or {}
    if unknown := encodings.keys() - columns.keys():
        raise expected(f"encodings only for the arrays {list(columns)}", unknown)

    descriptors = []
    for key in _in_writing_order(columns):
        values = columns[key]
        try:
            if key in encodings:
                operation = header.OPERATION.read(
                    header.OPERATION.write(encodings[key], _OPERATION_DEPTH)
                )
                if registry.is_lossy(operation):
                    _check_lossy_allowed(key, lossless, allow_lossy_unknown)
                    if registry.is_core(operation) and values.dtype.kind == "i":
                        values = values.astype(np.float64)
                encoded = codecs.encode_as(values, operation)
            else:
                encoded = profiles.choose(
                    key, values, lossless=lossless, compressed=compression != "r"
                )
            descriptors.append(_describe(key, spectrum.arrays[key], values, *encoded))
        except SpectrlError as error:
            raise peaks.in_array(key, error) from None

    token = framing.wrap(_document(spectrum, length, descriptors), compression)
    if budgets:
        array_bytes = length * sum(descriptor.dtype.itemsize for descriptor in descriptors)
        budgets.check(array_bytes=array_bytes, token_bytes=len(token))
    return token


def _in_writing_order(columns: dict[str, Values]) -> list[str]:
    core = [key for key in array_identity.CORE_ACCESSIONS if key in columns]
    return core + sorted(columns.keys() - core)


def _check_lossy_allowed(key: str, lossless: bool, allow_lossy_unknown: bool) -> None:
    if lossless:
        raise SpectrlError("a lossy encoding contradicts lossless=True; drop one of them")
    if key not in ("mz", "intensity") and not allow_lossy_unknown:
        raise SpectrlError(
            "rounding may destroy the meaning of this array; pass allow_lossy_unknown=True "
            "if it does not"
        )


def _describe(
    key: str, array: Array, values: Values, operation: Operation, data: bytes
) -> ArrayDescriptor:
    accession, name = array_identity.identify(key, array.name)
    return ArrayDescriptor(
        accession=accession,
        name=name,
        dtype=values.dtype,
        encoding=operation,
        lossy=registry.is_lossy(operation),
        data=data,
        unit=array.unit,
        params=array.params,
        user_params=array.user_params,
        processing=array.processing,
        extensions=array.extensions,
    )


def _document(spectrum: Spectrum, length: int, descriptors: list[ArrayDescriptor]) -> bytes:
    root = header.METADATA.write(spectrum, 0)
    root[header.LENGTH_KEY] = length
    if spectrum.scans or spectrum.scan_combination is not None:
        root[header.SCAN_LIST_KEY] = header.SCAN_LIST.write(spectrum, 1)
    # Written even when empty, as by the reference, so that raw tokens are identical.
    root[header.ARRAYS_KEY] = header.DESCRIPTORS.write(descriptors, 1)
    for descriptor in descriptors:
        array_identity.check_params(descriptor)
    return cbor.dumps(root, sum(len(descriptor.data) for descriptor in descriptors))
