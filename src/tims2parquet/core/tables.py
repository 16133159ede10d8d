"""Tables that users pass in from Python."""

from typing import Any

import pyarrow as pa

from tims2parquet.errors import UsageError


def as_table(name: str, source: Any) -> pa.Table:
    """A dataframe, a dict of columns, or a list of dicts that need not all have the same keys."""
    try:
        if isinstance(source, list | tuple):
            keys = dict.fromkeys(key for row in source for key in row)
            source = {key: [row.get(key) for row in source] for key in keys}
        try:
            return pa.table(source)
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            return pa.table({str(key): _column(values) for key, values in source.items()})
    except (TypeError, ValueError, AttributeError, OverflowError, pa.ArrowException) as error:
        raise UsageError(
            f"{name} is a {type(source).__name__} that is not a table ({error}). Give a "
            "dataframe, a dict of columns, or a list of dicts."
        ) from None


def _column(values: Any) -> pa.Array:
    """Convert a column. One that mixes numbers and words, as a spreadsheet's may, becomes text."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.array([None if cell is None or cell != cell else str(cell) for cell in values])
