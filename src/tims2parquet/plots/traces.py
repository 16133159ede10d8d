"""Chromatograms and mobilograms, across runs."""

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tims2parquet.core import arguments
from tims2parquet.core.arguments import Range, Runs
from tims2parquet.dataset import Dataset
from tims2parquet.errors import QueryError
from tims2parquet.plots import figures
from tims2parquet.plots.lines import Line, split_lines
from tims2parquet.plots.overlays import Picture, draw

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Longer time axes are in minutes.
_LONGEST_IN_SECONDS = 300


def tic(
    dataset: Dataset,
    *,
    polarity: str | None = None,
    runs: Runs = None,
    rt: Range | None = None,
    ms_level: int | None = None,
    instrument: bool = False,
    color_by: str | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Total ion chromatograms, from `Dataset.tic`.

    Args:
        dataset: An open dataset.
        polarity: Only the frames of this polarity, "+" or "-". By default, both.
        runs: One run or several. By default, all.
        rt: Retention times in seconds, as (lower, upper). Both are included; None is open.
        ms_level: 1 or 2. By default, the lowest that each run has.
        instrument: Take the values that the instrument recorded, which reads no peaks.
        color_by: A column of the sample sheet, by which runs are coloured.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> figure = t2p.plots.tic(ds, rt=(0, 60))
    """
    rows = dataset.tic(
        polarity=polarity, runs=runs, rt=rt, ms_level=ms_level, instrument=instrument
    )
    return _over_time(
        dataset, split_lines(rows, "rt"), _with_levels("Total ion chromatogram", rows), color_by, ax
    )


def bpc(
    dataset: Dataset,
    *,
    polarity: str | None = None,
    runs: Runs = None,
    rt: Range | None = None,
    ms_level: int | None = None,
    instrument: bool = False,
    color_by: str | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Base peak chromatograms, from `Dataset.bpc`.

    Args:
        dataset: An open dataset.
        polarity: Only the frames of this polarity, "+" or "-". By default, both.
        runs: One run or several. By default, all.
        rt: Retention times in seconds, as (lower, upper). Both are included; None is open.
        ms_level: 1 or 2. By default, the lowest that each run has.
        instrument: Take the values that the instrument recorded, which reads no peaks.
        color_by: A column of the sample sheet, by which runs are coloured.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> figure = t2p.plots.bpc(ds, rt=(0, 60))
    """
    rows = dataset.bpc(
        polarity=polarity, runs=runs, rt=rt, ms_level=ms_level, instrument=instrument
    )
    return _over_time(
        dataset, split_lines(rows, "rt"), _with_levels("Base peak chromatogram", rows), color_by, ax
    )


def xic(
    dataset: Dataset,
    mz: float | Iterable[float] | None = None,
    ppm: float | None = None,
    *,
    da: float | None = None,
    targets: Any = None,
    precursor: float | None = None,
    polarity: str | None = None,
    runs: Runs = None,
    rt: Range | None = None,
    mobility: Range | None = None,
    ms_level: int | None = None,
    rt_unit: str | None = None,
    color_by: str | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """The chromatograms of `Dataset.xic`, with the areas of `Dataset.quantify` shaded.

    Args:
        dataset: An open dataset.
        mz: The centre of the m/z window, or a list of several.
        ppm: Half the window's width in ppm. By default the window suits each run: 20 ppm on
            a TOF, 0.5 on a scanning quadrupole, and the nearest channel in SIM, MRM and ICP-MS.
        da: Half the window's width in m/z units, in place of `ppm`.
        targets: A target list in place of `mz`: a file, a dataframe, or a list of dicts.
        precursor: Take the m/z as a fragment, in the scans that isolated this m/z.
        polarity: Only the frames of this polarity, "+" or "-". By default, both.
        runs: One run or several. By default, all.
        rt: Retention times in seconds, as (lower, upper). Both are included; None is open.
        mobility: Mobilities in the runs' unit, as (lower, upper). Both are included.
        ms_level: 1 or 2. By default 2 with a precursor, and otherwise 1.
        rt_unit: "s" or "min", for the times in `targets` that state no unit.
        color_by: A column of the sample sheet, by which runs are coloured.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> figure = t2p.plots.xic(ds, 1035.512)
    """
    listed = mz if mz is None or arguments.is_collection(mz) else [mz]
    options: dict[str, Any] = {"da": da, "targets": targets, "precursor": precursor, "runs": runs}
    options |= {"rt": rt, "mobility": mobility, "ms_level": ms_level, "polarity": polarity}
    rows = dataset.xic(listed, ppm, rt_unit=rt_unit, **options)  # type: ignore[arg-type]
    with warnings.catch_warnings():
        # The traces have given the same warnings already.
        warnings.simplefilter("ignore", UserWarning)
        peaks = dataset.quantify(listed, ppm, rt_unit=rt_unit, **options)  # type: ignore[arg-type]
    if listed is not mz:
        rows = rows.drop_columns(["name", "mz"])
    title = figures.window_label(mz, ppm, da, precursor)
    return _over_time(dataset, split_lines(rows, "rt", peaks), title, color_by, ax)


def mobilogram(
    dataset: Dataset,
    mz: float,
    ppm: float | None = None,
    *,
    da: float | None = None,
    polarity: str | None = None,
    runs: Runs = None,
    rt: Range | None = None,
    ms_level: int | None = None,
    color_by: str | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Intensity against mobility, from `Dataset.mobilogram`.

    Args:
        dataset: An open dataset.
        mz: The centre of the m/z window.
        ppm: Half the window's width in ppm. By default the window suits each run: 20 ppm on
            a TOF, 0.5 on a scanning quadrupole, and the nearest channel in SIM, MRM and ICP-MS.
        da: Half the window's width in m/z units, in place of `ppm`.
        polarity: Only the frames of this polarity, "+" or "-". By default, both.
        runs: One run or several. By default, all.
        rt: Retention times in seconds, as (lower, upper). Both are included; None is open.
        ms_level: 1 (the default) or 2.
        color_by: A column of the sample sheet, by which runs are coloured.
        ax: The axes to draw on. By default, those of a new figure.

    Example:
        >>> figure = t2p.plots.mobilogram(ds, 1035.512)
    """
    rows = dataset.mobilogram(
        mz, ppm, da=da, polarity=polarity, runs=runs, rt=rt, ms_level=ms_level
    )
    if len(units := rows["mobility_unit"].unique().to_pylist()) > 1:
        raise QueryError(
            f"One axis cannot show mobilities in {' and '.join(units)}. Choose runs with one unit."
        )
    lines, title = _required(split_lines(rows, "mobility")), figures.window_label(mz, ppm, da)
    label = figures.MOBILITY_LABELS[units[0]]
    return draw(Picture(lines, title, label, 1, color_by, _groups(dataset, color_by)), ax)


def _with_levels(title: str, rows: pa.Table) -> str:
    levels = sorted(rows["ms_level"].unique().to_pylist())
    return f"{title}, {' and '.join(f'MS{level}' for level in levels)}"


def _required(lines: list[Line]) -> list[Line]:
    if not lines:
        raise QueryError(figures.NOTHING_TO_DRAW)
    return lines


def _over_time(
    dataset: Dataset, lines: list[Line], title: str, color_by: str | None, ax: "Axes | None"
) -> "Figure":
    in_minutes = max(line.x[-1] for line in _required(lines)) > _LONGEST_IN_SECONDS
    label, unit = f"Retention time ({'min' if in_minutes else 's'})", 60 if in_minutes else 1
    return draw(Picture(lines, title, label, unit, color_by, _groups(dataset, color_by)), ax)


def _groups(dataset: Dataset, column: str | None) -> dict[str, str] | None:
    if column is None:
        return None
    column = arguments.text("color_by", column)
    samples = pa.table(dataset.sql("FROM samples"))
    if column.lower() not in samples.column_names:
        raise QueryError(
            f"The sample sheet has no column {column!r}. It has: {', '.join(samples.column_names)}."
        )
    values: dict[str, set[str]] = {}
    for row in samples.to_pylist():
        if (value := row[column.lower()]) is not None:
            values.setdefault(row["run"], set()).add(str(value))
    return {run: " + ".join(sorted(own)) for run, own in values.items()}
