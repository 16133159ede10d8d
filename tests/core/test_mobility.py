"""numpy, SQL and polars agree on a scan's mobility and on CCS."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tims2parquet as t2p
from tims2parquet.core.mobility import Mobilities, ccs


@pytest.fixture(scope="module")
def compact_prm(shared_runs, tmp_path_factory):
    """A run with two calibrations, and a pressure factor for each frame."""
    out, source = tmp_path_factory.mktemp("prm"), shared_runs / "bruker" / "prm-ht.d"
    t2p.convert(source, out, compact=True, pressure_compensation="frame")
    with t2p.open_run(source, pressure_compensation="frame") as run:
        return t2p.open_dataset(out), run.frames, run.mobilities, run.peaks().read_all()


@settings(max_examples=15)
@given(place=st.floats(0, 1, exclude_max=True))
def test_every_engine_looks_up_the_same_mobility(compact_prm, place):
    dataset, frames, mobilities, peaks = compact_prm
    peak = peaks.slice(int(place * len(peaks)), 1).to_pylist()[0]
    frame, scan = peak["frame"], peak["scan"]
    row = np.array([frames["frame"].to_pylist().index(frame)])
    in_sql = dataset.sql(f"FROM peaks WHERE frame = {frame} AND scan = {scan}")
    in_polars = dataset.polars("peaks").filter(frame=frame, scan=scan).collect()
    found = {*pa.table(in_sql)["mobility"].to_pylist(), *in_polars["mobility"]}
    found.add(Mobilities(frames, mobilities).at(row, np.array([scan]))[0])
    assert found == {peak["mobility"]}


@given(st.floats(0.3, 3), st.floats(20, 20_000), st.integers(-30, 30).filter(bool))
def test_ccs_is_the_same_in_sql(compact_prm, mobility, mz, charge):
    ((in_sql,),) = compact_prm[0].sql("SELECT ccs(?, ?, ?)", [mobility, mz, charge]).fetchall()
    assert in_sql == pytest.approx(ccs(mobility, mz, charge), rel=1e-12)
