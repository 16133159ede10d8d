import pytest
from support.agilent import copy_run

from tims2parquet.simulate import AGILENT_ENCODINGS, simulate_agilent


@pytest.fixture(scope="session")
def real(shared_runs):
    return lambda name: shared_runs / "agilent" / f"{name}.d"


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """A small run in each encoding."""
    folder = tmp_path_factory.mktemp("agilent")
    return {
        encoding: simulate_agilent(
            folder / f"{encoding}.d", encoding, scans=8, points=3000, keep_truth=True
        )
        for encoding in AGILENT_ENCODINGS
    }


@pytest.fixture
def editable(simulated, tmp_path):
    """A copy of the run-length run, and its AcqData folder."""
    return copy_run(simulated["run_length"].path, tmp_path)
