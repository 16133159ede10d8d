"""The main report of DIA-NN."""

import pyarrow as pa
import pyarrow.compute as pc

from tims2parquet.core.arrays import scalar
from tims2parquet.inputs.columns import Cells
from tims2parquet.inputs.search_results.layout import Layout


def _channels_and_runs(cells: Cells) -> dict[str, pa.Array]:
    """Take each row's channel from its column or a tag such as (mTRAQ-n-4), and its run."""
    channel = cells.words("label")
    for role in ("peptide", "precursor_id"):
        # Looking for a hyphen is far quicker than the pattern, and most reports have no channels.
        if pc.match_substring(texts := cells.text(role), "-").true_count:
            tag = pc.extract_regex(texts, r"\(\w+-[A-Za-z]-(?P<channel>\w+)\)")
            own = pc.struct_field(tag, "channel").fill_null(scalar(""))
            channel = pc.if_else(pc.equal(channel, scalar("")), own, channel)
    return {"label": channel, "run": in_folders(cells.text("run"), cells)}


def in_folders(runs: pa.Array, cells: Cells) -> pa.Array:
    """Put the folder of the role `path` before each run, since two runs may have one name."""
    if "path" not in cells or cells.roles["path"] in map(cells.roles.get, ("run", "engine_run")):
        return runs
    folders = pc.replace_substring_regex(pc.utf8_rtrim(cells.text("path"), "/\\"), r"[^/\\]*$", "")
    return pc.binary_join_element_wise(folders, runs, scalar(""))


DIA_NN = Layout(
    "DIA-NN",
    {
        "run": "Run|File.Name",
        "peptide": "Modified.Sequence",
        "path": "File.Name",
        "label": "Channel",
        "precursor_id": "Precursor.Id",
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
    _channels_and_runs,
)
