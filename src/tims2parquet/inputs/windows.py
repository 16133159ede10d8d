"""Where each row of a target list is looked for: in m/z, in time and in mobility."""

from collections.abc import Sequence

import numpy as np

from tims2parquet.core import arguments, schema
from tims2parquet.core.arguments import Range
from tims2parquet.errors import QueryError
from tims2parquet.inputs.columns import Cells
from tims2parquet.inputs.files import Table
from tims2parquet.inputs.headings import SECONDS_IN, Column, Roles, find_roles, heading_key
from tims2parquet.inputs.values import Floats
from tims2parquet.inputs.xic_options import XicOptions

#: Half the time window, in seconds, around a time that comes without one.
DEFAULT_RT_TOLERANCE = 60.0
#: Half the window around a mobility that comes without one, as a share of it.
DEFAULT_MOBILITY_TOLERANCE = 0.03

PARTS = ("", "_lower", "_upper", "_tolerance", "_window")
#: A program is known by one of the first headings. It has minutes under the second ones.
_IN_MINUTES = [
    (
        "explicitretentiontime peptidemodifiedsequence moleculelistname moleculegroup "
        "replicatename peakrank isotopelabeltype",
        "explicitretentiontime explicitretentiontimewindow retentiontime retentiontimewindow "
        "bestretentiontime starttime endtime minstarttime maxendtime precursorrt precursorrtwindow",
    ),
    ("deltarettime ms1res", "rettime deltarettime"),
]
_OF_DIA_NN = {"RT", "RT.Start", "RT.Stop"}
_OF_DRIFT_TIMES = ("ms", "msec", "precursordt", "arrivaltime", "td", "dt")
_DA_IN_UNIT = {"da": 1.0, "th": 1.0, "mz": 1.0, "mda": 1e-3}


def with_implied_unit(column: Column, header: Sequence[str]) -> Column:
    """Give a time the unit that its heading has in the program that wrote this header."""
    if column.unit:
        return column
    keys = set(map(heading_key, header))
    is_in_minutes = any(
        keys & {*marks.split()} and column.key in own.split() for marks, own in _IN_MINUTES
    )
    # A library of DIA-NN, which has fragments, may have any scale under the same heading.
    is_report = keys & {"precursorid", "strippedsequence"} and "product_mz" not in find_roles(
        header
    )
    is_report = is_report or {"RT.Start", "RT.Stop"} & {*header}
    if is_in_minutes or (is_report and column.heading in _OF_DIA_NN):
        return column._replace(unit="min")
    return column._replace(unit="s") if column.key in ("rtlower", "rtupper") else column


def with_time_units(table: Table, roles: Roles, unit: str | None, is_shared: bool) -> Roles:
    """Give each time the unit that the list's layout implies.

    `unit` is the command's, and `is_shared` tells whether it may be meant for another list.
    """
    stated = {role: roles[role] for part in PARTS if (role := "rt" + part) in roles}
    timed = {
        role: [with_implied_unit(each, table.header) for each in stated[role]] for role in stated
    }
    pairs = [pair for role in stated for pair in zip(stated[role], timed[role], strict=True)]
    for before, after in pairs:
        # Where another column takes the command's unit, a heading may state its own.
        is_taken = before.unit and (is_shared or not all(column.unit for _, column in pairs))
        if (
            unit
            and SECONDS_IN.get(after.unit, SECONDS_IN[unit]) != SECONDS_IN[unit]
            and not is_taken
        ):
            raise QueryError(
                f"{table.name} has {after.heading!r} in "
                f"{'minutes' if SECONDS_IN[after.unit] > 1 else 'seconds'}, but the unit was given "
                f"as {unit}. Put the unit into the heading, as in 'rt_lower (min)', and leave out "
                "--rt-unit."
            )
    return roles | timed


def half_widths(cells: Cells, mz: Floats, options: XicOptions) -> Floats:
    """Return half of each row's m/z window, or NaN where each run is to choose it."""
    widths = []
    for role in ("ppm", "da", "mz_tolerance"):
        if role in cells:
            widths.append(_half_widths_in(cells, role, mz))
    default = np.broadcast_to(options.da or mz * (options.ppm or np.nan) / 1e6, len(mz))
    if not widths:
        return default
    cells.refuse(np.isfinite(widths).sum(axis=0) > 1, "the m/z window is given twice. Keep one.")
    own = np.fmax.reduce(widths)
    return np.where(np.isnan(own), default, own)


def _half_widths_in(cells: Cells, role: str, mz: Floats) -> Floats:
    """Read one column of m/z tolerances, whose unit is that of each cell or else of the heading."""
    units, usual = ["ppm", *_DA_IN_UNIT], cells.roles[role][0].unit or role
    sizes, places = cells.with_units(role, units)
    places[places < 0] = units.index(usual) if usual in units else -1
    cells.refuse((sizes <= 0) | np.isinf(sizes), f"{role} is not above 0. Correct it.")
    if ((places < 0) & ~np.isnan(sizes)).any():
        raise QueryError(
            f"{cells.table.name} has the column {cells.heading(role)!r} without a clear "
            "unit. Call it ppm or da, or rt_tolerance (min) if it is a time."
        )
    in_da = sizes * np.array([np.nan, *_DA_IN_UNIT.values()])[places]
    return np.where(places == 0, mz * sizes / 1e6, in_da)


def time_windows(cells: Cells, options: XicOptions) -> tuple[Floats, Floats]:
    """Return each row's bounds in seconds, and its expected time."""
    centre, *others = (cells.seconds("rt" + part, options.rt_unit) for part in PARTS)
    cells.refuse(
        (centre < 0) | np.isinf(centre),
        "the time is below 0 or infinite, so it is on another scale, such as iRT. Give the times "
        "of these runs, or remove the column.",
    )
    # Skyline writes its usual window also for rows without a time.
    if "rt_window" in cells and cells.roles["rt_window"][0].key.startswith("explicit"):
        others[3] = np.where(np.isnan(centre), np.nan, others[3])
    # A range that the command gives takes the place of the usual tolerance. The time still helps
    # to choose the peak, whereas a mobility without its window would be lost.
    usual = DEFAULT_RT_TOLERANCE if options.rt is None else np.nan
    return _bounds(cells, "rt", centre, others, usual, options.rt), centre


def mobility_windows(cells: Cells, options: XicOptions) -> Floats:
    """Return each row's bounds in mobility."""
    centre, *others = (cells.numbers("mobility" + part) for part in PARTS[:3])
    # Programs write 0 or -1 where there is no mobility.
    centre[centre <= 0] = np.nan
    others += [cells.amounts("mobility" + part, centre) for part in PARTS[3:]]
    usual = centre * DEFAULT_MOBILITY_TOLERANCE
    return _bounds(cells, "mobility", centre, others, usual, options.mobility)


def _bounds(
    cells: Cells,
    axis: str,
    centre: Floats,
    others: list[Floats],
    usual: float | Floats,
    default: Range | None,
) -> Floats:
    lower, upper, tolerance, width = others
    cells.refuse(tolerance + width >= 0, f"the {axis} has a tolerance and a window. Keep one.")
    half = np.fmax(tolerance, width / 2)
    cells.refuse(half <= 0, f"the {axis} tolerance is not above 0. Correct it.")
    has_bounds = ~np.isnan(np.fmax(lower, upper))
    cells.refuse(
        (half > 0) & np.isnan(centre), f"the {axis} is missing beside its tolerance. Add it."
    )
    cells.refuse(
        ((centre < lower) | (centre > upper)) & ~(lower > upper),
        f"the {axis} lies outside its own bounds. Check their units.",
    )
    cells.refuse((half > 0) & has_bounds, f"the {axis} range is given twice. Keep one.")
    half = np.where(np.isnan(half) & ~has_bounds, usual, half)
    sides = [np.fmax(lower, centre - half), np.fmin(upper, centre + half)]
    ends = arguments.closed(default)
    lower, upper = (
        np.where(np.isnan(side), end, side) for side, end in zip(sides, ends, strict=True)
    )
    cells.refuse(lower > upper, f"the lower {axis} bound is above the upper. Swap them.")
    return np.column_stack([lower, upper])


def mobility_unit(cells: Cells) -> str | None:
    """Return the unit that a list states for its mobilities, if it states one."""
    columns = [column for part in PARTS for column in cells.roles.get("mobility" + part, ())]
    stated = [*map(heading_key, cells.words("mobility_unit").unique().to_pylist())]
    units = {_mobility_unit(column.key) for column in columns}
    for word in filter(None, stated + [column.unit for column in columns]):
        if not (unit := _mobility_unit(word)) and word != "%":
            raise QueryError(
                f"{cells.table.name} gives mobilities in the unit {word!r}. Use 1/K0 or ms."
            )
        units.add(unit)
    if len(known := {unit for unit in units if unit}) > 1:
        raise QueryError(
            f"{cells.table.name} has mobilities in several units. Make a list for each."
        )
    return min(known, default=None)


def _mobility_unit(key: str) -> str | None:
    if "k0" in key or "vscm" in key or "vseccm" in key:
        return schema.INVERSE_K0_UNIT
    return schema.DRIFT_TIME_UNIT if "drift" in key or key in _OF_DRIFT_TIMES else None
