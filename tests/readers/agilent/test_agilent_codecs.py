"""The decoding kernels on streams that real runs do not show."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import needs

from tims2parquet.readers import lzf
from tims2parquet.readers.agilent import codecs
from tims2parquet.simulate.lzf import lzf_compress


def decode_runs(stream, first, end):
    tof, intensity = np.empty(end, np.int32), np.empty(end)
    found = codecs.decode_runs(np.frombuffer(stream, np.uint8), first, end, tof, intensity)
    return found if found < 0 else list(zip(tof[:found], intensity[:found], strict=True))


def jump(zeros, width):
    return ~(zeros << 2 | (1, 2, 4, 8).index(width))


def test_runs_of_every_width():
    values = (70_000, jump(2, 1), 127, 0, jump(0, 2), 300, jump(1, 8), 2**40, jump(3, 4), 5)
    stream = struct.pack("<iibbbhhqqi", *values)
    assert decode_runs(stream, 10, 22) == [(10, 70_000), (13, 127), (15, 300), (17, 2**40), (21, 5)]


@pytest.mark.parametrize(
    ("stream", "problem"),
    [
        (struct.pack("<ii", jump(10, 4), 1), codecs.OUTSIDE_AXIS),
        (struct.pack("<i9q", jump(0, 8), *[-(2**63)] * 8, 1), codecs.OUTSIDE_AXIS),
        (struct.pack("<ih", 1, 1), codecs.CUT_OFF),
    ],
)
def test_bad_runs(stream, problem):
    assert decode_runs(stream, 0, 10) == problem


def expand(stream, size):
    out = np.zeros(size + lzf.SPARE_BYTES, np.uint8)
    source = lzf.with_words(np.frombuffer(stream, np.uint8))
    found = lzf.decompress(*source, 0, len(stream), *lzf.with_words(out))
    return found if found < 0 else out[:found].tobytes()


@given(st.lists(st.tuples(st.binary(min_size=1, max_size=20), st.integers(1, 60)), max_size=8))
def test_lzf_round_trip(repeats):
    data = b"".join(period * count for period, count in repeats)
    assert expand(lzf_compress(data), len(data)) == data


@given(st.binary(max_size=40), st.integers(11, 600))
def test_lzf_agrees_with_liblzf_on_any_stream(tail, size):
    stream = b"\x0a" + bytes(range(11)) + tail
    try:
        expected = needs.liblzf().decompress(stream, size)
    except ValueError:
        expected = None
    found = expand(stream, size)
    assert (found if isinstance(found, bytes) else None) == expected
