"""The results of Sage."""

from tims2parquet.inputs.search_results.layout import Layout

SAGE = Layout(
    "Sage",
    {
        "run": "filename",
        "spectrum": "scannr",
        "peptide": "peptide",
        "charge": "charge",
        "protein": "proteins",
        "decoy": "is_decoy|decoy",
        "is_target": "label",
        "rank": "rank",
        "rt": "rt",
        "mobility": "ion_mobility",
        "observed_mass": "expmass",
        "calculated_mass": "calcmass",
        "q_value": "spectrum_q|spectrum_fdr",
        "global_q_value": "peptide_q|peptide_fdr",
        "score": "sage_discriminant_score|hyperscore",
    },
    ("run", "spectrum", "peptide", "charge"),
    "min",
)
