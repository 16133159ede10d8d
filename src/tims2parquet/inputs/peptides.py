"""Each program's way to write a modified peptide, as ProForma.

Each function raises `ValueError` with a cause that can follow the peptide in a message.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from tims2parquet.core.modifications import C_TERMINUS, N_TERMINUS, usual_masses_near
from tims2parquet.core.proforma import (
    TAG,
    residue_masses,
    residues_of,
    split_charge,
    with_square_brackets,
)

#: pepXML and the programs around it give the mass of a terminus together with its H or OH.
TERMINUS_MASSES = {N_TERMINUS: 1.007825, C_TERMINUS: 17.002740}

#: MSFragger puts the charge after the last residue when it writes for Percolator.
_FLANKED = re.compile(r"[A-Z*_-]\.(.*?[A-Z\])])\d?\.[A-Z*_-]")
_LEADING = re.compile(rf"^[n.]?((?:{TAG})+)(?=[A-Z])")
_TRAILING = re.compile(rf"[c._]((?:{TAG})+)$")
_SKYLINE_LABEL = re.compile(r"(?<=[A-Z\]])\{([+-][\d.]+)\}")
_SITE_AND_TAGS = re.compile(rf"([A-Z-]?)((?:{TAG})+)")
_UNSIGNED = re.compile(r"\d{1,5}(?:\.(\d*))?")
_SITES_IN_NAME = re.compile(r" \([^()]*\)$")
_OTHER_NAMES = {
    # These are of MaxQuant, whose old versions write two letters of a name.
    "ox": "Oxidation",
    "ac": "Acetyl",
    "ph": "Phospho",
    "de": "Deamidated",
    "Deamidation": "Deamidated",
    "GlyGly": "GG",
    # These are the labels of MaxQuant and Spectronaut.
    "Lys4": "Label:2H(4)",
    "Lys6": "Label:13C(6)",
    "Lys8": "Label:13C(6)15N(2)",
    "Arg6": "Label:13C(6)",
    "Arg10": "Label:13C(6)15N(4)",
    "Leu7": "Label:13C(6)15N(1)",
    # These are the three-letter codes of Skyline.
    "CAM": "Carbamidomethyl",
    "Oxi": "Oxidation",
    "Pho": "Phospho",
    "1Ac": "Acetyl",
    "Ami": "Amidated",
    "Dea": "Deamidated",
    "1Me": "Methyl",
    "PGQ": "Gln->pyro-Glu",
    "PGE": "Glu->pyro-Glu",
}
#: As in 4C(57.0214) and N-term(42.0106) of FragPipe, and 4_S_57.021464 and 1_V_42.0106_n of Comet.
_OF_FRAGPIPE = re.compile(r"(?i)(?:(\d{1,5})([A-Z])|([NC])-term)\(([+-]?\d+\.?\d*)\)")
_OF_COMET = re.compile(r"(\d{1,5})_[SVP]_([+-]?\d+\.?\d*)(?:_([NnCc]))?")
_UNMODIFIED = ("", "-", "unmodified")


def with_modifications(sequence: str, modifications: Iterable[tuple[int, str]]) -> str:
    """Write modifications into a sequence. Sites count from 1; 0 and -1 are the termini."""
    parts = ["", *sequence, ""]
    for site, name in modifications:
        if not -1 <= site <= len(sequence):
            raise ValueError(f"has a modification at {site}, outside the peptide")
        parts[site] += f"[{name}]"
    first, *residues, last = parts
    return "-".join(filter(None, [first, "".join(residues), last]))


def proforma(peptide: str, modifications: str = "", sites: str = "") -> str:
    """Spell a peptide without its charge. Its modifications may stand in it, or in other cells."""
    if modifications.lower() in _UNMODIFIED:
        return peptide if peptide.isalpha() else _respelled(peptide)
    written = peptide if peptide.isalpha() else _respelled(peptide, reads_masses=False)
    if sites:
        names = [name.partition("@")[0] for name in modifications.split(";")]
        places = [site.removesuffix(".0") for site in sites.split(";")]
        if len(names) != len(places) or not all(re.fullmatch(r"-?\d{1,5}", p) for p in places):
            raise ValueError(f"has the sites {sites!r}, which are not one for each modification")
        return with_modifications(residues_of(written), zip(map(int, places), names, strict=True))
    placed = [_placed(text.strip(), residues_of(written)) for text in modifications.split(",")]
    if all(placed):
        return with_modifications(residues_of(written), filter(None, placed))
    # A summary such as MaxQuant's "2 Oxidation (M)" adds nothing to a peptide that shows the sites.
    if "[" in written:
        return _respelled(peptide)
    raise ValueError(
        f"has the modifications {modifications!r}, which are not like 4C(57.0214). Write them "
        "into the peptide, like PEPM[Oxidation]K"
    )


def _placed(text: str, residues: str) -> tuple[int, str] | None:
    if found := _OF_FRAGPIPE.fullmatch(text):
        site, residue, terminus, mass = found.groups()
        if site and residues[int(site) - 1 : int(site)] != residue.upper():
            raise ValueError(f"has no {residue} at {site}. Correct the modification {text}")
    elif found := _OF_COMET.fullmatch(text):
        site, mass, terminus = found.groups()
    else:
        return None
    # Zeros at the end are dropped, but not so many that the mass would look rounded.
    shift = re.sub(r"(\.\d{3}\d*?)0+$", r"\1", mass if mass[0] in "+-" else f"+{mass}")
    return {"n": 0, "c": -1}[terminus.lower()] if terminus else int(site), shift


def _respelled(peptide: str, reads_masses: bool = True) -> str:
    peptide = split_charge(peptide)[0]
    if flanked := _FLANKED.fullmatch(peptide):
        peptide = flanked[1]
    # In round brackets, a mass without a sign is a shift, as DIA-NN writes it.
    peptide = with_square_brackets(
        _SKYLINE_LABEL.sub(r"[\1]", peptide),
        lambda name: f"+{name}" if _UNSIGNED.fullmatch(name) else name,
    )
    # A modification of the C-terminus follows MaxQuant's closing underscore, or OpenMS's dot.
    peptide = _TRAILING.sub(r"-\1", _LEADING.sub(r"\1-", peptide.strip("_.")))

    def respell(found: re.Match[str]) -> str:
        site = {"": N_TERMINUS, "-": C_TERMINUS}.get(found[1], found[1])
        return found[1] + _respelled_tags(found[2], site, reads_masses)

    return _SITE_AND_TAGS.sub(respell, peptide)


@lru_cache(2**12)
def _respelled_tags(tags: str, site: str, reads_masses: bool) -> str:
    names = []
    for tag in re.findall(TAG, tags):
        name = _SITES_IN_NAME.sub("", tag[1:-1])
        if reads_masses and (unsigned := _UNSIGNED.fullmatch(name)):
            name = _as_shift(name, len(unsigned[1] or ""), site)
        is_accession = name.lower().startswith("unimod:")
        names.append(name.upper() if is_accession else _OTHER_NAMES.get(name, name))
    return "".join(f"[{name}]" for name in names)


def _as_shift(mass: str, decimals: int, site: str) -> str:
    """Read a mass without a sign, which Comet means as a shift and TPP as the residue's total."""
    own = (TERMINUS_MASSES | residue_masses()).get(site, 0.0)
    # No modification takes away most of a residue.
    can_be_total = float(mass) > own - 35
    as_total = usual_masses_near(float(mass) - own, decimals, site)
    # Only TPP writes whole numbers.
    as_shift = usual_masses_near(float(mass), decimals, site) if decimals else []
    if len(as_total) == 1 and not as_shift:
        return f"{as_total[0]:+.6f}"
    if not can_be_total or (as_shift and not as_total):
        return f"+{mass}"
    # The tag stays without a sign, so that the peptide cannot be weighed.
    return mass
