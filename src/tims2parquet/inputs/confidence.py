"""Which rows of a search result or a list are identifications, and which are decoys."""

from tims2parquet.inputs.columns import Cells
from tims2parquet.inputs.values import Flags, Floats, matches

#: A match must pass this, in its run and across runs, to count as an identification.
MOST_Q_VALUE = 0.01

_DECOY = r"(?:decoy|rev|reverse|reversed|xxx)[_-][^;,]*"
#: A list is not expected to have decoys, and may well have the proteins Rev and Rev-erb.
_CLEAR_DECOY = r"(?:decoy[_-]|rev__|rev_(?:sp|tr)\||xxx_)[^;,]*"
#: Percolator's input labels a decoy with -1, and mokapot's output with False.
_DECOY_LABEL = r"(?i)^((-1|0)(\.0)?|false|f|no|n|decoy)$"
DECOY_ROLES = ("decoy", "is_target", "target_or_decoy")


def is_confident(is_decoy: Flags, is_best: Flags, q_value: Floats, global_q_value: Floats) -> Flags:
    """Tell which matches are identifications. This is the package's only rule for that.

    A match is one if it is no decoy, is its spectrum's best hit, and passes `MOST_Q_VALUE` in its
    run. Where it has a q-value across runs, that must pass too.
    """
    return ~is_decoy & is_best & (q_value <= MOST_Q_VALUE) & ~(global_q_value > MOST_Q_VALUE)


def decoys_in(cells: Cells, is_list: bool = False) -> Flags:
    """Go by the table's own marks, or else by proteins that are all named like decoys."""
    if cells.roles.keys() & DECOY_ROLES:
        kind = cells.words("target_or_decoy")
        cells.refuse(
            ~matches(kind, r"(?i)^(|t|target|d|decoy|c|contaminant)$"),
            "it is not clear whether this row is a decoy. Write `target` or `decoy`.",
        )
        is_decoy = cells.flags("decoy") | matches(kind, r"(?i)^d")
        return is_decoy | (matches(cells.words("is_target"), _DECOY_LABEL) & cells.has("peptide"))
    is_labelled = matches(cells.words("label_hint"), r"(?i)^(-1|decoy)$") & cells.has("peptide")
    decoy = _CLEAR_DECOY if is_list else _DECOY
    return is_labelled | matches(cells.text("protein"), rf"(?i)^(\['?)?{decoy}([;,] ?'?{decoy})*$")
