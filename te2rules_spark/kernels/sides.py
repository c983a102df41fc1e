"""The best side for one axis, given the histogram of the rows that pass the box's other sides.

The axis's occupied bins are ranked: numbers by size, and categories best first. A side is then
a stretch of that ranking, and running totals price each stretch in a few steps.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from te2rules_spark.kernels.jit import helper, inlined
from te2rules_spark.kernels.merit import GAIN, POSITIVES, SUPPORT, Goal, merit_of
from te2rules_spark.kernels.workspace import ABOVE, BELOW, ROWS, Ranking, Workspace, coarse_bin
from te2rules_spark.space.arrays import Floats, Ints
from te2rules_spark.space.grid import MISSING_BIN
from te2rules_spark.space.vocabulary import COST_PER_NAME

# A side that is paid for already costs this much, so that it moves only if that gains something.
_NOMINAL_COST = 1e-6
# No category's own key in a ranking is above 1.
_MUST_STAY = 2.0


class Terms(NamedTuple):
    """What a side is judged by."""

    goal: Goal
    pressure: int
    other_cost: float
    """That of the box's other sides."""
    floor: float
    """The merit that a side must beat to become the box's."""


@helper
def best_side(work: Workspace, axis: int, shift: int, terms: Terms) -> float:
    """The merit of the best side on `axis`. It uses up the axis's histogram."""
    if work.axes.is_categorical[axis]:
        return _best_categories(work, axis, terms)
    return _best_range(work, axis, shift, terms)


@inlined
def _best_range(work: Workspace, axis: int, shift: int, terms: Terms) -> float:
    start, end = work.axes.offsets[axis], work.axes.offsets[axis + 1]
    histogram, ranking, draft = work.selection.histogram[start:end], work.ranking, work.draft
    may_cut, is_paid = work.freedom.may_cut[:, start:end], work.freedom.is_paid[:, axis]
    witness = work.freedom.witness[axis]
    if witness >= 0:  # A thinned histogram may lack it.
        witness = coarse_bin(witness, shift)
        histogram[witness, ROWS] = 1
    has_missing = histogram[MISSING_BIN, ROWS] > 0
    count = _list_occupied(histogram, MISSING_BIN + 1, coarse_bin(end - start - 1, shift), ranking)
    _add_up(histogram, count, ranking)
    # A glance at merged bins places no bound, so it minds no digits.
    digit_costs, minds_digits = work.axes.digit_costs[start:end], shift == 0
    _place_edges(ranking, count, digit_costs, minds_digits)
    held, first_now, end_now = -1, count, 0
    for position in range(count):
        if ranking.bins[position] == witness:
            held = position
        if draft.has_side[axis] and draft.allowed[start + ranking.bins[position]]:
            first_now, end_now = min(first_now, position), position + 1

    best, best_first, best_end, best_missing, best_cost = -math.inf, 0, count, 1, 0.0
    # One end of the stretch moves, while the other is open or stays where it is.
    for sweep in range(4):
        moves_end, stays = sweep % 2 == 0, sweep >= 2
        if stays and (end_now == 0 or (first_now == 0 if moves_end else end_now == count)):
            continue
        anchor = (first_now if stays else 0) if moves_end else (end_now if stays else count)
        lowest = max(anchor, held + 1) if moves_end else 0
        highest = count if moves_end else (anchor if held < 0 else held)
        for moving in range(lowest, highest + 1):
            first, stop = (anchor, moving) if moves_end else (moving, anchor)
            low, high = _bounds(ranking.edges, first, stop)
            # An empty stretch leaves the missing rows alone, and so cuts off all that is above.
            cuts_below, cuts_above = 0 < first < stop, stop < count or 0 < first == stop
            if cuts_below and not may_cut[BELOW, ((low - 1) << shift) + 1]:
                continue
            if cuts_above and not may_cut[ABOVE, high << shift]:
                continue
            bounds = 1.0 * (first > 0 and not is_paid[BELOW]) + (
                stop < count and not is_paid[ABOVE]
            )
            bounds += minds_digits * (digit_costs[low - 1] + digit_costs[high])
            for with_missing in range(has_missing and witness == MISSING_BIN, has_missing + 1):
                cost = bounds + _NOMINAL_COST * (stop - first < count)
                if has_missing and not with_missing:
                    if stop - first == count and not may_cut[BELOW, MISSING_BIN + 1]:
                        continue
                    cost = max(cost, 1.0 * (not is_paid[BELOW] and not is_paid[ABOVE]))
                sums = _between(ranking.sums, first, stop, with_missing)
                merit = merit_of(sums, terms.other_cost + cost, terms.goal, terms.pressure)
                if merit > best:
                    best, best_first, best_end, best_cost = merit, first, stop, cost
                    best_missing = with_missing
    if best > terms.floor:
        draft.has_side[axis] = best_end - best_first < count or (has_missing and not best_missing)
        draft.costs[axis] = best_cost
        low, high = _bounds(ranking.edges, best_first, best_end)
        for number in range(end - start):
            draft.allowed[start + number] = low <= number <= high
        draft.allowed[start + MISSING_BIN] = best_missing == 1
    return best


@helper
def _place_edges(ranking: Ranking, count: int, digit_costs: Floats, minds_digits: bool) -> None:
    """Between two occupied bins, a bound takes the roundest edge, and of those the most central."""
    bins, edges = ranking.bins, ranking.edges
    edges[0], edges[count] = MISSING_BIN, len(digit_costs) - 1
    for position in range(1, count):
        below, above = bins[position - 1], bins[position]
        best = middle = (below + above - 1) // 2
        for edge in range(below, above * minds_digits):
            is_nearer = abs(edge - middle) < abs(best - middle)
            if digit_costs[edge] < digit_costs[best] + is_nearer * _NOMINAL_COST:
                best = edge
        edges[position] = best


@helper
def _bounds(edges: Ints, first: int, stop: int) -> tuple[int, int]:
    """A stretch's lowest and highest bin."""
    if first >= stop:
        return MISSING_BIN + 1, MISSING_BIN
    return edges[first] + 1, edges[stop]


@inlined
def _best_categories(work: Workspace, axis: int, terms: Terms) -> float:
    start, end = work.axes.offsets[axis], work.axes.offsets[axis + 1]
    histogram, ranking, draft = work.selection.histogram[start:end], work.ranking, work.draft
    leaders, names = work.axes.leaders[start:end], work.axes.names[start:end]
    for number in range(len(leaders)):
        if leaders[number] != number:
            for part in range(4):
                histogram[leaders[number], part] += histogram[number, part]
                histogram[number, part] = 0.0
    witness = work.freedom.witness[axis]
    if witness >= 0:
        witness = leaders[witness]
        histogram[witness, ROWS] = 1
    count = _list_occupied(histogram, MISSING_BIN, len(leaders) - 1, ranking)
    keys, staying, all_names = ranking.sums[:, 0], 0, 0.0
    for number in ranking.bins[:count]:
        gain, support = histogram[number, GAIN], histogram[number, SUPPORT]
        surplus = histogram[number, POSITIVES] - min(terms.goal.precision, 1.0) * support
        keys[number] = (gain + surplus) / (abs(gain) + support + 1e-9)
        if number == witness or not work.freedom.may_cut[BELOW, start + number]:
            keys[number], staying = _MUST_STAY, staying + 1
        all_names += names[number]
    _sort_by_falling_key(ranking.bins[:count], keys)
    _add_up(histogram, count, ranking)

    best, best_end, best_cost, is_negated, names_in = -math.inf, count, 0.0, True, 0.0
    for stop in range(count + 1):
        cost = (not work.freedom.is_paid[BELOW, axis]) + _NOMINAL_COST
        cost = (stop < count) * (cost + COST_PER_NAME * min(names_in, all_names - names_in))
        sums = _between(ranking.sums, 0, stop, 0)
        merit = merit_of(sums, terms.other_cost + cost, terms.goal, terms.pressure)
        if stop >= staying and merit > best:
            best, best_end, best_cost, is_negated = merit, stop, cost, 2 * names_in > all_names + 1
        names_in += names[ranking.bins[stop]] if stop < count else 0.0
    if best > terms.floor:
        draft.has_side[axis], draft.costs[axis] = best_end < count, best_cost
        allowed = draft.allowed[start:end]
        # Categories that no row here has go on the side that is not listed by name.
        for number in range(len(allowed)):
            allowed[number] = is_negated and number != MISSING_BIN
        for position in range(count):
            allowed[ranking.bins[position]] = position < best_end
        for number in range(len(allowed)):
            allowed[number] = allowed[leaders[number]]
    return best


@helper
def _list_occupied(histogram: Floats, first: int, last: int, ranking: Ranking) -> int:
    count = 0
    for number in range(first, last + 1):
        ranking.bins[count] = number
        count += histogram[number, ROWS] > 0
    return count


@helper
def _add_up(histogram: Floats, count: int, ranking: Ranking) -> None:
    """Fill `ranking.sums`, and clear the histogram."""
    sums = ranking.sums
    for part in range(3):
        sums[0, part], sums[-1, part] = 0.0, histogram[MISSING_BIN, part]
    for position in range(count):
        number = ranking.bins[position]
        histogram[number, ROWS] = 0.0
        for part in range(3):
            sums[position + 1, part] = sums[position, part] + histogram[number, part]
            histogram[number, part] = 0.0
    for part in range(4):
        histogram[MISSING_BIN, part] = 0.0


@helper
def _between(sums: Floats, first: int, stop: int, with_missing: int) -> tuple[float, float, float]:
    missing = len(sums) - 1
    return (
        sums[stop, GAIN] - sums[first, GAIN] + with_missing * sums[missing, GAIN],
        sums[stop, POSITIVES] - sums[first, POSITIVES] + with_missing * sums[missing, POSITIVES],
        sums[stop, SUPPORT] - sums[first, SUPPORT] + with_missing * sums[missing, SUPPORT],
    )


@helper
def _sort_by_falling_key(bins: Ints, keys: Floats) -> None:
    """This is Shell sort, since NumPy's own sorts would double the time that compiling takes."""
    gap = len(bins)
    while gap > 1:
        gap = max(gap * 4 // 9, 1)
        for position in range(gap, len(bins)):
            number, slot = bins[position], position
            while slot >= gap and keys[bins[slot - gap]] < keys[number]:
                bins[slot] = bins[slot - gap]
                slot -= gap
            bins[slot] = number
