"""The block sort against numpy's."""

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from tims2parquet.conversion.tiling import Block
from tims2parquet.core import schema
from tims2parquet.core.calibration import LINEAR
from tims2parquet.core.limits import MAX_SCANS_PER_FRAME, MAX_TOF_INDEX
from tims2parquet.core.points import Axes, Chunk, Columns, Shape


def axes_of(frames, scans):
    columns = {
        "frame": 3 * np.arange(frames),
        "mz_model": [LINEAR] * frames,
        "mz_parameters": pa.array([[1.0, 1e-4]] * frames),
        "scan_count": np.full(frames, scans),
        "mobility_calibration": np.zeros(frames),
        "mobility_factor": 1.0 + np.arange(frames),
    }
    curve = {"mobility_calibration": np.zeros(scans), "scan": np.arange(scans)}
    mobilities = schema.build_table(schema.MOBILITIES, curve | {"mobility": np.arange(scans) / 7})
    return Axes(schema.build_table(schema.FRAMES, columns), mobilities)


@given(
    seed=st.integers(0, 99),
    frames=st.integers(1, 300),
    scans=st.sampled_from([1, 1024, MAX_SCANS_PER_FRAME]),
    tofs=st.sampled_from([3, 5_000, MAX_TOF_INDEX + 1]),
    largest=st.sampled_from([9.0, 2.0**24 + 1, 1e300]),
)
def test_tiles_are_the_sorted_points(seed, frames, scans, tofs, largest):
    random, axes, shape = (
        np.random.default_rng(seed),
        axes_of(frames, scans),
        Shape(True, True, True),
    )
    block, batches = Block(axes, shape, capacity=50), []
    for rows in filter(len, np.array_split(np.arange(frames), 2)):
        counts = random.integers(0, 9, len(rows))
        columns = Columns.allocate(counts.sum())
        columns.scan[:] = np.concatenate([np.sort(random.integers(0, scans, n)) for n in counts])
        columns.tof[:] = random.integers(0, tofs, counts.sum())
        columns.intensity[:] = np.where(random.random(counts.sum()) < 0.004, largest, columns.scan)
        chunk = Chunk.calibrated(axes, shape, list(rows), list(counts), columns)
        block.add(chunk)
        batches.append(chunk.to_batch(axes, exact_mz=False))
    expected = pa.Table.from_batches(batches).sort_by("tof")
    assert pa.Table.from_batches(block.tiles(100), schema.PEAKS).equals(expected)


@given(st.lists(st.sampled_from([-1.0, 0.0, 5.0, np.nextafter(5.0, 6), 1e9]) | st.floats(1, 2000)))
def test_peak_lists_are_sorted_by_mz_and_then_as_they_came(mz):
    axes, shape, columns = axes_of(1, 1), Shape(False, False, False), Columns.allocate(len(mz))
    columns.mz[:], columns.intensity[:] = mz, np.arange(len(mz))
    block = Block(axes, shape, capacity=5)
    block.add(Chunk.calibrated(axes, shape, [0], [len(mz)], columns))
    found = pa.Table.from_batches(block.tiles(8), schema.PEAKS)["intensity"].to_pylist()
    assert found == np.argsort(mz, kind="stable").tolist()
