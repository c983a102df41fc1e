"""Polish the stages' candidates into the best short list on a working set.

Rules are chosen and refined by what they add: newly covered flagged rows, less newly covered
others, less a price per bound. False matches add up over a list while true ones overlap, so
rules that merely reach `min_precision` would make a poor list. Each step depends on the last,
so this runs on the driver.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.data.sample import Sample
from te2rules_spark.kernels.bits import has_row, listed, to_bits, to_mask
from te2rules_spark.kernels.counting import first_matches
from te2rules_spark.kernels.greedy import weight_of
from te2rules_spark.kernels.merit import GAIN, Goal
from te2rules_spark.kernels.refiner import Leeway, Refiner
from te2rules_spark.kernels.refining import Effort
from te2rules_spark.search import tuning
from te2rules_spark.search.imitations import mixed
from te2rules_spark.search.search import Search, pick_rows
from te2rules_spark.space.arrays import Bits
from te2rules_spark.space.boxes import Box, BoxSet


@dataclass(eq=False)
class _Entry:
    box: Box
    rows: Bits
    cost: float
    is_pinned: bool = False
    """From a previous list: it stays as it is, or goes."""


class Polisher:
    def __init__(self, search: Search, real: Sample, made: Sample, most: int) -> None:
        """`made` are imitations of the `real` rows, if there are any."""
        self._search, self._most, rows = search, most, mixed(real, made)
        self._flagged, self._others = rows.weights * rows.flagged, rows.weights * ~rows.flagged
        self._gains = self._flagged - tuning.CAUTIONS[-1] * self._others
        self._real = np.append(real.weights, np.zeros(len(made)))
        self._copies = np.append(real.copies, np.zeros(len(made))).astype(np.float64)
        self._is_real = to_bits(self._real > 0)
        weights = np.column_stack([self._gains, self._flagged, rows.weights])
        self._real_weights = np.column_stack([self._gains, self._real * rows.flagged, self._real])
        self._rough_weights = np.column_stack([self._flagged, self._flagged, rows.weights])
        self._is_flagged = to_bits(rows.flagged)
        share = tuning.PRICE / math.sqrt(max(real.flagged.sum() / tuning.PRICED_ROWS, 1))
        self._goal = search.goal._replace(price=share * float(self._flagged.sum()))
        price_in_rows = share * max(search.population.flagged, 1)
        self._vocabulary = search.list_vocabulary.with_long_bounds_at(
            tuning.LONG_BOUND_ROWS / price_in_rows
        )
        self._refiner = Refiner(self._vocabulary, rows.cells, weights)
        self._may_cut = lru_cache(2 * tuning.BROAD_RULES)(self._find_cuts)
        self._entries: list[_Entry] = []

    def best(self, joined: Sequence[Box], pinned: Sequence[Box]) -> list[Box]:
        """A new rule starts as the first of the `joined` candidates that holds an uncovered row."""
        rows = self._refiner.rows
        starts = first_matches(rows.columns, len(rows.cells), BoxSet.of(joined))
        self._entries = [self._entry(box, is_pinned=True) for box in pinned]
        self._shed()
        for caution in tuning.CAUTIONS[-1:] * len(tuning.CAUTIONS) if pinned else tuning.CAUTIONS:
            self._gains = rows.weights[:, GAIN] = self._real_weights[:, GAIN] = (
                self._flagged - caution * self._others
            )
            self._refit(tuning.SETTLE)
            weights = self._flagged * to_mask(self._uncovered(), len(starts)) * (starts >= 0)
            offers = max(self._most + 4, tuning.FEWEST_OFFERS)
            for witness in pick_rows(self._search.random, weights, offers).tolist():
                self._offer(joined[starts[witness]], witness)
        self._refit(tuning.SETTLE._replace(swaps=True))
        self._refit(tuning.SETTLE)
        return [entry.box for entry in self._entries]

    def _offer(self, start: Box, witness: int) -> None:
        """Make a rule for a row that is still uncovered, and try it in the list."""
        uncovered = self._uncovered()
        if not has_row(uncovered, witness) or self._search.is_out_of_time():
            return
        # It grows first among the uncovered rows alone, where a broad box is not yet a loss.
        cells = self._refiner.rows.cells[witness : witness + 1]
        rough, _ = self._refiner.refine(
            start,
            Goal(most_sides=self._goal.most_sides, **tuning.ROUGH_GOAL),
            tuning.ROAM,
            Leeway(cells[0], may_cut=self._search.responses.may_cut(cells)),
            weights=self._rough_weights,
            uncovered=uncovered,
            live=uncovered,
        )
        box, value = self._refine(rough, uncovered, tuning.SETTLE)
        if value > 0:
            self._entries.append(self._entry(box))
            self._shed()
            self._search.progress.reach(len(self._entries))

    def _refit(self, effort: Effort) -> None:
        """Refine each rule against what the others leave."""
        for position, entry in enumerate(self._entries):
            if not entry.is_pinned and not self._search.is_out_of_time():
                uncovered = self._uncovered(entry)
                box, value = self._refine(entry.box, uncovered, effort)
                # A rule's rows change as it is refined, and a bound may then no longer matter.
                is_stale = self._search.responses.has_idle_bound(
                    entry.box, self._may_cut(entry.box)
                )
                if box != entry.box and value > (0 if is_stale else self._value(entry, uncovered)):
                    self._entries[position] = self._entry(box)
        self._shed()

    def _shed(self) -> None:
        """Drop the weakest rules, while they are too many or not worth their price."""
        while self._entries:
            alone = _in_one_at_most(self._entries, len(self._refiner.everyone))
            alone_pinned = _in_one_at_most([e for e in self._entries if e.is_pinned], len(alone))
            values = [
                tuning.LOYALTY * self._value(e, alone_pinned)
                if e.is_pinned
                else self._value(e, alone)
                for e in self._entries
            ]
            if len(self._entries) <= self._most:
                # Exact counts have shown what a previous rule adds, so it goes only to make room.
                pairs = zip(self._entries, values, strict=True)
                values = [math.inf if entry.is_pinned else value for entry, value in pairs]
                if min(values) > 0:
                    return
            weakest = int(np.argmin(values))
            del self._entries[weakest]

    def _refine(self, box: Box, uncovered: Bits, effort: Effort) -> tuple[Box, float]:
        inside = self._refiner.inside(box)[0]
        if not (inside & self._is_flagged).any():
            return box, -math.inf
        leeway = Leeway(may_cut=self._may_cut(box))
        aim = self._search.safe_precision(weight_of(inside, self._real))
        given = {"uncovered": uncovered}
        # Imitations count towards a rule's precision only if unseen rows are too few to judge it.
        if weight_of(inside, self._copies) >= tuning.FEWEST_UNSEEN * (tuning.UNSEEN_ONE_IN - 1):
            given |= {"weights": self._real_weights, "live": uncovered | self._is_real}
        return self._refiner.refine(
            box, self._goal._replace(precision=aim), effort, leeway, **given
        )

    def _find_cuts(self, box: Box) -> NDArray[np.bool_]:
        rows = listed(self._refiner.inside(box)[0] & self._is_flagged)[: tuning.RESPONSE_ROWS]
        return self._search.responses.may_cut(self._refiner.rows.cells[rows])

    def _value(self, entry: _Entry, uncovered: Bits) -> float:
        return weight_of(entry.rows & uncovered, self._gains) - self._goal.price * entry.cost

    def _uncovered(self, without: _Entry | None = None) -> Bits:
        covered = np.zeros_like(self._refiner.everyone)
        for entry in self._entries:
            if entry is not without:
                covered |= entry.rows
        return self._refiner.everyone & ~covered

    def _entry(self, box: Box, is_pinned: bool = False) -> _Entry:
        cost = 0.0 if is_pinned else self._vocabulary.cost(box)
        rows = self._refiner.inside(box)[0]
        return _Entry(box, rows, cost, is_pinned)


def _in_one_at_most(entries: Sequence[_Entry], words: int) -> Bits:
    once, twice = np.zeros((2, words), np.uint64)
    for entry in entries:
        twice |= once & entry.rows
        once |= entry.rows
    return ~twice
