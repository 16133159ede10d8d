"""A target list, from files, dataframes or some m/z."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core import arguments
from tims2parquet.core.arrays import arrow, joined, numbers, scalar
from tims2parquet.errors import QueryError
from tims2parquet.inputs import windows
from tims2parquet.inputs.columns import Cells
from tims2parquet.inputs.confidence import MOST_Q_VALUE, decoys_in, is_confident
from tims2parquet.inputs.files import Table, open_table
from tims2parquet.inputs.fragments import FRAGMENT_NAME_ROLES, fragment_name
from tims2parquet.inputs.headings import Roles, find_roles, heading_key, role_of
from tims2parquet.inputs.ions import read_ions
from tims2parquet.inputs.messages import warn
from tims2parquet.inputs.other_columns import (
    Knowledge,
    refuse_column,
    refuse_unknown_filters,
    refuse_unknown_verdicts,
    with_adduct_column,
    with_label_columns,
)
from tims2parquet.inputs.values import TOTALS, Flags, Floats, is_filled, matches
from tims2parquet.inputs.xic_options import XicOptions

MOST_ROWS = 10_000_000
NEEDED = "an `mz` column (or `precursor_mz`, `formula` or `peptide`)"

#: The result shows what these columns mean, so they are not carried into it.
PLACING_ROLES = {"mz", "precursor_mz", "product_mz", "ppm", "da", "mz_tolerance", "polarity"}
PLACING_ROLES |= {axis + part for axis in ("rt", "mobility") for part in windows.PARTS}
PLACING_ROLES |= {"ms_level", "mobility_unit"}
#: A report may have a measured time beside the one that is meant, under one of these headings.
_MAY_REPEAT = ("explicit", "average", "best", "normalized", "trrecalibrated", "minstart", "maxend")
_OF_SAMPLES = re.compile(r"(sample|replicate|injection|(raw|data)?file)(name|id)?")
_LEVELS = {
    f"{prefix}{k}{end}": float(k)
    for k in (1, 2)
    for prefix in ("", "ms")
    for end in ("", ".0", ",0")
}
_LEVELS |= {"": np.nan, "ms": 1, "ms/ms": 2, "msms": 2}


class Targets(NamedTuple):
    """An element, or a row of two bounds, for each target.

    Open bounds are infinite, and other values that a target lacks are NaN.
    """

    names: pa.Array
    mz: Floats
    half_width: Floats
    precursor: Floats
    ms_level: NDArray[np.int64]
    #: 1, -1, 0 for both, or 2 for neither.
    polarity: NDArray[np.int8]
    rt: Floats
    expected_rt: Floats
    mobility: Floats
    #: Whether a search found the mobility. It then holds only in runs that measure 1/K0.
    has_found_mobility: Flags
    energy: Floats
    #: The compound that the list names, or "".
    compounds: pa.Array
    #: The transitions of one precursor have the same number here, and share their peak's bounds.
    family: NDArray[np.int64]
    #: The units that the lists state for their mobilities.
    mobility_units: frozenset[str]
    #: The lists' other columns, which the result carries along.
    carried: dict[str, pa.Array]

    @property
    def only_polarity(self) -> str | None:
        """The polarity, + or -, if all targets have the same one."""
        return {(1,): "+", (-1,): "-"}.get(tuple(np.unique(self.polarity).tolist()))


def names_ions(heading: str) -> bool:
    return role_of(heading) in ("mz", "precursor_mz", "product_mz", "formula", "peptide")


def listed_mz(values: Any) -> pa.Table:
    """Make a target list of one m/z or several."""
    given = list(values) if arguments.is_collection(values) else [values]
    if not given:
        raise arguments.refusal("mz", values, "Give at least one m/z")
    return pa.table({"mz": arrow([arguments.size("mz", value) for value in given])})


def read_targets(source: Any, options: XicOptions, is_one_of_several: bool = False) -> Targets:
    """Read one list. `options` stand in for the cells that it leaves empty."""
    table = open_table(source, names_ions, NEEDED)
    roles = windows.with_time_units(table, _roles(table), options.rt_unit, is_one_of_several)
    cells = Cells(table, table.whole(MOST_ROWS), roles)
    cells = _without_false_rows(_without_running_numbers(cells))
    cells = with_adduct_column(with_label_columns(cells))
    mz, precursor, polarity, is_computed = read_ions(cells)
    rt, expected = windows.time_windows(cells, options)
    mobility = windows.mobility_windows(cells, options)
    has_time, has_mobility = (
        np.logical_or.reduce([cells.has(axis + part) for part in windows.PARTS[:3]])
        for axis in ("rt", "mobility")
    )
    known = Knowledge(
        is_computed, ~np.isnan(precursor) | (options.level == 2), has_time, has_mobility
    )
    refuse_unknown_filters(cells, known)
    # A library or a report names the file that it was made from under other headings.
    for column in (each for each in roles.get("run", ()) if each.key.startswith("run")):
        refuse_column(cells, column.place)
    if options.precursor is not None:
        cells.refuse(~np.isnan(precursor), "this row has its own precursor. Leave out --precursor.")
        precursor = np.full(len(mz), options.precursor)
    if options.polarity:
        sign = 1 if options.polarity == "+" else -1
        # A target of the other polarity matches no frame, and is reported as not measured.
        polarity = np.where(polarity == -sign, 2, sign).astype(np.int8)
    names, compounds, naming_place = _names(cells, mz, precursor)
    targets = Targets(
        names=names,
        mz=mz,
        half_width=windows.half_widths(cells, mz, options),
        precursor=precursor,
        ms_level=_levels(cells, precursor, options),
        polarity=polarity,
        rt=rt,
        expected_rt=expected,
        mobility=mobility,
        has_found_mobility=np.zeros(len(mz), np.bool_),
        energy=np.abs(cells.numbers("collision_energy")),
        compounds=compounds,
        family=np.arange(len(mz)),
        mobility_units=frozenset(filter(None, [windows.mobility_unit(cells)])),
        carried=_carried(cells, naming_place),
    )
    _refuse_windows_of_runs(cells, targets)
    return _with_families(targets)


def found_targets(precursors: pa.Table, options: XicOptions) -> Targets:
    """Read the precursors that a search found, whose times and mobilities have their units."""
    targets = read_targets(precursors, replace(options, rt_unit=None))
    is_found = numbers(precursors["1/K0"].is_valid(), np.bool_)
    return targets._replace(has_found_mobility=is_found)


def joined_lists(lists: Sequence[Targets]) -> Targets:
    """Make one list of several, as if their rows stood in one file."""
    if len(lists) == 1:
        return lists[0]
    fields: dict[str, Any] = {}
    for name, parts in zip(Targets._fields, zip(*lists, strict=True), strict=True):
        if isinstance(parts[0], np.ndarray):
            fields[name] = np.concatenate(parts)
        elif isinstance(parts[0], pa.Array):
            fields[name] = pa.concat_arrays(parts)
    units = frozenset[str]().union(*(each.mobility_units for each in lists))
    return _with_families(Targets(**fields, mobility_units=units, carried=_joined_columns(lists)))


def _joined_columns(lists: Sequence[Targets]) -> dict[str, pa.Array]:
    headings: dict[str, str] = {}
    tables = []
    for each in lists:
        own = {headings.setdefault(name.lower(), name): c for name, c in each.carried.items()}
        tables.append(own)
    columns = {}
    for heading in headings.values():
        parts = [
            pa.table({"cells": own.get(heading, pa.nulls(len(each.mz)))})
            for own, each in zip(tables, lists, strict=True)
        ]
        try:
            columns[heading] = joined(pa.concat_tables(parts, promote_options="permissive")[0])
        except (pa.ArrowTypeError, pa.ArrowInvalid):
            columns[heading] = pa.concat_arrays([joined(p[0]).cast(pa.string()) for p in parts])
    return columns


def _roles(table: Table) -> Roles:
    if {"run", "apex_rt", "total_area"} <= {*table.header}:
        raise QueryError(
            f"{table.name} is a table of areas, which does not have the windows that they came "
            "from. Give the list that it was made with, or keep only the columns of a list."
        )
    roles = find_roles(table.header)
    for role, columns in roles.items():
        rivals = [column for column in columns if not column.key.startswith(_MAY_REPEAT)]
        is_repeated = len({column.key for column in columns}) < len(columns)
        if (role in PLACING_ROLES and len(rivals) > 1) or (is_repeated and role != "protein"):
            both = " and ".join(column.heading for column in columns)
            raise QueryError(f"{table.name} gives {role} twice, as {both}. Keep one.")
    return roles


def _without_running_numbers(cells: Cells) -> Cells:
    """Take the role of a peptide from a column such as `sequence` that has only numbers."""
    columns = [
        column
        for column in cells.roles.get("peptide", ())
        if matches(cells.words_at(column.place), "[A-Za-z]").any()
    ]
    roles = {role: own for role, own in (cells.roles | {"peptide": columns}).items() if own}
    return Cells(cells.table, cells.batch, roles)


def _without_false_rows(cells: Cells) -> Cells:
    """Leave out decoys, and the peptides that a search did not identify with confidence."""
    is_false = decoys_in(cells, is_list=True)
    is_false |= cells.has("is_confident") & ~cells.flags("is_confident")
    # Beside an m/z of the user's own, a q-value may be that of any statistical test.
    is_match = cells.has("peptide") & ~cells.has("mz") & ~cells.has("product_mz")
    refuse_unknown_verdicts(cells, is_match)
    if is_match.any():
        q_value, is_best = np.nan_to_num(cells.numbers("q_value")), np.ones(len(cells), np.bool_)
        passes = is_confident(is_false, is_best, q_value, cells.numbers("global_q_value"))
        is_false |= is_match & ~passes
    if not is_false.any():
        return cells
    what = f"decoys, or not confident at a q-value of {MOST_Q_VALUE}"
    if is_false.all():
        raise QueryError(f"{cells.table.name} has only rows that are {what}. Check the list.")
    warn(f"{cells.table.name}: {is_false.sum():,} rows give no target, since they are {what}.")
    return Cells(cells.table, cells.batch.filter(arrow(~is_false)), cells.roles)


def _levels(cells: Cells, precursor: Floats, options: XicOptions) -> NDArray[np.int64]:
    level = cells.mapped("ms_level", lambda word: _LEVELS.get(word.lower(), 0))
    cells.refuse(
        (level == 2) & np.isnan(precursor) & cells.has("precursor_mz"),
        "a precursor at MS level 2 needs a fragment. Add a column product_mz.",
    )
    usual = options.ms_level or np.where(np.isnan(precursor), 1, 2)
    level = np.where(np.isnan(level), usual, level)
    cells.refuse(~np.isin(level, (1, 2)), "the MS level is neither 1 nor 2. Correct it.")
    cells.refuse(
        (level == 1) & ~np.isnan(precursor),
        "a precursor with a product is a transition, at MS level 2. Leave out the MS level, or "
        "the product.",
    )
    return level.astype(np.int64)


def _names(cells: Cells, mz: Floats, precursor: Floats) -> tuple[pa.Array, pa.Array, int | None]:
    """Return each target's name and compound, and the column that only repeats the names."""

    def either(first: pa.Array, second: pa.Array) -> pa.Array:
        return pc.if_else(arrow(is_filled(first)), first, second)

    compounds = either(
        cells.text("compound"), either(cells.words("peptide"), cells.words("formula"))
    )
    parts = [cells.words(role) for role in FRAGMENT_NAME_ROLES]
    spellings, codes = cells.meanings(parts, fragment_name)
    fragments = arrow(spellings, pa.string()).take(arrow(codes))
    both = pc.utf8_rtrim(pc.binary_join_element_wise(compounds, fragments, scalar(" ")), " ")
    names = either(cells.text("name"), pc.if_else(arrow(is_filled(compounds)), both, compounds))
    if not is_filled(names).all():
        spelled = [
            f"{value:.10g}" if np.isnan(parent) else f"{parent:.10g} > {value:.10g}"
            for value, parent in zip(mz.tolist(), precursor.tolist(), strict=True)
        ]
        names = either(names, arrow(spelled))
    cells.refuse(
        matches(names, TOTALS),
        "this looks like a row of totals. Remove it, or give the target another name.",
    )
    naming = cells.roles.get("name") or (
        None if "fragment" in cells else cells.roles.get("compound")
    )
    return names, compounds, naming[0].place if naming else None


def _refuse_windows_of_runs(cells: Cells, targets: Targets) -> None:
    """Refuse a list that gives one target another window for each sample."""
    for place, heading in enumerate(cells.table.header):
        if _OF_SAMPLES.fullmatch(heading_key(heading)):
            ion = _groups([_codes(targets.names), targets.mz, targets.precursor])
            firsts = np.unique(ion, return_index=True)[1][ion]
            sample = _codes(cells.text_at(place))
            window = _groups([targets.expected_rt, *targets.rt.T, *targets.mobility.T])
            cells.refuse(
                (sample != sample[firsts]) & (window != window[firsts]),
                f"this target has another window for each {heading!r}, but each row is extracted "
                "from every run. Keep one row for each target, or give a list for each --run.",
            )


def _carried(cells: Cells, naming_place: int | None) -> dict[str, pa.Array]:
    placing = {cells.roles[role][0].place for role in PLACING_ROLES & cells.roles.keys()}
    carried: dict[str, pa.Array] = {}
    for place, heading in enumerate(cells.table.header):
        if place not in {*placing, naming_place} and (
            heading or is_filled(cells.text_at(place)).any()
        ):
            name = heading or f"column{place + 1}"
            while name.lower() in map(str.lower, carried):
                name += "_2"
            carried[name] = cells.typed_at(place)[0]
    return carried


def _with_families(targets: Targets) -> Targets:
    """Number the rows that belong together. A row's family depends on no other precursor's rows."""
    alone = np.where(np.isnan(targets.precursor), np.arange(len(targets.mz)), -1)
    place: list[NDArray[Any]] = [targets.precursor, targets.expected_rt]
    family = _groups([alone, _codes(targets.compounds), *place, *targets.rt.T, *targets.mobility.T])
    # Without compounds, a name that several products share is that of a compound.
    named = _groups([family, _codes(targets.names)])
    is_shared = np.bincount(named, np.isin(np.arange(len(named)), _firsts(named, targets.mz))) > 1
    is_compound = is_shared[named] & ~is_filled(targets.compounds)
    return targets._replace(family=_groups([family, np.where(is_compound, named, -1)]))


def _codes(texts: pa.Array) -> NDArray[np.int64]:
    return numbers(pc.dictionary_encode(texts).indices, np.int64)


def _firsts(groups: NDArray[np.int64], values: Floats) -> NDArray[np.int64]:
    """Return one row for each distinct value within each group."""
    return np.unique(_groups([groups, values]), return_index=True)[1]


def _groups(keys: list[NDArray[Any]]) -> NDArray[np.int64]:
    keys = [np.nan_to_num(key, nan=-1) for key in keys]
    order = np.lexsort(keys[::-1])
    is_new = np.logical_or.reduce([key[order[1:]] != key[order[:-1]] for key in keys])
    groups = np.zeros(len(order), np.int64)
    groups[order[1:]] = np.cumsum(is_new)
    return groups
