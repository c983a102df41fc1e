"""What refinement aims at, and the best side for one axis given its histogram."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.kernels.jit import helper
from te2rules_spark.space.arrays import Bits, Floats, Ints
from te2rules_spark.space.grid import COST_PER_NAME, MISSING_BIN

# What a row weighs: its worth if newly covered, and its part in a box's precision.
GAIN, POSITIVES, SUPPORT = range(3)
# A histogram also counts the rows in each bin.
_ROWS = 3
# Bounds that a box pays for whether it moves them or not.
LOWER_PAID, UPPER_PAID = 1, 2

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


class Workspace(NamedTuple):
    """The box being refined, and scratch arrays. Arrays by bin start each axis at its offset."""

    offsets: Ints
    is_categorical: NDArray[np.bool_]
    paid: Ints
    witness: Ints
    """Per axis, the bin that the box must keep, or -1."""
    shortlist: NDArray[np.bool_]
    """The axes on which a new side is looked for, short of the last resort."""
    active: NDArray[np.bool_]
    """Per axis, whether the box has a side there. If not, the next three are stale."""
    costs: Floats
    allowed: NDArray[np.bool_]
    passing: Bits
    selected: Bits
    histogram: Floats
    """Shape (bins, 4). All zero between uses."""
    shifts: Ints
    """Shape (2, axes): none, and those that leave each axis few bins. See `coarse_bin`."""
    strides: Ints
    """How far the covered rows are thinned, and the uncovered ones."""
    picked: NDArray[np.uint32]
    open_axes: Ints
    order: Ints
    sums: Floats
    runs: Ints


@helper
def coarse_bin(number: int, shift: int) -> int:
    """Merges every 2 ** shift bins, but leaves the missing one to itself."""
    return (number + (1 << shift) - 1) >> shift


@helper
def fits(positives: float, support: float, goal: Goal) -> bool:
    is_precise_or_small = positives / support >= goal.precision or support <= goal.small
    return is_precise_or_small and support >= goal.min_support


@helper
def merit_of(
    gain: float, positives: float, support: float, cost: float, goal: Goal, pressure: int
) -> float:
    """A box's value. If it does not fit, marked down by how near it is, to the 2 ** pressure."""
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


@helper
def best_side(
    work: Workspace,
    axis: int,
    shift: int,
    other_cost: float,
    goal: Goal,
    pressure: int,
    floor: float,
) -> float:
    """The merit of the best side on `axis`. If it beats `floor`, it becomes the box's side.

    The axis's histogram holds the rows that pass every other side, and is used up. Its
    occupied bins are put in order, and a side is a stretch of that order.
    """
    start, order, sums = work.offsets[axis], work.order, work.sums
    is_categorical, witness, paid = work.is_categorical[axis], work.witness[axis], work.paid[axis]
    if witness >= 0:  # A thinned histogram may lack it.
        witness = coarse_bin(witness, shift)
        work.histogram[start + witness, _ROWS] = 1
    has_missing = work.histogram[start + MISSING_BIN, _ROWS] > 0 and not is_categorical
    count = _order_bins(work, axis, shift, goal)
    held, first_now, end_now = -1, count, 0
    for position in range(count):
        if order[position] == witness:
            held = position
        if work.active[axis] and work.allowed[start + order[position]]:
            first_now, end_now = min(first_now, position), position + 1

    best, best_first, best_end, best_missing, best_cost = -math.inf, 0, count, True, 0.0
    spare = len(sums) - 1  # Where `_order_bins` left the missing rows.
    # One end of the stretch moves, while the other is open or stays where it is.
    for sweep in range(1 if is_categorical else 4):
        moves_end, stays = sweep % 2 == 0, sweep >= 2
        if stays and (end_now == 0 or (first_now == 0 if moves_end else end_now == count)):
            continue
        anchor = (first_now if stays else 0) if moves_end else (end_now if stays else count)
        lowest = max(anchor, held + 1) if moves_end else 0
        highest = count if moves_end else (anchor if held < 0 else held)
        for with_missing in range(has_missing and witness == MISSING_BIN, has_missing + 1):
            for moving in range(lowest, highest + 1):
                first, end = (anchor, moving) if moves_end else (moving, anchor)
                if is_categorical:
                    cost = (end < count) * ((not paid) + COST_PER_NAME * min(end, count - end))
                else:
                    cost = 1.0 * (first > 0 and not paid & LOWER_PAID)
                    cost += end < count and not paid & UPPER_PAID
                    if has_missing and not with_missing and not paid:
                        cost = max(cost, 1.0)
                merit = merit_of(
                    sums[end, GAIN] - sums[first, GAIN] + with_missing * sums[spare, GAIN],
                    sums[end, POSITIVES]
                    - sums[first, POSITIVES]
                    + with_missing * sums[spare, POSITIVES],
                    sums[end, SUPPORT] - sums[first, SUPPORT] + with_missing * sums[spare, SUPPORT],
                    other_cost + cost + 1e-6 * (end - first < count),
                    goal,
                    pressure,
                )
                if merit > best:
                    best, best_first, best_end, best_cost = merit, first, end, cost
                    best_missing = with_missing == 1
    if best > floor:
        work.active[axis] = best_end - best_first < count or (has_missing and not best_missing)
        work.costs[axis] = best_cost + 1e-6 * (best_end - best_first < count)
        _allow(work, axis, count, best_first, best_end, best_missing)
    return best


@helper
def _order_bins(work: Workspace, axis: int, shift: int, goal: Goal) -> int:
    """List the occupied bins in `work.order`, with running totals in `work.sums`."""
    start, end = work.offsets[axis], work.offsets[axis + 1]
    histogram, last = work.histogram[start:end], coarse_bin(end - start - 1, shift)
    order, sums, is_categorical = work.order, work.sums, work.is_categorical[axis]
    count = 0
    for number in range(0 if is_categorical else MISSING_BIN + 1, last + 1):
        order[count] = number
        count += histogram[number, _ROWS] > 0
    if is_categorical:
        _sort_best_first(histogram, order[:count], work.witness[axis], goal, sums[:, 0])
    for part in range(3):
        sums[0, part], sums[-1, part] = 0.0, histogram[MISSING_BIN, part]
    for position in range(count):
        number = order[position]
        histogram[number, _ROWS] = 0.0
        for part in range(3):
            sums[position + 1, part] = sums[position, part] + histogram[number, part]
            histogram[number, part] = 0.0
    for part in range(4):
        histogram[MISSING_BIN, part] = 0.0
    return count


@helper
def _sort_best_first(
    histogram: Floats, order: Ints, witness: int, goal: Goal, keys: Floats
) -> None:
    """Shell sort: NumPy's own sorts would double the time that Numba takes to compile this."""
    for number in order:
        gain, support = histogram[number, GAIN], histogram[number, SUPPORT]
        surplus = histogram[number, POSITIVES] - min(goal.precision, 1.0) * support
        keys[number] = 2.0 if number == witness else (gain + surplus) / (abs(gain) + support + 1e-9)
    gap = len(order)
    while gap > 1:
        gap = max(gap * 4 // 9, 1)
        for position in range(gap, len(order)):
            number, slot = order[position], position
            while slot >= gap and keys[order[slot - gap]] < keys[number]:
                order[slot] = order[slot - gap]
                slot -= gap
            order[slot] = number


@helper
def _allow(work: Workspace, axis: int, count: int, first: int, end: int, missing: bool) -> None:
    """Make `work.order[first:end]` the side, and settle the bins that hold no row."""
    allowed, order = work.allowed[work.offsets[axis] : work.offsets[axis + 1]], work.order
    if work.is_categorical[axis]:
        for number in range(len(allowed)):
            # Whichever of "in" and "not in" lists fewer names decides.
            allowed[number] = number != MISSING_BIN and 2 * end > count + 1
        for position in range(count):
            allowed[order[position]] = position < end
        return
    low, high = 1, len(allowed) - 1 if first < end else 0
    # A bound goes halfway between the last row inside and the first outside.
    if 0 < first < end:
        low = (order[first - 1] + order[first] + 1) // 2
    if first < end < count:
        high = (order[end - 1] + order[end]) // 2
    for number in range(len(allowed)):
        allowed[number] = low <= number <= high
    allowed[MISSING_BIN] = missing
