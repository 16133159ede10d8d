"""Intensity as colour: over m/z and mobility, and over a MALDI target."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tims2parquet.analysis.chromatograms import NOTHING_MEASURED, Extraction
from tims2parquet.core.arguments import Range
from tims2parquet.core.extras import import_extra
from tims2parquet.dataset import Dataset
from tims2parquet.errors import QueryError, UsageError
from tims2parquet.plots import figures
from tims2parquet.plots.windows import draw_windows
from tims2parquet.sql.macros import constant

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MZ_BINS, _MOBILITY_BINS = 500, 250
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

    It shows one `frame`, or the sum of the frames within `rt`, or else the strongest frame of the
    MS level, which is the lowest that the run has unless you give one.
    """
    ax, run = figures.axes(ax, height=5), dataset.run_name(run)
    names, (lower, upper) = constant([run]), figures.limits(mz_range)
    frames = _chosen_frames(dataset, run, frame, rt, ms_level)
    first, last = frames[0], frames[-1]
    shown = f"{constant([row['frame'] for row in frames])}::INTEGER[]"
    axis = _mobility_axis(dataset, names, first)
    mz_lower = lower if np.isfinite(lower) else min(row["mz_lower"] or 0 for row in frames)
    mz_upper = upper if np.isfinite(upper) else max(row["mz_upper"] or 0 for row in frames)
    if mz_lower >= mz_upper:
        raise QueryError(f"{run} has no m/z from {mz_lower:g} to {mz_upper:g}. Give another range.")
    # Rows hold whole scans: bins of equal mobility would beat against them and show stripes.
    scans_a_row = -(-len(axis) // _MOBILITY_BINS)
    cells = dataset.catalog.fetch(
        f"SELECT scan // {scans_a_row} AS row, sum(intensity) AS intensity, least({_MZ_BINS - 1}, "
        f"floor((mz - {constant(mz_lower)}) * {constant(_MZ_BINS / (mz_upper - mz_lower))}))"
        f"::INTEGER AS col FROM _points_within({names}, {first['ms_level']}, "
        f"{constant([mz_lower, mz_upper])}, NULL::DOUBLE[]) "
        f"WHERE frame IN (SELECT unnest({shown})) AND scan < {len(axis)} GROUP BY ALL"
    )
    edges = np.append(axis[::scans_a_row], axis[-1])
    image = np.zeros((len(edges) - 1, _MZ_BINS))
    image[cells["row"].to_numpy(), cells["col"].to_numpy()] = cells["intensity"].to_numpy()
    lit = image[image > 0] if image.any() else np.ones(1)
    scale = import_extra("matplotlib.colors", "plot").LogNorm(
        lit.min(), max(lit.max(), 10 * lit.min())
    )
    mesh = ax.pcolormesh(
        np.linspace(mz_lower, mz_upper, _MZ_BINS + 1),
        edges,
        np.ma.masked_less_equal(image, 0),
        norm=scale,
        cmap="inferno",
        rasterized=True,
    )
    ax.set(facecolor="black", xlim=(mz_lower, mz_upper), ylim=(axis.min(), axis.max()))
    ax.figure.colorbar(mesh, ax=ax, label=figures.INTENSITY_LABEL, pad=0.02)
    if windows:
        draw_windows(ax, dataset, run, (first["rt"], last["rt"]), first["ms_level"])
    when = f"frame {first['frame']} at {first['rt']:.1f} s"
    if len(frames) > 1:
        when = f"{len(frames):,} frames from {first['rt']:.1f} to {last['rt']:.1f} s"
    unit = dataset.catalog.fetch(f"SELECT mobility_unit FROM runs WHERE run = {constant(run)}")
    title = f"{run}: MS{first['ms_level']}, {when}"
    return figures.finished(
        ax, title, figures.MZ_LABEL, figures.MOBILITY_LABELS[unit[0][0].as_py()]
    )


def ion_image(
    dataset: Dataset,
    run: str,
    mz: float,
    ppm: float | None = None,
    *,
    da: float | None = None,
    mobility: Range | None = None,
    ms_level: int | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """The intensity of one m/z at each MALDI position. Positions not measured stay blank."""
    ax, run = figures.axes(ax, height=5.5), dataset.run_name(run)
    rows = Extraction(dataset, ppm, da, run, None, mobility, ms_level).rows("ion_image", mz)
    if not len(rows):
        raise QueryError(NOTHING_MEASURED)
    if len(rows["polarity"].unique()) > 1:
        raise QueryError(f"{run} has both polarities. Draw one from the rows of ion_image in SQL.")
    x, y = (rows[name].to_numpy().astype(np.int64) for name in "xy")
    shape = int(np.ptp(y)) + 1, int(np.ptp(x)) + 1
    if shape[0] * shape[1] > _MOST_PIXELS:
        raise QueryError(f"The positions of {run} are no raster. Use the rows of ion_image in SQL.")
    image, places = np.full(shape, np.nan, np.float32), (y - y.min(), x - x.min())
    image[places] = 0
    np.add.at(image, places, rows["intensity"].to_numpy())
    lit = image[image > 0]
    brightest = float(np.quantile(lit, _BRIGHTEST_QUANTILE, method="higher")) if len(lit) else 1
    extent = x.min() - 0.5, x.max() + 0.5, y.max() + 0.5, y.min() - 0.5
    picture = ax.imshow(image, extent=extent, vmin=0, vmax=brightest, interpolation="nearest")
    ax.locator_params(integer=True, min_n_ticks=1)
    beyond = "max" if (lit > brightest).any() else "neither"
    ax.figure.colorbar(picture, ax=ax, label=figures.INTENSITY_LABEL, extend=beyond, pad=0.02)
    title = f"{run}: {figures.window_label(mz, ppm, da)}"
    return figures.finished(ax, title, "x (pixels)", "y (pixels)")


def _chosen_frames(
    dataset: Dataset, run: str, frame: int | None, rt: Range | None, ms_level: int | None
) -> list[dict[str, Any]]:
    if frame is not None and rt is not None:
        raise UsageError("A frame and a time range each say what to show. Give one of them.")
    figures.limits(rt)
    catalog, names = dataset.catalog, constant([run])
    frames = catalog.fetch(
        "SELECT frame, rt, ms_level, tic, mz_lower, mz_upper, mobility_calibration, "
        f"mobility_factor, scan_count FROM _frames({names}, {constant(ms_level)}, "
        f"{constant(rt)}::DOUBLE[]) WHERE mobility_calibration IS NOT NULL "
        f"AND coalesce(frame = {constant(frame)}, true) "
        "QUALIFY ms_level = min(ms_level) OVER () ORDER BY rt, frame"
    ).to_pylist()
    if not frames:
        if not catalog.fetch(f"FROM mobilities WHERE run = {constant(run)} LIMIT 1"):
            raise QueryError(f"{run} has no ion mobility. Plot a spectrum or a chromatogram.")
        raise QueryError(f"{run} has no such frame. The frames table lists those that it has.")
    return frames if rt is not None else [max(frames, key=lambda row: row["tic"] or 0)]


def _mobility_axis(dataset: Dataset, names: str, frame: dict[str, Any]) -> Any:
    curve = dataset.catalog.fetch(
        f"SELECT mobility FROM mobilities WHERE _is_named(run, {names}) "
        f"AND mobility_calibration = {frame['mobility_calibration']} "
        f"AND scan < {frame['scan_count']} ORDER BY scan"
    )
    return curve[0].to_numpy() * frame["mobility_factor"]
