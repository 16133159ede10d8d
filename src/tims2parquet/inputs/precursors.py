"""The precursor that a row describes in words.

Each function raises `ValueError` with the cause and the remedy.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from tims2parquet.core import chemistry, formulas
from tims2parquet.core.modifications import residue_label
from tims2parquet.core.proforma import parse, split_charge
from tims2parquet.inputs import labels
from tims2parquet.inputs.adducts import Adduct, read_adduct
from tims2parquet.inputs.messages import quoted
from tims2parquet.inputs.peptides import proforma
from tims2parquet.inputs.values import charge_of

#: In Da. People round an m/z to one decimal, and no usual modification is lighter than this.
_ROUNDING_OF_TYPED_MASSES = 0.4
#: In Da. An m/z with four decimals gives the mass of an ion of up to four charges this closely.
_EXACT_FIT = 0.0002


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

    @property
    def has_label(self) -> bool:
        if self.adduct.label_mass:
            return True
        return formulas.has_heavy_atoms(self.atoms) if self.atoms else parse(self.peptide).has_label

    @property
    def is_heavy_form(self) -> bool:
        """Whether it has a label that the light form of its molecule would lack."""
        if self.peptide and not self.adduct.label_mass:
            return labels.is_heavy_form(parse(self.peptide))
        return self.has_label


@contextmanager
def _naming(what: str, cell: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"the {what} {quoted(cell)} {error}") from None


def states_heavy_label(row: Description) -> bool:
    return labels.is_heavy(row.label) or labels.sounds_heavy(row.label_hint)


def _is_called_light(row: Description) -> bool:
    is_hinted = row.label_hint.casefold() in ("light", "l", "unlabeled", "unlabelled")
    return not labels.is_heavy(row.label) if row.label else is_hinted


def precursor_of(row: Description, stated_mz: float | None = None) -> Precursor:
    """Compute a row's precursor. A `stated_mz` may show a label that the peptide leaves out."""
    charge = charge_of(row.charge)
    if not row.formula + row.peptide:
        raise ValueError("the precursor's m/z is missing. Fill it in, or remove the row")
    if not row.peptide:
        precursor = _of_formula(row, charge)
    elif row.formula and row.adduct:
        precursor = _of_both(row, charge, stated_mz)
    else:
        precursor = _of_peptide(row, charge, stated_mz)
    if charge and abs(charge) != abs(precursor.adduct.charge):
        raise ValueError("the charge contradicts the adduct or the peptide's own. Correct one")
    is_named = states_heavy_label(row) or labels.is_heavy(labels.channel_in(row.peptide))
    if is_named and not precursor.has_label:
        word = labels.channel_in(row.peptide) or row.label or row.label_hint
        raise ValueError(
            f"the row has the label {quoted(word)}, but does not say which atoms are heavy. Give "
            "its exact m/z, or write the label out, like K[Label:13C(6)15N(2)] or [13C]6H12O6. If "
            "that is no label, start the heading of its column with `note`"
        )
    # Skyline calls any molecule light that was not declared heavy, so a stated m/z decides.
    if stated_mz is None and _is_called_light(row) and precursor.is_heavy_form:
        raise ValueError(
            "the row is called light, but is written with heavy atoms. Correct one, or give its m/z"
        )
    return precursor


def _of_both(row: Description, charge: int, stated_mz: float | None) -> Precursor:
    """Choose between a formula and a peptide, of which only one may have the label."""
    of_formula = _of_formula(row, charge)
    try:
        of_peptide = _of_peptide(row, charge, stated_mz)
    except ValueError:
        return of_formula
    if is_same_ion(of_formula.mz, of_peptide.mz, of_peptide.adduct.charge) or of_peptide.has_label:
        return of_peptide
    if of_formula.has_label:
        return of_formula
    raise ValueError("the formula and the peptide have different masses. Keep one")


def _of_formula(row: Description, charge: int) -> Precursor:
    # Skyline lets the adduct follow the formula.
    formula, attached = re.findall(r"(?s)^(.*?)(\[\d*M(?![a-z]).*)?$", row.formula)[0]
    if not (row.adduct or attached):
        raise ValueError("a formula needs an adduct. Add one, such as [M+H]+")
    adduct = adduct_in(row.adduct or attached, charge)
    if attached and adduct_in(attached, charge) != adduct:
        raise ValueError("the formula has another adduct than its row. Keep one")
    atoms = atoms_in("formula", formula)
    lost = ((atom, -n / adduct.molecules) for atom, n in adduct.atoms)
    require_atoms(atoms, [*lost, *adduct.labelled], "adduct")
    return Precursor(adduct, formulas.mass_of(atoms), "", atoms)


def require_atoms(
    atoms: Mapping[formulas.Atom, float], needed: Iterable[tuple[formulas.Atom, float]], what: str
) -> None:
    if any(atoms.get(atom, 0) < count for atom, count in needed):
        raise ValueError(
            f"the {what} takes atoms that the formula does not have. Correct one, and write heavy "
            "atoms like [13C]O2"
        )


def adduct_in(text: str, charge: int) -> Adduct:
    with _naming("adduct", text):
        return read_adduct(text, charge)


def atoms_in(what: str, formula: str) -> formulas.Atoms:
    with _naming(what, formula):
        if "-" in formula or "+" in formula:
            raise ValueError("has a charge or a negative count. Give the atoms alone")
        atoms = formulas.atoms_of(formula)
        if _has_lost_a_superscript(formula, atoms):
            raise ValueError("seems to have an isotope in a count. Write it like C5[13C]3H10N4O2")
        return atoms


def _has_lost_a_superscript(formula: str, atoms: formulas.Atoms) -> bool:
    """Tell whether a count has run into the number of an isotope, as in C513C3 or H1015N4."""
    hydrogens = atoms["H", 0]
    has_too_many = hydrogens > 4 * (atoms.total() - hydrogens)
    return any(
        has_too_many or len(re.findall(rf"{isotope[-1]}(?![a-z])", formula)) > 1
        for isotope in re.findall(r"\d(13C|15N|18O)(?![a-z])", formula)
    )


def protons(charge: int) -> Adduct:
    return Adduct(1, charge * chemistry.PROTON, charge, 0.0)


def _of_peptide(row: Description, charge: int, stated_mz: float | None) -> Precursor:
    if not (charge := split_charge(row.peptide)[1] or charge) and not row.adduct:
        raise ValueError("a peptide needs a charge. Add a column charge")
    adduct = adduct_in(row.adduct, charge) if row.adduct else protons(charge)
    with _naming("peptide", row.peptide):
        written = proforma(row.peptide, row.modifications, row.sites)
        channel = labels.channel_in(written) or row.label_hint or row.label
        forms = labels.channel_forms(written, channel)
        spelled = forms[0]
        if stated_mz is not None:
            spelled = min(forms, key=lambda form: abs(adduct.mz(parse(form).mass) - stated_mz))
            spelled = _explained(spelled, adduct, stated_mz)
        peptide = parse(spelled)
        is_contradicted = _is_called_light(row) and labels.is_heavy_form(peptide)
        if is_contradicted and not labels.is_heavy_form(parse(forms[0])):
            raise ValueError("is called light, but has the m/z of a heavy form. Correct one")
        if peptide.vague_mass is not None:
            raise ValueError(
                f"has the mass shift {peptide.vague_mass:+g}, which is too rounded to tell the "
                "modification. Give its Unimod name, or three decimals or more"
            )
        if labels.is_heavy(channel) and len(forms) > 1 and not peptide.has_label:
            raise ValueError(f"is of the channel {channel}, whose mass is unknown. Give its m/z")
    return Precursor(adduct, peptide.mass, spelled)


def _explained(spelled: str, adduct: Adduct, stated_mz: float) -> str:
    """Add the usual fixed modifications and label that a stated m/z shows, if nothing else can."""
    written = parse(spelled)
    missing = (stated_mz - adduct.mz(written.mass)) * abs(adduct.charge)
    if abs(missing) <= _ROUNDING_OF_TYPED_MASSES:
        return spelled
    # A value such as 512.4600 has lost its zeros, and only a very close fit shows that it had them.
    is_exact = labels.with_missing_mass(spelled, [missing], _EXACT_FIT) != spelled
    decimals = 4 if is_exact else len(repr(stated_mz).partition(".")[2])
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
