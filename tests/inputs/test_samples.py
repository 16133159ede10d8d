"""Sample sheets."""

import datetime

import pytest

import tims2parquet as t2p

SHEET = "run,group,dose,well\nmixed,a,1.5,01\ndiagonal.d,it's,,02\nmaldi_tdf,NA,3,03\n"
ROWS = [
    ("diagonal.d", "it's", None, "02"),
    ("maldi_tdf.d", "NA", 3, "03"),
    ("mixed.d", "a", 1.5, "01"),
]


@pytest.fixture
def with_sheet(plain, tmp_path):
    def open_with(text, runs=None):
        (tmp_path / "sheet.txt").write_text(text, encoding="utf-8")
        return t2p.open_dataset(plain.dataset.path, runs, samples=tmp_path / "sheet.txt")

    return open_with


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        SHEET,
        SHEET.replace(",", "\t").replace("run", "File Name").replace("group", "GROUP"),
        SHEET.replace(",", ";").replace("1.5", "1,5"),
        "Run\n\n" + SHEET.replace("mixed", r" D:\data\MIXED.d\ ") + ",,,\nmixed.d,a,1.5,01\n",
    ],
)
def test_spellings(with_sheet, text):
    rows = with_sheet(text).sql("FROM samples")
    assert (rows.columns, rows.fetchall()) == (["run", "group", "dose", "well"], ROWS)


def test_sdrf_with_labels_and_repeated_headings(with_sheet):
    text = (
        "source name\tcomment[label]\tcomment[mod]\tcomment[mod]\tcomment[data file]\n"
        "s1\tTMT126\tOx\tCam\tmixed.d.zip\ns2\tTMT127\tOx\tCam\tmixed.d.zip\n"
    )
    rows = with_sheet(text, "mixed").sql('SELECT run, "source name", "comment[mod]_2" FROM samples')
    assert rows.fetchall() == [("mixed.d", "s1", "Cam"), ("mixed.d", "s2", "Cam")]


def test_mismatches_are_reported_both_ways(with_sheet):
    with pytest.warns(t2p.SheetWarning) as caught:
        dataset = with_sheet(SHEET.replace("mixed", "mixd"))
    assert [str(warning.message).rpartition(": ")[2] for warning in caught] == ["mixd", "mixed.d"]
    assert dataset.sql("FROM samples").fetchall() == ROWS[:2]


def test_a_stray_word_among_numbers_is_reported(with_sheet):
    with pytest.warns(t2p.SheetWarning, match="dose is kept as text, since 'high'"):
        rows = with_sheet(SHEET.replace(",,", ",high,")).sql("SELECT dose FROM samples").fetchall()
    assert rows == [("high",), ("3",), ("1.5",)]


@pytest.mark.filterwarnings("error")
def test_runs_that_were_left_out_are_no_mismatch(with_sheet):
    assert with_sheet(SHEET, "mixed").sql("FROM samples").fetchall() == ROWS[2:]


@pytest.mark.parametrize(
    "text, message",
    [(SHEET + "mixed.d,b,1,1\n", "line 5: mixed.d is listed again"), ("a,b\n1,2", "`run` column")],
)
def test_unclear_sheets_are_refused(with_sheet, text, message):
    with pytest.raises(t2p.QueryError, match=message):
        with_sheet(text)


def test_a_dataframe_keeps_its_types(plain):
    day = datetime.date(2024, 2, 1)
    columns = {"run": ["mixed"], "well": ["1"], "dose": [2.0], "blank": [False], "day": [day]}
    rows = t2p.open_dataset(plain.dataset.path, "mixed", samples=columns).sql("FROM samples")
    assert list(map(str, rows.types)) == ["VARCHAR", "VARCHAR", "DOUBLE", "BOOLEAN", "DATE"]
    assert rows.fetchall() == [("mixed.d", "1", 2.0, False, day)]


@pytest.mark.filterwarnings("error")
def test_reserved_words_of_sdrf_are_no_text(with_sheet):
    text = "comment[data file]\tage\nmixed.d\t41\ndiagonal.d\tanonymized\nmaldi_tdf.d\tpooled\n"
    assert with_sheet(text).sql("SELECT age FROM samples").fetchall() == [(None,), (None,), (41,)]
