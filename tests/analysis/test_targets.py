"""Target lists: their traces and quantities, and the ways in which people type them."""

import re

import numpy as np
import pyarrow.compute as pc
import pytest
from support.reference import EVERYTHING, assert_trace, within

import tims2parquet as t2p

LIST = "name,mz,rt_lower,rt_upper\nfirst,622.029,30,90\nsecond one,1000.5,,\n"


def test_traces_and_their_totals_equal_numpy(case):
    dataset, raw = case
    level, frames = raw.lowest_level, {row["frame"]: row for row in raw.frames}
    top = raw.strongest(level)
    mz, middle = raw.mz[top], np.median([row["rt"] for row in raw.frames])
    targets = [
        {"name": "whole", "mz": mz},
        {"name": "overlapping", "mz": mz + 0.2, "rt_upper": middle},
        {"name": "unmeasured", "mz": 9000.0},
    ]
    if raw.has_mobility:
        targets.append({"name": "slow", "mz": mz, "mobility_upper": raw.mobility[top]})
    options = {"targets": targets, "da": 0.5, "runs": raw.name, "ms_level": level}
    traces, quantities = dataset.xic(**options), dataset.quantify(**options).to_pylist()
    assert list(dict.fromkeys(row["name"] for row in quantities)) == [t["name"] for t in targets]
    for target in targets:
        window = target["mz"] - 0.5, target["mz"] + 0.5
        rt = (0, middle) if target.get("rt_upper") is not None else EVERYTHING
        mobility = target.get("mobility_upper") and (0, target["mobility_upper"])
        trace = raw.trace(level, window, rt, mobility)
        assert_trace(traces.filter(pc.field("name") == target["name"]), trace)
        own = [row for row in quantities if row["name"] == target["name"] and row["frames"]]
        if level == 2:
            continue
        assert sum(row["frames"] for row in own) == len(trace)
        for row in own:
            keys = "polarity", "scan_type", "representation"
            ids = [k for k in trace if all(frames[k][key] == row[key] for key in keys)]
            ids.sort(key=lambda k: frames[k]["rt"])
            x, y = [frames[k]["rt"] for k in ids], [trace[k] for k in ids]
            if len(x) > 1 and max(np.diff(x)) < 20 * np.median(np.diff(x)):
                assert row["total_area"] == pytest.approx(np.trapezoid(y, x))
            if row["area"] and raw.has_mobility:
                at_apex = (raw.frame == ids[x.index(row["apex_rt"])]) & within(raw.mz, window)
                at_apex &= within(raw.mobility, mobility or EVERYTHING)
                scan = np.bincount(raw.scan[at_apex], raw.intensity[at_apex]).argmax()
                assert row["apex_mobility"] == raw.mobility[at_apex & (raw.scan == scan)][0]
            else:
                assert row["apex_mobility"] is None


def test_the_simulated_fold_change_is_found(cohort):
    folder, runs = cohort
    analytes = runs[0].analytes
    best = np.argmax(analytes.abundance * analytes.responds * within(analytes.rt, (20, 100)))
    rt = analytes.rt[best] - 9, analytes.rt[best] + 9
    rows = t2p.open_dataset(folder / "out").quantify(analytes.mz[best], rt=rt).to_pylist()
    area = {row["run"]: row["area"] for row in rows}
    assert 2.5 < area["treated_dda_1.d"] / area["control_dda_1.d"] < 6
    assert rows[-1]["apex_rt"] == pytest.approx(analytes.rt[best], abs=4)
    assert rows[-1]["apex_mobility"] == pytest.approx(analytes.mobility[best], abs=0.03)


def test_a_target_can_have_its_own_polarity_and_width(plain):
    targets = {
        "mz": [600, 600],
        "polarity": ["negative", None],
        "da": [5, None],
        "name": ["a", "b"],
    }
    rows = plain.dataset.xic(targets=targets, runs="mixed")
    wide, narrow = (rows.filter(pc.field("name") == name) for name in "ab")
    expected = plain.dataset.xic(600, da=5, runs="mixed").filter(pc.field("polarity") == "-")
    assert len(expected) and wide.drop_columns(["name", "mz"]) == expected
    assert narrow.drop_columns(["name", "mz"]) == plain.dataset.xic(600, runs="mixed")


@pytest.mark.parametrize(
    "text",
    [
        LIST.replace(",", "\t"),
        LIST.replace(",", ";").replace(".", ","),
        "\ufeffMy targets, 2 of them\r\n\r\n" + LIST.replace("\n", "\r\n,,,\r\n"),
        "RT max (min), M/Z ,Compound,RT Start [s]\n1.5,622.029,first,30\nNA,1.0005e3,second one\n",
    ],
)
def test_other_spellings_give_the_same(plain, tmp_path, text):
    (tmp_path / "a.csv").write_text(LIST)
    (tmp_path / "b.csv").write_bytes(text.encode())
    first, second = (plain.dataset.quantify(targets=tmp_path / f"{n}.csv", da=1) for n in "ab")
    assert first == second


@pytest.mark.parametrize(
    "text, message",
    [
        ("name,mass\na,5", "no header row with an `mz` column"),
        ("name,mz\n", "no rows"),
        ("name,mz\na,5\nb,", "line 3: the m/z is missing"),
        ("name,mz\na,622,029", "line 2: there are more values than headings"),
        ('name,mz\na,"1,234"', "line 2: mz is '1,234'"),
        ("mz;rt_upper\n622,5;1.200", "line 2: rt_upper is '1.200'"),
        ("name,mz\na,5\nTotal,5", "line 3: this looks like a row of totals"),
        ("mz\n-5", "line 2: mz is not above 0"),
        ("mz,rt_lower,rt_upper\n5,9,1", "lower rt bound is above"),
        ("mz,rt_lower (h)\n5,9", "the unit 'h'"),
        ("mz,m/z\n5,9", "gives mz twice"),
        ("mz,rt\n5,9", "'rt' has no unit"),
        ("mz,rt_start,rt_end\n5,1,2", "--rt-unit"),
        ("mz,RT min,RT max\n5,1,2", "has no unit"),
        ("mz,rt (min),rt tolerance\n5,1,2", "'rt tolerance' has no unit"),
        ("mz,rt_tolerance (s)\n5,1", "rt is missing beside its tolerance"),
        ("mz,Apex RT\n5,1", "'Apex RT', which looks like a filter"),
        ("mz,tolerance\n5,1", "without a clear unit"),
        ("formula\nC6H12O6", "needs an adduct"),
        ("formula,adduct\nsugar,[M+H]+", "line 2: the formula 'sugar' is no formula"),
        ("formula,adduct\nCH4,plus", "is no adduct"),
        ("peptide\nPEPTIDEK", "needs a charge"),
        ("peptide,charge\nPEPT[nonsense]K,2", "unknown modification nonsense"),
        ("formula,adduct,polarity\nCH4,[M+H]+,-", "contradicts"),
        ("mz,polarity\n5,up", "neither + nor -"),
    ],
)
def test_unclear_lists_are_refused(plain, tmp_path, text, message):
    (path := tmp_path / "list.csv").write_text(text, "utf-8", "surrogateescape")
    with pytest.raises(t2p.QueryError, match=re.escape(message)):
        plain.dataset.xic(targets=path)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({}, "either one m/z or a target list"),
        ({"mz": []}, "at least one"),
        ({"mz": 500, "polarity": "up"}, "Use . or -"),
        ({"mz": 500, "precursor": 600, "ms_level": 1}, "level 2"),
        ({"mz": 500, "ppm": 5, "da": 1}, "Give one of them"),
        ({"mz": 500, "runs": "nope"}, "no run 'nope'"),
        ({"mz": 500, "runs": []}, "list of runs is empty"),
        ({"mz": 500, "ppm": 0}, "ppm is 0"),
        ({"mz": 500, "rt": (9, 1)}, "two bounds"),
        ({"mz": 500, "mobility": (1, 2), "runs": ["dia-pro", "ims-allions"]}, "different units"),
        ({"targets": 5}, "not a table"),
    ],
)
@pytest.mark.parametrize("method", ["xic", "quantify"])
def test_mistaken_arguments(real, method, arguments, message):
    with pytest.raises(t2p.Tims2ParquetError, match=message):
        getattr(real.dataset, method)(**arguments)
