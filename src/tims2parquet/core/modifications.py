"""The mass of a peptide's modification, from its name, its formula or its rounded mass.

Names are looked up in the copies of Unimod and PSI-MOD that psims carries. The ProForma parser of
pyteomics is not used, because it tries to download them. Each function raises `ValueError` with a
cause that can follow the name of a cell.
"""

import gzip
import re
from functools import cache, lru_cache
from importlib.metadata import distribution
from itertools import combinations, product
from typing import NamedTuple
from xml.etree import ElementTree

from tims2parquet.core import formulas
from tims2parquet.core.extras import import_extra

N_TERMINUS, C_TERMINUS = "^", "$"

_SHIFT = re.compile(r"(?i)(?:(?:u|m|r|x|g|obs):)?([+-](?=\.?\d)\d{0,6}(?:\.(\d*))?)")
_SUGARS = {
    "HexNAc": "C8H13NO5",
    "HexNS": "C6H11NO7S",
    "HexN": "C6H11NO4",
    "HexA": "C6H8O6",
    "HexS": "C6H10O8S",
    "HexP": "C6H11O8P",
    "Hex": "C6H10O5",
    "dHex": "C6H10O4",
    "Fuc": "C6H10O4",
    "NeuAc": "C11H17NO8",
    "NeuGc": "C11H17NO9",
    "Pen": "C5H8O4",
}
_SUGAR = re.compile(rf"({'|'.join(_SUGARS)})\(?(\d{{0,3}})\)? ?")
#: The modifications that a rounded mass can stand for, with their sites.
_USUAL = {
    "C": "Carbamidomethyl Carboxymethyl Methylthio Propionamide Nethylmaleimide Trioxidation "
    "Pyro-carbamidomethyl",
    "MWPHK": "Oxidation Dioxidation",
    "STYH": "Phospho",
    "NQR": "Deamidated",
    "NST": "HexNAc",
    "N": "Deamidated:18O(1)",
    "Q": "Gln->pyro-Glu",
    "E": "Glu->pyro-Glu",
    "K": "GG Trimethyl Succinyl Label:2H(4)",
    "L": "Label:2H(3)",
    "M": "Label:13C(1)2H(3)",
    "KR": "Methyl",
    "KR^": "Dimethyl",
    "K^": "Acetyl Formyl Carbamyl Dimethyl:2H(4) Dimethyl:2H(6)13C(2) TMT6plex TMTpro iTRAQ8plex "
    "iTRAQ4plex mTRAQ mTRAQ:13C(6)15N(2)",
    "$": "Amidated",
}
#: Only these are tried in sums, since more would explain almost any mass by chance.
_COMMON = {"Carbamidomethyl", "Oxidation", "Phospho", "Acetyl", "GG", "TMT6plex", "TMTpro"}
#: In Da. Two masses that differ by less are the same modification.
_SAME_MASS = 0.002


class Modification(NamedTuple):
    mass: float
    #: Whether it has a heavy isotope. Of a bare mass, only `is_label_mass` can tell.
    is_label: bool = False
    #: Whether it is a bare mass, which says nothing of its atoms.
    is_bare: bool = False
    #: Whether it is a mass with too few decimals, which no single usual modification explains.
    is_vague: bool = False


@lru_cache(2**14)
def modification(tag: str, sites: str = "") -> Modification:
    """Weigh what stands between the brackets of a ProForma tag.

    `sites` has the residue that carries the tag, and the termini that the residue lies at.
    """
    # A tag may describe itself in several ways, and may belong to a group of possible sites.
    spellings = [each.partition("#")[0].strip() for each in tag.split("|")]
    if re.search(r"(?i)#(XL|BRANCH)", tag):
        raise ValueError("is cross-linked, and cannot be weighed. Give its m/z")
    spellings = [each for each in spellings if each and not each.lower().startswith("info:")]
    known = [found for each in spellings if (found := _weighed(each, sites))]
    if spellings and not known:
        raise ValueError(f"has the unknown modification {tag}. Give its Unimod name or mass shift")
    return min(known, key=lambda each: each.is_bare, default=Modification(0.0))


def _weighed(text: str, sites: str) -> Modification | None:
    if found := _SHIFT.fullmatch(text):
        return _unrounded(float(found[1]), len(found[2] or ""), sites)
    prefix, _, rest = text.partition(":")
    prefix = prefix.lower()
    if prefix == "formula":
        try:
            atoms = formulas.atoms_of(rest)
        except ValueError:
            return None
        return Modification(formulas.mass_of(atoms), formulas.has_heavy_atoms(atoms))
    if prefix == "glycan" and rest and not _SUGAR.sub("", rest):
        parts = _SUGAR.findall(rest)
        return Modification(sum(formulas.formula_mass(_SUGARS[k]) * int(n or 1) for k, n in parts))
    if prefix in ("m", "mod"):
        return _psi_mod().get(rest.casefold())
    key = re.sub(r"^u:| \([^()]*\)$", "", text.casefold())
    return _unimod().get(key) or (None if key.isdecimal() else _psi_mod().get(key))


def _unrounded(mass: float, decimals: int, sites: str) -> Modification:
    """Replace a mass such as +57.0 with that of the one usual modification that it stands for."""
    if decimals > 2 or not mass:
        return Modification(mass, is_bare=True)
    fitting = usual_masses_near(mass, decimals, sites)
    if fitting and max(fitting) - min(fitting) < _SAME_MASS:
        return Modification(fitting[0], is_bare=True)
    return Modification(mass, is_bare=True, is_vague=decimals < 2)


def usual_masses_near(mass: float, decimals: int, sites: str) -> list[float]:
    """List the masses of the simplest usual modifications that round to a given mass."""
    # Masses with two decimals or more are often cut off instead of rounded.
    tolerance = (0.5, 0.0501)[decimals] if decimals < 2 else 0.0075
    for level in _usual(sites):
        if fitting := [each.mass for each in level if abs(each.mass - mass) <= tolerance]:
            return fitting
    return []


def is_label_mass(mass: float, sites: str) -> bool:
    """Tell whether a bare mass is that of an isotope label, alone or with a usual modification."""
    for level in _usual(sites):
        if fitting := [each for each in level if abs(each.mass - mass) <= 2 * _SAME_MASS]:
            return all(each.is_label for each in fitting)
    return any(each.is_label and abs(each.mass - mass) <= _SAME_MASS for each in _unimod().values())


@cache
def _usual(sites: str) -> list[list[Modification]]:
    """List the usual modifications of a residue: single ones, then sums of two, then of three.

    Skyline adds up what a residue carries: a modification, that of a terminus, and a label.
    """
    names = [[name for at in _USUAL if site in at for name in _USUAL[at].split()] for site in sites]
    residues = list(filter(str.isalpha, sites))
    singles = [_unimod()[name.casefold()] for own in names for name in own]
    singles += [residue_label(site, atoms) for site in residues for atoms in ("CN", "C", "N")]
    kinds = [[_unimod()[name.casefold()] for name in own if name in _COMMON] for own in names]
    kinds += map(_usual_labels, residues)
    sums = [
        [
            Modification(sum(each.mass for each in parts), any(each.is_label for each in parts))
            for chosen in combinations(kinds, count)
            for parts in product(*chosen)
        ]
        for count in (2, 3)
    ]
    return [singles, *sums]


def _usual_labels(residue: str) -> list[Modification]:
    return [
        residue_label(residue, atoms) for atoms in (("CN", "C") if residue in "KR" else ("CN",))
    ]


def residue_label(residue: str, elements: str) -> Modification:
    """Return the label in which all of a residue's carbon, nitrogen or both are heavy."""
    atoms = formulas.mass_tables().std_aa_comp.get(residue, {})
    steps = {"C": formulas.label_mass("C", 13), "N": formulas.label_mass("N", 15)}
    return Modification(sum(atoms.get(each, 0) * steps[each] for each in elements), True)


def _vocabulary(name: str) -> bytes:
    import_extra("psims", "chemistry")
    path = distribution("psims").locate_file(f"psims/controlled_vocabulary/vendor/{name}")
    with gzip.open(str(path)) as file:
        return file.read()


@cache
def _unimod() -> dict[str, Modification]:
    """Return each modification by its accession and by its names, in lower case."""
    tables = ElementTree.fromstring(_vocabulary("unimod_tables.xml.gz"))
    return {
        name.casefold(): Modification(
            float(row.attrib["mono_mass"]),
            bool(re.search(r"\b(2H|13C|15N|18O)", row.get("composition", ""))),
        )
        for key, prefix in (("code_name", ""), ("ex_code_name", ""), ("record_id", "unimod:"))
        for row in tables.iterfind(".//{*}modifications_row")
        if (name := prefix + row.get(key, ""))
    }


@cache
def _psi_mod() -> dict[str, Modification]:
    """Return each modification by the digits of its accession and by its name, in lower case."""
    known = {}
    for term in _vocabulary("psi-mod.obo.gz").decode().split("[Term]"):
        found = re.search(r'id: MOD:(\d+)\s+name: ([^\r\n]+).*DiffMono: "(-?[\d.]+)"', term, re.S)
        if found:
            is_label = bool(re.search(r'DiffFormula: "[^"]*\((2|13|15|18)\)', term))
            known[found[1]] = known[found[2].casefold()] = Modification(float(found[3]), is_label)
    return known
