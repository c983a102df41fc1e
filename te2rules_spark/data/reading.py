"""How to read a table, and in what portions. Runs on executors too."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import pyarrow as pa

from te2rules_spark.data.raw_sample import Sampling
from te2rules_spark.data.segmenting import Segmenting
from te2rules_spark.engines.engine import Batches
from te2rules_spark.readers.decision import Decision
from te2rules_spark.rules.flags import Budget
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
    sampling: Sampling = field(default_factory=Sampling)
    has_copy_numbers: bool = False
    """A task's last column numbers the copies of each row."""
    segmenting: Segmenting = field(default_factory=Segmenting)
    budget: Budget | None = None
    """Where the threshold came from, if from `top`."""
    is_scored: bool = False
    """The table is not the user's, but holds its rows as `ranking` scored and kept them."""

    @property
    def is_budgeted(self) -> bool:
        """The rows are among those that `top` is a share of. A holdout table's are not."""
        return self.is_counted and self.held_share < 1

    def at(self, budget: Budget | None) -> Reading:
        if budget is None:
            return self
        decision = replace(self.decision, threshold=budget.threshold)
        return replace(self, decision=decision, budget=budget)

    @property
    def names(self) -> list[str]:
        """The columns that scores, flags and rules depend on. Accounts keep them."""
        return [*self.grid.sources, *([self.prediction_col] if self.prediction_col else [])]

    @property
    def selected(self) -> list[str]:
        """The table's columns that are read, in the order in which a task gets them."""
        return [*self.names, *self.sampling.more_columns, *self.segmenting.names]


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
