"""The m/z of a precursor or a fragment that a row describes in words.

Each function raises `ValueError` with the cause and the remedy.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import combinations_with_replacement
from typing import NamedTuple

from tims2parquet.core import chemistry, formulas
from tims2parquet.core.modifications import residue_label
from tims2parquet.core.proforma import Peptide, parse, split_charge
from tims2parquet.inputs import labels
from tims2parquet.inputs.adducts import Adduct, read_adduct
from tims2parquet.inputs.columns import charge_of
from tims2parquet.inputs.messages import quoted
from tims2parquet.inputs.peptides import proforma

#: Skyline lists a precursor, and each of its isotope peaks, among its products.
PRECURSOR_AS_FRAGMENT = r"(?i)^precursor\+*(?: ?\[M([+-]\d{1,2})?\])?\+*$"

_FRAGMENT = re.compile(
    r"(?i)(?P<series>[abcxy]|precursor) ?(?P<length>\d{0,4})"
    r"(?P<losses>(?: ?- ?(?:\d+\.?\d*(?![A-Z\d])|\d?[A-Z][A-Z\d]*))*)"
    r"(?: ?(?P<signs>\++)|[\^+](?P<after>\d)\+?|[ (](?P<before>\d)\+\)?)?"
)
_USUAL_LOSSES = ("H2O", "NH3", "H3PO4", "HPO3", "CH4OS", "CO")
#: In Da. No modification that is lighter is a sugar.
_SUGAR = 130
_NO_LOSS = r"(?i)|no ?loss|0[.,]?0*"
#: In Da. People round an m/z to one decimal, and no usual modification is lighter than this.
_ROUNDING_OF_TYPED_MASSES = 0.4


class Description(NamedTuple):
    """The cells of one row, each "" if it has no value. The fields are named for their roles."""

    formula: str
    adduct: str
    peptide: str
    modifications: str
    sites: str
    charge: str
    label: str
    label_hint: str
    fragment: str
    fragment_type: str
    fragment_number: str
    product_charge: str
    product_formula: str
    product_adduct: str
    loss: str


class Precursor(NamedTuple):
    adduct: Adduct
    #: Of the neutral molecule.
    mass: float
    #: In ProForma, or "" for a formula.
    peptide: str
    #: Of a formula.
    atoms: formulas.Atoms | None = None

    @property
    def mz(self) -> float:
        return self.adduct.mz(self.mass)


@contextmanager
def _naming(what: str, cell: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"the {what} {quoted(cell)} {error}") from None


def states_heavy_label(row: Description) -> bool:
    return labels.is_heavy(row.label) or labels.sounds_heavy(row.label_hint)


def precursor_of(row: Description, stated_mz: float | None = None) -> Precursor:
    """Compute a row's precursor. A `stated_mz` may show a label that the peptide leaves out."""
    charge = charge_of(row.charge)
    if row.formula and (row.adduct or not row.peptide or "[M" in row.formula):
        precursor, has_label = _of_formula(row, charge)
    elif row.peptide:
        precursor, has_label = _of_peptide(row, charge, stated_mz)
    else:
        raise ValueError("the precursor's m/z is missing. Fill it in, or remove the row")
    if charge and abs(charge) != abs(precursor.adduct.charge):
        raise ValueError("the charge contradicts the adduct or the peptide's own. Correct one")
    is_named = states_heavy_label(row) or labels.is_heavy(labels.channel_in(row.peptide))
    if is_named and not has_label() and not precursor.adduct.label_mass:
        raise ValueError(
            "the row is of a heavy label, but does not say which atoms are heavy. Give its m/z, or "
            "write the label out, like K[Label:13C(6)15N(2)] or [13C]6H12O6"
        )
    return precursor


def _of_formula(row: Description, charge: int) -> tuple[Precursor, Callable[[], bool]]:
    # Skyline lets the adduct follow the formula.
    formula, attached = re.findall(r"(?s)^(.*?)(\[\d*M(?![a-z]).*)?$", row.formula)[0]
    if not (row.adduct or attached):
        raise ValueError("a formula needs an adduct. Add one, such as [M+H]+")
    adduct = _adduct(row.adduct or attached, charge)
    if attached and _adduct(attached, charge) != adduct:
        raise ValueError("the formula has another adduct than its row. Keep one")
    atoms = _atoms("formula", formula)
    lost = ((atom, -n / adduct.molecules) for atom, n in adduct.atoms)
    _require_atoms(atoms, [*lost, *adduct.labelled], "adduct")
    return Precursor(adduct, formulas.mass_of(atoms), "", atoms), lambda: formulas.has_heavy_atoms(
        atoms
    )


def _require_atoms(
    atoms: Mapping[formulas.Atom, float], needed: Iterable[tuple[formulas.Atom, float]], what: str
) -> None:
    if any(atoms.get(atom, 0) < count for atom, count in needed):
        raise ValueError(
            f"the {what} takes atoms that the formula does not have. Correct one, and write heavy "
            "atoms like [13C]O2"
        )


def _adduct(text: str, charge: int) -> Adduct:
    with _naming("adduct", text):
        return read_adduct(text, charge)


def _atoms(what: str, formula: str) -> formulas.Atoms:
    with _naming(what, formula):
        if "-" in formula or "+" in formula:
            raise ValueError("has a charge or a negative count. Give the atoms alone")
        return formulas.atoms_of(formula)


def _protons(charge: int) -> Adduct:
    return Adduct(1, charge * chemistry.PROTON, charge, 0.0)


def _of_peptide(
    row: Description, charge: int, stated_mz: float | None
) -> tuple[Precursor, Callable[[], bool]]:
    if not (charge := split_charge(row.peptide)[1] or charge) and not row.adduct:
        raise ValueError("a peptide needs a charge. Add a column charge")
    adduct = _adduct(row.adduct, charge) if row.adduct else _protons(charge)
    with _naming("peptide", row.peptide):
        written = proforma(row.peptide, row.modifications, row.sites)
        channel = labels.channel_in(written) or row.label_hint or row.label
        forms = labels.channel_forms(written, channel)
        spelled = forms[0]
        if stated_mz is not None:
            spelled = min(forms, key=lambda form: abs(adduct.mz(parse(form).mass) - stated_mz))
            spelled = _explained(spelled, adduct, stated_mz)
        peptide = parse(spelled)
        if peptide.vague_mass is not None:
            raise ValueError(
                f"has the mass shift {peptide.vague_mass:+g}, which is too rounded to tell the "
                "modification. Give its Unimod name, or three decimals or more"
            )
        if labels.is_heavy(channel) and len(forms) > 1 and not peptide.has_label:
            raise ValueError(f"is of the channel {channel}, whose mass is unknown. Give its m/z")
    return Precursor(adduct, peptide.mass, spelled), lambda: peptide.has_label


def _explained(spelled: str, adduct: Adduct, stated_mz: float) -> str:
    """Add the usual fixed modifications and label that a stated m/z shows, if nothing else can."""
    written = parse(spelled)
    missing = (stated_mz - adduct.mz(written.mass)) * abs(adduct.charge)
    if abs(missing) <= _ROUNDING_OF_TYPED_MASSES:
        return spelled
    decimals = len(repr(stated_mz).partition(".")[2])
    tolerance = min(abs(adduct.charge) * 10**-decimals + 0.002, 0.02)
    explained = labels.with_missing_mass(spelled, [missing], tolerance)
    added = [each.modification for each in parse(explained).shifts if each not in written.shifts]
    label = sum(each.mass for each in added if each.is_label)
    # A synthetic standard may have its label on any other residue, which gives other fragments.
    rivals = (
        residue_label(residue, elements).mass
        for residue in set(written.residues) - {"K", "R"}
        for elements in ("C", "CN")
    )
    return (
        spelled
        if label and any(abs(each - label) <= 2 * tolerance for each in rivals)
        else explained
    )


def is_same_ion(mz: float, other: float, charge: int) -> bool:
    """Tell whether a typed m/z, which may be rounded, can be a computed one."""
    return abs(mz - other) * abs(charge) <= _ROUNDING_OF_TYPED_MASSES


def names_fragment(row: Description) -> bool:
    """Tell whether a row describes another ion than its precursor and that one's isotopes."""
    name = row.fragment or row.fragment_type
    is_named = name and not re.match(PRECURSOR_AS_FRAGMENT, name)
    return bool(is_named or row.product_formula or has_loss(row) or row.fragment_number)


def has_loss(row: Description) -> bool:
    return not re.fullmatch(_NO_LOSS, row.loss)


def isotope_of(row: Description) -> int:
    """Return which of its isotope peaks a row of a precursor asks for."""
    found = re.match(PRECURSOR_AS_FRAGMENT, row.fragment)
    return int(found[1] or 0) if found else 0


def fragment_mz(row: Description, stated_mz: float | None) -> float:
    """Compute the m/z of a row's fragment. `stated_mz` is that of its precursor, if it is given."""
    charge = charge_of(row.product_charge)
    if row.product_formula and not has_loss(row):
        if not row.product_adduct:
            raise ValueError("a product formula needs a product adduct. Add one, such as [M+H]+")
        mass = formulas.mass_of(_atoms("product formula", row.product_formula))
        return _adduct(row.product_adduct, charge).mz(mass)
    name = row.fragment_type + row.fragment_number
    found = _FRAGMENT.fullmatch(row.fragment) or _FRAGMENT.fullmatch(name)
    if not (found and row.peptide) and ((row.peptide and row.fragment + name) or not has_loss(row)):
        raise ValueError(
            f"the fragment {quoted(row.fragment or name)} has no m/z, and cannot be computed. Add "
            "a column product_mz, or give a peptide and an ion such as y7, b3^2 or y5-H2O"
        )
    if not (row.formula or row.peptide) and stated_mz and not row.product_adduct:
        own = charge_of(row.charge) or (_adduct(row.adduct, 0).charge if row.adduct else 0)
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
    if precursor.adduct.label_mass:
        raise ValueError("the loss may or may not hold the label. Give the product's formula")
    adduct = _adduct(row.product_adduct, charge) if row.product_adduct else precursor.adduct
    if abs(charge) not in (0, abs(adduct.charge)):
        raise ValueError("the product's charge needs its adduct. Add a column product adduct")
    if precursor.atoms and re.fullmatch(r"[A-Z\[(][^\s,;+-]*", row.loss):
        lost = _atoms("loss", row.loss)
        # The adduct's own atoms may leave too, as ammonia does from [M+NH4]+.
        added = Counter(dict(adduct.atoms))
        _require_atoms(precursor.atoms, (lost - added).items(), "loss")
    return adduct.mz(precursor.mass - _loss_mass(row.loss, 2) / adduct.molecules)


def _peptide_fragment_mz(row: Description, found: re.Match[str], precursor: Precursor) -> float:
    peptide: Peptide = parse(precursor.peptide)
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
    losses = row.loss if has_loss(row) else found["losses"]
    if losses and re.match(r"<[\dD]|.*Label:15N", precursor.peptide):
        raise ValueError("the loss may or may not hold the label. Give the product's m/z")
    adduct = _adduct(row.product_adduct, charge) if row.product_adduct else _protons(charge)
    return adduct.mz(mass - _loss_mass(losses, 3))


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
            total += int(count or 1) * formulas.mass_of(_atoms("loss", formula))
    return total


def _usual_loss(mass: float, decimals: int) -> float:
    for count in (1, 2, 3):
        chosen = combinations_with_replacement(map(formulas.formula_mass, _USUAL_LOSSES), count)
        sums = {round(sum(each), 6) for each in chosen}
        if len(fitting := [each for each in sums if round(each, decimals) == mass]) == 1:
            return fitting[0]
    raise ValueError(f"the loss {mass:g} is too rounded. Give its formula, or three decimals")
