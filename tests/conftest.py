import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_runs():
    """Real runs with the vendors' values. They belong to their sources and are not in the repo."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "runs"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no real runs in {folder}")
    return folder
