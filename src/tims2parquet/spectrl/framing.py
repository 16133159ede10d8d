"""The outside of a token: `spectrl.v3.<mode>.<payload>.<checksum>` around a CBOR document."""

import base64
import binascii
import zlib
from collections.abc import Callable
from typing import Literal, TypeAlias

import brotli

from .errors import SpectrlError, TooLargeError, expected
from .limits import MAX_PAYLOAD_BYTES, check_limit

Compression: TypeAlias = Literal["z", "r", "b", "auto"]

ZLIB_LEVEL = 6
_BROTLI_QUALITY = 5
_BROTLI_STEP_BYTES = 2**18
_MAX_TOKEN_BYTES = len("spectrl.v3.z..00000000") + (4 * MAX_PAYLOAD_BYTES + 2) // 3

# In the order that settles a tie in "auto".
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "z": lambda document: zlib.compress(document, ZLIB_LEVEL),
    "r": lambda document: document,
    "b": lambda document: brotli.compress(document, quality=_BROTLI_QUALITY),
}
# The three characters of standard base64 that base64url lacks become one that both lack.
_TO_STANDARD_BASE64 = bytes.maketrans(b"-_+/=", b"+/!!!")


def check_compression(compression: str) -> None:
    if compression != "auto" and compression not in _COMPRESSORS:
        raise expected("the compression 'z', 'r', 'b' or 'auto'", compression)


def wrap(document: bytes, compression: Compression) -> str:
    """The token that carries a CBOR document."""
    check_limit("bytes of CBOR", len(document), MAX_PAYLOAD_BYTES)
    modes = _COMPRESSORS if compression == "auto" else (compression,)
    payloads = {mode: _COMPRESSORS[mode](document) for mode in modes}
    mode = min(payloads, key=lambda mode: len(payloads[mode]))
    check_limit("bytes of payload", len(payloads[mode]), MAX_PAYLOAD_BYTES)
    body = b"spectrl.v3.%b.%b" % (mode.encode(), _base64url(payloads[mode]))
    return (b"%b.%b" % (body, _checksum(body))).decode("ascii")


def unwrap(token: str) -> tuple[str, bytes]:
    """A token's compression mode and CBOR document."""
    check_limit("token bytes", len(token), _MAX_TOKEN_BYTES)
    if not token.startswith("spectrl.") or not token.isascii():
        raise expected("an ASCII token that starts with 'spectrl.v3.'", token)
    text = token.encode("ascii")
    parts = text.split(b".", 5)
    if parts[1] != b"v3":
        raise expected("format version 'v3'", parts[1].decode())
    if len(parts) != 5:
        raise SpectrlError("a token has five parts between dots; check that it was copied whole")
    if _checksum(text.rpartition(b".")[0]) != parts[4]:
        raise SpectrlError("the checksum does not match; the token was altered, so copy it again")
    mode = parts[2].decode()
    if mode not in _COMPRESSORS:
        raise expected("the compression mode 'z', 'r' or 'b'", mode)
    payload = _from_base64url(parts[3])
    if mode == "r":
        return mode, payload
    try:
        document, complete = _inflate(payload) if mode == "z" else _unbrotli(payload)
    except (zlib.error, brotli.error) as error:
        raise SpectrlError(f"the payload does not decompress in mode {mode}: {error}") from None
    if len(document) > MAX_PAYLOAD_BYTES:
        raise TooLargeError(
            f"the payload expands beyond the format's limit of {MAX_PAYLOAD_BYTES:,} bytes"
        )
    if not complete:
        raise SpectrlError("the payload is not exactly one complete compressed stream")
    return mode, document


def _checksum(body: bytes) -> bytes:
    return b"%08x" % zlib.crc32(body)


def _base64url(payload: bytes) -> bytes:
    return base64.urlsafe_b64encode(payload).rstrip(b"=")


def _from_base64url(text: bytes) -> bytes:
    padded = text.translate(_TO_STANDARD_BASE64) + b"=" * (-len(text) % 4)
    try:
        payload = binascii.a2b_base64(padded, strict_mode=True)
    except binascii.Error:
        raise SpectrlError("the payload is not unpadded base64url") from None
    last_group = payload[len(payload) - len(payload) % 3 :]
    if not text.endswith(_base64url(last_group)):
        raise SpectrlError("the payload is not canonical base64url: its unused bits are not zero")
    return payload


def _inflate(payload: bytes) -> tuple[bytes, bool]:
    stream = zlib.decompressobj()
    document = stream.decompress(payload, MAX_PAYLOAD_BYTES + 1)
    return document, stream.eof and not stream.unused_data


def _unbrotli(payload: bytes) -> tuple[bytes, bool]:
    # Brotli's limit is approximate, hence small steps. It raises on trailing data by itself.
    stream = brotli.Decompressor()
    pieces = [stream.process(payload, output_buffer_limit=_BROTLI_STEP_BYTES)]
    size = len(pieces[0])
    while pieces[-1] and size <= MAX_PAYLOAD_BYTES and not stream.is_finished():
        pieces.append(stream.process(b"", output_buffer_limit=_BROTLI_STEP_BYTES))
        size += len(pieces[-1])
    return b"".join(pieces), stream.is_finished()
