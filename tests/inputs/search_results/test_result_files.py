"""Each engine's real rows, against what the rows themselves state."""

import gzip
import warnings

import numpy as np
import pandas as pd
import pytest
from pyteomics.mass import fast_mass

import tims2parquet as t2p
from tims2parquet.inputs.peptides import proforma
from tims2parquet.inputs.search_results.engines import open_list_or_results, open_results
from tims2parquet.inputs.search_results.matches import read_results

pytestmark = pytest.mark.filterwarnings("error::tims2parquet.SheetWarning")

MZIDENTML = """<?xml version="1.0"?>
<MzIdentML xmlns="http://psidev.info/psi/pi/mzIdentML/1.1"><SequenceCollection>
<DBSequence id="d1" accession="P1"/><DBSequence id="d2" accession="reversed P1"/>
<Peptide id="p1"><PeptideSequence>PEMK</PeptideSequence>
 <Modification location="0" monoisotopicMassDelta="42.010565"/>
 <Modification location="3"><cvParam accession="UNIMOD:35" name="Oxidation"/></Modification>
</Peptide><Peptide id="p2"><PeptideSequence>MEPK</PeptideSequence></Peptide>
<PeptideEvidence id="e1" peptide_ref="p1" dBSequence_ref="d1" isDecoy="false"/>
<PeptideEvidence id="e2" peptide_ref="p2" dBSequence_ref="d2" isDecoy="true"/>
</SequenceCollection><DataCollection>
<Inputs><SpectraData id="s" location="file:///C:/data/a%20b.mgf"/></Inputs>
<SpectrumIdentificationResult spectrumID="index=7" spectraData_ref="s">
 <SpectrumIdentificationItem rank="1" chargeState="2" peptide_ref="p1"
   experimentalMassToCharge="281.631"><PeptideEvidenceRef peptideEvidence_ref="e1"/>
  <cvParam name="MS-GF:QValue" value="0.002"/><userParam name="IsotopeError" value="0"/>
 </SpectrumIdentificationItem>
 <SpectrumIdentificationItem rank="2" chargeState="2" peptide_ref="p2">
  <PeptideEvidenceRef peptideEvidence_ref="e2"/></SpectrumIdentificationItem>
 <cvParam accession="MS:1000016" name="scan start time" value="1.5" unitName="minute"/>
</SpectrumIdentificationResult></DataCollection></MzIdentML>"""


def read(source):
    return read_results(source).matches.read().to_pandas()


@pytest.mark.parametrize(
    ("name", "row", "peptide", "charge", "mz", "rt", "number"),
    [
        ("sage-mobility.tsv", 0, "YVDDTQFVRFDSDAASPR", 3, 696.9922, 23.004148 * 60, 45761),
        ("sage.parquet", 0, "LQSRPAAPPAPGPGQLTLR", 3, 643.0339, 108.2854 * 60, 30069),
        ("fragpipe-psm.tsv", 0, "SEDC[+57.0214]FILDHGK", 3, 440.8678, 3813.8638, 100000),
        (
            "fragpipe-psm.tsv",
            3,
            "LHISPSNM[+15.9949]TNQNTPEYMEK-[-0.984]",
            3,
            750.3491,
            3815.4,
            100040,
        ),
        ("fragpipe-psm.tsv", 4, "[+42.0106]-ANIAVQR", 2, 407.2325, 3866.1475, 101373),
        ("maxquant-msms.txt", 2, "AAFDQRM[Oxidation]KTW", 2, 635.30587, 37.898 * 60, 11199),
        ("diann-report.tsv", 1, "AFVDFLSDEIK", 2, 642.32953, 104.024147 * 60, -1),
        ("alphadia-precursors.tsv", 1, "SSQGSSSSTQSAPSETASASK", 2, 986.44049, 1647.208, -1),
    ],
)
def test_real_rows(shared_runs, name, row, peptide, charge, mz, rt, number):
    results = read(shared_runs / "results" / name)
    assert (results.peptide[row], results.charge[row]) == (peptide, charge)
    assert results.calculated_mz[row] == pytest.approx(mz, abs=2e-4)
    assert results.rt[row] == pytest.approx(rt, abs=0.01)
    assert results.number.fillna(-1)[row] == number


def test_decoys_and_absent_mobilities(shared_runs):
    folder = shared_runs / "results"
    assert read(folder / "maxquant-msms.txt").is_decoy.tolist() == [0, 0, 0, 1, 1]
    assert np.isnan(read(folder / "alphadia-precursors.tsv").mobility).all()
    assert read(folder / "diann-report.tsv").mobility[1] == pytest.approx(0.98)


@pytest.mark.parametrize("form", ["parquet", "xlsx", "tsv.gz", "csv", "txt"])
def test_a_report_that_was_saved_again(shared_runs, tmp_path, form):
    source, path = shared_runs / "results" / "diann-report.tsv", tmp_path / f"a[1]'s.{form}"
    table = pd.read_csv(source, sep="\t")
    {
        "parquet": lambda: table.to_parquet(path),
        "xlsx": lambda: table.to_excel(path, index=False),
        "tsv.gz": lambda: path.write_bytes(gzip.compress(source.read_bytes())),
        "csv": lambda: table.to_csv(path, sep=";", decimal=",", index=False),
        "txt": lambda: table.assign(Genes="µ").to_csv(path, sep="\t", encoding="cp1252"),
    }[form]()
    assert read(path).rt.tolist() == pytest.approx(table["RT"] * 60)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["(UniMod:1)AC(UniMod:4)K"], "[UNIMOD:1]-AC[UNIMOD:4]K"),
        (["_(Acetyl (Protein N-term))AS(Phospho (STY))K_"], "[Acetyl]-AS[Phospho]K"),
        (["_(ac)AM(ox)K_"], "[Acetyl]-AM[Oxidation]K"),
        (["_AK_(Amidated (Protein C-term))"], "AK-[Amidated]"),
        (["K.AM[+15.99]K.L"], "AM[+15.99]K"),
        (["[+42.01]-AK/2"], "[+42.01]-AK"),
        (["AMK", "Acetyl@Protein_N-term;Oxidation@M", "0;2"], "[Acetyl]-AM[Oxidation]K"),
        (["AMK", "1_V_42.0106_N,2_V_15.9949"], "[+42.0106]-AM[+15.9949]K"),
    ],
)
def test_peptides_become_proforma(cells, expected):
    assert proforma(*cells) == expected


def test_maxquant_leaves_fixed_modifications_unwritten():
    # ACDK weighs 435.1788, a carbamidomethyl 57.0215, and a TMT label 229.1629.
    row = {"Raw file": "a", "Scan number": 1, "Modified sequence": "_ACDK_", "Charge": 2}
    found = [read([row | {"Mass": mass}]).peptide[0] for mass in (492.2003, 950.526)]
    assert found == ["AC[Carbamidomethyl]DK", "[TMT6plex]-AC[Carbamidomethyl]DK[TMT6plex]"]
    with pytest.warns(t2p.SheetWarning, match="ACDK.*not written out"):
        assert read([row | {"Mass": 448.193}]).calculated_mz[0] == pytest.approx(225.1038)


def test_q_values_come_from_decoys_where_the_engine_gives_none():
    proteins = ["a", "b", "DECOY_c", "d;DECOY_e", "f", "rev_g"]
    table = {"peptide": ["AK/2"] * 6, "rt": [1] * 6, "protein": proteins, "expect": range(6)}
    assert read(table).q_value.tolist() == [0, 0, 0.25, 0.25, 0.25, 0.5]


def test_mzidentml(tmp_path):
    (path := tmp_path / "a.mzid").write_text(MZIDENTML)
    results = read(path)
    assert results.peptide.tolist() == ["[+42.0106]-PEM[UNIMOD:35]K", "MEPK"]
    assert results.calculated_mz[0] == pytest.approx(281.6307, abs=1e-3)
    assert (results.rt[0], results.q_value[0], results.number[0]) == (90, 0.002, 7)
    assert results.is_decoy.tolist() == [False, True]
    assert "IsotopeError" in open_results(path)[0].header


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no header row with the columns of Sage"),
        ("peptide,charge\nAK,2", "no header row with .*native_id"),
        ("peptide,rt\nAK,2", "line 2: the charge is missing"),
        ("peptide,z,rt\nAK,2,1\nAK,2,soon", "line 3: rt is 'soon'"),
        ("filename\tscannr\tpeptide\tcharge\n", "has no rows"),
        ("filename\tscannr\tpeptide\tcharge\na\t1\tAK\t2\na\t1\t\n", "line 3: the charge"),
        ("filename\tscannr\tpeptide\tcharge\trt\na\t1\tAK\t2", "middle of a row"),
        ("<html/>", "neither pepXML nor mzIdentML"),
        (MZIDENTML[:900], "incomplete or damaged"),
        ("PAR1", "cannot be read"),
    ],
)
def test_bad_files_are_named(tmp_path, content, message):
    (path := tmp_path / "results.tsv").write_text(content)
    with pytest.raises(t2p.QueryError, match=rf"results\.tsv.*{message}"):
        read(path)


def test_xml_in_any_encoding(tmp_path):
    text = MZIDENTML.replace('version="1.0"', 'version="1.0" encoding="unheard-of"')
    (path := tmp_path / "a.mzid.gz").write_bytes(
        gzip.compress(text.replace("P1", "µ").encode("cp1252"))
    )
    assert read(path).protein[0] == "µ"


@pytest.mark.parametrize(
    ("peptide", "channel", "shift", "states_it", "due"),
    [
        ("AEK(SILAC)", "L", 0, True, "AEK"),
        ("AEK(SILAC)", "H", 8.014199, True, "AEK[Label:13C(6)15N(2)]"),
        ("AEK(SILAC-K-H)", "", 6.020129, True, "AEK[Label:13C(6)]"),
        ("(mTRAQ)AEK(mTRAQ)", "0", 280.189926, True, "[mTRAQ]-AEK[mTRAQ]"),
        ("(mTRAQ-n-4)AEK", "", 144.102063, False, "[mTRAQ:13C(3)15N(1)]-AEK"),
        ("(Dimethyl)AEK", "8", 36.07567, False, "[Dimethyl:2H(6)13C(2)]-AEK"),
        ("(Dimethyl-n-6)AEK", "", 34.068961, True, "[Dimethyl:2H(6)]-AEK"),
        ("AEK(14.01565)", "", 14.01565, False, "AEK[+14.01565]"),
    ],
)
def test_channels_of_dia_nn(peptide, channel, shift, states_it, due):
    mz = fast_mass("AEK", charge=2) + shift / 2
    row = {"Run": "a", "Modified.Sequence": peptide, "Channel": channel, "Precursor.Charge": 2}
    found = read([row | {"RT": 1, "Q.Value": 0, "Precursor.Mz": mz if states_it else None}])
    assert (found.peptide[0], found.calculated_mz[0]) == (due, pytest.approx(mz, abs=1e-4))


@pytest.mark.parametrize("mz", [None, fast_mass("AEK", charge=2)])
def test_a_heavy_row_never_has_the_light_mz(mz):
    row = {"Run": "a", "Modified.Sequence": "AEK(SILAC)", "Channel": "H", "Precursor.Charge": 2}
    assert np.isnan(read([row | {"RT": 1, "Q.Value": 0, "Precursor.Mz": mz}]).calculated_mz[0])


@pytest.mark.parametrize(
    ("match_id", "peptide"),
    [
        ("my_run.00007.00007.2_1", "K.n[42.0106]AM[15.9949]K2.A"),
        ("my_run_SII_3_1_7_2_1", "K.[UNIMOD:1]AM[UNIMOD:35]K.-"),
    ],
)
def test_percolator(tmp_path, match_id, peptide):
    header = "PSMId\tscore\tq-value\tposterior_error_prob\tpeptide\tproteinIds\n"
    for name, is_decoy in (("a.target.psms.txt", False), ("a.decoy.psms.txt", True)):
        (tmp_path / name).write_text(f"{header}{match_id}\t1\t0.002\t0\t{peptide}\tP1\tP2\n")
        results = read_results(tmp_path / name)
        row = results.matches.read().to_pylist()[0]
        assert (results.sources, row["number"], row["protein"]) == (["my_run"], 7, "P1;P2")
        assert (row["q_value"], row["is_decoy"]) == (0.002, is_decoy)
        assert row["calculated_mz"] == pytest.approx(
            fast_mass("AMK", charge=2) + 29.00275, abs=1e-4
        )


def test_an_engines_own_columns_are_not_those_of_a_list(shared_runs):
    for path in (shared_runs / "results").iterdir():
        assert open_list_or_results(path)[1] is open_results(path)[1]


@pytest.mark.parametrize(
    "heading", ["heavy", "RT offset", "rt_start", "product_mz_ppm", "type heavy"]
)
def test_a_plain_result_does_not_drop_a_filter(heading):
    with pytest.raises(t2p.QueryError, match=heading):
        open_list_or_results([{"run": "a", "peptide": "AK/2", "rt": 1, "q_value": 0, heading: 1}])


OWN_ROWS = {"peptide": ["AK/1", "GK/1"], "native_id": ["precursor=1", "precursor=2"]}


@pytest.mark.parametrize(
    "column",
    [
        {"Target/Decoy": ["T", "D"]},
        {"target_decoy": ["target", "decoy"]},
        {"is_target": [True, False]},
        {"Percolator q-Value": [0.001, 0.2]},
        {"FDR": [0.001, 0.2]},
        {"q": [0.001, 0.001], "hit rank": [1, 2]},
    ],
)
def test_other_headings_for_a_false_row(column):
    results = read_results(OWN_ROWS | column)
    (batch,) = results.matches.batches()
    assert results.is_confident(batch).to_pylist() == [True, False]


@pytest.mark.parametrize(
    "column",
    [
        {"class": ["target", "decoy"]},
        {"target": [True, False]},
        {"passThreshold": [True, False]},
        {"adj.p": [0.001, 0.2]},
        {"from decoy db": [0, 1]},
        {"my q-value": [0.001, 0.2]},
        {"Search Engine Rank": [1, 2]},
        {"form": ["light", "heavy"]},
        {"Species": ["[M+H]+", "[M+Na]+"]},
    ],
)
def test_an_own_table_drops_no_column_that_could_change_a_match(column):
    with pytest.raises(t2p.QueryError, match=r"row \d: .*(note|only protons)"):
        read_results(OWN_ROWS | column)


def test_an_own_table_with_the_headings_of_skyline():
    rows = {
        "Peptide Modified Sequence": ["LGGNEQVTR"] * 2,
        "Precursor Charge": [2, 2],
        "Precursor Mz": [487.2567, 492.2608],
        "Isotope Label Type": ["light", "heavy"],
        "Explicit Retention Time": [0.5, 0.5],
    }
    (batch,) = read_results(rows).matches.batches()
    assert batch["rt"].to_pylist() == [30, 30]
    assert batch["peptide"].to_pylist() == ["LGGNEQVTR", "LGGNEQVTR[Label:13C(6)15N(4)]"]
    assert batch["calculated_mz"].to_pylist() == pytest.approx(rows["Precursor Mz"], abs=1e-4)


def test_a_mass_with_a_proton_is_not_explained_by_an_unlikely_label():
    # Methylthio and two labels of six 13C weigh as much as carbamidomethyl and a proton.
    mass = fast_mass("RGCK", charge=1) + 57.021464
    row = {"SpecId": "a_35_3_2", "CalcMass": mass, "Peptide": "R.RGCK.C", "mokapot q-value": 0}
    found = read([row])
    assert (found.peptide[0], found.is_best[0]) == ("RGC[Carbamidomethyl]K", True)


def test_a_channel_has_its_own_q_value():
    row = {"Run": "a", "Modified.Sequence": "AEK", "Precursor.Charge": 2, "RT": 1, "Q.Value": 0.001}
    rows = [row | {"Channel": channel, "Channel.Q.Value": 0.9} for channel in ("L", "")]
    assert read(rows).q_value.tolist() == [0.9, 0.001]
    tagged = {"Modified.Sequence": "(mTRAQ)AEK", "Precursor.Id": "(mTRAQ-n-4)AEK2"}
    found = read([rows[1] | tagged])
    assert (found.peptide[0], found.q_value[0]) == ("[mTRAQ:13C(3)15N(1)]-AEK", 0.9)


def test_added_columns_do_not_replace_an_engines_own(shared_runs):
    rows = pd.read_csv(shared_runs / "results" / "fragpipe-psm.tsv", sep="\t")
    added = rows.assign(q_value=0.5, is_confident=False, mz_error_ppm=1.0, Qvalue=0.001)
    assert read(added).equals(read(rows.assign(Qvalue=0.001)))


@pytest.mark.parametrize(("shift", "due"), [(71.037114, "KC[Propionamide]R"), (71.044, "KCR")])
def test_a_scheme_must_fit_a_mass_closely(shift, due):
    # Carbamidomethyl with labels of 8 and 6 Da weighs 71.056.
    mass = fast_mass("KCR", charge=1) + shift
    row = {"SpecId": "a_3_2_1", "CalcMass": mass, "Peptide": "KCR", "mokapot q-value": 0}
    with warnings.catch_warnings(action="ignore"):
        found = read([row])
    assert (found.peptide[0], found.calculated_mz[0]) == (due, pytest.approx((mass + 1.007276) / 2))


def test_an_empty_label_among_others_is_unknown():
    row = {"Raw file": "a", "Scan number": 1, "Modified sequence": "_ADK_", "Charge": 2}
    found = read([row | {"Labeling state": state} for state in (0, None, 1)])
    assert found.calculated_mz.isna().tolist() == [False, True, True]


def test_the_scans_of_maxquant_in_other_formats(tmp_path):
    row = {"Raw file": ["a"], "Scan number": [7]}
    pd.DataFrame(row | {"Modified sequence": "_ADK_", "Charge": 2}).to_excel(tmp_path / "msms.xlsx")
    scans = pd.DataFrame(row | {"PASEF precursor IDs": "3;4"})
    scans.to_csv(tmp_path / "accumulatedMsmsScans.txt.gz", sep="\t", index=False)
    assert read(tmp_path / "msms.xlsx").precursors[0] == "3;4"


def test_hits_without_ranks_are_ranked_by_their_scores():
    table = {"peptide": ["AK/2"] * 4, "spectrum": [1, 1, 2, 3], "expect": [2, 1, 3, 4]}
    found = read(table | {"protein": ["DECOY_a", "b", "c", "DECOY_d"]})
    assert found.q_value.fillna(-1).tolist() == [-1, 0, 0, 0.5]
