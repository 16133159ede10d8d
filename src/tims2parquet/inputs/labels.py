"""The fixed modifications and isotope labels that a program leaves out of a peptide."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.formulas import mass_tables
from tims2parquet.core.modifications import (
    N_TERMINUS,
    is_label_mass,
    modification,
    usual_masses_near,
)
from tims2parquet.core.proforma import TAG, Peptide, Shift

#: The modification of each site.
Scheme = Mapping[str, str]

_LIGHT = {"", "0", "l", "light", "unlabeled", "unlabelled", "native", "false", "no", "endogenous"}
_LIGHT |= {"d0", "m+0", "+0"}
_HEAVY = re.compile(
    r"(?i)^[hm]$|heavy|medium|^labell?ed|\bsi(l|s|lac)\b|13c|15n|18o|\b(c13|n15|2h|d\d)|(k|lys)[468]"
    r"|(r|arg)(6|10)|\+\d+(?![\da-z])|^\d+\.\d\d|aqua|deuter|tmt|itraq"
)
_LYSINES = {4: "Label:2H(4)", 6: "Label:13C(6)", 8: "Label:13C(6)15N(2)"}
_ARGININES = {6: "Label:13C(6)", 10: "Label:13C(6)15N(4)"}
_SILAC: list[Scheme] = [
    {"K": _LYSINES[k], "R": _ARGININES[r]} for k, r in ((8, 10), (4, 6), (6, 10), (6, 6), (8, 6))
]
_SILAC += [{"K": name} for name in _LYSINES.values()]
_SILAC += [{"R": name} for name in _ARGININES.values()]
#: The reagents that label amines, by the channels that DIA-NN's manual gives them.
_REAGENTS = {
    "mTRAQ": {"0": "mTRAQ", "4": "mTRAQ:13C(3)15N(1)", "8": "mTRAQ:13C(6)15N(2)"},
    "Dimethyl": {
        "0": "Dimethyl",
        "2": "Formula:C2H2[2H2]",
        "4": "Dimethyl:2H(4)",
        # Either of these may be called 6, so only a mass can choose between them.
        "6 with 13C": "Dimethyl:2H(4)13C(2)",
        "6 with 2H": "Dimethyl:2H(6)",
        "8": "Dimethyl:2H(6)13C(2)",
    },
}
_ISOBARIC = ["TMT6plex", "TMTpro", "iTRAQ4plex", "iTRAQ8plex"]
#: DIA-NN marks the sites of a label with its name, and before version 2 also with the channel.
_PLACEHOLDER = re.compile(r"([A-Z]?)\[(SILAC|mTRAQ|Dimethyl)(?:-[A-Za-z]-(\w+))?\](-?)")
_RESIDUE = re.compile(rf"([A-Z])((?:{TAG})*)|{TAG}|.")
_SITES = "ACDEFGHIKLMNPQRSTVWY"


def is_heavy(label: str) -> bool:
    """Tell whether a cell that names a label or a channel names another than the light one."""
    return label.casefold().removesuffix(".0") not in _LIGHT


def sounds_heavy(word: str) -> bool:
    """Tell whether a cell that could be any remark names a heavy label."""
    return is_heavy(word) and bool(_HEAVY.search(word))


def is_heavy_form(peptide: Peptide) -> bool:
    """Tell whether a peptide has a label besides isobaric tags, which its light form has too."""
    others = [shift for shift in peptide.shifts if not _is_isobaric(shift)]
    return peptide._replace(shifts=others).has_label


def _is_isobaric(shift: Shift) -> bool:
    """Tell whether a shift is one or two isobaric tags, perhaps with an unlabelled modification."""
    tags = [modification(name).mass for name in (*_ISOBARIC, "TMT2plex")]
    rests = (shift.modification.mass - count * tag for tag in tags for count in (1, 2))
    return any(
        abs(rest) < 0.01
        or (usual_masses_near(rest, 3, shift.sites) and not is_label_mass(rest, shift.sites))
        for rest in rests
    )


@cache
def schemes() -> list[Scheme]:
    """List the usual combinations of an alkylation and a label, the likeliest first."""
    on_amines = [*_ISOBARIC, *(name for each in _REAGENTS.values() for name in each.values())]
    atoms = mass_tables().std_aa_comp
    labels: list[Scheme] = [{}, *_SILAC, *({N_TERMINUS: name, "K": name} for name in on_amines)]
    labels.append({residue: f"Label:15N({atoms[residue]['N']})" for residue in _SITES})
    usual: list[Scheme] = [{"C": "Carbamidomethyl"}, {}, {"C": "Methylthio"}]
    combined = [_combined(alkylation, label) for label in labels for alkylation in usual]
    rarer = [{"C": name} for name in ("Propionamide", "Nethylmaleimide", "Carboxymethyl")]
    return [*combined[: len(usual)], *rarer, *combined[len(usual) :]]


def _combined(first: Scheme, second: Scheme) -> Scheme:
    shared = {site: f"{first[site]}][{second[site]}" for site in first.keys() & second.keys()}
    return {**first, **second, **shared}


@cache
def _scheme_masses(only_labels: bool) -> NDArray[np.float64]:
    """Return what each scheme adds to each site."""

    def mass(names: str) -> float:
        parts = map(modification, filter(None, names.split("][")))
        return sum(each.mass for each in parts if each.is_label or not only_labels)

    sites = _SITES + N_TERMINUS
    return np.array([[mass(scheme.get(site, "")) for site in sites] for scheme in schemes()])


def added_masses(peptide: str, only_labels: bool = False) -> NDArray[np.float64]:
    """Return the mass that each of the `schemes`, or only its isotope label, adds to a peptide."""
    counts = Counter(letter for letter, tags in _RESIDUE.findall(peptide) if _is_free(letter, tags))
    counts[N_TERMINUS] = not peptide.startswith("[")
    return _scheme_masses(only_labels) @ [counts[site] for site in _SITES + N_TERMINUS]


def _is_free(letter: str, tags: str) -> bool:
    """Tell whether a scheme applies to a residue. A cysteine or an amine reacts only once."""
    return not tags or letter not in "CK"


def with_scheme(peptide: str, scheme: Scheme) -> str:
    """Write a scheme's modifications into a peptide."""

    def tagged(found: re.Match[str]) -> str:
        applies = found[1] in scheme and _is_free(found[1], found[2])
        return f"{found[0]}[{scheme[found[1]]}]" if applies else found[0]

    is_open = N_TERMINUS in scheme and not peptide.startswith("[")
    return (f"[{scheme[N_TERMINUS]}]-" if is_open else "") + _RESIDUE.sub(tagged, peptide)


def with_missing_mass(peptide: str, readings: Sequence[float], tolerance: float) -> str:
    """Add the scheme that weighs what a peptide lacks, if there is one.

    Where the missing mass has several `readings`, the one with the likelier scheme is taken.
    """
    # Rounding lets the likelier of two schemes win that differ only by errors of arithmetic.
    errors = np.abs(added_masses(peptide) - np.array(readings)[:, None]).round(5)
    fitting = [int(each.argmin()) for each in errors if each.min() <= tolerance]
    return with_scheme(peptide, schemes()[min(fitting)]) if fitting else peptide


def channel_in(peptide: str) -> str:
    """Return the channel that DIA-NN has written into a peptide, or ""."""
    found = _PLACEHOLDER.search(peptide) if "-" in peptide else None
    return (found[3] or "") if found else ""


def channel_forms(peptide: str, channel: str) -> list[str]:
    """List what a peptide can be whose label DIA-NN has only marked.

    The first form is the channel's, if its name tells its mass, and otherwise the light one.
    """
    if not (found := _PLACEHOLDER.search(peptide)):
        return [peptide]
    choices: list[Scheme] = [{}, *_SILAC]
    if names := _REAGENTS.get(found[2]):
        ordered = sorted(names, key=lambda own: own != channel)
        choices = [dict.fromkeys(["", *_SITES], names[own]) for own in ordered]

    def form(scheme: Scheme) -> str:
        def replaced(mark: re.Match[str]) -> str:
            if mark[2] != found[2]:
                return mark[0]
            letter = mark[1]
            # Only a terminus has no letter, and its hyphen goes with its tag.
            hyphen = mark[4] if letter or letter in scheme else ""
            return (f"{letter}[{scheme[letter]}]" if letter in scheme else letter) + hyphen

        return _PLACEHOLDER.sub(replaced, peptide)

    return list(dict.fromkeys(map(form, choices)))
