"""The driver's handle on the table once it is read: exact counts, and samples of bounded size."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.data import passes
from te2rules_spark.data.blocks import CONTRADICTED, LEVELS, Role
from te2rules_spark.data.census import Census
from te2rules_spark.data.reading import Reading
from te2rules_spark.data.sample import Sample
from te2rules_spark.data.snapshot import Snapshot
from te2rules_spark.engines.engine import Engine, Table, Task
from te2rules_spark.errors import InputError
from te2rules_spark.kernels.bits import padded
from te2rules_spark.kernels.hashing import row_hashes
from te2rules_spark.kernels.tallying import Bundles
from te2rules_spark.space.arrays import Floats, Ints
from te2rules_spark.space.boxes import Box, BoxSet, Conjunctions

COUNTED = (Role.OTHER, Role.FLAGGED)
HELD_OUT = (Role.HELD_OTHER, Role.HELD_FLAGGED)

# These bound the driver's memory, whatever the size of the table.
SAMPLE_ROWS = 160_000
_SAMPLE_CELLS = 16_000_000
_MOST_DISAGREEMENT = 0.01


class Tally(NamedTuple):
    """Exact counts for boxes in a given order. Each array's first index is 1 for flagged rows."""

    inside: Ints
    added: Ints
    """Rows in no earlier box."""
    near: list[Ints]
    """Per box and side, the rows that fail that side alone."""

    @property
    def support(self) -> Ints:
        return self.inside.sum(axis=0)

    @property
    def positives(self) -> Ints:
        return self.inside[1]


class Population(Snapshot):
    def __init__(self, engine: Engine, tables: Sequence[tuple[Table, Reading]]) -> None:
        super().__init__(engine, tables)
        reading = tables[0][1]
        self.seed, self.forest, self.decision = reading.seed, reading.forest, reading.decision
        self.sample_rows = min(SAMPLE_ROWS, _SAMPLE_CELLS // max(len(self.grid.axes), 1))
        _check_given_flags(self.census.agreement)
        self.flagged, self.others = self.census.rows(Role.FLAGGED), self.census.rows(Role.OTHER)

    def tally(self, boxes: Sequence[Box], roles: Sequence[Role] = COUNTED, near: int = 0) -> Tally:
        """Near misses are costly, so they are counted for the first `near` boxes alone."""
        starts = [0, *accumulate(map(len, boxes[:near]))]
        counts = np.zeros((2, 2 * len(boxes) + starts[-1]), np.int64)
        if boxes:
            self.sum_into(
                counts,
                roles,
                passes.tally_task,
                self.grid,
                Bundles.of(boxes, near, self.grid.offsets, self.census.rows_by_bin),
            )
        inside, added, misses = np.split(counts, [len(boxes), 2 * len(boxes)], axis=1)
        return Tally(inside, added, [misses[:, start:end] for start, end in pairwise(starts)])

    def count(self, atoms: BoxSet, sets: Conjunctions, closed: Sequence[Box] | None = None) -> Ints:
        """Per set of atoms: unflagged rows, flagged rows, and flagged rows outside `closed`."""
        counts = np.zeros((3, len(sets.starts) - 1), np.int64)
        outside = None if closed is None else BoxSet.of(closed)
        if counts.size:
            self.sum_into(counts, COUNTED, passes.count_task, self.grid, atoms, sets, outside)
        return counts

    def working_set(self) -> Sample:
        """Rows of both kinds. The nearer a row is to flipping, the likelier it is drawn."""
        rates = np.zeros((len(Role), LEVELS))
        for role, opposite in ((Role.OTHER, self.flagged), (Role.FLAGGED, self.others)):
            rows = self.census.rows_by_level(role)
            by_level = appeal(np.cumsum(rows) - rows / 2, opposite)
            quota = self.sample_rows * (1 if rows.sum() >= opposite else 0.6)
            rates[role] = _rates(self.census.distinct_by_level(role), by_level, quota)
        rates[Role.FLAGGED, CONTRADICTED] = 0  # A rule for these would not explain the model.
        return self._sample(COUNTED, rates, self.census, None)

    def open_rows(self, role: Role, closed: Sequence[Box], quota: int) -> Sample:
        """About `quota` of the flagged rows outside `closed`, or all of them if they are fewer."""
        return self._selected([role], passes.Selection(BoxSet.of(closed)), quota)

    def rows_inside(self, boxes: Sequence[Box]) -> Sample:
        """Rows of both kinds that lie in any of `boxes`. Often that is all of them."""
        return self._selected(COUNTED, passes.Selection(BoxSet.of(boxes), True), self.sample_rows)

    def _selected(self, roles: Sequence[Role], selection: passes.Selection, quota: int) -> Sample:
        rates, census = np.ones((len(Role), LEVELS)), None
        if max(map(self.census.rows, roles)) > quota:
            task = passes.selection_census_task
            census = self._census(roles, task, self.grid, self.seed, selection)
            for role in roles:
                rates[role] = _rates(census.distinct_by_level(role), np.ones(LEVELS), quota)
        return self._sample(roles, rates, census, selection)

    def _sample(
        self,
        roles: Sequence[Role],
        rates: Floats,
        census: Census | None,
        selection: passes.Selection | None,
    ) -> Sample:
        """`census` counts the rows that are drawn from. None if all of them are drawn."""
        arguments = self.grid, self.seed, rates, selection
        drawn = self.sum(roles, passes.sample_task, passes.SAMPLED, *arguments)
        keys = np.frombuffer(b"".join(drawn["key"].to_pylist()), self.grid.dtype)
        keys = keys.reshape(len(drawn), 2 + len(self.grid.axes))
        order = np.argsort(row_hashes(padded(keys.T), len(keys), self.seed))
        keys, copies = keys[order], drawn["count"].to_numpy()[order]
        weights, is_whole = copies.astype(np.float64), True
        for role in roles:
            if census is None:
                break
            rows = keys[:, 0] == role
            found = np.bincount(keys[rows, 1], weights[rows], LEVELS)
            present = census.rows_by_level(role)
            weights[rows] *= (present / np.maximum(found, 1))[keys[rows, 1]]
            is_whole &= bool((found == present).all())
        return Sample(
            np.ascontiguousarray(keys[:, 2:]), keys[:, 0] != Role.OTHER, weights, copies, is_whole
        )

    def _census(self, roles: Sequence[Role], task: Task, *arguments: Any) -> Census:
        census = Census(self.grid)
        self.sum_into(census.vector, roles, task, *arguments)
        return census

    def sum_into(self, counts: Ints, roles: Sequence[Role], task: Task, *arguments: Any) -> None:
        totals = self.sum(roles, task, passes.COUNTS, *arguments)
        counts.ravel()[totals["key"].to_numpy()] = totals["count"].to_numpy()


def appeal(nearer: NDArray[Any], opposite: float) -> Floats:
    """How worth drawing a row is, if so many of its kind are `nearer` to flipping.

    Rules end where the two kinds meet, and the number of the `opposite` kind sets how far
    that edge reaches.
    """
    return 1 / (nearer + opposite / 2 + 1)


def _rates(distinct: Floats, appeals: Floats, quota: float) -> Floats:
    """Rates in proportion to `appeals`, at most 1, that draw about `quota` distinct rows."""
    if distinct.sum() <= quota:
        return np.ones(LEVELS)
    scale = quota / (distinct * appeals).sum()
    for _ in range(8):  # Levels that are taken whole leave more of the quota for the rest.
        scale *= quota / (distinct * np.minimum(scale * appeals, 1)).sum()
    return np.minimum(scale * appeals, 1)


def _check_given_flags(agreement: Ints) -> None:
    both, only_given, only_model = agreement[1, 1], agreement[1, 0], agreement[0, 1]
    if any(only > _MOST_DISAGREEMENT * (both + only) for only in (only_given, only_model)):
        raise InputError(
            f"prediction_col flags {both + only_given:,} rows and the model {both + only_model:,}, "
            f"with only {both:,} in common. Over 1% differ, so production used another threshold, "
            "top, target or model, or the column holds neither predicted labels nor flags of 0 "
            "and 1. Make them match, or leave prediction_col out."
        )
