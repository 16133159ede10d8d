"""What some tests need beyond the package. Without it they skip, but in CI they fail."""

import os
import shutil
import tomllib
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PYPROJECT = Path(__file__).resolve().parents[2] / "pyproject.toml"
PROJECT = tomllib.loads(PYPROJECT.read_text("utf-8"))["project"]


def missing(reason):
    """Skip the test, or fail it in CI, which has to provide everything."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def comet():
    """Find the search engine Comet."""
    return shutil.which("comet-ms") or missing("no comet-ms on the PATH")


def peer(module, package=None):
    """Import a module. Where the extras leave its package out on this Python, CI skips too."""
    # A folder of tests, such as tests/spectrl, would be found as a package without an origin.
    if (found := find_spec(module)) and found.origin:
        return import_module(module)
    package = package or module
    for extra in ("bench", "test"):
        for wanted in map(Requirement, PROJECT["optional-dependencies"][extra]):
            if wanted.name == package and wanted.marker and not wanted.marker.evaluate():
                reason = f"{package} is installed only where {wanted.marker}"
                pytest.skip(reason, allow_module_level=True)
    return missing(f"{package} is not installed")


def liblzf():
    """Import the LZF library that the simulator compresses with."""
    return peer("lzf", "python-neo-lzf")
