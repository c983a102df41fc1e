"""What is known of a table before any rule is counted. All of it adds up over partitions."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.data.blocks import LEVELS, Role
from te2rules_spark.space.arrays import Bits, Floats, Ints
from te2rules_spark.space.grid import Grid

SCORE_BITS = 16

_ROLES = Role.HELD_FLAGGED + 1
_REGISTERS, _RANKS = 8, 32
_SKETCH = (_ROLES, LEVELS, _REGISTERS, _RANKS)


class Census:
    """Views into one vector of counts."""

    def __init__(self, grid: Grid) -> None:
        axes = len(grid.axes)
        sizes = [
            math.prod(_SKETCH),
            axes,
            axes,
            4,
            grid.offsets[-1],
            _ROLES,
            1,
            2,
            1 << SCORE_BITS,
            1,
            1,
            1,
        ]
        self.vector = np.zeros(sum(sizes), np.int64)
        sketch, *parts = np.split(self.vector, np.cumsum(sizes[:-1]))
        self._sketch = sketch.reshape(_SKETCH)
        self.missing = parts[0]
        """Per axis, the blocks of rows that have a missing value."""
        self.not_yes_no = parts[1]
        """Per axis, the blocks of rows that may have a value other than 0 and 1."""
        self.agreement = parts[2].reshape(2, 2)
        """Rows by the flag given and by the model's."""
        self.rows_by_bin = parts[3]
        """The counted rows, without those held out, in each bin. `Grid.offsets` indexes it."""
        self.digests = parts[4]
        """Per role, the sum of its blocks' digests."""
        self.records = parts[5]
        """The blocks and surveys that were made."""
        self.budgeted = parts[6]
        """The rows that `top` would be a share of, and those of them that the model flags."""
        self.rows_by_score = parts[7]
        """Under `top`, those rows by the leading bits of their scores."""
        self.lost_accounts = parts[8]
        """Under `top`, flagged rows whose raw values were not kept, as their scores seemed low."""
        self.given_rows, self.flagged_as_mined = parts[9:]

    def add(self, role: Role, levels: NDArray[np.uint8], hashes: Bits) -> None:
        # The low bits go here. Samples are drawn by the high ones.
        register = hashes.astype(np.uint32) % _REGISTERS
        rank = 29 - np.frexp(hashes.astype(np.uint32) // _REGISTERS)[1]
        slots = (levels.astype(np.int64) * _REGISTERS + register) * _RANKS + rank
        self._sketch[role] += np.bincount(slots, minlength=self._sketch[0].size).reshape(
            _SKETCH[1:]
        )

    def rows(self, role: Role) -> int:
        return int(self._sketch[role].sum())

    @property
    def counted_rows(self) -> int:
        """The population's rows, with those that are held out."""
        return int(self._sketch.sum()) - self.rows(Role.ACCOUNT)

    def rows_by_level(self, role: Role) -> Ints:
        return self._sketch[role].sum(axis=(1, 2))

    def distinct_by_level(self, role: Role) -> Floats:
        """Roughly how many different rows each level has, by the LogLog estimate."""
        highest = ((self._sketch[role] > 0) * np.arange(1, _RANKS + 1)).max(axis=2)
        estimate = 0.35 * _REGISTERS * 2.0 ** highest.mean(axis=1)
        rows = self.rows_by_level(role)
        # The estimate is coarse, so it is believed only where rows clearly repeat.
        return np.where(estimate < rows / 2, estimate, rows)
