"""The atoms of a chemical formula, and their mass.

Each function raises `ValueError` with a cause that can follow the name of a cell.
"""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from tims2parquet.core.extras import import_extra

#: An element's symbol and its mass number, which is 0 for the most abundant isotope.
Atom = tuple[str, int]
Atoms = Counter[Atom]

#: Skyline marks heavy isotopes with primes.
_HEAVY_SYMBOLS = {
    "D": ("H", 2),
    "T": ("H", 3),
    "H'": ("H", 2),
    'H"': ("H", 3),
    "C'": ("C", 13),
    'C"': ("C", 14),
    "N'": ("N", 15),
    "O'": ("O", 18),
    'O"': ("O", 17),
    "P'": ("P", 32),
    "S'": ("S", 34),
    'S"': ("S", 33),
    "Cl'": ("Cl", 37),
    "Br'": ("Br", 81),
    "Cu'": ("Cu", 65),
}
# A count such as that of C02 is a slip of the finger for the letter O.
_COUNT = r"(?:(?:-?[1-9]\d{0,4}|0)(?!\d))?"
_SYMBOL = "[A-Z][a-z]?"
_PIECE = re.compile(
    # An isotope is written as [13C6], [13C]6, (13C)6 or C[13]6.
    rf"[\[(](?P<number>\d{{1,3}})(?P<symbol>{_SYMBOL})(?P<inner>{_COUNT})[\])](?P<count>{_COUNT})"
    rf"|(?P<element>{_SYMBOL}['\"]?)(?:\[(?P<after>\d{{1,3}})\])?(?P<times>{_COUNT})"
    rf"|(?P<opening>\()|\)(?P<repeat>{_COUNT})"
)
_SUBSCRIPTS = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")
_NO_FORMULA = "is no formula. Write it like C8H10N4O2, and isotopes like [13C]6"


def mass_tables() -> Any:
    """Import the module of pyteomics that has the masses of isotopes and residues."""
    return import_extra("pyteomics.mass", "chemistry")


def atoms_of(formula: str) -> Atoms:
    """Count the atoms of a formula, which may have groups in round brackets and isotopes."""
    # After a space, a number starts an isotope, as in C2 13C6 H10.
    text = re.sub(rf"(?<=\d) +(\d{{1,3}}{_SYMBOL})", r"[\1]", formula.translate(_SUBSCRIPTS))
    if re.search(r"\d +\d", text):
        raise ValueError(_NO_FORMULA)
    text = text.replace(" ", "")
    groups: list[Atoms] = [Counter()]
    position = 0
    while found := _PIECE.match(text, position):
        position = found.end()
        if found["opening"]:
            groups.append(Counter())
        elif found["repeat"] is None:
            atom, count = _atom(found)
            groups[-1][atom] += count
        elif len(groups) > 1:
            inner = groups.pop()
            groups[-1].update({atom: n * int(found["repeat"] or 1) for atom, n in inner.items()})
        else:
            raise ValueError(_NO_FORMULA)
    counts = groups[0].values()
    if position < len(text) or len(groups) > 1 or not counts or max(map(abs, counts)) > 10**5:
        raise ValueError(_NO_FORMULA)
    return groups[0]


def _atom(found: re.Match[str]) -> tuple[Atom, int]:
    symbol = found["symbol"] or found["element"]
    number = int(found["number"] or found["after"] or 0)
    symbol, number = _HEAVY_SYMBOLS.get(symbol, (symbol, number))
    if number not in mass_tables().nist_mass.get(symbol, ()):
        raise ValueError(_NO_FORMULA)
    count = found["count"] or found["times"] or 1
    return (symbol, number), int(count) * int(found["inner"] or 1)


def mass_of(atoms: Mapping[Atom, int]) -> float:
    """Return the monoisotopic mass of some atoms, whatever their order."""
    isotopes = mass_tables().nist_mass
    return sum(
        isotopes[symbol][number][0] * n for (symbol, number), n in sorted(atoms.items()) if n
    )


def elements_of(atoms: Atoms) -> Counter[str]:
    """Count the atoms of each element, whatever their isotopes."""
    elements = Counter[str]()
    for (symbol, _), count in atoms.items():
        elements[symbol] += count
    return elements


def formula_mass(formula: str) -> float:
    """Return the monoisotopic mass of a formula."""
    return mass_of(atoms_of(formula))


def label_mass(symbol: str, number: int) -> float:
    """Return the mass that an atom gains when it becomes the isotope of this mass number."""
    return mass_of({(symbol, number): 1, (symbol, 0): -1})


def has_heavy_atoms(atoms: Atoms) -> bool:
    """Tell whether some atoms are of another isotope than the most abundant."""
    return any(number and abs(label_mass(symbol, number)) > 0.5 for symbol, number in atoms)
