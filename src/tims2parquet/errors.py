"""Errors stop a job; findings describe a run."""

from dataclasses import dataclass
from typing import Literal


class Tims2ParquetError(Exception):
    """A failure whose message names the file, the cause and the remedy."""


class UsageError(Tims2ParquetError, ValueError):
    """An argument that cannot mean anything."""


class RunError(Tims2ParquetError):
    """A raw run that cannot be read. `code` is the finding that `check` reports for it."""

    def __init__(self, message: str, code: str = "unreadable") -> None:
        super().__init__(message)
        self.code = code


class DatasetError(Tims2ParquetError):
    """A dataset that cannot be read or written."""


class NewerFormatError(DatasetError):
    """A dataset that a later release wrote."""


class RunReplacedError(DatasetError):
    """A run that was converted again while a query read it."""


class QueryError(Tims2ParquetError):
    """A question that the dataset cannot answer."""


class MissingExtraError(Tims2ParquetError, ImportError):
    """An optional dependency that is not installed."""


class CorruptDataError(Exception):
    """Raised by a decoder with the bare cause; its caller knows the run and the frame."""

    def __init__(self, cause: str, code: str = "bad_frame") -> None:
        super().__init__(cause)
        self.code = code


@dataclass(frozen=True)
class Finding:
    """Something about a run that its user should know."""

    code: str
    severity: Literal["info", "warning", "error"]
    message: str
    frame: int | None = None


class BadFrameError(RunError):
    """One frame whose data is missing or corrupt."""
