import numpy as np
import pyarrow as pa
import pytest

from te2rules_spark.kernels.surveying import value_hashes


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_a_slice_of_texts_hashes_like_a_copy_of_it(kind):
    texts, start = [None if n % 7 == 0 else str(n) for n in range(200)], np.zeros(10, np.uint64)
    sliced, copy = pa.array(texts, kind).slice(101, 10), pa.array(texts[101:111], kind)
    assert (value_hashes(start, [sliced]) == value_hashes(start, [copy])).all()
