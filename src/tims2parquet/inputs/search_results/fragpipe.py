"""The results of FragPipe."""

from tims2parquet.inputs.search_results.layout import Layout

FRAGPIPE = Layout(
    "FragPipe",
    {
        "spectrum": "Spectrum",
        "peptide": "Peptide",
        "modifications": "Assigned Modifications",
        "charge": "Charge",
        "protein": "Protein",
        "decoy": "Is Decoy",
        "rt": "Retention",
        "mobility": "Ion Mobility",
        "observed_mz": "Observed M/Z",
        "calculated_mass": "Calculated Peptide Mass",
        "q_value": "Qvalue",
        "probability": "Probability|PeptideProphet Probability",
    },
    ("spectrum", "peptide", "modifications", "charge", "rt"),
    "s",
)
