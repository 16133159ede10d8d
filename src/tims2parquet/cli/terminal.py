"""Text on its way to a terminal."""

import re
import sys

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object) -> str:
    """`text` without the characters by which a file's contents could command a terminal."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", str(text))


def one_line(text: object) -> str:
    return plain(text).replace("\n", "\\n").replace("\t", "\\t")


def report(label: str, message: object) -> None:
    print(f"{label}: {plain(message)}", file=sys.stderr)
