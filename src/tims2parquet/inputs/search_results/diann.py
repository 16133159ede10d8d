"""The main report of DIA-NN."""

from tims2parquet.inputs.search_results.layout import Layout

DIA_NN = Layout(
    "DIA-NN",
    {
        "run": "Run|File.Name",
        "peptide": "Modified.Sequence",
        "label": "Channel",
        "charge": "Precursor.Charge",
        "protein": "Protein.Group",
        "decoy": "Decoy",
        "rt": "RT",
        "mobility": "IM",
        "calculated_mz": "Precursor.Mz",
        "q_value": "Q.Value",
        "channel_q_value": "Channel.Q.Value",
        "global_q_value": "Global.Q.Value",
        # With matching between runs, the library is made from these runs and has their q-value.
        "library_q_value": "Lib.Q.Value",
    },
    ("run", "peptide", "charge", "rt", "q_value"),
    "min",
)
