"""Confirm a rule on rows that it was not fitted to.

A search finds the holes among the rows that it sees, so a rule's own count flatters it. Some rows
are therefore kept from the search, and vouch for a broad rule. A narrow rule holds too few of
them, and is tried on new rows, drawn inside it, that the model labels. No figure counts those.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from te2rules_spark.data.sample import Sample
from te2rules_spark.kernels.bits import NO_ROWS, listed, padded, to_bits
from te2rules_spark.kernels.counting import matches, side_bits
from te2rules_spark.kernels.drawing import Parents, draw_inside, near_rows, rows_inside
from te2rules_spark.kernels.merit import GAIN, SUPPORT, Goal
from te2rules_spark.kernels.refiner import Leeway, Refiner
from te2rules_spark.search import tuning
from te2rules_spark.search.responses import Responses
from te2rules_spark.space.arrays import Bins, Bits, Floats
from te2rules_spark.space.boxes import Box, BoxSet, to_array
from te2rules_spark.space.vocabulary import Vocabulary


class Standard(NamedTuple):
    """What a rule is held to."""

    responses: Responses
    vocabulary: Vocabulary
    goal: Goal
    """What qualifies it."""
    seed: int

    @property
    def aim(self) -> float:
        """The precision that a rule is fitted to, so that it still qualifies on other rows."""
        return (1 + self.goal.precision) / 2

    def is_qualified(self, weights: Floats) -> bool:
        """Whether a rule qualifies, given the weights of the real rows inside it."""
        _, positives, support = weights.sum(axis=0)
        return bool(support >= self.goal.min_support and positives / support >= self.goal.precision)

    def is_met_by(self, precision: float, rows: int) -> bool:
        """Most of a standard error is asked on top, since a rule may be tried several times."""
        least = self.goal.precision
        return bool(
            precision >= least + tuning.SPARE_ERRORS * math.sqrt(least * (1 - least) / rows)
        )


class Verdict(NamedTuple):
    box: Box | None
    """It qualifies on the real rows. None if no part of the given box does."""
    is_confirmed: bool
    attempts: int = 0
    """How often new rows were drawn and scored."""


class Confirmer:
    def __init__(self, standard: Standard, real: Refiner, unseen: Sequence[Sample]) -> None:
        """`real` holds real rows. Those with no weight of support are only there to be covered."""
        self.standard, self.real = standard, real
        self._counted = to_bits(real.rows.weights[:, SUPPORT] > 0)
        self._unseen = [(padded(sample.cells.T), sample) for sample in unseen]

    def holds(self, box: Box) -> bool:
        """Whether a box is confirmed. No search may have fitted it to the unseen rows."""
        is_vouched_for, everyone = self._is_vouched_for(box), self.real.everyone
        return is_vouched_for or _Trial(self, box, Leeway(), self._counted, everyone).passes(box)

    def confirm(self, box: Box, leeway: Leeway, uncovered: Bits, most_attempts: int) -> Verdict:
        """Narrow a box until it is confirmed, keeping what it can of the `uncovered` rows.

        Each attempt fits it to the new rows that it has just failed on, and draws others.
        """
        if self.standard.is_qualified(self.real.rows.weights[listed(self.real.inside(box)[0])]):
            is_confirmed = self._is_vouched_for(box)
            if is_confirmed or not most_attempts:
                return Verdict(box, is_confirmed)
        trial = _Trial(self, box, leeway, self._counted, uncovered)
        if (part := trial.qualifying_part(box)) is None:
            return Verdict(None, False)
        for attempt in range(1, most_attempts + 1):
            if trial.passes(part):
                return Verdict(part, True, attempt)
            narrower = trial.fitted_to_draw(part) if attempt < most_attempts else None
            if narrower is None or narrower == part:
                return Verdict(part, False, attempt)
            part = narrower
        return Verdict(part, False)

    def _is_vouched_for(self, box: Box) -> bool:
        for columns, sample in self._unseen:
            rows = listed(matches(columns, len(sample), BoxSet.of([box]))[0])
            if (count := sample.copies[rows].sum()) >= tuning.FEWEST_UNSEEN:
                precision = np.average(sample.flagged[rows], weights=sample.weights[rows])
                return self.standard.is_met_by(precision, count)
        return False


class _Trial:
    """The few real rows that matter to one box and its parts, and the last rows drawn from them."""

    def __init__(
        self, confirmer: Confirmer, box: Box, leeway: Leeway, counted: Bits, uncovered: Bits
    ) -> None:
        self._standard, self._leeway, real = confirmer.standard, leeway, confirmer.real
        passing = side_bits(real.rows.columns, BoxSet.of([box]), 0, len(counted))
        to_cover = np.bitwise_and.reduce(passing, axis=0, initial=~NO_ROWS) & uncovered & ~counted
        rows = np.append(near_rows(passing, counted, 3 * tuning.NEAR_ROWS), listed(to_cover))
        self._cells, self._weights = real.rows.cells[rows], real.rows.weights[rows]
        self._drawn = np.zeros((tuning.DRAWS, self._cells.shape[1]), self._cells.dtype)
        self._flags = np.zeros(tuning.DRAWS, np.bool_)

    def passes(self, box: Box) -> bool:
        """Draw new rows inside a box, and say whether the model flags enough of them."""
        runs, standard = to_array(box), self._standard
        parents = Parents(
            self._cells,
            self._weights[:, SUPPORT].copy(),
            standard.responses.one_hot.of_axes,
            tuning.NEAR_ROWS,
        )
        draw_inside(runs, parents, zlib.crc32(runs.tobytes(), standard.seed), self._drawn)
        self._flags = standard.responses.flags(self._drawn)
        return standard.is_met_by(self._flags.mean(), len(self._flags))

    def qualifying_part(self, box: Box) -> Box | None:
        goal, inside = self._standard.goal, rows_inside(to_array(box), self._cells)
        if self._standard.is_qualified(self._weights[inside]):
            return box
        goal = goal._replace(**tuning.RULE_VALUE)
        return self._refined(box, goal, self._cells[inside], self._weights[inside])

    def fitted_to_draw(self, box: Box) -> Box | None:
        """The part of a box that is precise on the last draw, if a part of that qualifies."""
        covered = np.flatnonzero(
            rows_inside(to_array(box), self._cells) & (self._weights[:, GAIN] > 0)
        )
        covered, drawn = covered[:: 1 + len(covered) // tuning.DRAWS], tuning.DRAWS
        # The drawn rows and the covered ones are worth the same in all.
        weights = np.zeros((drawn + len(covered), 3))
        weights[:drawn] = np.column_stack([self._flags / drawn, self._flags, np.ones(drawn)])
        weights[drawn:, GAIN] = self._weights[covered, GAIN] / self._weights[covered, GAIN].sum()
        goal = self._standard.goal._replace(
            precision=self._standard.aim, min_support=0.0, tax=tuning.BOUND_TAX / 2
        )
        part = self._refined(
            box, goal, np.concatenate([self._drawn, self._cells[covered]]), weights
        )
        return None if part is None else self.qualifying_part(part)

    def _refined(self, box: Box, goal: Goal, cells: Bins, weights: Floats) -> Box | None:
        if not len(cells):
            return None
        refiner = Refiner(self._standard.vocabulary, cells, weights)
        part, value = refiner.refine(box, goal, tuning.SETTLE, self._leeway._replace(within=box))
        return part if value > 0 else None
