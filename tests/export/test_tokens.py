"""Tokens from the rows of a dataset."""

import csv
import gzip
import io
import json
import re
import sys
from collections import Counter
from importlib.resources import files

import numpy as np
import pyarrow as pa
import pytest
from support.helpers import edit, largest_ppm

import tims2parquet as t2p
from tims2parquet import spectrl
from tims2parquet.conversion import blocks
from tims2parquet.export import tokens as export
from tims2parquet.simulate import simulate_bruker
from tims2parquet.spectra import stored
from tims2parquet.spectra.describing import NAMES


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokens")
    size = {"peaks": 20_000, "frames": 45}
    simulate_bruker(folder / "dda.d", "dda", polarity="-", **size)
    simulate_bruker(folder / "dia.d", "dia", **size)
    simulate_bruker(
        folder / "image.d", "tsf_imaging", profile=True, tof_bins=9_000, frames=4, peaks=80
    )
    edit(
        folder / "dda.d",
        """UPDATE GlobalMetadata SET Value = 'Secret' WHERE Key = 'OperatorName';
           UPDATE PasefFrameMsMsInfo SET ScanNumEnd = ScanNumBegin + 5 WHERE Frame = 3""",
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_POINTS", 500)
        t2p.convert(folder, folder / "out")
    return t2p.open_dataset(folder / "out")


def named(params):
    return {NAMES[p.accession]: (p.value, NAMES.get(p.unit)) for p in params}


def keys(tokens):
    return [(row["run"], row["spectrum"]) for row in tokens.read_all().to_pylist()]


def test_every_term_is_in_the_published_vocabulary_and_not_obsolete():
    published, whole = {}, ""
    for name in ("psi-ms", "unit"):
        packed = files("psims.controlled_vocabulary") / "vendor" / f"{name}.obo.gz"
        text = gzip.decompress(packed.read_bytes()).decode()
        whole += text
        published |= dict(re.findall(r"^id: (\S+)\s+name: (.*?)\s*$", text, re.MULTILINE))
    # The imaging vocabulary is not among those that psims carries.
    ours = {
        accession: name for accession, name in NAMES.items() if not accession.startswith("IMS:")
    }
    obsolete = re.findall(r"^id: (\S+)\s(?:(?!^id: ).)*?^is_obsolete: true", whole, re.M | re.S)
    assert "MS:1000552" in obsolete and not ours.keys() & set(obsolete)
    assert {a: published[a].lower() for a in ours} == {a: name.lower() for a, name in ours.items()}


def test_a_token_describes_its_precursor(dataset):
    spectrum = dataset.spectrum("dda", "precursor=5")
    token = spectrl.decode(spectrum.token(lossless=True))
    assert np.array_equal(token.mz, spectrum.mz)
    assert np.array_equal(token.intensity, spectrum.intensity)
    assert named(token.params).keys() == {
        "ms level",
        "MSn spectrum",
        "negative scan",
        "profile spectrum",
    }
    assert named(token.scans[0].params) == {"scan start time": (spectrum.rt, "second")}
    assert named(token.scans[0].windows[0].params)["scan window upper limit"] == (1700, "m/z")
    (precursor,) = token.precursors
    ion = named(precursor.selected_ions[0].params)
    assert ion["selected ion m/z"] == (spectrum.precursor_mz, "m/z")
    assert ion["charge state"] == (spectrum.precursor_charge, None)
    assert ion["inverse reduced ion mobility"][0] == spectrum.row["mobility"]
    window = named(precursor.isolation_window.params)
    assert window["isolation window lower offset"] == (spectrum.isolation_width / 2, "m/z")
    energy = named(precursor.activation.params)["collision energy"]
    assert energy == (abs(spectrum.collision_energy), "electronvolt")
    assert (token.source.name, token.source.spectrum_ref) == ("dda.d", "precursor=5")
    assert token.acquisition.instrument.name == spectrum.run_row["instrument"]
    assert "Secret" not in repr(token) and str(dataset.path.parent) not in repr(token)


def test_options_choose_the_arrays(dataset):
    def decoded(run, **options):
        query = f"SELECT '{run}' AS run, 0 AS spectrum"
        return spectrl.decode(dataset.tokens(query, **options).read_all()["token"][0].as_py())

    resolved = decoded("dia", mobility=True).arrays["MS:1003008"]
    expected = dataset.spectrum("dia", 0, mobility=True).mobility
    assert sorted(resolved.values) == sorted(expected)
    assert decoded("dia", top_n=7).length == 7
    profile, lines = decoded("image"), decoded("image", centroid=True)
    assert profile.intensity.min() == 0 and "profile spectrum" in named(profile.params)
    assert lines.intensity.min() > 0 and "centroid spectrum" in named(lines.params)
    assert {"position x", "position y"} <= named(lines.scans[0].params).keys()
    picked = decoded("dia", centroid=True, mobility=True)
    assert "centroid spectrum" in named(picked.params) and "MS:1003006" in picked.arrays
    assert "area peak picking" in named(picked.processing[-1].params)
    with pytest.raises(t2p.QueryError, match="no ion mobility"):
        decoded("image", mobility=True)


@pytest.mark.parametrize("in_processes", [False, True])
def test_export_reads_each_block_once_and_keeps_order(dataset, monkeypatch, in_processes):
    reads, read_block = Counter(), stored.StoredSource._read_block

    def counting(self, name, *arguments):
        reads[self.run, name] += 1
        return read_block(self, name, *arguments)

    monkeypatch.setattr(stored.StoredSource, "_read_block", counting)
    monkeypatch.setattr(export, "_WORTH_PROCESSES", 0 if in_processes else 10**9)
    rows = dataset.tokens("FROM spectra UNION ALL FROM spectra", threads=2).read_all().to_pylist()
    assert len(reads) > 10 and set(reads.values()) == {1}
    listed = dataset.sql("SELECT run, spectrum, native_id FROM spectra ORDER BY ALL").fetchall()
    assert [tuple(row.values())[:3] for row in rows] == listed
    for row in rows[::5]:
        assert row["token"] == dataset.spectrum(row["run"], row["spectrum"]).token()


def test_frames_stand_for_each_of_their_spectra(dataset):
    where = "WHERE run = 'dda.d' AND frame IN (1, 5)"
    expected = dataset.sql(f"SELECT DISTINCT run, spectrum FROM selections {where} ORDER BY 2")
    assert keys(dataset.tokens(f"FROM frames {where}")) == expected.fetchall()


def test_peaks_stand_for_their_spectrum_or_else_their_frame(dataset):
    chosen = "FROM peaks WHERE tof % 7 = 0 AND run = 'dia.d' OR frame = 3 OR run = 'image.d'"
    expected = dataset.sql(f"""
        SELECT DISTINCT p.run, s.spectrum, CASE WHEN s.spectrum IS NULL THEN p.frame END
        FROM ({chosen}) p LEFT JOIN selections s ON s.run = p.run AND s.frame = p.frame
            AND (p.scan IS NULL OR p.scan >= s.scan_begin AND p.scan < s.scan_end)""").fetchall()
    rows = dataset.tokens(chosen, lossless=True).read_all().to_pylist()
    assert Counter((r["run"], r["spectrum"]) for r in rows) == Counter(e[:2] for e in expected)
    whole = next(row for row in rows if row["spectrum"] is None)
    frame = int(whole["native_id"].removeprefix("frame="))
    assert (whole["run"], None, frame) in expected
    query = "SELECT sum(intensity) FROM peaks WHERE run = ? AND frame = ?"
    total = dataset.sql(query, [whole["run"], frame]).fetchall()[0][0]
    assert spectrl.decode(whole["token"]).intensity.sum() == total


def test_a_search_engines_list_works_through_sql(dataset, tmp_path, command):
    hits = tmp_path / "hits.csv"
    hits.write_text(
        "Run,Native_ID,score\ndda,precursor=7,3\ndda.d,precursor=2,9\ndda,precursor=7,1\n"
    )
    status, out, _ = command(
        "tokens", dataset.path, "--sql", f"FROM '{hits}'", "--url", "https://x.org/v"
    )
    rows = list(csv.DictReader(io.StringIO(out)))
    assert (status, {row["native_id"] for row in rows}) == (0, {"precursor=2", "precursor=7"})
    assert len(rows) == 2 and rows[0]["token"].startswith("https://x.org/v#spectrl.v3.z.")
    assert keys(dataset.tokens(pa.table({"run": ["dia"], "spectrum": [3]}))) == [("dia.d", 3)]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT mz FROM peaks", "`run` together with `spectrum`, `native_id` or `frame`"),
        ("SELECT spectrum FROM spectra", "`run` together with"),
        ("SELECT 'dda' run, NULL::INT spectrum", "NULL"),
        ("SELECT 'dda' run, 99999 spectrum", "no spectrum 99999"),
        ("SELECT 'dda' run, 2.5 spectrum", "whole number"),
        ("SELECT 'dda' run, 999 frame", "no frame 999"),
        ("SELECT 'dda' run, 'x' native_id", "no native_id 'x'"),
        ("SELECT 'dad' run, 0 spectrum", "no run 'dad'.*dda.d"),
        ("FROM spectrums", "Tables: .*spectra"),
    ],
)
def test_rows_that_identify_nothing_are_explained(dataset, command, query, message):
    status, out, errors = command("tokens", dataset.path, "--sql", query)
    assert (status, out) == (1, "")
    assert re.search(message, errors)


def test_no_rows_give_no_tokens(dataset):
    assert keys(dataset.tokens("FROM spectra WHERE false")) == []


def test_the_sql_function_gives_the_same_tokens(dataset):
    query = "SELECT run, spectrum, spectrl(run, spectrum) FROM spectra WHERE spectrum % 20 = 1"
    rows = dataset.sql(f"{query} ORDER BY rt DESC").fetchall()
    assert len(rows) > 3
    assert all(token == dataset.spectrum(run, number).token() for run, number, token in rows)
    assert dataset.sql("SELECT spectrl('dda.d', NULL)").fetchall()[0] == (None,)


def test_too_large_a_spectrum_suggests_top_n(simulated, tmp_path, command):
    run = simulated("ms1", frames=1, peaks=1_100_000)
    t2p.convert(run.path, tmp_path / "out")
    arguments = ("tokens", tmp_path / "out", "--sql", "FROM spectra", "--mobility")
    status, out, errors = command(*arguments)
    assert (status, out, "--top-n" in errors) == (1, "", True)
    assert command(*arguments, "--top-n", 100)[0] == 0


def test_decode_takes_a_token_a_url_or_standard_input(dataset, command, monkeypatch):
    spectrum = dataset.spectrum("dda", "precursor=5")
    token = spectrum.token()
    status, table, _ = command("decode", token)
    assert status == 0 and "ms level: 2  [MS:1000511]" in table
    assert command("decode", f"https://x.org/#{token}")[1] == table
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f'"{token}"\r\n'.encode())))
    assert command("decode")[1] == table
    peaks = list(csv.DictReader(io.StringIO(command("decode", token, "--format", "csv")[1])))
    assert largest_ppm([float(peak["mz"]) for peak in peaks], spectrum.mz) <= 0.1
    document = json.loads(command("decode", token, "--format", "json")[1])
    assert len(document["arrays"]["mz"]["values"]) == document["length"] == len(spectrum)
    header = json.loads(command("decode", token, "--inspect", "--format", "json")[1])
    assert "values" not in header["arrays"]["mz"] and header["id"] == "precursor=5"
    status, _, errors = command("decode", token[:-1] + "x")
    assert status == 1 and errors.startswith("Error: ")
