"""Sums over time, mobility and pixels, against SQL on the peaks."""

import numpy as np
import pytest
from pyteomics import mgf
from support.helpers import edit

import tims2parquet as t2p
from tims2parquet import spectrl


@pytest.fixture(scope="module")
def agilent(shared_runs, tmp_path_factory):
    out = tmp_path_factory.mktemp("sums")
    t2p.convert([shared_runs / "agilent" / f"{n}.d" for n in ("yellow", "silver", "black")], out)
    return t2p.open_dataset(out)


def totals(dataset, where):
    query = f"""SELECT sum(intensity), sum(intensity * mz) / sum(intensity), count(DISTINCT frame)
        FROM peaks p JOIN (SELECT run, frame, rt, scan_type FROM frames) USING (run, frame)
        WHERE {where}"""
    return dataset.sql(query).fetchall()[0]


def test_a_range_of_time_and_mobility(real_dataset):
    found = real_dataset.summed_spectrum("dda-hela", rt=(2410, 2420), mobility=(0.9, 1.0))
    total, mean_mz, _ = totals(
        real_dataset,
        "run = 'dda-hela.d' AND ms_level = 1 AND rt BETWEEN 2410 AND 2420 "
        "AND mobility BETWEEN 0.9 AND 1",
    )
    assert found.intensity.sum() == total
    assert np.average(found.mz, weights=found.intensity) == pytest.approx(mean_mz, rel=1e-6)


def test_a_drifting_calibration_is_followed(simulated, out):
    run = simulated("ms1", frames=3, peaks=600).path
    # The third frame's axis starts much later, so equal indices are other m/z values.
    edit(
        run,
        """CREATE TEMP TABLE other AS SELECT * FROM MzCalibration LIMIT 1;
           UPDATE other SET Id = 99, DigitizerDelay = DigitizerDelay - 900;
           INSERT INTO MzCalibration SELECT * FROM other;
           UPDATE Frames SET MzCalibration = 99 WHERE Id = 3""",
    )
    t2p.convert(run, out)
    dataset = t2p.open_dataset(out)
    found, (total, mean_mz, _) = dataset.summed_spectrum("run"), totals(dataset, "true")
    assert found.intensity.sum() == total
    assert np.average(found.mz, weights=found.intensity) == pytest.approx(mean_mz, rel=2e-6)
    peaks = dataset.summed_spectrum("run", centroid=True)
    assert np.average(peaks.mz, weights=peaks.intensity) == pytest.approx(mean_mz, rel=3e-6)


def test_an_image_is_summed_whole_and_leaves_as_a_token_a_file_and_a_plot(real_dataset, tmp_path):
    name = "maldi-imaging-tsf"
    found = real_dataset.summed_spectrum(name, centroid=True)
    assert found.intensity.sum() == totals(real_dataset, f"run = '{name}.d'")[0]
    token = spectrl.decode(found.token(lossless=True))
    assert np.array_equal(token.mz, found.mz) and token.scan_combination == "MS:1000571"
    assert spectrl.UserParam("spectra summed", 400) in token.processing[1].user_params
    (path,) = real_dataset.export(tmp_path / "sum.mgf", real_dataset.summed_spectrum(name))
    with mgf.MGF(str(path)) as entries:
        assert next(entries)["m/z array"] == pytest.approx(found.mz, abs=1e-6)
    assert "sum of 400 spectra" in title(t2p.plots.spectrum(real_dataset, name))
    assert "at pixel (" in title(t2p.plots.spectrum(real_dataset, name, 3))


def title(figure):
    return " ".join("".join(map(figure.axes[0].get_title, ("left", "center"))).split())


def test_the_background_is_scaled_by_the_number_of_spectra(agilent):
    found = agilent.summed_spectrum("silver", rt=(0, 100), background=(100, 130))
    (channel, *_), where = found.mz, "run = 'silver.d' AND abs(mz - {}) < 0.1 AND rt BETWEEN {}"
    signal, _, count = totals(agilent, where.format(channel, "0 AND 100"))
    blank, _, blanks = totals(agilent, where.format(channel, "100 AND 130"))
    assert found.intensity[0] == pytest.approx(signal - blank * count / blanks)
    assert not len(agilent.summed_spectrum("black", background=(None, None)))


def test_peak_lists_are_merged_and_kinds_of_scan_kept_apart(agilent):
    found = agilent.summed_spectrum("yellow")
    total, mean_mz, _ = totals(agilent, "run = 'yellow.d' AND scan_type = 'full'")
    assert found.intensity.sum() == pytest.approx(total) and np.diff(found.mz).min() > 0.2
    assert np.average(found.mz, weights=found.intensity) == pytest.approx(mean_mz)
    labels = t2p.plots.spectrum(agilent, "yellow", rt=(0, 600)).axes[0].texts
    assert {len(label.get_text().partition(".")[2]) for label in labels} == {1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rt": (1e6, None)}, "spectra run from"),
        ({"background": (1e6, None)}, "background range"),
        ({"mobility": (1, 2)}, "no ion mobility"),
        ({"polarity": "plus"}, "polarity is 'plus'"),
    ],
)
def test_what_cannot_be_summed_is_explained(agilent, options, message):
    with pytest.raises(t2p.Tims2ParquetError, match=message):
        agilent.summed_spectrum("yellow", **options)
