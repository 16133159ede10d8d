"""What each search engine calls the columns that we need."""

from collections.abc import Sequence
from dataclasses import dataclass

from tims2parquet.analysis.sheets import heading_key


@dataclass(frozen=True)
class Engine:
    """One layout of results. These are the roles that a column can have:

    run, id (whatever points at the spectrum), charge, protein, decoy and rank;
    peptide, with modifications and sites where those stand apart;
    seconds or minutes, and mobility;
    observed_mz or observed_mass, and calculated_mz or calculated_mass;
    q_value, or what it is estimated from: error_probability, probability, expectation or score.
    """

    name: str
    #: The headings for each role, with | between them. The first that a file has is used.
    headings: dict[str, str]
    #: A file is of this layout if it has a column for each of these roles, likewise with |.
    marks: tuple[str, ...]

    def fits(self, header: Sequence[str]) -> bool:
        roles = self.places(header).keys()
        return all(roles & set(mark.split("|")) for mark in self.marks)

    def places(self, header: Sequence[str]) -> dict[str, int]:
        """The column of each role that the header has."""
        keys = list(map(heading_key, header))
        return {
            role: keys.index(found[0])
            for role, headings in self.headings.items()
            if (found := [key for key in map(heading_key, headings.split("|")) if key in keys])
        }


SAGE = Engine(
    "Sage",
    {
        "run": "filename",
        "id": "scannr",
        "peptide": "peptide",
        "charge": "charge",
        "protein": "proteins",
        "decoy": "is_decoy|label",
        "rank": "rank",
        "minutes": "rt",
        "mobility": "ion_mobility",
        "observed_mass": "expmass",
        "calculated_mass": "calcmass",
        "q_value": "spectrum_q|spectrum_fdr",
        "score": "sage_discriminant_score|hyperscore",
    },
    ("run", "id", "peptide", "charge"),
)
FRAGPIPE = Engine(
    "FragPipe",
    {
        "id": "Spectrum",
        "peptide": "Peptide",
        "modifications": "Assigned Modifications",
        "charge": "Charge",
        "protein": "Protein",
        "decoy": "Is Decoy",
        "seconds": "Retention",
        "mobility": "Ion Mobility",
        "observed_mz": "Observed M/Z",
        "calculated_mass": "Calculated Peptide Mass",
        "q_value": "Qvalue",
        "probability": "Probability|PeptideProphet Probability",
    },
    ("id", "peptide", "modifications", "charge", "seconds"),
)
MAXQUANT = Engine(
    "MaxQuant",
    {
        "run": "Raw file",
        "id": "Scan number|MS/MS scan number",
        "peptide": "Modified sequence",
        "charge": "Charge",
        "protein": "Proteins",
        "decoy": "Reverse|Decoy",
        "minutes": "Retention time",
        "mobility": "1/K0",
        "calculated_mz": "m/z",
        "calculated_mass": "Mass",
        "error_probability": "PEP",
    },
    ("run", "id", "peptide", "charge"),
)
DIA_NN = Engine(
    "DIA-NN",
    {
        "run": "Run|File.Name",
        "peptide": "Modified.Sequence",
        "charge": "Precursor.Charge",
        "protein": "Protein.Group",
        "decoy": "Decoy",
        "minutes": "RT",
        "mobility": "IM",
        "calculated_mz": "Precursor.Mz",
        "q_value": "Q.Value",
    },
    ("run", "peptide", "charge", "minutes", "q_value"),
)
ALPHADIA = Engine(
    "AlphaDIA",
    {
        "run": "raw.name|run",
        "peptide": "precursor.sequence|sequence",
        "modifications": "precursor.mods|mods",
        "sites": "precursor.mod_sites|mod_sites",
        "charge": "precursor.charge|charge",
        "protein": "pg.proteins|proteins|pg.name",
        "decoy": "precursor.decoy|decoy",
        "seconds": "precursor.rt.observed|rt_observed",
        "mobility": "precursor.mobility.observed|mobility_observed",
        "observed_mz": "precursor.mz.observed|mz_observed",
        "calculated_mz": "precursor.mz.library|mz_library",
        "q_value": "precursor.qval|qval",
    },
    ("run", "peptide", "modifications", "sites", "charge", "seconds"),
)
COMET = Engine(
    "Comet",
    {
        "id": "scan",
        "peptide": "plain_peptide",
        "modifications": "modifications",
        "charge": "charge",
        "protein": "protein",
        "rank": "num",
        "seconds": "retention_time_sec",
        "observed_mass": "exp_neutral_mass",
        "calculated_mass": "calc_neutral_mass",
        "expectation": "e-value",
    },
    ("id", "peptide", "modifications", "charge", "observed_mass"),
)
#: A user's own table, rows of the `psms` view, and what `markup` makes of pepXML and mzIdentML.
PLAIN = Engine(
    "a plain table",
    {
        "run": "run|run name|raw file|file name|file",
        "id": "native_id|spectrum_id|spectrum",
        "peptide": "proforma|peptidoform|modified sequence|modified peptide|peptide|sequence",
        "charge": "charge|precursor_charge|z",
        "protein": "protein|proteins",
        "decoy": "is_decoy|decoy",
        "rank": "rank",
        "seconds": "rt|rt (s)|rt (sec)|retention time|retention time (s)",
        "minutes": "rt (min)|retention time (min)",
        "mobility": "mobility|ion_mobility|1/K0",
        "observed_mz": "precursor_mz",
        "observed_mass": "precursor_neutral_mass",
        "calculated_mz": "calculated_mz",
        "calculated_mass": "calc_neutral_pep_mass",
        "q_value": "q_value|qval|q|PSM-level q-value|percolator:Q value|MS-GF:QValue",
        "probability": "interprophet_probability|peptideprophet_probability",
        "expectation": "expect|Comet:expectation value|MS-GF:SpecEValue|X!Tandem:expect|"
        "X\\!Tandem:expect|Mascot:expectation value|OMSSA:evalue|PSM-level e-value",
    },
    ("id|seconds|minutes", "peptide"),
)

_ENGINES = (SAGE, FRAGPIPE, MAXQUANT, DIA_NN, ALPHADIA, COMET, PLAIN)
_PEPTIDE_KEYS = {heading_key(h) for e in _ENGINES for h in e.headings["peptide"].split("|")}
NEEDED = (
    "the columns of Sage, FragPipe, MaxQuant, DIA-NN, AlphaDIA or Comet, or with `peptide`, "
    "`charge` and `native_id` or `rt`"
)


def engine_of(header: Sequence[str]) -> Engine | None:
    # Saved rows of the `psms` view have an engine's columns too, but ours come first.
    engines = (PLAIN,) if {"native_id", "linked_by"} <= {*header} else _ENGINES
    return next((each for each in engines if each.fits(header)), None)


def names_peptides(heading: str) -> bool:
    return heading_key(heading) in _PEPTIDE_KEYS
