"""Print the lowest declared version of everything that `.[all]` installs, as pip constraints."""

import re
import tomllib
from pathlib import Path
from typing import Any

PYPROJECT = Path(__file__).resolve().parents[1] / "pyproject.toml"


def requirements(project: dict[str, Any], extras: list[str]) -> list[str]:
    """List the requirements of these extras, and of the extras that they name."""
    found = []
    for extra in extras:
        for requirement in project["optional-dependencies"][extra]:
            named = re.fullmatch(rf"{project['name']}\[(.*)\]", requirement)
            found += requirements(project, named[1].split(",")) if named else [requirement]
    return found


def floors(project: dict[str, Any]) -> list[str]:
    """Pin each requirement to its floor, and keep its marker."""
    pins = []
    for requirement in project["dependencies"] + requirements(project, ["all"]):
        if not (parts := re.fullmatch(r"([\w.-]+)>=([\d.]+)[^;]*(;.*)?", requirement)):
            raise ValueError(f"{requirement} declares no lowest version")
        pins.append(f"{parts[1]}=={parts[2]}{parts[3] or ''}")
    return pins


if __name__ == "__main__":
    print(*floors(tomllib.loads(PYPROJECT.read_text("utf-8"))["project"]), sep="\n")
