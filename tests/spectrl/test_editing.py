import numpy as np
import pytest

from tims2parquet import spectrl as sp

LEVEL, TIC = sp.Param("MS:1000511", 2), sp.Param("MS:1000285", 26)


def four_peaks(**header):
    arrays = {"mz": [400, 300, 200, 100], "intensity": [9, 8, 8, 1], "rank": np.arange(4)}
    arrays = {key: sp.Array(values) for key, values in arrays.items()}
    return sp.Spectrum(arrays, params=[LEVEL, TIC], **header)


def test_top_n_prefers_low_mz_in_a_tie_and_records_itself():
    spectrum = four_peaks()
    kept = sp.top_n(spectrum, 2)
    assert kept.mz.tolist() == [200, 400]
    assert kept.arrays["rank"].values.tolist() == [2, 0]
    assert kept.params == [LEVEL]
    assert kept.processing == [
        sp.Processing(
            operation="spectrl:peak-selection",
            revision=1,
            parameters={"method": "highest-intensity", "inputPeakCount": 4, "outputPeakCount": 2},
            source_params=[TIC],
        )
    ]
    assert spectrum == four_peaks()


def test_top_n_at_its_ends():
    assert sp.top_n(four_peaks(), 0).length == 0
    assert sp.top_n(four_peaks(), 4) == four_peaks()


@pytest.mark.parametrize(
    ("spectrum", "n", "message"),
    [
        (four_peaks(), -1, "number of peaks"),
        (four_peaks(extensions={"lab:x": sp.Extension(0)}), 1, "extensions"),
        (sp.Spectrum({"mz": sp.Array([1, 2])}), 1, "intensity array"),
    ],
)
def test_top_n_refuses(spectrum, n, message):
    with pytest.raises(sp.SpectrlError, match=message):
        sp.top_n(spectrum, n)


def test_dropped_user_params_are_counted():
    notes = [sp.UserParam("note", "x")]
    spectrum = four_peaks(user_params=notes, scans=[sp.Scan([LEVEL], notes)])
    stripped = sp.drop_user_params(spectrum)
    assert (stripped.user_params, stripped.scans) == ([], [sp.Scan([LEVEL])])
    assert stripped.processing[0].parameters == {"userParamsRemoved": 2}
    assert (spectrum.scans[0].user_params, spectrum.processing) == (notes, [])
