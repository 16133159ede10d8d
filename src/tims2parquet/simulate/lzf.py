"""LZF compression, as first-generation timsTOF frames and Agilent profiles use it."""

from typing import Any

from numpy.typing import NDArray

from tims2parquet.core.extras import import_extra


def lzf_compress(data: bytes | NDArray[Any]) -> bytes:
    """Return `data` as one liblzf stream, even where that is longer than `data`."""
    raw = data if isinstance(data, bytes) else data.tobytes()
    if not raw:
        return b""
    # liblzf gives up when it runs out of room. At worst it adds a byte to every 32.
    return import_extra("lzf", "simulate", "python-neo-lzf").compress(
        raw, len(raw) + len(raw) // 16 + 16
    )
