"""What a token holds. Accessions and units are text such as "MS:1000511" or "UO:0000010"."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Scalar: TypeAlias = int | float | str | None
Values: TypeAlias = NDArray[Any]


@dataclass(slots=True)
class Param:
    """A controlled-vocabulary term. One without a value is a flag."""

    accession: str
    value: Scalar = None
    unit: str | None = None


@dataclass(slots=True)
class UserParam:
    """A named value for which the vocabulary has no term."""

    name: str
    value: Scalar = None
    unit: str | None = None


@dataclass(slots=True)
class ParamGroup:
    """A scan window, isolation window, selected ion or activation, and the base of records."""

    params: list[Param] = field(default_factory=list)
    user_params: list[UserParam] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Source(ParamGroup):
    """The file a spectrum came from, and its identifier there."""

    id: str | None = None
    name: str | None = None
    location: str | None = None
    external_ids: list[str] = field(default_factory=list)
    spectrum_ref: str | None = None


@dataclass(slots=True, kw_only=True)
class Software(ParamGroup):
    id: str | None = None
    name: str | None = None
    version: str | None = None


@dataclass(slots=True, kw_only=True)
class Component(ParamGroup):
    kind: Literal["source", "analyzer", "detector"] | None = None
    order: int | None = None


@dataclass(slots=True, kw_only=True)
class Instrument(ParamGroup):
    id: str | None = None
    name: str | None = None
    components: list[Component] = field(default_factory=list)
    software: Software | None = None


@dataclass(slots=True)
class Acquisition:
    instrument: Instrument | None = None


@dataclass(slots=True, kw_only=True)
class Processing(ParamGroup):
    """One processing step. `source_params` describe the data as they were before it."""

    software: Software | None = None
    operation: str | None = None
    revision: int | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    source_params: list[Param] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Scan(ParamGroup):
    """One scan. Its `acquisition`, if any, replaces the spectrum's."""

    windows: list[ParamGroup] = field(default_factory=list)
    source: Source | None = None
    acquisition: Acquisition | None = None
    processing: list[Processing] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Precursor:
    """A precursor. Its `source` is the spectrum from which it was selected."""

    isolation_window: ParamGroup | None = None
    selected_ions: list[ParamGroup] = field(default_factory=list)
    activation: ParamGroup | None = None
    source: Source | None = None
    acquisition: Acquisition | None = None
    processing: list[Processing] = field(default_factory=list)


@dataclass(slots=True)
class Product:
    isolation_window: ParamGroup | None = None


@dataclass(slots=True)
class Extension:
    """Data under a namespaced key. A reader that does not know a `required` one cannot decode."""

    data: Any
    revision: int = 1
    required: bool = False


@dataclass(slots=True)
class Operation:
    """A numeric encoding: 0 to 4, or the namespaced identifier of a custom one."""

    identifier: int | str
    parameters: dict[str, Any] = field(default_factory=dict)
    revision: int = 1


@dataclass(slots=True, kw_only=True)
class ArrayMetadata:
    name: str | None = None
    unit: str | None = None
    params: list[Param] = field(default_factory=list)
    user_params: list[UserParam] = field(default_factory=list)
    processing: list[Processing] = field(default_factory=list)
    extensions: dict[str, Extension] = field(default_factory=dict)


@dataclass(slots=True)
class Array(ArrayMetadata):
    """One number for each peak. float32, float64 and int32 keep their type in a token."""

    values: Values

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Array):
            return NotImplemented
        return np.array_equal(self.values, other.values) and all(
            getattr(self, name) == getattr(other, name)
            for name in ArrayMetadata.__dataclass_fields__
        )


@dataclass(slots=True, kw_only=True)
class ArrayDescriptor(ArrayMetadata):
    """An array as stored: `data` are the bytes that `encoding` turns into `dtype` values."""

    accession: str
    dtype: np.dtype[Any]
    encoding: Operation
    lossy: bool
    data: bytes = field(repr=False)


@dataclass(slots=True, kw_only=True)
class Header:
    """A spectrum's metadata. `ontology_versions` maps a prefix such as "MS" to its release."""

    id: str | None = None
    params: list[Param] = field(default_factory=list)
    user_params: list[UserParam] = field(default_factory=list)
    scans: list[Scan] = field(default_factory=list)
    scan_combination: str | None = None
    precursors: list[Precursor] = field(default_factory=list)
    products: list[Product] = field(default_factory=list)
    source: Source | None = None
    acquisition: Acquisition | None = None
    processing: list[Processing] = field(default_factory=list)
    extensions: dict[str, Extension] = field(default_factory=dict)
    ontology_versions: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class Spectrum(Header):
    """A header and parallel arrays.

    The keys of `arrays` are "mz", "intensity", "charge", the accession of another PSI-MS array
    type, or the name of a nonstandard array. `length_without_arrays` is the number of peaks
    that a spectrum of metadata only declares.
    """

    arrays: dict[str, Array] = field(default_factory=dict)
    length_without_arrays: int = field(default=0, kw_only=True)

    @property
    def length(self) -> int:
        """The number of peaks."""
        for array in self.arrays.values():
            return len(array.values)
        return self.length_without_arrays

    @property
    def mz(self) -> Values | None:
        return self.arrays["mz"].values if "mz" in self.arrays else None

    @property
    def intensity(self) -> Values | None:
        return self.arrays["intensity"].values if "intensity" in self.arrays else None


@dataclass(slots=True, kw_only=True)
class Inspection(Header):
    """A token's header, with its arrays still encoded and keyed as in `Spectrum`."""

    length: int
    arrays: dict[str, ArrayDescriptor]
    compression: str
    token_bytes: int
    document_bytes: int
