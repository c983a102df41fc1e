"""Refine one box by local search: move or drop a side, add one, or swap one for another.

A move is priced from a histogram of the rows that pass the box's other sides, so its cost
follows the box's support. The search starts lenient, letting the box cover much at a poor
precision, and raises the pressure until the box fits its goal.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from te2rules_spark.kernels.bits import NO_ROWS, in_range
from te2rules_spark.kernels.histograms import fill_axes, fill_one_axis, stride_for, totals
from te2rules_spark.kernels.jit import helper, inlined, kernel
from te2rules_spark.kernels.merit import LAST_RESORT, Goal, fits, merit_of
from te2rules_spark.kernels.sides import Terms, best_side
from te2rules_spark.kernels.workspace import ABOVE, BELOW, Rows, Workspace
from te2rules_spark.space.arrays import Ints

# Sums taken in another order differ in their last bits, which must not count as progress.
_ROUNDING = 1e-9
# Below this pressure a hasty search looks at few rows, and leaves gains under a share alone.
_CAREFUL_PRESSURE, _HASTY_TOLERANCE = 5, 0.02
_NO_AXIS = -1


class Effort(NamedTuple):
    pressure: int
    """Where the search starts: 0 to roam, `LAST_RESORT` to stay fit throughout."""
    glance: int
    """About how many rows choose the axis of a new side. All rows then place its bound."""
    swaps: bool = False
    haste: int = 0
    """If set, at most so many rows place a bound while the box is still far from fitting."""


class _Climb(NamedTuple):
    """What stays the same while the box is improved at one pressure."""

    goal: Goal
    pressure: int
    glance: int


@kernel
def refine(
    rows: Rows, work: Workspace, box: Ints, goal: Goal, effort: Effort, runs: Ints
) -> tuple[int, float]:
    """Put the refined box in `runs`. Returns their number and its value, -inf if it is unfit."""
    _load(rows, work, box)
    everything, strides = len(rows.cells), work.selection.strides
    strides[0] = strides[1] = everything
    _sharpen(rows, work, effort.haste or everything)
    climb = _Climb(goal, effort.pressure, effort.glance)
    # Tuning a side is also what prices it, so the first round takes whatever it finds.
    for axis in range(len(work.open_axes)):
        if work.draft.has_side[axis]:
            _retune(rows, work, axis, climb, -math.inf)
    while True:
        focus, tolerance = everything, _ROUNDING
        if effort.haste and climb.pressure < _CAREFUL_PRESSURE:
            focus, tolerance = effort.haste, _HASTY_TOLERANCE
        _sharpen(rows, work, focus)
        merit = _measure(rows, work, climb)[0]
        while True:
            before = _settle(rows, work, climb, merit, tolerance)
            merit = _extend(rows, work, climb, before, _NO_AXIS)
            may_swap = effort.swaps and climb.pressure == effort.pressure
            if may_swap and not _has_gained(merit, before, _ROUNDING):
                merit = _swap(rows, work, climb, merit)
            if not _has_gained(merit, before, _ROUNDING):
                break
            if _sharpen(rows, work, focus):
                merit = _measure(rows, work, climb)[0]
        merit, is_fit = _measure(rows, work, climb)
        is_exact = strides[0] == strides[1] == 1
        if (is_fit and is_exact) or climb.pressure == LAST_RESORT:
            return _list_runs(work, runs), merit if is_fit else -math.inf
        pressure = min(climb.pressure + 1 + (climb.pressure > 2), LAST_RESORT)
        climb = _Climb(goal, pressure, everything if pressure == LAST_RESORT else effort.glance)


@helper
def _sharpen(rows: Rows, work: Workspace, focus: int) -> bool:
    """Thin the rows less if the box has shrunk. Thinning them more might never end the search."""
    _select(rows, work, _NO_AXIS)
    has_changed = False
    for kind in range(2):
        stride = stride_for(rows, work.selection, kind, focus)
        if stride < work.selection.strides[kind]:
            work.selection.strides[kind], has_changed = stride, True
    return has_changed


@inlined
def _settle(rows: Rows, work: Workspace, climb: _Climb, merit: float, tolerance: float) -> float:
    """Tune the sides in turn, until none has gained since the last one that did."""
    axes = len(work.open_axes)
    step, end = 0, axes
    while step < end:
        if work.draft.has_side[step % axes]:
            before, merit = merit, _retune(rows, work, step % axes, climb, merit)
            if _has_gained(merit, before, tolerance):
                end = step + axes + 1  # This side comes again, as only one of its ends has moved.
        step += 1
    return merit


@helper
def _has_gained(merit: float, before: float, tolerance: float) -> bool:
    return merit > before and merit - before > tolerance * abs(merit)


@helper
def _retune(rows: Rows, work: Workspace, axis: int, climb: _Climb, floor: float) -> float:
    """Give `axis` its best side, or none, if that beats `floor`. Returns the box's merit."""
    terms = Terms(climb.goal, climb.pressure, _select(rows, work, axis), floor)
    fill_one_axis(rows, work.selection, work.axes, axis)
    merit = best_side(work, axis, 0, terms)
    if merit > floor and work.draft.has_side[axis]:
        _mark_passing(rows, work, axis)
    return max(merit, floor)


@helper
def _extend(rows: Rows, work: Workspace, climb: _Climb, merit: float, barred: int) -> float:
    """Add the most promising side on an axis other than `barred`, if it beats `merit`."""
    has_side, is_paid, sides, count = work.draft.has_side, work.freedom.is_paid, 0, 0
    for axis in range(len(has_side)):
        sides += has_side[axis] or is_paid[BELOW, axis] or is_paid[ABOVE, axis]
    for axis in range(len(has_side)):
        has_room = sides < climb.goal.most_sides or is_paid[BELOW, axis] or is_paid[ABOVE, axis]
        is_wanted = work.freedom.shortlist[axis] or climb.pressure == LAST_RESORT
        work.open_axes[count] = axis
        count += has_room and is_wanted and not has_side[axis] and axis != barred
    just_looking = Terms(climb.goal, climb.pressure, _select(rows, work, _NO_AXIS), math.inf)
    is_coarse = climb.pressure < LAST_RESORT
    fill_axes(rows, work.selection, work.axes, work.open_axes[:count], climb.glance, is_coarse)
    best, best_merit = _NO_AXIS, -math.inf
    for axis in work.open_axes[:count]:
        promise = best_side(work, axis, work.axes.shifts[axis] * is_coarse, just_looking)
        if promise > best_merit:
            best, best_merit = axis, promise
    return merit if best == _NO_AXIS else _retune(rows, work, best, climb, merit)


@inlined
def _swap(rows: Rows, work: Workspace, climb: _Climb, merit: float) -> float:
    """Trade the first side that another would beat."""
    has_side = work.draft.has_side
    for axis in range(len(has_side)):
        if has_side[axis]:
            has_side[axis] = False
            swapped = _extend(rows, work, climb, merit, axis)
            if swapped > merit:
                return swapped
            has_side[axis] = True
    return merit


@helper
def _select(rows: Rows, work: Workspace, without: int) -> float:
    """Select the rows that pass every side but one, and return the cost of those sides."""
    selected, draft, cost = work.selection.rows, work.draft, 0.0
    for word in range(len(selected)):
        selected[word] = rows.live[word]
    for axis in range(len(draft.has_side)):
        if draft.has_side[axis] and axis != without:
            cost += draft.costs[axis]
            for word in range(len(selected)):
                selected[word] &= draft.passing[axis, word]
    return cost


@helper
def _measure(rows: Rows, work: Workspace, climb: _Climb) -> tuple[float, bool]:
    """The box's merit, and whether it fits."""
    cost = _select(rows, work, _NO_AXIS)
    sums = totals(rows, work.selection)
    return merit_of(sums, cost, climb.goal, climb.pressure), fits(sums[1], sums[2], climb.goal)


@helper
def _load(rows: Rows, work: Workspace, box: Ints) -> None:
    draft, offsets = work.draft, work.axes.offsets
    for axis in range(len(draft.has_side)):
        draft.has_side[axis] = False
    for run in range(len(box)):
        axis = box[run, 0]
        if not draft.has_side[axis]:
            draft.has_side[axis], draft.costs[axis] = True, 1.0
            for slot in range(offsets[axis], offsets[axis + 1]):
                draft.allowed[slot] = False
        for slot in range(offsets[axis] + box[run, 1], offsets[axis] + box[run, 2] + 1):
            draft.allowed[slot] = True
    for axis in range(len(draft.has_side)):
        if draft.has_side[axis]:
            _mark_passing(rows, work, axis)


@helper
def _next_run(work: Workspace, axis: int, low: int) -> tuple[int, int]:
    """The first run of allowed bins from `low` on. It is empty if there is none."""
    allowed = work.draft.allowed[work.axes.offsets[axis] : work.axes.offsets[axis + 1]]
    while low < len(allowed) and not allowed[low]:
        low += 1
    end = low
    while end < len(allowed) and allowed[end]:
        end += 1
    return low, end - 1


@helper
def _mark_passing(rows: Rows, work: Workspace, axis: int) -> None:
    passing, columns = work.draft.passing[axis], rows.columns
    for word in range(len(passing)):
        passing[word] = NO_ROWS
    low, high = _next_run(work, axis, 0)
    while low <= high:
        for word in range(len(passing)):
            passing[word] |= in_range(columns, axis, word, low, high)
        low, high = _next_run(work, axis, high + 1)


@helper
def _list_runs(work: Workspace, runs: Ints) -> int:
    count = 0
    for axis in range(len(work.open_axes)):
        if work.draft.has_side[axis]:
            low, high = _next_run(work, axis, 0)
            while low <= high:
                runs[count, 0], runs[count, 1], runs[count, 2] = axis, low, high
                count += 1
                low, high = _next_run(work, axis, high + 1)
    return count
