"""Which bounds matter to a row, given how its score would change along each axis."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.kernels.allocating import zeros
from te2rules_spark.kernels.jit import kernel
from te2rules_spark.kernels.workspace import ABOVE, BELOW
from te2rules_spark.space.arrays import Floats, Ints


@kernel
def cuts_that_matter(
    offsets: Ints, is_categorical: NDArray[np.bool_], falls: Floats, rows: Floats
) -> NDArray[np.bool_]:
    """`Freedom.may_cut`: a cut matters if `falls` is above 0 on average over the `rows` cut off."""
    may_cut = zeros((2, len(rows)), np.bool_)
    for axis in range(len(is_categorical)):
        start, end = offsets[axis], offsets[axis + 1]
        if is_categorical[axis]:
            for slot in range(start, end):
                may_cut[BELOW, slot] = falls[slot] > 0
            continue
        # Below the first number lie the missing values alone.
        may_cut[BELOW, start + 1], total = falls[start] > 0, 0.0
        for slot in range(start + 2, end):
            total += rows[slot - 1] * falls[slot - 1]
            may_cut[BELOW, slot] = total > 0
        total = 0.0
        for slot in range(end - 1, start - 1, -1):
            may_cut[ABOVE, slot] = total > 0
            total += rows[slot] * falls[slot]
    return may_cut
