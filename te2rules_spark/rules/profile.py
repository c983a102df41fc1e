"""What is usual in each column. It is saved with a list, so it singles out no account."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.rules.rule import Category


@dataclass(frozen=True)
class Usual:
    """The values that a counterfactual may propose for a column. Shares leave out missing rows."""

    values: tuple[Category, ...]
    """Round numbers of the usual range in rising order, or categories, the commonest first."""
    shares: tuple[float, ...]
    """Per value, the share of rows that hold it. 0 for a number that few hold."""
    below: tuple[float, ...] | None = None
    """Per number, the share of rows below it. None for categories."""

    def __post_init__(self) -> None:
        numbers = () if self.below is None else np.array(self.values, np.float64)
        lengths = {len(self.values), len(self.shares), len(self.below or self.values)}
        if len(lengths) > 1 or (len(numbers) and not (np.diff(numbers) > 0).all()):
            raise ValueError("a profile's numbers must rise, and each value needs its shares")

    def shares_around(self, numbers: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Roughly the share of rows below each of `numbers`, and the share at or below it."""
        values, below = np.array(self.values, np.float64), np.array(self.below)
        up_to = below + self.shares
        # A value may have been held as a float32, so it stands for all that near it.
        gaps = np.diff(values, prepend=-np.inf, append=np.inf)
        leeway = np.minimum(np.abs(values) * 2e-7 + 1e-300, np.minimum(gaps[:-1], gaps[1:]) / 8)
        knots = (values[:, None] + leeway[:, None] * [-2, -1, 1, 2]).ravel()
        # As the parts of complex numbers, both shares are found by one search.
        at_knots = np.column_stack([below, below + 1j * np.array(self.shares), up_to])[
            :, [0, 1, 1, 2]
        ]
        found = np.interp(numbers, knots, at_knots.ravel(), below[0] / 2, (up_to[-1] + 1) / 2)
        return found.real, found.real + found.imag


Profile = Mapping[str, Usual]
