"""One spectrum."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core import arguments, schema
from tims2parquet.core.arguments import Range
from tims2parquet.dataset import Dataset
from tims2parquet.plots import figures

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LABELS = 8
_LABEL_SPACING = 0.08
_LEAST_LABELLED = 0.05


def spectrum(
    dataset: Dataset,
    run: str,
    spectrum: int | str,
    *,
    mz_range: Range | None = None,
    centroid: bool = False,
    ax: "Axes | None" = None,
) -> "Figure":
    """A spectrum by its number or native id, with the m/z of its strongest peaks.

    Args:
        dataset: An open dataset.
        run: The run's name.
        spectrum: Its number in the `spectra` table, or its native id.
        mz_range: The m/z axis, as (lower, upper). By default, the whole spectrum.
        centroid: Show the instrument's centroids in place of a profile.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> figure = t2p.plots.spectrum(ds, "control_dda_1", "precursor=1")
    """
    ax = figures.axes(ax)
    found = dataset.spectrum(run, spectrum, centroid=centroid).with_zeros()
    mz_range = arguments.bounds("mz_range", mz_range)
    lower, upper = arguments.closed(mz_range)
    is_shown = (found.mz >= lower) & (found.mz <= upper)
    mz, intensity = found.mz[is_shown], found.intensity[is_shown]
    # Without its zeros, a line would join one peak to the next.
    if found.representation == schema.PROFILE and found.frame_row["sample_count"] is not None:
        ax.plot(mz, intensity, linewidth=0.8)
    else:
        ax.vlines(mz, 0, intensity, linewidth=0.8)
    ax.margins(x=0.04, y=0.08)
    if mz_range is not None:
        ax.set_xlim(*mz_range)
    figures.style_intensity_axis(ax)
    _label_peaks(ax, mz, intensity)
    title = f"{found.run}, {found.native_id}: MS{found.ms_level}"
    if precursor := found.precursor_mz or found.isolation_mz:
        title += f" of m/z {precursor:.{4 if found.precursor_charge else 2}f}"
        title += f" (charge {found.precursor_charge})" if found.precursor_charge else ""
    title += f" at {found.rt:.1f} s" + ", incomplete" * bool(found.incomplete)
    return figures.finished(ax, title, figures.MZ_LABEL, figures.INTENSITY_LABEL)


def _label_peaks(ax: "Axes", mz: NDArray[np.float64], intensity: NDArray[np.float64]) -> None:
    if not len(mz):
        ax.text(0.5, 0.5, "No peaks", transform=ax.transAxes, ha="center")
        return
    spacing, left = np.ptp(ax.get_xlim()) * _LABEL_SPACING, intensity.copy()
    for _ in range(_MOST_LABELS):
        top = left.argmax()
        if left[top] <= max(intensity.max() * _LEAST_LABELLED, 0):
            return
        distance = np.abs(mz - mz[top])
        left[distance < spacing] = 0
        # A taller neighbour would run through the label.
        if intensity[distance < spacing / 2].max() <= intensity[top]:
            ax.annotate(
                f"{mz[top]:.3f}",
                (mz[top], intensity[top]),
                xytext=(0, 2),
                textcoords="offset points",
                ha="center",
                fontsize="x-small",
            )
