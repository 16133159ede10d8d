import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings
from support import needs
from support.helpers import run_command

import tims2parquet as t2p
from tims2parquet.simulate import simulate_bruker

pytest_plugins = ["support.archives", "support.studies"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def lzf_or_skip():
    """Without the LZF library, a test skips at the point where it simulates LZF data."""
    with pytest.MonkeyPatch.context() as patch:
        if not find_spec("lzf"):
            patch.setattr("tims2parquet.simulate.lzf.import_extra", lambda *_: needs.liblzf())
        yield


@pytest.fixture(scope="session")
def shared_runs():
    """Real runs with the vendors' values. They belong to their sources and are not in the repo."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "runs"
    if not folder.is_dir():
        needs.missing(f"no real runs in {folder}")
    return folder


@pytest.fixture(scope="session")
def real_dataset(shared_runs, tmp_path_factory):
    """Every real Bruker run, converted with the default options."""
    out = tmp_path_factory.mktemp("real")
    t2p.convert(shared_runs / "bruker", out, skip_bad_frames=True)
    return t2p.open_dataset(out)


@pytest.fixture
def edited_run(shared_runs, tmp_path):
    """Builds the edited copies of real runs that a script in `cases` describes."""

    def build(name):
        script, folder = shared_runs.parent / "cases" / f"{name}.py", tmp_path / name
        subprocess.run([sys.executable, "-B", script, shared_runs, folder], check=True)
        runs = sorted(folder.iterdir())
        return runs[0] if len(runs) == 1 else folder

    return build


@pytest.fixture
def simulated(tmp_path):
    """Writes a small simulated timsTOF run, and keeps its frames' arrays."""

    def write(mode="dda", name="run.d", **options):
        defaults = {"peaks": 30_000, "frames": 45, "keep_truth": True}
        return simulate_bruker(tmp_path / name, mode, **defaults | options)

    return write


@pytest.fixture
def command(capsys):
    return partial(run_command, capsys)
