"""A sample: binned rows on the driver, each standing for some of the table's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.kernels.bits import padded
from te2rules_spark.kernels.counting import first_matches
from te2rules_spark.kernels.hashing import row_hashes
from te2rules_spark.space.arrays import Bins, Floats, Ints
from te2rules_spark.space.boxes import Box, BoxSet


@dataclass(frozen=True)
class Sample:
    """Distinct rows in an order that depends on nothing but their content."""

    cells: Bins
    """Shape (rows, axes)."""
    flagged: NDArray[np.bool_]
    weights: Floats
    """How many of the table's rows each stands for."""
    copies: Ints
    """How often each was drawn."""
    is_whole: bool = False
    """No row was left out, so weighted sums are exact counts."""

    def __len__(self) -> int:
        return len(self.weights)

    @classmethod
    def joined(cls, samples: Sequence[Sample]) -> Sample:
        return cls(
            np.concatenate([sample.cells for sample in samples]),
            np.concatenate([sample.flagged for sample in samples]),
            np.concatenate([sample.weights for sample in samples]),
            np.concatenate([sample.copies for sample in samples]),
        )

    def where(self, rows: NDArray[np.bool_]) -> Sample:
        parts = self.cells[rows], self.flagged[rows], self.weights[rows], self.copies[rows]
        return Sample(*parts, self.is_whole)

    def of_kind(self, flagged: bool) -> Sample:
        return self.where(self.flagged == flagged)

    def outside(self, boxes: Sequence[Box]) -> Sample:
        return self.where(first_matches(padded(self.cells.T), len(self), BoxSet.of(boxes)) < 0)

    def split(self, parts: int) -> tuple[Sample, Sample]:
        """The rest, and one row in `parts`. A row falls the same way in every sample."""
        hashes = row_hashes(padded(self.cells.T), len(self), parts)
        apart = (self.copies + (hashes % np.uint64(parts)).astype(np.int64)) // parts
        rest, aside = (
            Sample(self.cells, self.flagged, self.weights * copies / self.copies, copies).where(
                copies > 0
            )
            for copies in (self.copies - apart, apart)
        )
        return rest, aside
