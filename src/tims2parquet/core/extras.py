"""Optional dependencies."""

from importlib import import_module
from typing import Any

from tims2parquet.errors import MissingExtraError


def import_extra(module: str, extra: str, package: str | None = None) -> Any:
    """Import `module`, or say how to install the extra that brings it.

    `package` is the name to install, where that is not the module's.
    """
    try:
        return import_module(module)
    except ImportError as error:
        package = package or module.partition(".")[0]
        raise MissingExtraError(
            f"This needs {package} (the `{extra}` extra of tims2parquet), which cannot be "
            f"imported: {error}. Install it with: pip install {package}"
        ) from None
