"""Target lists as other tools write them, against values worked out by hand."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import tims2parquet as t2p
from tims2parquet.inputs.targets import joined_lists, read_targets
from tims2parquet.inputs.xic_options import XicOptions

SKYLINE = """\
Protein Name,Peptide Modified Sequence,Precursor Mz,Precursor Charge,Collision Energy,Product Mz,\
Product Charge,Fragment Ion,Library Rank,Full Scan Filter Width,Explicit Retention Time,\
Explicit Retention Time Window
P1,LC[+57]K,461.75,2,11.8,722.4,1,y6,1,#N/A,3.5,1
P1,LC[+57]K,461.75,2,11.8,575.35,1,y5,2,#N/A,3.5,1
P1,LC[+57]K,461.75,2,11.8,462.25,2,precursor [M+1],#N/A,#N/A,3.5,1
P2,AAK,482.25,2,12.6,288.2,1,y2,1,#N/A,#N/A,#N/A
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "list.csv").write_text(text, encoding)
        return read_targets(tmp_path / "list.csv", XicOptions(**options))

    return read


@pytest.mark.filterwarnings("error")
def test_a_skyline_list_has_transitions_and_isotopes(read):
    targets = read(SKYLINE)
    assert targets.mz.tolist() == [722.4, 575.35, 462.25, 288.2]
    np.testing.assert_equal(targets.precursor, [461.75, 461.75, np.nan, 482.25])
    assert targets.ms_level.tolist() == [2, 2, 1, 2]
    assert targets.rt.tolist() == [[180, 240]] * 3 + [[-np.inf, np.inf]]
    assert targets.names[0].as_py() == "LC[+57]K y6"
    assert targets.family[0] == targets.family[1] not in targets.family[2:]


@pytest.mark.parametrize(
    "text, unit",
    [
        ("mz,rt_lower,rt_upper\n5,90,210", None),
        ("mz,rt_start,rt_end\n5,1.5,3.5", "min"),
        ("mz,rt_start,rt_end\n5,1.5 min,210s", None),
        ("mz,RT min\n5,2.5", None),
        ("mz,tR (min),RT window (± min)\n5,2.5,1", None),
        ("mz,RT (min),RT +/- (s)\n5,2.5,60", None),
        ("mz,Start [min],End [min]\n5,1.5,3.5", None),
        ("mz,Retention time in minutes\n5,2.5", None),
        ("mz,RT [min],RT tolerance (s)\n5,2.5,60", None),
        ("mz;rt;rt_window\n5;2,5;2", "min"),
        ("Precursor.Mz\tRT\tRT.Start\tRT.Stop\tiRT\n5\t2.5\t1.5\t3.5\t70", None),
    ],
)
def test_times_become_seconds(read, text, unit):
    assert read(text, rt_unit=unit).rt.tolist() == [[90, 210]]


def test_a_unit_that_contradicts_the_heading_is_refused(read):
    with pytest.raises(t2p.QueryError, match="in seconds, but"):
        read("mz,rt_lower\n5,2", rt_unit="min")


def test_a_mobility_with_a_tolerance(read):
    targets = read("mz,1/K0,mobility_tolerance\n5,1.0,0.25\n6,1.0,\n7,,")
    assert targets.mobility.tolist() == [[0.75, 1.25], [0.97, 1.03], [-np.inf, np.inf]]


def test_formulas_and_peptides(read):
    # Caffeine, glucose, and the m/z that catalogues give for angiotensin II and Glu-fibrinopeptide.
    rows = {
        "C8H10N4O2,[M+H]+,,": 195.08765,
        "C6H12O6,M+Na,,": 203.05261,
        "C6H12O6,[M-H]-,,": 179.05611,
        "C6H12O6,[2M+FA-H]-,,": 405.12498,
        "C[13]6H12O6,[M+Cl],,": 221.05292,
        ",,DRVYIHPF,2": 523.77453,
        ",,EGVNDNEEGFFSAR/2,": 785.84207,
        ",,DRVY[Phospho]IHPF,2": 563.75770,
        ",,_DRVY(UniMod:21)IHPF_,2+": 563.75770,
        ",,[+42.010565]-DRVYIHPF,-1": 1086.53780,
    }
    targets = read("\n".join(["formula,adduct,peptide,charge", *rows]))
    assert targets.mz == pytest.approx(list(rows.values()), abs=2e-5)
    assert targets.polarity.tolist() == [1, 1, -1, -1, -1, 1, 1, 1, 1, -1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    assert read("name,mz\ncafé µ €,5.5\n", encoding).names.to_pylist() == ["café µ €"]


def test_a_workbook(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes only"])
    sheet = workbook.create_sheet()
    for row in (["My list"], [], ["Name", "m/z", "RT (min)"], [7, 1.234, 2], ["b", "622,5", None]):
        sheet.append(row)
    workbook.save(tmp_path / "list.xlsx")
    targets = read_targets(tmp_path / "list.xlsx", XicOptions())
    assert (targets.names.to_pylist(), targets.mz.tolist()) == (["7", "b"], [1.234, 622.5])
    assert targets.rt[0].tolist() == [60, 180]


def test_tables_keep_their_values_and_all_their_keys():
    frame = pd.DataFrame({"mz": np.float32([0.1, 1.234]), "name": pd.Categorical(["a", "b"])})
    assert read_targets(frame[::-1], XicOptions()).mz.tolist() == frame["mz"][::-1].tolist()
    rows = [{"mz": 5}, {"mz": 6, "rt_upper": 9}]
    assert read_targets(rows, XicOptions()).rt[:, 1].tolist() == [np.inf, 9]


LIBRARY = """\
Precursor.Id,Modified.Sequence,Precursor.Charge,Decoy,RT,IM,Precursor.Mz,Product.Mz,Fragment.Type
AAK2,AAK,2,0,{},1.1,500.5,600.3,y
KAA2,KAA,2,1,30,1.1,500.5,610.3,y
"""


def test_a_library_has_decoys_and_times_of_any_scale(read):
    with pytest.warns(t2p.SheetWarning, match="1 rows give no target"):
        assert read(LIBRARY.format(20), rt_unit="min").expected_rt.tolist() == [1200]
        with pytest.raises(t2p.QueryError, match=r"'RT' has no unit.*iRT"):
            read(LIBRARY.format(20))
        with pytest.raises(t2p.QueryError, match="another scale"):
            read(LIBRARY.format(-20), rt_unit="min")


def test_a_list_of_prm_pasef(read):
    targets = read(
        "Mass [m/z],Charge,Isolation Width [m/z],RT [s],RT Range [s],Start IM [1/K0],"
        "End IM [1/K0],CE [eV],External ID\n500.5,2,2,100,30,0.8,0.9,,a"
    )
    assert (targets.rt.tolist(), targets.mobility.tolist()) == ([[85, 115]], [[0.8, 0.9]])


def test_a_list_of_masshunter(read):
    targets = read(
        "Dynamic MRM\nCompound Name,ISTD?,Precursor Ion,MS1 Res,Product Ion,Ret Time (min),"
        "Delta Ret Time,Trigger Window,Dwell,Polarity\nA,TRUE,195.1,Unit,138,2,1,0.5,20,Positive"
    )
    assert targets.rt.tolist() == [[90, 150]]
    assert list(targets.carried) == ["ISTD?", "MS1 Res", "Trigger Window", "Dwell"]


def test_units_of_tolerances(read):
    targets = read("mz,mz tolerance (mDa),IM,mobility tolerance (%)\n500,5,2,10")
    assert (targets.half_width.tolist(), targets.mobility.tolist()) == ([0.005], [[1.8, 2.2]])


@pytest.mark.parametrize("program", ["", ",Molecule List Name", ",Precursor.Id", ",MS1 Res"])
@pytest.mark.parametrize(
    "heading",
    [
        "RT offset",
        "iRT",
        "CCS",
        "TIMS",
        "run",
        "extraction window",
        "fragment mass",
        "Mass accuracy (ppm)",
        "rtmed",
        "dRT",
        "elutes (min)",
        "mzmin",
        "Δm/z (ppm)",
        "ΔRT (min)",
        "mz_max",
    ],
)
def test_a_filter_that_cannot_be_applied_is_refused_in_any_list(read, program, heading):
    with pytest.raises(t2p.QueryError, match="line 3: there is a value for"):
        read(f"mz,{heading}{program}\n5,\n6,2")
    assert read(f"mz,note {heading}{program}\n6,2").carried[f"note {heading}"].to_pylist() == [2]


def test_remarks_are_carried_whatever_their_words(read):
    headings = ["Protein Start", "time point", "Max Area", "Predicted RT", "observed m/z", "label"]
    targets = read(f"mz,rt (s),{','.join(headings)}\n5,9,1,02,3.5,4,5,mine")
    assert [targets.carried[name][0].as_py() for name in headings] == [1, "02", 3.5, 4, 5, "mine"]


def test_a_fragment_column_does_not_make_times_minutes(read):
    assert read("q1,q3,Fragment Ion,rt\n5,4,y3,100", rt_unit="s").expected_rt.tolist() == [100]


def test_transitions_belong_together_whatever_else_is_listed(read):
    own = "name,q1,q3\nquantifier,300,100\nqualifier,300,200\n"
    for others in ("", "B,400,100\nB,400,200\nC,400,150\n"):
        family = read(own + others).family.tolist()
        assert family[0] == family[1] not in family[2:]
    assert family[2] == family[3] != family[4]


def test_several_lists_make_one():
    lists = [{"q1": [300], "q3": [100], "ISTD": [1]}, {"q1": [300], "q3": [200], "istd": ["no"]}]
    targets = joined_lists([read_targets(each, XicOptions()) for each in [*lists, {"mz": [5]}]])
    assert targets.family[0] == targets.family[1] != targets.family[2]
    assert targets.carried["ISTD"].to_pylist() == ["1", "no", None]


def test_thousands_beside_a_decimal_mark(read):
    assert read("mz;name\n1.221,5;a\n1 221,25;b\n1,221.75;c").mz.tolist() == [
        1221.5,
        1221.25,
        1221.75,
    ]


@pytest.mark.filterwarnings("error")
def test_the_protein_rev_is_no_decoy(read):
    assert len(read("peptide,protein\nAK/2,REV_HV1H2\nAR/2,Rev-erb").mz) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mz,IM,mobility tolerance (%)\n5,1,0.05", "looks like a fraction"),
        ("mz,rt (min),rt_lower,rt_upper\n5,2,1.8,2.1", "outside its own bounds"),
    ],
)
def test_a_window_in_the_wrong_unit_is_refused(read, text, message):
    with pytest.raises(t2p.QueryError, match=message):
        read(text)


def test_a_rows_mobility_comes_before_that_of_the_command(read):
    assert read("mz,IM\n5,1\n6,", mobility=(0.5, 2)).mobility.tolist() == [[0.97, 1.03], [0.5, 2]]


def test_the_row_names_of_r(read):
    assert read('"mz"\t"name"\n"7"\t500\t"a"\n"9"\t600\t"b"').mz.tolist() == [500, 600]


def test_a_column_of_numbers_and_words():
    rows = [{"mz": 5, "rt": 1.5, "well": 12}, {"mz": 6, "rt": "135 s", "well": "A1"}]
    for source in (rows, pd.DataFrame(rows)):
        assert read_targets(source, XicOptions(rt_unit="min")).expected_rt.tolist() == [90, 135]


def test_a_time_is_the_same_in_either_unit(read):
    assert read("q1,q3,rt\n5,3,4.1 min\n5,4,246 s").family.tolist() == [0, 0]


def test_percentages_in_a_workbook(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["mz", "IM", "mobility_tolerance", "recovery"], [500, 2, 0.1, 0.85]):
        workbook.active.append(row)
    workbook.active["C2"].number_format = workbook.active["D2"].number_format = "0%"
    workbook.save(tmp_path / "list.xlsx")
    targets = read_targets(tmp_path / "list.xlsx", XicOptions())
    assert (targets.mobility.tolist(), targets.carried["recovery"][0].as_py()) == (
        [[1.8, 2.2]],
        0.85,
    )


def test_the_dwell_time_of_sciex_is_no_retention_time(read):
    targets = read("Q1 Mass (Da),Q3 Mass (Da),Time (msec),ID\n300,100,50,a")
    assert np.isnan(targets.expected_rt[0]) and list(targets.carried) == ["Time (msec)"]


def test_a_row_that_is_not_confident_gives_no_target(read):
    with pytest.warns(t2p.SheetWarning, match="1 rows give no target"):
        assert read("mz,is_confident\n5,true\n6,false\n7,").mz.tolist() == [5, 7]


def test_a_window_for_each_sample_is_refused(read):
    rows = "name,mz,rt (s),File Name\na,500,60,one.d\nb,500,70,two.d\n"
    assert read(rows).expected_rt.tolist() == [60, 70]
    with pytest.raises(t2p.QueryError, match="line 4: this target has another window for each"):
        read(rows + "a,500,62,two.d\n")


def test_an_mz_tolerance_may_have_its_unit_in_the_cell(read):
    rows = "mz;mz tolerance\n500,0;5 ppm\n500,0;0,01 Da\n500,0;2mDa\n"
    assert read(rows).half_width == pytest.approx([0.0025, 0.01, 0.002])
    with pytest.raises(t2p.QueryError, match="without a clear unit"):
        read(rows + "500,0;5\n")


@pytest.mark.parametrize("rows", ["1.007,8454;2.412", "1,007.8454;2,412", "1 007,8454;2.412"])
def test_grouped_digits_show_which_mark_is_the_decimal_one(read, rows):
    with pytest.raises(t2p.QueryError, match="412', which is not clearly a number"):
        read(f"mz;rt (s)\n{rows}\n")
