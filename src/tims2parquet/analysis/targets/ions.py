"""Which ion each row of a target list stands for."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.analysis.sheets import matches
from tims2parquet.analysis.targets.columns import Columns, Floats
from tims2parquet.core import chemistry
from tims2parquet.core.arrays import numbers

POLARITIES = dict.fromkeys(["+", "pos", "positive", "p"], 1)
POLARITIES |= dict.fromkeys(["-", "\N{MINUS SIGN}", "neg", "negative", "n"], -1)


class Ions(NamedTuple):
    mz: Floats
    #: NaN unless the ion is a fragment.
    precursor: Floats
    #: 1, -1, or 0 for both.
    polarity: NDArray[np.int8]


def read_ions(columns: Columns) -> Ions:
    plain, parent, product = map(columns.sizes, ("mz", "precursor_mz", "product_mz"))
    columns.refuse(plain + product > 0, "there is an mz and a product_mz. Keep one.")
    is_product = ~np.isnan(product)
    charge = columns.mapped("charge", _charge)
    computed, signs = _computed(columns, charge, np.isnan(parent) & np.isnan(plain))
    parent = np.where(np.isnan(parent), computed, parent)
    # Beside a precursor, `mz` is its fragment. Skyline lists a precursor's isotopes as products.
    product = np.where(np.isnan(product), plain, product)
    is_isotope = matches(pc.utf8_lower(columns.text("fragment")), "^precursor( \\[m.*\\])?$")
    mz = np.where(np.isnan(product), parent, product)
    columns.refuse(np.isnan(mz), "the m/z is missing. Fill it in, or remove the row.")
    if "product_mz" in columns:
        columns.refuse(
            is_product & np.isnan(parent),
            "the precursor's m/z is missing. Fill it in, or call the column mz.",
        )
    stated = columns.mapped("polarity", _polarity)
    signs = np.where(charge < 0, -1, signs)
    columns.refuse(
        stated * signs < 0, "the polarity contradicts the adduct or the charge. Correct one."
    )
    return Ions(
        mz,
        np.where(np.isnan(product) | is_isotope, np.nan, parent),
        np.where(np.isnan(stated), signs, stated).astype(np.int8),
    )


def _polarity(word: str) -> float:
    if word.casefold() not in POLARITIES:
        raise ValueError("is neither + nor -. Correct it, or leave it empty for both")
    return POLARITIES[word.casefold()]


def _charge(word: str) -> float:
    found = re.fullmatch(r"([+-]?)(\d+)(?:[.,]0*)?([+-]?)", word)
    if not found:
        raise ValueError("is no whole number. Write it like 2 or -1")
    return int((found[1] or found[3]) + found[2]) or np.nan


def _computed(
    columns: Columns, charge: Floats, lacks_mz: NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    """The m/z of the rows that state none, and each row's sign as its adduct or peptide tells
    it."""

    def has(name: str) -> NDArray[np.bool_]:
        return numbers(pc.utf8_length(columns.words(name)), np.bool_)

    mz = np.full(len(charge), np.nan)
    signs = np.zeros(len(charge))
    if "adduct" in columns:
        # Where the m/z is given, the adduct only has to tell its sign.
        ends = [matches(columns.words("adduct"), end) for end in (r"\+$", "[-\N{MINUS SIGN}]$")]
        signs = np.select(ends, [1.0, -1.0], 0.0)
    if (rows := lacks_mz & has("formula")).any():
        columns.refuse(rows & ~has("adduct"), "a formula needs an adduct. Add one, such as [M+H]+.")
        molecules, added, charges = (
            columns.mapped("adduct", lambda word, k=k: chemistry.adduct(word)[k], rows)  # type: ignore[misc]
            for k in range(3)
        )
        masses = columns.mapped("formula", chemistry.formula_mass, rows)
        mz = (molecules * masses + added) / np.abs(charges)
        signs = np.where(rows, np.sign(charges), signs)
    if (rows := lacks_mz & ~has("formula") & has("peptide")).any():
        in_peptide = columns.mapped(
            "peptide", lambda word: _charge(word.partition("/")[2] or "0"), rows
        )
        charge = np.where(np.isnan(charge), in_peptide, charge)
        columns.refuse(rows & np.isnan(charge), "a peptide needs a charge. Add a column charge.")
        masses = columns.mapped("peptide", chemistry.peptide_mass, rows)
        mz = np.where(rows, (masses + charge * chemistry.PROTON) / np.abs(charge), mz)
        signs = np.where(rows, np.sign(charge), signs)
    return mz, signs
