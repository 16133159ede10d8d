"""From a token to its header or its spectrum."""

from . import array_identity, cbor, framing, header, peaks, registry
from .errors import SpectrlError, expected, located
from .limits import DEFAULT_BUDGETS, MAX_PEAKS, Budgets, check_limit
from .model import Array, ArrayDescriptor, Header, Inspection, Processing, Spectrum, Values


def inspect(token: str, *, budgets: Budgets = DEFAULT_BUDGETS) -> Inspection:
    """Check a token and read its header, without decoding any array.

    This also works on tokens with unknown encodings or unknown required extensions.

    Args:
        token: A token, without the URL around it.
        budgets: Limits beyond which a token is refused with `TooLargeError`.

    Example:
        >>> spectrl.inspect(spectrum.token()).id
        'precursor=1'
    """
    if not isinstance(token, str):
        raise expected("a token as text", token)
    budgets.check(token_bytes=len(token))
    compression, document = framing.unwrap(token)
    root = cbor.loads(document)
    if not isinstance(root, dict) or header.LENGTH_KEY not in root:
        raise expected("a CBOR map with the number of peaks under key 0", root)
    try:
        length = header.COUNT.read(root.pop(header.LENGTH_KEY))
        descriptors = header.DESCRIPTORS.read(root.pop(header.ARRAYS_KEY, []))
        scan_list = header.SCAN_LIST.read(root.pop(header.SCAN_LIST_KEY, {}))
        metadata = header.METADATA.read(root)
    except SpectrlError as error:
        raise located("malformed header", error) from None
    check_limit("peaks", length, MAX_PEAKS)
    array_bytes = length * sum(descriptor.dtype.itemsize for descriptor in descriptors)
    budgets.check(peaks=length, arrays=len(descriptors), array_bytes=array_bytes)
    return Inspection(
        length=length,
        arrays=_by_key(descriptors),
        compression=compression,
        token_bytes=len(token),
        document_bytes=len(document),
        **scan_list,
        **metadata,
    )


def decode(token: str, *, budgets: Budgets = DEFAULT_BUDGETS) -> Spectrum:
    """Read a token. Anything wrong with it raises `SpectrlError`.

    An array that was stored lossily gains a `spectrl:lossy-encoding` processing step, so that
    a token written from the result does not pass for exact.

    Args:
        token: A token, without the URL around it.
        budgets: Limits beyond which a token is refused with `TooLargeError`.

    Example:
        >>> len(spectrl.decode(spectrum.token()).mz) == len(spectrum)
        True
    """
    inspection = inspect(token, budgets=budgets)
    # Imported here because loading numba takes longer than inspecting a token should.
    from . import codecs

    registry.check_extensions(inspection.extensions)
    arrays = {}
    for key, descriptor in inspection.arrays.items():
        try:
            registry.check_extensions(descriptor.extensions)
            values = codecs.decode(descriptor, inspection.length)
            peaks.check_values(key, values)
        except SpectrlError as error:
            raise peaks.in_array(key, error) from None
        arrays[key] = _decoded_array(descriptor, values)
    return Spectrum(
        arrays,
        length_without_arrays=0 if arrays else inspection.length,
        **{name: getattr(inspection, name) for name in Header.__dataclass_fields__},
    )


def _by_key(descriptors: list[ArrayDescriptor]) -> dict[str, ArrayDescriptor]:
    arrays = {}
    for descriptor in descriptors:
        key = array_identity.key_of(descriptor)
        try:
            if key in arrays:
                raise SpectrlError("appears more than once")
            array_identity.check_params(descriptor)
            registry.check_declarations(descriptor)
        except SpectrlError as error:
            raise peaks.in_array(key, error) from None
        arrays[key] = descriptor
    return arrays


def _decoded_array(descriptor: ArrayDescriptor, values: Values) -> Array:
    processing = descriptor.processing
    if descriptor.lossy:
        parameters = {"encoding": header.OPERATION.write(descriptor.encoding, 0)}
        step = Processing(operation="spectrl:lossy-encoding", revision=1, parameters=parameters)
        processing = [*processing, step]
    return Array(
        values,
        # A nonstandard array's name is already its key.
        name=None if descriptor.accession == array_identity.NONSTANDARD else descriptor.name,
        unit=descriptor.unit,
        params=descriptor.params,
        user_params=descriptor.user_params,
        processing=processing,
        extensions=descriptor.extensions,
    )
