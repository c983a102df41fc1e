"""Find the exact threshold that flags at most a share of the rows, in one read of the table.

The rows are scored and kept. Their scores are counted by their leading bits, which tells in what
range the threshold lies, and then again within that range until single values are left. The kept
rows are then flagged and sorted, just as they would have been had the threshold been given.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, Context, Decimal

import numpy as np
import pyarrow as pa

from te2rules_spark.data.blocks import BLOCKS, Role, as_binary, record
from te2rules_spark.data.census import SCORE_BITS
from te2rules_spark.data.population import Population
from te2rules_spark.data.raw_sample import Sampling
from te2rules_spark.data.reading import Reading, chunks
from te2rules_spark.data.scored import Scored, draw_raw_rows, score_chunk
from te2rules_spark.data.snapshot import not_as_read, surveyed
from te2rules_spark.data.survey import Survey
from te2rules_spark.engines.engine import Batches, Engine, Table
from te2rules_spark.errors import InputError
from te2rules_spark.readers.decision import Verdicts
from te2rules_spark.rules.flags import Budget
from te2rules_spark.space.arrays import Bits, Floats

# A range with no more rows than this is counted value by value. It bounds the driver's memory.
MOST_VALUES = 1 << 18
# An account needs its raw values, which take several times the room of its bins. So a chunk keeps
# them for this many times its share of the budget, and for a few more rows.
_SPARE_FACTOR, _SPARE_ROWS = 3, 100
# The role of a record that holds only scores, so that counting them moves no bins.
_SCORES = int(max(Role)) + 1
_RANGES = pa.schema([("key", pa.binary()), ("count", pa.int64())])
_SIGN = np.uint64(1 << 63)


class Ranking:
    """Tables that are scored but not yet flagged. It must live inside a scope of its engine."""

    def __init__(self, engine: Engine, tables: Sequence[tuple[Table, Reading]], top: float) -> None:
        self._engine, self._tables, self._top = engine, tables, top
        readings = [reading for _, reading in tables]
        samplings = [reading.sampling for reading in readings]
        self._kept = [
            engine.keep(
                engine.map(table, _score_task, BLOCKS, engine.share(how), samplings, n, top)
            )
            for n, (table, how) in enumerate(tables)
        ]
        census = surveyed(engine, self._kept, readings, engine.share(readings[0].grid)).census
        self._rows_by_score = census.rows_by_score
        self._found: Budget | None = None
        self.rows = int(census.rows_by_score.sum())
        self.flagged_as_mined = int(census.flagged_as_mined[0])

    def budget(self) -> Budget:
        """The threshold is the roundest number that parts the same rows. It needs some rows."""
        allowed = Budget.rows_allowed(self._top, self.rows)
        shift, above = 64 - SCORE_BITS, 0
        ranges, counts = np.arange(1 << SCORE_BITS, dtype=np.uint64), self._rows_by_score
        end = 1 << 64  # No flagged row ranks below this.
        while True:
            # The range that holds the highest score that must stay unflagged.
            at = len(counts) - 1 - int(np.argmax(above + np.cumsum(counts[::-1]) > allowed))
            first, rows = int(ranges[at]) << shift, int(counts[at])
            above += int(counts[at + 1 :].sum())
            higher = ranges[at + 1 :][counts[at + 1 :] > 0]
            end = int(higher[0]) << shift if len(higher) else end
            if not shift:
                threshold = _roundest(_score_at(first), _score_at(end))
                self._found = Budget(self._top, threshold, self.rows, above)
                return self._found
            last = first + (1 << shift) - 1
            shift = 0 if rows <= MOST_VALUES else shift - SCORE_BITS
            ranges, counts = self._count_within(first, last, shift)
            if counts.sum() != rows:
                raise not_as_read(self._engine)

    def population(self, budget: Budget | None) -> Population:
        """The rows, flagged at the threshold of `budget`. Only a table of no rows needs none."""
        engine, roles = self._engine, [int(Role.OTHER), int(Role.SURVEY)]
        tables = [(table, reading.at(budget)) for table, reading in self._tables]
        scored = [
            (engine.where(kept, "role", roles), replace(reading, is_scored=True))
            for kept, (_, reading) in zip(self._kept, tables, strict=True)
        ]
        population = Population(engine, scored)
        if population.census.lost_accounts[0]:
            # The high scores lay together, as in a table that is sorted by them.
            population = Population(engine, tables)
        rows, flagged = population.census.budgeted.tolist()
        if rows != self.rows or (budget and budget is self._found and flagged != budget.flagged):
            raise not_as_read(engine)
        return population

    def _count_within(self, first: int, last: int, shift: int) -> tuple[Bits, Floats]:
        engine = self._engine
        scores = engine.where(engine.union(self._kept), "role", [_SCORES])
        counted = engine.map(scores, _range_task, _RANGES, first, last, shift)
        totals = engine.sum(counted, "key", "count")
        ranges = np.frombuffer(b"".join(totals["key"].to_pylist()), np.uint64)
        order = np.argsort(ranges)
        return ranges[order], totals["count"].to_numpy()[order]


def _score_task(
    batches: Batches, reading: Reading, samplings: Sequence[Sampling], table: int, top: float
) -> Batches:
    survey = Survey(reading.grid, samplings)
    census = survey.census
    try:
        for chunk in chunks(batches, reading.grid):
            scored = score_chunk(chunk, reading, survey)
            scores = _scores(scored, reading)
            # The chunk's own threshold will do for choosing rows to check the model on.
            cut = _highest_but(scores, int(top * scored.rows))
            guessed = Verdicts(scores, scores > cut, np.abs(scores - cut))
            draw_raw_rows(survey.samples[table], reading, chunk, scored.hashes, guessed)
            if reading.is_budgeted:
                ranks = _ranks(scores)
                leading = (ranks >> np.uint64(64 - SCORE_BITS)).astype(np.int64)
                census.rows_by_score += np.bincount(leading, minlength=1 << SCORE_BITS)
                census.records += 1
                yield record(_SCORES, 0, b"", b"", ranks.tobytes())
                scored = _with_fewer_raw_rows(scored, scores, reading, top)
            census.records += 1
            yield scored.packed(reading.grid)
    except InputError as problem:
        survey.problems.append(str(problem))
    census.records += 1
    yield survey.packed()


def _scores(scored: Scored, reading: Reading) -> Floats:
    """A row that the model leaves out, and so never flags, ranks last."""
    score, can_be_flagged, _ = replace(reading.decision, threshold=-math.inf).apply(scored.margins)
    lowest = 0 if reading.decision.output.is_probability else np.finfo(np.float32).min
    return np.where(can_be_flagged, score, lowest)


def _with_fewer_raw_rows(scored: Scored, scores: Floats, reading: Reading, top: float) -> Scored:
    if not reading.is_explained:
        return scored
    spared = int(_SPARE_FACTOR * top * scored.rows) + _SPARE_ROWS
    has_raw = (scores >= _highest_but(scores, spared)) | scored.given
    if reading.mined_decision:
        has_raw |= reading.mined_decision.apply(scored.margins).flagged
    return scored._replace(has_raw=has_raw, raw=scored.raw.filter(has_raw))


def _highest_but(scores: Floats, rows: int) -> float:
    place = max(len(scores) - 1 - rows, 0)
    return float(np.partition(scores, place)[place])


def _range_task(batches: Batches, first: int, last: int, shift: int) -> Batches:
    for payload in (value for batch in batches for value in batch.column("payload")):
        ranks = np.frombuffer(payload.as_buffer(), np.uint64)
        inside = ranks[(ranks >= np.uint64(first)) & (ranks <= np.uint64(last))]
        ranges, counts = np.unique(inside >> np.uint64(shift), return_counts=True)
        keys = as_binary(ranges[:, None], np.arange(len(ranges) + 1))
        yield pa.RecordBatch.from_arrays([keys, counts], schema=_RANGES)


def _ranks(scores: Floats) -> Bits:
    """The bits of each score, changed so that they sort as the scores do."""
    bits = (scores + 0.0).view(np.uint64)
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)


def _score_at(rank: int) -> float:
    if rank >> 64:
        return math.inf
    bits = np.array([rank], np.uint64)
    return float(np.where(bits & _SIGN, bits ^ _SIGN, ~bits).view(np.float64)[0])


def _roundest(low: float, high: float) -> float:
    """A number of few digits from `low` up to, but not including, `high`."""
    # With no row above it, the threshold still stays close to the scores.
    high = min(high, low + abs(low) / 100)
    for digits in range(1, 17):
        number = float(Context(digits, ROUND_CEILING).plus(Decimal(repr(low))))
        # NumPy would compare it with float32 scores as a float32.
        if max(number, float(np.float32(number))) < high:
            return number
    return low
