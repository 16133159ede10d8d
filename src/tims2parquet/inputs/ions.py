"""Which ion each row of a target list stands for."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.arrays import arrow
from tims2parquet.core.formulas import formula_mass
from tims2parquet.inputs import fragments, precursors
from tims2parquet.inputs.adducts import read_adduct, sign_of
from tims2parquet.inputs.columns import Cells
from tims2parquet.inputs.labels import is_heavy, sounds_heavy
from tims2parquet.inputs.messages import quoted
from tims2parquet.inputs.precursors import Description
from tims2parquet.inputs.values import Flags, Floats, charge_of, matches
from tims2parquet.inputs.xic_options import POLARITIES

_OF_FRAGMENTS = ("fragment", "fragment_type", "fragment_number", "product_formula", "loss")
#: What the cells of a role mean, for comparing two columns of that role.
_COMPARED: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(["charge", "product_charge"], lambda word: abs(charge_of(word))),
    **dict.fromkeys(["adduct", "product_adduct"], read_adduct),
    **dict.fromkeys(["formula", "product_formula"], formula_mass),
    "label": is_heavy,
}


class Ions(NamedTuple):
    mz: Floats
    #: NaN unless the ion is a fragment.
    precursor: Floats
    #: 1, -1, or 0 for both.
    polarity: NDArray[np.int8]
    #: Which rows have an m/z that was computed, and not stated.
    is_computed: Flags


def read_ions(cells: Cells) -> Ions:
    """Take each row's m/z as it is stated, and compute what is missing."""
    plain, parent, product = (cells.sizes(role) for role in ("mz", "precursor_mz", "product_mz"))
    cells.refuse(plain + product > 0, "there is an mz and a product_mz. Keep one.")
    is_whole = (parent == parent.round()) & np.isnan(product)
    if is_whole.sum() == (parent > 0).sum() > 0 and cells.roles["precursor_mz"][0].may_hold_ids:
        cells.refuse(
            is_whole,
            "the precursors are whole numbers, which may be ids. Call their column precursor_mz, "
            "or else `note precursor`.",
        )
    # Beside a precursor, `mz` is its fragment.
    product = np.where(np.isnan(product) & (parent > 0), plain, product)
    plain = np.where(parent > 0, np.nan, plain)
    has_molecule = cells.has("formula") | cells.has("peptide")
    cells.refuse(
        np.isnan(np.fmax(plain, parent)) & ~has_molecule & (product > 0),
        "the precursor's m/z is missing. Fill it in, or call the column mz.",
    )
    cells.refuse(
        np.isnan(np.fmax(plain, parent)) & ~has_molecule,
        "the m/z is missing. Fill it in, or remove the row.",
    )
    may_be_fragment = np.logical_or.reduce([cells.has(role) for role in _OF_FRAGMENTS])
    may_be_fragment |= cells.has("product_charge") | cells.has("product_adduct")
    is_labelled = (cells.mapped("label", is_heavy) + cells.mapped("label_hint", sounds_heavy)) > 0
    needs_thought = np.isnan(np.fmax(plain, parent)) | (is_labelled & has_molecule)
    needs_thought |= np.isnan(product) & may_be_fragment

    stated = np.column_stack([plain, parent, product])
    ions = np.column_stack([np.fmax(plain, parent), product, np.zeros(len(cells))])
    if needs_thought.any():
        texts = [arrow(values).cast("string").fill_null("nan") for values in stated.T]
        texts += map(cells.words, Description._fields)
        results, codes = cells.meanings(texts, _described_ion, needs_thought)
        ions[needs_thought] = np.array(results)[codes[needs_thought]]
    parent, product, signs = ions[:, 0], ions[:, 1], ions[:, 2]
    cells.refuse((parent <= 0) | (product <= 0), "the m/z is not above 0. Correct the row.")
    is_survey = np.isnan(product) | matches(cells.text("fragment"), fragments.PRECURSOR_AS_FRAGMENT)
    mz = np.where(np.isnan(product), parent, product)
    is_computed = ~(stated == mz[:, None]).any(axis=1) | ~(stated == parent[:, None]).any(axis=1)
    for role, meaning in _COMPARED.items():
        _require_agreement(cells, role, meaning, is_computed)
    return Ions(mz, np.where(is_survey, np.nan, parent), _polarities(cells, signs), is_computed)


def _require_agreement(
    cells: Cells, role: str, meaning: Callable[[str], object], rows: Flags
) -> None:
    """Refuse a row in which two columns of one role say different things."""

    def compare(*words: str) -> None:
        with suppress(ValueError):
            if len({*words} - {""}) < 2 or len({meaning(word) for word in words if word}) < 2:
                return
        headings = " and ".join(column.heading for column in cells.roles[role])
        raise ValueError(f"{headings} do not agree. Correct one, or remove a column")

    if len(columns := cells.roles.get(role, ())) > 1:
        cells.meanings([cells.words_at(column.place) for column in columns], compare, rows)


def _described_ion(*cells: str) -> tuple[float, float, int]:
    """Return the m/z of a row's precursor, that of its fragment or NaN, and its sign or 0."""
    plain, parent, product = map(float, cells[:3])
    row = Description(*cells[3:])
    if not product > 0:
        row = fragments.without_repeated_precursor(row)
    if plain > 0:
        return _beside_plain_mz(row, plain)
    sign, stated = 0, parent if parent > 0 else None
    if stated is None:
        precursor = precursors.precursor_of(row)
        parent, sign = precursor.mz, np.sign(precursor.adduct.charge)
    else:
        _require_heavier(row, stated)
    if product > 0:
        return parent, product, sign
    if fragments.names_fragment(row):
        return parent, fragments.fragment_mz(row, stated), sign
    _require_no_product(row)
    return parent + fragments.isotope_shift(row, stated), np.nan, sign


def _beside_plain_mz(row: Description, mz: float) -> tuple[float, float, int]:
    """Find out whether `mz` is the precursor or the fragment, where a row describes both."""
    is_computable = row.peptide or row.product_formula or fragments.has_loss(row)
    if not (fragments.names_fragment(row) and is_computable):
        _require_heavier(row, mz)
        if row.formula + row.peptide and fragments.isotope_shift(row, mz):
            raise ValueError(
                "the row names an isotope peak, but has the molecule's m/z. Correct one"
            )
        return mz, np.nan, 0
    with suppress(ValueError):
        precursor = precursors.precursor_of(row)
        charge = precursor.adduct.charge
        if precursors.is_same_ion(mz, precursor.mz, charge):
            return mz, fragments.fragment_mz(row, mz), np.sign(charge)
        if precursors.is_same_ion(mz, fragments.fragment_mz(row, None), 1):
            return precursor.mz, mz, np.sign(charge)
    raise ValueError(
        "the row names a fragment, and it is not clear whose m/z is given. Call the column "
        "precursor_mz or product_mz"
    )


def _require_heavier(row: Description, mz: float) -> None:
    """Refuse a row of a heavy label whose stated m/z is that of the molecule without a label."""
    if not precursors.states_heavy_label(row):
        return
    try:
        precursors.precursor_of(row)
    except ValueError:
        is_light = False
        with suppress(ValueError):
            light = precursors.precursor_of(row._replace(label="", label_hint=""))
            is_light = precursors.is_same_ion(mz, light.mz, light.adduct.charge)
        if is_light:
            raise ValueError(
                "the row is of a heavy label, but has the m/z of the light form. Give its own m/z"
            ) from None


def _require_no_product(row: Description) -> None:
    """Refuse a product that has a charge or an adduct of its own, and nothing else."""
    has_own_charge = abs(charge_of(row.product_charge)) not in (0, abs(charge_of(row.charge)))
    has_own_adduct = row.product_adduct not in ("", row.adduct) and (
        not row.adduct or read_adduct(row.product_adduct) != read_adduct(row.adduct)
    )
    if (has_own_charge or has_own_adduct) and not row.fragment + row.fragment_type:
        raise ValueError("the product has a charge or an adduct, but no m/z. Add a product_mz")


def _polarities(cells: Cells, computed: Floats) -> NDArray[np.int8]:
    # Where the m/z is given, the adduct only has to tell its sign.
    signs = np.where(computed == 0, cells.mapped("adduct", sign_of), computed)
    is_negative = cells.mapped("charge", charge_of) < 0
    stated = cells.mapped("polarity", _polarity)
    cells.refuse(
        (is_negative & (signs > 0)) | (stated * np.where(is_negative, -1, signs) < 0),
        "the polarity contradicts the adduct or the charge. Correct one.",
    )
    return np.select([stated != 0, is_negative], [stated, -1], signs).astype(np.int8)


def _polarity(word: str) -> float:
    if word and word.casefold() not in POLARITIES:
        raise ValueError(
            f"the polarity {quoted(word)} is neither + nor -. Correct it, or leave it empty"
        )
    return {"+": 1, "-": -1, None: 0}[POLARITIES.get(word.casefold())]
