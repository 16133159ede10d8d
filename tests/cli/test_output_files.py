"""What `-o` may replace, and where it may write."""

import os
import subprocess
from pathlib import Path

import pytest
from support.converting import COMMAND, small_run, snapshot

import tims2parquet as t2p
from tims2parquet.cli.output import TableWriter

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and /dev/stdin")


@pytest.fixture(autouse=True)
def in_own_folder(dataset, monkeypatch):
    monkeypatch.chdir(dataset.parent)


@posix
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
@pytest.mark.parametrize(
    "arguments",
    [
        ["sql", "dataset", "SELECT 1", "-o", "old.csv"],
        ["sql", "dataset", "SELECT 1", "-o", "old.xlsx"],
        ["export", "dataset", "-o", "old.mgf"],
        ["plot", "tic", "dataset", "-o", "old.png"],
    ],
)
def test_a_replaced_file_keeps_its_permissions(cli, arguments, mode):
    (file := Path(arguments[-1])).write_text("old")
    file.chmod(mode)
    os.utime(file, (1e9, 1e9))
    assert cli(*arguments).status == 0
    assert (file.stat().st_mode & 0o777, file.read_bytes() != b"old") == (mode, True)
    assert file.stat().st_mtime > 1e9


@posix
def test_the_arrays_of_a_private_image_are_private(tmp_path):
    t2p.convert(small_run(tmp_path / "tissue.d", "tsf_imaging", frames=16), "images")
    Path("old.imzML").touch(0o600)
    t2p.open_dataset("images").export("old.imzML")
    assert Path("old.ibd").stat().st_mode & 0o777 == 0o600


@posix
def test_a_private_file_is_private_while_it_is_written(cli, monkeypatch):
    modes = []
    monkeypatch.setattr(
        TableWriter, "write", lambda _, rows, file: modes.append(os.fstat(file.fileno()).st_mode)
    )
    Path("old.csv").touch(0o600)
    cli("sql", "dataset", "SELECT 1", "-o", "old.csv")
    assert [mode & 0o777 for mode in modes] == [0o600]


@pytest.mark.parametrize(
    "arguments",
    [
        ["xic", "dataset", "--targets", "mine.csv"],
        ["xic", "dataset", "--mz=600", "--samples", "dataset/../mine.csv"],
        ["sql", "dataset", "FROM psms", "--psms", "other.csv", "--psms", "link.csv"],
        ["sql", "dataset", "FROM 'mine.csv' LIMIT 0"],
        ["sql", "dataset", "FROM mine.csv"],
        ["sql", "dataset", "FROM read_csv('m*.csv')"],
        ["sql", "dataset", "--file", "query.sql"],
        ["sql", "dataset", "--file", "mine.csv"],
        ["tokens", "dataset", "--sql", "FROM 'mine.csv'"],
    ],
)
@pytest.mark.parametrize("output", ["mine.csv", "absent/../mine.csv"])
def test_a_command_does_not_replace_its_own_input(cli, arguments, output):
    Path("mine.csv").write_text(text := "run,spectrum,mz\na.d,1,600\n")
    Path("link.csv").hardlink_to("mine.csv")
    Path("query.sql").write_text("FROM 'mine.csv'")
    status, _, error = cli(*arguments, "-o", output)
    assert (status, "is also an input" in error) == (2, True)
    assert Path("mine.csv").read_text() == text


@posix
def test_the_file_on_standard_input_is_not_replaced():
    (file := Path("query.sql")).write_text("SELECT 1")
    with file.open() as query:
        arguments = [*COMMAND, "sql", "dataset", "--format=csv", "-o", file]
        assert subprocess.run(arguments, stdin=query, capture_output=True).returncode == 2
    assert file.read_text() == "SELECT 1"


def test_an_export_does_not_replace_the_file_that_chooses_its_spectra(cli):
    assert cli("sql", "dataset", "SELECT 'a.d' run, 1 spectrum", "-o", "a.parquet").status == 0
    before = Path("a.parquet").read_bytes()
    with pytest.raises(t2p.UsageError, match="is also an input"):
        t2p.open_dataset("dataset").export("{run}.parquet", "FROM 'a.parquet'")
    assert Path("a.parquet").read_bytes() == before


@pytest.mark.parametrize(
    "files",
    [
        ["baf.d/analysis.baf"],
        ["renamed/analysis.baf"],
        ["station.D/DATA.MS"],
        ["waters.raw/_FUNC001.DAT"],
        ["open.rslt/a.dx"],
        ["spot/fid", "spot/acqus"],
    ],
)
def test_nothing_is_written_into_a_run_of_another_format(cli, archive, files):
    (run := Path(files[0]).parent).mkdir()
    (run / "inner").mkdir()
    for file in files:
        Path(file).write_text("raw")
    before = snapshot(run)
    for arguments in (
        ["sql", "dataset", "SELECT 1", "-o", run / "a.csv"],
        ["export", "dataset", "-o", run / "inner" / "{run}.mgf"],
        [archive, run / "out"],
        ["copy", "dataset", run / "out"],
    ):
        assert "nothing is ever written into a run" in cli(*arguments).err
    assert snapshot(run) == before


def test_raw_files_and_the_work_folder_are_spared_but_lookalike_folders_are_not(cli):
    Path("thermo.raw").write_text("raw")
    for file in ("thermo.raw", "dataset/.tims2parquet/staging/a.csv"):
        assert cli("sql", "dataset", "SELECT 1", "--format=csv", "-o", file).status == 2
    assert Path("thermo.raw").read_text() == "raw"
    Path("results.raw/fid").mkdir(parents=True)
    assert cli("sql", "dataset", "SELECT 1", "-o", "results.raw/a.csv").status == 0


@pytest.mark.parametrize(
    ("folder", "pattern"),
    [("run=..%2Fmine.d", "out/{run}.mgf"), ("run=...d", "out/{run}/mine.mgf")],
)
def test_a_runs_name_cannot_choose_the_folder(cli, dataset, folder, pattern):
    for table in dataset.glob("[!.]*/run=b.d"):
        table.rename(table.with_name(folder))
    Path("out").mkdir()
    Path("mine.mgf").write_text("mine")
    status, _, error = cli("export", dataset, "-o", pattern)
    assert (status, Path("mine.mgf").read_text(), list(Path("out").iterdir())) == (2, "mine", [])
    assert "tims2parquet rename" in error
