"""The bridges give what pyarrow's own conversions give."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tims2parquet.core.arrays import arrow, numbers

VALUES = {
    pa.int32(): st.integers(-(2**31), 2**31 - 1),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.float64(): st.floats(),
    pa.bool_(): st.booleans(),
    pa.string(): st.text(),
    pa.binary(): st.binary(),
}


@pytest.mark.parametrize("kind", VALUES, ids=str)
@given(data=st.data())
def test_lists(kind, data):
    values = data.draw(st.lists(st.none() | VALUES[kind]))
    assert arrow(values, kind) == pa.array(values, kind, from_pandas=True)


@pytest.mark.parametrize("kind", list(VALUES)[:4], ids=str)
@given(data=st.data(), start=st.integers(0, 12))
def test_sliced_columns(kind, data, start):
    chunks = data.draw(st.lists(st.lists(st.none() | VALUES[kind]), max_size=3))
    column = pa.chunked_array(chunks, kind)[start:]
    expected = np.array([1 if v is None else v for v in column.to_pylist()], kind.to_pandas_dtype())
    np.testing.assert_array_equal(numbers(column, expected.dtype, null=1), expected)
