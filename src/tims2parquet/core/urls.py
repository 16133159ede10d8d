"""Telling a URL from a path, also after pathlib has folded its double slash."""

import os
import re

from tims2parquet.errors import UsageError

# A scheme of one letter is a Windows drive.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):(?:[/\\]+|$)(.*)", re.S)


class Url(str):
    """What stands for a dataset's `Path` in a bucket, since pathlib would fold the double slash."""

    @property
    def name(self) -> str:
        return self.rpartition("/")[2]

    def resolve(self) -> "Url":
        return self


def split_url(place: object) -> tuple[str, str] | None:
    """The scheme in lower case and all after its slashes, if `place` is a URL."""
    found = _URL.fullmatch(str(os.fspath(place))) if isinstance(place, str | os.PathLike) else None
    return (found[1].lower(), found[2].replace(os.sep, "/")) if found else None


def as_typed(place: object) -> str:
    """A path or a URL, for a message."""
    return "://".join(url) if (url := split_url(place)) else str(place)


def refuse_url(place: object, role: str, remedy: str) -> None:
    """Only the scheme is named, since the rest of a URL may hold a password."""
    if url := split_url(place):
        raise UsageError(f"{role} cannot be a URL ({url[0]}://). {remedy}.")
