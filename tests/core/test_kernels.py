"""What the private members of numba are for, and the bound on its version that they require."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

from packaging.requirements import Requirement
from support import needs

import tims2parquet

#: The latest minor release of numba with which this file and the test of a full quota have passed.
LATEST_TESTED = (0, 68)
PACKAGE = Path(tims2parquet.__file__).parent
SCRIPT = """
import sys
from tims2parquet.core.kernels import kernel

@kernel
def double(x):
    return 2 * x

print(double(4), len(double.stats.cache_hits), "numba.np.linalg" in sys.modules)
"""


def uses_private_numba(path):
    """Tell whether a module names a part of numba or llvmlite that is not a public interface."""
    names = []
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.Attribute):
            names.append(ast.unparse(node))
    private = r"llvmlite\b|numba\.(core|cpython|misc|np)\b|numba[\w.]*\._[a-z]"
    return any(re.match(private, name) for name in names)


def test_numba_is_bounded_to_the_tested_releases_while_its_private_members_are_used():
    users = [path for path in PACKAGE.rglob("*.py") if uses_private_numba(path)]
    assert users == [PACKAGE / "core" / "kernels.py"]
    (numba,) = (r for r in map(Requirement, needs.PROJECT["dependencies"]) if r.name == "numba")
    major, minor = LATEST_TESTED
    assert f"{major}.{minor}.0" in numba.specifier
    assert f"<{major}.{minor + 1}" in map(str, numba.specifier)


def test_a_second_process_loads_a_kernel_without_the_compiler(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    printed = [
        subprocess.check_output([sys.executable, script], env=environment, text=True).split()
        for _ in range(2)
    ]
    assert printed == [["8", "0", "True"], ["8", "1", "False"]]
