"""Peptides in tokens, files and pictures."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import needs

import tims2parquet as t2p
from tims2parquet import spectrl
from tims2parquet.plots import evidence

PROFORMA = "MS:1003270"
DIA = "FROM psms WHERE run = 'control_dia_1.d'"


@pytest.fixture(scope="module")
def dataset(digest):
    return t2p.open_dataset(digest[0] / "out", psms=digest[0] / "raw" / "psms.tsv")


@pytest.fixture(scope="module")
def strongest(digest):
    """The most abundant peptide of the middle of the run, which all runs have."""
    own = digest[1][0].analytes
    is_seen = (abs(own.rt - 60) < 30) & (own.charge == 2) & (abs(own.mz - 700) < 250)
    return str(own.peptide[(own.abundance * is_seen).argmax()])


def labels(ax):
    return {text.get_text() for text in ax.texts}


@pytest.mark.parametrize(
    ("peptide", "spelled"),
    [
        ("[Acetyl]-PEM[Oxidation]S[+79.966331]K/3", ".(Acetyl)PEM(Oxidation)S(Phospho)K"),
        ("AC[UNIMOD:4]DK-[Amidated]/3", "AC(Carbamidomethyl)DK.(Amidated)"),
    ],
)
def test_the_ions_are_those_of_openms(dataset, peptide, spelled):
    openms = needs.peer("pyopenms")
    sequence, kinds = openms.AASequence.fromString(spelled), openms.Residue.ResidueType
    due = {
        f"{series}{n}" + "^2" * (z == 2): part(n).getMonoWeight(kind, z) / z
        for series, part, kind in (
            ("b", sequence.getPrefix, kinds.BIon),
            ("y", sequence.getSuffix, kinds.YIon),
        )
        for n in range(1, sequence.size())
        for z in (1, 2)
    }
    names = sorted(due, key=due.get)
    mz = np.array([*(due[name] * (1 + 5e-6) for name in names), 1500])
    spectrum = replace(dataset.spectrum("control_dda_1", 1), mz=mz, intensity=np.ones(len(mz)))
    table = spectrum.annotate(peptide)
    assert table["ion"].to_pylist() == [*names, None]
    assert table["error_ppm"].to_pylist()[:-1] == pytest.approx([5] * len(names), abs=0.1)
    assert not spectrum.annotate(peptide, ppm=4)["ion"].drop_null()


def test_a_peptide_that_cannot_be_labelled(dataset):
    spectrum = dataset.spectrum("control_dda_1", 0)
    for peptide, message in ((None, "No peptide is known"), ("AK[Nope]", "unknown modification")):
        with pytest.raises(t2p.UsageError, match=message):
            spectrum.annotate(peptide)


def test_a_library_has_an_entry_for_each_match(digest, dataset, tmp_path, command):
    results, path = digest[0] / "raw" / "psms.tsv", tmp_path / "library.msp"
    query = f"{DIA} AND q_value < 0.01"
    assert command("export", dataset.path, "--psms", results, "--sql", query, "-o", path)[0] == 0
    entries = re.findall(
        r"^Name: (.*)\n.*\nPrecursorMZ: (.*)\nCharge: (.*)", path.read_text(), re.M
    )
    truth = pd.read_csv(results, sep="\t").query("run == 'control_dia_1.d'")
    assert sorted(name for name, *_ in entries) == sorted(
        truth["peptide"] + "/" + truth["charge"].astype(str)
    )
    planted = dict(zip(digest[1][0].analytes.peptide, digest[1][0].analytes.mz, strict=True))
    for name, mz, charge in entries:
        assert float(mz) == pytest.approx(planted[name.removesuffix(f"/{charge}")], abs=1e-5)


def test_every_format_carries_the_peptides(dataset, tmp_path):
    rows = dataset.sql(f"SELECT spectrum, peptide || '/' || charge {DIA}").fetchall()
    assert len({number for number, _ in rows}) < len(rows)
    mgf, mzml, table = (
        dataset.export(tmp_path / f"a.{end}", DIA, top_n=5)[0] for end in ("mgf", "mzML", "parquet")
    )
    found = re.findall(r"SCANS=(\d+)\nSEQ=(.*)", mgf.read_text())
    assert {(int(scan) - 1, name) for scan, name in found} == {(n, p[:-2]) for n, p in rows}
    found = re.findall(
        rf'<spectrum .*?id="scan=(\d+) .*?{PROFORMA}.*?value="(.*?)"', mzml.read_text(), re.S
    )
    assert sorted((int(n) - 1, p) for n, text in found for p in text.split("+")) == sorted(rows)
    assert sorted(
        pd.read_parquet(table)[["spectrum", "peptide"]].itertuples(False, None)
    ) == sorted(rows)
    for row in (tokens := dataset.tokens(DIA, top_n=5).read_all().to_pylist()):
        terms = {term.accession: term.value for term in spectrl.decode(row["token"]).params}
        assert (row["spectrum"], terms[PROFORMA]) in rows
    assert len(tokens) == len(rows)


def test_a_decoy_is_marked(dataset, tmp_path):
    rows = [
        {
            "run": "control_dda_1",
            "native_id": f"precursor={k}",
            "peptide": "AK/2",
            "is_decoy": k == 2,
        }
        for k in (1, 2)
    ]
    entries = dataset.export(tmp_path / "a.msp", rows)[0].read_text().split("Name: AK/2")[1:]
    marks = {("precursor=2" in entry, "decoy peptide" in entry) for entry in entries}
    assert marks == {(True, True), (False, False)}


def test_pictures_label_the_known_peptide(dataset, strongest, tmp_path, command):
    run, number = dataset.sql(
        "SELECT run, spectrum FROM psms JOIN spectra USING (run, spectrum) WHERE peptide = ? "
        "ORDER BY precursor_intensity DESC NULLS LAST",
        [strongest],
    ).fetchall()[0]
    spectrum = dataset.spectrum(run, number, centroid=True)
    ions = set(spectrum.annotate()["ion"].drop_null().to_pylist())
    assert spectrum.peptide == f"{strongest}/2" and len(ions) > 8
    plain = t2p.open_dataset(dataset.path)
    for figure in (
        t2p.plots.spectrum(dataset, run, number),
        t2p.plots.spectrum(plain, run, number, peptide=strongest),
        t2p.plots.token(spectrum.token()),
    ):
        assert labels(figure.axes[0]) == ions and strongest in figure.axes[0].get_title("left")
    for token in (spectrum.token(), plain.spectrum(run, number).token()):
        assert command("decode", token, "-o", tmp_path / "a.png")[0] == 0
        assert (tmp_path / "a.png").read_bytes()[1:4] == b"PNG"


def test_evidence_peaks_where_the_peptide_was_planted(digest, dataset, strongest):
    truth = digest[1][0].analytes[digest[1][0].analytes.peptide == strongest]
    _, isotopes, mobilogram, fragments = evidence(dataset, strongest, run="control_dia_1").axes
    for ax, count, due, slack in (
        (isotopes, 3, truth.rt, 3),
        (mobilogram, 1, truth.mobility, 0.01),
        (fragments, 6, truth.rt, 3),
    ):
        apexes = [line.get_xdata()[line.get_ydata().argmax()] for line in ax.lines[:-1]]
        assert apexes == pytest.approx([due[0]] * count, abs=slack)
    assert len(evidence(dataset, strongest, run="control_dda_1").axes) == 3


def test_evidence_in_runs_without_a_match(digest, strongest, tmp_path, command):
    rows = pd.read_csv(digest[0] / "raw" / "psms.tsv", sep="\t").query("run == 'control_dda_1.d'")
    rows.to_csv(results := tmp_path / "a.csv", index=False)
    start = ("plot", "evidence", digest[0] / "out", "-o", tmp_path / "a.svg")
    assert command(*start, "--psms", results, "--peptide", strongest, "--all-runs")[0] == 0
    assert (tmp_path / "a.svg").read_text().count(", not identified") == 3
    for arguments, message in (
        (("--peptide", strongest), "Add --psms"),
        (("--psms", results), "Choose a match"),
        (("--psms", results, "--peptide", "WWWW"), "No row of psms"),
        (("--psms", results, "--spectrum", "5"), "belongs to one run"),
    ):
        status, _, errors = command(*start, *arguments)
        assert status and message in errors


def test_a_spectrum_without_peaks_can_be_drawn(real):
    figure = t2p.plots.spectrum(real.dataset, "qqq-thyrox", "scanId=87", peptide="AGK/1")
    assert "No b or y ion fits" in labels(figure.axes[0])
