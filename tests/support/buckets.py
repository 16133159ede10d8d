"""A bucket on loopback, with dummy credentials."""

import runpy
from pathlib import Path

import pytest

_script = runpy.run_path(str(Path(__file__).resolve().parents[2] / "scripts" / "loopback_s3.py"))
KEY, SECRET = _script["KEY"], _script["SECRET"]
URL = "s3://bucket/study"


@pytest.fixture
def server():
    with _script["serving"]() as running:
        yield running
