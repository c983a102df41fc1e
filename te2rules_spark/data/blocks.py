"""Blocks: binned rows of one role, packed into one row of an engine's table."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from te2rules_spark.engines.engine import Batches
from te2rules_spark.kernels.bits import blank_columns
from te2rules_spark.space.arrays import Bins, Ints
from te2rules_spark.space.grid import Grid


class Role(IntEnum):
    OTHER = 0
    FLAGGED = 1
    ACCOUNT = 2
    """A flagged row to explain. It is not counted: the population has its own copy."""
    HELD_OTHER = 3
    HELD_FLAGGED = 4
    SURVEY = 5
    """No rows. The payload holds what one partition saw."""


BLOCKS = pa.schema(
    [
        ("role", pa.int32()),
        ("digest", pa.int64()),
        ("bins", pa.binary()),
        ("levels", pa.binary()),
        ("payload", pa.binary()),
    ]
)
DIGESTS = 1 << 40
"""Digests add up modulo this, which leaves room to sum those of 8 million tasks in an int64."""

_BYTE = 256
LEVELS = 256
CONTRADICTED = LEVELS - 1
"""The level of a row whose given flag is not the model's."""


class Block(NamedTuple):
    role: Role
    columns: Bins
    """Shape (axes, rows), or padded to whole words when read from a table."""
    levels: NDArray[np.uint8]
    """Per row, how far it is from flipping, on a log scale."""
    payload: bytes | pa.Buffer = b""

    @property
    def rows(self) -> int:
        return len(self.levels)

    def packed(self, grid: Grid, digest: int) -> pa.RecordBatch:
        bins = _pack_bins(self.columns, grid)
        return record(self.role, digest, bins, self.levels.tobytes(), self.payload)


def unpack_blocks(batches: Batches, grid: Grid) -> Iterator[Block]:
    for batch in batches:
        for role, _, bins, levels, payload in zip(
            *(batch.column(n) for n in BLOCKS.names), strict=True
        ):
            row_levels = np.frombuffer(levels.as_buffer(), np.uint8)
            columns = _unpack_bins(bins.as_buffer(), len(row_levels), grid)
            yield Block(Role(role.as_py()), columns, row_levels, payload.as_buffer())


def _pack_bins(columns: Bins, grid: Grid) -> bytes:
    """A value takes 8 or 9 bits where that is enough. Moving blocks is most of a pass."""
    parts = []
    for axis, column in zip(grid.axes, columns, strict=True):
        parts.append(column.astype(np.uint8 if axis.bins <= 2 * _BYTE else grid.dtype))
        if _BYTE < axis.bins <= 2 * _BYTE:
            parts.append(np.packbits(column >= _BYTE))
    return b"".join(part.data for part in parts)


def _unpack_bins(packed: pa.Buffer, rows: int, grid: Grid) -> Bins:
    columns, read = blank_columns(len(grid.axes), rows, grid.dtype), 0
    for axis, column in zip(grid.axes, columns[:, :rows], strict=True):
        part = np.frombuffer(packed, np.uint8 if axis.bins <= 2 * _BYTE else grid.dtype, rows, read)
        column[:], read = part, read + part.nbytes
        if _BYTE < axis.bins <= 2 * _BYTE:
            ninth = np.frombuffer(packed, np.uint8, (rows + 7) // 8, read)
            column |= np.left_shift(np.unpackbits(ninth, count=rows), 8, dtype=grid.dtype)
            read += ninth.nbytes
    return columns


def as_binary(cells: Bins, starts: Ints) -> pa.Array:
    """The rows from each start to the next as one value, without a copy."""
    offsets = (starts * cells.shape[1] * cells.itemsize).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(cells.ravel())]
    return pa.Array.from_buffers(pa.binary(), len(starts) - 1, buffers)


def to_ipc(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def from_ipc(payload: bytes | pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(payload).read_all()


def record(*values: object) -> pa.RecordBatch:
    """One row of `BLOCKS`."""
    arrays = [pa.array([value], field.type) for value, field in zip(values, BLOCKS, strict=True)]
    return pa.RecordBatch.from_arrays(arrays, schema=BLOCKS)
