"""What is asked only of one account at a time: the nearest rule, and what moved its score."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from te2rules_spark.accounts.findings import Accounts, Examiner
from te2rules_spark.kernels.binning import as_float64, values_of
from te2rules_spark.kernels.contributions import contributions
from te2rules_spark.kernels.curves import goes_left
from te2rules_spark.kernels.terms import INPUT
from te2rules_spark.rules.profile import Profile
from te2rules_spark.space.arrays import Floats
from te2rules_spark.space.boxes import Box, Side
from te2rules_spark.space.forest import AXIS, LEFT, RIGHT
from te2rules_spark.space.grid import MISSING_BIN


def holds(side: Side, account: Accounts) -> bool:
    axis, runs = side
    own = int(account.columns[axis, 0])
    return any(first <= own <= last for first, last in runs)


def nearest(boxes: Sequence[Box], account: Accounts, profile: Profile) -> int:
    """The box of which the fewest sides fail, and then by the smallest share of the rows."""
    failing = [[side for side in box if not holds(side, account)] for box in boxes]
    fewest = min(map(len, failing))
    tied = (place for place, sides in enumerate(failing) if len(sides) == fewest)
    return min(tied, key=lambda n: sum(_distance(side, account, profile) for side in failing[n]))


def _distance(side: Side, account: Accounts, profile: Profile) -> float:
    axis, own = account.grid.axes[side[0]], account.columns[side[0], 0]
    usual, (first, last) = profile.get(axis.column.name), side[1][-1]
    if axis.categories is not None or MISSING_BIN in (own, last):
        return 1.0
    if not (usual and usual.below):
        return 1.0
    bound = axis.edges[first - 2] if own < first else axis.edges[last - 1]
    value = as_float64(values_of(axis.column, account.arrays))[0]
    return float(np.ptp(usual.shares_around(np.array([bound, value]))[1]))


def contributions_since(before: Accounts, account: Accounts, examiner: Examiner) -> Floats:
    """Per feature, its Shapley value in the move of the margin from `before` to `account`.

    That is TreeSHAP with `before` in place of the training rows: all the weight at a split goes
    its way. The values add up to the move, and a column that has not changed gets none of it.
    """
    terms = examiner.terms
    nodes, links = terms.nodes, terms.links.copy()
    shares = goes_left(nodes, terms.tables, before.columns[:, 0])
    numbers = np.where(nodes[:, LEFT] == nodes[:, RIGHT], terms.numbers, shares)
    # A column changes as a whole, whatever inputs are made from it.
    links[:, INPUT] = examiner.feature_of[nodes[:, AXIS]]
    by_axis = contributions(terms._replace(numbers=numbers, links=links), account.columns, 1)
    return examiner.by_feature(by_axis)[0]
