"""Exported files, as other programs read them."""

import gzip
import hashlib
import re
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pyopenms
import pytest
from lxml import etree
from psims.controlled_vocabulary import ControlledVocabulary
from pyimzml.ImzMLParser import ImzMLParser, getionimage
from pyteomics import mgf, mzml
from support.helpers import edit

import tims2parquet as t2p
from tims2parquet.export.decimals import peak_lines
from tims2parquet.spectra import pipeline
from tims2parquet.spectra.arrays import Spectra


@pytest.fixture(scope="module")
def read_mzml():
    """Gives the records of one tag. Left to itself, pyteomics would download the vocabulary."""
    with gzip.open(files("psims.controlled_vocabulary") / "vendor" / "psi-ms.obo.gz") as file:
        vocabulary = ControlledVocabulary.from_obo(file)

    def read(path, tag="spectrum"):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            return list(mzml.MzML(file, cv=vocabulary, use_index=False).iterfind(tag))

    return read


def read_mgf(path):
    with mgf.MGF(str(path), encoding="utf-8") as entries:
        return list(entries)


def assert_valid(path):
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    name = "mzML1.1.0.xsd" if path.suffix == ".imzML" else "mzML1.1.2_idx.xsd"
    schema = etree.XMLSchema(etree.parse(str(files("psims.validation") / "xsd" / name)))
    schema.assertValid(etree.fromstring(data, etree.XMLParser(huge_tree=True)))
    if path.suffix != ".imzML":
        offsets = re.findall(rb'<offset idRef="(.*?)">(\d+)<', data)
        starts = re.finditer(rb'<(?:spectrum|chromatogram) index="\d+" id="(.*?)"', data)
        assert offsets == [(found[1], b"%d" % found.start()) for found in starts]
        assert data[int(re.search(rb"<indexListOffset>(\d+)", data)[1]) :].startswith(b"<indexList")
        before, tag, after = data.partition(b"<fileChecksum>")
        assert after[:40].decode() == hashlib.sha1(before + tag).hexdigest()


@pytest.mark.parametrize(
    ("run", "name", "options"),
    [
        ("dda-scp", "a.mzML", {}),
        ("dia-pro", "a.mzML.gz", {"mobility": True}),
        ("prm-ht", "a.mzML", {"centroid": False}),
        ("maldi-pasef-negative", "a.mzML", {}),
        ("dda-lzf-truncated", "a.mzML", {}),
    ],
)
def test_mzml_is_valid_and_reads_back(real_dataset, tmp_path, read_mzml, run, name, options):
    dataset = t2p.open_dataset(real_dataset.path, run)
    (path,) = dataset.export(tmp_path / name, **options)
    assert_valid(path)
    rows = dataset.spectra(**{"centroid": True} | options).read_all().to_pylist()
    loaded = pyopenms.MSExperiment()
    pyopenms.MzMLFile().load(str(path), loaded)
    for row, ours, theirs in zip(rows, read_mzml(path), loaded.getSpectra(), strict=True):
        assert ours["id"] == f"scan={row['spectrum'] + 1} {row['native_id']}"
        assert ours["m/z array"].tolist() == theirs.get_peaks()[0].tolist() == row["mz"]
        assert ours["intensity array"].tolist() == row["intensity"]
        assert np.array_equal(theirs.get_peaks()[1], np.float32(row["intensity"]))
        assert (theirs.getRT(), theirs.getMSLevel()) == (row["rt"], row["ms_level"])
        assert ours.get("ion mobility lower limit") == row["mobility_lower"]
        if options.get("mobility"):
            assert ours["mean inverse reduced ion mobility array"].tolist() == row["peak_mobility"]
        if row["ms_level"] == 2:
            (precursor,) = ours["precursorList"]["precursor"]
            (ion,) = precursor["selectedIonList"]["selectedIon"]
            assert ion["selected ion m/z"] == (row["precursor_mz"] or row["isolation_mz"]) > 0
            assert ion.get("charge state") == row["precursor_charge"]


@pytest.mark.parametrize("name", ["qqq-mrm", "qqq-sim", "qqq-mix", "qqq-apci", "qqq-thyrox"])
def test_agilent_files_agree_with_proteowizards(shared_runs, tmp_path, read_mzml, name):
    with t2p.open_run(shared_runs / "agilent" / f"{name}.d", skip_bad_frames=True) as run:
        (path,) = run.export(tmp_path / "a.mzML", centroid=False)
    assert_valid(path)
    vendor = shared_runs / "expected" / name / "vendor.mzML.gz"

    def traces(file):
        """By Q1, Q3 and start. ProteoWizard repeats a channel whose stored m/z varies."""
        named = [t for t in read_mzml(file, "chromatogram") if re.search("TIC|SIC", t["id"])]
        keys = [
            [*map(float, re.findall(r"(?:Q.|start)=(\S+)", t["id"])), 0, 0, 0][:3] for t in named
        ]
        return np.array(keys), named

    (own_keys, ours), matched = traces(path), set()
    for key, trace in zip(*traces(vendor), strict=True):
        (nearest,) = np.flatnonzero(np.abs(own_keys - key).max(axis=1) < 0.06)
        matched.add(nearest)
        own = ours[nearest]
        assert own["time array"] / 60 == pytest.approx(trace["time array"], rel=1e-6)
        assert own["intensity array"] == pytest.approx(trace["intensity array"], rel=1e-6)
    assert len(matched) == len(ours)
    for own, due in zip(read_mzml(path), read_mzml(vendor), strict=True):
        assert (own["id"].split()[1], own["ms level"]) == (due["id"], due["ms level"])
        if name != "qqq-thyrox":  # Its profiles are missing.
            mine, its = (each["intensity array"] > 0 for each in (own, due))
            assert own["m/z array"][mine] == pytest.approx(due["m/z array"][its], rel=1e-6)
            assert np.array_equal(own["intensity array"][mine], due["intensity array"][its])


@pytest.mark.parametrize("run", ["maldi-imaging-tsf", "maldi-imaging-tdf"])
def test_an_imzml_ion_image_equals_ours(real_dataset, tmp_path, run):
    dataset = t2p.open_dataset(real_dataset.path, run)
    summed = dataset.summed_spectrum(run)
    mz = summed.mz[summed.intensity.argmax()]
    image = dataset.ion_image(mz, da=0.05).to_pydict()
    rows, columns = (np.array(image[axis]) - min(image[axis]) for axis in "yx")
    for centroid in (False, True):
        (path,) = dataset.export(tmp_path / "a.imzML", centroid=centroid)
        assert_valid(path)
        with ImzMLParser(str(path)) as parser:
            found = getionimage(parser, mz, 0.05)[rows, columns]
            assert len(parser.coordinates) == len(image["x"])
            assert parser.spectrum_mode == ("centroid" if centroid else "profile")
        assert np.corrcoef(found, image["intensity"])[0, 1] > 0.99
        assert centroid or found.tolist() == image["intensity"]
        arrays, text = path.with_suffix(".ibd").read_bytes(), path.read_text()
        assert hashlib.sha1(arrays).hexdigest().upper() in text
        assert arrays[:16].hex().upper() in text.replace("-", "")


def test_peak_lists_and_parquet(simulated, out, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "BATCH_POINTS", 4_000)
    source = simulated(polarity="-").path
    edit(source, "UPDATE Precursors SET Charge = NULL, MonoisotopicMz = NULL WHERE Id % 3 = 0")
    t2p.convert(source, out)
    dataset, told = t2p.open_dataset(out), []
    rows = dataset.spectra(centroid=True, ms_level=2).read_all().to_pylist()
    (path,) = dataset.export(tmp_path / "a.mgf", progress=lambda *counts: told.append(counts))
    assert len(told) > 2 and told[-1] == (len(rows), len(rows))
    with t2p.open_run(source) as run:
        assert run.export(tmp_path / "raw.mgf")[0].read_bytes() == path.read_bytes()
    msp = dataset.export(tmp_path / "a.msp")[0].read_text().split("\n\n")[:-1]
    for row, entry, text in zip(rows, read_mgf(path), msp, strict=True):
        n, charge, params = row["spectrum"] + 1, row["precursor_charge"], entry["params"]
        assert params["title"] == f'run.{n}.{n}.{charge or ""} NativeID:"{row["native_id"]}"'
        assert params.get("charge") == (charge and [-charge])
        assert (params["pepmass"][0], params["rtinseconds"]) == (row["precursor_mz"], row["rt"])
        assert float(params["collision_energy"]) == abs(row["collision_energy"])
        assert entry["m/z array"] == pytest.approx(row["mz"], abs=6e-7)
        assert entry["intensity array"].tolist() == row["intensity"]
        head, _, peaks = text.partition(f"Num Peaks: {len(row['mz'])}")
        assert f"PrecursorMZ: {row['precursor_mz']}\n" in head and "IonMode: Negative" in head
        assert list(map(float, peaks.split()[1::2])) == row["intensity"]
    (path,) = dataset.export(tmp_path / "a.parquet", ms_level=2, top_n=3, min_intensity=60)
    for row, kept in zip(rows, pq.read_table(path).to_pylist(), strict=True):
        due = sorted((value for value in row["intensity"] if value >= 60), reverse=True)[:3]
        assert sorted(kept["intensity"], reverse=True) == due
        assert "most intense points kept 3" in kept["processing"]


def test_numbers_are_written_as_python_does():
    values = np.array([0, 7, 42, 999, 1000, 0.9999996, 123.0456784, -5.25, 1e15, 12345.5])
    (text,) = peak_lines(Spectra(np.array([0, len(values)]), values, values, None, None), " ")
    due = "".join(f"{v:.6f} {v:.6f}".removesuffix(".000000") + "\n" for v in values)
    assert bytes(text).decode() == due


def test_names_stay_text(simulated, tmp_path, read_mzml):
    name, instrument = "1 <a&b> 'µ' %s {0}", 'x"/><y\nEND IONS\x01'
    source = simulated(name=f"{name}.d").path
    edit(source, f"UPDATE GlobalMetadata SET Value = '{instrument}' WHERE Key = 'InstrumentName'")
    with t2p.open_run(source) as run:
        (xml,), (listed,) = (run.export(tmp_path / f"{{run}}.{end}") for end in ("mzML", "mgf"))
        count = run.summary()["ms2_spectra"]
    assert_valid(xml)
    assert xml.stem == name and read_mzml(xml, "sourceFile")[0]["name"] == f"{name}.d"
    (configuration,) = read_mzml(xml, "instrumentConfiguration")
    assert configuration["instrument name"] == instrument.replace("\x01", "\ufffd")
    titles = [entry["params"]["title"] for entry in read_mgf(listed)]
    assert len(titles) == count and all(title.startswith(f"{name}.") for title in titles)


def test_a_query_chooses_from_a_dataset_or_a_raw_run(originals, tmp_path, command):
    query = "FROM spectra WHERE run = 'a.d' AND spectrum % 7 < 2"
    due = t2p.open_dataset(originals / "dataset").sql(
        f"SELECT spectrum + 1 {query} AND ms_level = 2"
    )
    for source in (originals / "dataset", originals / "archive" / "a.d"):
        status, said, _ = command("export", source, "--sql", query, "-o", tmp_path / "a.mgf")
        scans = [(int(entry["params"]["scans"]),) for entry in read_mgf(tmp_path / "a.mgf")]
        assert (status, scans) == (0, sorted(due.fetchall())) and said.startswith(f"{len(scans)} ")
    assert command("export", originals / "dataset", "-o", tmp_path / "{run}.mzML")[0] == 0
    assert {path.name for path in tmp_path.glob("*.mzML")} == {"a.mzML", "b.mzML"}


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        ("dataset", ["a.mzML"], "Put {run} into"),
        ("dataset", ["a.txt"], "does not tell a format"),
        ("dataset", ["a.mgf", "--mobility"], "no place for each peak's mobility"),
        ("dataset", ["a.imzML", "--run", "a"], "is no image"),
        ("dataset", ["a.mgf", "--sql", "FROM spectra WHERE false"], "no spectra to export"),
        ("dataset", ["a.mgf", "--stored-counts"], "is for a raw run"),
        ("archive/a.d", ["a.mgf", "--sql", "FROM peaks"], "convert the run"),
        ("archive/a.d", ["a.mgf", "--sql", "SELECT 1e6 AS spectrum"], "has no spectrum"),
        ("archive/a.d", ["a.mgf", "--run", "b"], "is one raw run"),
    ],
)
def test_refusals_leave_no_file(
    originals, tmp_path, monkeypatch, command, source, arguments, message
):
    monkeypatch.chdir(tmp_path)
    status, _, errors = command("export", originals / source, "-o", *arguments)
    assert status and message in errors and not list(Path().iterdir())


def test_a_failed_export_keeps_the_earlier_file(shared_runs, tmp_path, command):
    run, path = shared_runs / "bruker" / "dda-lzf-truncated.d", tmp_path / "a.mzML"
    path.write_text("earlier")
    status, _, errors = command("export", run, "-o", path)
    assert status == 1 and "--skip-bad-frames" in errors
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")
    assert command("export", run, "-o", path, "--skip-bad-frames")[0] == 0
    assert "incomplete: a frame could not be read" in path.read_text()


@pytest.mark.parametrize(
    "name", ["bruker_bbcid", "icp_msms_same_product", "stepped_collision_energy"]
)
def test_what_an_odd_run_lacks_is_left_out(shared_runs, tmp_path, read_mzml, name):
    (tmp_path / "raw").mkdir()
    script = shared_runs.parent / "cases" / f"{name}.py"
    subprocess.run([sys.executable, "-B", script, shared_runs, tmp_path / "raw" / name], check=True)
    with t2p.open_run(min((tmp_path / "raw" / name).iterdir())) as run:
        rows = run.spectra(centroid=True, ms_level=2).read_all().to_pylist()
        (xml,), (listed,) = (run.export(tmp_path / f"a.{e}", ms_level=2) for e in ("mzML", "mgf"))
    assert_valid(xml)
    assert rows
    for row, spectrum, entry in zip(rows, read_mzml(xml), read_mgf(listed), strict=True):
        (precursor,), params = spectrum["precursorList"]["precursor"], entry["params"]
        mz, energy = row["precursor_mz"] or row["isolation_mz"], row["collision_energy"]
        assert params.get("pepmass", [None])[0] == mz != 0
        assert ("selectedIonList" in precursor) == bool(mz)
        assert precursor["activation"].get("collision energy") == (energy and abs(energy))
        assert spectrum["intensity array"].tolist() == row["intensity"]
