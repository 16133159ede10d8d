"""The row of `psms` that a user means."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from tims2parquet.core import arguments, chemistry
from tims2parquet.core.proforma import NO_RESIDUE, residues_of, split_charge
from tims2parquet.errors import QueryError, UsageError
from tims2parquet.inputs.peptides import proforma
from tims2parquet.inputs.search_results.weights import MASS_TOLERANCE
from tims2parquet.sql.constants import literal
from tims2parquet.sql.queries import Queries

Match = dict[str, Any]

_LINKED = """
SELECT run, spectrum, peptide, charge, q_value, is_decoy, protein, rt, mobility, mz_error_ppm,
       linked_by, coalesce(calculated_mz, p.precursor_mz) AS calculated_mz
FROM psms p
JOIN (SELECT run, spectrum, precursor_intensity AS _strength FROM spectra) USING (run, spectrum)
WHERE {}
ORDER BY q_value NULLS LAST, is_decoy, _strength DESC NULLS LAST, run, spectrum, peptide"""


def best_matches(
    queries: Queries, peptide: str | None, run: str | None, spectrum: int | str | None
) -> tuple[Match, dict[str, Match]]:
    """The best row that fits, and the best of the same precursor in each run that has one."""
    if "psms" not in queries.definitions.tables:
        raise UsageError("This needs search results. Add --psms FILE (psms= in Python).")
    if peptide is None and spectrum is None:
        raise UsageError("Choose a match with --peptide or --spectrum (peptide or spectrum).")
    conditions, fits = [] if run is None else [f"run = {literal(run)}"], lambda row: True
    if spectrum is not None:
        if run is None and len(queries.snapshot.runs) > 1:
            raise UsageError("A spectrum belongs to one run. Give it with --run (run in Python).")
        conditions.append(
            f"native_id = {literal(arguments.text('spectrum', spectrum))}"
            if isinstance(spectrum, str)
            else f"spectrum = {arguments.whole('spectrum', spectrum, 0)}"
        )
    if peptide is not None:
        condition, fits = _of_peptide(arguments.text("peptide", peptide).strip())
        conditions.append(condition)
    rows = list(filter(fits, queries.fetch(_LINKED.format(" AND ".join(conditions))).to_pylist()))
    if not rows:
        given = {"the peptide": peptide, "the spectrum": spectrum, "the run": run}
        wanted = " and ".join(f"{k} {v}" for k, v in given.items() if v is not None)
        raise QueryError(f"No row of psms that has a spectrum has {wanted}. See the psms table.")
    # A peptide that is spelled just as it was given comes before its modified forms.
    spelled = split_charge(peptide or "")[0]
    best = next((row for row in rows if row["peptide"] == spelled), rows[0])
    same = f"peptide = {literal(best['peptide'])} AND charge = {best['charge']} AND is_confident"
    others = reversed(queries.fetch(_LINKED.format(same)).to_pylist())
    return best, {row["run"]: row for row in others} | {best["run"]: best}


def _of_peptide(given: str) -> tuple[str, Callable[[Match], bool]]:
    """A condition on the sequence and the charge, and a test of the modifications."""
    peptide, charge = proforma(given), split_charge(given)[1]
    sequence = residues_of(peptide)
    condition = f"regexp_replace(peptide, {literal(NO_RESIDUE)}, '', 'g') = {literal(sequence)}"

    def ladder(text: str) -> list[float]:
        return [ion.mz for ion in chemistry.fragments(text, 1)]

    def fits(row: Match) -> bool:
        if peptide in (sequence, row["peptide"]):
            return True
        # One engine writes a modification's name, and another its mass.
        with suppress(ValueError):
            return np.allclose(ladder(peptide), ladder(row["peptide"]), 0, MASS_TOLERANCE / 2)
        return False

    return condition + (f" AND charge = {charge}" if charge else ""), fits
