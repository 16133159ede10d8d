"""A user's own table of matches, and the rows of the `psms` view that were saved."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tims2parquet.core.arrays import arrow, scalar
from tims2parquet.inputs.columns import Cells
from tims2parquet.inputs.confidence import DECOY_ROLES
from tims2parquet.inputs.headings import Roles, find_named, find_roles, heading_key
from tims2parquet.inputs.other_columns import (
    refuse_column,
    refuse_unknown_verdicts,
    unused_places,
    with_adduct_column,
    with_label_columns,
)
from tims2parquet.inputs.search_results.diann import in_folders
from tims2parquet.inputs.search_results.layout import Layout
from tims2parquet.inputs.values import is_filled, matches
from tims2parquet.inputs.windows import with_implied_unit

_SHARED = ["run", "spectrum", "peptide", "modifications", "sites", "charge", "adduct", "label"]
_SHARED += ["label_hint", "protein", "rank", "rt", "mobility", "q_value", "global_q_value"]
_SHARED += DECOY_ROLES
_ADJUSTED_P = r"adj(usted)?p(val(ue)?)?|p(val(ue)?)?adj(ust(ed)?)?"


def _vocabulary_roles(header: Sequence[str]) -> Roles:
    # In a list, an FDR may be that of any statistical test.
    found = find_named(header, {"q_value": "FDR"}) | find_roles(header)
    roles = {role: found[role] for role in _SHARED if role in found}
    if "rt" in roles:
        roles["rt"] = [with_implied_unit(column, header) for column in roles["rt"]]
    if measured := found.get("precursor_mz") or found.get("mz"):
        roles["observed_mz"] = measured
    return roles


def _refuse_what_is_not_followed(cells: Cells) -> dict[str, pa.Array]:
    """Refuse the columns that could name other ions or false rows. No role is derived."""
    refuse_unknown_verdicts(cells, np.ones(len(cells), np.bool_))
    # In a list such a column is of a statistical test, but beside a spectrum it judges the match.
    for place in () if "q_value" in cells else unused_places(cells):
        if re.fullmatch(_ADJUSTED_P, heading_key(cells.table.header[place])):
            refuse_column(cells, place)
    if (labelled := with_label_columns(cells)) is not cells:
        is_computed = ~cells.has("calculated_mz") & ~cells.has("calculated_mass")
        refuse_column(cells, labelled.roles["label_hint"][0].place, is_computed)
    cells.refuse(
        ~matches(with_adduct_column(cells).words("adduct"), r"^$|^\[?M ?[+-] ?\d*H\]?\d*[+-]*\d*$"),
        "a match can carry only protons. Write other adducts into the peptide, like "
        "PEPTIDE[Cation:Na]K.",
    )
    return {}


PLAIN = Layout(
    "a plain table",
    {
        "observed_mass": "precursor_neutral_mass",
        "calculated_mz": "calculated_mz",
        "calculated_mass": "calc_neutral_pep_mass",
        "is_confident": "is_confident",
        "probability": "interprophet_probability|peptideprophet_probability",
        "expectation": "expect",
    },
    ("spectrum|rt", "peptide"),
    derived=_refuse_what_is_not_followed,
    shared_roles=_vocabulary_roles,
)


def _earlier_pointers(cells: Cells) -> dict[str, pa.Array]:
    """Give a row that had no run the engine's own pointers, which the view keeps beside ours."""
    has_run = arrow(is_filled(cells.text("run")) if "run" in cells else [True] * len(cells))
    own_id = cells.words("native_id" if "native_id" in cells else "spectrum")
    parts = {
        "run": pc.if_else(has_run, cells.text("run"), in_folders(cells.text("engine_run"), cells)),
        "spectrum": pc.if_else(has_run, own_id, cells.text("engine_spectrum")),
    }
    if "native_id" in cells or "spectrum" in cells:
        # A row that fitted no spectrum of its run is not tried again with less to go by.
        is_unlinked = pc.and_(has_run, pc.equal(own_id, scalar("")))
        parts["linked_by"] = pc.if_else(is_unlinked, scalar("none"), cells.words("linked_by"))
    return parts


#: The view's own columns, in their order.
VIEW_COLUMNS = ["run", "spectrum", "native_id", "peptide", "charge", "q_value", "is_decoy"]
VIEW_COLUMNS += ["protein", "rt", "mobility", "precursor_mz", "calculated_mz", "mz_error_ppm"]
VIEW_COLUMNS += ["linked_by", "global_q_value", "is_confident"]

SAVED = Layout(
    "the psms view",
    {name: name for name in VIEW_COLUMNS}
    | {
        "decoy": "is_decoy",
        "observed_mz": "precursor_mz",
        "engine_run": "engine_run|filename|Raw file|raw.name|File.Name",
        "path": "File.Name",
        "engine_spectrum": "engine_spectrum|engine_native_id|scannr|spectrum_id",
        # Files of release 0.2.0 lack `is_confident`, but have the engine's columns for it.
        "rank": "rank|num",
        "global_q_value": "global_q_value|peptide_q|MS-GF:PepQValue",
        "library_q_value": "Lib.Q.Value",
        "own_column": "linked_by|mz_error_ppm|engine_rt|engine_peptide",
    },
    ("own_column", "peptide", "charge", "run|native_id", "native_id|spectrum|rt"),
    "s",
    _earlier_pointers,
)
