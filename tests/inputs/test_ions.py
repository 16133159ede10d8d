"""Which ion a row stands for. The expected m/z come from catalogues, or from pyteomics."""

import numpy as np
import pytest
from pyteomics.mass import calculate_mass, fast_mass

import tims2parquet as t2p
from tims2parquet.inputs.targets import read_targets
from tims2parquet.inputs.xic_options import XicOptions

PROTON, CAM, LYS8, ARG10 = 1.007276, 57.021464, 8.014199, 10.008269
#: The lipid PC 34:1.
PC = "C42H82NO8P"


def ion(**cells):
    targets = read_targets([cells], XicOptions())
    precursor = None if np.isnan(targets.precursor[0]) else targets.precursor[0]
    return targets.mz[0], precursor, targets.polarity[0]


def close(mz):
    return pytest.approx(mz, abs=1e-4)


@pytest.mark.parametrize(
    ("adducts", "mz", "sign"),
    [
        ("[M+OAc]- [M+AcO]- [M+Ac]- [M+Ac-H]- [M+Hac-H]- [M+CH3COO]- M+Acetate", 818.5917, -1),
        (
            "[M+FA-H]- [M+FA]- [M+HCOO]- [M+HCOOH-H]- [M+For]- (M+HCOO)- [M+FA-H]-1 M+FA-H",
            804.5760,
            -1,
        ),
        ("[M+H]+ M+H [M+H] [M+H]1+ [M+H]+1 (M+H)+ MH+ M+H+ [M+H+]", 760.5851, 1),
        ("[M+NH4]+ M+NH4+ [M+NH3+H]+", 777.6116, 1),
        ("[M+H-H2O]+ [M-H2O+H]+ (M+H)+[-H2O]", 742.5745, 1),
        ("[M+2H]2+ [M+2H]+2 [M+2H]++ M+2H M+2H2+", 380.7962, 1),
        ("[M+2Na-H]+ [M+Na2-H]+", 804.5490, 1),
        ("[M]+ [M]+. [M+] M+ M*+ [Cat]+", 759.5773, 1),
        ("[M+(37Cl)]- M+(37Cl)", 796.5443, -1),
        ("[M-CH3]-", 744.5549, -1),
        ("[M+TFA-H]- [M+TFA]-", 872.5634, -1),
        ("[2M+Na]+", 1542.1448, 1),
        ("[M+IPA+H]+ [M+IsoProp+H]", 820.6426, 1),
        ("[M7H2+H] [M7D+H]+ [M(7.043937)+H]", 767.6290, 1),
        ("[M6C131N15+H]", 767.6022, 1),
    ],
)
def test_adducts(adducts, mz, sign):
    for adduct in adducts.split():
        assert ion(formula=PC, adduct=adduct) == (close(mz), None, sign), adduct


@pytest.mark.parametrize(
    "formula",
    ["[13C]6H12O6", "[13C6]H12O6", "C[13]6H12O6", "(13C)6H12O6", "C'6H12O6", "H12 13C6 O6"],
)
def test_isotopes_in_a_formula(formula):
    assert ion(formula=formula, adduct="[M-H]-", **{"Label Type": "heavy"})[0] == close(185.07624)


def test_an_adduct_without_a_sign_tells_the_polarity_of_a_stated_mz():
    signs = [ion(mz=500, adduct=each)[2] for each in ("[M-H]", "M+Hac-H", "[M+NH4]", "[M+?]+", "?")]
    assert signs == [-1, -1, 1, 1, 0]


@pytest.mark.parametrize("heading", ["Ion", "Species", "Ion type", "Adduct ion name"])
def test_adducts_under_a_vague_heading(heading):
    assert ion(mz=500, **{heading: "[M-H]-"}) == (500, None, -1)
    for adduct in ("(M+H)+", "[M + H]⁺"):
        assert ion(formula=PC, **{heading: adduct}) == (close(760.5851), None, 1)
    assert ion(mz=500, **{heading: "Mus musculus"}) == (500, None, 0)


def test_a_precursor_that_is_repeated_as_its_own_product():
    product = {"Product Name": "precursor", "Product Formula": PC, "Product Adduct": "[M+H]"}
    assert ion(mz=760.6, **LIPID | product)[:2] == (760.6, None)
    assert ion(precursor_mz=760.6, **product)[:2] == (760.6, None)
    isotope = product | {"Product Name": "precursor [M+1]"}
    assert ion(**LIPID | isotope)[:2] == (close(761.5885), None)
    with pytest.raises(t2p.QueryError, match="is another ion"):
        ion(**LIPID | product | {"Product Adduct": "[M+Na]"})


def test_a_remark_may_call_a_labelled_formula_heavy():
    row = {"formula": "[13C]6H12O6", "adduct": "[M-H]-", "type": "labeled", "ISTD": "glucose-d7"}
    assert ion(**row)[0] == close(185.07624)


def test_a_heavy_chain_is_no_label():
    assert ion(peptide="AK/1", description="Ferritin heavy chain")[0] == close(218.14992)


def test_formulas_that_look_like_something_else():
    for lipid in ("C57H115NO8P", "C61H118O6"):
        assert ion(formula=lipid, adduct="M+H")[0] == close(calculate_mass(formula=lipid) + PROTON)
    assert ion(formula="Na", adduct="[M]+")[0] == close(22.98922)
    assert ion(formula="(CH3)2CO[M+H]")[0] == close(59.04914)
    assert ion(formula="C8H7D3N4O2", adduct="[M+H]+")[0] == close(198.10648)


@pytest.mark.parametrize(
    ("spellings", "shift"),
    [
        ("PEC[+57.0]MK PEC[+57]MK PEC[+57.02]MK PEC[CAM]MK PEC(unimod:4)MK PEC[160]MK", CAM),
        ("<[Carbamidomethyl]@C>PECMK PEC(57.021464)MK PEC[57.021464]MK K.PEC[160.0307]MK.A", CAM),
        ("PECM[U:+15.99491]K PECM[Formula:O]K PECM[+16]K PECM[147]K PECM[MOD:00719]K", 15.994915),
        (
            "PECM[Oxidation|INFO:x]K PE(CM)[Oxidation]K [Oxidation]?PECMK PECM[Oxidation#g1]K",
            15.994915,
        ),
        ("PECMK[+8] PECMK[+8.0] PECMK{+8} PECMK[Lys8] PECMK[Formula:[13C6][15N2]C-6N-2]", LYS8),
        (".(Acetyl)PECMK. .PECMK(Acetyl).", 42.010565),
        ("P[+42]ECMK n[43]PECMK .(UniMod:1)PECMK [Acetyl]-PECMK", 42.010565),
        ("PECM[+22.0]K", 15.994915 + 5 * 1.003355 + 0.997035),
        ("PE[Cation:Fe[II]]CMK PE(Cation:Fe[II])CMK", 53.919289),
        ("PECMK[Glycan:HexNAc2Hex] {Glycan:HexNAc2Hex1}PECMK", 2 * 203.079373 + 162.052823),
        ("PECMK[+16] PECMK[+16.0]", 15.994915),
        ("<15N>PECMK", 6 * 0.997035),
    ],
)
def test_modifications(spellings, shift):
    for peptide in spellings.split():
        due = fast_mass("PECMK", charge=2) + shift / 2
        assert ion(peptide=peptide, charge=2)[0] == close(due), peptide


def test_modifications_and_adducts_beside_a_peptide():
    plain = fast_mass("PECMK", charge=2)
    assert ion(peptide="PECMK", charge=2, modifications="3C(57.0215)")[0] == close(plain + CAM / 2)
    assert ion(peptide="PECMK", adduct="[M+H+Na]2+")[0] == close(plain + 21.981944 / 2)
    # FragPipe leaves the modified peptide empty where there is no variable modification.
    rows = {"Modified Peptide": ["", "PECM[147]K"], "Peptide": ["PECMK"] * 2, "Charge": [2, 2]}
    assert read_targets(rows, XicOptions()).mz == close([plain, plain + 15.994915 / 2])


@pytest.mark.parametrize(
    ("cells", "sequence", "series", "charge", "shift"),
    [
        ({"Fragment Ion": "y5"}, "ANNLR", "y", 1, 0),
        ({"Fragment Ion": "b3"}, "GCS", "b", 1, CAM),
        ({"Fragment Ion": "a3"}, "GCS", "a", 1, CAM),
        ({"Fragment Ion": "y5", "Product Charge": 2}, "ANNLR", "y", 2, 0),
        ({"Fragment Ion": "y5++"}, "ANNLR", "y", 2, 0),
        ({"Fragment Ion": "y5-NH3^2"}, "ANNLR", "y", 2, -17.026549),
        ({"Fragment Ion": "b3 -18"}, "GCS", "b", 1, CAM - 18.010565),
        (
            {"FragmentType": "y", "FragmentNumber": 5, "FragmentLossType": "noloss"},
            "ANNLR",
            "y",
            1,
            0,
        ),
        (
            {"FragmentType": "b", "FragmentNumber": 3, "Losses": "H2O"},
            "GCS",
            "b",
            1,
            CAM - 18.010565,
        ),
    ],
)
def test_fragments_of_a_peptide(cells, sequence, series, charge, shift):
    due = fast_mass(sequence, ion_type=series, charge=charge) + shift / charge
    precursor = fast_mass("GCSDANNLR", charge=2) + CAM / 2
    assert ion(peptide="GC[+57]SDANNLR", charge=2, **cells) == (close(due), close(precursor), 1)


def test_a_plain_mz_beside_a_fragment_is_whichever_it_fits():
    precursor, y5 = fast_mass("GSDANNLR", charge=2), fast_mass("ANNLR", ion_type="y", charge=1)
    row = {"peptide": "GSDANNLR", "charge": 2, "fragment": "y5"}
    for mz in (precursor, y5):
        assert ion(mz=mz, **row)[:2] == (close(y5), close(precursor))


def test_a_label_that_only_the_precursor_shows_reaches_the_fragments():
    heavy = fast_mass("GSDANNLR", charge=2) + ARG10 / 2
    row = {"Peptide Modified Sequence": "GSDANNLR", "charge": 2, "Isotope Label Type": "heavy"}
    y5, b3 = (ion(precursor_mz=heavy, fragment=name, **row)[0] for name in ("y5", "b3"))
    assert y5 == close(fast_mass("ANNLR", ion_type="y", charge=1) + ARG10)
    assert b3 == close(fast_mass("GSD", ion_type="b", charge=1))
    assert ion(precursor_mz=heavy, fragment="y5-H2O", **row)[0] == close(y5 - 18.010565)
    assert ion(**row, **{"Modified Sequence": "GSDANNLR[+10]"})[0] == close(heavy)


def test_an_mz_that_ends_in_zeros_still_shows_its_label():
    # A heavy phenylalanine weighs 0.019 more than a heavy arginine.
    assert fast_mass("AAGGFR", charge=2) + ARG10 / 2 == close(294.6600)
    found = ion(peptide="AAGGFR", charge=2, precursor_mz=294.66, fragment="y1")
    assert found[0] == close(fast_mass("R", ion_type="y", charge=1) + ARG10)


@pytest.mark.parametrize("peptide", ["[TMT6plex]-PEMK[TMT6plex]", "M[+245.2]EPK[+229.162932]"])
def test_the_light_form_may_have_isobaric_tags(peptide):
    tags = 2 * 229.162932 + (15.994915 if "245" in peptide else 0)
    row = {"peptide": peptide, "charge": 2, "label type": "light"}
    assert ion(**row)[0] == close(fast_mass("PEMK", charge=2) + tags / 2)


def test_a_fragment_is_named_with_its_loss_and_charge():
    rows = {
        "peptide": ["GSDANNLR/2"] * 6,
        "fragment": ["y7", "y7", "y7", "y7++", "y7-NH3", "precursor"],
        "loss": ["noloss", "H2O", "H2O", "H2O", "NH3", ""],
        "product_charge": [1, 1, 2, 2, 1, 2],
    }
    ions = ["y7", "y7-H2O", "y7-H2O^2", "y7-H2O++", "y7-NH3", "precursor"]
    assert read_targets(rows, XicOptions()).names.to_pylist() == [f"GSDANNLR/2 {i}" for i in ions]


def test_a_formula_beside_a_peptide_does_not_hide_its_label():
    row = {"formula": "C33H56N14O14", "adduct": "[M+2H]", "fragment": "y5"}
    y5 = fast_mass("ANNLR", ion_type="y", charge=1)
    assert ion(peptide="GSDANNLR[+10]", **row)[0] == close(y5 + ARG10)
    with pytest.raises(t2p.QueryError, match="different masses"):
        ion(peptide="GSDANNLR", **row)


def test_an_isotope_peak_of_the_precursor():
    due = fast_mass("GSDANNLR", charge=2) + 1.003355
    assert ion(peptide="GSDANNLR/2", fragment="precursor [M+2]") == (close(due), None, 1)
    for stated in (due, due - 1.003355):
        row = {"peptide": "GSDANNLR/2", "fragment": "precursor [M+2]", "precursor_mz": stated}
        assert ion(**row)[0] == close(due)


@pytest.mark.parametrize(
    "cells",
    [
        {"Product Formula": "C5H14NO4P", "Product Adduct": "[M+H]"},
        {"Product Neutral Loss": "C37H68O4", "Product Adduct": "[M+H]"},
        {"Neutral Loss": "C37H68O4"},
        {"Neutral Loss": calculate_mass(formula="C37H68O4")},
    ],
)
def test_fragments_of_a_molecule(cells):
    assert ion(formula=PC, adduct="[M+H]", **cells) == (close(184.0733), close(760.5851), 1)


LIPID, PEPTIDE = {"formula": PC, "adduct": "[M+H]+"}, {"peptide": "PECMK", "charge": 2}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (LIPID | {"adduct": "[M+THF+H]+"}, "is no adduct"),
        (LIPID | {"adduct": "[M+Pr]-"}, "is no adduct"),
        (LIPID | {"adduct": "[M+2]"}, "is no adduct"),
        (LIPID | {"adduct": "[M+37Cl]-"}, "is no adduct"),
        (LIPID | {"adduct": "[M+H-H20]+"}, "is no adduct"),
        (LIPID | {"adduct": "[M50C13+H]+"}, "takes atoms"),
        (LIPID | {"loss": "SO3"}, "takes atoms"),
        (LIPID | {"Precursor type": "[M+Na]+"}, "do not agree"),
        (PEPTIDE | {"z": 3}, "do not agree"),
        (PEPTIDE | {"Transition": "y4"}, "'Transition', which looks like"),
        (PEPTIDE | {"type": "heavy"}, "which atoms are heavy"),
        (PEPTIDE | {"Type": "H"}, "which atoms are heavy"),
        (LIPID | {"Standard": "d7"}, "which atoms are heavy"),
        ({"Q1": 609.3, "Target ion": 195.1}, "'Target ion', which looks like"),
        (PEPTIDE | {"label type": "light", "q1": 308.13967, "fragment": "y2"}, "called light"),
        (PEPTIDE | {"label type": "light", "peptide": "PECMR[+10]"}, "called light"),
        (PEPTIDE | {"label": "L", "peptide": "PECMK[+237.177131]"}, "called light"),
        (LIPID | {"label type": "light", "adduct": "[M7H2+H]"}, "called light"),
        (PEPTIDE | {"precursor_mz": 304.1326, "Annotation": "y3"}, "'Annotation', which looks"),
        ({"mz": 500, "Ion": "y3"}, "'Ion', which looks like"),
        ({"mz": 500, "seen as": "M-H"}, "'seen as', which looks like"),
        (PEPTIDE | {"Label": True}, "labels or targets"),
        (PEPTIDE | {"kind": "Decoy"}, "may say that this row is false"),
        (PEPTIDE | {"FDR": 0.2}, "may say that this row is false"),
        (PEPTIDE | {"precursor": 3}, "may be ids"),
        (PEPTIDE | {"target": False}, "may say that this row is false"),
        ({"mz": 500, "Method": "Negative"}, "'Method', which looks like"),
        ({"precursor_mz": 500, "ms_level": 2}, "needs a fragment"),
        (PEPTIDE | {"Precursor.Id": "PEC(UniMod:4)MK2"}, "'Precursor.Id', which looks like"),
        (PEPTIDE | {"channel": 8}, "which atoms are heavy"),
        (PEPTIDE | {"peptide": "PEN[HexNAc]K", "fragment": "Y1"}, "ion of a glycan"),
        (PEPTIDE | {"peptide": "PS[Phospho#g]T[#g]K", "fragment": "y2"}, "where a modification"),
        (LIPID | {"formula": "[13C]6H12O6", "loss": "CO2"}, "takes atoms"),
        (LIPID | {"Transition": "760>184"}, "'Transition', which looks like"),
        (LIPID | {"M+": 2}, "which looks like"),
        (LIPID | {"formula": "C513C3H10N4O2"}, "isotope in a count"),
        (LIPID | {"formula": "C2H515NO2"}, "isotope in a count"),
        (LIPID | {"n13C": 2}, "'n13C', which looks like"),
        (PEPTIDE | {"peptide": "<15N>PECMK", "fragment": "y3-NH3"}, "may not hold all"),
        (PEPTIDE | {"variable": "Oxidation (M)"}, "'variable', which looks like"),
        # These m/z are of a heavy phenylalanine, and of six 13C in a leucine or in the lysine.
        ({"peptide": "AEFVETTR/2", "precursor_mz": 481.753971, "fragment": "y3"}, "is not the"),
        ({"peptide": "LVNELTEFAK/2", "precursor_mz": 585.329036, "fragment": "y3"}, "is not the"),
        (LIPID | {"adduct": "[M+Cl37]1-"}, "is no adduct"),
        (LIPID | {"adduct": "[M+H-C02]+"}, "is no adduct"),
        (
            LIPID | {"product_formula": "CH4", "product_adduct": "M+H", "loss": "H2O"},
            "different ions",
        ),
        (LIPID | {"formula": "C12H8Cl2", "fragment": "precursor [M+2]"}, "another element"),
        (PEPTIDE | {"peptide": "PEF[+10]MK", "fragment": "a3"}, "may not hold all"),
        (PEPTIDE | {"peptide": "PEMR[+10]", "fragment": "y1-NH3"}, "may not hold all"),
        (PEPTIDE | {"fragment": "y3-H2O", "loss": "NH3"}, "do not agree"),
        (PEPTIDE | {"peptide": "PECMK[+7.0]"}, "too rounded"),
        (PEPTIDE | {"label": "K[+8]"}, "which atoms are heavy"),
        (PEPTIDE | {"modifications": "3M(15.9949)"}, "has no M at 3"),
        (PEPTIDE | {"IsHeavy": True}, "'IsHeavy', which looks like"),
        (PEPTIDE | {"islabelled": 1}, "'islabelled', which looks like"),
        (PEPTIDE | {"IsLight": False}, "asks for a label"),
        ({"mz": 195.09, "Transition": "195.09 -> 138.07"}, "'Transition', which looks like"),
        (LIPID | {"formula": "C2[13]C4H12O6"}, "is no formula"),
        (PEPTIDE | {"label": "SIS"}, "which atoms are heavy"),
        (PEPTIDE | {"type": "heavy standard"}, "which atoms are heavy"),
        (LIPID | {"form": "U-13C"}, "which atoms are heavy"),
        (PEPTIDE | {"Isotope Dist Index": 1}, "'Isotope Dist Index', which looks like"),
        ({"precursor_mz": 500, "isotope": "M+1"}, "'isotope', which looks like"),
        (PEPTIDE | {"mz": 304.1326, "fragment": "precursor [M+1]"}, "names an isotope peak"),
        (LIPID | {"charge": 2}, "charge contradicts"),
        (LIPID | {"formula": "C" + "9" * 400}, "is no formula"),
        (LIPID | {"formula": "CH3COO-1"}, "negative count"),
        (LIPID | {"Label Type": "heavy"}, "which atoms are heavy"),
        (LIPID | {"Label Type": "heavy", "mz": 760.585}, "m/z of the light form"),
        (LIPID | {"Product Formula": "C5H14NO4P"}, "needs a product adduct"),
        (LIPID | {"Product Name": "head group"}, "cannot be computed"),
        (LIPID | {"Product Adduct": "[M+Na]+"}, "no m/z"),
        (LIPID | {"isotope": "M+1"}, "'isotope', which looks like"),
        (PEPTIDE | {"label": "heavy"}, "which atoms are heavy"),
        (PEPTIDE | {"peptide": "PECMK(SILAC-K-H)"}, "channel H"),
        (PEPTIDE | {"is_heavy": True}, "'is_heavy', which looks like"),
        (PEPTIDE | {"peptide": "PECMK[+42.0]"}, "too rounded"),
        (PEPTIDE | {"peptide": "PE[+100]CMK"}, "too rounded"),
        (PEPTIDE | {"peptide": "PE[200.5]CMK"}, "unknown modification"),
        (PEPTIDE | {"peptide": "PECMK/3"}, "charge contradicts"),
        (PEPTIDE | {"peptide": "<15N>PEC[Carbamidomethyl]MK"}, "labelled too"),
        (PEPTIDE | {"peptide": "PEXK"}, "without a mass"),
        (PEPTIDE | {"modifications": "Oxidation (M)"}, "Write them into the peptide"),
        (PEPTIDE | {"fragment": "y9"}, "no fragment y9"),
        (PEPTIDE | {"fragment": "z3"}, "cannot be computed"),
        (PEPTIDE | {"fragment": "y3", "mz": 900}, "whose m/z"),
        (PEPTIDE | {"fragment": "y3", "precursor_mz": 900}, "is not the 304"),
        (PEPTIDE | {"fragment": "y2", "peptide": "PE(CM)[+15.995]K"}, "where a modification lies"),
    ],
)
def test_an_ion_is_never_guessed(cells, message):
    with pytest.raises(t2p.QueryError, match=f"row 1: .*{message}"):
        ion(**cells)
