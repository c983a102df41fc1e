"""Round bounds: edges that people can read, beside the ones that a model splits at.

A rule is counted on the grid, so it can take a round bound only if the grid has an edge there.
"""

from __future__ import annotations

import numpy as np

from te2rules_spark.space.arrays import Floats, Ints

MOST_DIGITS = 3
"""A bound is round if it has at most so many significant digits."""
# Per axis, so many of the model's splits get round edges. Each edge is another bin to search.
_ROUNDED_SPLITS = 48
# Within these sizes the powers of ten are exact, and so is the nearest float64 to a decimal.
_SMALLEST, _LARGEST = 1e-15, 1e15


def round_edges(splits: Floats) -> Floats:
    """Round edges on both sides of an axis's `splits`, most of them where it is split most."""
    splits = np.sort(splits[np.abs(splits) < _LARGEST])
    splits = splits[digits_of(splits) > MOST_DIGITS]
    if len(np.unique(splits)) > _ROUNDED_SPLITS:
        splits = splits[np.linspace(0, len(splits) - 1, _ROUNDED_SPLITS).round().astype(int)]
    is_tiny = np.abs(splits) < _SMALLEST
    numbers = [_rounded(splits[~is_tiny], MOST_DIGITS, way) for way in (np.floor, np.ceil)]
    numbers.append(_rounded(splits[~is_tiny], MOST_DIGITS - 1))
    # An edge just under a number reads "x < number". Some libraries split off zero by a tiny one.
    edges = np.nextafter(np.concatenate([*numbers, 0 * splits[is_tiny & (splits < 0)]]), -np.inf)
    return np.append(edges, 0 * splits[is_tiny & (splits > 0)])


def digits_of(edges: Floats) -> Ints:
    """The significant digits that each edge takes to say. Any more than the most count as one."""
    above = np.nextafter(edges, np.inf)
    is_sized = (np.abs(edges) >= _SMALLEST) & (np.abs(edges) < _LARGEST)
    sized = np.where(is_sized, edges, 1.0)
    # An edge that parts two float32 numbers is said by either of them.
    singles = np.array([sized, np.nextafter(sized, np.inf)], np.float32)
    digits = np.full(len(edges), MOST_DIGITS + 1)
    for count in range(MOST_DIGITS, 0, -1):
        number = _rounded(sized, count)
        as_single = (singles[0] != singles[1]) & (singles == number.astype(np.float32)).any(axis=0)
        digits[is_sized & ((number == edges) | (number == above) | as_single)] = count
    singles = np.clip([edges, above], -1, 1).astype(np.float32)
    is_zero = (edges == 0) | (above == 0) | ((singles[0] != singles[1]) & ~singles.all(axis=0))
    return np.where(is_zero, 1, digits)


def _rounded(numbers: Floats, digits: int, way: np.ufunc = np.rint) -> Floats:
    places = digits - 1 - np.floor(np.log10(np.abs(numbers))).astype(np.int64)
    powers = np.array([float(10**n) for n in range(23)])
    up, down = powers[np.maximum(places, 0)], powers[np.maximum(-places, 0)]
    return way(numbers * up / down) * down / up
