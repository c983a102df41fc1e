"""Rules for every flagged row that a list misses.

A sample cannot vouch for a rule of a few dozen rows: the search would find its holes. So
candidates grow on the sample only until they are small regions, and are finished on those
regions' gathered rows. Open rows that were not in the sample get another wave.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.data.blocks import Role
from te2rules_spark.data.population import COUNTED, Sample
from te2rules_spark.kernels.bits import has_row, to_bits
from te2rules_spark.kernels.cover import weight_of
from te2rules_spark.kernels.refiner import Refiner
from te2rules_spark.kernels.refining import Effort
from te2rules_spark.search.growing import Candidate, grow, pick_witnesses
from te2rules_spark.search.regions import FINISHED, PIECES, Regions, finish_task, gather_task
from te2rules_spark.search.search import Search
from te2rules_spark.space.arrays import Ints
from te2rules_spark.space.boxes import EVERYTHING, Box, BoxSet, from_array

REGION_ROWS = 30_000
MOST_RULES = 500_000
_MOST_REGION_CELLS = 8_000_000
_REGIONS_IN_TABLE = 256
# A region may turn out this many times larger than the sample made it look.
_ESTIMATE_SLACK = 3
_WITNESSES = 64
_REGIONS_PER_WAVE = 4_000
_BOXES_PER_USE = 100
_EFFORT = Effort(pressure=0, glance=2048, haste=4096)

# Beside open rows, a box is valued for its flagged rows and taxed per bound. That draws a
# region towards where the model flags, and makes a rule broad and short enough to read.
_REGION_VALUE = {"bonus": 0.02, "tax": 0.2}
_RULE_VALUE = {"bonus": 0.01, "ample": 100.0, "tax": 0.25}
# A rule leaves this share of its allowance for unflagged rows unused. With none to spare it
# would fall short as soon as a few rows change, and its accounts would get new rules.
_SPARE = 0.15


def mine_tail(
    search: Search, role: Role, listed: Sequence[Box], working: Sample | None = None
) -> list[Box]:
    """Rules that qualify, for the rows of `role` outside `listed`."""
    population = search.population
    closed, rules = list(listed), []
    # Once a box that looked precise was not, only small boxes are tried. If even that gains
    # nothing, rows repeat too much for any box to be small, and their own cells are the rules.
    trusts_sample, is_stuck = True, False
    while not search.is_out_of_time():
        open_rows = population.open_rows(role, closed, 2 * population.sample_rows)
        search.progress.reach(population.census.rows(role) - round(open_rows.weights.sum()))
        if not len(open_rows):
            break
        if population.flagged + population.others <= _region_rows(search):
            return _shortened(search, _finished(search, role, [EVERYTHING], closed))
        if is_stuck:
            candidates = [_cell(row) for row in open_rows.cells[:_REGIONS_PER_WAVE]]
        else:
            working = working or population.working_set()
            candidates = _candidates(search, working, open_rows, trusts_sample)
        tally = population.tally(candidates)
        is_rule = search.qualifies(tally.positives, tally.support)
        is_region = ~is_rule & (tally.support <= _ESTIMATE_SLACK * _region_rows(search))
        by_precision = np.argsort(-tally.positives / np.maximum(tally.support, 1), kind="stable")
        accepted = [candidates[n] for n in np.flatnonzero(is_rule)]
        regions = [candidates[n] for n in by_precision if is_region[n]]
        rules += accepted + _finished(search, role, regions, [*closed, *accepted])
        closed += candidates if is_stuck else accepted + regions
        search.progress.say(
            f"tail: {open_rows.weights.sum():,.0f} open rows, {len(regions):,} regions of "
            f"{tally.support[is_region].sum():,} rows in all, {len(rules):,} rules so far"
        )
        is_stuck = not (accepted or regions or trusts_sample)
        trusts_sample &= bool((is_rule | is_region).all())
        if len(rules) > MOST_RULES:
            search.limit(f"The tail stopped at {MOST_RULES:,} rules. Lower min_precision.")
            break
    return _shortened(search, rules)


def _region_rows(search: Search) -> int:
    """Regions grow with the table, so that their number does not."""
    population = search.population
    most = max(_MOST_REGION_CELLS // max(len(population.grid.axes), 1), 1)
    return min(
        max(REGION_ROWS, (population.flagged + population.others) // _REGIONS_IN_TABLE), most
    )


def _aim(search: Search) -> float:
    least = search.goal.precision
    return least + _SPARE * (1 - least)


def _cell(row: np.ndarray) -> Box:
    """The rows that the model cannot tell from this one."""
    return tuple((axis, ((number, number),)) for axis, number in enumerate(row.tolist()))


def _candidates(
    search: Search, working: Sample, open_rows: Sample, trusts_sample: bool
) -> list[Box]:
    """Boxes that cover the open rows, each small or, by a safe margin, precise on the sample."""
    refiner = Refiner(search.population.grid, np.concatenate([open_rows.cells, working.cells]))
    weights = np.zeros((len(refiner.cells), 3))
    # Open rows are there for their gain. A trace of support keeps their boxes from being empty.
    weights[: len(open_rows)] = open_rows.weights[:, None] * [1, 1e-6, 1e-6]
    weights[len(open_rows) :, 1:] = np.column_stack(
        [working.weights * working.flagged, working.weights]
    )
    gains, positives, support = np.ascontiguousarray(weights.T)
    goal = search.goal._replace(
        precision=(1 + search.goal.precision) / 2 if trusts_sample else math.inf,
        small=float(_region_rows(search)),
        min_support=0.0,
        **_REGION_VALUE,
    )

    def is_done(box: Box) -> bool:
        rows = refiner.inside(box)[0]
        size = weight_of(rows, support)
        return size <= goal.small or weight_of(rows, positives) >= goal.precision * size

    witnesses = pick_witnesses(search, gains, _WITNESSES)
    by_kind = np.stack([gains, support - positives])
    grown = grow(search, refiner.cells, by_kind, witnesses, is_done).candidates
    uncovered, boxes = to_bits(gains > 0), []
    for candidate in chain(grown, map(Candidate, range(len(open_rows)))):
        witness = candidate.witness
        if has_row(uncovered, witness):
            box, _ = refiner.refine(
                candidate.box, weights, goal, _EFFORT, uncovered=uncovered, witness=witness
            )
            uncovered &= ~refiner.inside(box)[0]
            boxes.append(box)
            if len(boxes) == _REGIONS_PER_WAVE or search.is_out_of_time():
                break
    return boxes


def _finished(search: Search, role: Role, boxes: list[Box], closed: list[Box]) -> list[Box]:
    if not boxes:
        return []
    population, engine = search.population, search.population.engine
    goal = search.goal._replace(precision=_aim(search), **_RULE_VALUE)
    shortlist = _useful_axes([*boxes, *closed], len(population.grid.axes))
    with engine.scope():
        regions = engine.share(
            Regions(boxes, BoxSet.of(closed), role, goal, shortlist, search.deadline)
        )
        blocks, grid = population.blocks([*COUNTED, role]), population.shared_grid
        gathered = engine.cluster(engine.map(blocks, gather_task, PIECES, grid, regions), "region")
        finished = engine.collect(engine.map(gathered, finish_task, FINISHED, grid, regions))
    search.is_out_of_time()  # To record it, if the tasks stopped at the deadline.
    in_order = finished.sort_by([("region", "ascending"), ("order", "ascending")])["runs"]
    return [
        from_array(np.frombuffer(runs, np.int64).reshape(-1, 3)) for runs in in_order.to_pylist()
    ]


def _useful_axes(boxes: Sequence[Box], axes: int) -> NDArray[np.bool_]:
    """Those that more than the odd box has a side on. A few boxes say too little: then all."""
    uses = np.bincount([axis for box in boxes for axis, _ in box], minlength=axes)
    return uses >= len(boxes) // _BOXES_PER_USE


def _shortened(search: Search, boxes: list[Box]) -> list[Box]:
    """A rule keeps its region's sides, needed or not. Drop one if exact counts can spare it.

    Returns the rules with the highest recall first.
    """
    tally, recall = search.population.tally(boxes, near=len(boxes)), {}
    for box, inside, near in zip(boxes, tally.inside.T, tally.near, strict=True):
        others, positives = inside[:, None] + near
        side = _best(positives * (positives >= _aim(search) * (positives + others)))
        if side is None:
            recall[box] = inside[1]
        else:
            recall[box[:side] + box[side + 1 :]] = positives[side]
    return sorted(recall, key=lambda box: -recall[box])


def _best(values: Ints) -> int | None:
    return int(values.argmax()) if values.any() else None
