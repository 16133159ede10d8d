"""The m/z of an ion from a formula and an adduct, and of a peptide and its fragments.

Each function raises `ValueError` with a cause that can follow the name of a cell.
"""

import gzip
import re
from functools import cache
from importlib.metadata import distribution
from typing import Any, NamedTuple
from xml.etree import ElementTree

from tims2parquet.core.extras import import_extra

ELECTRON, PROTON = 0.000548579909, 1.007276466621
WATER = 18.010564684
#: The mass between two isotope peaks of a peptide, which is that between carbon 13 and 12.
ISOTOPE_STEP = 1.003355
_MOST_FRAGMENT_CHARGES = 3

_ADDUCT = re.compile(r"\[?(\d*)M((?:[+-][0-9A-Za-z]+)*)\]?(\d*)([+-]*)")
_ADDUCT_PART = re.compile(r"([+-])(\d*)([A-Za-z][0-9A-Za-z]*)")
_SOLVENTS = {
    "ACN": "C2H3N",
    "FA": "CH2O2",
    "Hac": "C2H4O2",
    "HAc": "C2H4O2",
    "MeOH": "CH4O",
    "TFA": "C2HF3O2",
}
#: The charge of what is added, for adducts such as [M+H] that do not state their own.
_CARRIERS = dict.fromkeys(["H", "Na", "K", "Li", "NH4"], 1) | dict.fromkeys(["Ca", "Mg"], 2)
_CARRIERS |= dict.fromkeys(["Cl", "Br", "F", "I", "HCOO", "HCO2", "CH3COO", "CH3CO2", "OH"], -1)
MODIFICATION = re.compile(r"\[([^\[\]]*)\]|\(((?:[^()]|\([^()]*\))*)\)")
_MASS_SHIFT = re.compile(r"[+-]\d+\.?\d*")
_CHARGED = re.compile(r"(.*)/([+-]?\d{1,3})")
_LEADING = re.compile(r"^((?:\[[^\]]*\])+)(?=[A-Z])")
_NO_RESIDUE = re.compile(r"\[[^\]]*\]|-")
_PLAIN_PEPTIDE = re.compile(
    r"(?:(?:\[[^\]]*\])+-)?(?:[ACDEFGHIJKLMNOPQRSTUVWY](?:\[[^\]]*\])*)+(?:-(?:\[[^\]]*\])+)?"
)


def _masses() -> Any:
    return import_extra("pyteomics.mass", "chemistry")


def formula_mass(formula: str) -> float:
    """The monoisotopic mass. Isotopes are written like C[13], or D for deuterium."""
    spelled = re.sub(r"D(?![a-z])", "H[2]", formula.replace(" ", ""))
    masses = _masses()
    try:
        return masses.calculate_mass(formula=spelled)
    except masses.PyteomicsError:
        raise ValueError("is no formula. Write it like C8H10N4O2") from None


@cache
def adduct(text: str) -> tuple[int, float, int]:
    """The number of molecules, the mass that is added to theirs, and the charge."""
    found = _ADDUCT.fullmatch(text.replace(" ", "").replace("\N{MINUS SIGN}", "-"))
    parts = _ADDUCT_PART.findall(found[2]) if found else []
    if not found or "".join(map("".join, parts)) != found[2]:
        raise ValueError("is no adduct. Write it like [M+H]+ or [M-2H]2-")
    added, charge = 0.0, 0
    for sign, count, formula in parts:
        number = int(sign + (count or "1"))
        added += number * formula_mass(_SOLVENTS.get(formula, formula))
        charge += number * _CARRIERS.get(formula, 0)
    if found[4]:
        charge = int(found[4][0] + (found[3] or str(len(found[4]))))
    if not charge:
        raise ValueError("tells no charge. Write it like [M+H]+ or [M]+")
    return int(found[1] or 1), added - charge * ELECTRON, charge


def protonated_mz(mass: Any, charge: Any) -> Any:
    """Both are numbers, or both are arrays."""
    return (mass + charge * PROTON) / abs(charge)


def split_charge(peptide: str) -> tuple[str, int | None]:
    """A peptide without the charge that ProForma puts after a slash, and that charge."""
    found = _CHARGED.fullmatch(peptide)
    return (found[1], int(found[2])) if found else (peptide, None)


def with_mass_shifts(peptide: str) -> str:
    """A peptide in ProForma without a charge, with each modification as a mass shift.

    It takes ProForma, and the round brackets and underscores of search engines. Names are looked
    up in the copy of Unimod that psims carries, where libraries would download one.
    """
    spelled = MODIFICATION.sub(_as_shift, split_charge(peptide)[0].strip("_"))
    spelled = _LEADING.sub(r"\1-", spelled)
    if not _PLAIN_PEPTIDE.fullmatch(spelled):
        raise ValueError("is no peptide. Write it in ProForma, like PEPM[Oxidation]K")
    return spelled


def _as_shift(found: re.Match[str]) -> str:
    name = found[1] or found[2] or ""
    return f"[{name if _MASS_SHIFT.fullmatch(name) else format(shift_of(name), '+.6f')}]"


def residues_of(peptide: str) -> str:
    """The letters of a peptide in ProForma."""
    return _NO_RESIDUE.sub("", peptide)


@cache
def residue_masses() -> dict[str, float]:
    return dict(_masses().std_aa_mass)


def peptide_mass(peptide: str) -> float:
    spelled = with_mass_shifts(peptide)
    shifts = sum(map(float, _MASS_SHIFT.findall(spelled)))
    return sum(map(residue_masses().__getitem__, residues_of(spelled))) + WATER + shifts


class Fragment(NamedTuple):
    #: As mzPAF writes it, such as y7 or b3^2.
    name: str
    charge: int
    mz: float


def fragments(peptide: str, charge: int) -> list[Fragment]:
    """The b and y ions of a precursor, with fewer charges than it has, and with one at least."""
    spelled = with_mass_shifts(peptide)
    # The shifts of the termini join those of the first and the last residue.
    residues = re.findall(r"[^A-Z]*[A-Z][^A-Z]*", spelled)
    shifts = [sum(map(float, _MASS_SHIFT.findall(each))) for each in residues]
    sequence, ions = residues_of(spelled), []
    for length in range(1, len(sequence)):
        for series, part in (("b", slice(length)), ("y", slice(-length, None))):
            mass = _masses().fast_mass(sequence[part], ion_type=series) + sum(shifts[part])
            for z in range(1, min(max(abs(charge) - 1, 1), _MOST_FRAGMENT_CHARGES) + 1):
                name, signed = f"{series}{length}" + f"^{z}" * (z > 1), z if charge > 0 else -z
                ions.append(Fragment(name, signed, protonated_mz(mass, signed)))
    return ions


@cache
def shift_of(name: str) -> float:
    """The mass of a modification in Unimod."""
    key = re.sub(r"^u:| \([^()]*\)$", "", name.casefold())
    if key not in _unimod():
        raise ValueError(f"has the unknown modification {name}. Give its Unimod name or mass shift")
    return _unimod()[key]


@cache
def _unimod() -> dict[str, float]:
    """Each modification's mass, by its accession and by its names, in lower case."""
    import_extra("psims", "chemistry")
    path = distribution("psims").locate_file(
        "psims/controlled_vocabulary/vendor/unimod_tables.xml.gz"
    )
    with gzip.open(str(path)) as file:
        rows = ElementTree.parse(file).findall(".//{*}modifications_row")
    return {
        name.casefold(): float(row.attrib["mono_mass"])
        for key, prefix in (("code_name", ""), ("ex_code_name", ""), ("record_id", "unimod:"))
        for row in rows
        if (name := prefix + row.get(key, ""))
    }
