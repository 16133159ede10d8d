"""Intensity as colour: over m/z and mobility, and over a MALDI target."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tims2parquet.core import arguments
from tims2parquet.core.arguments import Range
from tims2parquet.core.extras import import_extra
from tims2parquet.dataset import Dataset
from tims2parquet.errors import QueryError
from tims2parquet.plots import figures
from tims2parquet.plots.windows import draw_windows

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PIXELS = 10**8
# A few hot pixels would otherwise leave the rest of an image dark.
_BRIGHTEST_QUANTILE = 0.995


def heatmap(
    dataset: Dataset,
    run: str,
    *,
    frame: int | None = None,
    rt: Range | None = None,
    mz_range: Range | None = None,
    ms_level: int | None = None,
    windows: bool = True,
    ax: "Axes | None" = None,
) -> "Figure":
    """Intensity over m/z and mobility, with the isolation windows drawn on it.

    Args:
        dataset: An open dataset.
        run: The run's name.
        frame: The id of the one frame to show. By default, the strongest.
        rt: Sum the frames within these seconds instead, as (lower, upper), both included.
        mz_range: The m/z axis, as (lower, upper). By default, all that was measured.
        ms_level: 1 or 2. By default, the lowest among those frames.
        windows: Whether to outline the isolation windows.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> figure = t2p.plots.heatmap(ds, "control_dia_1", rt=(0, 120))
    """
    ax, run = figures.axes(ax, height=5), dataset.run_name(run)
    cells = dataset.heatmap(run, frame=frame, rt=rt, mz_range=mz_range, ms_level=ms_level)
    shown = cells[:1].to_pylist()[0]
    mz_edges, edges = (
        np.union1d(cells[f"{axis}_lower"], cells[f"{axis}_upper"]) for axis in ("mz", "mobility")
    )
    image = cells["intensity"].to_numpy().reshape(len(edges) - 1, -1)
    lit = image[image > 0] if image.any() else np.ones(1)
    scale = import_extra("matplotlib.colors", "plot").LogNorm(
        lit.min(), max(lit.max(), 10 * lit.min())
    )
    mesh = ax.pcolormesh(
        mz_edges,
        edges,
        np.ma.masked_less_equal(image, 0),
        norm=scale,
        cmap="inferno",
        rasterized=True,
    )
    ax.set(facecolor="black", xlim=mz_edges[[0, -1]], ylim=edges[[0, -1]])
    ax.figure.colorbar(mesh, ax=ax, label=figures.INTENSITY_LABEL, pad=0.02)
    span = shown["rt_lower"], shown["rt_upper"]
    if arguments.flag("windows", windows):
        draw_windows(ax, dataset.isolation_windows(run, span, shown["ms_level"]))
    when = f"frame {shown['first_frame']} at {span[0]:.1f} s"
    if shown["frames"] > 1:
        when = f"{shown['frames']:,} frames from {span[0]:.1f} to {span[1]:.1f} s"
    title, mobility = f"{run}: MS{shown['ms_level']}, {when}", shown["mobility_unit"]
    return figures.finished(ax, title, figures.MZ_LABEL, figures.MOBILITY_LABELS[mobility])


def ion_image(
    dataset: Dataset,
    run: str,
    mz: float,
    ppm: float | None = None,
    *,
    da: float | None = None,
    precursor: float | None = None,
    polarity: str | None = None,
    mobility: Range | None = None,
    ms_level: int | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """The intensity of one m/z in each pixel of a MALDI image, or at each spot of a plate.

    Positions that were not measured stay blank.

    Args:
        dataset: An open dataset.
        run: The run's name.
        mz: The centre of the m/z window.
        ppm: Half the window's width in ppm. By default the window suits each run: 20 ppm on
            a TOF, 0.5 on a scanning quadrupole, and the nearest channel in SIM, MRM and ICP-MS.
        da: Half the window's width in m/z units, in place of `ppm`.
        precursor: Take the m/z as a fragment, in the scans that isolated this m/z.
        polarity: Only the frames of this polarity, "+" or "-". By default, both.
        mobility: Mobilities in the runs' unit, as (lower, upper). Both are included.
        ms_level: 1 or 2. By default 2 with a precursor, and otherwise 1.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> figure = t2p.plots.ion_image(t2p.open_dataset("imaging"), "image", 622.029)
    """
    ax, run = figures.axes(ax, height=5.5), dataset.run_name(run)
    options: dict[str, Any] = {"precursor": precursor, "polarity": polarity, "ms_level": ms_level}
    rows = dataset.ion_image(mz, ppm, da=da, runs=run, mobility=mobility, **options)
    if not len(rows):
        raise QueryError(figures.NOTHING_TO_DRAW)
    if len(rows["polarity"].unique()) > 1:
        raise QueryError(f"{run} has both polarities. Choose one with --polarity.")
    is_plate = rows["x"].null_count > 0
    axes = ["stage_x", "stage_y"] if is_plate else ["x", "y"]
    # A position that was measured several times shows their sum.
    sums = rows.group_by(axes).aggregate([("intensity", "sum")])
    x, y, intensity = (sums[name].to_numpy() for name in (*axes, "intensity_sum"))
    lit = intensity[intensity > 0]
    brightest = float(np.quantile(lit, _BRIGHTEST_QUANTILE, method="higher")) if len(lit) else 1
    if is_plate:
        picture = ax.scatter(x / 1e3, y / 1e3, _spot_area(x, y), intensity, vmin=0, vmax=brightest)
        ax.set_aspect("equal", "datalim")
        ax.margins(0.1)
    else:
        picture = _raster(ax, run, x.astype(np.int64), y.astype(np.int64), intensity, brightest)
    beyond = "max" if (lit > brightest).any() else "neither"
    ax.figure.colorbar(
        picture,
        ax=ax,
        label=figures.INTENSITY_LABEL,
        extend=beyond,
        pad=0.02,
        format=figures.count_format(),
    )
    labels = ["Stage x (mm)", "Stage y (mm)"] if is_plate else ["x (pixels)", "y (pixels)"]
    return figures.finished(ax, f"{run}: {figures.window_label(mz, ppm, da, precursor)}", *labels)


def _spot_area(x: Any, y: Any) -> float:
    """A marker's area in square points, so that the spots of a regular plate do not touch."""
    return float(
        np.clip(3e4 / max(len(np.unique(x.round(-2))), len(np.unique(y.round(-2)))) ** 2, 4, 400)
    )


def _raster(ax: "Axes", run: str, x: Any, y: Any, intensity: Any, brightest: float) -> Any:
    shape = int(np.ptp(y)) + 1, int(np.ptp(x)) + 1
    if shape[0] * shape[1] > _MOST_PIXELS:
        raise QueryError(f"The positions of {run} are no raster. Use the rows of ion_image in SQL.")
    image = np.full(shape, np.nan, np.float32)
    image[y - y.min(), x - x.min()] = intensity
    extent = x.min() - 0.5, x.max() + 0.5, y.max() + 0.5, y.min() - 0.5
    ax.locator_params(integer=True, min_n_ticks=1)
    return ax.imshow(image, extent=extent, vmin=0, vmax=brightest, interpolation="nearest")
