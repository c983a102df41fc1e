"""Greedy set cover over rows held as bits."""

from __future__ import annotations

import numpy as np

from te2rules_spark.kernels.allocating import empty
from te2rules_spark.kernels.bits import ONE, lowest_bit
from te2rules_spark.kernels.counting import conjoin
from te2rules_spark.kernels.jit import kernel
from te2rules_spark.space.arrays import Bits, Floats, Ints
from te2rules_spark.space.boxes import Conjunctions


@kernel
def weight_of(rows: Bits, weights: Floats) -> float:
    total = 0.0
    for word in range(len(rows)):
        left = rows[word]
        while left:
            total += weights[np.uint64(word * 64) + lowest_bit(left)]
            left &= left - ONE
    return total


@kernel
def greedy_cover(
    atoms: Bits, sets: Conjunctions, uncovered: Bits, weights: Floats, bounds: Floats, most: int
) -> Ints:
    """Pick up to `most` conjunctions, each time the first that covers most weight anew.

    `bounds` starts as an upper limit on each one's gain. A gain never grows, so only those
    whose last known gain beats the best so far are looked at again. Updates `uncovered`.
    """
    picks, inside = empty(most, np.int64), empty(len(uncovered), np.uint64)
    for count in range(most):
        best, best_gain = -1, 0.0
        for index in range(len(bounds)):
            if bounds[index] > best_gain:
                has_rows = conjoin(atoms, sets, index, uncovered, inside)
                bounds[index] = weight_of(inside, weights) if has_rows else 0.0
                if bounds[index] > best_gain:
                    best, best_gain = index, bounds[index]
        if best < 0:
            return picks[:count]
        picks[count] = best
        conjoin(atoms, sets, best, uncovered, inside)
        for word in range(len(inside)):
            uncovered[word] &= ~inside[word]
    return picks
