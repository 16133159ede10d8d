"""Isolation windows, outlined on a heat map."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tims2parquet.core.extras import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_windows(ax: "Axes", boxes: pa.Table) -> None:
    """Draw the rows of `Dataset.isolation_windows`."""
    outline, *sides = (column.to_numpy() for column in boxes.columns)
    outlines = []
    for rows in filter(len, np.split(np.arange(len(boxes)), np.flatnonzero(np.diff(outline)) + 1)):
        left, right, low, high = (side[rows] for side in sides)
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
