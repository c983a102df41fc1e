"""Exact float64 bounds for libraries that round their inputs to float32."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Where the float32 after the largest one would lie: rounding overflows halfway to it.
_PAST_FLOAT32 = 2.0**128
_UP, _DOWN = np.float32(np.inf), np.float32(-np.inf)


def float32_at_most(threshold: ArrayLike) -> NDArray[np.float64]:
    """The bound for which `x <= bound` says `float32(x) <= threshold`."""
    threshold = np.asarray(threshold, dtype=np.float64)
    with np.errstate(over="ignore"):
        last = threshold.astype(np.float32)
        last = np.where(last > threshold, np.nextafter(last, _DOWN), last)
        middle = (_widened(last) + _widened(np.nextafter(last, _UP))) / 2
        bound = np.where(middle.astype(np.float32) == last, middle, np.nextafter(middle, -np.inf))
    return np.where(threshold == np.inf, np.inf, bound)


def float32_below(threshold: ArrayLike) -> NDArray[np.float64]:
    """The bound for which `x <= bound` says `float32(x) < float32(threshold)`."""
    with np.errstate(over="ignore"):
        return float32_at_most(np.nextafter(np.asarray(threshold, dtype=np.float32), _DOWN))


def values_read_as(value: float, *, float32: bool) -> tuple[float, float]:
    """The range `low < x <= high` of the numbers that a library cannot tell from `value`."""
    if float32:
        return float(float32_below(value)), float(float32_at_most(np.float32(value)))
    return math.nextafter(value, -math.inf), value


def _widened(values: NDArray[np.float32]) -> NDArray[np.float64]:
    return np.clip(values.astype(np.float64), -_PAST_FLOAT32, _PAST_FLOAT32)
