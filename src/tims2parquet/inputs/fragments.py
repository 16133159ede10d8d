"""The m/z of a fragment that a row describes in words.

Each function raises `ValueError` with the cause and the remedy.
"""

import re
from collections import Counter
from itertools import combinations_with_replacement

from tims2parquet.core import chemistry, formulas
from tims2parquet.core.proforma import parse
from tims2parquet.inputs.messages import quoted
from tims2parquet.inputs.precursors import (
    Description,
    Precursor,
    adduct_in,
    atoms_in,
    is_same_ion,
    precursor_of,
    protons,
    require_atoms,
)
from tims2parquet.inputs.values import charge_of

#: Skyline lists a precursor, and each of its isotope peaks, among its products.
PRECURSOR_AS_FRAGMENT = r"(?i)^precursor\+*(?: ?\[M([+-]\d{1,2})?\])?\+*$"

FRAGMENT_NAME_ROLES = ("fragment", "fragment_type", "fragment_number", "loss", "product_charge")

_FRAGMENT = re.compile(
    r"(?i)(?P<series>[abcxy]|precursor) ?(?P<length>\d{0,4})"
    r"(?P<losses>(?: ?- ?(?:\d+\.?\d*(?![A-Z\d])|\d?[A-Z][A-Z\d]*))*)"
    r"(?: ?(?P<signs>\++)|[\^+](?P<after>\d)\+?|[ (](?P<before>\d)\+\)?)?"
)
_USUAL_LOSSES = ("H2O", "NH3", "H3PO4", "HPO3", "CH4OS", "CO")
#: In Da. No modification that is lighter is a sugar.
_SUGAR = 130
#: A molecule of these elements has isotope peaks that are mostly of carbon 13.
_WITH_LITTLE_M2 = {"C", "H", "N", "O", "P", "F", "I", "Na"}
_NO_LOSS = r"(?i)|no ?loss|0[.,]?0*"


def names_fragment(row: Description) -> bool:
    """Tell whether a row describes another ion than its precursor and that one's isotopes."""
    name = row.fragment or row.fragment_type
    is_named = name and not re.match(PRECURSOR_AS_FRAGMENT, name)
    return bool(is_named or row.product_formula or has_loss(row) or row.fragment_number)


def without_repeated_precursor(row: Description) -> Description:
    """Drop the product's formula where Skyline repeats the precursor as a product."""
    name = row.fragment or row.fragment_type
    if not (row.product_formula and re.match(PRECURSOR_AS_FRAGMENT, name)) or has_loss(row):
        return row
    plain = row._replace(product_formula="", product_adduct="")
    if not row.formula + row.peptide:
        return plain._replace(formula=row.product_formula, adduct=row.adduct or row.product_adduct)
    precursor = precursor_of(row)
    product = row._replace(product_adduct=row.product_adduct or row.adduct)
    if not is_same_ion(precursor.mz, fragment_mz(product, None), precursor.adduct.charge):
        raise ValueError("the product is called the precursor, but is another ion. Correct one")
    return plain


def has_loss(row: Description) -> bool:
    return not re.fullmatch(_NO_LOSS, row.loss)


def fragment_name(name: str, series: str, number: str, loss: str, charge: str) -> str:
    """Name a fragment like y7-H2O^2, from the cells of `FRAGMENT_NAME_ROLES`."""
    name = name or series + number
    found, is_whole = _FRAGMENT.fullmatch(name), re.fullmatch(_NO_LOSS, loss)
    if not found or (is_whole and re.match(PRECURSOR_AS_FRAGMENT, name)):
        return name
    ion, own_charge = name[: found.end("losses")], name[found.end("losses") :]
    if not found["losses"] and not is_whole:
        ion += "-" + loss.lstrip("-")
    count = abs(charge_of(charge))
    return ion + (own_charge or (f"^{count}" if count > 1 else ""))


def isotope_shift(row: Description, stated_mz: float | None) -> float:
    """Return how far the isotope peak that a row asks for lies from its precursor's m/z."""
    found = re.match(PRECURSOR_AS_FRAGMENT, row.fragment)
    if not (isotope := int(found[1] or 0) if found else 0):
        return 0.0
    if not row.formula + row.peptide:
        raise ValueError("precursor_mz may or may not be the isotope peak's. Add a product_mz")
    precursor = precursor_of(row, stated_mz)
    shift = isotope * chemistry.ISOTOPE_STEP / abs(precursor.adduct.charge)
    # Skyline states the monoisotopic m/z here, but a typed list may state the isotope peak's.
    if stated_mz and not is_same_ion(stated_mz, precursor.mz, precursor.adduct.charge):
        if is_same_ion(stated_mz, precursor.mz + shift, precursor.adduct.charge):
            return 0.0
        raise ValueError(
            "precursor_mz is neither the molecule's nor its isotope peak's. Correct it"
        )
    if precursor.atoms:
        elements = {symbol for symbol, _ in [*precursor.atoms, *dict(precursor.adduct.atoms)]}
        if "C" not in elements or not elements <= _WITH_LITTLE_M2 | (
            {"S"} if isotope == 1 else set()
        ):
            raise ValueError("the isotope peak may be of another element than carbon. Give its m/z")
    return shift


def fragment_mz(row: Description, stated_mz: float | None) -> float:
    """Compute the m/z of a row's fragment. `stated_mz` is that of its precursor, if it is given."""
    charge = charge_of(row.product_charge)
    if row.product_formula:
        if not row.product_adduct:
            raise ValueError("a product formula needs a product adduct. Add one, such as [M+H]+")
        mass = formulas.mass_of(atoms_in("product formula", row.product_formula))
        mz = adduct_in(row.product_adduct, charge).mz(mass)
        # Skyline may give both for one fragment, and then takes the loss from the precursor.
        if (
            has_loss(row)
            and abs(fragment_mz(row._replace(product_formula=""), stated_mz) - mz) > 0.01
        ):
            raise ValueError("the product formula and the loss give different ions. Keep one")
        return mz
    name = row.fragment_type + row.fragment_number
    found = _FRAGMENT.fullmatch(row.fragment) or _FRAGMENT.fullmatch(name)
    if not (found and row.peptide) and ((row.peptide and row.fragment + name) or not has_loss(row)):
        raise ValueError(
            f"the fragment {quoted(row.fragment or name)} has no m/z, and cannot be computed. Add "
            "a column product_mz, or give a peptide and an ion such as y7, b3^2 or y5-H2O"
        )
    if not (row.formula or row.peptide) and stated_mz and not row.product_adduct:
        own = charge_of(row.charge) or (adduct_in(row.adduct, 0).charge if row.adduct else 0)
        if not own or abs(charge) not in (0, abs(own)):
            raise ValueError("a neutral loss needs the precursor's charge. Add a column charge")
        return stated_mz - _loss_mass(row.loss, 2) / abs(own)
    precursor = precursor_of(row, stated_mz)
    if stated_mz and not is_same_ion(stated_mz, precursor.mz, precursor.adduct.charge):
        raise ValueError(
            f"the precursor's m/z is not the {precursor.mz:.4f} of its formula or peptide, so the "
            "fragment cannot be computed. Add what is missing there, or a column product_mz"
        )
    if found and precursor.peptide:
        return _peptide_fragment_mz(row, found, precursor)
    if found and row.peptide:
        raise ValueError("the peptide does not explain the formula. Add a column product_mz")
    if precursor.adduct.label_mass:
        raise ValueError("the loss may or may not hold the label. Give the product's formula")
    adduct = adduct_in(row.product_adduct, charge) if row.product_adduct else precursor.adduct
    if abs(charge) not in (0, abs(adduct.charge)):
        raise ValueError("the product's charge needs its adduct. Add a column product adduct")
    if precursor.atoms and re.fullmatch(r"[A-Z\[(][^\s,;+-]*", row.loss):
        lost = atoms_in("loss", row.loss)
        # The adduct's own atoms may leave too, as ammonia does from [M+NH4]+.
        added = Counter(dict(adduct.atoms))
        require_atoms(precursor.atoms, (lost - added).items(), "loss")
    return adduct.mz(precursor.mass - _loss_mass(row.loss, 2) / adduct.molecules)


def _peptide_fragment_mz(row: Description, found: re.Match[str], precursor: Precursor) -> float:
    peptide = parse(precursor.peptide)
    series, length = found["series"].lower(), int(found["length"] or 0)
    if found["series"] in "BY" and any(each.modification.mass > _SUGAR for each in peptide.shifts):
        raise ValueError("a capital B or Y may be an ion of a glycan. Give its m/z, or write y")
    if series == "precursor":
        mass, usual_charge = precursor.mass, abs(precursor.adduct.charge)
    elif not 0 < length < len(peptide.residues):
        raise ValueError(f"the peptide has no fragment {series}{length or ''}. Correct it")
    elif (own := chemistry.fragment_mass(peptide, series, length)) is None:
        raise ValueError("the fragment depends on where a modification lies. Give its site")
    else:
        mass, usual_charge = own, 1
    in_name = len(found["signs"] or "") or int(found["after"] or found["before"] or 0)
    charges = {in_name, abs(charge_of(row.product_charge))} - {0}
    if len(charges) > 1:
        raise ValueError("the product's charge contradicts its name. Correct one")
    charge = max(charges, default=usual_charge) * (1 if precursor.adduct.charge > 0 else -1)
    if precursor.adduct.label_mass:
        raise ValueError("the fragment may or may not hold the label. Write it into the peptide")
    loss = _loss_mass(row.loss if has_loss(row) else found["losses"], 3)
    if found["losses"] and abs(_loss_mass(found["losses"], 3) - loss) > 0.01:
        raise ValueError("the fragment's name and the loss do not agree. Correct one")
    if peptide.has_label and _may_move_label(precursor.peptide, series, length, loss):
        raise ValueError("the ion may or may not hold all of the label. Give the product's m/z")
    adduct = adduct_in(row.product_adduct, charge) if row.product_adduct else protons(charge)
    return adduct.mz(mass - loss)


def _may_move_label(spelled: str, series: str, length: int, loss: float) -> bool:
    """Tell whether the atoms that a fragment gains or loses may be heavy ones of the peptide."""
    peptide = parse(spelled)
    total = len(peptide.residues)
    begin = total - length if series in "xy" else 0
    end = length if series in "abc" else total
    labelled = [each for each in peptide.shifts if peptide._replace(shifts=[each]).has_label]
    # An a, c or x ion moves atoms of the two residues between which the chain breaks.
    cut = begin or end
    if series in "acx" and any(each.begin <= cut <= each.end for each in labelled):
        return True
    has_label = any(each.begin < end and begin < each.end for each in labelled)
    # Water and phosphoric acid have no carbon or nitrogen, which the usual labels replace.
    is_neutral = any(abs(loss - formulas.formula_mass(each)) < 0.01 for each in ("H2O", "H3PO4"))
    return bool(loss) and has_label and not (is_neutral and not re.match("<(D|2H|18O)", spelled))


def _loss_mass(text: str, least_decimals: int) -> float:
    """Weigh losses that are formulas or masses. Masses with too few decimals must be usual ones."""
    total = 0.0
    text = re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", text)
    for part in filter(None, re.split(r"[\s,;+-]+", text)):
        if found := re.fullmatch(r"\d{1,5}(?:\.(\d*))?", part):
            is_exact = len(found[1] or "") >= least_decimals
            total += float(part) if is_exact else _usual_loss(float(part), len(found[1] or ""))
        else:
            count, formula = re.findall(r"(?s)^(\d?)(.*)$", part)[0]
            total += int(count or 1) * formulas.mass_of(atoms_in("loss", formula))
    return total


def _usual_loss(mass: float, decimals: int) -> float:
    for count in (1, 2, 3):
        chosen = combinations_with_replacement(map(formulas.formula_mass, _USUAL_LOSSES), count)
        sums = {round(sum(each), 6) for each in chosen}
        if len(fitting := [each for each in sums if round(each, decimals) == mass]) == 1:
            return fitting[0]
    raise ValueError(f"the loss {mass:g} is too rounded. Give its formula, or three decimals")
