"""The precursors of AlphaDIA, in versions 1 and 2."""

from tims2parquet.inputs.search_results.layout import Layout

ALPHADIA = Layout(
    "AlphaDIA",
    {
        "run": "raw.name|run",
        "peptide": "precursor.sequence|sequence",
        "modifications": "precursor.mods|mods",
        "sites": "precursor.mod_sites|mod_sites",
        "label": "precursor.channel|channel",
        "charge": "precursor.charge|charge",
        "protein": "pg.proteins|proteins|pg.name",
        "decoy": "precursor.decoy|decoy",
        "rt": "precursor.rt.observed|rt_observed",
        "mobility": "precursor.mobility.observed|mobility_observed",
        "observed_mz": "precursor.mz.observed|mz_observed",
        "calculated_mz": "precursor.mz.library|mz_library",
        "q_value": "precursor.qval|qval",
    },
    ("run", "peptide", "modifications", "sites", "charge", "rt"),
    "s",
)
