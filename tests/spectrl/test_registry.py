import dataclasses

import numpy as np
import pytest

from tims2parquet import spectrl as sp
from tims2parquet.spectrl import registry

HALF = sp.CustomEncoding(
    encode=lambda values, parameters: (values * parameters["gain"]).astype("<f2").tobytes(),
    decode=lambda data, dtype, length, parameters: (
        np.frombuffer(data, "<f2", length).astype(dtype) / parameters["gain"]
    ),
    validate=lambda parameters: parameters["gain"],
    lossy=True,
    dtypes=("float64",),
)


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(registry, "_encodings", {})
    monkeypatch.setattr(registry, "_extensions", {})


def round_trip(values=(0.5, 3), **parameters):
    spectrum = sp.Spectrum({"intensity": sp.Array(values)})
    encodings = {"intensity": sp.Operation("lab:half", parameters, revision=2)}
    return sp.decode(sp.encode(spectrum, encodings=encodings))


def test_a_custom_encoding_is_applied_and_recorded():
    sp.register_encoding("lab:half", HALF, revision=2)
    array = round_trip(gain=4).arrays["intensity"]
    assert array.values.tolist() == [0.5, 3]
    assert array.processing[0].parameters == {"encoding": ["lab:half", 2, {"gain": 4}]}
    with pytest.raises(sp.SpectrlError, match="lab:half failed"):
        round_trip()
    with pytest.raises(sp.SpectrlError, match="does not support float32"):
        round_trip(np.ones(2, "float32"), gain=4)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"encode": lambda *_: bytes(97)}, "limit"),
        ({"encode": lambda *_: 4}, "bytes"),
        ({"decode": lambda *_: 1 / 0}, "failed: division"),
        ({"decode": lambda *_: np.ones(3)}, "2 float64 values"),
        ({"decode": lambda *_: np.ones(2, "float32")}, "2 float64 values"),
        ({"decode": lambda *_: np.full(2, np.nan)}, "finite"),
    ],
)
def test_a_faulty_encoding_is_caught(fault, message):
    sp.register_encoding("lab:half", dataclasses.replace(HALF, **fault), revision=2)
    with pytest.raises(sp.SpectrlError, match=message):
        round_trip(gain=1)


@pytest.mark.parametrize(
    ("identifier", "message"),
    [("lab:half", "already"), ("spectrl:half", "reserved"), ("half", "namespaced"), (3, "namesp")],
)
def test_registration_replaces_nothing(identifier, message):
    sp.register_encoding("lab:half", HALF)
    with pytest.raises(sp.SpectrlError, match=message):
        sp.register_encoding(identifier, HALF)


def test_a_registered_extension_may_be_required_and_is_validated():
    def decoded(data):
        extensions = {"lab:score": sp.Extension(data, required=True)}
        return sp.decode(sp.encode(sp.Spectrum(extensions=extensions))).extensions["lab:score"]

    sp.register_extension("lab:score", float)
    assert decoded(0.5) == sp.Extension(0.5, required=True)
    with pytest.raises(sp.SpectrlError, match="lab:score failed"):
        decoded("high")
