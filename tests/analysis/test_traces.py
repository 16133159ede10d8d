"""What a trace is, on each kind of instrument, and that SQL and numpy agree on it."""

import csv
import io
import subprocess
import sys

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tims2parquet as t2p
from tims2parquet.analysis.extraction import results
from tims2parquet.analysis.unmeasured import UnmeasuredWarning
from tims2parquet.conversion import blocks

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def in_one_order(rows, names):
    return sorted(map(repr, rows.select(names).to_pylist()))


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_a_list_gives_the_rows_of_the_macros(case, data):
    dataset, raw = case
    point = data.draw(st.integers(0, len(raw.mz) - 1))
    mz, level = float(raw.mz[point]), int(raw.level[point])
    options = {
        "runs": raw.name,
        "ms_level": level,
        "da": data.draw(st.sampled_from([None, 0.3, 40])),
    }
    options["polarity"] = data.draw(st.sampled_from([None, None, "+", "-"]))
    if data.draw(st.booleans()):
        options["rt"] = None, data.draw(st.sampled_from([row["rt"] for row in raw.frames]))
    if raw.mobility[point] > 0 and data.draw(st.booleans()):
        options["mobility"] = raw.mobility[point] * 0.9, raw.mobility[point]
    if level == 2 and data.draw(st.booleans()):
        isolated = [
            row["isolation_mz"] for row in raw.selections if row["frame"] == raw.frame[point]
        ]
        options["precursor"] = data.draw(st.sampled_from([value or 500 for value in isolated]))
    in_sql, in_numpy = dataset.xic(mz, **options), dataset.xic([mz], **options)
    names = [name for name in in_sql.column_names if name != "intensity"]
    assert in_one_order(in_numpy, names) == in_one_order(in_sql, names)
    keys = [(name, "ascending") for name in [*names, "intensity"]]
    sums = (rows.sort_by(keys)["intensity"].to_pylist() for rows in (in_sql, in_numpy))
    assert next(sums) == pytest.approx(next(sums), rel=1e-12)


def test_batches_and_tiles_change_no_result(cohort, tmp_path, monkeypatch):
    folder, runs = cohort
    analytes = runs[0].analytes[runs[0].analytes.abundance.argsort()[-60:]]
    targets = [{"mz": mz, "da": 2} for mz in analytes.mz] + [
        {"precursor_mz": mz, "product_mz": fragment, "rt (s)": rt}
        for mz, rt, fragments in zip(analytes.mz, analytes.rt, analytes.fragment_mz, strict=True)
        for fragment in fragments[:3]
    ]
    whole = t2p.open_dataset(folder / "out", "treated_dia_1")
    expected = whole.quantify(targets=targets), whole.xic(targets=targets)
    monkeypatch.setattr(blocks, "BLOCK_POINTS", 2**13)
    monkeypatch.setattr(blocks, "TILE_ROWS", 2**8)
    monkeypatch.setattr(results, "_BATCH_CELLS", 1_000)
    t2p.convert(folder / "raw" / "treated_dia_1.d", tmp_path / "tiled")
    tiled = t2p.open_dataset(tmp_path / "tiled")
    assert (tiled.quantify(targets=targets), tiled.xic(targets=targets)) == expected
    assert sum(map(bool, expected[0]["area"].to_pylist())) > 50


def test_the_default_window_suits_the_analyser(real):
    dataset = real.dataset
    assert dataset.xic(207.03, runs="yellow") == dataset.xic(207.03, da=0.5, runs="yellow")
    assert dataset.quantify(207.03, runs="yellow")["area"][0].as_py() > 0
    mixed = dataset.xic(922.01, runs=["yellow", "copper"]).filter(
        pa.compute.field("run") == "copper.d"
    )
    assert mixed == dataset.xic(922.01, 20, runs="copper")
    sim = dataset.xic(131, runs="yellow").filter(pa.compute.field("scan_type") == "sim")
    raw = real.raw["yellow"]
    is_sim = {row["frame"]: row["scan_type"] == "sim" for row in raw.frames}
    stored = [
        y for f, x, y in zip(raw.frame, raw.mz, raw.intensity, strict=True) if is_sim[f] and x < 140
    ]
    assert sim["intensity"].to_pylist() == stored


def test_each_isolation_has_a_trace_of_its_own(cohort):
    dataset = t2p.open_dataset(cohort[0] / "out", "treated_dia_1")
    rows = dataset.quantify(1002.586, ms_level=2).to_pylist()
    assert len({(row["window_group"], row["window_number"]) for row in rows}) == len(rows) == 32
    (own,) = dataset.quantify(1002.586, precursor=1035.512).to_pylist()
    assert [row["area"] for row in rows if row["isolation_mz"] == own["isolation_mz"]] == [
        own["area"]
    ]
    assert abs(own["isolation_mz"] - 1035.512) < 12.5 and own["frames"] == 60


def test_points_outside_a_selection_belong_to_no_trace(real):
    raw = real.raw["prm-ht"]
    assert raw.intensity[(raw.level == 2) & (abs(raw.mz - 860.4207) < 0.01)].sum() > 0
    (row,) = real.dataset.quantify(860.4207, ms_level=2, runs="prm-ht").to_pylist()
    assert (row["area"], row["total_area"], row["apex_mobility"]) == (0, 0, None)


def test_ddapasef_selections_get_no_area(real):
    with pytest.warns(UnmeasuredWarning, match="dda-flex.d get no area"):
        (row,) = real.dataset.quantify(200, ms_level=2, runs="dda-flex").to_pylist()
    assert (row["scan_type"], row["area"]) == ("dda_pasef", None)


@pytest.mark.parametrize(
    "run, options, words",
    [
        ("qqq-mrm", {}, "qqq-mrm.d: MRM scans are at MS level 2"),
        ("qqq-mrm", {"ms_level": 2}, "only its transitions"),
        ("copper", {"precursor": 300}, "no MS/MS scans"),
        ("copper", {"polarity": "-"}, "no frame has the polarity -"),
        ("copper", {}, "99 to 1000 was scanned"),
    ],
)
@pytest.mark.parametrize("method", ["xic", "quantify"])
def test_a_run_that_measured_nothing_is_named(real, method, run, options, words):
    with pytest.warns(UnmeasuredWarning, match=words):
        getattr(real.dataset, method)(5000, runs=run, **options)


def test_the_command_takes_several_mz_and_minutes(cohort, command):
    def rows(*options):
        status, out, _ = command(
            "xic", cohort[0] / "out", "--run=control_dda_1", "--format=csv", *options
        )
        assert status == 0
        return list(csv.DictReader(io.StringIO(out)))

    both = rows("--mz=600", "--mz=700", "--rt=30:60")
    assert {row["name"] for row in both} == {"600", "700"}
    assert rows("--mz=600", "--mz=700", "--rt=0.5min:1min") == both
    assert rows("--mz=600", "--mz=700", "--rt=0.5:1", "--rt-unit=min", "--polarity=+") == both


def built_case(shared_runs, name, folder):
    script = shared_runs.parent / "cases" / f"{name}.py"
    subprocess.run([sys.executable, "-B", script, shared_runs, folder / "raw"], check=True)
    return folder / "raw"


def test_icp_transitions_that_end_at_one_mass_stay_apart(shared_runs, tmp_path, out):
    raw = built_case(shared_runs, "icp_msms_same_product", tmp_path)
    t2p.convert([raw, shared_runs / "agilent" / "silver.d"], out)
    dataset = t2p.open_dataset(out)
    for precursor, original in ((31, 12), (47, 13)):
        expected = dataset.xic(original, runs="silver")["intensity"].to_pylist()
        for mz, da in ((47, 0.3), (47, None), ([47], None)):
            rows = dataset.xic(mz, da=da, precursor=precursor, runs="icp-msms")
            assert rows["intensity"].to_pylist() == expected


def test_broadband_cid_passes_every_precursor(shared_runs, tmp_path, out):
    t2p.convert(built_case(shared_runs, "bruker_bbcid", tmp_path), out)
    dataset = t2p.open_dataset(out)
    rows = dataset.xic(500, da=50, precursor=777)
    assert len(rows) == 4 and min(rows["intensity"].to_pylist()) > 0
    assert rows == dataset.xic(500, da=50, ms_level=2)
