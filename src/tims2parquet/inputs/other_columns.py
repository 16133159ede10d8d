"""The columns of a target list that are not in the vocabulary: refused, or carried along.

A column is refused only in rows where it has a value, and where it could change which ion is meant
or where to look for it.
"""

import re
from typing import NamedTuple

import numpy as np

from tims2parquet.inputs.columns import Cells
from tims2parquet.inputs.confidence import DECOY_ROLES
from tims2parquet.inputs.headings import (
    SECONDS_IN,
    column_of,
    heading_key,
    spelled_out,
    without_unit,
)
from tims2parquet.inputs.values import Flags, is_filled, matches


def _set(words: str) -> set[str]:
    return set(words.split())


#: A heading that starts with one of these words is carried, whatever follows.
_NOTES = _set("note notes comment comments remark remarks")
#: A heading with one of these words is about something else than the ion's place.
_DESCRIPTIVE = _set(
    "dwell score error err rank intensity area height fwhm quantity ratio count res resolution "
    "trigger name id ids group concentration conc correlation corr probability quality protein "
    "gene date collection incubation injection proportion by integration integ"
)
#: These columns of Skyline and others describe how something was measured or found.
_KNOWN = _set(
    "fullscanfilterwidth isolationwidth isolationwindow irtsourcespecific "
    "intlabeledpeptide intmodifiedpeptide precursorsperpeptide "
    "excludefromassay"
)
_TIME = _set("rt irt retention elution tr ri ert rrt drt")
_MOBILITY = _set("mobility im iim ims tims dtims drift arrival k0 ko ccs ook0 invk0 dt")
_ADJUSTING = _set(
    "window tolerance tol offset shift range width margin start end stop begin left right min max "
    "lower upper low high from to delta correction before after drt"
)
#: A heading of these words alone names a range or a place, without saying on which axis.
_VAGUE = _ADJUSTING | _set("time times minutes seconds apex peak expected extraction search scan")
_MASS = _set("mz mass")
_WIDTH = _set("ppm mda da dalton tolerance tol accuracy window")
_PRODUCT = _set(
    "product products fragment fragments daughter q3 transitions quantifier quant msms prod ms2 q2"
)
_PRECURSOR = _set("precursor parent q1 isolation")
_OF_ION = _MASS | _set("ion ions")
_CHANGING = _set(
    "label labels labeled labelled labeling labelling isotope isotopes isotopic isotopologue heavy "
    "channel sil sis silac deuterium deuterated 13c c13 15n n15 adduct adducts loss losses glycan "
    "modification modifications modified mod mods ptm ptms charge charges derivative "
    "derivatization derivatisation shift offset delta tms tbdms meox fixed static term "
    "deuteriums tracer alkylation phospho oxidation carbamidomethyl cys aqua "
    "disulfide disulfides disulphide cyclic amidated amidation acetyl acetylated acetylation "
    "methylation biotin tmt tmtpro itraq dimer multimer crosslink crosslinker"
)
_CHANGING_STEMS = "heavy|label|isotop|modif|phosphoryl|oxidi[sz]|deuter"
#: Only a whole cell counts, since "ferritin heavy chain" names no label.
_HEAVY = (
    r"^(H|d\d{1,2}|(U-?)?(13C\d*|15N\d*)+|SI[LS]|AQUA|[KR]\+\d+|K[468]|R(6|10)|K8R10"
    r"|(?i:lys[468]|arg(6|10)|(heavy|(isotop\w*|heavy)?[ -]?labell?ed|deuterated)"
    r"( (standard|peptide|form|isotope))?))$"
)
_FRAGMENT = r"^[by]\d{1,2}($|[ +^(/-])"
_ADDUCT = (
    r"^([\[(]\d?M ?[+\x{2212}\x{2013}-] ?\d?[A-Z(].*[\])]|[\[(]\d?M[\])] ?[+-]"
    r"|\d?M ?[+-] ?\d?[A-Z][\w+-]*$)"
)
_OF_PROTONS = r"^[\[(]?M ?\+ ?\d?H[\])]?[\d+]*$"
#: A column of adducts whose heading has only these words is that of the row's own ion.
_OF_OWN_ADDUCT = _set("ion ions type species adduct adducts name form precursor annotation")
_MODIFIED = r"^[_.]?[A-Z]*[\[(]([+-]?\d|(?i:unimod|oxid|carbam|phospho|acetyl|common|label))"
_MODIFIED += r"|^(Carbamidomethyl|Oxidation|Acetyl|Phospho|TMT\w*|Dimethyl)($| ?[(@])"
_TRANSITION = r"^\d+\.?\d* ?(->|>|→) ?\d+\.?\d*$"
_DECOY_MARK = r"(?i)^(decoy|d|true|yes|y|\+|-?1)$"
_OF_VERDICTS = r"(is)?(pass(ed|es)?(threshold|filter)?|valid(ated)?|accepted|confiden(t|ce))"
_FLAG = r"(?i)^(|true|false|yes|no|0|-?1)$"
_POLARITY = r"(?i)^((esi|apci) ?([+-]|pos|neg)|(pos|neg)([a-z]tive)?( ion)?( mode)?)$"
_NOTHING = r"(?i)^([+-]?0[.,]?0*|false|no|unmodified|light|M\+0)$"


class Knowledge(NamedTuple):
    """What the vocabulary's columns have told of each row."""

    #: Whether its m/z was computed, and not stated.
    is_computed: Flags
    is_fragment: Flags
    has_time: Flags
    has_mobility: Flags


def with_label_columns(cells: Cells) -> Cells:
    """Give the role `label_hint` to a column whose cells name labels, whatever its heading."""
    for place in unused_places(cells) if cells.roles.keys() & {"formula", "peptide"} else ():
        heading, words = cells.table.header[place], cells.words_at(place)
        is_heavy = matches(words, _HEAVY)
        is_light = matches(words, "(?i)^(l|light|unlabell?ed|native|endogenous|analyte|d0|)$")
        # H or K8 may be a well, and so counts only among the names of labels.
        if (is_heavy & ~matches(words, r"^[HKR]\d*$")).any() or (
            is_heavy.any() and (is_heavy | is_light).all()
        ):
            hints = [column_of(place, heading), *cells.roles.get("label_hint", ())]
            return Cells(cells.table, cells.batch, cells.roles | {"label_hint": hints})
    return cells


def with_adduct_column(cells: Cells) -> Cells:
    """Give the role `adduct` to a column of adducts whose heading, such as `Species`, is vague."""
    for place in () if "adduct" in cells else unused_places(cells):
        heading, words = cells.table.header[place], cells.words_at(place)
        if {*_words(heading)} <= _OF_OWN_ADDUCT:
            is_adduct = matches(words, _ADDUCT)
            if is_adduct.any() and (is_adduct | ~is_filled(words)).all():
                roles = cells.roles | {"adduct": [column_of(place, heading)]}
                return Cells(cells.table, cells.batch, roles)
    return cells


def unused_places(cells: Cells) -> list[int]:
    """List the columns that have no role, other than those that are marked as notes."""
    used = {column.place for columns in cells.roles.values() for column in columns}
    header = cells.table.header
    return [place for place, name in enumerate(header) if place not in used and not _is_note(name)]


def refuse_unknown_verdicts(cells: Cells, is_match: Flags) -> None:
    """Refuse the columns without a role that could say that a row is false.

    Any row may be a decoy, but only one that `is_match` has a q-value or a rank of a search.
    """
    for column in cells.roles.get("label_hint", ()):
        is_flag = matches(cells.words_at(column.place), r"(?i)^(true|false)$")
        cells.refuse(
            is_flag & cells.has("peptide"),
            f"{column.heading!r} may mark labels or targets. Call it `is_target`, or `label type` "
            "with the words light and heavy.",
        )
    for place in [*unused_places(cells), *(each.place for each in cells.roles.get("name", ()))]:
        heading, words = cells.table.header[place], cells.words_at(place)
        key, rows = heading_key(heading), np.zeros(len(cells), np.bool_)
        if not cells.roles.keys() & DECOY_ROLES:
            rows |= matches(words, _DECOY_MARK if "decoy" in key else r"(?i)^decoy$")
            if "target" in key and matches(words, _FLAG).all():
                rows |= cells.has("peptide") & matches(words, r"(?i)^(false|no|0|-1)$")
        if re.fullmatch(_OF_VERDICTS, key) and "is_confident" not in cells:
            rows |= is_match & matches(words, r"(?i)^(false|no|0|low|medium|doubtful)$")
        if "q_value" not in cells and ("qval" in key or {"q", "fdr"} & {*_words(heading)}):
            rows |= is_match & is_filled(words)
        if "rank" not in cells and re.fullmatch(r"(hit|psm|match|search|engine)+rank", key):
            rows |= is_match & is_filled(words) & ~matches(words, r"^1([.,]0*)?$")
        cells.refuse(
            rows,
            f"{heading!r} may say that this row is false, but is no known heading. Call it "
            f"`decoy`, `q_value`, `rank` or `is_confident`, or keep it as a remark by calling "
            f"it 'note {heading}'.",
        )


def refuse_unknown_filters(cells: Cells, known: Knowledge) -> None:
    """Refuse the columns without a role that could change what some row asks for."""
    used = {column.place for columns in cells.roles.values() for column in columns}
    for place in range(len(cells.table.header)):
        if place not in used:
            refuse_column(cells, place, _rows_at_risk(cells, place, known))
        if place not in used and heading_key(heading := cells.table.header[place]).endswith(
            "light"
        ):
            # Here it is "false" that asks for another ion.
            is_heavy = matches(cells.words_at(place), r"(?i)^(false|no|0)$") & known.is_computed
            cells.refuse(is_heavy, f"{heading!r} asks for a label. Call the column `label type`.")
        if place not in used or place in (each.place for each in cells.roles.get("name", ())):
            refuse_column(cells, place, _names_other_ions(cells, place, known))


def is_surely_a_filter(heading: str) -> bool:
    """Tell whether a heading names a window or a label, in words that no search engine uses."""
    words = set(_words(without_unit(heading)[0]))
    is_moving = words & _set("offset shift") and words & (_TIME | _MOBILITY)
    is_window = is_moving or words & _set("window tolerance tol margin")
    is_of_axis = words <= _VAGUE | _TIME | _MOBILITY | _WIDTH | _MASS | _PRECURSOR - {"isolation"}
    return bool(is_window and is_of_axis) or words - {"is"} == {"heavy"}


def _rows_at_risk(cells: Cells, place: int, known: Knowledge) -> Flags | bool:
    """Tell which rows a column could change, going by the words of its heading."""
    name, unit = without_unit(cells.table.header[place])
    if column_of(place, cells.table.header[place]).key == "dwelltime":
        return False
    words = {"ccs"} if "crosssection" in heading_key(name) else set(_words(name))
    if not words or _is_note(name) or heading_key(name) in _KNOWN or words & _DESCRIPTIVE:
        return False
    if unit in SECONDS_IN and not words <= _OF_ION | _PRODUCT | _PRECURSOR:
        words.add("rt")
    if words & (_TIME | _MOBILITY):
        # Another value on an axis is a remark where the row has its own.
        has_own = known.has_time if words & _TIME else known.has_mobility
        return bool(words & _ADJUSTING) or ~has_own
    if words <= _VAGUE | _WIDTH | _MASS and not words <= _MASS:
        return True
    if unit in ("ppm", "mda", "min") and words <= _OF_ION | _PRODUCT | _PRECURSOR:
        return True
    if words & _set("polarity tolerance") or _has_polarities(words, cells, place):
        return True
    if words & _PRODUCT and words <= _PRODUCT | _OF_ION | _set("formula type 1 2 3"):
        return ~known.is_fragment & ~cells.has("product_mz")
    if words & _PRECURSOR and words <= _PRECURSOR | _OF_ION:
        return ~known.is_fragment & ~known.is_computed & ~cells.has("precursor_mz")
    if "isotope" in words:
        # A precursor's m/z may or may not be that of the isotope peak that such a column names.
        return known.is_computed | (~cells.has("mz") & ~cells.has("product_mz"))
    is_changing = words & _CHANGING or ("ion" in words and words <= _set("ion type form species"))
    is_count_of_isotopes = re.fullmatch(r"(?i)m ?\+ ?[nix]?|[n#]? ?d", name)
    if is_changing or is_count_of_isotopes or words == {"l", "h"}:
        return known.is_computed
    if re.search(_CHANGING_STEMS, heading_key(name)):
        return known.is_computed
    return known.is_computed & ~known.is_fragment if "fragment" in words else False


def _names_other_ions(cells: Cells, place: int, known: Knowledge) -> Flags | bool:
    """Tell in which rows a cell reads like a part of the ion, whatever its heading is."""
    is_bare_precursor = ~known.is_fragment & ~cells.has("product_mz")
    if _is_note(cells.table.header[place]):
        return False
    words, heading = cells.words_at(place), {*_words(cells.table.header[place])}
    is_of_ions = bool(heading & _set("ion ions srm mrm"))
    is_fragment = matches(words, _FRAGMENT) & (cells.has("peptide") | is_of_ions)
    is_adduct = matches(words, _ADDUCT) & ~cells.has("adduct")
    # Beside a stated m/z an adduct tells only the polarity, and a peptide has protons anyway.
    is_adduct &= np.where(known.is_computed, ~matches(words, _OF_PROTONS), ~cells.has("polarity"))
    is_modified = matches(words, _MODIFIED) & matches(cells.words("peptide"), "^[A-Z]+(/\\d+)?$")
    is_modified &= ~cells.has("modifications")
    is_transition = matches(words, _TRANSITION)
    if is_of_ions:
        is_transition |= matches(words, r"^\d{2,4}([.,]\d*)?$") & cells.has("precursor_mz")
    is_product = (is_transition | is_fragment) & is_bare_precursor
    is_polarity = matches(words, _POLARITY)
    is_polarity &= (is_polarity | ~is_filled(words)).all()
    is_polarity &= ~cells.has("polarity") & ~cells.has("adduct")
    return is_product | is_adduct | is_polarity | (known.is_computed & is_modified)


def _is_note(heading: str) -> bool:
    return next(iter(_words(heading)), "") in _NOTES


def _words(heading: str) -> list[str]:
    spaced = re.sub(r"(?<=[A-Za-z][a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", heading)
    spaced = spelled_out(spaced).replace("m/z", "mz")
    return re.findall(
        r"[^\W_]+",
        re.sub(r"\b(rt|mz|retention|n(?=13c|15n|c13|n15))(?=[a-z\d]{3})", r"\1 ", spaced),
    )


def _has_polarities(words: set[str], cells: Cells, place: int) -> bool:
    if not words & _set("mode esi apci ionization ionisation sign pol pos neg"):
        return False
    return bool(
        matches(cells.words_at(place), r"(?i)^(esi ?)?([+pn-]|(pos|neg)([a-z]tive)?)$").any()
    )


def refuse_column(cells: Cells, place: int, rows: Flags | bool = True) -> None:
    """Refuse a column that cannot be applied, if it has a value in one of some `rows`."""
    if np.any(rows):
        words, heading = cells.words_at(place), cells.table.header[place]
        cells.refuse(
            rows & is_filled(words) & ~matches(words, _NOTHING),
            f"there is a value for {heading!r}, which looks like a filter or a part of the ion, "
            "but cannot be applied. Give the column a heading that the manual lists for target "
            f"lists, remove it, or keep it as a remark by calling it 'note {heading}'.",
        )
