"""The one pass over the raw table: bin, score, and pack into blocks. Runs on executors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from te2rules_spark.data.blocks import CONTRADICTED, Block, Role, message, to_ipc
from te2rules_spark.data.census import Census
from te2rules_spark.engines.engine import Batches
from te2rules_spark.errors import InputError
from te2rules_spark.kernels.binning import as_float64, bin_columns, values_of
from te2rules_spark.kernels.hashing import row_hashes
from te2rules_spark.kernels.scoring import margins
from te2rules_spark.readers.decision import Decision
from te2rules_spark.space.arrays import Bins, Bits, Floats
from te2rules_spark.space.forest import Forest
from te2rules_spark.space.grid import Grid

_BLOCK_CELLS = 1 << 22
_BLOCK_ROWS = 1 << 16


@dataclass(frozen=True)
class Reading:
    """How to read one table."""

    grid: Grid
    forest: Forest
    decision: Decision
    seed: int
    prediction_col: str | None = None
    mined_decision: Decision | None = None
    """What was flagged when the rules were mined, if that was something else."""
    held_share: float = 0.0
    is_counted: bool = True
    """The rows belong to the population."""
    is_explained: bool = False
    """The flagged rows are kept as accounts, with their scores and raw values."""

    @property
    def names(self) -> list[str]:
        """The table's columns that are read, in the order in which a task gets them."""
        return [*self.grid.sources, *([self.prediction_col] if self.prediction_col else [])]


def read_task(batches: Batches, reading: Reading) -> Batches:
    census = Census(len(reading.grid.axes))
    try:
        for block in read_blocks(batches, reading, census):
            yield block.packed(reading.grid)
    except InputError as problem:
        # Raised here, it would be retried and then reach the user inside a Java stack trace.
        census.problems += 1
        yield message(Role.PROBLEM, str(problem).encode())
    keys = np.flatnonzero(census.vector)
    yield message(Role.CENSUS, np.stack([keys, census.vector[keys]]).tobytes())


def chunks(batches: Batches, grid: Grid) -> Iterator[pa.RecordBatch]:
    """The same rows in batches of about a block's size, whatever size they came in."""
    size = min(_BLOCK_ROWS, _BLOCK_CELLS // max(len(grid.axes), 1))
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        for start in range(0, len(batch), size):
            waiting.append(batch.slice(start, size))
            if sum(map(len, waiting)) > size * 0.9:
                yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()
                waiting = []
    if waiting:
        yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()


def read_blocks(batches: Batches, reading: Reading, census: Census) -> Iterator[Block]:
    # Flagged rows are rare, so each role's rows wait until they fill a block.
    waiting: dict[Role, list[tuple[Bins, NDArray[np.uint8], pa.Table]]] = defaultdict(list)
    for chunk in chunks(batches, reading.grid):
        for role, columns, row_levels, raw in _read_chunk(chunk, reading, census):
            waiting[role].append((columns, row_levels, raw))
            if sum(len(levels) for _, levels, _ in waiting[role]) >= len(chunk) / 2:
                yield _joined(role, waiting.pop(role))
    for role, parts in waiting.items():
        yield _joined(role, parts)


def _joined(role: Role, parts: list[tuple[Bins, NDArray[np.uint8], pa.Table]]) -> Block:
    columns, levels, raw = zip(*parts, strict=True)
    payload = to_ipc(pa.concat_tables(raw).combine_chunks()) if role == Role.ACCOUNT else b""
    return Block(role, np.concatenate(columns, axis=1), np.concatenate(levels), payload)


def _read_chunk(
    chunk: pa.RecordBatch, reading: Reading, census: Census
) -> Iterator[tuple[Role, Bins, NDArray[np.uint8], pa.Table | None]]:
    grid, rows = reading.grid, len(chunk)
    arrays = dict(zip(reading.names, chunk.columns, strict=False))
    columns = bin_columns(grid, arrays, rows)
    totals = margins(reading.forest, columns, rows)
    score, flagged, gap = reading.decision.apply(totals)
    levels, hashes = _levels(gap), row_hashes(columns, rows, reading.seed)
    columns = columns[:, :rows]
    _survey(grid, arrays, columns, census)
    if reading.prediction_col:
        given = _given_flags(arrays[reading.prediction_col], reading)
        levels[given != flagged] = CONTRADICTED
        census.agreement += np.bincount(2 * given + flagged, minlength=4).reshape(2, 2)
        flagged = given

    masks = {}
    if reading.is_counted:
        is_held = _held_out(reading, arrays, hashes)
        census.flagged_as_mined += (
            reading.mined_decision.apply(totals).flagged if reading.mined_decision else flagged
        ).sum()
        masks[Role.OTHER], masks[Role.HELD_OTHER] = ~flagged & ~is_held, ~flagged & is_held
        masks[Role.FLAGGED], masks[Role.HELD_FLAGGED] = flagged & ~is_held, flagged & is_held
    if reading.is_explained:
        census.given_rows += rows
        masks[Role.ACCOUNT] = flagged
    for role, mask in masks.items():
        if mask.any():
            census.add(role, levels[mask], hashes[mask])
            raw = None
            if role == Role.ACCOUNT:
                raw = pa.Table.from_batches([chunk]).append_column("score", [score]).filter(mask)
            yield role, columns.compress(mask, axis=1), levels[mask], raw


def _held_out(reading: Reading, arrays: dict[str, pa.Array], hashes: Bits) -> NDArray[np.bool_]:
    """By a hash of the raw numbers too, or all the rows of a coarse cell would go together."""
    if not 0 < reading.held_share < 1:
        return np.full(len(hashes), reading.held_share == 1)
    numeric = (axis.column for axis in reading.grid.axes if axis.categories is None)
    numbers = (np.nan_to_num(as_float64(values_of(column, arrays))) + 0.0 for column in numeric)
    halves = np.vstack([values.view(np.uint32).reshape(-1, 2).T for values in (hashes, *numbers)])
    draws = row_hashes(np.ascontiguousarray(halves), len(hashes), reading.seed) >> np.uint64(11)
    return draws < reading.held_share * 2**53


def _levels(gap: Floats) -> NDArray[np.uint8]:
    """Four levels to each doubling of the gap."""
    steps = np.nan_to_num(4 * np.log2(gap + 1e-30)) + 112
    return np.clip(steps, 0, CONTRADICTED - 1).astype(np.uint8)


def _survey(grid: Grid, arrays: dict[str, pa.Array], columns: Bins, census: Census) -> None:
    census.missing += columns.min(axis=1) == 0
    for number, axis in enumerate(grid.axes):
        # A 0/1 column has one split, and perhaps others that only set the missing rows apart.
        if axis.categories is not None or len(axis.edges) > 4 or census.not_yes_no[number]:
            census.not_yes_no[number] = 1
            continue
        values = as_float64(values_of(axis.column, arrays))
        census.not_yes_no[number] += ((values != 0) & (values != 1) & (columns[number] > 0)).any()


def _given_flags(values: pa.Array, reading: Reading) -> NDArray[np.bool_]:
    """The column holds predicted labels, or plain flags where the labels are of another type."""
    values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    if pc.any(values.is_null(nan_is_null=True)).as_py():
        raise InputError(
            f"prediction_col {reading.prediction_col!r} has missing values. "
            "Leave out the rows that production did not score."
        )
    target = reading.decision.target
    if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
        return pc.equal(values, str(target)).to_numpy(zero_copy_only=False)
    is_label = isinstance(target, bool if pa.types.is_boolean(values.type) else int | float)
    return as_float64(values) == (target if is_label else 1)
