"""Opening a search result, and recognising the program that wrote it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tims2parquet.core.schema import SPECTRA
from tims2parquet.errors import QueryError
from tims2parquet.inputs.columns import Cells
from tims2parquet.inputs.files import Table, open_table
from tims2parquet.inputs.headings import Roles, find_roles, heading_key, role_of
from tims2parquet.inputs.other_columns import (
    Knowledge,
    is_surely_a_filter,
    refuse_unknown_filters,
)
from tims2parquet.inputs.search_results import markup
from tims2parquet.inputs.search_results.alphadia import ALPHADIA
from tims2parquet.inputs.search_results.comet import COMET
from tims2parquet.inputs.search_results.diann import DIA_NN
from tims2parquet.inputs.search_results.fragpipe import FRAGPIPE
from tims2parquet.inputs.search_results.layout import Layout
from tims2parquet.inputs.search_results.maxquant import MAXQUANT
from tims2parquet.inputs.search_results.percolator import PERCOLATOR
from tims2parquet.inputs.search_results.plain import PLAIN, SAVED
from tims2parquet.inputs.search_results.sage import SAGE
from tims2parquet.inputs.targets import NEEDED as NEEDED_IN_LISTS
from tims2parquet.inputs.targets import names_ions

#: Saved rows have an engine's columns too, so their layout is tried first.
_LAYOUTS = (SAVED, SAGE, FRAGPIPE, MAXQUANT, DIA_NN, ALPHADIA, COMET, PERCOLATOR, PLAIN)
_PEPTIDE_KEYS = {
    heading_key(name) for each in _LAYOUTS for name in each.headings.get("peptide", "").split("|")
} - {""}
_NEEDED = (
    "the columns of Sage, FragPipe, MaxQuant, DIA-NN, AlphaDIA, Comet, Percolator or mokapot, or "
    "with `peptide`, `charge` and `native_id` or `rt`"
)
#: These roles ask for something that the one target of a precursor cannot follow.
_LIST_ROLES = {"product_mz", "ppm", "da", "mz_tolerance", "polarity", "ms_level", "fragment"}
_LIST_ROLES |= {
    "fragment_type",
    "product_formula",
    "loss",
    "adduct",
    "formula",
    "label",
    "modifications",
}
_WINDOW_WORDS = ("tol", "window", "width", "range", "lower", "upper", "min", "max")


def open_results(source: Any) -> tuple[Table, Layout]:
    """Open a table of matches, and find its layout."""
    if table := markup.open_markup(source):
        return table, markup.MARKUP
    table = open_table(source, _names_peptides, _NEEDED)
    if not (layout := _layout_of(table.header)):
        raise QueryError(f"{table.name} has no header row with {_NEEDED}. Add what is missing.")
    return table, layout


def open_list_or_results(source: Any) -> tuple[Table, Layout | None]:
    """Open what was given as targets. The layout is None for a list, whose rows are its targets."""
    if table := markup.open_markup(source):
        return table, markup.MARKUP
    table = open_table(source, lambda h: names_ions(h) or _names_peptides(h), NEEDED_IN_LISTS)
    layout, roles = _layout_of(table.header), find_roles(table.header)
    # A plain table is a result only if its rows are of spectra or of runs.
    is_of_runs = "spectrum" in roles or {"run", "q_value"} <= PLAIN.roles(table.header).keys()
    if layout is None or (layout is PLAIN and (not is_of_runs or {"mz", "product_mz"} & {*roles})):
        return table, None
    _refuse_columns_of_lists(table, layout, roles)
    return table, layout


def _refuse_columns_of_lists(table: Table, layout: Layout, roles: Roles) -> None:
    """Refuse what a user has added to a result, and what its targets would not follow."""
    own = layout.roles(table.header)
    used = {column.place for columns in own.values() for column in columns}
    role_at = {column.place: (role, column.key) for role in roles for column in roles[role]}
    # In rows of `psms` that were joined with `spectra`, those columns describe the spectrum.
    if layout is SAVED and {*SPECTRA.names} <= {*table.header}:
        used |= set(map(table.header.index, SPECTRA.names))
    for place, heading in enumerate(table.header):
        role, key = role_at.get(place, ("", ""))
        is_window = role.startswith(("rt_", "mobility_")) and role != "mobility_unit"
        # An engine's own bounds, such as RT.Start, are those of the peak that it found.
        is_window &= layout is PLAIN or any(word in key for word in _WINDOW_WORDS)
        is_applied = place in used or (layout is SAVED and role in ("label", "adduct"))
        # These layouts repeat what their peptides show in a column of modifications.
        is_applied |= role == "modifications" and layout in (SAVED, MAXQUANT, PERCOLATOR)
        if not is_applied and (is_window or role in _LIST_ROLES or is_surely_a_filter(heading)):
            raise QueryError(
                f"{table.name} is a search result, whose rows become one target for each "
                f"precursor, so its column {heading!r} cannot be applied. Remove that column, or "
                "make a list with a row for each target and without runs or spectra."
            )
    for batch in table.batches() if layout is PLAIN else ():
        cells, every = Cells(table, batch, roles | own), np.ones(len(batch), np.bool_)
        is_computed = ~cells.has("calculated_mz") & ~cells.has("calculated_mass")
        refuse_unknown_filters(cells, Knowledge(is_computed, ~every, every, every))


def _layout_of(header: Sequence[str]) -> Layout | None:
    return next((each for each in _LAYOUTS if each.fits(header)), None)


def _names_peptides(heading: str) -> bool:
    return heading_key(heading) in _PEPTIDE_KEYS or role_of(heading) == "peptide"
