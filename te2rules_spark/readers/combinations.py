"""Tests on several columns at once, written out as one subtree of tests on single columns."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.errors import InputError
from te2rules_spark.readers.ensemble import BY_ITS_FLAGS

MOST_NODES = 6_000_000


class Dimension(NamedTuple):
    """A column's categories and then an unseen one, or a number's two sides of a bound."""

    feature: int
    bound: float = math.inf
    missing_left: bool = False


class Test(NamedTuple):
    dimensions: tuple[Dimension, ...]
    passes: NDArray[np.bool_]
    """With an axis per dimension."""


class Fork(NamedTuple):
    dimension: Dimension
    goes_left: NDArray[np.bool_]
    left: Any
    right: Any
    leaves: int


Branch = Fork | int
"""A leaf is a number with a bit per test, the first test's highest."""


def too_large() -> InputError:
    return InputError(
        "This CatBoost model combines so many categories that, in the raw columns, its trees take "
        f"over {MOST_NODES:,} nodes. With max_ctr_complexity=1 it combines none. {BY_ITS_FLAGS}"
    )


def leaves_of(branch: Branch) -> int:
    return branch.leaves if isinstance(branch, Fork) else 1


def subtree(tests: Sequence[Test]) -> Branch:
    """Equal parts are shared, so it stays small until its nodes are laid out."""
    known: dict[Any, Branch] = {}

    def branch_for(tests: Sequence[Test]) -> Branch:
        key = tuple((test.dimensions, test.passes.tobytes()) for test in tests)
        if key not in known:
            known[key] = fork_for([_settled(test) for test in tests])
        return known[key]

    def fork_for(tests: Sequence[Test]) -> Branch:
        sizes = {d: n for t in tests for d, n in zip(t.dimensions, t.passes.shape, strict=True)}
        if len(sizes) < 2:
            return _last_tests(tests, sizes)
        # The column with the most values comes last, where it takes a single test.
        uses = Counter(dimension for test in tests for dimension in test.dimensions)
        dimension = min(sizes, key=lambda d: (sizes[d] / uses[d], d))
        rows = [
            np.moveaxis(t.passes, t.dimensions.index(dimension), 0).reshape(sizes[dimension], -1)
            for t in tests
            if dimension in t.dimensions
        ]
        packed = np.packbits(np.hstack(rows), axis=1).copy(order="C")
        alike = packed.view(f"V{packed.shape[1]}").ravel()
        _, firsts, group_of = np.unique(alike, return_index=True, return_inverse=True)
        given = ([_given(test, dimension, cell) for test in tests] for cell in firsts.tolist())
        return _halved(dimension, group_of, list(map(branch_for, given)))

    return branch_for(tests)


def _settled(test: Test) -> Test:
    count = np.count_nonzero(test.passes)
    return test if 0 < count < test.passes.size else Test((), np.array(count > 0))


def _given(test: Test, dimension: Dimension, cell: int) -> Test:
    if dimension not in test.dimensions:
        return test
    rest = tuple(other for other in test.dimensions if other != dimension)
    return Test(rest, np.asarray(test.passes.take(cell, test.dimensions.index(dimension))))


def _last_tests(tests: Sequence[Test], sizes: dict[Dimension, int]) -> Branch:
    """With at most one column left, each of its values leads straight to a leaf."""
    leaves: Any = 0
    for test in tests:
        leaves = 2 * leaves + test.passes
    if not sizes:
        return int(leaves)
    is_reached = np.bincount(leaves) > 0
    group_of = (np.cumsum(is_reached) - 1)[leaves]
    return _halved(next(iter(sizes)), group_of, np.flatnonzero(is_reached).tolist())


def _halved(
    dimension: Dimension, group_of: NDArray[Any], branches: Sequence[Branch], first: int = 0
) -> Branch:
    """Cell c leads to the branch `group_of[c] - first`."""
    if len(branches) == 1:
        return branches[0]
    half = len(branches) // 2
    left = _halved(dimension, group_of, branches[:half], first)
    right = _halved(dimension, group_of, branches[half:], first + half)
    goes_left = group_of < first + half
    if not goes_left[0]:  # A number's lower side has to be the left one.
        goes_left, left, right = ~goes_left, right, left
    return Fork(dimension, goes_left, left, right, leaves_of(left) + leaves_of(right))
