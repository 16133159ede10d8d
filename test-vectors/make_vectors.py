"""Write positive.json and negative.json. The tokens are built without tims2parquet."""

import gzip
import json
import sys
import zlib
from pathlib import Path

import brotli
import cbor2
import numpy as np

FOLDER = Path(__file__).parent
sys.path.insert(0, str(FOLDER.parent / "tests"))
from support import spectrl_wire as wire  # noqa: E402
from support.spectrl_wire import descriptor, framed, shuffled, signed, token_of  # noqa: E402

EMPTY = bytes.fromhex("a10000")
PAIR = np.array([100.5, 200.25], "<f8").tobytes()
OPTIONAL = {"revision": 1, "required": False}


def with_array(data=PAIR, encoding=(0, 1), *, length=2, changes=None, **declarations):
    array = descriptor(data, encoding, **declarations) | (changes or {})
    return token_of({0: length, 6: [array]})


def with_data(cbor_hex):
    """A token whose only content is these CBOR bytes, as the data of an optional extension."""
    document = cbor2.dumps({0: 0, 11: {"lab:x": {**OPTIONAL, "data": None}}})
    return framed(document[:-1] + bytes.fromhex(cbor_hex))


def with_header(key, value):
    return token_of({0: 0, key: value})


def quantized(indices, width, dtype=wire.FLOAT64, **parameters):
    encoding = (3, 1, {"scale": 1, "width": width, **parameters})
    return with_array(shuffled(indices, f"<u{width}"), encoding, dtype=dtype)


def rounded(words, width, bits, dtype=wire.FLOAT32):
    encoding = (4, 1, {"bits": bits, "width": width})
    return with_array(shuffled(words, f"<u{width}"), encoding, dtype=dtype, kind=wire.INTENSITY)


def positive():
    """name: (token, {array key: (numeric type, values)})"""
    pair = {"mz": ("float64", [100.5, 200.25])}
    document = wire.payload_of(with_array())
    charges = shuffled([5, 2**32 - 7], "<u4")
    return {
        "metadata only": (token_of({0: 12, 1: "scan=7"}), {}),
        "raw words": (with_array(), pair),
        "zlib payload": (framed(zlib.compress(document), "z"), pair),
        "brotli payload": (framed(brotli.compress(document), "b"), pair),
        "empty array": (with_array(b"", length=0), {"mz": ("float64", [])}),
        "shuffle keeps negative zero": (
            with_array(shuffled([-0.0, 1.5], "<f4"), (1, 1), dtype=wire.FLOAT32),
            {"mz": ("float32", [-0.0, 1.5])},
        ),
        "delta wraps around": (
            with_array(charges, (2, 1), dtype=wire.INT32, kind=wire.CHARGE),
            {"charge": ("int32", [5, -2])},
        ),
        "quantized delta wraps at its width": (
            quantized([200, 66], 1, scale=4, delta=True),
            {"mz": ("float64", [50.0, 2.5])},
        ),
        "largest quantized index": (
            quantized([0, 2**53 - 1], 8),
            {"mz": ("float64", [0.0, 2.0**53 - 1])},
        ),
        # The values are those of Java's StrictMath.expm1, which is fdlibm.
        "quantized logarithm": (
            quantized([2, 15], 2, scale=2, log=True),
            {"mz": ("float64", [1.718281828459045, 1807.0424144560632])},
        ),
        "quantized to float32": (
            quantized([1, 2**24 + 1], 4, wire.FLOAT32),
            {"mz": ("float32", [1.0, 2.0**24])},
        ),
        "rounded mantissa": (
            rounded([0x3FC0, 0xC120], 2, 7),
            {"intensity": ("float32", [1.5, -10.0])},
        ),
        "nonstandard array": (
            with_array(kind=wire.NONSTANDARD, changes={4: "noise"}),
            {"noise": pair["mz"]},
        ),
        "repeated accessions and every unit form": (
            with_header(
                2, [[1000511, [2, 31]], [1000511, [None, ["MS", 1]]], ["A:b", ["", "C:d"]]]
            ),
            {},
        ),
        "null record field": (with_header(8, {2: None, 6: None}), {}),
        "wide integer": (with_data("1b0000000000000001"), {}),
        "smallest safe integer": (with_data("3b001ffffffffffffe"), {}),
        "integral float beyond the safe range": (with_data("fa5a000000"), {}),
        "deepest nesting": (with_data("81" * 29 + "00"), {}),
    }


def bad_framing():
    deflated, squeezed = zlib.compress(EMPTY), brotli.compress(EMPTY)
    preset = zlib.compressobj(zdict=EMPTY)
    return {
        "empty": ("", "starts with"),
        "version 2": (signed("spectrl.v2.r.oQAA"), "version"),
        "four parts": ("spectrl.v3.r.oQAA", "five parts"),
        "six parts": (signed("spectrl.v3.r.oQAA.x"), "five parts"),
        "wrong checksum": ("spectrl.v3.r.oQAA.00000000", "checksum"),
        "uppercase checksum": (framed(EMPTY)[:-8] + framed(EMPTY)[-8:].upper(), "checksum"),
        "trailing newline": (framed(EMPTY) + "\n", "checksum"),
        "mode auto": (signed("spectrl.v3.auto.oQAA"), "mode"),
        "padding": (signed("spectrl.v3.r.oQAYAA=="), "base64url"),
        "standard alphabet": (signed("spectrl.v3.r.oQAY/w"), "base64url"),
        "unused bits set": (signed("spectrl.v3.r.oQAYAB"), "canonical"),
        "impossible base64 length": (signed("spectrl.v3.r.oQAAA"), "base64url"),
        "gzip": (framed(gzip.compress(EMPTY, mtime=0), "z"), "decompress"),
        "bare deflate": (framed(deflated[2:-4], "z"), "decompress"),
        "preset dictionary": (framed(preset.compress(EMPTY) + preset.flush(), "z"), "decompress"),
        "wrong Adler-32": (framed(deflated[:-1] + b"\x00", "z"), "decompress"),
        "truncated zlib": (framed(deflated[:-1], "z"), "complete"),
        "two zlib streams": (framed(deflated * 2, "z"), "complete"),
        "truncated brotli": (framed(squeezed[:-1], "b"), "complete"),
        "two brotli streams": (framed(squeezed * 2, "b"), "decompress"),
        "expands beyond 16 MiB": (framed(brotli.compress(bytes(2**25), quality=5), "b"), "limit"),
    }


def bad_cbor():
    return {
        "no document": (framed(b""), "truncated"),
        "trailing CBOR": (framed(EMPTY + b"\x00"), "trailing"),
        "truncated string": (with_data("6561"), "truncated"),
        "truncated float": (with_data("fb3f"), "truncated"),
        "duplicate key": (with_data("a20100180101"), "not valid CBOR"),
        "boolean key": (with_data("a1f500"), "map key"),
        "byte string key": (with_data("a14000"), "map key"),
        "tag": (with_data("c24101"), "tags"),
        "undefined": (with_data("f7"), "simple"),
        "indefinite list": (with_data("9fff"), "indefinite"),
        "invalid UTF-8": (with_data("61ff"), "not valid CBOR"),
        "NaN": (with_data("f97e00"), "finite"),
        "integral float": (with_data("f94200"), "as an integer"),
        "negative zero": (with_data("f98000"), "as an integer"),
        "integer above the safe range": (with_data("1b0020000000000000"), "safe range"),
        "integer below the safe range": (with_data("3b001fffffffffffff"), "safe range"),
        "nested too deeply": (with_data("81" * 30 + "00"), "nesting"),
        "too many items": (with_data("9affffffff"), "items"),
    }


def bad_headers():
    wide = [descriptor(b"", kind=1000900 + i) for i in range(65)]
    return {
        "root is a list": (token_of([0]), "map"),
        "no length": (token_of({1: "a"}), "key 0"),
        "boolean length": (token_of({0: True}), "integer"),
        "beyond the peak budget": (token_of({0: 1_000_001}), "budget"),
        "beyond the array budget": (with_header(6, wide), "budget"),
        "beyond the memory budget": (token_of({0: 10**6, 6: wide[:9]}), "budget"),
        "unknown root key": (with_header(13, 0), "keys"),
        "boolean value": (with_header(2, [[1000511, True]]), "number or text"),
        "eight-digit tail": (with_header(2, [[10**7, None]]), "9999999"),
        "unit is no accession": (with_header(2, [[1, [1, "second"]]]), "accession"),
        "unit with three members": (with_header(2, [[1, [1, ["MS", 1, 2]]]]), "integer"),
        "user parameter type": (with_header(7, [{"n": "a", "t": "xsd:int"}]), "keys"),
        "version in a source": (with_header(8, {4: "1.0"}), "keys"),
        "unknown component kind": (with_header(9, {8: {9: [{10: "lens"}]}}), "detector"),
        "extension without data": (with_header(11, {"lab:x": OPTIONAL}), "missing"),
        "extension without namespace": (with_header(11, {"x": {}}), "namespaced"),
        "empty ontology version": (with_header(12, {"MS": ""}), "nonempty"),
        "descriptor key 3": (with_array(changes={3: 0}), "keys"),
        "array twice": (with_header(6, [descriptor(b"")] * 2), "more than once"),
        "nonstandard without name": (with_array(kind=wire.NONSTANDARD), "name"),
        "nonstandard named mz": (with_array(kind=wire.NONSTANDARD, changes={4: "mz"}), "name"),
        "type as a parameter": (with_array(changes={8: [[wire.FLOAT32, None]]}), "restates"),
        "wrong fidelity": (with_array(changes={7: 1}), "fidelity"),
        "empty parameter map": (with_array(encoding=(0, 1, {})), "nonempty"),
        "parameter for raw words": (with_array(encoding=(0, 1, {"width": 8})), "parameters"),
        "zero scale": (quantized([0, 0], 1, scale=0), "positive"),
        "quantized int32": (quantized([0, 0], 1, wire.INT32), "int32"),
    }


def undecodable():
    required = {"lab:x": {"revision": 1, "required": True, "data": 0}}
    return {
        "unknown encoding": (with_array(encoding=("lab:secret", 1)), "unknown"),
        "unknown revision": (with_array(encoding=(0, 2)), "unknown"),
        "required extension": (with_header(11, required), "required"),
        "required array extension": (with_array(changes={11: required}), "required"),
        "too few bytes": (with_array(length=3), "24 bytes"),
        "beyond the cap on encoded bytes": (with_array(bytes(97)), "limit"),
        "negative m/z": (with_array(np.array([-1, 1], "<f8").tobytes()), "negative"),
        "infinite value": (with_array(np.array([1, np.inf], "<f8").tobytes()), "finite"),
        "index beyond the safe range": (quantized([0, 2**53], 8), "index"),
        "expm1 overflows": (quantized([0, 710], 2, log=True), "finite"),
        "float32 overflows": (quantized([0, 89], 1, wire.FLOAT32, log=True), "finite"),
        "rounded word too large": (rounded([0, 2**16], 4, 7), "more bits"),
        "rounded to infinity": (rounded([0, 0x7F80], 2, 7), "finite"),
        "more bits than float32": (rounded([0, 0], 4, 24), "bits or width"),
    }


def vectors():
    accepted = [
        {
            "name": name,
            "token": token,
            "arrays": {key: {"type": kind, "values": v} for key, (kind, v) in arrays.items()},
        }
        for name, (token, arrays) in positive().items()
    ]
    rejected = [
        {"name": name, "token": token, "inspectable": group is undecodable, "message": message}
        for group in (bad_framing, bad_cbor, bad_headers, undecodable)
        for name, (token, message) in group().items()
    ]
    return {"positive": accepted, "negative": rejected}


if __name__ == "__main__":
    for kind, entries in vectors().items():
        lines = ",\n".join(json.dumps(entry) for entry in entries)
        (FOLDER / f"{kind}.json").write_text(f"[\n{lines}\n]\n")
