"""The set cover, on the driver: from all solutions to a short list."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from te2rules_spark.data.blocks import Role
from te2rules_spark.data.population import Population
from te2rules_spark.data.sample import Sample
from te2rules_spark.kernels.bits import padded, to_bits
from te2rules_spark.kernels.counting import first_matches, matches
from te2rules_spark.kernels.greedy import greedy_cover
from te2rules_spark.space.arrays import Ints
from te2rules_spark.space.boxes import Box, BoxSet, Conjunctions, intersection

# The cover holds a bit per atom and distinct flagged row.
_MOST_BITS = 1 << 31


@dataclass(frozen=True)
class Candidates:
    """Each candidate is a set of atoms: tree nodes, or single sides."""

    atoms: Sequence[Box]
    packed: BoxSet
    """The atoms, for kernels."""
    sets: Conjunctions

    @classmethod
    def of(cls, boxes: Sequence[Box]) -> Candidates:
        atoms = [(side,) for side in dict.fromkeys(side for box in boxes for side in box)]
        return cls(atoms, BoxSet.of(atoms), BoxSet.of(boxes).boxes)

    def __len__(self) -> int:
        return len(self.sets.starts) - 1

    def box(self, index: int) -> Box:
        members = self.sets.members[self.sets.starts[index] : self.sets.starts[index + 1]]
        return intersection(self.atoms[member] for member in members)


def rows_to_cover(population: Population, atoms: int, closed: Sequence[Box] = ()) -> Sample:
    quota = min(population.sample_rows, _MOST_BITS // max(atoms, 1))
    return population.open_rows(Role.FLAGGED, closed, quota)


def cover(
    population: Population,
    solutions: Candidates,
    most: int | None = None,
    closed: Sequence[Box] = (),
    rows: Sample | None = None,
) -> list[Box]:
    """Up to `most` solutions, each the one that adds most flagged rows to `closed` and the rest.

    If the flagged rows are too many, it covers a sample, and then the rows that remain.
    `rows`, flagged rows that include those outside `closed`, spares the first of those passes.
    """
    count, atoms = len(solutions), solutions.packed
    most = count if most is None else min(most, count)
    chosen: list[Box] = []
    while len(chosen) < most:
        if rows is None:
            rows = rows_to_cover(population, atoms.size, [*closed, *chosen])
        columns = padded(rows.cells.T)
        bits = matches(columns, len(rows), atoms)
        uncovered = to_bits(first_matches(columns, len(rows), BoxSet.of(closed)) < 0)
        bounds = np.full(count, np.inf)
        room = most - len(chosen)
        picks = greedy_cover(bits, solutions.sets, uncovered, rows.weights, bounds, room)
        chosen += map(solutions.box, picks)
        if rows.is_whole:
            break
        if not len(picks):
            # The sample is full of rows that no solution covers. Count to find any that one does.
            anew = population.count(atoms, solutions.sets, [*closed, *chosen])[2]
            return chosen + _by_exact_counts(population, solutions, anew, [*closed, *chosen], room)
        rows = None
    return chosen


def _by_exact_counts(
    population: Population, solutions: Candidates, anew: Ints, closed: list[Box], most: int
) -> list[Box]:
    """Those that add rows, most first, less any that the ones before it make needless."""
    useful = np.flatnonzero(anew)
    boxes = [solutions.box(index) for index in useful[np.argsort(-anew[useful], kind="stable")]]
    added = population.tally([*closed, *boxes], [Role.FLAGGED]).added[1, len(closed) :]
    return [box for box, rows in zip(boxes, added, strict=True) if rows][:most]
