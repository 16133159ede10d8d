"""The m/z of a peptide and of its fragments.

Each function raises `ValueError` with a cause that can follow the name of a cell.
"""

from typing import Any, NamedTuple

from tims2parquet.core.proforma import WATER, Peptide, parse

ELECTRON, PROTON = 0.000548579909, 1.007276466621
#: The mass between two isotope peaks of a peptide, which is that between carbon 13 and 12.
ISOTOPE_STEP = 1.003355
AMMONIA = 17.026549101
_CARBON_MONOXIDE, _HYDROGEN = 27.994914620, 1.007825032
#: What a neutral fragment of each series weighs beyond its residues.
SERIES = {"a": -_CARBON_MONOXIDE, "b": 0.0, "c": AMMONIA, "y": WATER}
SERIES["x"] = WATER + _CARBON_MONOXIDE - 2 * _HYDROGEN
_MOST_FRAGMENT_CHARGES = 3


class Fragment(NamedTuple):
    #: As mzPAF writes it, such as y7 or b3^2.
    name: str
    charge: int
    mz: float


def protonated_mz(mass: Any, charge: Any) -> Any:
    """Return the m/z of a neutral mass that carries `charge` protons. Accepts numbers or arrays."""
    return (mass + charge * PROTON) / abs(charge)


def neutral_mass(mz: Any, charge: Any) -> Any:
    """Return the mass of an ion without its `charge` protons. Accepts numbers or arrays."""
    return mz * abs(charge) - charge * PROTON


def fragment_mass(peptide: Peptide, series: str, length: int) -> float | None:
    """Weigh a neutral fragment. Return None if that depends on where a modification lies."""
    total = len(peptide.residues)
    begin = 0 if series in "abc" else total - length
    mass = peptide.part_mass(begin, begin + length)
    return None if mass is None else mass + SERIES[series]


def fragments(peptide: str, charge: int) -> list[Fragment]:
    """List a precursor's b and y ions, with fewer charges than it has, and with one at least."""
    parsed, ions = parse(peptide), []
    for length in range(1, len(parsed.residues)):
        for series in "by":
            if (mass := fragment_mass(parsed, series, length)) is None:
                continue
            for z in range(1, min(max(abs(charge) - 1, 1), _MOST_FRAGMENT_CHARGES) + 1):
                name = f"{series}{length}^{z}" if z > 1 else f"{series}{length}"
                signed = z if charge > 0 else -z
                ions.append(Fragment(name, signed, protonated_mz(mass, signed)))
    return ions
