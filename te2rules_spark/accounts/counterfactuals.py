"""The fewest and smallest changes that turn an account's verdict. Runs on executors.

Score curves say what each single change would do. If one turns the verdict, the best is taken:

1. A move that lasts, since every value from it on to the column's typical one turns it too.
2. Else one that holds from there to the end of the usual range, or that sets a category.
3. Else any, though it may be a chance dip in the trees.

Among equals the smallest wins, by the share of rows that it passes. If no single change is
enough, the one that helps most is made, and the search goes on from there. Where that stalls, it
starts from the typical account instead. Once the verdict has turned, each of several changes is
taken back and chosen again, which shrinks or drops it. Every result is verified by scoring it.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from te2rules_spark.accounts.moves import Moves, Places, places_of
from te2rules_spark.kernels.bits import padded
from te2rules_spark.kernels.curves import Curves, curves, room_for_curves
from te2rules_spark.kernels.detours import ROWS_AT_ONCE
from te2rules_spark.kernels.scoring import margins
from te2rules_spark.readers.decision import Decision
from te2rules_spark.space.arrays import Bins, Floats, Ints
from te2rules_spark.space.forest import Forest
from te2rules_spark.space.grid import Grid

MOST_CHANGES = 10
NO_CHANGE = -1
# The curves of the rows in hand, in values. It bounds memory for wide tables and many classes.
_MOST_VALUES = 1 << 21

_Mask = NDArray[np.bool_]


class Landscape(NamedTuple):
    """A model, prepared for the moves that may be made in it."""

    forest: Forest
    decision: Decision
    moves: Moves
    curves: Curves
    inward: Curves
    """From an account's values to the typical ones, where the lasting moves are."""

    @classmethod
    def of(cls, forest: Forest, grid: Grid, decision: Decision, moves: Moves) -> Landscape:
        slots = [column.bins for column in moves.columns]
        prepared, typical = (
            Curves.of(forest, grid, slots, None),
            np.zeros(len(grid.axes), grid.dtype),
        )
        typical[moves.axes[moves.typical]] = moves.bins[moves.typical]
        return cls(forest, decision, moves, prepared, prepared.toward(typical))


def counterfactuals(
    landscape: Landscape, cells: Bins, arrays: Mapping[str, pa.Array], *, to_flag: bool = False
) -> Ints:
    """Per row of `cells`, `MOST_CHANGES` slots to move to, of which most are `NO_CHANGE`."""
    search = _Search(landscape, cells, places_of(landscape.moves, cells, arrays), to_flag)
    chosen = np.full((len(cells), MOST_CHANGES), NO_CHANGE)
    is_done, totals = search.scored(np.arange(len(cells)), chosen)
    rows, totals = np.flatnonzero(~is_done), totals[~is_done]
    for change in range(MOST_CHANGES):
        if not len(rows):
            break
        chosen[rows, change] = search.next_change(rows, chosen[rows], totals)
        rows = rows[chosen[rows, change] != NO_CHANGE]
        is_done[rows], totals = search.scored(rows, chosen[rows])
        rows, totals = rows[~is_done[rows]], totals[~is_done[rows]]
    chosen[~is_done] = search.from_typical(np.flatnonzero(~is_done))

    several = np.flatnonzero(chosen[:, 1] != NO_CHANGE)
    for change in np.flatnonzero((chosen[several] != NO_CHANGE).any(axis=0)).tolist():
        rows = several[chosen[several, change] != NO_CHANGE]
        tried = chosen[rows]
        tried[:, change] = NO_CHANGE
        is_spare, totals = search.scored(rows, tried)
        needed = ~is_spare
        tried[needed, change] = search.next_change(rows[needed], tried[needed], totals[needed])
        holds = search.scored(rows, tried)[0]
        chosen[rows[holds]] = tried[holds]
    return chosen


class _Search:
    def __init__(self, landscape: Landscape, cells: Bins, places: Places, to_flag: bool) -> None:
        self._forest, self._decision, self._moves, self._curves, self._inward = landscape
        forest, decision, moves, *_ = landscape
        self._cells, self._places, self._to_flag = cells, places, to_flag
        self._mix = decision.margin(len(forest.base)).weights * (-1 if to_flag else 1)
        fitting = _MOST_VALUES // (len(forest.base) * len(moves.column_of))
        self._room = room_for_curves(self._curves, max(min(fitting, ROWS_AT_ONCE, len(cells)), 1))

    def scored(self, rows: Ints, chosen: Ints) -> tuple[_Mask, Any]:
        """Whether the verdict is the one wanted after the `chosen` changes, and the margins."""
        totals = margins(self._forest, padded(self._changed(rows, chosen).T), len(rows))
        return self._decision.apply(totals).flagged == self._to_flag, totals

    def next_change(self, rows: Ints, chosen: Ints, totals: Any) -> Ints:
        cells, found = self._changed(rows, chosen), np.full(len(rows), NO_CHANGE)
        is_free = np.ones((len(rows), len(self._moves.columns)), np.bool_)
        row, change = np.nonzero(chosen != NO_CHANGE)
        is_free[row, self._moves.column_of[chosen[row, change]]] = False
        for choose, prepared in ((self._lasting, self._inward), (self._any, self._curves)):
            left = np.flatnonzero(found == NO_CHANGE)
            for start in range(0, len(left), len(self._room)):
                part = left[start : start + len(self._room)]
                rises, places = (
                    curves(prepared, cells[part], room=self._room),
                    self._places.of(rows[part]),
                )
                found[part] = choose(rises, totals[part], places, is_free[part])
        return found

    def from_typical(self, rows: Ints) -> Ints:
        """Make every column typical, and give back each own value that the verdict can bear.

        Of two causes that each suffice, removing one does not help, so no curve shows the way.
        """
        chosen, typical = np.full((len(rows), MOST_CHANGES), NO_CHANGE), self._moves.typical
        if not (len(rows) and len(typical)):
            return chosen
        places = self._places.of(rows)
        slots = np.where((typical < places.lower) | (typical >= places.higher), typical, NO_CHANGE)
        turned = np.flatnonzero(self.scored(rows, slots)[0])
        rows, slots = rows[turned], slots[turned]
        for column in np.flatnonzero((slots != NO_CHANGE).any(axis=0)).tolist():
            tried = slots.copy()
            tried[:, column] = NO_CHANGE
            slots[self.scored(rows, tried)[0], column] = NO_CHANGE
        is_few = (slots != NO_CHANGE).sum(axis=1) <= MOST_CHANGES
        made_first = np.argsort(slots == NO_CHANGE, axis=1, kind="stable")[:, :MOST_CHANGES]
        slots = np.take_along_axis(slots, made_first, axis=1)
        chosen[turned[is_few], : slots.shape[1]] = slots[is_few]
        return chosen

    def _changed(self, rows: Ints, chosen: Ints) -> Bins:
        cells, (row, change) = self._cells[rows], np.nonzero(chosen != NO_CHANGE)
        slots = chosen[row, change]
        cells[row[:, None], self._moves.axes[slots]] = self._moves.bins[slots]
        return cells

    def _judged(self, rises: Floats, totals: Any, row: Ints, slot: Ints) -> tuple[_Mask, Floats]:
        """Whether each move turns the verdict, and how far it is from the cut."""
        verdicts = self._decision.apply((totals[row] + rises[row, :, slot]).astype(totals.dtype))
        return verdicts.flagged == self._to_flag, verdicts.gap

    def _lasting(self, rises: Floats, totals: Any, places: Places, is_free: _Mask) -> Ints:
        """The smallest lasting move. Judging is costly, so the typical value is tried first."""
        typical = self._moves.typical
        is_down = typical < places.lower
        row, column = np.nonzero(is_free & (is_down | (typical >= places.higher)))
        turns = self._judged(rises, totals, row, typical[column])[0]
        row, column = row[turns], column[turns]
        first, is_down = typical[column], is_down[row, column]
        counts = np.where(
            is_down, places.lower[row, column] - first, first + 1 - places.higher[row, column]
        )
        counts[np.isnan(places.below[row, column])] = 1
        run, slot, starts = _runs(first, counts, is_down)
        holds = _unbroken(self._judged(rises, totals, row[run], slot)[0], run, starts)
        slot = slot[starts + np.bincount(run[holds], minlength=len(row)) - 1]
        return _least(len(totals), row, slot, self._sizes(places, row, slot))

    def _any(self, rises: Floats, totals: Any, places: Places, is_free: _Mask) -> Ints:
        """The best move that turns the verdict, or else the one that helps most."""
        is_free = self._promising(rises, totals, is_free)
        row, column, is_up = np.nonzero(np.repeat(is_free[:, :, None], 2, axis=2))
        low, end = self._moves.starts[column], self._moves.starts[column + 1]
        counts = np.where(is_up, end - places.higher[row, column], places.lower[row, column] - low)
        run, slot, starts = _runs(np.where(is_up, end - 1, low), counts, is_up == 0)
        row, has_no_order = row[run], np.isnan(places.below[row, column])[run]
        turns, gap = self._judged(rises, totals, row, slot)
        holds = _unbroken(turns, run, starts) | has_no_order
        moved = rises[row, :, slot]
        rank = np.where(turns, ~holds, 2)
        # A calibrated score is flat in stretches, where the margin still shows the way.
        keys = rank, gap * ~turns, moved @ self._mix * ~turns, self._sizes(places, row, slot)
        matters = moved.any(axis=1)
        return _least(len(totals), row[matters], slot[matters], *(key[matters] for key in keys))

    def _promising(self, rises: Floats, totals: Any, is_free: _Mask) -> _Mask:
        """With one margin, a column's lowest point shows whether its moves are worth judging."""
        if len(self._mix) > 1:
            return is_free
        way = np.sign(self._mix[0])
        lowest = np.minimum.reduceat(way * rises[:, 0], self._moves.starts[:-1], axis=1)
        best = (totals + way * lowest).astype(totals.dtype)
        turns = (
            self._decision.apply(best.reshape(-1, 1)).flagged.reshape(best.shape) == self._to_flag
        )
        # A column with a direction may be barred from its lowest point, so it sets no standard.
        has_direction = np.array([bool(movable.direction) for movable in self._moves.columns])
        standard = np.where(is_free & ~has_direction, lowest, 0).min(axis=1, keepdims=True)
        return is_free & (turns | (lowest <= standard) | (standard == 0))

    def _sizes(self, places: Places, row: Ints, slot: Ints) -> Floats:
        """The share of rows passed: from those level with the account, to just short of the goal.

        A move that has no direction passes all but those that hold the new value.
        """
        moves, column = self._moves, self._moves.column_of[slot]
        below, up_to = moves.below[slot], moves.up_to[slot]
        is_down = slot < places.lower[row, column]
        passed = np.where(
            is_down, places.up_to[row, column] - up_to, below - places.below[row, column]
        )
        undirected = 1 - (up_to - below) + np.abs(slot - moves.typical[column]) * 1e-9
        # Shares are rounded, so of two that seem equally far, the nearer slot is taken.
        return np.where(
            np.isnan(passed), undirected, passed + np.abs(slot - places.lower[row, column]) * 1e-9
        )


def _runs(firsts: Ints, counts: Ints, rises: _Mask) -> tuple[Ints, Ints, Ints]:
    """Runs of slots, end to end: per entry its run and slot, and per run where it starts."""
    run, starts = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
    steps = np.where(rises, 1, -1)
    return run, (firsts - starts * steps)[run] + np.arange(len(run)) * steps[run], starts


def _unbroken(turns: _Mask, run: Ints, starts: Ints) -> _Mask:
    """Whether an entry and all before it in its run turn the verdict."""
    breaks = np.append(0, np.cumsum(~turns))
    return breaks[1:] == breaks[starts][run]


def _least(rows: int, row: Ints, slot: Ints, *keys: NDArray[Any]) -> Ints:
    """Per row, the first slot that is least by the first key, then by the next. `row` is sorted."""
    best = np.arange(len(row))
    for key in (*keys, best):
        starts = np.flatnonzero(np.diff(row[best], prepend=-1))
        least = np.minimum.reduceat(key[best], starts)
        best = best[key[best] == np.repeat(least, np.diff(starts, append=len(best)))]
    found = np.full(rows, NO_CHANGE)
    found[row[best]] = slot[best]
    return found
