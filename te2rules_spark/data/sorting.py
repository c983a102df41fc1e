"""The second half of reading: flag scored rows, and sort them into blocks. Runs on executors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from te2rules_spark.data.blocks import CONTRADICTED, DIGESTS, Block, Role, to_ipc, unpack_blocks
from te2rules_spark.data.raw_sample import Sampling
from te2rules_spark.data.reading import Reading, chunks
from te2rules_spark.data.scored import Scored, draw_raw_rows, levels_of, score_chunk
from te2rules_spark.data.segmenting import with_keys_hashed
from te2rules_spark.data.survey import Survey
from te2rules_spark.engines.engine import Batches
from te2rules_spark.errors import InputError
from te2rules_spark.kernels.hashing import row_hashes
from te2rules_spark.kernels.surveying import add_rows_by_bin
from te2rules_spark.readers.decision import Verdicts
from te2rules_spark.space.arrays import Bins

_Judged = Iterator[tuple[Scored, Verdicts]]


class _Rows(NamedTuple):
    """Those of one chunk's rows that have one role."""

    columns: Bins
    levels: NDArray[np.uint8]
    payload: pa.Table | None
    """The raw values of accounts, or the segments and labels of counted rows."""
    digest: int


def read_task(
    batches: Batches, reading: Reading, samplings: Sequence[Sampling], table: int
) -> Batches:
    """`table` is this table's place among all that are read, whose `samplings` these are."""
    survey = Survey(reading.grid, samplings)
    census = survey.census
    if reading.is_scored:
        judged = _from_scored(batches, reading, survey)
    else:
        judged = _from_raw(batches, reading, survey, table)
    records = 1
    try:
        for block, digest in _blocks(judged, reading, survey):
            census.digests[block.role] = (census.digests[block.role] + digest) % DIGESTS
            records += 1
            yield block.packed(reading.grid, digest)
    except InputError as problem:
        # Raised here, it would be retried and then reach the user inside a Java stack trace.
        survey.problems.append(str(problem))
    census.records[:] = records
    survey.account_digests.add(int(census.digests[Role.ACCOUNT]))
    yield survey.packed()


def _from_raw(batches: Batches, reading: Reading, survey: Survey, table: int) -> _Judged:
    for chunk in chunks(batches, reading.grid):
        scored = score_chunk(chunk, reading, survey)
        verdicts = reading.decision.apply(scored.margins)
        draw_raw_rows(survey.samples[table], reading, chunk, scored.hashes, verdicts)
        yield scored, verdicts


def _from_scored(batches: Batches, reading: Reading, survey: Survey) -> _Judged:
    """What was learnt of the raw rows comes along in their surveys."""
    for record in (batch.slice(row, 1) for batch in batches for row in range(len(batch))):
        if record.column("role")[0].as_py() == Role.SURVEY:
            survey.merge(iter([record]))
        else:
            scored = Scored.unpacked(next(unpack_blocks(iter([record]), reading.grid)))
            yield scored, reading.decision.apply(scored.margins)


def _blocks(judged: _Judged, reading: Reading, survey: Survey) -> Iterator[tuple[Block, int]]:
    # Flagged rows are rare, so each role's rows wait until they fill a block.
    waiting: dict[Role, list[_Rows]] = defaultdict(list)
    for scored, verdicts in judged:
        for role, rows in _by_role(scored, verdicts, reading, survey):
            waiting[role].append(rows)
            if sum(len(part.levels) for part in waiting[role]) >= scored.rows / 2:
                yield _joined(role, waiting.pop(role))
    for role, parts in waiting.items():
        yield _joined(role, parts)


def _joined(role: Role, parts: list[_Rows]) -> tuple[Block, int]:
    columns, levels, tables, digests = zip(*parts, strict=True)
    payload = b"" if tables[0] is None else to_ipc(pa.concat_tables(tables).combine_chunks())
    block = Block(role, np.concatenate(columns, axis=1), np.concatenate(levels), payload)
    return block, sum(digests) % DIGESTS


def _by_role(
    scored: Scored, verdicts: Verdicts, reading: Reading, survey: Survey
) -> Iterator[tuple[Role, _Rows]]:
    census, flagged, levels = survey.census, verdicts.flagged, levels_of(verdicts.gap)
    if reading.is_budgeted:
        census.budgeted += scored.rows, flagged.sum()
    if reading.prediction_col:
        levels[scored.given != flagged] = CONTRADICTED
        census.agreement += np.bincount(2 * scored.given + flagged, minlength=4).reshape(2, 2)
        flagged = scored.given

    masks, is_held = {}, scored.is_held
    if reading.is_counted:
        census.flagged_as_mined += 0 if reading.mined_decision else flagged.sum()
        masks[Role.OTHER], masks[Role.HELD_OTHER] = ~flagged & ~is_held, ~flagged & is_held
        masks[Role.FLAGGED], masks[Role.HELD_FLAGGED] = flagged & ~is_held, flagged & is_held
    if reading.is_explained:
        census.given_rows += scored.rows
        census.lost_accounts += (flagged & ~scored.has_raw).sum()
        masks[Role.ACCOUNT] = flagged & scored.has_raw
    hashes = row_hashes(scored.columns, scored.rows, reading.seed)
    raw_hashes = with_keys_hashed(scored.hashes, scored.keys)
    for role, mask in masks.items():
        if not mask.any():
            continue
        census.add(role, levels[mask], hashes[mask])
        bins, payload = scored.columns[:, : scored.rows].compress(mask, axis=1), None
        if role in (Role.OTHER, Role.FLAGGED):
            add_rows_by_bin(bins, reading.grid.offsets, census.rows_by_bin)
            payload = scored.keys.filter(mask) if scored.keys.num_columns else None
        if role == Role.FLAGGED:
            survey.flagged_sample.offer(hashes[mask], bins.T, np.ones(bins.shape[1], np.int64))
        if role == Role.ACCOUNT:
            raw = scored.raw.filter(mask[scored.has_raw])
            payload = raw.append_column("score", [verdicts.score[mask]])
        # The role is part of the digest, so that a row cannot change sides unseen.
        digest = int(raw_hashes.sum(where=mask)) * (2 * role + 1)
        yield role, _Rows(bins, levels[mask], payload, digest)
