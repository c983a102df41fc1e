"""A box is a rule in bin numbers: per axis, the runs of bins that it allows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.space.arrays import Ints

Runs = tuple[tuple[int, int], ...]
"""Ascending (first bin, last bin) pairs that neither overlap nor touch."""
Side = tuple[int, Runs]
"""A condition: an axis, and the bins allowed on it."""
Box = tuple[Side, ...]

EVERYTHING: Box = ()


class Conjunctions(NamedTuple):
    """Conjunction i is the AND of the atoms `members[starts[i]:starts[i + 1]]`."""

    members: NDArray[np.int32]
    starts: Ints

    @classmethod
    def of_equal_length(cls, members: NDArray[np.int32]) -> Conjunctions:
        count, length = members.shape
        return cls(np.array(members, np.int32).ravel(), np.arange(count + 1) * length)


class BoxSet(NamedTuple):
    """Many boxes as arrays, with each distinct side stored once."""

    runs: Ints
    """Rows of (side, axis, first bin, last bin)."""
    sides: int
    boxes: Conjunctions

    @classmethod
    def of(cls, boxes: Sequence[Box]) -> BoxSet:
        numbers: dict[Side, int] = {}
        members = [numbers.setdefault(side, len(numbers)) for box in boxes for side in box]
        runs = [(number, axis, *run) for (axis, runs), number in numbers.items() for run in runs]
        starts = np.cumsum([0, *map(len, boxes)], dtype=np.int64)
        return cls(
            np.array(runs, np.int64).reshape(-1, 4),
            len(numbers),
            Conjunctions(np.array(members, np.int32), starts),
        )

    @property
    def size(self) -> int:
        return len(self.boxes.starts) - 1


def runs_of(allowed: NDArray[np.bool_]) -> Runs:
    changes = np.flatnonzero(np.append(False, allowed) != np.append(allowed, False)).tolist()
    return tuple((first, end - 1) for first, end in zip(changes[::2], changes[1::2], strict=True))


def intersection(boxes: Iterable[Box]) -> Box:
    merged: dict[int, Runs] = {}
    for box in boxes:
        for axis, runs in box:
            merged[axis] = _overlap(merged[axis], runs) if axis in merged else runs
    return tuple(sorted(merged.items()))


def to_array(box: Box) -> Ints:
    """Rows of (axis, first bin, last bin)."""
    return np.array([(axis, *run) for axis, runs in box for run in runs], np.int64).reshape(-1, 3)


def from_array(runs: Ints) -> Box:
    by_axis = groupby(runs.tolist(), key=lambda run: run[0])
    return tuple((axis, tuple((run[1], run[2]) for run in group)) for axis, group in by_axis)


def _overlap(these: Runs, those: Runs) -> Runs:
    pairs = ((max(a[0], b[0]), min(a[1], b[1])) for a in these for b in those)
    return tuple((first, last) for first, last in pairs if first <= last)
