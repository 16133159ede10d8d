"""A spectrum with the b and y ions of a peptide, and their errors below it."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tims2parquet.core.arrays import numbers
from tims2parquet.plots import figures

if TYPE_CHECKING:
    from matplotlib.axes import Axes

OTHER_PEAKS = "0.65"
_COLOURS = {"b": "tab:blue", "y": "tab:red"}
#: The least room between two labels, as a share of the m/z axis.
_LABEL_SPACING = 0.011


def match_label(peptide: str, q_value: Any = None, is_decoy: Any = False) -> str:
    label = peptide + ", a decoy" * bool(is_decoy)
    return label + (f", q-value {q_value:.2g}" if isinstance(q_value, int | float) else "")


def draw_ions(ax: "Axes", annotated: pa.Table) -> None:
    """Mark the ions in a spectrum that is drawn already."""
    lower, upper = ax.get_xlim()
    ions = [
        row
        for row in annotated.filter(annotated["ion"].is_valid()).to_pylist()
        if lower <= row["mz"] <= upper
    ]
    mz, colours = [row["mz"] for row in ions], [_COLOURS[row["ion"][0]] for row in ions]
    ax.vlines(mz, 0, [row["intensity"] for row in ions], colours, linewidth=1.2, zorder=3)
    ax.set_ylim(top=ax.get_ylim()[1] * 1.12)
    _label(ax, ions, (upper - lower) * _LABEL_SPACING)
    if not ions:
        ax.text(0.5, 0.9, "No b or y ion fits", transform=ax.transAxes, ha="center")
    below = ax.inset_axes((0, -0.27, 1, 0.22), sharex=ax)
    below.axhline(0, color=OTHER_PEAKS, linewidth=0.8)
    below.scatter(mz, [row["error_ppm"] for row in ions], s=10, c=colours)
    reach = np.abs(numbers(annotated["error_ppm"], np.float64)).max(initial=20) * 1.2
    below.set(ylim=(-reach, reach), xlabel=figures.MZ_LABEL, ylabel="Error\n(ppm)")
    below.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelbottom=False)


def _label(ax: "Axes", ions: list[dict[str, Any]], spacing: float) -> None:
    """The strongest ions come first, and a label that would cover another moves above it."""
    line = ax.get_ylim()[1] * 0.11
    placed: list[tuple[float, float]] = []
    for row in sorted(ions, key=lambda row: -row["intensity"]):
        height = row["intensity"]
        for other in sorted(y for x, y in placed if abs(x - row["mz"]) < spacing):
            height = other + line if abs(other - height) < line else height
        placed.append((row["mz"], height))
        name, _, charge = row["ion"].partition("^")
        ax.annotate(
            name + {"": "", "2": "²⁺", "3": "³⁺"}[charge],
            (row["mz"], height),
            xytext=(0, 2),
            textcoords="offset points",
            ha="center",
            va="bottom",
            rotation=90,
            color=_COLOURS[name[0]],
            fontsize="x-small",
        )
