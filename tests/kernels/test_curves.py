import numpy as np
import pytest

from te2rules_spark.kernels.bits import padded
from te2rules_spark.kernels.curves import Curves, curves
from te2rules_spark.kernels.scoring import margins
from tests.kernels.binned import binned
from tests.readers.zoo import build

KINDS = ["xgboost multiclass", "lightgbm categories", "catboost", "random forest", "one-hot forest"]


def rescored(forest, row, slots):
    """The change of the margins, by scoring a copy of the row for each slot."""
    copies = [row]
    for column in slots:
        for bins in zip(*column.values(), strict=True):
            copies.append(row.copy())
            copies[-1][list(column)] = bins
    found = margins(forest, padded(np.array(copies).T), len(copies)).astype(float)
    return (found[1:] - found[0]).T


@pytest.mark.parametrize("kind", KINDS)
def test_curves_equal_scoring_every_bin(kind):
    case = build(kind)
    reading, columns = binned(case.model, case.table, **case.settings)
    forest, grid, cells = reading.forest, reading.grid, columns[:, :20].T
    slots = [{n: np.arange(axis.bins)} for n, axis in enumerate(grid.axes)]
    truth = np.array([rescored(forest, row, slots) for row in cells])
    np.testing.assert_allclose(
        curves(Curves.of(forest, grid, slots, None), cells), truth, atol=1e-5
    )

    # A few rows are walked one by one.
    np.testing.assert_allclose(
        curves(Curves.of(forest, grid, slots, None), cells[:3]), truth[:3], atol=1e-5
    )

    mix = reading.decision.margin(len(forest.base)).weights
    summed = curves(Curves.on_bins(forest, grid, mix), cells, summed=True)
    np.testing.assert_allclose(summed[0, 0], mix @ truth.sum(axis=0), atol=1e-4)


def test_a_column_may_have_few_slots_or_two_axes_or_be_left_out():
    case = build("lightgbm categories")
    reading, columns = binned(case.model, case.table)
    forest, grid, cells = reading.forest, reading.grid, columns[:, :20].T
    first, second, *_ = np.flatnonzero(~grid.is_categorical).tolist()
    category = int(np.flatnonzero(grid.is_categorical)[0])
    slots = [
        {first: np.array([1, 1, 3, grid.axes[first].bins - 1])},
        {second: np.array([2, 1, 2]), category: np.array([3, 2, 1])},
    ]
    truth = [rescored(forest, row, slots) for row in cells]
    np.testing.assert_allclose(
        curves(Curves.of(forest, grid, slots, None), cells), truth, atol=1e-9
    )
