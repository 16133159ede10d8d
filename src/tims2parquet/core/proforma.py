"""A peptide in ProForma, as its residues and the mass shifts that they carry.

Each function raises `ValueError` with a cause that can follow the name of a cell.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from tims2parquet.core import formulas
from tims2parquet.core.modifications import (
    C_TERMINUS,
    N_TERMINUS,
    Modification,
    is_label_mass,
    modification,
)

WATER = 18.010564684
#: A modification in brackets, whose name may have brackets of its own.
TAG = r"\[[^\[\]]*(?:\[[^\[\]]*\][^\[\]]*)*\]"
#: All of a peptide that is no residue. DuckDB reads this pattern too.
NO_RESIDUE = rf"<(?:{TAG}|[^>\[])*>|\{{[^}}]*\}}|{TAG}|[^A-Z]"

_TAG, _NO_RESIDUE = re.compile(TAG), re.compile(NO_RESIDUE)
_CHARGED = re.compile(r"(.*)/([+-]?\d{1,3})")
_PEPTIDE = re.compile(
    rf"(?P<rules>(?:<(?:{TAG}|[^>\[])*>)*)"
    rf"(?P<unplaced>(?:\{{[^}}]*\}}|(?:{TAG}(?:\^\d{{1,2}})?)+\?)*)"
    rf"(?:(?P<first>(?:{TAG})+)-?)?"
    rf"(?P<chain>[A-Z(](?:[A-Z()?]|{TAG})*)"
    rf"(?:-(?P<last>(?:{TAG})+))?"
)
_CHAIN_PIECE = re.compile(rf"[A-Z]+|\(\??|\)|\?|{TAG}")
_RULE = re.compile(rf"<(?:(\d+[A-Z][a-z]?|D)|({TAG})@([^>]*))>")
_GROUP = re.compile(r"#(\w+)")
_UNPLACED = re.compile(rf"\{{([^}}]*)\}}|({TAG})(?:\^(\d+))?")
_BRACKETS = re.compile(rf"{TAG}|\{{[^}}]*\}}|\(((?:[^()]|\([^()]*\))*)\)")
_RANGE = re.compile(rf"\(\?|\((?:[A-Z]|{TAG})+\)\[")
_MOST_CHARACTERS = 10_000
_NO_PEPTIDE = "is no peptide. Write it in ProForma, like PEPM[Oxidation]K"


class Shift(NamedTuple):
    """A modification that lies somewhere in `residues[begin:end]`.

    The range of a labile one is empty, since no fragment keeps it.
    """

    begin: int
    end: int
    sites: str
    modification: Modification


class Peptide(NamedTuple):
    residues: str
    shifts: list[Shift]
    mass: float

    def part_mass(self, begin: int, end: int) -> float | None:
        """Weigh `residues[begin:end]`. Return None if a modification may or may not be in it."""
        mass = _chain_mass(self.residues[begin:end])
        for shift in self.shifts:
            if begin <= shift.begin < shift.end <= end:
                mass += shift.modification.mass
            elif shift.begin < end and begin < shift.end:
                return None
        return mass

    @property
    def vague_mass(self) -> float | None:
        """The first mass shift that is too rounded to give an m/z, if there is one."""
        return next((s.modification.mass for s in self.shifts if s.modification.is_vague), None)

    @property
    def has_label(self) -> bool:
        """Whether a modification has a heavy isotope."""
        return any(
            own.is_label or (own.is_bare and is_label_mass(own.mass, sites))
            for _, _, sites, own in self.shifts
        )


def split_charge(peptide: str) -> tuple[str, int | None]:
    """Return a peptide without the charge that ProForma puts after a slash, and that charge."""
    found = _CHARGED.fullmatch(peptide)
    return (found[1], int(found[2])) if found else (peptide, None)


def residues_of(peptide: str) -> str:
    """Return the letters of a peptide in ProForma."""
    return _NO_RESIDUE.sub("", peptide)


@cache
def residue_masses() -> dict[str, float]:
    # X stands for a gap, whose mass its tag gives.
    return dict(formulas.mass_tables().std_aa_mass) | {"X": 0.0}


def _chain_mass(residues: str) -> float:
    try:
        return sum(map(residue_masses().__getitem__, residues))
    except KeyError as error:
        raise ValueError(f"has the residue {error}, which has no single mass. Replace it") from None


def sites_at(residues: str, place: int) -> str:
    """Return a residue's letter, with the marks of the termini that it lies at."""
    first = N_TERMINUS if place == 0 else ""
    last = C_TERMINUS if place == len(residues) - 1 else ""
    return residues[place] + first + last


def with_square_brackets(peptide: str, spelled: Callable[[str], str] = str) -> str:
    """Turn the round brackets that engines put around a modification into square ones.

    `spelled` may change the text between them. ProForma's own ranges of residues stay as they are.
    """

    def square(found: re.Match[str]) -> str:
        is_kept = found[1] is None or _RANGE.match(peptide, found.start())
        return found[0] if is_kept else f"[{spelled(found[1])}]"

    return _BRACKETS.sub(square, peptide) if "(" in peptide else peptide


def parse(text: str) -> Peptide:
    """Read a peptide without a charge, in ProForma or with round brackets and underscores."""
    if len(text) > _MOST_CHARACTERS:
        raise ValueError(_NO_PEPTIDE)
    if text.isascii() and text.isalpha() and text.isupper() and "X" not in text:
        return Peptide(text, [], _chain_mass(text) + WATER)
    found = _PEPTIDE.fullmatch(with_square_brackets(text.strip("_")))
    if not found or not (residues := residues_of(found["chain"])):
        raise ValueError(_NO_PEPTIDE)
    shifts, length = _chain_shifts(found["chain"], residues), len(residues)
    for tag in _TAG.findall(found["first"] or ""):
        shifts.append(_shift(0, 1, N_TERMINUS, tag))
    for tag in _TAG.findall(found["last"] or ""):
        shifts.append(_shift(length - 1, length, C_TERMINUS, tag))
    for labile, tag, count in _UNPLACED.findall(found["unplaced"]):
        anywhere = "".join(sorted(set(residues)))
        shift = _shift(0, length, anywhere, tag) if tag else _shift(0, 0, "", f"[{labile}]")
        shifts += [shift] * int(count or 1)
    if found["rules"]:
        shifts += _rule_shifts(found["rules"], residues, shifts)
    if "X" in residues:
        tagged = {shift.begin for shift in shifts if shift.end == shift.begin + 1}
        if any(letter == "X" and k not in tagged for k, letter in enumerate(residues)):
            raise ValueError("has the residue 'X' without a mass. Replace it")
    added = sum(shift.modification.mass for shift in shifts)
    return Peptide(residues, shifts, _chain_mass(residues) + WATER + added)


def _shift(begin: int, end: int, sites: str, tag: str) -> Shift:
    return Shift(begin, end, sites, modification(tag[1:-1], sites))


def _chain_shifts(chain: str, residues: str) -> list[Shift]:
    shifts: list[Shift] = []
    begin = end = 0
    opened: int | None = None
    groups = defaultdict(list)
    for piece in _CHAIN_PIECE.findall(chain):
        if piece[0] == "[" and end > begin:
            is_range = end > begin + 1
            sites = (
                "".join(sorted({*residues[begin:end]})) if is_range else sites_at(residues, begin)
            )
            for group in _GROUP.findall(piece):
                groups[group].append(len(shifts))
            shifts.append(_shift(begin, end, sites, piece))
        elif piece[0] == "(" and opened is None:
            opened = begin = end
        elif piece == ")" and opened is not None:
            begin, opened = opened, None
        elif piece.isalpha():
            end += len(piece)
            begin = end - 1
        else:
            raise ValueError(_NO_PEPTIDE)
    if opened is not None:
        raise ValueError(_NO_PEPTIDE)
    # A modification that is marked like #g1 may lie at any of the sites with that mark.
    for members in groups.values():
        begin, end = shifts[members[0]].begin, shifts[members[-1]].end
        for place in members:
            shifts[place] = shifts[place]._replace(begin=begin, end=end)
    return shifts


def _rule_shifts(rules: str, residues: str, written: list[Shift]) -> list[Shift]:
    """Apply the global rules, such as <[Carbamidomethyl]@C> and <15N>, to each residue."""
    if _RULE.sub("", rules):
        raise ValueError(_NO_PEPTIDE)
    shifts, length = [], len(residues)
    for _, tag, targets in _RULE.findall(rules):
        for target in targets.upper().split(",") if tag else ():
            terminus, _, letter = target.strip().partition(":")
            at_terminus = {"N-TERM": [0], "C-TERM": [length - 1]}.get(terminus)
            if not at_terminus and len(letter := target.strip()) != 1:
                raise ValueError(_NO_PEPTIDE)
            places = (k for k in at_terminus or range(length) if letter in ("", residues[k]))
            shifts += [_shift(k, k + 1, sites_at(residues, k), tag) for k in places]
    isotopes = [isotope for isotope, _, _ in _RULE.findall(rules) if isotope]
    if isotopes and not all(each.modification.is_bare for each in written + shifts):
        raise ValueError(
            "does not say whether its modifications are labelled too. Write them as mass shifts"
        )
    for isotope in isotopes:
        ((symbol, number),) = formulas.atoms_of("D" if isotope == "D" else f"[{isotope}]")
        counts = [formulas.mass_tables().std_aa_comp.get(r, {}).get(symbol, 0) for r in residues]
        # The termini hold the atoms of one molecule of water.
        counts[0] += symbol == "H"
        counts[-1] += symbol in ("H", "O")
        step = formulas.label_mass(symbol, number)
        shifts += [Shift(k, k + 1, "", Modification(n * step, True)) for k, n in enumerate(counts)]
    return shifts


def spelling_free_key(text: str) -> str:
    """Return a text that is the same for all spellings of a peptide.

    Masses count to two decimals, which tells acetyl from trimethyl.
    """
    try:
        peptide = parse(text)
    except ValueError:
        return text
    masses: defaultdict[tuple[int, int], float] = defaultdict(float)
    for shift in peptide.shifts:
        masses[shift.begin, shift.end] += shift.modification.mass
    # With this offset, a mass that was rounded to three decimals stays on its side of a boundary.
    shifts = (
        f"{place}{mass - 0.0035:+.2f}" for place, mass in sorted(masses.items()) if round(mass, 2)
    )
    return peptide.residues + "".join(shifts)
