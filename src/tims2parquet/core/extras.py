"""Optional dependencies."""

from importlib import import_module
from typing import Any

from tims2parquet.errors import MissingExtraError


def import_extra(module: str, extra: str) -> Any:
    """Import `module`, or say how to install the extra that brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise MissingExtraError(
            f"This needs {package} (the `{extra}` extra of tims2parquet), which cannot be "
            f"imported: {error}. Install it with: pip install {package}"
        ) from None
