"""Numbers from the text that vendors store, and native ids from numbers."""

import math
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core.arrays import arrow, scalar


def to_number(text: object) -> float:
    """NaN for anything but a finite number."""
    try:
        number = float(str(text))
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def prefixed(prefix: str, ids: NDArray[Any]) -> pa.Array:
    """Whole numbers as text, each after `prefix`."""
    texts = arrow(ids, pa.int64()).cast(pa.string())
    return pc.binary_join_element_wise(scalar(prefix), texts, scalar(""))
