"""A hash of each row's bins, so that samples do not depend on row order or partitioning."""

from __future__ import annotations

import numpy as np

from te2rules_spark.kernels.allocating import zeros
from te2rules_spark.kernels.jit import helper, kernel
from te2rules_spark.space.arrays import Bins, Bits


@helper
def scramble(value: np.uint64) -> np.uint64:
    """The finishing step of the SplitMix64 generator."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel
def row_hashes(columns: Bins, rows: int, seed: int) -> Bits:
    hashes = zeros(rows, np.uint64)
    factor = scramble(np.uint64(seed + 1))
    for axis in range(len(columns)):
        factor = scramble(factor) | np.uint64(1)
        for row in range(rows):
            hashes[row] += factor * np.uint64(columns[axis, row])
    for row in range(rows):
        hashes[row] = scramble(hashes[row] + factor)
    return hashes
