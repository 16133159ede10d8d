"""A target list, from a file, a dataframe or some m/z."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.analysis.sheets import heading_key, matches, read_sheet
from tims2parquet.analysis.targets.columns import Columns, Floats
from tims2parquet.analysis.targets.headings import NEEDED, names_ions
from tims2parquet.analysis.targets.ions import POLARITIES, read_ions
from tims2parquet.analysis.wanted import Extraction
from tims2parquet.core import arguments, schema
from tims2parquet.core.arguments import Range
from tims2parquet.core.arrays import arrow, numbers, scalar
from tims2parquet.errors import QueryError

#: Half the time window, in seconds, around a time that comes without one.
DEFAULT_RT_TOLERANCE = 60.0
#: Half the window around a mobility that comes without one, as a share of it.
DEFAULT_MOBILITY_TOLERANCE = 0.03


class Targets(NamedTuple):
    """An element, or a row of two bounds, for each target. Open bounds are infinite, and other
    values that a target lacks are NaN."""

    names: pa.Array
    mz: Floats
    half_width: Floats
    precursor: Floats
    ms_level: NDArray[np.int64]
    #: 1, -1, or 0 for both.
    polarity: NDArray[np.int8]
    rt: Floats
    expected_rt: Floats
    mobility: Floats
    #: The unit that the list states for its mobilities, if any.
    mobility_unit: str | None
    energy: Floats
    #: The transitions of one precursor have the same number here, and share their peak's bounds.
    family: NDArray[np.int64]


def listed_mz(values: Any) -> pa.Table:
    """A target list of one m/z or several."""
    given = list(values) if arguments.is_collection(values) else [values]
    if not given:
        raise arguments.refusal("mz", values, "Give at least one m/z")
    return pa.table({"mz": arrow([arguments.size("mz", value) for value in given])})


def read_targets(source: Any, wanted: Extraction) -> Targets:
    """`wanted` stands in for the cells that the list leaves empty."""
    columns = Columns(read_sheet(source, names_ions, NEEDED), wanted.rt_unit)
    mz, precursor, polarity = read_ions(columns)
    if wanted.precursor is not None:
        columns.refuse(
            ~np.isnan(precursor), "this row has its own precursor. Leave out --precursor."
        )
        precursor = np.full(len(mz), wanted.precursor)
    level = columns.numbers("ms_level")
    level = np.where(np.isnan(level), wanted.ms_level or np.where(np.isnan(precursor), 1, 2), level)
    columns.refuse(~np.isin(level, (1, 2)), "the MS level is neither 1 nor 2. Correct it.")
    columns.refuse(
        (level == 1) & ~np.isnan(precursor),
        "a precursor with a product is a transition, at MS level 2. Leave out the MS level, or "
        "the product.",
    )
    if wanted.polarity:
        sign = POLARITIES[wanted.polarity]
        # A target of the other polarity matches no frame, and is reported as not measured.
        polarity = np.where(polarity == -sign, 2, sign).astype(np.int8)
    rt, expected = _window(columns, "rt", wanted.rt)
    mobility, _ = _window(columns, "mobility", wanted.mobility)
    names, compounds = _names(columns, mz, precursor)
    return Targets(
        names,
        mz,
        _half_widths(columns, mz, wanted),
        precursor,
        level.astype(np.int64),
        polarity,
        rt,
        expected,
        mobility,
        _mobility_unit(columns),
        np.abs(columns.numbers("collision_energy")),
        _families(precursor, [compounds, polarity, expected, *rt.T, *mobility.T]),
    )


def _half_widths(columns: Columns, mz: Floats, wanted: Extraction) -> Floats:
    da, ppm = columns.sizes("da"), columns.sizes("ppm")
    if "mz_tolerance" in columns:
        column = columns.found["mz_tolerance"]
        if column.unit not in ("ppm", "da", "th"):
            raise QueryError(
                f"{columns.sheet.source} has the column {column.heading!r} without a clear unit. "
                "Call it ppm or da, or rt_tolerance (min) if it is a time."
            )
        tolerance = columns.sizes("mz_tolerance")
        columns.refuse(tolerance + np.fmax(da, ppm) > 0, "the m/z window is given twice. Keep one.")
        da, ppm = (
            (da, np.fmax(ppm, tolerance)) if column.unit == "ppm" else (np.fmax(da, tolerance), ppm)
        )
    columns.refuse(da + ppm > 0, "ppm and da each set the m/z window. Keep one.")
    default = wanted.da or mz * (wanted.ppm or np.nan) / 1e6
    return np.select([da > 0, ppm > 0], [da, mz * ppm / 1e6], default)


def _window(columns: Columns, axis: str, default: Range | None) -> tuple[Floats, Floats]:
    """Each target's bounds on an axis, and the value that is expected."""
    read = columns.seconds if axis == "rt" else columns.numbers
    centre, lower, upper, tolerance, width = (
        read(axis + part) for part in ("", "_lower", "_upper", "_tolerance", "_window")
    )
    columns.refuse(tolerance + width >= 0, f"there is an {axis} tolerance and a window. Keep one.")
    half = np.fmax(tolerance, width / 2)
    columns.refuse(half <= 0, f"the {axis} tolerance is not above 0. Correct it.")
    if axis == "mobility":
        # Tools write 0 where there is no mobility.
        centre[centre <= 0] = np.nan
    has_bounds = ~np.isnan(np.fmax(lower, upper))
    if not columns.tool:
        columns.refuse(
            (half > 0) & np.isnan(centre), f"an {axis} tolerance needs an {axis}. Add one."
        )
    columns.refuse((half > 0) & has_bounds, f"the {axis} range is given twice. Keep one.")
    usual = DEFAULT_RT_TOLERANCE if axis == "rt" else centre * DEFAULT_MOBILITY_TOLERANCE
    # A range that the command gives takes the place of the usual tolerance.
    half = np.where(np.isnan(half) & ~has_bounds & (default is None), usual, half)
    sides = [np.fmax(lower, centre - half), np.fmin(upper, centre + half)]
    ends = arguments.closed(default)
    lower, upper = (
        np.where(np.isnan(side), end, side) for side, end in zip(sides, ends, strict=True)
    )
    columns.refuse(lower > upper, f"the lower {axis} bound is above the upper. Swap them.")
    return np.column_stack([lower, upper]), centre


def _mobility_unit(columns: Columns) -> str | None:
    words = columns.words("mobility_unit").unique().to_pylist()
    words += [
        column.heading for name, column in columns.found.items() if name.startswith("mobility")
    ]
    units = set()
    for key in map(heading_key, words):
        if "k0" in key or "vscm" in key:
            units.add(schema.INVERSE_K0_UNIT)
        elif "drift" in key or key.endswith(("ms", "msec")):
            units.add(schema.DRIFT_TIME_UNIT)
        elif "compensation" in key:
            units.add("compensation voltage")
    if len(units) > 1:
        raise QueryError(
            f"{columns.sheet.source} has mobilities in several units. Make a list for each."
        )
    return min(units, default=None)


def _names(columns: Columns, mz: Floats, precursor: Floats) -> tuple[pa.Array, NDArray[np.int64]]:
    """Each target's name, and a number for its compound where the list tells compounds apart."""

    def first_filled(*names: str) -> pa.Array:
        filled = (
            pc.if_else(pc.equal(cells, scalar("")), pa.nulls(1, pa.string())[0], cells)
            for cells in map(columns.text, names)
        )
        return pc.coalesce(*filled)

    compounds, given = first_filled("compound", "peptide", "formula"), first_filled("name")
    described = compounds
    if "fragment" in columns:
        both = pc.binary_join_element_wise(compounds, first_filled("fragment"), scalar(" "))
        described = pc.coalesce(both, compounds)
    names = pc.coalesce(given, described)
    if names.null_count:
        spelled = [
            f"{value:.10g}" if np.isnan(parent) else f"{parent:.10g} > {value:.10g}"
            for value, parent in zip(mz.tolist(), precursor.tolist(), strict=True)
        ]
        names = pc.coalesce(names, arrow(spelled))
    columns.refuse(
        matches(names, r"(?i)^\W*(total|sum)\W*$"),
        "this looks like a row of totals. Remove it, or give the target another name.",
    )
    # Names that never repeat are those of transitions, and say nothing of their compounds.
    if compounds.null_count == len(mz) and len(given.unique()) < len(mz):
        compounds = given
    return names, numbers(pc.dictionary_encode(compounds).indices, np.int64, -1)


def _families(precursor: Floats, keys: list[NDArray[Any]]) -> NDArray[np.int64]:
    alone = np.where(np.isnan(precursor), np.arange(len(precursor)), -1)
    keys = [np.nan_to_num(key, nan=-1) for key in (*keys, precursor, alone)]
    order = np.lexsort(keys)
    is_new = np.logical_or.reduce([key[order[1:]] != key[order[:-1]] for key in keys])
    family = np.zeros(len(order), np.int64)
    family[order[1:]] = np.cumsum(is_new)
    return family
