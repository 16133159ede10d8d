"""Which columns of a result tell its lines apart, in pictures and in the viewer alike."""

import pyarrow as pa
import pyarrow.compute as pc

from tims2parquet.core import traces
from tims2parquet.core.arrays import arrow, scalar


def keys_only(rows: pa.Table) -> pa.Table:
    """With NULL in each isolation column where it does not tell traces apart."""
    for key, scan_types in traces.ISOLATION_KEYS.items():
        if key in rows.column_names:
            # Each ddaPASEF selection is a point of its own, and all are drawn alike.
            kinds = arrow([kind for kind in scan_types if kind != traces.POINT_SCAN_TYPE])
            nothing = scalar(None, rows[key].type)
            masked = pc.if_else(pc.is_in(rows["scan_type"], kinds), rows[key], nothing)
            rows = rows.set_column(rows.column_names.index(key), key, masked)
    return rows
