"""Peaks as lines of text. Python's and Arrow's own formatting take ten times as long."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tims2parquet.core.arrays import pooled
from tims2parquet.core.kernels import kernel
from tims2parquet.errors import QueryError
from tims2parquet.spectra.arrays import Spectra

_MILLION, _THOUSAND, _TEN = np.uint64(10**6), np.uint64(1000), np.uint64(10)
_LARGEST = 1e18
# A sign, 18 digits, a point and 6 decimals, and the character that follows.
_MOST_BYTES = 27
_TRIPLES = np.array([list(b"%03d " % number) for number in range(1000)], np.uint8)


def peak_lines(spectra: Spectra, separator: str) -> list[memoryview]:
    """For each spectrum its lines, with six decimals in m/z and in an intensity that has any."""
    room, ends = pooled(2 * _MOST_BYTES * len(spectra.mz) + 4, np.uint8), spectra.offsets.copy()
    if not _write_lines(spectra.mz, spectra.intensity, ord(separator), _TRIPLES, room, ends):
        raise QueryError(f"A peak has a value beyond {_LARGEST:g}. Export it as mzML or Parquet.")
    text = room.data
    return [text[begin:end] for begin, end in pairwise(ends.tolist())]


@kernel
def _write_lines(
    mz: NDArray[np.float64],
    intensity: NDArray[np.float64],
    separator: int,
    triples: NDArray[np.uint8],
    out: NDArray[np.uint8],
    offsets: NDArray[np.int64],
) -> bool:
    """Turns `offsets` from points into bytes. Tells whether every number could be written."""
    one, three = np.uint64(1), np.uint64(3)
    at, begin = np.uint64(0), np.uint64(0)
    for k in range(1, len(offsets)):
        for i in range(begin, np.uint64(offsets[k])):
            for column in range(2):
                value = intensity[i] if column else mz[i]
                out[at] = ord("-")
                at += np.uint64(value < 0)
                value = abs(value)
                if not value < _LARGEST:
                    return False
                whole = np.uint64(np.int64(value))
                fraction = np.uint64(np.int64((value - np.floor(value)) * 1e6 + 0.5))
                if fraction == _MILLION:
                    whole, fraction = whole + one, np.uint64(0)
                if whole < _THOUSAND:
                    # Most numbers end here, without a branch on their length.
                    zeros = np.uint64(whole < _TEN) + np.uint64(whole < _TEN * _TEN)
                    out[at] = triples[whole, zeros]
                    out[at + one] = triples[whole, zeros + one]
                    out[at + one + one] = triples[whole, np.uint64(2)]
                    at += three - zeros
                else:
                    rest = whole
                    while rest:
                        at, rest = at + one, rest // _TEN
                    place = at
                    while whole:
                        place -= one
                        out[place], whole = ord("0") + np.int64(whole % _TEN), whole // _TEN
                if not column or fraction:
                    out[at] = ord(".")
                    high, low = fraction // _THOUSAND, fraction % _THOUSAND
                    for digit in range(three):
                        out[at + one + digit] = triples[high, digit]
                        out[at + one + three + digit] = triples[low, digit]
                    at += one + three + three
                out[at] = ord("\n") if column else separator
                at += one
        begin = np.uint64(offsets[k])
        offsets[k] = at
    return True
