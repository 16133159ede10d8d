"""One spectrum."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tims2parquet.core import arguments, schema
from tims2parquet.core.arguments import Range
from tims2parquet.core.traces import has_unit_resolution
from tims2parquet.dataset import Dataset
from tims2parquet.errors import UsageError
from tims2parquet.plots import figures
from tims2parquet.plots.ions import OTHER_PEAKS, draw_ions, match_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from tims2parquet.spectra.spectrum import Spectrum

# More than any picture can show.
_MOST_STICKS = 20_000
_MOST_LABELS = 8
_LABEL_SPACING = 0.08
_LEAST_LABELLED = 0.05


def spectrum(
    dataset: Dataset,
    run: str,
    spectrum: int | str | None = None,
    *,
    rt: Range | None = None,
    mobility: Range | None = None,
    background: Range | None = None,
    ms_level: int | None = None,
    polarity: str | None = None,
    precursor: float | None = None,
    mz_range: Range | None = None,
    centroid: bool = False,
    peptide: str | None = None,
    ppm: float | None = None,
    da: float | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """One spectrum or a sum of spectra, with the m/z of its strongest peaks or a peptide's ions.

    Args:
        dataset: An open dataset.
        run: The run's name.
        spectrum: Its number in the `spectra` table, or its native id.
        rt: Sum these seconds instead, as (lower, upper). With neither, an image is summed.
        mobility: Sum only these mobilities, as (lower, upper).
        background: Subtract the mean spectrum of these seconds from each spectrum of the sum.
        ms_level: The level to sum. By default 2 with a precursor, and otherwise the lowest.
        polarity: The polarity to sum, "+" or "-". It is needed where the range has both.
        precursor: Sum only the spectra whose isolation window holds this m/z.
        mz_range: The m/z axis, as (lower, upper). By default, the whole spectrum.
        centroid: Show centroids in place of a profile. With a peptide they are always shown.
        peptide: Label its b and y ions, as `Spectrum.annotate` does. By default the spectrum's
            match in `psms`, if it has one.
        ppm: Half the window around each ion in ppm. By default, 20 on a TOF.
        da: Half that window in m/z units, in place of `ppm`.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> figure = t2p.plots.spectrum(ds, "control_dda_1", "precursor=1")
    """
    region: dict[str, Any] = {"rt": rt, "mobility": mobility, "background": background}
    region |= {"ms_level": ms_level, "polarity": polarity, "precursor": precursor}
    found = _chosen(dataset, run, spectrum, region, centroid)
    annotated, label = None, ""
    if peptide is not None or found.peptide:
        # A point of a profile is only near the centre of its peak, so its error would mislead.
        found = found if centroid else _chosen(dataset, run, spectrum, region, True)
        annotated = found.annotate(peptide, ppm, da=da)
        label = peptide or match_label(*(found.row[k] for k in ("peptide", "q_value", "is_decoy")))
    elif ppm is not None or da is not None:
        raise UsageError("ppm and da are for the ions of a peptide. Give one, or leave them out.")
    return draw_spectrum(
        ax, found, annotated, label, region, arguments.bounds("mz_range", mz_range)
    )


def draw_spectrum(
    ax: "Axes | None",
    found: "Spectrum",
    annotated: pa.Table | None,
    label: str,
    region: dict[str, Any] | None = None,
    mz_range: Range | None = None,
) -> "Figure":
    found, is_coarse = found.with_zeros(), has_unit_resolution(found.run_row["analyser"])
    # Without its zeros, a line would join one peak to the next.
    is_line = found.representation == schema.PROFILE and found.frame_row["sample_count"] is not None
    title = _title(found, is_coarse, region or {}) + (label and f"\n{label}")
    return draw_peaks(
        ax, found.mz, found.intensity, title, is_line, annotated, mz_range, 1 if is_coarse else 3
    )


def draw_peaks(
    ax: "Axes | None",
    mz: NDArray[np.float64],
    intensity: NDArray[np.float64],
    title: str,
    is_line: bool,
    annotated: pa.Table | None,
    mz_range: Range | None = None,
    decimals: int = 3,
) -> "Figure":
    """The peaks have the labels of `annotated`, or else the strongest have their m/z."""
    ax = figures.axes(ax, 4.2 if annotated is None else 5)
    lower, upper = arguments.closed(mz_range)
    is_shown = (mz >= lower) & (mz <= upper)
    mz, intensity = mz[is_shown], intensity[is_shown]
    style: dict[str, Any] = {"linewidth": 0.8} | (
        {} if annotated is None else {"color": OTHER_PEAKS}
    )
    if is_line:
        ax.plot(mz, intensity, **style)
    else:
        ax.vlines(*_sticks(mz, intensity), **style)
    ax.margins(x=0.04, y=0.08)
    if mz_range is not None:
        ax.set_xlim(*mz_range)
    figures.style_intensity_axis(ax)
    if annotated is None:
        _label_peaks(ax, mz, intensity, decimals)
    else:
        draw_ions(ax, annotated)
    x_label = figures.MZ_LABEL if annotated is None else ""
    return figures.finished(ax, title, x_label, figures.INTENSITY_LABEL)


def _chosen(
    dataset: Dataset, run: str, spectrum: int | str | None, region: dict[str, Any], centroid: bool
) -> "Spectrum":
    if spectrum is not None:
        if given := [name for name, value in region.items() if value is not None]:
            raise UsageError(f"{given[0]} is for a sum of spectra. Leave out it or the spectrum.")
        return dataset.spectrum(run, spectrum, centroid=centroid)
    if region["rt"] is None and not dataset.queries(run).snapshot.run(run).row["maldi_spots"]:
        raise UsageError(
            "Give one spectrum with --spectrum, or times to sum with --rt (in Python, spectrum "
            "or rt)."
        )
    return dataset.summed_spectrum(run, centroid=centroid, **region)


def _title(found: "Spectrum", is_coarse: bool, region: dict[str, Any]) -> str:
    settings: dict[str, Any] = {p.name: p.value for s in found.processing for p in s.user_params}
    count, frame = settings.get("spectra summed"), found.frame_row
    title = f"{found.run}{'' if count else f', {found.native_id}'}: MS{found.ms_level}"
    if precursor := found.precursor_mz or found.isolation_mz:
        title += f" of m/z {precursor:.{1 if is_coarse else 4 if found.precursor_charge else 2}f}"
        title += f" (charge {found.precursor_charge})" if found.precursor_charge else ""
    if count:
        title += f", sum of {count:,} {'spectra' if count > 1 else 'spectrum'}"
        if not found.run_row["maldi_spots"]:
            title += (
                f" from {settings['first scan time']:.1f} to {settings['last scan time']:.1f} s"
            )
        if region["mobility"] is not None:
            title += ", mobility {:g} to {:g}".format(*arguments.closed(tuple(region["mobility"])))
        title += ", less background" * (region["background"] is not None)
    elif frame["x"] is not None:
        title += f" at pixel ({frame['x']}, {frame['y']})"
    else:
        title += f" at spot {frame['spot']}" if frame["spot"] else f" at {found.rt:.1f} s"
    return title + ", incomplete" * bool(found.incomplete)


def _sticks(mz: NDArray[np.float64], intensity: NDArray[np.float64]) -> tuple[Any, int, Any]:
    """The tallest in each narrow column, since a sum can have a stick in every bin."""
    if len(mz) > _MOST_STICKS:
        starts = np.unique(np.searchsorted(mz, np.linspace(mz[0], mz[-1], _MOST_STICKS)))
        mz, intensity = mz[starts], np.maximum.reduceat(intensity, starts)
    return mz, 0, intensity


def _label_peaks(
    ax: "Axes", mz: NDArray[np.float64], intensity: NDArray[np.float64], decimals: int
) -> None:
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
                f"{mz[top]:.{decimals}f}",
                (mz[top], intensity[top]),
                xytext=(0, 2),
                textcoords="offset points",
                ha="center",
                fontsize="x-small",
            )
