"""Translates our model into the reference package's, through its public classes only."""

import dataclasses

import numpy as np
from support import needs

from tims2parquet import spectrl as sp

reference, model = needs.peer("spectrl"), needs.peer("spectrl.model")

COMPRESSIONS = {"r": "raw", "z": "zlib", "b": "brotli", "auto": "auto"}
_CORE = ("mz", "intensity", "charge")
_GROUPS = {
    "windows": model.SpectrlScanWindow,
    "isolation_window": model.SpectrlIsolationWindow,
    "selected_ions": model.SpectrlSelectedIon,
    "activation": model.SpectrlActivation,
    "scans": model.SpectrlScan,
    "precursors": model.SpectrlPrecursor,
    "products": model.SpectrlProduct,
}


def _translate(value, name):
    if isinstance(value, list):
        return [_translate(item, name) for item in value]
    if name == "extensions":
        return {key: dataclasses.asdict(extension) for key, extension in value.items()}
    if isinstance(value, (sp.Param, sp.UserParam)):
        kind = model.SpectrlCvParam if isinstance(value, sp.Param) else model.SpectrlUserParam
        return kind(*dataclasses.astuple(value))
    if dataclasses.is_dataclass(value):
        return _GROUPS.get(name, dict)(**_present(value, type(value)))
    return value


def _present(value, kind):
    found = {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    return {name: _translate(v, name) for name, v in found.items() if v not in (None, [], {})}


def to_reference(spectrum):
    header = _present(spectrum, sp.Header)
    header["cv_versions"] = header.pop("ontology_versions", {})
    if "scan_combination" in header:
        header["scan_combination"] = model.SpectrlCvParam(header["scan_combination"])
    arrays = spectrum.arrays
    for name in ("name", "unit", "params", "user_params", "processing", "extensions"):
        header[f"array_{name}s" if name in ("name", "unit") else f"array_{name}"] = {
            key: _translate(getattr(array, name), name)
            for key, array in arrays.items()
            if getattr(array, name)
        }
    return reference.InlineSpectrum(
        spectrum.length,
        extra_arrays={key: array.values for key, array in arrays.items() if key not in _CORE},
        **{key: arrays[key].values for key in _CORE if key in arrays},
        **header,
    )


def comparable(spectrum):
    """A reference spectrum as plain data, in which arrays are equal only bit for bit."""

    def exact(values):
        return (values.dtype, values.tobytes()) if isinstance(values, np.ndarray) else values

    names = [field.name for field in dataclasses.fields(reference.InlineSpectrum)]
    plain = {name: exact(getattr(spectrum, name)) for name in names}
    plain["extra_arrays"] = {key: exact(values) for key, values in spectrum.extra_arrays.items()}
    plain["array_names"] = {key: name for key, name in spectrum.array_names.items() if name != key}
    return plain
