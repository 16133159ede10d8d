"""q-values for the engines that write none."""

import numpy as np

from tims2parquet.core.row_files import RowFile
from tims2parquet.inputs.columns import Cells
from tims2parquet.inputs.values import Floats

# A list cannot end between two rows of one score, so the rows are counted by their scores.
_ESTIMATED = """
WITH scores AS (
    SELECT badness, count(*) FILTER (NOT is_decoy) AS targets, count(*) FILTER (is_decoy) AS decoys
    FROM matches WHERE is_best AND badness IS NOT NULL GROUP BY badness
), rates AS (
    SELECT badness,
           sum({false_matches}) OVER better / greatest(sum(targets) OVER better, 1) AS rate
    FROM scores WINDOW better AS (ORDER BY badness ROWS UNBOUNDED PRECEDING)
), lowest AS (
    SELECT badness, min(rate) OVER (ORDER BY badness DESC ROWS UNBOUNDED PRECEDING) AS rate
    FROM rates
)
SELECT matches.* REPLACE (
    if(is_best AND rate IS NOT NULL, round(least(rate, 1), 12), NULL) AS q_value
)
FROM matches LEFT JOIN lowest USING (badness) ORDER BY "row"
"""
_RANKED = """
SELECT * REPLACE (
    (number IS NULL AND native_id IS NULL) OR badness IS NOT DISTINCT FROM
    min(badness) OVER (PARTITION BY source, number, native_id, charge) AS is_best
) FROM matches ORDER BY "row"
"""


def with_ranks(matches: RowFile) -> RowFile:
    """Find each spectrum's best hit by its score, for a file that has lost its ranks."""
    return RowFile.of_query(_RANKED, matches=matches)


def error_probabilities(cells: Cells) -> Floats:
    return np.fmin(cells.numbers("error_probability"), 1 - cells.numbers("probability"))


def badness_of_scores(cells: Cells) -> Floats:
    """Return a number that is lower for a better match."""
    return np.fmin(cells.numbers("expectation"), -cells.numbers("score"))


def with_estimated_q_values(matches: RowFile, from_probabilities: bool) -> RowFile:
    """Give each best hit the lowest share of false matches in a list that reaches down to it.

    The column `badness` holds error probabilities, or else scores for counting decoys.
    """
    false_matches = "targets * least(greatest(badness, 0), 1)" if from_probabilities else "decoys"
    return RowFile.of_query(_ESTIMATED.format(false_matches=false_matches), matches=matches)
