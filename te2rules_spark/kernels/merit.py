"""What refinement aims at: when a box fits its goal, and what it is then worth."""

from __future__ import annotations

import math
from typing import NamedTuple

from te2rules_spark.kernels.jit import helper

# A row has three weights: its worth if it is newly covered, and its part in the flagged rows
# and in all the rows of a box.
GAIN, POSITIVES, SUPPORT = range(3)

LAST_RESORT = 9
"""The pressure at which nothing counts but fitting."""
_UNFIT = -1e15


class Goal(NamedTuple):
    """A box fits if it is precise or small, and has enough rows. Then its value is

    (gain + bonus * positives) / (1 + tax * cost) - price * cost

    where its cost is about one per bound, and positives beyond `ample` count less and less.
    All fields are floats, so that Numba compiles once.
    """

    precision: float
    small: float = 0.0
    min_support: float = 0.0
    most_sides: float = math.inf
    bonus: float = 0.0
    ample: float = 1e12
    tax: float = 0.0
    price: float = 0.0


@helper
def fits(positives: float, support: float, goal: Goal) -> bool:
    is_precise_or_small = positives / support >= goal.precision or support <= goal.small
    return is_precise_or_small and support >= goal.min_support


@helper
def merit_of(sums: tuple[float, float, float], cost: float, goal: Goal, pressure: int) -> float:
    """The value of a box whose rows' weights add up to `sums`.

    A box that does not fit is marked down by how near it comes, raised to 2 ** pressure.
    """
    gain, positives, support = sums
    if support <= 1e-9:
        return -math.inf
    fullness = goal.ample + positives
    value = (gain * fullness + goal.bonus * goal.ample * positives) / (
        fullness * (1 + goal.tax * cost)
    )
    value -= goal.price * cost
    if fits(positives, support, goal):
        return value
    if pressure == LAST_RESORT:
        unwanted = support - positives / max(goal.precision, 1.0)
        return _UNFIT * (1 + unwanted + max(goal.min_support - support, 0.0))
    nearness = max(positives * (1 / goal.precision), goal.small) / support
    if support < goal.min_support:
        nearness = min(nearness, support / goal.min_support)
    for _ in range(pressure):
        nearness *= nearness
    return value * nearness if value > 0 else value * (2 - nearness)
