import numpy as np
import pytest

from te2rules_spark.kernels.bits import all_rows, padded, to_mask
from te2rules_spark.kernels.counting import all_matches, first_matches, matches, stretches
from te2rules_spark.kernels.greedy import greedy_cover
from te2rules_spark.kernels.tallying import Bundles, Totals, tally
from te2rules_spark.space.boxes import BoxSet, runs_of
from te2rules_spark.space.hulls import bundled

BINS = 7


def random_boxes(seed, rows, dtype=np.uint16):
    """Columns, boxes, and per box and side the rows that pass it."""
    random = np.random.default_rng(seed)
    columns = random.integers(BINS, size=(5, rows)).astype(dtype)
    boxes, passing = [], []
    for _ in range(25):
        axes = random.permutation(5)[: random.integers(1, 5)]
        allowed = random.random((len(axes), BINS)) < 0.6
        boxes.append(tuple(zip(axes.tolist(), map(runs_of, allowed), strict=True)))
        passing.append(np.take_along_axis(allowed, columns[axes].astype(int), axis=1))
    return padded(columns), boxes, passing


@pytest.mark.parametrize(
    ("rows", "dtype"), [(1, np.uint16), (64, np.uint16), (70_001, np.uint16), (999, np.uint32)]
)
def test_counts_equal_plain_masks(rows, dtype):
    columns, boxes, passing = random_boxes(rows, rows, dtype)
    boxes = BoxSet.of(boxes)
    inside = np.array([sides.all(axis=0) for sides in passing])
    first = np.where(inside.any(axis=0), inside.argmax(axis=0), -1)
    assert np.array_equal([to_mask(bits, rows) for bits in matches(columns, rows, boxes)], inside)
    assert np.array_equal(first_matches(columns, rows, boxes), first)
    assert np.array_equal(all_matches(columns, rows, boxes), np.nonzero(inside))


@pytest.mark.parametrize("near", [0, 3, 25])
@pytest.mark.parametrize("rows", [1, 64, 9_001])
def test_a_tally_equals_plain_masks(monkeypatch, rows, near):
    """With bundles this short, some hulls hold most rows and others few."""
    monkeypatch.setattr("te2rules_spark.space.hulls._LONGEST", 2)
    columns, boxes, passing = random_boxes(rows, rows)
    boxes, passing = boxes + boxes[::-1], passing + passing[::-1]
    inside = np.array([sides.all(axis=0) for sides in passing])
    first = np.where(inside.any(axis=0), inside.argmax(axis=0), -1)
    bundles = Bundles.of(boxes, near, np.arange(6) * BINS, np.ones(5 * BINS, np.int64))
    totals = Totals(*np.zeros((2, len(boxes)), np.int64), np.zeros(bundles.near_sides, np.int64))
    for _ in range(2):
        tally(columns, rows, bundles, totals)
    assert np.array_equal(totals.support, 2 * inside.sum(axis=1))
    assert np.array_equal(totals.added, 2 * np.bincount(first + 1, minlength=len(boxes) + 1)[1:])
    alone = [(~sides & ((~sides).sum(axis=0) == 1)).sum(axis=1) for sides in passing[:near]]
    assert totals.near.tolist() == [2 * count for of_box in alone for count in of_box]


@pytest.mark.parametrize("seed", range(5))
def test_lazy_cover_equals_plain_greedy(seed):
    columns, boxes, passing = random_boxes(seed, 500)
    boxes = BoxSet.of(boxes)
    inside = np.array([sides.all(axis=0) for sides in passing])
    weights = np.random.default_rng(seed).integers(1, 4, 500).astype(float)
    expected, left = [], weights.copy()
    while (inside @ left).max() > 0:
        expected.append((inside @ left).argmax())
        left[inside[expected[-1]]] = 0
    _, _, sides = next(stretches(columns, 500, boxes))
    picks = greedy_cover(sides, boxes.boxes, all_rows(500), weights, np.full(25, np.inf), 25)
    assert picks.tolist() == expected


def test_boxes_that_stand_region_by_region_are_cut_where_the_region_changes():
    regions = [((axis, ((95, 99),)),) for axis in range(3)]
    boxes = [(*region, (3, ((low, 99),))) for region in regions for low in range(1, 81)]
    found = bundled(boxes, np.arange(5) * 100, np.ones(400, np.int64))
    assert list(found) == [(80, (*region, (3, ((1, 99),)))) for region in regions]
