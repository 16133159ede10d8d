"""Which peptides are the same, although engines spell their modifications differently."""

import pyarrow as pa

from tims2parquet.core.arrays import arrow
from tims2parquet.core.proforma import spelling_free_key

#: This selects the peptides that can have other spellings, from a table with a column `peptide`.
MODIFIED_PEPTIDES = "SELECT DISTINCT peptide FROM {} WHERE contains(peptide, '[')"
SPELLINGS = pa.schema({"peptide": pa.string(), "peptide_key": pa.string()})


def with_keys(peptides: pa.Table) -> pa.Table:
    """Give each peptide a key that its other spellings share."""
    keys = arrow(list(map(spelling_free_key, peptides["peptide"].to_pylist())), pa.string())
    return pa.table([peptides["peptide"], keys], schema=SPELLINGS)
