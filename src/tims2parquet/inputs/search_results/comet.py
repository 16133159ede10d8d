"""The text file of Comet."""

import pyarrow as pa

from tims2parquet.core.arrays import scalar
from tims2parquet.inputs.columns import Cells
from tims2parquet.inputs.search_results.layout import Layout


def _run_in_title(cells: Cells) -> dict[str, pa.Array]:
    """Take the searched file from the line above the header, where it follows Comet's version."""
    title = [cell.strip('" ') for cell in cells.table.title.split(cells.table.separator)]
    if len(title) < 2 or not title[0].startswith("CometVersion"):
        return {}
    return {"run": pa.repeat(scalar(title[1]), len(cells))}


COMET = Layout(
    "Comet",
    {
        "run": "run",
        "spectrum": "scan",
        "peptide": "plain_peptide",
        "modifications": "modifications",
        "charge": "charge",
        "protein": "protein",
        "rank": "num",
        "rt": "retention_time_sec",
        "observed_mass": "exp_neutral_mass",
        "calculated_mass": "calc_neutral_mass",
        "expectation": "e-value",
    },
    ("spectrum", "peptide", "modifications", "charge", "observed_mass"),
    "s",
    _run_in_title,
)
