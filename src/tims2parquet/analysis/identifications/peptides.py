"""Each engine's way to write a modified peptide, as ProForma."""

import re
from collections.abc import Iterable

from tims2parquet.core import chemistry

_FLANKED = re.compile(r"[A-Z-]\.(.+)\.[A-Z-]")
_LEADING = re.compile(r"^n?((?:\[[^\]]*\])+)(?=[A-Z])")
_SITES_IN_NAME = re.compile(r" \([^()]*\)$")
#: Old versions of MaxQuant write two letters of a name.
_ABBREVIATIONS = {"ox": "Oxidation", "ac": "Acetyl", "ph": "Phospho", "de": "Deamidated"}
_ABBREVIATIONS |= {"Deamidation": "Deamidated"}
#: As in 4C(57.0214) and N-term(42.0106) of FragPipe, and 4_S_57.021464 and 1_V_42.0106_n of Comet.
_ASSIGNED = re.compile(r"(?i)(?:(\d+)[A-Z]|([NC])-term)\(([+-]?[\d.]+)\)")
_OF_COMET = re.compile(r"(\d+)_[SV]_([+-]?[\d.]+)(?:_([NnCc]))?")
#: Fixed modifications, with their residues (^ is the N-terminus). MaxQuant writes none of them.
_FIXED = [
    [*alkylation, *label]
    for label in ([], [("TMT6plex", "^K")], [("TMTpro", "^K")], [("iTRAQ4plex", "^K")])
    for alkylation in ([("Carbamidomethyl", "C")], [], [("Methylthio", "C")])
]
#: In Da. Engines round their masses, and Sage's are 32-bit numbers.
MASS_TOLERANCE = 0.02


def with_modifications(sequence: str, modifications: Iterable[tuple[int, str]]) -> str:
    """Sites count from 1. 0 is the N-terminus, and -1 the C-terminus."""
    parts = ["", *sequence, ""]
    for site, name in modifications:
        if not -1 <= site <= len(sequence):
            raise ValueError(f"has a modification at {site}, outside the peptide")
        parts[site] += f"[{name}]"
    first, *residues, last = parts
    return f"{first and first + '-'}{''.join(residues)}{last and '-' + last}"


def proforma(peptide: str, modifications: str = "", sites: str = "") -> str:
    """A peptide without its charge. Its modifications may stand in it, or in other cells."""
    if sites:
        names = (name.partition("@")[0] for name in modifications.split(";"))
        places = (int(float(site)) for site in sites.split(";"))
        return with_modifications(peptide, zip(places, names, strict=True))
    if modifications not in ("", "-"):
        return with_modifications(peptide, map(_assigned, modifications.split(",")))
    if peptide.isalpha():
        return peptide
    peptide = chemistry.split_charge(peptide)[0]
    flanked = _FLANKED.fullmatch(peptide)
    spelled = chemistry.MODIFICATION.sub(_bracketed, flanked[1] if flanked else peptide)
    # MaxQuant puts a modification of the C-terminus after the closing underscore.
    spelled = spelled.strip("_").replace("_[", "-[").replace("c[", "-[")
    return _LEADING.sub(r"\1-", spelled)


def _assigned(text: str) -> tuple[int, str]:
    if found := _ASSIGNED.fullmatch(text.strip()):
        site, terminus, mass = found.groups()
    elif found := _OF_COMET.fullmatch(text):
        site, mass, terminus = found.groups()
    else:
        raise ValueError(f"has the modification {text!r}, which is not like 4C(57.0214)")
    return {"n": 0, "c": -1}[terminus.lower()] if terminus else int(site), f"{float(mass):+}"


def _bracketed(found: re.Match[str]) -> str:
    name = _SITES_IN_NAME.sub("", found[1] or found[2] or "")
    if name.lower().startswith("unimod:"):
        return f"[{name.upper()}]"
    return f"[{_ABBREVIATIONS.get(name, name)}]"


def with_fixed_modifications(peptide: str, missing_mass: float) -> str:
    """The peptide with the usual fixed modifications, if some of them weigh what it lacks."""
    is_blocked = peptide.startswith("[")
    residues = chemistry.residues_of(peptide) + "^" * (not is_blocked)
    for fixed in _FIXED:
        added = sum(chemistry.shift_of(name) * sum(map(residues.count, at)) for name, at in fixed)
        if abs(added - missing_mass) < MASS_TOLERANCE:
            tags = {residue: f"[{name}]" for name, at in fixed for residue in at}
            pieces = re.findall(r"\[[^\]]*\]|.", peptide)
            start = f"{tags['^']}-" if "^" in tags and not is_blocked else ""
            return start + "".join(piece + tags.get(piece, "") for piece in pieces)
    return peptide
