"""The types of a text file's columns, found while its batches pass by."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from tims2parquet.core.arrays import joined, scalar
from tims2parquet.inputs.files import Table
from tims2parquet.inputs.values import with_nulls


class ColumnTypes:
    """For each column of text, the narrowest type that all of its cells fit.

    The columns at `text_places` stay text, since a run called 001 must keep its spelling.
    """

    def __init__(self, table: Table, text_places: Collection[int]) -> None:
        self._is_text = table.is_text
        kinds = [pa.int64(), pa.uint64(), pa.float64(), pa.bool_()] if table.is_text else []
        self._fitting = [[] if k in text_places else [*kinds] for k in range(len(table.header))]
        self._is_filled = [False] * len(table.header)

    def seen(self, batch: pa.Table) -> pa.Table:
        """Narrow the types down by a batch, and pass it on."""
        for place, kinds in enumerate(self._fitting):
            if kinds and len(cells := with_nulls(joined(batch[place])).drop_null()):
                self._is_filled[place] = True
                # A cast is slow to fail, since it goes on to the last cell.
                kinds[:] = [
                    kind for kind in kinds if _fits(cells[:16], kind) and _fits(cells, kind)
                ]
        return batch

    def typed(self, batch: pa.Table, place: int) -> pa.Array:
        """Return a column of a batch in its type, once all batches have been seen."""
        cells = joined(batch[place])
        if self._fitting[place] and self._is_filled[place]:
            return with_nulls(cells).cast(self._fitting[place][0])
        if not self._is_text:
            return cells
        return pc.if_else(pc.equal(cells, scalar("")), scalar(None, pa.string()), cells)


def _fits(cells: pa.Array, kind: pa.DataType) -> bool:
    try:
        cells.cast(kind)
    except pa.ArrowInvalid:
        return False
    return True
