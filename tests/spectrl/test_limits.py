import subprocess
import sys
import tracemalloc
import zlib

import brotli
import numpy as np
import pytest
from support import spectrl_wire as wire
from support.spectrl_generate import damaged, random_spectrum

from tims2parquet import spectrl as sp

MIB = 2**20
SPECTRUM = sp.Spectrum({"mz": sp.Array(np.arange(10.0)), "charge": sp.Array(np.ones(10, "int32"))})


@pytest.mark.parametrize("name", ["token_bytes", "peaks", "arrays", "array_bytes"])
def test_budgets_are_inclusive_and_the_same_for_writing_and_reading(name):
    token = sp.encode(SPECTRUM)
    needed = {"token_bytes": len(token), "peaks": 10, "arrays": 2, "array_bytes": 120}[name]
    for function, argument in ((sp.encode, SPECTRUM), (sp.decode, token), (sp.inspect, token)):
        assert function(argument, budgets=sp.Budgets(**{name: needed})) == function(argument)
        with pytest.raises(sp.TooLargeError, match=name.replace("_", " ")):
            function(argument, budgets=sp.Budgets(**{name: needed - 1}))


def test_hard_limits_outlast_unlimited_budgets():
    unlimited = sp.Budgets.unlimited()
    token = sp.encode(sp.Spectrum(length_without_arrays=4_000_000))
    assert sp.decode(token, budgets=unlimited).length == 4_000_000
    with pytest.raises(sp.TooLargeError):
        sp.decode(wire.token_of({0: 4_000_001}), budgets=unlimited)
    with pytest.raises(sp.TooLargeError):
        sp.encode(sp.Spectrum(length_without_arrays=4_000_001))
    with pytest.raises(sp.TooLargeError, match="bytes of CBOR"):
        sp.encode(sp.Spectrum({"x": sp.Array(np.zeros(2 * MIB))}))


@pytest.mark.parametrize("mode", ["z", "b"])
def test_a_document_of_exactly_16_mib_is_read(mode):
    token = sp.encode(sp.Spectrum(id="x" * (16 * MIB - 11)), compression=mode)
    assert sp.inspect(token).document_bytes == 16 * MIB
    with pytest.raises(sp.SpectrlError, match="payload"):
        sp.inspect(wire.framed(wire.payload_of(token) + b"\x00", mode))


@pytest.mark.parametrize(
    "make_token",
    [
        lambda: wire.framed(zlib.compress(bytes(100 * MIB), 1), "z"),
        lambda: wire.framed(brotli.compress(bytes(100 * MIB), quality=1), "b"),
        lambda: wire.framed(zlib.compress(b"\x9a\x00\x80\x00\x00" + b"\x80" * 8 * MIB, 1), "z"),
    ],
    ids=["zlib", "brotli", "empty lists"],
)
def test_small_tokens_cannot_claim_much_memory(make_token):
    token = make_token()
    tracemalloc.start()
    try:
        with pytest.raises(sp.TooLargeError, match="format's limit"):
            sp.inspect(token)
        assert tracemalloc.get_traced_memory()[1] < 40 * MIB
    finally:
        tracemalloc.stop()


def test_damage_raises_only_our_error():
    messages = []
    for seed in range(20):
        token = sp.encode(random_spectrum(seed), compression="r")
        for variant in range(20):
            try:
                sp.decode(damaged(token, 20 * seed + variant))
            except sp.SpectrlError as error:
                messages.append(str(error))
    assert len(messages) > 200
    assert max(map(len, messages)) < 400


@pytest.mark.parametrize("token", [None, b"spectrl.v3.r.oQAA.0", "spectrl.v3.r.é.0", "spectrl."])
def test_things_that_are_no_tokens(token):
    with pytest.raises(sp.SpectrlError, match="expected"):
        sp.decode(token)


def test_inspection_does_not_load_numba():
    script = (
        "import sys; from tims2parquet import spectrl;"
        "print(spectrl.inspect(sys.argv[1]).length, 'numba' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, sp.encode(SPECTRUM)])
    assert output.split() == [b"10", b"False"]
