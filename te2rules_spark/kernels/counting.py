"""Exact counts of the rows that boxes match, by AND and popcount."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.kernels.allocating import empty
from te2rules_spark.kernels.bits import (
    NO_ROWS,
    ONE,
    all_rows,
    in_range,
    lowest_bit,
    popcount,
)
from te2rules_spark.kernels.jit import helper, kernel
from te2rules_spark.space.arrays import Bins, Bits, Ints
from te2rules_spark.space.boxes import BoxSet, Conjunctions

# The bits of all sides are read once per box, so they should stay in the processor's cache.
_CACHE_WORDS = 1 << 19


def side_bits(columns: Bins, boxes: BoxSet, first_word: int, words: int) -> Bits:
    """Shape (sides, words): the rows that pass each side."""
    bits = np.zeros((boxes.sides, words), np.uint64)
    fill_sides(columns, boxes.runs, first_word, bits)
    return bits


def stretches(columns: Bins, rows: int, boxes: BoxSet) -> Iterator[tuple[int, Bits, Bits]]:
    """Per stretch of rows: its first row, the bits of its rows, and those of each side."""
    present = all_rows(rows)
    step = min(max(_CACHE_WORDS // max(boxes.sides, 1), 64), 1024)
    for first in range(0, len(present), step):
        part = present[first : first + step]
        yield first * 64, part, side_bits(columns, boxes, first, len(part))


def matches(columns: Bins, rows: int, boxes: BoxSet) -> Bits:
    """Shape (boxes, words): the rows inside each box."""
    result = np.empty((boxes.size, -(-rows // 64)), np.uint64)
    for first_row, present, sides in stretches(columns, rows, boxes):
        _fill_matches(sides, boxes.boxes, present, result, first_row // 64)
    return result


def first_matches(columns: Bins, rows: int, boxes: BoxSet) -> NDArray[np.int32]:
    """Per row, the first box that holds it, or -1."""
    first = np.full(rows, -1, np.int32)
    for first_row, present, sides in stretches(columns, rows, boxes):
        _claim_rows(sides, boxes.boxes, present.copy(), first[first_row:])
    return first


def all_matches(columns: Bins, rows: int, boxes: BoxSet) -> tuple[Ints, Ints]:
    """Each pair of a box and a row inside it, ordered by box."""
    bits = matches(columns, rows, boxes)
    pairs = np.empty((2, _count_bits(bits)), np.int64)
    _list_bits(bits, pairs)
    return pairs[0], pairs[1]


@kernel
def fill_sides(columns: Bins, runs: Ints, first_word: int, bits: Bits) -> None:
    words = min(bits.shape[1], columns.shape[1] // 64 - first_word)
    for run in range(len(runs)):
        side, axis, low, high = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
        passing = bits[side]
        for word in range(words):
            passing[word] |= in_range(columns, axis, first_word + word, low, high)


@helper
def conjoin(atoms: Bits, sets: Conjunctions, index: int, among: Bits, result: Bits) -> bool:
    """Put the rows of `among` in conjunction `index` into `result`. False if there are none."""
    for word in range(len(among)):
        result[word] = among[word]
    for member in range(sets.starts[index], sets.starts[index + 1]):
        atom, left = sets.members[member], NO_ROWS
        for word in range(len(among)):
            result[word] &= atoms[atom, word]
            left |= result[word]
        if not left:
            return False
    return True


@kernel
def _fill_matches(
    atoms: Bits, sets: Conjunctions, among: Bits, result: Bits, first_word: int
) -> None:
    for index in range(len(result)):
        conjoin(atoms, sets, index, among, result[index, first_word:])


@kernel
def _claim_rows(atoms: Bits, sets: Conjunctions, unclaimed: Bits, first: NDArray[np.int32]) -> None:
    inside = empty(len(unclaimed), np.uint64)
    for index in range(len(sets.starts) - 1):
        if not conjoin(atoms, sets, index, unclaimed, inside):
            continue
        for word in range(len(inside)):
            rows = inside[word]
            unclaimed[word] &= ~rows
            while rows:
                first[np.uint64(word * 64) + lowest_bit(rows)] = index
                rows &= rows - ONE


@kernel
def _count_bits(bits: Bits) -> int:
    count = 0
    for word in bits.flat:
        count += popcount(word)
    return count


@kernel
def _list_bits(bits: Bits, pairs: Ints) -> None:
    count = 0
    for index in range(len(bits)):
        for word in range(bits.shape[1]):
            rows = bits[index, word]
            while rows:
                pairs[0, count], pairs[1, count] = index, np.uint64(word * 64) + lowest_bit(rows)
                rows &= rows - ONE
                count += 1


@kernel
def count_sets(atoms: Bits, sets: Conjunctions, among: Bits, support: Ints) -> None:
    """Add to `support` the rows of `among` in each conjunction."""
    inside = empty(len(among), np.uint64)
    for index in range(len(support)):
        if conjoin(atoms, sets, index, among, inside):
            rows = 0
            for word in range(len(inside)):
                rows += popcount(inside[word])
            support[index] += rows
