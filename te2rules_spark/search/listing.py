"""The best short list on a working set.

Rules are chosen and refined by what they add: newly covered flagged rows, less newly covered
others, less a price per bound. False matches add up over a list while true ones overlap, so
rules that merely reach `min_precision` would make a poor list.
"""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np

from te2rules_spark.data.population import Sample
from te2rules_spark.kernels.bits import has_row, to_bits, to_mask
from te2rules_spark.kernels.cover import weight_of
from te2rules_spark.kernels.merit import GAIN, Goal
from te2rules_spark.kernels.refiner import Refiner
from te2rules_spark.kernels.refining import Effort
from te2rules_spark.search.growing import Candidate, pick_witnesses
from te2rules_spark.search.search import Search
from te2rules_spark.space.arrays import Bits, Floats
from te2rules_spark.space.boxes import Box

# What a false match costs in each round, with a flagged row worth 1. Early caution makes pure
# rules that later rounds widen. The last leans to covering flagged rows, which users look for.
_CAUTIONS = (3.0, 1.5, 0.8)
# The price of a bound, as a share of the flagged rows. More rows can vouch for finer gains.
_HIGHEST_PRICE = 2.5e-4
_PRICE_IN_STANDARD_ERRORS = 0.02
# A new rule takes a previous rule's place only if it adds this many times as much.
_LOYALTY = 2.0

# A rule fitted to a sample may fall short on the table, so stricter variants are counted with
# it. Each gives up this share of its allowance for unflagged rows.
_RETREATS = (0.0, 0.15, 0.35, 0.6, 1.0)

_ROUGH_PRECISION, _ROUGH_TAX = 0.7, 0.02
_ROAM = Effort(pressure=0, glance=1024)
_SETTLE = Effort(pressure=3, glance=4096)
_POLISH = _SETTLE._replace(swaps=True)


@dataclass(eq=False)
class _Entry:
    box: Box
    rows: Bits
    price: float
    is_pinned: bool = False
    """From a previous list: it stays as it is, or goes."""


class Listing:
    def __init__(self, search: Search, real: Sample, rows: Sample, most: int) -> None:
        """`rows` starts with the `real` ones, which alone count towards a rule's precision."""
        self._search, self._most, self._is_exact = search, most, real.is_whole
        counted = np.append(real.weights, np.zeros(len(rows) - len(real)))
        self.refiner = Refiner(search.population.grid, rows.cells)
        self.by_kind: Floats = np.stack([rows.weights * rows.flagged, rows.weights * ~rows.flagged])
        """What the flagged rows are worth, and the others."""
        self._gains = self.by_kind[0] - _CAUTIONS[-1] * self.by_kind[1]
        self._weights = np.column_stack([self._gains, counted * rows.flagged, counted])
        self._rough_weights = np.column_stack([self.by_kind[0], self.by_kind[0], rows.weights])
        self._counted, self._real = counted, to_bits(counted > 0)
        error = 1 / math.sqrt(max(real.flagged.sum(), 1))
        share = min(_HIGHEST_PRICE, _PRICE_IN_STANDARD_ERRORS * error)
        self._goal = search.goal._replace(price=share * float(self.by_kind[0].sum()))
        self._entries: list[_Entry] = []

    def precision(self, box: Box) -> float:
        rows = self.refiner.inside(box)[0]
        flagged, others = (weight_of(rows, kind) for kind in self.by_kind)
        return flagged / (flagged + others) if flagged else 0.0

    def best(self, candidates: Sequence[Candidate], pinned: Sequence[Box]) -> list[Box]:
        self._entries = [self._entry(box, is_pinned=True) for box in pinned]
        self._shed()
        for caution in _CAUTIONS[-1:] * len(_CAUTIONS) if pinned else _CAUTIONS:
            self._gains = self.by_kind[0] - caution * self.by_kind[1]
            self._weights[:, GAIN] = self._gains
            self._refit(_SETTLE)
            self._offer(candidates or self._new_witnesses())
            candidates = ()
        self._refit(_POLISH)
        self._refit(_SETTLE)
        return [entry.box for entry in self._entries]

    def narrowed(self, boxes: Sequence[Box], pinned: Container[Box]) -> list[list[Box]]:
        """Per rule, ever purer parts of it. The first is precise if these rows are exact."""
        self._entries = [self._entry(box) for box in boxes]
        ladders = []
        for position, (box, entry) in enumerate(zip(boxes, self._entries, strict=True)):
            goal, uncovered, ladder = self._goal_for(box), self._uncovered(entry), []
            for retreat in () if box in pinned else _RETREATS[: 1 if self._is_exact else None]:
                stricter = goal._replace(precision=1 - (1 - goal.precision) * (1 - retreat))
                part, _ = self.refiner.refine(
                    box,
                    self._weights,
                    stricter,
                    _SETTLE,
                    uncovered=uncovered,
                    live=entry.rows,
                    within=box,
                )
                ladder.append(part)
            ladders.append(ladder or [box])
            self._entries[position] = self._entry(ladders[-1][0])
        return ladders

    def _new_witnesses(self) -> list[Candidate]:
        weights = self.by_kind[0] * to_mask(self._uncovered(), len(self._gains))
        return [
            Candidate(int(row)) for row in pick_witnesses(self._search, weights, self._most + 4)
        ]

    def _offer(self, candidates: Sequence[Candidate]) -> None:
        """Make a rule of each candidate whose witness is uncovered, and try it in the list."""
        rough_goal = Goal(_ROUGH_PRECISION, most_sides=self._goal.most_sides, tax=_ROUGH_TAX)
        uncovered = self._uncovered()
        for candidate in candidates:
            if not has_row(uncovered, candidate.witness) or self._search.is_out_of_time():
                continue
            # First among the uncovered rows alone, where a broad box is not yet a loss.
            rough, _ = self.refiner.refine(
                candidate.box,
                self._rough_weights,
                rough_goal,
                _ROAM,
                uncovered=uncovered,
                live=uncovered,
                witness=candidate.witness,
            )
            box, value = self._refine(rough, uncovered, _SETTLE)
            if value > 0:
                self._entries.append(self._entry(box))
                self._shed()
                uncovered = self._uncovered()
                self._search.progress.reach(len(self._entries))

    def _refit(self, effort: Effort) -> None:
        """Refine each rule against what the others leave."""
        for position, entry in enumerate(self._entries):
            if not entry.is_pinned and not self._search.is_out_of_time():
                uncovered = self._uncovered(entry)
                box, value = self._refine(entry.box, uncovered, effort)
                if box != entry.box and value > self._value(entry, uncovered):
                    self._entries[position] = self._entry(box)
        self._shed()

    def _shed(self) -> None:
        """Drop the weakest rules, while they are too many or not worth their price."""
        while self._entries:
            alone = _in_one_at_most(self._entries, len(self._real))
            alone_pinned = _in_one_at_most([e for e in self._entries if e.is_pinned], len(alone))
            values = [
                _LOYALTY * self._value(e, alone_pinned) if e.is_pinned else self._value(e, alone)
                for e in self._entries
            ]
            weakest = int(np.argmin(values))
            if values[weakest] > 0 and len(self._entries) <= self._most:
                return
            del self._entries[weakest]

    def _refine(self, box: Box, uncovered: Bits, effort: Effort) -> tuple[Box, float]:
        # An imitation that another rule covers adds nothing and is never counted.
        live, goal = uncovered | self._real, self._goal_for(box)
        return self.refiner.refine(box, self._weights, goal, effort, uncovered=uncovered, live=live)

    def _goal_for(self, box: Box) -> Goal:
        rows = weight_of(self.refiner.inside(box)[0], self._counted)
        return self._goal._replace(precision=self._search.safe_precision(rows))

    def _value(self, entry: _Entry, uncovered: Bits) -> float:
        return weight_of(entry.rows & uncovered, self._gains) - entry.price

    def _uncovered(self, without: _Entry | None = None) -> Bits:
        covered = np.zeros_like(self._real)
        for entry in self._entries:
            if entry is not without:
                covered |= entry.rows
        return self.refiner.everyone & ~covered

    def _entry(self, box: Box, is_pinned: bool = False) -> _Entry:
        price = 0.0 if is_pinned else self._goal.price * self._search.population.grid.cost(box)
        return _Entry(box, self.refiner.inside(box)[0], price, is_pinned)


def _in_one_at_most(entries: Sequence[_Entry], words: int) -> Bits:
    once, twice = np.zeros((2, words), np.uint64)
    for entry in entries:
        twice |= once & entry.rows
        once |= entry.rows
    return ~twice
