"""The refiner against trying every side, on tables small enough for that."""

from itertools import combinations

import numpy as np
import pytest

from te2rules_spark.kernels.cuts import cuts_that_matter
from te2rules_spark.kernels.merit import Goal
from te2rules_spark.kernels.refiner import Leeway, Refiner
from te2rules_spark.kernels.refining import Effort
from te2rules_spark.kernels.workspace import ABOVE, BELOW
from te2rules_spark.rules.column import Column
from te2rules_spark.space.grid import Axis, Grid
from te2rules_spark.space.lumps import Lumps
from te2rules_spark.space.vocabulary import Vocabulary

BINS = 8
NUMBERS = [Axis(Column(name, "float64"), np.arange(BINS - 2.0)) for name in "abc"]
NAMES = Axis(Column("d", "string"), categories=tuple("uvwxyz"))
GOAL = Goal(precision=0.9, price=1.0)
THOROUGH = Effort(pressure=0, glance=10**6, swaps=True)


def case(seed, axes, rows=600, costs=(0,) * 5):
    """A noisy corner of the grid is flagged. Every bin has rows, and no value is missing."""
    random = np.random.default_rng(seed)
    cells = random.integers(1, BINS, (rows, len(axes))).astype(np.uint16)
    signal = (cells - BINS / 2) @ (
        random.choice([-1, 1], len(axes)) * random.uniform(0.5, 1, len(axes))
    )
    flagged = signal + random.normal(0, 0.3, rows) > 0.6
    weights = np.column_stack([np.where(flagged, 1.0, -1.0), flagged, np.ones(rows)])
    grid = Grid(axes)
    lumps = Lumps(np.tile(np.arange(BINS), len(axes)), np.ones(BINS * len(axes)))
    return Vocabulary.of(grid, lumps, [True] * len(axes), costs), cells, weights


def rows_of(box, cells):
    inside = np.ones(len(cells), bool)
    for axis, runs in box:
        inside &= np.any([(a <= cells[:, axis]) & (cells[:, axis] <= b) for a, b in runs], axis=0)
    return inside


def value_of(box, cells, weights):
    gain, positives, support = weights[rows_of(box, cells)].sum(axis=0)
    bounds = sum((runs[-1][0] > 1) + (runs[-1][1] < BINS - 1) for _, runs in box)
    return gain - bounds if support and positives / support >= GOAL.precision else -np.inf


def ranges():
    return [((low, high - 1),) for low, high in combinations(range(1, BINS + 1), 2)]


@pytest.mark.parametrize("seed", range(6))
def test_on_one_axis_it_finds_the_best_of_all_ranges(seed):
    vocabulary, cells, weights = case(seed, NUMBERS[:1])
    box, value = Refiner(vocabulary, cells, weights).refine((), GOAL, THOROUGH, Leeway())
    best = max(value_of(((0, runs),), cells, weights) for runs in ranges())
    assert value == pytest.approx(best, abs=1e-4)
    assert value_of(box, cells, weights) == best


@pytest.mark.parametrize("seed", range(12))
def test_no_change_of_one_bound_beats_its_box(seed):
    vocabulary, cells, weights = case(seed, NUMBERS)
    box, value = Refiner(vocabulary, cells, weights).refine((), GOAL, THOROUGH, Leeway())
    assert value == pytest.approx(value_of(box, cells, weights), abs=1e-4) and value > 0
    for axis in range(len(NUMBERS)):
        low, high = dict(box).get(axis, ((1, BINS - 1),))[-1]
        others = tuple(side for side in box if side[0] != axis)
        moved = [runs for runs in ranges() if runs[0][0] == max(low, 1) or runs[0][1] == high]
        assert all(value_of((*others, (axis, r)), cells, weights) <= value + 1e-4 for r in moved)


@pytest.mark.parametrize("seed", range(8))
def test_it_keeps_its_witness_and_cuts_only_where_it_may(seed):
    vocabulary, cells, weights = case(seed, [*NUMBERS, NAMES])
    may_cut = np.random.default_rng(seed).random((2, 4 * BINS)) < 0.7
    witness = cells[weights[:, 1] > 0][0]
    box, _ = Refiner(vocabulary, cells, weights).refine(
        (), GOAL._replace(precision=0.7), THOROUGH, Leeway(witness, may_cut=may_cut)
    )
    assert box and rows_of(box, witness[None])[0]
    for axis, runs in box:
        may = may_cut[:, axis * BINS : (axis + 1) * BINS]
        if axis < len(NUMBERS):
            low, high = runs[-1]
            assert (low <= 1 or may[BELOW, low]) and (high == BINS - 1 or may[ABOVE, high])
        else:
            others = rows_of([side for side in box if side[0] != axis], cells)
            assert may[BELOW, cells[others & ~rows_of(box, cells), axis]].all()


def test_a_lump_of_categories_is_never_parted():
    vocabulary, cells, weights = case(0, [NAMES])
    flagged = np.isin(cells[:, 0], [1, 2, 3])
    weights[:, :2] = np.column_stack([2.0 * flagged - 1, flagged])
    vocabulary.lumps.leaders[3] = 4
    box, _ = Refiner(vocabulary, cells, weights).refine((), GOAL, THOROUGH, Leeway())
    assert box == ((0, ((1, 2),)),)


@pytest.mark.parametrize(("rows_between", "last_bin"), [(0, 3), (1, 3), (50, 2)])
def test_a_bound_is_long_only_if_that_gains_more_than_it_costs(rows_between, last_bin):
    axis = Axis(Column("a", "float64"), np.array([0.0, 0.123456, 0.13, 0.137, 1, 2]))
    vocabulary = case(0, [axis], costs=(0, 0.02, 0.06, 0.07, 2))[0]
    cells = np.repeat([1, 2, 3, 5, 6], [200, 200, rows_between, 200, 200]).astype(np.uint16)
    weights = np.column_stack([np.where(cells <= 2, 1.0, -1.0), cells <= 2, np.ones(len(cells))])
    box, _ = Refiner(vocabulary, cells[:, None], weights).refine((), GOAL, THOROUGH, Leeway())
    assert box == ((0, ((1, last_bin),)),)


def test_the_cuts_that_matter_are_those_whose_rows_fall_on_average():
    random = np.random.default_rng(0)
    falls, rows = random.normal(size=2 * BINS), random.integers(0, 9, 2 * BINS).astype(float)
    may_cut = cuts_that_matter(np.array([0, BINS, 2 * BINS]), np.array([False, True]), falls, rows)
    masses = (falls * rows)[:BINS]
    assert may_cut[BELOW, 2:BINS].tolist() == [masses[1:b].sum() > 0 for b in range(2, BINS)]
    assert may_cut[ABOVE, :BINS].tolist() == [masses[b + 1 :].sum() > 0 for b in range(BINS)]
    assert may_cut[BELOW, BINS:].tolist() == (falls[BINS:] > 0).tolist()
