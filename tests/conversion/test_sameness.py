"""A run is skipped only if converting it again would give the same result."""

import os
import shutil

import pytest
from support.converting import statuses
from support.helpers import rows

from tims2parquet import check, convert
from tims2parquet.conversion import job, sameness


def flip_keeping_the_date(file, offset):
    before, content = file.stat(), bytearray(file.read_bytes())
    content[offset] ^= 1
    file.write_bytes(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_damaged_file_that_is_mended_with_the_same_size_and_date(shared_runs, tmp_path, out):
    run = shutil.copytree(
        shared_runs / "agilent/yellow.d", tmp_path / "a.d", copy_function=shutil.copyfile
    )
    flip_keeping_the_date(run / "AcqData/MSPeak.bin", -4)
    convert(run, out)
    flip_keeping_the_date(run / "AcqData/MSPeak.bin", -4)
    assert [finding.code for finding in check(out, run)] == ["source_mismatch"]
    assert statuses(convert(run, out)) == {"a.d": "converted"}
    assert [finding.code for finding in check(out, run)] == ["source_matches"]


@pytest.mark.parametrize(
    "name", ["bruker/mrm-lzf", "bruker/maldi-imaging-tsf", "agilent/gold", "agilent/ims-allions"]
)
def test_a_copy_is_hashed_once_and_skipped(shared_runs, tmp_path, out, name, monkeypatch):
    convert(shared_runs / f"{name}.d", out)
    copy = shutil.copytree(shared_runs / f"{name}.d", tmp_path / f"{name}.d")
    monkeypatch.delattr(sameness, "read_chunks")
    assert convert(copy, out)[0].status == "skipped"
    monkeypatch.delattr(job, "open_with")
    assert convert(copy, out)[0].status == "skipped"


def test_the_checksum_does_not_depend_on_blocks_or_threads(archive, dataset, out, monkeypatch):
    monkeypatch.setattr("tims2parquet.conversion.blocks.BLOCK_POINTS", 400)
    convert(archive, out, threads=3)
    query = "SELECT source_checksum FROM runs ORDER BY run"
    assert rows(out, query) == rows(dataset, query)
    assert len(set(rows(out, query))) == 2


def test_other_formats_in_an_archive_are_counted(cli, archive, out):
    files = ["a.rslt/x.dx", "b.sirslt/y.dx", "w.raw/_FUNC001.DAT", "t1.RAW", "t2.raw", "s.wiff"]
    for name in [*files, "m.ms2/x.ms2spectrum.bin", "._t1.raw", "notes.txt"]:
        (archive / name).parent.mkdir(exist_ok=True)
        (archive / name).write_bytes(b"data")
    result = cli(archive, out)
    assert result.status == 0
    assert "7 of other formats left behind" in result.out
    for kind in ("OpenLab", "Waters", "Thermo", "SCIEX", "miniTDF"):
        assert result.err.count(kind) == 1
    assert "OpenLab" in cli(archive / "a.rslt", out).err
