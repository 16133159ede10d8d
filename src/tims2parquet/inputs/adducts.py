"""Adducts, as the usual programs for lipids and metabolites write them.

Each function raises `ValueError` with a cause that can follow the name of a cell.
"""

import re
from collections import Counter
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from tims2parquet.core import formulas
from tims2parquet.core.chemistry import ELECTRON

_ACETATE, _FORMATE = "C2H3O2", "CHO2"
#: In lower case. The names of acids stand for their anions too, so the charge has to decide.
_NICKNAMES = {
    **dict.fromkeys(["oac", "aco", "acetate"], (_ACETATE,)),
    **dict.fromkeys(["hac", "acoh", "hoac", "aceticacid"], ("C2H4O2",)),
    **dict.fromkeys(["for", "fo", "form", "formate"], (_FORMATE,)),
    **dict.fromkeys(["hfa", "formicacid"], ("CH2O2",)),
    **dict.fromkeys(["acn", "mecn"], ("C2H3N",)),
    **dict.fromkeys(["isoprop", "ipa"], ("C3H8O",)),
    **dict.fromkeys(["naac", "naoac"], ("NaC2H3O2",)),
    **dict.fromkeys(["nh4ac", "nh4oac"], ("C2H7NO2",)),
    "ac": ("C2H4O2", _ACETATE),
    "fa": ("CH2O2", _FORMATE),
    "tfa": ("C2HF3O2", "C2F3O2"),
    "nafa": ("NaCHO2",),
    "meoh": ("CH4O",),
    "etoh": ("C2H6O",),
    "dmso": ("C2H6OS",),
    "hfip": ("C3H2F6O",),
    "tms": ("C3H8Si",),
    "meox": ("CH3N",),
}
#: Only these elements are believed in an adduct, so that an unknown nickname is not weighed.
_ELEMENTS = re.compile("[HCNOSPFIBK]|Cl|Br|Si|Li|Na|Rb|Cs|Ag|Mg|Ca|Sr|Ba|Al|Mn|Fe|Co|Ni|Cu|Zn")
_CHARGES = dict.fromkeys(["H", "Li", "Na", "K", "Rb", "Cs", "Ag", "NH4"], 1)
_CHARGES |= dict.fromkeys(["Mg", "Ca", "Sr", "Ba", "Zn"], 2)
_CHARGES |= dict.fromkeys(["F", "Cl", "Br", "I", "OH", "NO3", _FORMATE, _ACETATE, "C2F3O2"], -1)
#: Skyline writes how many atoms of the molecule are heavy, as in [M6C13+H].
_ISOTOPE = r"(\d{0,3}?)(H2|H3|D|T|C13|C14|N15|O17|O18|P32|S33|S34|Cl37|Br81|Cu65)"
_ADDUCT = re.compile(
    r"(?P<count>[1-9]\d?)?(?:M|Cat)"
    rf"(?:(?P<isotopes>(?:{_ISOTOPE})+)|\((?P<offset>[+-]?\d{{1,4}}\.\d+)\)|(?P<gain>\d{{1,4}}\.\d+))?"
    r"(?P<parts>(?:[+-]\d{0,2}[A-Za-z(][0-9A-Za-z()]*)*)"
)
_PART = re.compile(r"([+-])(\d*)([^+-]+)")
_BRACKETED = re.compile(r"[\[(](.*?)([+-]*)[\])](\d{0,2}[+-]*|[+-]\d{1,2})(?:\[((?:[+-]\w+)+)\])?")
_TYPESET = str.maketrans("\u2212\u2013⁻⁺²³⁴₂₃₄", "---+234234")
_NO_ADDUCT = "is no adduct. Write it with formulas, like [M+H]+, [M+CH3COO]- or [M-2H]2-"


class Adduct(NamedTuple):
    molecules: int
    #: What the ion weighs beyond its molecules, with its electrons allowed for.
    added_mass: float
    charge: int
    #: What an isotope label adds to each molecule.
    label_mass: float
    #: The atoms that it adds or takes away, and those that its label replaces.
    atoms: tuple[tuple[formulas.Atom, int], ...] = ()
    labelled: tuple[tuple[formulas.Atom, int], ...] = ()

    def mz(self, mass: float) -> float:
        """Return the m/z of this ion of a neutral molecule."""
        return (self.molecules * (mass + self.label_mass) + self.added_mass) / abs(self.charge)


@lru_cache(2**10)
def read_adduct(text: str, charge: int = 0) -> Adduct:
    """Read an adduct. `charge` is that of a column beside it, for one that tells none itself."""
    # A dot or a star marks a radical.
    text = re.sub(r"[\s*•·]|\.(?!\d)", "", text).translate(_TYPESET)
    if len(text) > 100:
        raise ValueError(_NO_ADDUCT)
    readings = [each for body, own in _splits(text) for each in _readings(body, own, charge)]
    balanced = {adduct for adduct, is_balanced in readings if is_balanced}
    # [M+H]2+ is unusual but clear. Of several readings, only one whose charges add up is believed.
    found = balanced or {adduct for adduct, _ in readings}
    if len(found) != 1:
        raise ValueError(_NO_ADDUCT)
    if not (adduct := found.pop()).charge:
        raise ValueError("tells no charge. Write it like [M+H]+ or [M]+")
    return adduct


def _splits(text: str) -> list[tuple[str, int]]:
    """List the ways to part an adduct from its charge, which is 0 if it is not written."""
    if found := _BRACKETED.fullmatch(text):
        body, inner, outer, losses = found.groups()
        if outer.isdecimal():
            return []
        return [(body + (losses or ""), _charge(outer or inner))]
    # MH+ is an old way to write [M+H]+.
    text = re.sub(r"^M(?=(H|Na|K|NH4)\+$)", "M+", text)
    body = text.rstrip("+-")
    splits = [(body, _charge(text[len(body) :]))]
    # Without brackets, the 2 of M+2H2+ may be a count of atoms or the charge.
    if len(text) == len(body) + 1 and body[-1:].isdecimal():
        splits.append((body[:-1], _charge(text[-2:])))
    return splits


def _charge(text: str) -> int:
    digits = text.strip("+-")
    return int(digits or 1) * (text.count("+") - text.count("-"))


def _readings(body: str, own_charge: int, other_charge: int) -> list[tuple[Adduct, bool]]:
    """List what an adduct can mean, each with whether its parts carry its charge."""
    if not (found := _ADDUCT.fullmatch(body)):
        return []
    label, labelled = float(found["offset"] or found["gain"] or 0), Counter[formulas.Atom]()
    molecules = int(found["count"] or 1)
    for count, isotope in re.findall(_ISOTOPE, found["isotopes"] or ""):
        symbol, number = re.findall(r"\D+|\d+", {"D": "H2", "T": "H3"}.get(isotope, isotope))
        label += int(count or 1) * formulas.label_mass(symbol, int(number))
        labelled[symbol, 0] += int(count or 1)
    parts = [
        [(int(sign + (count or "1")), each) for each in _NICKNAMES.get(name.lower(), (name,))]
        for sign, count, name in _PART.findall(found["parts"])
    ]
    readings = []
    for chosen in product(*parts) if len(parts) <= 8 else ():
        try:
            atoms = [(count, _atoms_of_part(count, formula)) for count, formula in chosen]
        except ValueError:
            return []
        carried = sum(count * _usual_charge(formula) for count, formula in chosen)
        charge = own_charge or carried or other_charge
        net = Counter[formulas.Atom]()
        for count, own in atoms:
            net.update({atom: count * n for atom, n in own.items()})
        changed = tuple(sorted(item for item in net.items() if item[1]))
        added = formulas.mass_of(net) - charge * ELECTRON
        adduct = Adduct(molecules, added, charge, label, changed, tuple(labelled.items()))
        # Where no charge is written, an acid's name is the acid, unless only its anion gives one.
        if carried and not own_charge:
            return [(adduct, True)]
        readings.append((adduct, bool(carried) and carried == charge))
    return readings


def _atoms_of_part(count: int, formula: str) -> formulas.Atoms:
    atoms = formulas.atoms_of(formula)
    is_known = all(_ELEMENTS.fullmatch(symbol) and number != 3 for symbol, number in atoms)
    # In 37Cl and Cl37 the number is an isotope's, and H20 is water with a slip of the finger.
    is_isotope = len(atoms) == 1 and abs(count) * atoms.total() > 5 and formula != "H"
    if not is_known or is_isotope:
        raise ValueError(_NO_ADDUCT)
    return atoms


def _usual_charge(formula: str) -> int:
    # In [M+Na2-H]+, the count follows the atom.
    if alkali := re.fullmatch(r"(?:Li|Na|K)(\d)", formula):
        return int(alkali[1])
    elements = formulas.elements_of(formulas.atoms_of(formula))
    fitting = (key for key in _CHARGES if formulas.elements_of(formulas.atoms_of(key)) == elements)
    return _CHARGES.get(next(fitting, ""), 0)


def sign_of(text: str) -> int:
    """Return the sign of an adduct's charge, or 0. One that ends in its sign may be unknown."""
    if found := re.search(r"([+\-\u2212\u2013])(?:(?<=[\])].)\d+)?[\s.*•·\]]*$", text):
        return 1 if found[1] == "+" else -1
    try:
        return 0 if not text else 1 if read_adduct(text).charge > 0 else -1
    except ValueError:
        return 0
