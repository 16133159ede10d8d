"""The most that a file may claim. Each limit is far above what instruments write."""

from tims2parquet.errors import CorruptDataError

MAX_SCANS_PER_FRAME = 65_535
MAX_PEAKS_PER_FRAME = 50_000_000
MAX_TOF_INDEX = 2**24 - 1
MAX_BLOCK_BYTES = 512 * 2**20
MAX_XML_BYTES = 64 * 2**20


def require_within(claimed: int, limit: int, what: str) -> None:
    """Refuse a count from a file before anything is allocated for it."""
    if not 0 <= claimed <= limit:
        raise CorruptDataError(f"it claims {claimed:,} {what}, outside the limit of 0 to {limit:,}")
