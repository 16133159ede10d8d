"""The format's hard limits, and the budgets a reader applies below them."""

import sys
from dataclasses import dataclass
from typing import Self

from .errors import TooLargeError

MAX_SAFE_INTEGER = 2**53 - 1
MAX_PAYLOAD_BYTES = 16 * 2**20
MAX_PEAKS = 4_000_000
MAX_DEPTH = 32
MAX_ITEMS = 100_000


def check_limit(what: str, amount: int, limit: int) -> None:
    if amount > limit:
        raise TooLargeError(f"{amount:,} {what} exceed the format's limit of {limit:,}")


def check_encoded_size(size: int, length: int) -> None:
    # At MAX_PEAKS this is still below the format's other cap, of 64 MiB an array.
    check_limit("bytes of one encoded array", size, 64 + 16 * length)


@dataclass(frozen=True, slots=True)
class Budgets:
    """What one token may cost a reader. All bounds are inclusive.

    `array_bytes` is the size of all arrays together, once decoded.
    """

    token_bytes: int = 4 * 2**20
    peaks: int = 1_000_000
    arrays: int = 64
    array_bytes: int = 64 * 2**20

    @classmethod
    def unlimited(cls) -> Self:
        """Only the format's hard limits, for tokens from a trusted producer."""
        return cls(sys.maxsize, sys.maxsize, sys.maxsize, sys.maxsize)

    def check(self, **amounts: int) -> None:
        """Raise `TooLargeError` if an amount exceeds the budget of the same name."""
        for name, amount in amounts.items():
            if amount > (budget := getattr(self, name)):
                raise TooLargeError(
                    f"{amount:,} {name.replace('_', ' ')} exceed a reader's budget of {budget:,}"
                )


DEFAULT_BUDGETS = Budgets()
