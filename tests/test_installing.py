"""What the installation promises, and how the tests treat what is not installed."""

import re
import runpy
import sys
from importlib.metadata import requires

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from support import needs

ROOT = needs.PYPROJECT.parent
floors = runpy.run_path(str(ROOT / ".ci" / "floors.py"))["floors"]
OUTCOMES = [("", pytest.skip.Exception), ("true", pytest.fail.Exception)]


def test_the_readme_names_the_declared_pythons():
    declared = [entry.rpartition(" ")[2] for entry in needs.PROJECT["classifiers"]]
    promised = re.search(r"Python (3\.\d+) to (3\.\d+)", (ROOT / "README.md").read_text("utf-8"))
    assert promised.groups() == (declared[0], declared[-1])
    assert SpecifierSet(needs.PROJECT["requires-python"]) == f">={declared[0]}"


def test_every_requirement_of_the_built_package_has_a_floor_for_ci_to_install():
    pinned = {pin.name: str(pin.specifier) for pin in map(Requirement, floors(needs.PROJECT))}
    for wanted in map(Requirement, requires("tims2parquet")):
        for_developers = re.search(r'extra == "(bench|test|lint)"', str(wanted.marker))
        if wanted.name != "tims2parquet" and not for_developers:
            assert pinned[wanted.name].replace("==", ">=") in map(str, wanted.specifier)
    with pytest.raises(ValueError, match="rich declares no lowest version"):
        floors(needs.PROJECT | {"dependencies": ["rich"]})


@pytest.mark.parametrize(("ci", "outcome"), OUTCOMES, ids=["elsewhere", "in CI"])
def test_what_is_missing_skips_with_a_reason_except_in_ci(monkeypatch, tmp_path, ci, outcome):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "pyopenms", None)
    for need, reason in [
        (needs.comet, "no comet-ms"),
        (lambda: needs.peer("pyopenms"), "pyopenms"),
    ]:
        with pytest.raises(BaseException, match=reason) as raised:
            need()
        assert raised.type is outcome


@pytest.mark.parametrize(("marker", "outcome"), [("<", OUTCOMES[0][1]), (">", OUTCOMES[1][1])])
def test_ci_skips_only_a_peer_that_is_left_out_on_this_python(monkeypatch, marker, outcome):
    monkeypatch.setenv("CI", "true")
    extras = needs.PROJECT["optional-dependencies"]
    monkeypatch.setitem(extras, "test", [f"absent-peer; python_version {marker} '3'"])
    with pytest.raises(BaseException, match="absent-peer") as raised:
        needs.peer("absent_peer", "absent-peer")
    assert raised.type is outcome
