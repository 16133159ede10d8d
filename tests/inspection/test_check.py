"""`check` on a dataset, and the format version."""

import json
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.converting import edit_database, small_run, snapshot

from tims2parquet import DatasetError, check, convert, open_dataset
from tims2parquet.core import schema
from tims2parquet.simulate import BRUKER_MODES, simulate_agilent
from tims2parquet.store.local_publishing import LocalStage
from tims2parquet.store.parquet import VERSION_KEY


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def codes(*arguments):
    return [finding.code for finding in check(*arguments)]


def test_an_intact_dataset_passes_and_is_left_as_it_was(cli, dataset):
    before = snapshot(dataset)
    assert cli("check", dataset) == (0, f"{dataset}: OK\n", "")
    assert snapshot(dataset) == before


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (os.remove, {"missing_file"}),
        (lambda path: os.truncate(path, 20), {"truncated_file", "altered_file"}),
        (flip, {"altered_file"}),
        (lambda path: path.write_bytes(path.read_bytes() + b"\0"), {"altered_file"}),
        (lambda path: shutil.copy(path, path.with_name("z.parquet")), {"unexpected_file"}),
    ],
    ids=["missing", "truncated", "altered", "lengthened", "extra"],
)
def test_damage_to_any_file_is_found(dataset, damage, expected):
    files = sorted(dataset.glob("*/run=a.d/**/*.parquet"))
    assert len(files) > len(schema.TABLES)
    for file in files:
        intact = file.read_bytes()
        damage(file)
        (finding,) = check(dataset)
        assert finding.code in expected
        assert finding.severity == "error"
        assert "a.d" in finding.message
        file.write_bytes(intact)
        file.with_name("z.parquet").unlink(missing_ok=True)


def test_the_command_names_each_damaged_file(cli, dataset):
    shutil.rmtree(dataset / "spectra")
    (dataset / "peaks" / "export.parquet").touch()
    result = cli("check", dataset, "--json")
    assert result.status == 1
    found = [finding["code"] for finding in json.loads(result.out)["findings"]]
    assert sorted(found) == ["missing_file", "missing_file", "unexpected_file"]
    assert str(dataset / "spectra" / "run=b.d") in cli("check", dataset).out


@pytest.mark.parametrize("options", [{}, {"compact": True, "pressure_compensation": "frame"}])
def test_every_kind_of_run_equals_its_source(tmp_path, out, options):
    for mode in BRUKER_MODES:
        small_run(tmp_path / "in" / f"{mode}.d", mode, frames=20, empty_frames=(2,))
    small_run(tmp_path / "in" / "profile.d", "tsf", profile=True, tof_bins=20_000)
    simulate_agilent(tmp_path / "in" / "qtof.d")
    outcomes = convert(tmp_path / "in", out, **options)
    assert codes(out, tmp_path / "in") == ["source_matches"] * len(outcomes)


@pytest.mark.parametrize("column", schema.PEAKS.names)
def test_source_finds_one_wrong_value_behind_valid_checksums(cli, archive, out, column):
    write = LocalStage.write

    def write_wrongly(stage, table, parts, *arguments):
        if table != "peaks":
            return write(stage, table, parts, *arguments)
        points = pa.concat_tables(map(pa.table, parts))
        values = points[column].to_pylist()
        values[-1] += 1
        return write(stage, table, [schema.with_columns(points, **{column: values})], *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LocalStage, "write", write_wrongly)
        convert(archive / "a.d", out)
    assert check(out) == []
    result = cli("check", out, "--source", archive / "a.d")
    assert result.status == 1
    assert "the peaks of frame" in result.out


def test_source_finds_other_changed_unconverted_and_unreadable_runs(archive, other, dataset):
    assert codes(dataset, other) == ["source_mismatch"]
    assert codes(dataset, other.rename(other.with_name("c.d"))) == ["run_not_converted"]
    edit_database(archive / "a.d", "UPDATE Frames SET AccumulationTime = 50 WHERE Id = 5")
    os.truncate(archive / "b.d" / "analysis.tdf_bin", 100)
    assert codes(dataset, archive) == ["source_mismatch", "unreadable"]


def test_source_reports_a_damaged_row_and_goes_on(archive, dataset):
    os.truncate(next(dataset.glob("runs/run=a.d/*")), 10)
    assert codes(dataset, archive) == ["altered_file", "source_matches"]


@pytest.mark.parametrize("runs", [["a.d"], ["a.d", "b.d"]])
def test_a_newer_format_is_refused_everywhere(cli, archive, dataset, runs):
    for file in dataset.glob("*/run=*/**/*.parquet"):
        if file.relative_to(dataset).parts[1].removeprefix("run=") in runs:
            newer = {VERSION_KEY: str(schema.FORMAT_VERSION + 1)}
            pq.write_table(pq.ParquetFile(file).read().replace_schema_metadata(newer), file)
    before = {path: data for path, data in snapshot(dataset).items() if data}
    with pytest.raises(DatasetError, match="Upgrade tims2parquet"):
        open_dataset(dataset)
    for arguments in (
        [archive / "a.d", dataset],
        [archive / "a.d", dataset, "--overwrite"],
        [archive / "a.d", dataset, "--dry-run"],
        ["info", dataset],
        ["check", dataset],
        ["check", dataset, "--source", archive],
        ["xic", dataset, "--mz", 600],
        ["plot", "tic", dataset, "-o", dataset.parent / "tic.png"],
        ["sql", dataset, "SELECT 1"],
        ["tokens", dataset, "--sql", "FROM spectra"],
    ):
        result = cli(*arguments)
        assert result.status == 1, arguments
        assert "Upgrade tims2parquet" in result.err, arguments
    assert {path: data for path, data in snapshot(dataset).items() if data} == before
