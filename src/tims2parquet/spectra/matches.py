"""Spectra together with the peptides that a search matched to them."""

from dataclasses import replace

from tims2parquet.spectra.spectrum import Spectrum
from tims2parquet.sql.queries import Queries


def with_best_match(spectrum: Spectrum, queries: Queries) -> Spectrum:
    """`queries` has the `psms` view of the spectrum's run alone."""
    best = queries.fetch(
        "SELECT peptide || '/' || charge AS peptide, q_value, is_decoy FROM psms "
        f"WHERE spectrum = {spectrum.spectrum} ORDER BY q_value NULLS LAST, is_decoy, peptide "
        f"LIMIT 1"
    )
    return replace(spectrum, row=spectrum.row | best.to_pylist()[0]) if len(best) else spectrum
