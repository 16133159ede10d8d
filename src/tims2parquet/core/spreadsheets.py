"""The guard that keeps a spreadsheet from running a CSV cell as a formula: a leading apostrophe."""

import re

#: Text that gets the guard. What already looks guarded does too, so that taking one off is safe.
FORMULA = r"^'*(\s*[=+\-@]|[\t\r])"
#: A lone sign or a number needs none.
HARMLESS = r"'*([+\-]+|[+\-]?(\d+\.?\d*|\.\d+)([eE][+\-]?\d+)?)"

_FORMULA, _HARMLESS = re.compile(FORMULA, re.ASCII), re.compile(HARMLESS, re.ASCII)


def unguarded(cell: str) -> str:
    """A cell as it was before we guarded it."""
    is_guarded = cell.startswith("'") and _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell)
    return cell[1:] if is_guarded else cell
