"""Searching the identifications, and the view that shows the evidence for one."""

from typing import Any

from tims2parquet.core.chemistry import ISOTOPE_STEP
from tims2parquet.core.proforma import NO_RESIDUE
from tims2parquet.dataset import Dataset
from tims2parquet.sql.constants import literal
from tims2parquet.viewer.app.frames import Frames

_MOST_MATCHES, _ISOTOPES = 100, 3
# What the chromatograms show on each side of the spectrum, and the map of the precursor.
_SECONDS, _MZ = 45, 6

# A sequence is found whatever its modifications are, and whole peptides come before longer ones.
_SEARCH = """
SELECT run, spectrum, peptide, charge, q_value, rt, coalesce(calculated_mz, precursor_mz) AS mz
FROM (SELECT *, upper(regexp_replace(peptide, {no_residue}, '', 'g')) AS bare_ FROM psms)
WHERE spectrum IS NOT NULL AND is_decoy IS NOT TRUE AND (
    contains(bare_, {text}) OR contains(upper(peptide || '/' || charge), {text})
    OR contains(upper(protein), {text})
)
ORDER BY bare_ <> {text}, q_value, peptide, run, spectrum LIMIT {most}
"""


def search(dataset: Dataset, text: str) -> list[dict[str, Any]]:
    """The best matches whose peptide or protein holds the text."""
    wanted = literal(text.strip().upper().replace("\0", ""))
    return (
        dataset.queries()
        .fetch(_SEARCH.format(text=wanted, no_residue=literal(NO_RESIDUE), most=_MOST_MATCHES))
        .to_pylist()
    )


def evidence(match: dict[str, Any], frames: Frames) -> dict[str, Any]:
    """The state that shows a match's spectrum, its precursor's isotopes, and their place."""
    spectrum, mz, charge = frames.spectrum_row(match["spectrum"]), match["mz"], match["charge"]
    time, parent = spectrum["rt"], spectrum["parent_frame"]
    values = {name: match[name] for name in ("run", "spectrum")} | {
        "peptide": f"{match['peptide']}/{charge}" if charge else match["peptide"],
        "frame": parent if parent in frames else frames.first_shown(time),
        "time_range": (
            max(time - _SECONDS, frames.times[0].item()) - 1,
            min(time + _SECONDS, frames.times[-1].item()) + 1,
        ),
        "centroid": True,
        **dict.fromkeys(["rt", "mz_range", "mobility_range"]),
    }
    if mz:
        steps = range(_ISOTOPES if charge else 1)
        isotopes = (f"{mz + k * ISOTOPE_STEP / abs(charge or 1):.4f}" for k in steps)
        values |= {"trace": "xic", "mz": " ".join(isotopes), "precursor": ""}
        values["mz_range"] = round(mz - _MZ, 2), round(mz + _MZ, 2)
    return values
