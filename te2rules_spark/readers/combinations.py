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
        if not sizes:
            return sum(bool(test.passes) << bit for bit, test in enumerate(reversed(tests)))
        # The column with the most values comes last, where it takes a single test.
        uses = Counter(dimension for test in tests for dimension in test.dimensions)
        dimension = min(sizes, key=lambda d: (sizes[d] / uses[d], d))
        rows = [
            np.moveaxis(t.passes, t.dimensions.index(dimension), 0).reshape(sizes[dimension], -1)
            for t in tests
            if dimension in t.dimensions
        ]
        alike: dict[bytes, list[int]] = {}
        for cell, row in enumerate(np.hstack(rows)):
            alike.setdefault(row.tobytes(), []).append(cell)
        groups = [
            (cells, branch_for([_given(test, dimension, cells[0]) for test in tests]))
            for cells in alike.values()
        ]
        return _halved(dimension, sizes[dimension], groups)

    return branch_for(tests)


def _settled(test: Test) -> Test:
    count = np.count_nonzero(test.passes)
    return test if 0 < count < test.passes.size else Test((), np.array(count > 0))


def _given(test: Test, dimension: Dimension, cell: int) -> Test:
    if dimension not in test.dimensions:
        return test
    rest = tuple(other for other in test.dimensions if other != dimension)
    return Test(rest, np.asarray(test.passes.take(cell, test.dimensions.index(dimension))))


def _halved(dimension: Dimension, size: int, groups: Sequence[tuple[list[int], Branch]]) -> Branch:
    if len(groups) == 1:
        return groups[0][1]
    half = len(groups) // 2
    left, right = (_halved(dimension, size, part) for part in (groups[:half], groups[half:]))
    goes_left = np.zeros(size, bool)
    goes_left[[cell for cells, _ in groups[:half] for cell in cells]] = True
    return Fork(dimension, goes_left, left, right, leaves_of(left) + leaves_of(right))
