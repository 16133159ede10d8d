"""Isolation windows, outlined on a heat map."""

from typing import TYPE_CHECKING

import numpy as np

from tims2parquet.core.arguments import Range
from tims2parquet.core.extras import import_extra
from tims2parquet.dataset import Dataset
from tims2parquet.sql.macros import constant

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# MS2 frames show their own windows. MS1 frames show the whole DIA scheme, and what was selected
# until the next MS1 frame. Diagonal PASEF has a window for each scan; together they are one band.
_BOXES = """
WITH own AS (FROM frames WHERE run = {run}), isolating AS (
    SELECT frame, window_group FROM own
    WHERE ms_level = 2 AND rt >= {span}[1] AND if({level} = 2, rt <= {span}[2], rt < (
        SELECT coalesce(min(rt), 'inf') FROM own WHERE ms_level = 1 AND rt > {span}[2]
    ))
)
SELECT list(mz_lower ORDER BY scan_begin), list(mz_upper ORDER BY scan_begin),
       list(mobility_lower ORDER BY scan_begin), list(mobility_upper ORDER BY scan_begin)
FROM windows
WHERE run = {run} AND ({level} = 1 OR window_group IN (SELECT window_group FROM isolating))
GROUP BY window_group, if(scan_end - scan_begin > 1, window_number, 0)
UNION ALL
SELECT DISTINCT [isolation_mz - isolation_width / 2], [isolation_mz + isolation_width / 2],
       [mobility_lower], [mobility_upper]
FROM spectra
WHERE run = {run} AND window_group IS NULL AND isolation_width + mobility_lower IS NOT NULL
  AND spectrum IN (
      SELECT spectrum FROM selections WHERE run = {run} AND frame IN (SELECT frame FROM isolating)
  )
"""


def draw_windows(ax: "Axes", dataset: Dataset, run: str, rt: Range, ms_level: int) -> None:
    """Those that belong to the frames of an MS level within `rt`."""
    boxes = dataset.catalog.fetch(
        _BOXES.format(run=constant(run), span=constant(rt), level=ms_level)
    )
    outlines = []
    for left, right, low, high in zip(*(sides.to_pylist() for sides in boxes.columns), strict=True):
        x = np.concatenate([np.repeat(left, 2), np.repeat(right, 2)[::-1]])
        y = np.column_stack([high, low]).ravel()
        outlines.append(np.column_stack([x, np.concatenate([y, y[::-1]])]))
    if outlines:
        style = {"facecolor": "none", "edgecolor": "#4dd9ff", "linewidth": 0.7}
        polygons = import_extra("matplotlib.collections", "plot").PolyCollection(outlines, **style)
        ax.add_collection(polygons, autolim=False)
        key = import_extra("matplotlib.patches", "plot").Patch(**style)
        ax.legend(
            [key], ["Isolation windows"], loc="lower right", frameon=False, labelcolor="white"
        )
