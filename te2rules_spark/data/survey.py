"""All that the read pass reports besides the blocks. Runs on executors too.

Surveys merge in any order: first on executors, in a few groups, and then on the driver.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from te2rules_spark.data.blocks import Role, from_ipc, record, to_ipc
from te2rules_spark.data.census import Census
from te2rules_spark.data.flagged_sample import FlaggedSample
from te2rules_spark.data.raw_sample import RawSample, Sampling
from te2rules_spark.data.segmenting import MOST_SEGMENTS, Keys
from te2rules_spark.engines.engine import Batches
from te2rules_spark.space.grid import Grid

# The driver gets no more surveys than this, however many partitions there are.
_GROUPS = 32


class Survey:
    def __init__(self, grid: Grid, samplings: Sequence[Sampling]) -> None:
        self.census = Census(grid)
        self.samples = list(map(RawSample, samplings))
        """One for each table that is read."""
        self.flagged_sample = FlaggedSample(grid)
        self.keys: Keys = set(), set()
        self.problems: list[str] = []
        """Why a partition could not be read. Of several, the first in the alphabet is kept."""
        self.account_digests: set[int] = set()
        """Per partition, the digest of its accounts."""

    def packed(self) -> pa.RecordBatch:
        """As a row among the blocks, with its group in place of a digest."""
        keys = np.flatnonzero(self.census.vector)
        fields = {
            "keys": keys,
            "counts": self.census.vector[keys],
            "samples": [to_ipc(sample.packed()) for sample in self.samples],
            "problems": self.problems,
            "account_digests": list(self.account_digests),
            "segments": list(self.keys[0]),
            "labels": list(self.keys[1]),
            "flagged_hashes": self.flagged_sample.hashes,
            "flagged_cells": self.flagged_sample.cells.ravel(),
            "flagged_copies": self.flagged_sample.copies,
        }
        payload = to_ipc(pa.table({name: [values] for name, values in fields.items()}))
        return record(Role.SURVEY, sum(self.census.digests.tolist()) % _GROUPS, b"", b"", payload)

    def merge(self, batches: Batches) -> None:
        for payload in (value for batch in batches for value in batch.column("payload")):
            other = from_ipc(payload.as_buffer())
            fields = [column[0].values for column in other.columns]
            keys, counts, samples, problems, digests = fields[:5]
            self.census.vector[keys.to_numpy()] += counts.to_numpy()
            for sample, packed in zip(self.samples, samples, strict=True):
                sample.merge(from_ipc(packed.as_buffer()))
            self.problems = sorted([*self.problems, *problems.to_pylist()])[:1]
            self.account_digests.update(digests.to_pylist())
            for known, more in zip(self.keys, fields[5:7], strict=True):
                # One too many is enough for a refusal.
                known.update(more.to_pylist() if len(known) <= MOST_SEGMENTS else ())
            self.flagged_sample.offer(*(field.to_numpy() for field in fields[7:]))


def merge_task(batches: Batches, grid: Grid, samplings: Sequence[Sampling]) -> Batches:
    survey = Survey(grid, samplings)
    survey.merge(batches)
    if survey.census.records:
        yield survey.packed()
