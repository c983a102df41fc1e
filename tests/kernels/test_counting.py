import numpy as np
import pytest

from te2rules_spark.kernels.bits import all_rows, padded, to_mask
from te2rules_spark.kernels.counting import all_matches, first_matches, matches, stretches, tally
from te2rules_spark.kernels.cover import greedy_cover
from te2rules_spark.space.boxes import BoxSet, runs_of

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
    return padded(columns), BoxSet.of(boxes), passing


@pytest.mark.parametrize(
    ("rows", "dtype"), [(1, np.uint16), (64, np.uint16), (70_001, np.uint16), (999, np.uint32)]
)
def test_counts_equal_plain_masks(rows, dtype):
    columns, boxes, passing = random_boxes(rows, rows, dtype)
    inside = np.array([sides.all(axis=0) for sides in passing])
    first = np.where(inside.any(axis=0), inside.argmax(axis=0), -1)
    assert np.array_equal([to_mask(bits, rows) for bits in matches(columns, rows, boxes)], inside)
    assert np.array_equal(first_matches(columns, rows, boxes), first)
    assert np.array_equal(all_matches(columns, rows, boxes), np.nonzero(inside))

    support, added = np.zeros((2, boxes.size), np.int64)
    near = np.zeros(len(boxes.boxes.members), np.int64)
    tally(columns, rows, boxes, support, added, near)
    assert np.array_equal(support, inside.sum(axis=1))
    assert np.array_equal(added, np.bincount(first + 1, minlength=boxes.size + 1)[1:])
    alone = [(~sides & ((~sides).sum(axis=0) == 1)).sum(axis=1) for sides in passing]
    assert np.array_equal(near, np.concatenate(alone))

    near[:] = 0
    tally(columns, rows, boxes, support, added, near[: boxes.boxes.starts[3]])
    assert np.array_equal(support, 2 * inside.sum(axis=1))
    assert np.array_equal(np.trim_zeros(near, "b"), np.trim_zeros(np.concatenate(alone[:3]), "b"))


@pytest.mark.parametrize("seed", range(5))
def test_lazy_cover_equals_plain_greedy(seed):
    columns, boxes, passing = random_boxes(seed, 500)
    inside = np.array([sides.all(axis=0) for sides in passing])
    weights = np.random.default_rng(seed).integers(1, 4, 500).astype(float)
    expected, left = [], weights.copy()
    while (inside @ left).max() > 0:
        expected.append((inside @ left).argmax())
        left[inside[expected[-1]]] = 0
    _, _, sides = next(stretches(columns, 500, boxes))
    picks = greedy_cover(sides, boxes.boxes, all_rows(500), weights, np.full(25, np.inf), 25)
    assert picks.tolist() == expected
