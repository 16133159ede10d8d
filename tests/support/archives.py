import shutil
from typing import NamedTuple

import pytest
from support.converting import small_run

from tims2parquet import convert
from tims2parquet.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capfd):
    """Run the command line in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main(list(map(str, arguments)))
        return Result(exit.value.code or 0, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    small_run(folder / "archive" / "a.d", "dda", seed=1)
    small_run(folder / "archive" / "b.d", "dia", seed=2)
    small_run(folder / "other" / "a.d", "dda", seed=3, peaks=3_000)
    convert(folder / "archive", folder / "dataset")
    return folder


@pytest.fixture
def archive(originals, tmp_path):
    """A folder with a.d and b.d."""
    return shutil.copytree(originals / "archive", tmp_path / "archive")


@pytest.fixture
def other(originals, tmp_path):
    """Another acquisition that is also named a.d."""
    return shutil.copytree(originals / "other", tmp_path / "other") / "a.d"


@pytest.fixture
def dataset(originals, tmp_path):
    """`archive`, converted."""
    return shutil.copytree(originals / "dataset", tmp_path / "dataset")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
