import numpy as np
import pytest

from te2rules_spark.kernels.bits import to_bits
from te2rules_spark.kernels.drawing import Parents, draw_inside, near_rows
from te2rules_spark.space.boxes import to_array


@pytest.mark.parametrize("wanted", [1, 50, 700, 5_000])
def test_near_rows_are_all_those_inside_and_then_those_that_fail_least(wanted):
    random = np.random.default_rng(wanted)
    passes, among = random.random((6, 1_000)) < 0.6, random.random(1_000) < 0.9
    failures = np.minimum((~passes).sum(axis=0), 4)
    rows = near_rows(np.array([to_bits(side) for side in passes]), to_bits(among), wanted)
    assert len(set(rows)) == len(rows) and among[rows].all()
    assert len(rows) == min(max(wanted, (among & (failures == 0)).sum()), among.sum())
    assert failures[rows].tolist() == sorted(failures[among])[: len(rows)]


def test_drawn_rows_are_new_lie_inside_and_keep_a_real_rows_other_values():
    cells = np.random.default_rng(0).integers(1, 50, (400, 5)).astype(np.uint16)
    box, drawn = ((0, ((40, 49),)), (2, ((1, 5), (45, 49)))), np.zeros((256, 5), np.uint16)
    draw_inside(to_array(box), Parents(cells, np.ones(400), np.arange(5), 128), 7, drawn)
    assert (drawn[:, 0] >= 40).all() and ((drawn[:, 2] <= 5) | (drawn[:, 2] >= 45)).all()
    assert set(map(tuple, drawn[:, [1, 3, 4]])) <= set(map(tuple, cells[:, [1, 3, 4]]))
    assert len(set(map(tuple, drawn)) - set(map(tuple, cells))) > 200


def test_a_one_hot_category_is_drawn_whole():
    cells = 1 + np.eye(4, dtype=np.uint16)[np.random.default_rng(0).integers(4, size=100)]
    parents, drawn = Parents(cells, np.ones(100), np.zeros(4, np.int64), 128), cells.copy()
    draw_inside(to_array(((0, ((1, 1),)), (1, ((1, 1),)))), parents, 7, drawn)
    assert set(map(tuple, drawn.tolist())) == {(1, 1, 2, 1), (1, 1, 1, 2)}
