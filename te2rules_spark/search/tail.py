"""Rules for every flagged row that a list misses.

A sample cannot vouch for a rule of a few dozen rows: the search would find its holes. So the
stages go on only until their survivors are regions, and rules are finished on those regions'
gathered rows. Open rows that were not in the sample get another wave.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from te2rules_spark.data.blocks import Role
from te2rules_spark.data.population import COUNTED
from te2rules_spark.data.sample import Sample
from te2rules_spark.data.snapshot import Step
from te2rules_spark.kernels.bits import has_row, padded, to_bits
from te2rules_spark.kernels.counting import first_matches
from te2rules_spark.kernels.refiner import Leeway, Refiner
from te2rules_spark.search import tuning
from te2rules_spark.search.guided import Guided, Reach
from te2rules_spark.search.regions import FINISHED, PIECES, Regions, finish_task, gather_task
from te2rules_spark.search.search import Search
from te2rules_spark.search.stages import run_stages
from te2rules_spark.search.vetting import Evidence, are_confirmed
from te2rules_spark.space.boxes import EVERYTHING, Box, BoxSet, from_array

MOST_RULES = 500_000
# A region may turn out this many times larger than the sample made it look.
_ESTIMATE_SLACK = 2


def mine_tail(search: Search, role: Role, listed: Sequence[Box]) -> dict[Box, bool]:
    """Rules that qualify, for the rows of `role` outside `listed`, each with its verdict."""
    return _Tail(search, role, listed).mine()


class _Tail:
    def __init__(self, search: Search, role: Role, listed: Sequence[Box]) -> None:
        self._search, self._population, self._role = search, search.population, role
        # Rules for all flagged rows become a list, which is shared. Those for accounts are not.
        self._vocabulary = (
            search.tail_vocabulary if role == Role.ACCOUNT else search.list_vocabulary
        )
        axes = max(len(self._population.grid.axes), 1)
        self._region_rows = max(min(tuning.REGION_ROWS, tuning.REGION_CELLS // axes), 1)
        self._closed = list(listed)
        """The boxes whose rows need no more work."""
        self._joined: list[Box] = []
        self._rules: dict[Box, bool] = {}
        self._attempts_per_row = 0.0

    def mine(self) -> dict[Box, bool]:
        search, population = self._search, self._population
        size, left, setbacks = population.flagged + population.others, math.inf, 0
        while not search.is_out_of_time():
            rows = population.open_rows(self._role, self._closed, 2 * population.sample_rows)
            if not len(rows):
                break
            # A wave that closes no row is a setback. After the first, only small boxes are tried.
            # After the second, rows repeat too much for any box to be small, and each gets its own.
            setbacks, left = setbacks + (rows.weights.sum() >= left), rows.weights.sum()
            search.progress.reach(population.census.rows(self._role) - round(left))
            attempts = tuning.LEAST_ATTEMPTS + tuning.ATTEMPTS_PER_ROW * size
            self._attempts_per_row = self._attempts_per_row or attempts / left
            if setbacks >= 2 and search.settings.max_conditions:
                break
            boxes = self._stages(rows) if len(rows) > tuning.STRAGGLERS or not self._joined else []
            if size <= self._region_rows:
                self._finish([EVERYTHING])
                break
            if setbacks < 2:
                boxes += self._for_stragglers(rows, boxes, trusts_sample=not setbacks)
                self._closed += self._settle(boxes)
            else:
                cells = [self._cell(row) for row in rows.cells[: tuning.STRAGGLERS]]
                self._closed += self._settle(boxes + cells) + cells
            if len(self._rules) > MOST_RULES:
                search.limit(f"The tail stopped at {MOST_RULES:,} rules. Lower min_precision.")
                break
            if rows.is_whole and not len(rows.outside(self._closed)):
                break
        return self._rules

    def _stages(self, rows: Sample) -> list[Box]:
        """The solutions and regions that the stages find for the open rows."""
        search, few = self._search, tuning.STRAGGLERS * rows.weights.mean()
        reach = Reach(tuning.TAIL_STAGES, 0.0, few, self._region_rows)
        with self._population.engine.scope():
            method = Guided(
                search, self._vocabulary, rows, search.working_parts[0].of_kind(False), reach
            )
            run_stages(search, method)
        self._joined[:0] = method.joined
        return method.covering + method.regions

    def _for_stragglers(self, rows: Sample, boxes: list[Box], trusts_sample: bool) -> list[Box]:
        """Narrow the survivors of the open rows outside `boxes` until they are small or precise."""
        search, working = self._search, self._search.working_parts[0]
        stragglers = rows.outside(boxes)
        cells, gains = stragglers.cells, stragglers.weights
        if not len(cells):
            return []
        # Open rows are there for their gain. A trace of support keeps their boxes from being empty.
        counted = working.weights[:, None] * np.column_stack(
            [0 * working.flagged, working.flagged, np.ones(len(working))]
        )
        weights = np.concatenate([gains[:, None] * [1, 1e-6, 1e-6], counted])
        refiner = Refiner(self._vocabulary, np.concatenate([cells, working.cells]), weights)
        goal = search.goal._replace(
            precision=search.standard(self._vocabulary).aim if trusts_sample else math.inf,
            small=float(self._region_rows),
            min_support=0.0,
            **tuning.RULE_VALUE,
        )
        starts = first_matches(padded(cells.T), len(cells), BoxSet.of(self._joined))
        uncovered = to_bits(np.arange(len(weights)) < len(cells))
        found: list[Box] = []
        for witness, start in enumerate(starts.tolist()):
            if len(found) == tuning.STRAGGLERS or search.is_out_of_time():
                break
            if has_row(uncovered, witness):
                may_cut = not trusts_sample or search.responses.may_cut(
                    cells[witness : witness + 1]
                )
                box, _ = refiner.refine(
                    self._joined[start] if start >= 0 else EVERYTHING,
                    goal,
                    tuning.QUICK,
                    Leeway(cells[witness], may_cut=may_cut),
                    uncovered=uncovered,
                )
                uncovered &= ~refiner.inside(box)[0]
                found.append(box)
        return found

    def _cell(self, row: np.ndarray) -> Box:
        """The rows that the search cannot tell from this one."""
        leaders = self._vocabulary.lumps.leaders[self._population.grid.offsets[:-1] + row].tolist()
        box = tuple((axis, ((number, number),)) for axis, number in enumerate(leaders))
        return self._vocabulary.whole(box)

    def _settle(self, boxes: list[Box]) -> list[Box]:
        """By exact counts, finish the small boxes and keep the precise. Returns the small ones."""
        search, tally = self._search, self._population.tally(boxes)
        is_region = tally.support <= _ESTIMATE_SLACK * self._region_rows
        is_rule = ~is_region & search.qualifies(tally.positives, tally.support)
        rules = [boxes[n] for n in np.flatnonzero(is_rule)]
        evidence = Evidence(search.working_set, search.working_parts[1:])
        self._rules.update(zip(rules, are_confirmed(search, rules, evidence), strict=True))
        self._closed += rules
        by_precision = np.argsort(-tally.positives / np.maximum(tally.support, 1), kind="stable")
        regions = [boxes[n] for n in by_precision if is_region[n]]
        self._finish(regions)
        search.progress.say(
            f"tail: {len(regions):,} regions of {tally.support[is_region].sum():,} rows in all, "
            f"{len(self._rules):,} rules so far"
        )
        return regions

    def _finish(self, boxes: list[Box]) -> None:
        if not boxes:
            return
        search, population = self._search, self._population
        regions = Regions(
            boxes,
            BoxSet.of(self._closed),
            self._role,
            self._joined,
            self._attempts_per_row,
            search.deadline,
        )
        finished = population.collect(
            [*COUNTED, self._role],
            Step(gather_task, PIECES, [population.grid, regions]),
            Step(finish_task, FINISHED, [search.standard(self._vocabulary), regions]),
        ).sort_by([("region", "ascending"), ("order", "ascending")])
        search.is_out_of_time()  # This records it, if the tasks stopped at the deadline.
        for runs, holds in zip(
            *finished.select(["runs", "holds"]).to_pydict().values(), strict=True
        ):
            self._rules.setdefault(from_array(np.frombuffer(runs, np.int64).reshape(-1, 3)), holds)
