"""What all pictures share: the figure, its labels, and saving it."""

import io
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tims2parquet.core import arguments, schema
from tims2parquet.core.extras import import_extra
from tims2parquet.errors import UsageError
from tims2parquet.export.saving import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MZ_LABEL = "m/z (Th)"
INTENSITY_LABEL = "Intensity (counts)"
MOBILITY_LABELS = {
    schema.INVERSE_K0_UNIT: "Inverse mobility 1/K₀ (V·s/cm²)",
    schema.DRIFT_TIME_UNIT: "Drift time (ms)",
}
NOTHING_TO_DRAW = (
    "No frame measured this, so there is nothing to draw. Check the m/z, the precursor, the MS "
    "level and the time range."
)
POLARITIES = {"+": "positive", "-": "negative"}

_FORMATS = (".png", ".svg", ".pdf")
_DOTS_AN_INCH = 150


def save(figure: "Figure", path: str | PathLike[str]) -> None:
    """Write a PNG, SVG or PDF file.

    Args:
        figure: What one of the other functions returned.
        path: The file, whose ending tells the format. It is replaced only once it is complete.

    Example:
        >>> t2p.plots.save(t2p.plots.tic(ds), "tic.png")
    """
    form = picture_format(path := arguments.path("path", path))
    with replacing(path) as unfinished:
        figure.savefig(unfinished, format=form, dpi=_DOTS_AN_INCH)


def picture_format(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(
            f"The name {path} tells no picture format. End it with .png, .svg or .pdf."
        )
    return path.suffix.lower()[1:]


def axes(ax: "Axes | None", height: float = 4.2) -> "Axes":
    """The caller's axes, or those of a new figure that pyplot's global state does not know."""
    if ax is not None and not isinstance(ax, import_extra("matplotlib.axes", "plot").Axes):
        raise arguments.refusal("ax", ax, "Give matplotlib's Axes")
    return ax or new_figure(8, height).add_subplot()


def new_figure(width: float, height: float) -> "Figure":
    return _figure_class()(figsize=(width, height), layout="constrained")


def finished(ax: "Axes", title: str, x: str, y: str) -> "Figure":
    ax.set_title(
        "\n".join(map(as_typed, title.split("\n", 1))), loc="left", fontsize="medium", wrap=True
    )
    ax.set(xlabel=x, ylabel=y)
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure


def style_intensity_axis(ax: "Axes") -> None:
    ax.spines[["top", "right"]].set_visible(False)
    # Without any data, the axis would have no finite bounds.
    ax.update_datalim([(0, 0)], updatex=False)
    ax.set_ylim(bottom=min(ax.dataLim.ymin, 0), top=None if ax.dataLim.ymax > 0 else 1)
    ax.ticklabel_format(axis="x", useOffset=False)
    ax.yaxis.set_major_formatter(count_format())


def count_format() -> Any:
    """Ticks such as 20 k and 1.5 M. Half a count is 0.5, where an engineer would write 500 m."""
    ticker = import_extra("matplotlib.ticker", "plot")
    prefixed = ticker.EngFormatter()
    return ticker.FuncFormatter(
        lambda value, _: prefixed(value) if abs(value) >= 1e3 else f"{value:g}"
    )


def as_typed(text: object) -> str:
    """Between dollar signs, matplotlib would read a name as a formula."""
    return "".join(c if c.isprintable() else " " for c in str(text)).replace("$", r"\$")


def window_label(
    mz: Any, ppm: float | None, da: float | None, precursor: float | None = None
) -> str:
    """The default window differs from run to run, so only a given one is stated."""
    label = "Targets" if mz is None or arguments.is_collection(mz) else f"m/z {mz:.10g}"
    label += f" ± {da:g}" if da else f" ± {ppm:g} ppm" if ppm else ""
    return label + (f", from precursor {precursor:.10g}" if precursor else "")


@cache
def _figure_class() -> Any:
    base = import_extra("matplotlib.figure", "plot").Figure

    class Figure(base):  # type: ignore[misc, valid-type]
        def _repr_png_(self) -> bytes:
            """A notebook shows only pyplot's figures by itself."""
            picture = io.BytesIO()
            self.savefig(picture, format="png")
            return picture.getvalue()

    return Figure
