import pytest
from support.agilent import copy_run

from tims2parquet.simulate import simulate_agilent


@pytest.fixture(scope="session")
def real(shared_runs):
    return lambda name: shared_runs / "agilent" / f"{name}.d"


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """A small run in each encoding, written on first use, since LZF needs a library."""
    folder = tmp_path_factory.mktemp("agilent")

    class Runs(dict):
        def __missing__(self, encoding):
            options = {"scans": 8, "points": 3000, "keep_truth": True}
            self[encoding] = simulate_agilent(folder / f"{encoding}.d", encoding, **options)
            return self[encoding]

    return Runs()


@pytest.fixture
def editable(simulated, tmp_path):
    """A copy of the run-length run, and its AcqData folder."""
    return copy_run(simulated["run_length"].path, tmp_path)
