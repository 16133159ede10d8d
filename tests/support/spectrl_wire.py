"""Builds and opens tokens without the package, so that tests can make ones it never would."""

import base64
import json
import zlib
from pathlib import Path

import brotli
import cbor2
import numpy as np

VECTOR_FOLDER = Path(__file__).parents[2] / "test-vectors"
FLOAT32, FLOAT64, INT32 = 1000521, 1000523, 1000519
MZ, INTENSITY, CHARGE, NONSTANDARD = 1000514, 1000515, 1000516, 1000786


def signed(body):
    return f"{body}.{zlib.crc32(body.encode()):08x}"


def framed(payload, mode="r"):
    return signed(f"spectrl.v3.{mode}.{base64.urlsafe_b64encode(payload).decode().rstrip('=')}")


def token_of(document):
    return framed(cbor2.dumps(document, canonical=True))


def payload_of(token):
    text = token.split(".")[3]
    return base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))


def document_of(token):
    expand = {"r": bytes, "z": zlib.decompress, "b": brotli.decompress}[token.split(".")[2]]
    return cbor2.loads(expand(payload_of(token)))


def shuffled(words, dtype):
    words = np.array(words, dtype)
    return words.view(np.uint8).reshape(-1, words.itemsize).T.tobytes()


def descriptor(data, encoding=(0, 1), *, dtype=FLOAT64, kind=MZ):
    return {0: dtype, 1: kind, 2: list(encoding), 5: data, 7: int(encoding[0] in (3, 4))}


def vectors(kind):
    """The published "positive" or "negative" test vectors."""
    return json.loads((VECTOR_FOLDER / f"{kind}.json").read_text())
