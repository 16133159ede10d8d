"""The one vocabulary of headings: what each column of a user's own table means."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

#: Seconds in each unit of time.
SECONDS_IN = dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0)
SECONDS_IN |= dict.fromkeys(["min", "mins", "minute", "minutes"], 60.0)

_AXES = {
    "rt": "explicitretentiontime rt retentiontime rettime time expectedrt precursorrt tr rttime",
    "mobility": "explicitionmobility mobility ionmobility im 1k0 drifttime explicitdrifttime "
    "precursorionmobility precursorim precursordt precursorinvk0 arrivaltime td dt",
}
_PARTS = {
    "_lower": "lower low min start from begin",
    "_upper": "upper high max end to stop",
    "_tolerance": "tolerance tol",
    "_window": "window width range",
}
#: Each role's headings, as `heading_key` spells them. The earlier ones are preferred.
HEADINGS = {
    role: keys.split()
    for role, keys in {
        "name": "name target transition id externalid componentname",
        "compound": "compound compoundname moleculename molecule analyte precursorname "
        "analytename metabolite metabolitename lipid lipidname lipidspecies compoundid "
        "componentgroupname groupid",
        "mz": "mz targetmz massmz averagemz rowmz mzmeas mzmed quantion",
        "precursor_mz": "precursormz precursor precursorion q1 q1mz parentmz parention "
        "precmz q1mass precursorionmz",
        "product_mz": "productmz product production fragmentmz q3 q3mz daughtermz daughterion "
        "prodmz q3mass q2 productionmz",
        "formula": "moleculeformula molecularformula formula chemicalformula sumformula "
        "precursorformula",
        "adduct": "precursoradduct adduct adducttype precursortype referenceion",
        # Skyline's headings that start with "Peptide" leave isotope labels out.
        "peptide": "modifiedsequencemonoisotopicmasses modifiedsequenceunimodids "
        "modifiedsequencefullnames labeledpeptide proforma peptidoform modifiedsequence "
        "peptidemodifiedsequencemonoisotopicmasses peptidemodifiedsequenceunimodids "
        "peptidemodifiedsequencefullnames peptidemodifiedsequence modifiedpeptidesequence "
        "modifiedpeptide fullunimodpeptidename peptide peptidesequence sequence",
        "modifications": "assignedmodifications modifications modification mods",
        "sites": "modsites",
        "charge": "precursorcharge charge z chargestate",
        "label": "isotopelabeltype labeltype isotopelabel labelingstate channel",
        # This heading often means something else, so only a word such as "heavy" counts there.
        "label_hint": "label",
        "fragment": "fragmention ionname productname fragment",
        "fragment_type": "fragmenttype fragmentiontype frgtype",
        "fragment_number": "fragmentseriesnumber fragmentnumber fragmentionordinal frgnum",
        "product_charge": "productcharge fragmentcharge frgz",
        "product_formula": "productformula productneutralformula fragmentformula",
        "product_adduct": "productadduct fragmentadduct",
        "loss": "lossneutralmass productneutralloss neutralloss fragmentlosstype losses loss nl",
        "ppm": "ppm ppmtolerance",
        "da": "da",
        "mz_tolerance": "mztolerance mztol masstolerance tolerance",
        "polarity": "polarity ionmode ionpolarity ionizationmode ionisationmode",
        "ms_level": "mslevel msorder",
        "collision_energy": "explicitcollisionenergy collisionenergy ce precursorce",
        "rt": f"{_AXES['rt']} averagert averageexperimentalretentiontime "
        "rowretentiontime bestretentiontime trrecalibrated "
        "normalizedretentiontime",
        "mobility": f"{_AXES['mobility']} averagemobility rowionmobility mob1k0",
        "mobility_unit": "explicitionmobilityunits ionmobilityunits mobilityunit imunits "
        "rowionmobilityunit",
        "decoy": "isdecoy decoy transitionisdecoy precursorisdecoy egisdecoy reverse",
        "is_target": "istarget",
        "target_or_decoy": "targetdecoy decoytarget targetordecoy decoycontaminanttarget",
        "is_confident": "isconfident",
        "q_value": "qvalue qval q spectrumq psmqvalue psmlevelqvalue msgfqvalue percolatorqvalue "
        "mokapotqvalue egqvalue",
        "global_q_value": "globalqvalue peptideq",
        "protein": "protein proteins proteinname proteinid proteinids proteingroup",
        "run": "run runname datafile rawfile filename file",
        "spectrum": "nativeid spectrumid spectrum",
        "rank": "rank hitrank",
    }.items()
} | {
    axis + part: [
        *dict.fromkeys(key for a in axes.split() for w in words.split() for key in (a + w, w + a))
    ]
    for axis, axes in _AXES.items()
    for part, words in _PARTS.items()
}
HEADINGS["rt_lower"] += ["tstart", "minstarttime"]
HEADINGS["rt_upper"] += ["tstop", "maxendtime"]
# Outside MassHunter, a "delta" is more often a measured deviation than a window.
HEADINGS["rt_window"] += ["deltarettime"]
ROLE_OF = {key: role for role, keys in HEADINGS.items() for key in keys}

_UNITS_OF_WINDOWS = {*SECONDS_IN, "ppm", "mda", "ms", "%"}
_WITH_UNITS = ("rt", "mobility", "ppm", "da", "mz_tolerance", "collision_energy")
_PLUS_MINUS = re.compile(r"±|\+/?-")
_BRACKETED = re.compile(r"(.*?)\s*[(\[](.*)[)\]]", re.S)
_TRAILING = re.compile(
    rf"(.*?)(?:[\W_]+(?:in[\W_]+)?({'|'.join(SECONDS_IN)}|ppm|m?da|th|ms|ev)|[ _]*(%))", re.I | re.S
)


class Column(NamedTuple):
    place: int
    heading: str
    #: The heading without its unit, as `heading_key` spells it.
    key: str
    #: The unit that the heading or the file's layout states, spelled likewise; "" if none.
    unit: str

    @property
    def may_hold_ids(self) -> bool:
        """Whether its heading is a bare `precursor`, which is an id in the `spectra` table."""
        return self.key == "precursor" and not self.unit


#: The columns that a table has for each role, the preferred one first.
Roles = dict[str, list[Column]]


def spelled_out(heading: str) -> str:
    """Return a heading in lower case, with a word for the sign of a difference."""
    return re.sub("[δ∆]", "delta ", heading.casefold())


def heading_key(heading: str) -> str:
    """Return what is left of a heading without its letter case, spaces and punctuation."""
    return re.sub(r"[^\w%]|_", "", spelled_out(heading))


def without_unit(heading: str) -> tuple[str, str]:
    """Split a heading from its unit. `rt_min` is a bound here, and no time in minutes."""
    heading = unicodedata.normalize("NFKC", heading)
    if _PLUS_MINUS.search(heading):
        # Whatever such a heading calls it, the value is half of a window.
        name, unit = without_unit(_PLUS_MINUS.sub(" ", heading))
        return re.sub(r"(?i)window|width|range|tol(erance)?", "", name) + " tolerance", unit
    found = _BRACKETED.fullmatch(heading)
    if not found and heading_key(heading) not in ROLE_OF:
        found = _TRAILING.fullmatch(heading)
    return (found[1], heading_key(found[found.lastindex or 2])) if found else (heading, "")


def column_of(place: int, heading: str) -> Column:
    name, unit = without_unit(heading)
    if heading_key(name) in ("start", "end", "stop", "window") and unit in SECONDS_IN:
        name = f"rt {name}"
    # SCIEX has the dwell time under this heading where a method is not scheduled.
    if heading_key(name) == "time" and unit in ("ms", "msec"):
        name = "dwell time"
    role = ROLE_OF.get(heading_key(name))
    # In "Mass [m/z]" the brackets are a part of the name, and `fragment_ppm` is no fragment.
    is_one_name = (
        role is None and heading_key(heading) in ROLE_OF and not _PLUS_MINUS.search(heading)
    )
    if is_one_name or (unit in _UNITS_OF_WINDOWS and not (role or "").startswith(_WITH_UNITS)):
        name, unit = heading, ""
    return Column(place, heading, heading_key(name), unit)


def role_of(heading: str) -> str | None:
    """Return the role of a heading in the vocabulary, if it has one."""
    return ROLE_OF.get(column_of(0, heading).key) if len(heading) < 200 else None


def find_roles(header: Sequence[str]) -> Roles:
    """Look up each heading in the vocabulary."""
    columns = [column_of(place, heading) for place, heading in enumerate(header)]
    roles = {
        role: found
        for role, keys in HEADINGS.items()
        if (found := [column for key in keys for column in columns if column.key == key])
    }
    lower = next(iter(roles.get("rt_lower", ())), None)
    is_alone = not roles.keys() & {"rt", "rt_upper"}
    if lower and is_alone and lower.key.endswith("min") and not lower.unit:
        # With no "RT max" beside it, "RT min" is a time in minutes.
        roles["rt"] = [column._replace(unit="min") for column in roles.pop("rt_lower")]
    return roles


def find_named(header: Sequence[str], headings: Mapping[str, str]) -> Roles:
    """Find the columns that a program calls by its own `headings`, which have | between them."""
    places = {heading_key(heading): k for k, heading in reversed(list(enumerate(header)))}
    roles: Roles = {role: [] for role in headings}
    for role, names in headings.items():
        for name in names.split("|"):
            # The program's own spelling comes before a like heading that somebody has added.
            place = header.index(name) if name in header else places.get(heading_key(name))
            if place is not None and all(each.place != place for each in roles[role]):
                roles[role].append(Column(place, header[place], heading_key(name), ""))
    return {role: columns for role, columns in roles.items() if columns}


def free_names(headings: Iterable[str], taken: Iterable[str], prefix: str) -> list[str]:
    """Put `prefix` before each heading that SQL could not tell from a name that is taken."""
    names, used = [], {name.lower() for name in taken}
    for name in headings:
        while name.lower() in used:
            name = prefix + name
        names.append(name)
        used.add(name.lower())
    return names
