"""A query leaves alone what it does not need. The tests spoil those bytes, to be sure."""

import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tims2parquet as t2p
from tims2parquet.conversion import blocks
from tims2parquet.simulate import simulate_bruker

MZ, PRECURSOR = 622.029, 710.3


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "compact"])
def tiled(request, tmp_path_factory):
    """Small blocks and tiles, and files for each window group, as a large run has."""
    folder = tmp_path_factory.mktemp("tiled")
    runs = [simulate_bruker(folder / f"{n}.d", "dia", peaks=400_000, frames=170) for n in "ab"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_POINTS", 2**15)
        patch.setattr(blocks, "TILE_ROWS", 2**12)
        t2p.convert([run.path for run in runs], folder / "out", compact=request.param)
    return folder / "out"


@pytest.fixture
def pair(tiled, tmp_path):
    """The dataset, and a copy to spoil."""
    return t2p.open_dataset(tiled), t2p.open_dataset(shutil.copytree(tiled, tmp_path / "copy"))


def spoil_tiles(dataset, is_needed):
    spoiled = 0
    for path in (dataset.path / "peaks").rglob("*.parquet"):
        data, metadata = bytearray(path.read_bytes()), pq.read_metadata(path)
        for tile in map(metadata.row_group, range(metadata.num_row_groups)):
            columns = {c.path_in_schema: c for c in map(tile.column, range(tile.num_columns))}
            if tile.num_rows and not is_needed(
                columns["mz"].statistics, columns["frame"].statistics
            ):
                spoiled += 1
                for column in columns.values():
                    data[column.data_page_offset : column.data_page_offset + 16] = b"\xff" * 16
        path.write_bytes(data)
    assert spoiled > 10


def test_only_the_tiles_of_the_mz_and_time_are_read(pair):
    whole, spoiled = pair
    rt = 0, whole.sql("SELECT max(rt) FROM frames WHERE frame < 40").fetchall()[0][0]
    spoil_tiles(spoiled, lambda mz, frame: mz.min < MZ + 1 and mz.max > MZ - 1 and frame.min < 40)
    for choice in ({"mz": MZ}, {"targets": {"mz": [MZ, MZ + 0.1]}}):
        options = {"da": 0.5, "rt": rt, "mobility": (0.7, 1.4), **choice}
        assert spoiled.xic(**options) == whole.xic(**options)
        assert any(whole.xic(**options)["intensity"].to_pylist())
    with pytest.raises(t2p.QueryError):
        spoiled.xic(900)


def test_a_fragment_opens_only_its_window_group(pair):
    whole, spoiled = pair
    expected = whole.xic(MZ, da=5, precursor=PRECURSOR)
    (group,) = expected["window_group"].unique().to_pylist()
    for path in (spoiled.path / "peaks").rglob("*.parquet"):
        if not path.name.startswith(f"group{group}-"):
            path.write_bytes(b"spoiled")
    assert spoiled.xic(MZ, da=5, precursor=PRECURSOR) == expected
    assert any(expected["intensity"].to_pylist())


def test_a_named_run_opens_no_other(pair):
    whole, spoiled = pair
    spoiled.sql("FROM frames")
    for path in spoiled.path.glob("*/run=a.d/**/*.parquet"):
        path.write_bytes(b"spoiled")
    for query in (
        f"FROM xic({MZ}, run := 'b', mobility := [0.7, 1.4])",
        f"FROM fragment_xic({PRECURSOR}, {MZ}, run := 'b.d', mobility := [0.7, 1.4])",
        f"FROM mobilogram({MZ}, run := 'b')",
        "FROM tic(run := 'b')",
        "FROM spectrum('b', 5)",
        "SELECT count(*), max(mobility), max(spectrum) FROM annotated_peaks WHERE run = 'b.d'",
    ):
        assert pa.table(spoiled.sql(query)) == pa.table(whole.sql(query)), query
    assert spoiled.quantify(MZ, runs="b") == whole.quantify(MZ, runs="b")


def test_queries_do_not_import_numba(cohort):
    script = f"""
import sys
from tims2parquet.cli import main
out = {str(cohort[0] / "out")!r}
for arguments in (["--help"], ["sql", out, "FROM xic(500)"], ["xic", out, "--mz=500"]):
    try:
        main(arguments)
    except SystemExit as stop:
        assert not stop.code
    assert "numba" not in sys.modules, arguments
"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)
