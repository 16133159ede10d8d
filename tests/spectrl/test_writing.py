import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import spectrl_wire as wire
from support.spectrl_generate import random_spectrum

from tims2parquet import spectrl as sp

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def spectrum_of(**columns):
    return sp.Spectrum({key: sp.Array(values) for key, values in columns.items()})


def floats(**bounds):
    return st.sampled_from([32, 64]).flatmap(
        lambda width: arrays(
            f"float{width}",
            st.integers(0, 30),
            elements=st.floats(width=width, allow_nan=False, allow_infinity=False, **bounds),
        )
    )


@seeded
@given(floats() | arrays("int32", st.integers(0, 30)), st.sampled_from([0, 1, 2]))
def test_exact_encodings_keep_every_bit(values, identifier):
    token = sp.encode(spectrum_of(x=values), encodings={"x": sp.Operation(identifier)})
    decoded = sp.decode(token).arrays["x"].values
    assert (decoded.dtype, decoded.tobytes()) == (values.dtype, values.tobytes())


@seeded
@given(floats(min_value=0) | floats(min_value=50, max_value=5000), st.sampled_from("rz"))
def test_the_default_profile_keeps_its_bounds(values, compression):
    token = sp.encode(spectrum_of(mz=values, intensity=values, x=values), compression=compression)
    decoded, source = sp.decode(token), np.sort(values).astype("float64")
    # Rounded words bound subnormal numbers absolutely.
    slack = np.finfo(values.dtype).smallest_normal * 2.0**-13
    assert decoded.mz.dtype == decoded.intensity.dtype == values.dtype
    assert np.all(abs(decoded.mz - source) <= 1e-7 * source)
    assert np.all(abs(decoded.intensity - source) <= np.maximum(2.78e-4 * source, slack))
    assert np.array_equal(decoded.arrays["x"].values, source)


def test_rich_metadata_survive_a_lossless_token():
    for seed in range(0, 120, 3):
        spectrum = random_spectrum(seed)
        assert sp.decode(sp.encode(spectrum, lossless=True)) == spectrum


def test_peaks_are_sorted_stably_without_touching_the_input():
    spectrum = spectrum_of(mz=np.tile([2.0, 1.0], 50), order=np.arange(100))
    order = sp.decode(sp.encode(spectrum)).arrays["order"].values
    assert order.tolist() == [*range(1, 100, 2), *range(0, 100, 2)]
    assert spectrum.mz[0] == 2


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([1, 2], "float64"),
        (np.array([1, 2], "int64"), "int32"),
        (np.array([1, 2], ">f4"), "float32"),
        (np.array([1.0, 9, 2])[::2], "float64"),
        (np.frombuffer(np.array([1.0, 2]).tobytes()), "float64"),
    ],
)
def test_inputs_take_one_of_the_three_numeric_types(values, dtype):
    mz = sp.decode(sp.encode(spectrum_of(mz=values), lossless=True)).mz
    assert (mz.dtype, mz.tolist()) == (dtype, [1, 2])


def test_equal_metadata_have_one_spelling():
    def token(value, data):
        extensions = {"lab:x": sp.Extension(data)}
        return sp.encode(sp.Spectrum(params=[sp.Param("MS:1000511", value)], extensions=extensions))

    assert token(2, {"a": [0], 1: 0.5}) == token(np.float32(2), {1: np.float64(0.5), "a": (-0.0,)})


def test_auto_takes_the_shortest_mode():
    for spectrum in (sp.Spectrum(), random_spectrum(2), spectrum_of(x=np.arange(5000))):
        tokens = [sp.encode(spectrum, compression=mode) for mode in "zrb"]
        assert sp.encode(spectrum, compression="auto") == min(tokens, key=len)


def test_a_lossy_past_stays_on_record():
    token = sp.encode(spectrum_of(mz=np.linspace(100, 900, 50)), compression="r")
    (step,) = sp.decode(sp.encode(sp.decode(token), lossless=True)).arrays["mz"].processing
    assert step.operation == "spectrl:lossy-encoding"
    assert step.parameters == {"encoding": wire.document_of(token)[6][0][2]}


def test_a_lossy_encoding_turns_int32_into_float64():
    token = sp.encode(
        spectrum_of(charge=np.array([1, 2], "int32")),
        encodings={"charge": sp.Operation(3, {"scale": 1.0, "width": 1})},
        allow_lossy_unknown=True,
    )
    assert sp.inspect(token).arrays["charge"].dtype == "float64"


def test_threads_write_the_same_tokens():
    spectra = [random_spectrum(seed) for seed in range(30)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(sp.encode, spectra)) == list(map(sp.encode, spectra))


def with_data(data):
    return sp.Spectrum(extensions={"lab:x": sp.Extension(data)})


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("spectrum", "message"),
    [
        (spectrum_of(mz=[1], intensity=[1, 2]), "one length"),
        (spectrum_of(mz=[-1]), "negative"),
        (spectrum_of(intensity=[np.nan]), "finite"),
        (spectrum_of(mz=[[1]]), "one-dimensional"),
        (spectrum_of(mz=["a"]), "numbers"),
        (spectrum_of(x=np.array([2**31])), "int32"),
        (spectrum_of(**{"MS:1000514": [1]}), "use mz"),
        (spectrum_of(**{"UO:0000001": [1]}), "seven digits"),
        (spectrum_of(**{"": [1]}), "nonempty"),
        (sp.Spectrum({"mz": np.ones(1)}), "an Array"),
        (sp.Spectrum({"a": sp.Array([1], name="b")}), "equal its key"),
        (sp.Spectrum({"a": sp.Array([1], params=[sp.Param("MS:1000521")])}), "restates"),
        (sp.Spectrum(params=[sp.Param("ms level", 2)]), "params: expected an accession"),
        (sp.Spectrum(params=[sp.Param("MS:1000511", True)]), "number or text"),
        (sp.Spectrum(params=[sp.Param("MS:1000511", np.inf)]), "finite"),
        (sp.Spectrum(params=[sp.Param("MS:1000511", 2**53)]), "as text"),
        (sp.Spectrum(user_params=[sp.UserParam("")]), "nonempty"),
        (sp.Spectrum(scans=[sp.Precursor()]), "a Scan"),
        (sp.Spectrum(id="\ud800"), "CBOR"),
        (with_data({1.5: 0}), "map key"),
        (with_data(cycle()), "nesting"),
        (with_data([0] * 100_000), "items"),
        (dataclasses.replace(with_data(0), arrays={"mz": sp.Array([2, 1])}), "extensions"),
    ],
)
def test_invalid_spectra_are_refused(spectrum, message):
    with pytest.raises(sp.SpectrlError, match=message):
        sp.encode(spectrum)


ROUNDED = sp.Operation(4, {"bits": 12, "width": 4})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compression": "gzip"}, "compression"),
        ({"encodings": {"y": ROUNDED}}, "only for the arrays"),
        ({"encodings": {"x": ROUNDED}}, "allow_lossy_unknown"),
        ({"encodings": {"mz": ROUNDED}, "lossless": True}, "lossless"),
        ({"encodings": {"mz": 2}}, "an Operation"),
        ({"encodings": {"mz": sp.Operation(5)}}, "unknown"),
        ({"encodings": {"mz": sp.Operation(3, {"scale": 1})}}, "width"),
        ({"encodings": {"mz": sp.Operation(3, {"scale": 1, "width": 1})}}, "cannot hold"),
    ],
)
def test_invalid_options_are_refused(options, message):
    with pytest.raises(sp.SpectrlError, match=message):
        sp.encode(spectrum_of(mz=[256], x=[1]), **options)


def test_the_writer_nests_exactly_as_deep_as_a_reader():
    data = 0
    for _ in range(29):
        data = [data]
    assert sp.decode(sp.encode(with_data(data))) == with_data(data)
    with pytest.raises(sp.TooLargeError):
        sp.encode(with_data([data]))
