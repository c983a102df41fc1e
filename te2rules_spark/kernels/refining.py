"""Refine one box by local search: move or drop a side, add one, or swap one for another.

A move is priced from a histogram of the rows that pass the box's other sides, so its cost
follows the box's support. The search starts lenient, letting the box cover much at a poor
precision, and raises the pressure until the box fits its goal.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from te2rules_spark.kernels.bits import NO_ROWS, in_range
from te2rules_spark.kernels.histograms import Rows, fill_axes, fill_one_axis, stride_for, totals
from te2rules_spark.kernels.jit import helper, inlined, kernel
from te2rules_spark.kernels.merit import LAST_RESORT, Goal, Workspace, best_side, fits, merit_of
from te2rules_spark.space.arrays import Ints

# Sums taken in another order differ in their last bits, which must not count as progress.
_ROUNDING = 1e-9
# Below this pressure a hasty search looks at few rows, and leaves gains under a share alone.
_CAREFUL_PRESSURE, _HASTY_TOLERANCE = 5, 0.02


class Effort(NamedTuple):
    pressure: int
    """Where the search starts: 0 to roam, `LAST_RESORT` to stay fit throughout."""
    glance: int
    """About how many rows choose the axis of a new side. All rows then place its bound."""
    swaps: bool = False
    haste: int = 0
    """If set, at most so many rows place a bound while the box is still far from fitting."""


@kernel
def refine(rows: Rows, work: Workspace, box: Ints, goal: Goal, effort: Effort) -> tuple[int, float]:
    """How many of `work.runs` make the refined box, and its value: -inf if it does not fit."""
    _load(rows, work, box)
    pressure, merit = effort.pressure, -math.inf
    work.strides[0] = work.strides[1] = len(rows.cells)
    _sharpen(rows, work, effort.haste or len(rows.cells))
    # Tuning a side is also what prices it, so the first round takes whatever it finds.
    for axis in range(len(work.active)):
        if work.active[axis]:
            _retune(rows, work, axis, goal, pressure, merit)
    while True:
        focus, tolerance = len(rows.cells), _ROUNDING
        if effort.haste and pressure < _CAREFUL_PRESSURE:
            focus, tolerance = effort.haste, _HASTY_TOLERANCE
        glance = len(rows.cells) if pressure == LAST_RESORT else effort.glance
        _sharpen(rows, work, focus)
        merit = _measure(rows, work, goal, pressure)[0]
        while True:
            before = _settle(rows, work, goal, pressure, merit, tolerance)
            merit = _extend(rows, work, goal, pressure, before, glance, len(work.active))
            may_swap = effort.swaps and pressure == effort.pressure
            if may_swap and not _has_gained(merit, before, _ROUNDING):
                merit = _swap(rows, work, goal, pressure, merit, glance)
            if not _has_gained(merit, before, _ROUNDING):
                break
            if _sharpen(rows, work, focus):
                merit = _measure(rows, work, goal, pressure)[0]
        merit, is_fit = _measure(rows, work, goal, pressure)
        is_exact = work.strides[0] == work.strides[1] == 1
        if (is_fit and is_exact) or pressure == LAST_RESORT:
            return _list_runs(work), merit if is_fit else -math.inf
        pressure = min(pressure + 1 + (pressure > 2), LAST_RESORT)


@helper
def _sharpen(rows: Rows, work: Workspace, focus: int) -> bool:
    """Thin the rows less if the box has shrunk. Never more, or the search might not end."""
    _select(rows, work, len(work.active))
    has_changed = False
    for kind in range(2):
        stride = stride_for(rows, work, kind, focus)
        if stride < work.strides[kind]:
            work.strides[kind], has_changed = stride, True
    return has_changed


@inlined
def _settle(
    rows: Rows, work: Workspace, goal: Goal, pressure: int, merit: float, tolerance: float
) -> float:
    """Tune the sides in turn, until none has gained since the last one that did."""
    axes = len(work.active)
    step, end = 0, axes
    while step < end:
        if work.active[step % axes]:
            before, merit = merit, _retune(rows, work, step % axes, goal, pressure, merit)
            if _has_gained(merit, before, tolerance):
                end = step + axes + 1  # This side too: only one of its ends has moved.
        step += 1
    return merit


@helper
def _has_gained(merit: float, before: float, tolerance: float) -> bool:
    return merit > before and merit - before > tolerance * abs(merit)


@helper
def _retune(
    rows: Rows, work: Workspace, axis: int, goal: Goal, pressure: int, floor: float
) -> float:
    """Give `axis` its best side, or none, if that beats `floor`. Returns the box's merit."""
    other_cost = _select(rows, work, axis)
    fill_one_axis(rows, work, axis)
    merit = best_side(work, axis, work.shifts[0, axis], other_cost, goal, pressure, floor)
    if merit > floor and work.active[axis]:
        _mark_passing(rows, work, axis)
    return max(merit, floor)


@helper
def _extend(
    rows: Rows, work: Workspace, goal: Goal, pressure: int, merit: float, glance: int, barred: int
) -> float:
    """Add the most promising side on an axis other than `barred`, if it beats `merit`."""
    sides, count = 0, 0
    for axis in range(len(work.active)):
        sides += work.active[axis] or work.paid[axis] > 0
    for axis in range(len(work.active)):
        has_room = sides < goal.most_sides or work.paid[axis] > 0
        is_wanted = work.shortlist[axis] or pressure == LAST_RESORT
        work.open_axes[count] = axis
        count += has_room and is_wanted and not work.active[axis] and axis != barred
    cost = _select(rows, work, len(work.active))
    shifts = work.shifts[int(pressure < LAST_RESORT)]
    fill_axes(rows, work, work.open_axes[:count], shifts, glance)
    best, best_merit = -1, -math.inf
    for axis in work.open_axes[:count]:
        promise = best_side(work, axis, shifts[axis], cost, goal, pressure, math.inf)
        if promise > best_merit:
            best, best_merit = axis, promise
    return merit if best < 0 else _retune(rows, work, best, goal, pressure, merit)


@inlined
def _swap(
    rows: Rows, work: Workspace, goal: Goal, pressure: int, merit: float, glance: int
) -> float:
    """Trade the first side that another would beat."""
    for axis in range(len(work.active)):
        if work.active[axis]:
            work.active[axis] = False
            swapped = _extend(rows, work, goal, pressure, merit, glance, axis)
            if swapped > merit:
                return swapped
            work.active[axis] = True
    return merit


@helper
def _select(rows: Rows, work: Workspace, without: int) -> float:
    """Select the rows that pass every side but one, and return the cost of those sides."""
    selected, passing, cost = work.selected, work.passing, 0.0
    for word in range(len(selected)):
        selected[word] = rows.live[word]
    for axis in range(len(work.active)):
        if work.active[axis] and axis != without:
            cost += work.costs[axis]
            for word in range(len(selected)):
                selected[word] &= passing[axis, word]
    return cost


@helper
def _measure(rows: Rows, work: Workspace, goal: Goal, pressure: int) -> tuple[float, bool]:
    """The box's merit, and whether it fits."""
    cost = _select(rows, work, len(work.active))
    gain, positives, support = totals(rows, work)
    return merit_of(gain, positives, support, cost, goal, pressure), fits(positives, support, goal)


@helper
def _load(rows: Rows, work: Workspace, box: Ints) -> None:
    for axis in range(len(work.active)):
        work.active[axis] = False
    for run in range(len(box)):
        axis = box[run, 0]
        start = work.offsets[axis]
        if not work.active[axis]:
            work.active[axis], work.costs[axis] = True, 1.0
            for slot in range(start, work.offsets[axis + 1]):
                work.allowed[slot] = False
        for slot in range(start + box[run, 1], start + box[run, 2] + 1):
            work.allowed[slot] = True
    for axis in range(len(work.active)):
        if work.active[axis]:
            _mark_passing(rows, work, axis)


@helper
def _next_run(work: Workspace, axis: int, low: int) -> tuple[int, int]:
    """The first run of allowed bins from `low` on. It is empty if there is none."""
    allowed = work.allowed[work.offsets[axis] : work.offsets[axis + 1]]
    while low < len(allowed) and not allowed[low]:
        low += 1
    end = low
    while end < len(allowed) and allowed[end]:
        end += 1
    return low, end - 1


@helper
def _mark_passing(rows: Rows, work: Workspace, axis: int) -> None:
    passing, columns = work.passing[axis], rows.columns
    for word in range(len(passing)):
        passing[word] = NO_ROWS
    low, high = _next_run(work, axis, 0)
    while low <= high:
        for word in range(len(passing)):
            passing[word] |= in_range(columns, axis, word, low, high)
        low, high = _next_run(work, axis, high + 1)


@helper
def _list_runs(work: Workspace) -> int:
    runs, count = work.runs, 0
    for axis in range(len(work.active)):
        if work.active[axis]:
            low, high = _next_run(work, axis, 0)
            while low <= high:
                runs[count, 0], runs[count, 1], runs[count, 2] = axis, low, high
                count += 1
                low, high = _next_run(work, axis, high + 1)
    return count
