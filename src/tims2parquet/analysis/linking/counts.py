"""How many matches and peptides each run has, where several files may hold the same match."""

import pyarrow as pa

from tims2parquet.analysis.linking.spellings import MODIFIED_PEPTIDES, with_keys
from tims2parquet.analysis.linking.view import FILE_NUMBER
from tims2parquet.sql.queries import Queries

# A peptide whose label is unknown has no m/z, and is not its light form.
_NAMED = """
SELECT run, charge, is_confident, spectrum, rt, mz_error_ppm, {file} AS file,
       coalesce(peptide_key, peptide) || if(calculated_mz IS NULL, '?', '') AS same_peptide
FROM psms LEFT JOIN spellings USING (peptide) WHERE run IS NOT NULL
"""
_ION = "run, same_peptide, charge, is_confident"
# The rows of an ion that lie within 0.1 s of each other make a moment. A moment has as many matches
# as the file with the most, so rows without a spectrum add only what its spectra leave of those.
_WITHOUT_SPECTRUM = f"""
WITH gaps AS (
    SELECT *, coalesce(rt - lag(rt) OVER (PARTITION BY {_ION} ORDER BY rt) > 0.1, true) AS is_apart
    FROM named SEMI JOIN (FROM named WHERE spectrum IS NULL) USING (run, same_peptide)
), moments AS (
    SELECT *, count(*) FILTER (is_apart) OVER (PARTITION BY {_ION} ORDER BY rt) AS moment FROM gaps
), places AS (
    SELECT *, count(DISTINCT spectrum) OVER (PARTITION BY {_ION}, moment) AS spectra,
           count(DISTINCT spectrum) OVER (PARTITION BY {_ION}, moment, file) + row_number() OVER (
               PARTITION BY {_ION}, moment, file, spectrum ORDER BY mz_error_ppm
           ) AS place
    FROM moments
)
SELECT {_ION}, avg(mz_error_ppm) AS error
FROM places WHERE spectrum IS NULL AND place > spectra GROUP BY {_ION}, moment, place
"""
# A run that the results do not name was perhaps not searched, so it gets no counts. Nor does one
# whose search cannot tell which matches are true.
_COUNTS = f"""
WITH named AS NOT MATERIALIZED ({_NAMED}), matches AS (
    SELECT {_ION}, avg(mz_error_ppm) AS error
    FROM named WHERE spectrum IS NOT NULL GROUP BY {_ION}, spectrum
    UNION ALL ({_WITHOUT_SPECTRUM})
)
SELECT run, count(*) FILTER (is_confident) AS psm_count,
       count(DISTINCT same_peptide) FILTER (is_confident) AS peptide_count,
       median(error) FILTER (is_confident) AS psm_error_ppm
FROM matches GROUP BY run HAVING bool_or(is_confident) OR count(is_confident) = count(*)
"""


def identification_counts(queries: Queries) -> pa.Table:
    """Return `run`, `psm_count`, `peptide_count` and `psm_error_ppm` of the confident matches."""
    spellings = with_keys(queries.fetch(MODIFIED_PEPTIDES.format("psms")))
    has_files = FILE_NUMBER in queries.fetch("FROM psms LIMIT 0").column_names
    query = _COUNTS.format(file=FILE_NUMBER if has_files else 1)
    with queries.explaining():
        return pa.table(queries.sql(query, variables={"spellings": spellings}))
