"""The first half of reading: bin and score raw rows. Runs on executors.

Nothing here depends on the threshold, so that `top` can find it before the rows are sorted.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from te2rules_spark.data.blocks import CONTRADICTED, Block, Role, from_ipc, to_ipc
from te2rules_spark.data.census import Census
from te2rules_spark.data.raw_sample import Part, RawSample
from te2rules_spark.data.reading import Reading
from te2rules_spark.data.survey import Survey
from te2rules_spark.errors import InputError
from te2rules_spark.kernels.binning import as_float64, bin_columns, values_of
from te2rules_spark.kernels.scoring import margins
from te2rules_spark.kernels.surveying import value_hashes
from te2rules_spark.readers.decision import Verdicts
from te2rules_spark.space.arrays import Bins, Bits, Floats
from te2rules_spark.space.grid import Grid

# A few copies are one record, which a holdout must not share with mining. Many are a kind of
# account, such as the dormant ones, which both sides need.
_COPIES_TOGETHER = 30


class Scored(NamedTuple):
    """One chunk of rows."""

    columns: Bins
    """Shape (axes, rows), padded to whole words."""
    margins: NDArray[np.floating[Any]]
    hashes: Bits
    """Of the raw values."""
    is_held: NDArray[np.bool_]
    given: NDArray[np.bool_]
    """The flags of `prediction_col`, if there is one."""
    has_raw: NDArray[np.bool_]
    raw: pa.Table
    """For the rows that have it, what an account keeps: the columns `names`, then those carried."""
    keys: pa.Table
    """Each row's segment and label. It has no column unless they were asked for."""

    @property
    def rows(self) -> int:
        return len(self.hashes)

    def packed(self, grid: Grid) -> pa.RecordBatch:
        """As a block whose rows are not flagged yet. Three marks take the place of its levels."""
        marks = np.packbits([self.is_held, self.given, self.has_raw], axis=0)[0]
        parts = {
            "margins": self.margins.ravel(),
            "hashes": self.hashes,
            "tables": [to_ipc(self.raw), to_ipc(self.keys)],
        }
        payload = to_ipc(pa.table({name: [values] for name, values in parts.items()}))
        return Block(Role.OTHER, self.columns[:, : self.rows], marks, payload).packed(grid, 0)

    @classmethod
    def unpacked(cls, block: Block) -> Scored:
        totals, hashes, tables = (column[0].values for column in from_ipc(block.payload).columns)
        return cls(
            block.columns,
            totals.to_numpy().reshape(block.rows, -1),
            hashes.to_numpy().copy(),
            *np.unpackbits(block.levels[None], axis=0, count=3).view(np.bool_),
            *(from_ipc(table.as_buffer()) for table in tables),
        )


def score_chunk(chunk: pa.RecordBatch, reading: Reading, survey: Survey) -> Scored:
    grid, rows = reading.grid, len(chunk)
    arrays = dict(zip(reading.selected, chunk.columns, strict=False))
    keys = reading.segmenting.keys_of(arrays, survey.keys)
    columns = bin_columns(grid, arrays, rows)
    totals = margins(reading.forest, columns, rows)
    _note_kinds(grid, arrays, columns[:, :rows], survey.census)
    if reading.is_counted and reading.mined_decision:
        survey.census.flagged_as_mined += reading.mined_decision.apply(totals).flagged.sum()
    seeds = np.full(rows, reading.seed + 1, np.uint64)
    hashes = value_hashes(seeds, (values_of(axis.column, arrays) for axis in grid.axes))
    given = np.zeros(rows, np.bool_)
    if reading.prediction_col:
        given = _given_flags(arrays[reading.prediction_col], reading)
    kept = [*range(len(reading.names)), *range(len(reading.selected), chunk.num_columns)]
    raw = pa.Table.from_batches([chunk]).select(kept) if reading.is_explained else pa.table({})
    is_held, has_raw = _held_out(reading, chunk, hashes), np.full(rows, reading.is_explained)
    return Scored(columns, totals, hashes, is_held, given, has_raw, raw, keys)


def draw_raw_rows(
    sample: RawSample, reading: Reading, chunk: pa.RecordBatch, hashes: Bits, verdicts: Verdicts
) -> None:
    sampling = reading.sampling
    if not sampling.rows:
        return
    arrays = dict(zip([*reading.names, *sampling.more_columns], chunk.columns, strict=False))
    rows = pa.table(arrays)
    sample.offer(Part.UNIFORM, hashes, rows)
    # Rows that are equal to the trees may differ to a wrapper around them.
    hashes = value_hashes(hashes, (arrays[name] for name in sampling.more_columns))
    sample.offer(Part.FLAGGED, hashes, rows, verdicts.flagged)
    sample.offer(Part.UNFLAGGED, hashes, rows, ~verdicts.flagged)
    levels = levels_of(verdicts.gap).astype(np.uint64)
    sample.offer(Part.NEAR_THE_CUT, levels << np.uint64(56) | hashes >> np.uint64(8), rows)


def _held_out(reading: Reading, chunk: pa.RecordBatch, hashes: Bits) -> NDArray[np.bool_]:
    if not 0 < reading.held_share < 1:
        return np.full(len(hashes), reading.held_share == 1)
    copies = chunk.columns[-1].to_numpy() if reading.has_copy_numbers else np.zeros(len(hashes))
    draws = value_hashes(hashes, [pa.array(np.where(copies < _COPIES_TOGETHER, 0, copies))])
    return draws >> np.uint64(11) < reading.held_share * 2**53


def levels_of(gap: Floats) -> NDArray[np.uint8]:
    """Four levels to each doubling of the gap."""
    steps = np.nan_to_num(4 * np.log2(gap + 1e-30)) + 112
    return np.clip(steps, 0, CONTRADICTED - 1).astype(np.uint8)


def _note_kinds(grid: Grid, arrays: dict[str, pa.Array], columns: Bins, census: Census) -> None:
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
