"""Agreement with the reference package. SPECTRL_SEEDS=4000 makes a long campaign of it."""

import os
import random

import numpy as np
import pytest
from support import spectrl_wire as wire
from support.spectrl_generate import Generator, damaged, random_spectrum
from support.spectrl_reference import COMPRESSIONS, comparable, reference, to_reference

from tims2parquet import spectrl as sp

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
SEEDS = range(int(os.environ.get("SPECTRL_SEEDS", "60")))


def outcome(error, function, *arguments, **options):
    try:
        return function(*arguments, **options)
    except error:
        return None


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_tokens_are_identical_and_decode_alike(compression, lossless):
    for seed in SEEDS:
        spectrum = random_spectrum(seed)
        token = sp.encode(spectrum, lossless=lossless, compression=compression)
        theirs = reference.encode_spectrum(
            to_reference(spectrum), lossless=lossless, compression=COMPRESSIONS[compression]
        )
        assert token == theirs, seed
        decoded = comparable(to_reference(sp.decode(theirs)))
        assert decoded == comparable(reference.decode_token(token)), seed


@pytest.mark.parametrize("length", [1_000, 2_047, 2_049, 6_000, 30_000])
def test_large_arrays_get_the_same_encodings(length):
    for seed in SEEDS[::25]:
        make = Generator(seed + length)
        arrays = {key: sp.Array(make.values(length, signed=False)) for key in ("mz", "intensity")}
        spectrum = sp.Spectrum(arrays)
        assert sp.encode(spectrum) == reference.encode_spectrum(to_reference(spectrum)), seed


def test_explicit_encodings_succeed_and_fail_alike():
    written = 0
    for seed in range(5 * len(SEEDS)):
        pick = random.Random(seed).choice
        width = {"width": pick([1, 2, 4, 8, 8])}
        flags = {"log": pick([False, True]), "delta": pick([False, True])}
        operation = pick(
            [
                sp.Operation(pick([0, 1, 2])),
                sp.Operation(3, {"scale": pick([1, 0.3, 3600, 1e9, 1e-300]), **width, **flags}),
                sp.Operation(4, {"bits": pick([0, 1, 7, 12, 23, 24, 52]), **width}),
            ]
        )
        spectrum = sp.Spectrum({"intensity": sp.Array(Generator(seed).values(9, signed=True))})
        wire_form = [operation.identifier, 1, operation.parameters][
            : 2 + bool(operation.parameters)
        ]
        token = outcome(sp.SpectrlError, sp.encode, spectrum, encodings={"intensity": operation})
        assert token == outcome(
            ValueError,
            reference.encode_spectrum,
            to_reference(spectrum),
            array_encodings={"intensity": {"encoding": wire_form}},
        ), seed
        if token:
            written += 1
            decoded = comparable(to_reference(sp.decode(token)))
            assert decoded == comparable(reference.decode_token(token)), seed
    assert len(SEEDS) < written < 5 * len(SEEDS)


def test_top_n_keeps_the_same_peaks_and_record():
    for seed in SEEDS:
        spectrum = random_spectrum(seed, extensions=False)
        if spectrum.intensity is not None:
            theirs = reference.top_n(to_reference(spectrum), seed % 9)
            assert sp.encode(sp.top_n(spectrum, seed % 9)) == reference.encode_spectrum(theirs), (
                seed
            )


def test_dropping_user_params_leaves_the_same_record():
    for seed in SEEDS:
        spectrum = random_spectrum(seed)
        theirs = reference.encode_spectrum(to_reference(spectrum), drop_user_params=True)
        assert sp.encode(sp.drop_user_params(spectrum)) == theirs, seed


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(sp.decode, reference.decode_token), (sp.inspect, reference.inspect_token)],
)
def test_the_same_damaged_tokens_are_accepted(ours, theirs):
    verdicts = []
    for seed in SEEDS:
        intact = sp.encode(random_spectrum(seed), compression="rrrzb"[seed % 5])
        for variant in range(10):
            token = damaged(intact, 10 * seed + variant)
            verdicts.append(outcome(sp.SpectrlError, ours, token) is not None)
            assert verdicts[-1] == (outcome(ValueError, theirs, token) is not None), token
    assert 0.05 < np.mean(verdicts) < 0.5


def test_tokens_are_found_in_each_others_urls():
    token, base = sp.encode(random_spectrum(1)), "https://example.org/view?a=1"
    assert reference.extract_token(sp.to_url(token, base)) == token
    assert sp.from_url(reference.to_fragment(token, base)) == token
    assert sp.from_url(reference.to_query(token, base)) == token
    assert sp.from_url(reference.to_data_uri(token)) == token


def test_the_reference_agrees_with_our_vectors():
    for vector in wire.vectors("positive"):
        ours = comparable(to_reference(sp.decode(vector["token"])))
        theirs = comparable(reference.decode_token(vector["token"]))
        for name in ("mz", "intensity", "charge", "extra_arrays", "params"):
            assert ours[name] == theirs[name], vector["name"]
    for vector in wire.vectors("negative"):
        assert outcome(ValueError, reference.decode_token, vector["token"]) is None, vector["name"]
        inspection = outcome(ValueError, reference.inspect_token, vector["token"])
        assert (inspection is not None) == vector["inspectable"], vector["name"]
