"""A bounded sample of a table's raw rows, drawn while it is read. Runs on executors too.

Each part holds the distinct rows of lowest hash, so that samples of partitions merge into the
same sample in any order, and on either engine.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from te2rules_spark.space.arrays import Bits

_MOST_ROWS, _FEWEST_ROWS = 4_096, 64
_MOST_CELLS = 1 << 19
_NO_BAR = np.iinfo(np.uint64).max


class Part(IntEnum):
    UNIFORM = 0
    FLAGGED = 1
    UNFLAGGED = 2
    NEAR_THE_CUT = 3


class Sampling(NamedTuple):
    rows: int = 0
    """The size of the uniform part. Each other part has an eighth of it."""
    more_columns: tuple[str, ...] = ()
    """Columns that no tree and no rule reads, but that the model is given."""

    @classmethod
    def of(cls, features: int, more_columns: Sequence[str] = ()) -> Sampling:
        rows = min(max(_MOST_CELLS // max(features, 1), _FEWEST_ROWS), _MOST_ROWS)
        return cls(rows, tuple(more_columns))

    def quota(self, part: Part) -> int:
        return self.rows if part == Part.UNIFORM else self.rows // 8


class RawSample:
    """A row that the table repeats is in each part once at most."""

    def __init__(self, sampling: Sampling) -> None:
        self._sampling = sampling
        self._parts: dict[Part, tuple[Bits, pa.Table]] = {}

    def offer(
        self, part: Part, keys: Bits, rows: pa.Table, among: NDArray[np.bool_] | bool = True
    ) -> None:
        """Keep those of `rows`, and of the rows held so far, that have the lowest `keys`."""
        quota = self._sampling.quota(part)
        held_keys, held = self._parts.get(part, (keys[:0], None))
        bar = held_keys[-1] if 0 < len(held_keys) == quota else _NO_BAR
        entering = np.flatnonzero((keys < bar) & among)
        entering = entering[_lowest(keys[entering], quota)]
        if len(entering):
            keys, new = np.append(held_keys, keys[entering]), _plain(rows.take(entering))
            order = _lowest(keys, quota)
            joined = new if held is None else pa.concat_tables([held, new])
            self._parts[part] = keys[order], joined.take(order)

    def rows(self, *parts: Part) -> pa.Table:
        """The rows of some parts, under the table's own column names."""
        held = [self._parts[part][1] for part in parts if part in self._parts]
        return pa.concat_tables(held) if held else pa.table({})

    def packed(self) -> pa.Table:
        """The rows, after two columns for their part and their key."""
        tables = [
            rows.add_column(0, "key", [keys]).add_column(0, "part", [np.full(len(keys), int(part))])
            for part, (keys, rows) in self._parts.items()
        ]
        return pa.concat_tables(tables) if tables else pa.table({})

    def merge(self, packed: pa.Table) -> None:
        if len(packed):
            parts, keys = packed.column(0).to_numpy(), packed.column(1).to_numpy()
            for part in Part:
                self.offer(part, keys, packed.remove_column(0).remove_column(0), parts == part)


def _lowest(keys: Bits, quota: int) -> NDArray[np.intp]:
    return np.unique(keys, return_index=True)[1][:quota]


def _plain(rows: pa.Table) -> pa.Table:
    """Without dictionaries, each of which may hold every value of its column."""
    kinds = [k.value_type if pa.types.is_dictionary(k) else k for k in rows.schema.types]
    return rows.cast(pa.schema(zip(rows.column_names, kinds, strict=True)))
