"""How the keys of `Spectrum.arrays` relate to the accessions and names in a token."""

from .errors import SpectrlError, expected
from .model import ArrayDescriptor
from .shapes import NONEMPTY_TEXT
from .terms import ACCESSION_SYNTAX

CORE_ACCESSIONS = {"mz": "MS:1000514", "intensity": "MS:1000515", "charge": "MS:1000516"}
_CORE_KEYS = {accession: key for key, accession in CORE_ACCESSIONS.items()}
NONSTANDARD = "MS:1000786"

_NUMERIC_TYPES = (1000519, 1000521, 1000522, 1000523)
_MZML_CODECS = (
    1000574,
    1000576,
    *range(1002312, 1002315),
    *range(1002746, 1002749),
    *range(1003780, 1003786),
)
_REPRESENTATION_TERMS = frozenset(f"MS:{tail}" for tail in _NUMERIC_TYPES + _MZML_CODECS)


def identify(key: str, name: str | None) -> tuple[str, str | None]:
    """The accession and name under which an array is written."""
    if key in CORE_ACCESSIONS:
        return CORE_ACCESSIONS[key], name
    if key in _CORE_KEYS or key == NONSTANDARD:
        raise SpectrlError(f"use {_CORE_KEYS.get(key, 'its name')} as this array's key")
    if ACCESSION_SYNTAX.fullmatch(NONEMPTY_TEXT.read(key)):
        return key, name
    if name not in (None, key):
        raise expected("a nonstandard array's name to equal its key", name)
    return NONSTANDARD, key


def key_of(descriptor: ArrayDescriptor) -> str:
    """The key under which a stored array is handed out."""
    if descriptor.accession != NONSTANDARD:
        return _CORE_KEYS.get(descriptor.accession, descriptor.accession)
    name = descriptor.name
    if name is None or name in CORE_ACCESSIONS or ACCESSION_SYNTAX.fullmatch(name):
        raise expected("a nonstandard array's name, unlike a core array or an accession", name)
    return name


def check_params(descriptor: ArrayDescriptor) -> None:
    for param in descriptor.params:
        if param.accession == descriptor.accession or param.accession in _REPRESENTATION_TERMS:
            raise SpectrlError(
                f"the parameter {param.accession} restates the array's identity, numeric type "
                "or codec, which only its descriptor may declare"
            )
