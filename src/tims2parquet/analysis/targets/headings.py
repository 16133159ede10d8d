"""What each column of a target list means, from its heading."""

import re
import warnings
from dataclasses import dataclass

from tims2parquet.analysis.sheets import Sheet, SheetWarning, heading_key
from tims2parquet.errors import QueryError

_AXES = {
    "rt": ("rt", "retentiontime", "rettime", "time", "expectedrt", "explicitretentiontime"),
    "mobility": ("mobility", "ionmobility", "im", "1k0", "drifttime", "explicitionmobility"),
}
_PARTS = {
    "": ("",),
    "_lower": ("lower", "low", "min", "start", "from", "begin"),
    "_upper": ("upper", "high", "max", "end", "to", "stop"),
    "_tolerance": ("tolerance", "tol"),
    "_window": ("window", "width", "delta"),
}
#: The headings of each column, without case, spaces and punctuation. Of those in `_RANKED`, the
#: first that a list has is used. Any other column may be given only once.
HEADINGS = {
    "name": ["name", "target", "transition", "id"],
    "compound": [
        "compound",
        "compoundname",
        "moleculename",
        "molecule",
        "analyte",
        "precursorname",
    ],
    "mz": ["mz", "targetmz"],
    "precursor_mz": ["precursormz", "precursor", "precursorion", "q1", "q1mz", "parentmz"],
    "product_mz": ["productmz", "product", "production", "fragmentmz", "q3", "q3mz"],
    "formula": ["moleculeformula", "molecularformula", "formula", "chemicalformula", "sumformula"],
    "adduct": ["precursoradduct", "adduct"],
    "peptide": [
        *(
            "peptidemodifiedsequencemonoisotopicmasses",
            "modifiedsequence",
            "peptidemodifiedsequence",
        ),
        *(
            "modifiedpeptidesequence",
            "modifiedpeptide",
            "proforma",
            "peptide",
            "peptidesequence",
            "sequence",
        ),
    ],
    "charge": ["precursorcharge", "charge", "z"],
    "fragment": ["fragmention", "ionname", "productname"],
    "ppm": ["ppm", "ppmtolerance"],
    "da": ["da"],
    "mz_tolerance": ["mztolerance", "mztol", "masstolerance", "tolerance"],
    "polarity": ["polarity", "ionmode"],
    "ms_level": ["mslevel"],
    "collision_energy": ["explicitcollisionenergy", "collisionenergy", "ce"],
    "mobility_unit": ["explicitionmobilityunits", "ionmobilityunits", "mobilityunit"],
} | {
    axis + part: list(
        dict.fromkeys(key for a in axes for word in words for key in (a + word, word + a))
    )
    for axis, axes in _AXES.items()
    for part, words in _PARTS.items()
}
_RANKED = {
    "name",
    "compound",
    "formula",
    "adduct",
    "peptide",
    "charge",
    "fragment",
    "collision_energy",
}
_COLUMN_OF = {key: column for column, keys in HEADINGS.items() for key in keys}
_IONS = ("mz", "precursor_mz", "product_mz", "formula", "peptide")
NEEDED = "an `mz` column (or `precursor_mz`, `formula` or `peptide`)"

#: Seconds in each unit of time.
SECONDS = dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0)
SECONDS |= dict.fromkeys(["min", "mins", "minute", "minutes"], 60.0)
_BRACKETED = re.compile(r"(.*?)\s*[(\[](.*)[)\]]", re.S)
_TRAILING = re.compile(
    rf"(.*?)[\W_]+(?:in[\W_]+)?({'|'.join(SECONDS)}|ppm|da|th|ms|ev)", re.I | re.S
)

# A heading with one of these words narrows what is extracted, so it must not be passed over.
_FILTER_WORDS = {
    "rt": {"rt", "retention", "time", "elution", "minutes", "seconds", "start", "end", "stop"},
    "mobility": {"mobility", "im", "drift", "k0"},
    "": {
        "tolerance",
        "tol",
        "window",
        "ppm",
        "mz",
        "polarity",
        "run",
        "lower",
        "upper",
        "min",
        "max",
    },
}
# Lists from these tools have times in minutes, and many columns that only describe a target.
_TOOLS = {
    "Skyline": {
        "explicitretentiontime",
        "peptidemodifiedsequence",
        "moleculelistname",
        "fragmention",
    },
    "DIA-NN": {"precursorid", "strippedsequence"},
    "MassHunter": {"deltarettime", "ms1res"},
}


@dataclass(frozen=True)
class Column:
    place: int
    heading: str
    #: What the heading states, as a key; "" if nothing.
    unit: str


def names_ions(heading: str) -> bool:
    return _COLUMN_OF.get(_split(heading)[0]) in _IONS


def states_own_mz(heading: str) -> bool:
    """Whether a column can ask for another m/z than that of a row's precursor."""
    return _COLUMN_OF.get(_split(heading)[0]) in ("mz", "product_mz")


def _split(heading: str) -> tuple[str, str]:
    """A heading's key and its unit. `rt_min` is a bound here, and no time in minutes."""
    whole = heading_key(heading)
    found = _BRACKETED.fullmatch(heading)
    if not found and whole not in _COLUMN_OF:
        found = _TRAILING.fullmatch(heading)
    return (heading_key(found[1]), heading_key(found[2])) if found else (whole, "")


def find_columns(sheet: Sheet) -> tuple[dict[str, Column], str | None]:
    """The columns that are used, by our names; and the tool that wrote the list, if we know it."""
    parts = [_split(heading) for heading in sheet.header]
    keys = {key for key, _ in parts}
    tool = next((name for name, marks in _TOOLS.items() if marks & keys), None)
    if {"RT.Start", "RT.Stop"} & set(sheet.header):
        tool = "DIA-NN"
    columns = {}
    for name, known in HEADINGS.items():
        places = [k for key in known for k, (found, _) in enumerate(parts) if found == key]
        if name == "rt" and tool == "Skyline":
            # A report may have the measured time beside the explicit one.
            places = sorted(places, key=lambda k: not parts[k][0].startswith("explicit"))[:1]
        if len(places) > 1 and name not in _RANKED:
            both = " and ".join(sheet.header[k] for k in places)
            raise QueryError(f"{sheet.source} gives {name} twice, as {both}. Keep one.")
        if places:
            columns[name] = Column(places[0], sheet.header[places[0]], parts[places[0]][1])
    lower = columns.get("rt_lower")
    if (
        lower
        and heading_key(lower.heading).endswith("min")
        and not lower.unit
        and not columns.keys() & {"rt", "rt_upper"}
    ):
        # With no "RT max" beside it, "RT min" is a time in minutes.
        columns["rt"] = Column(columns.pop("rt_lower").place, lower.heading, "min")
    _report_unused(sheet, columns, tool)
    return columns, tool


def _report_unused(sheet: Sheet, columns: dict[str, Column], tool: str | None) -> None:
    used = {column.place for column in columns.values()}
    unused = [heading for k, heading in enumerate(sheet.header) if heading and k not in used]
    if tool or not unused:
        return
    for heading in unused:
        spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", heading).casefold().replace("m/z", "mz")
        words = set(re.findall(r"[^\W_]+", spaced))
        if any(words & marks for marks in _FILTER_WORDS.values()):
            raise QueryError(
                f"{sheet.source} has the column {heading!r}, which looks like a filter but is not "
                f"one that we know. Rename it to one of these, or remove it: {', '.join(HEADINGS)}."
            )
    warnings.warn(
        f"{sheet.source} has columns that are not used: {', '.join(unused)}.",
        SheetWarning,
        stacklevel=2,
    )
