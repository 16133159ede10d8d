"""How each row of a result names its run and its spectrum. None of it is trusted yet."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tims2parquet.core.arrays import numbers, scalar
from tims2parquet.inputs.values import is_filled

#: The start of an MGF title, and FragPipe's name for a spectrum: run.N.N.charge.
_TITLE = r"^(?P<run>.+?)\.(?P<number>\d{1,9})\.\d+\.-?\d*(?:$|\s)"
_NUMBER = r"(?:^|\bscan=|\bindex=)(?P<number>\d{1,9})(?:\.0)?(?:$|\s)"
_NATIVE_ID = r'(?:^(?:scan=\d+ )?|NativeID:")(?P<id>(?:precursor|frame|scanId)=[\w =]+)'


class Pointers(NamedTuple):
    #: The name of the searched file, or "".
    source: pa.Array
    #: NULL where a row has none of ours.
    native_id: pa.Array
    #: In some numbering of the run's spectra. -1 where a row has none.
    number: NDArray[np.int64]


def pointers_in(ids: pa.Array, runs: pa.Array) -> Pointers:
    nothing = pa.nulls(len(ids), pa.string())
    if not is_filled(ids).any():
        return Pointers(runs, nothing, np.full(len(ids), -1))
    if pc.ascii_is_decimal(ids).false_count == 0 and pc.max(pc.binary_length(ids)).as_py() < 10:
        return Pointers(runs, nothing, numbers(ids.cast(pa.int64()), np.int64))
    title = pc.extract_regex(ids, _TITLE)
    # One of our MGF files can hold several runs, and can have any name.
    prefers_title = pc.or_(pc.equal(runs, scalar("")), pc.match_substring(ids, 'NativeID:"'))
    titled = pc.coalesce(pc.struct_field(title, "run"), runs)
    number = pc.coalesce(
        pc.struct_field(title, "number"), pc.struct_field(pc.extract_regex(ids, _NUMBER), "number")
    )
    return Pointers(
        pc.if_else(prefers_title, titled, runs),
        pc.struct_field(pc.extract_regex(ids, _NATIVE_ID), "id"),
        numbers(number.cast(pa.int64()), np.int64, -1),
    )
