"""The matches of Percolator, on its own or in Crux, and of mokapot."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from tims2parquet.core.arrays import arrow, scalar
from tims2parquet.inputs.columns import Cells
from tims2parquet.inputs.search_results.layout import Layout
from tims2parquet.inputs.values import is_filled, matches

_RUN, _SCAN, _CHARGE = r"^(?P<run>.+)", r"(?P<spectrum>\d{1,9})", r"(?P<charge>\d{1,2})"
#: The id that each engine gives a match. The rank at its end is from before the rescoring.
_IDS = {
    "MSFragger": rf"{_RUN}\.{_SCAN}\.\d+\.{_CHARGE}(?:_\d+)?$",
    "MS-GF+": rf"{_RUN}_SII_\d+_\d+_{_SCAN}_{_CHARGE}_\d+$",
    "Crux": rf"^(?P<run>(?:target|decoy)_\d+)_{_SCAN}_{_CHARGE}_\d+$",
    "Comet": rf"{_RUN}_{_SCAN}_{_CHARGE}_\d+$",
}
_DECOY_FILE = re.compile(r"(?i)(?<!target)(^|[._])decoys?[._](psms|peptides)")


def _parts_of_ids(cells: Cells) -> dict[str, pa.Array]:
    """Take from each match's id what the file has no column for."""
    ids, engine = cells.text("match_id"), pa.repeat(scalar(""), len(cells))
    parts = dict.fromkeys(["run", "spectrum", "charge"], engine)
    for name, pattern in reversed(_IDS.items()):
        found = pc.extract_regex(ids, pattern)
        engine = pc.if_else(found.is_valid(), scalar(name), engine)
        parts = {role: pc.coalesce(pc.struct_field(found, role), parts[role]) for role in parts}
    # Comet leaves out fixed modifications, but its mass has them, and a proton.
    is_weighed = matches(engine, "Comet") & cells.has("calculated_mass")
    marks = {
        "has_proton": is_weighed,
        "may_have_proton": ~is_weighed,
        "is_partial": ~is_weighed & ~matches(engine, "^MS"),
    }
    parts |= {
        role: pc.if_else(arrow(own), scalar("yes"), scalar("")) for role, own in marks.items()
    }
    for role in parts.keys() & cells.roles.keys():
        own = cells.words(role)
        parts[role] = pc.if_else(arrow(is_filled(own)), own, parts[role])
    # Decoys go into a file of their own, which does not mark them.
    if cells.table.path and _DECOY_FILE.search(cells.table.path.name):
        parts["decoy"] = pa.repeat(scalar("yes"), len(cells))
    return parts


PERCOLATOR = Layout(
    "Percolator",
    {
        "match_id": "PSMId|SpecId",
        "run": "filename|run|file",
        "spectrum": "ScanNr|scan|spectrum_id",
        "peptide": "peptide|sequence",
        "charge": "charge",
        "protein": "proteinIds|Proteins|protein id|protein_list",
        "is_target": "Label|is_target",
        "bare_time": "retention_time|ret_time|rt",
        "observed_mz": "spectrum precursor m/z",
        "calculated_mass": "CalcMass|peptide mass",
        "q_value": "mokapot q-value|percolator q-value|q-value",
        "own_score": "posterior_error_prob|mokapot PEP|mokapot_posterior_error_prob|"
        "mokapot score|mokapot q-value|percolator q-value",
    },
    ("match_id|spectrum", "peptide", "q_value", "match_id|own_score"),
    derived=_parts_of_ids,
)
