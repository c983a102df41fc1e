"""The one pass over the raw table: bin, score, and pack into blocks. Runs on executors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from te2rules_spark.data.blocks import CONTRADICTED, DIGESTS, Block, Role, to_ipc
from te2rules_spark.data.census import Census
from te2rules_spark.data.raw_sample import Part, RawSample, Sampling
from te2rules_spark.data.survey import Survey
from te2rules_spark.engines.engine import Batches
from te2rules_spark.errors import InputError
from te2rules_spark.kernels.binning import as_float64, bin_columns, values_of
from te2rules_spark.kernels.hashing import row_hashes
from te2rules_spark.kernels.scoring import margins
from te2rules_spark.kernels.surveying import add_rows_by_bin, value_hashes
from te2rules_spark.readers.decision import Decision
from te2rules_spark.space.arrays import Bins, Bits, Floats
from te2rules_spark.space.forest import Forest
from te2rules_spark.space.grid import Grid

_BLOCK_CELLS = 1 << 22
_BLOCK_ROWS = 1 << 16
# A few copies are one record, which a holdout must not share with mining. Many are a kind of
# account, such as the dormant ones, which both sides need.
_COPIES_TOGETHER = 30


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
    sampling: Sampling = field(default_factory=Sampling)
    has_copy_numbers: bool = False
    """A task's last column numbers the copies of each row."""

    @property
    def names(self) -> list[str]:
        """The columns that scores, flags and rules depend on. Accounts keep them."""
        return [*self.grid.sources, *([self.prediction_col] if self.prediction_col else [])]

    @property
    def selected(self) -> list[str]:
        """The table's columns that are read, in the order in which a task gets them."""
        return [*self.names, *self.sampling.more_columns]


class _Rows(NamedTuple):
    """Those of one chunk's rows that have one role."""

    columns: Bins
    levels: NDArray[np.uint8]
    raw: pa.Table | None
    digest: int


def read_task(
    batches: Batches, reading: Reading, samplings: Sequence[Sampling], table: int
) -> Batches:
    """`table` is this table's place among all that are read, whose `samplings` these are."""
    survey = Survey(reading.grid, samplings)
    census = survey.census
    try:
        for block, digest in _read_blocks(batches, reading, census, survey.samples[table]):
            census.digests[block.role] = (census.digests[block.role] + digest) % DIGESTS
            census.records += 1
            yield block.packed(reading.grid, digest)
    except InputError as problem:
        # Raised here, it would be retried and then reach the user inside a Java stack trace.
        survey.problems.append(str(problem))
    census.records += 1
    survey.account_digests.add(int(census.digests[Role.ACCOUNT]))
    yield survey.packed()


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


def _read_blocks(
    batches: Batches, reading: Reading, census: Census, sample: RawSample
) -> Iterator[tuple[Block, int]]:
    # Flagged rows are rare, so each role's rows wait until they fill a block.
    waiting: dict[Role, list[_Rows]] = defaultdict(list)
    for chunk in chunks(batches, reading.grid):
        for role, rows in _read_chunk(chunk, reading, census, sample):
            waiting[role].append(rows)
            if sum(len(part.levels) for part in waiting[role]) >= len(chunk) / 2:
                yield _joined(role, waiting.pop(role))
    for role, parts in waiting.items():
        yield _joined(role, parts)


def _joined(role: Role, parts: list[_Rows]) -> tuple[Block, int]:
    columns, levels, raw, digests = zip(*parts, strict=True)
    payload = to_ipc(pa.concat_tables(raw).combine_chunks()) if role == Role.ACCOUNT else b""
    block = Block(role, np.concatenate(columns, axis=1), np.concatenate(levels), payload)
    return block, sum(digests) % DIGESTS


def _read_chunk(
    chunk: pa.RecordBatch, reading: Reading, census: Census, sample: RawSample
) -> Iterator[tuple[Role, _Rows]]:
    grid, rows = reading.grid, len(chunk)
    arrays = dict(zip(reading.selected, chunk.columns, strict=False))
    columns = bin_columns(grid, arrays, rows)
    totals = margins(reading.forest, columns, rows)
    score, flagged, gap = reading.decision.apply(totals)
    levels, hashes = _levels(gap), row_hashes(columns, rows, reading.seed)
    columns = columns[:, :rows]
    _note_kinds(grid, arrays, columns, census)
    seeds = np.full(rows, reading.seed + 1, np.uint64)
    raw_hashes = value_hashes(seeds, (values_of(axis.column, arrays) for axis in grid.axes))
    _draw(sample, reading.sampling, arrays, raw_hashes, flagged, levels)
    if reading.prediction_col:
        given = _given_flags(arrays[reading.prediction_col], reading)
        levels[given != flagged] = CONTRADICTED
        census.agreement += np.bincount(2 * given + flagged, minlength=4).reshape(2, 2)
        flagged = given

    masks = {}
    if reading.is_counted:
        is_held = _held_out(reading, chunk, raw_hashes)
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
            bins = columns.compress(mask, axis=1)
            if role in (Role.OTHER, Role.FLAGGED):
                add_rows_by_bin(bins, grid.offsets, census.rows_by_bin)
            raw = _accounts(chunk, reading, score, mask) if role == Role.ACCOUNT else None
            # The role is part of the digest, so that a row cannot change sides unseen.
            digest = int(raw_hashes.sum(where=mask)) * (2 * role + 1)
            yield role, _Rows(bins, levels[mask], raw, digest)


def _accounts(
    chunk: pa.RecordBatch, reading: Reading, score: Floats, flagged: NDArray[np.bool_]
) -> pa.Table:
    """The columns `names`, those that are carried, and the score."""
    kept = [*range(len(reading.names)), *range(len(reading.selected), chunk.num_columns)]
    table = pa.Table.from_batches([chunk]).select(kept)
    return table.append_column("score", [score]).filter(flagged)


def _draw(
    sample: RawSample,
    sampling: Sampling,
    arrays: dict[str, pa.Array],
    hashes: Bits,
    flagged: NDArray[np.bool_],
    levels: NDArray[np.uint8],
) -> None:
    if not sampling.rows:
        return
    rows = pa.table(arrays)
    sample.offer(Part.UNIFORM, hashes, rows)
    # Rows that are equal to the trees may differ to a wrapper around them.
    hashes = value_hashes(hashes, (arrays[name] for name in sampling.more_columns))
    sample.offer(Part.FLAGGED, hashes, rows, flagged)
    sample.offer(Part.UNFLAGGED, hashes, rows, ~flagged)
    nearest_first = levels.astype(np.uint64) << np.uint64(56) | hashes >> np.uint64(8)
    sample.offer(Part.NEAR_THE_CUT, nearest_first, rows)


def _held_out(reading: Reading, chunk: pa.RecordBatch, hashes: Bits) -> NDArray[np.bool_]:
    if not 0 < reading.held_share < 1:
        return np.full(len(hashes), reading.held_share == 1)
    copies = chunk.columns[-1].to_numpy() if reading.has_copy_numbers else np.zeros(len(hashes))
    draws = value_hashes(hashes, [pa.array(np.where(copies < _COPIES_TOGETHER, 0, copies))])
    return draws >> np.uint64(11) < reading.held_share * 2**53


def _levels(gap: Floats) -> NDArray[np.uint8]:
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
