"""Round bounds: edges that people can read, beside the ones that a model splits at.

A rule is counted on the grid, so it can take a round bound only if the grid has an edge there.
The edges do not depend on a column's type, so that a table gives the same rules however it is held.
"""

from __future__ import annotations

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.space.arrays import Floats, Ints

_MOST_DIGITS = 3
# Per axis, so many of the model's splits get round edges. Each edge is another bin to search.
_ROUNDED_SPLITS = 48
# Within these sizes the powers of ten are exact, and so is the nearest float64 to a decimal.
_SMALLEST, _LARGEST = 1e-15, 1e15
_POWERS = np.array([float(10**exponent) for exponent in range(23)])


class Digits(IntEnum):
    """How many significant digits it takes to say an edge."""

    NO_EDGE = 0
    ONE = 1
    TWO = 2
    THREE = 3
    THREE_AS_FLOAT32 = 4
    """It is as short in text, but long in the SQL for a column of doubles."""
    MANY = 5


def round_edges(splits: Floats) -> Floats:
    """Round edges on both sides of an axis's `splits`, most of them where it is split most."""
    splits = np.sort(splits[np.abs(splits) < _LARGEST])
    splits = splits[digits_of(splits) > Digits.THREE]
    if len(np.unique(splits)) > _ROUNDED_SPLITS:
        splits = splits[np.linspace(0, len(splits) - 1, _ROUNDED_SPLITS).round().astype(int)]
    tiny, sized = splits[np.abs(splits) < _SMALLEST], splits[np.abs(splits) >= _SMALLEST]
    nearest = _rounded(sized, _MOST_DIGITS)
    is_far = np.abs(nearest - sized) > 1e-6 * np.abs(sized)
    numbers = [_rounded(sized[is_far], _MOST_DIGITS, way) for way in (np.floor, np.ceil)]
    numbers += [nearest, _rounded(sized[is_far], _MOST_DIGITS - 1), np.zeros((tiny < 0).sum())]
    # An edge just under a number reads "x < number". A tiny split sets zero itself apart.
    return np.append(np.nextafter(np.concatenate(numbers), -np.inf), np.zeros((tiny > 0).sum()))


def digits_of(edges: Floats) -> Ints:
    """The `Digits` of each edge."""
    is_sized = (np.abs(edges) >= _SMALLEST) & (np.abs(edges) < _LARGEST)
    sized = np.where(is_sized, edges, 1.0)
    # An edge is said by the last number that it lets through, or by the first that it does not.
    sayings = np.array([sized, np.nextafter(sized, np.inf)])
    singles = sayings.astype(np.float32)

    def is_said(by: NDArray[np.floating], digits: int) -> NDArray[np.bool_]:
        return is_sized & (by == _rounded(sized, digits).astype(by.dtype)).any(axis=0)

    return np.select(
        [
            (edges == 0) | (np.nextafter(edges, np.inf) == 0) | is_said(sayings, 1),
            is_said(sayings, 2),
            is_said(sayings, 3),
            is_said(singles, 3) & (singles[0] != singles[1]),
        ],
        [Digits.ONE, Digits.TWO, Digits.THREE, Digits.THREE_AS_FLOAT32],
        Digits.MANY,
    )


def _rounded(numbers: Floats, digits: int, way: np.ufunc = np.rint) -> Floats:
    places = digits - 1 - np.floor(np.log10(np.abs(numbers))).astype(np.int64)
    up, down = _POWERS[np.maximum(places, 0)], _POWERS[np.maximum(-places, 0)]
    return way(numbers * up / down) * down / up
