"""Confirm a list's rules on a sample, one by one. The work is spread over the executors."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from te2rules_spark.data.sample import Sample
from te2rules_spark.engines.engine import Batches
from te2rules_spark.kernels.bits import listed
from te2rules_spark.kernels.merit import POSITIVES
from te2rules_spark.kernels.refiner import Leeway, Refiner
from te2rules_spark.rules.rule import Rule
from te2rules_spark.search import tuning
from te2rules_spark.search.confirm import Confirmer, Standard
from te2rules_spark.search.search import Search
from te2rules_spark.space.boxes import Box

Result = TypeVar("Result")
_RESULTS = pa.schema([("number", pa.int32()), ("result", pa.binary())])


class Evidence(NamedTuple):
    real: Sample
    unseen: Sequence[Sample] = ()
    """Rows that the rules were not fitted to. The first sample with enough in a rule decides."""


def verdicts_on(search: Search, rules: Sequence[Rule]) -> dict[Rule, bool]:
    """Whether each rule is confirmed. They may have been fitted to any row, so new ones decide.

    A rule must hold by its conditions on the model's own columns. One on another column, such as
    last night's alert, would pass on new rows only because they are drawn from tonight's.
    """
    grid = search.population.grid
    boxes = {
        rule: box
        for rule in rules
        if (box := tuple(side for side in grid.box(rule) if grid.axes[side[0]].feature))
    }
    verdicts = dict.fromkeys(rules, False)
    if boxes:
        tried = are_confirmed(search, list(boxes.values()), Evidence(search.working_set))
        verdicts.update(zip(boxes, tried, strict=True))
    return verdicts


def are_confirmed(search: Search, boxes: Sequence[Box], evidence: Evidence) -> list[bool]:
    return _for_each(search, boxes, evidence, _verdict)


def confirmed_parts(search: Search, boxes: Sequence[Box], evidence: Evidence) -> list[Box]:
    """The rules, narrowed until they are confirmed. Those that never are, are left out."""
    return [
        part for part in _for_each(search, boxes, evidence, _confirmed_part) if part is not None
    ]


def _verdict(box: Box, confirmer: Confirmer) -> bool:
    return confirmer.holds(box)


def _confirmed_part(box: Box, confirmer: Confirmer) -> Box | None:
    real = confirmer.real
    rows = listed(real.inside(box)[0])
    flagged = rows[real.rows.weights[rows, POSITIVES] > 0][: tuning.RESPONSE_ROWS]
    if not len(flagged):
        return None
    leeway = Leeway(may_cut=confirmer.standard.responses.may_cut(real.rows.cells[flagged]))
    verdict = confirmer.confirm(box, leeway, real.everyone, tuning.ATTEMPTS)
    return verdict.box if verdict.is_confirmed else None


def _for_each(
    search: Search,
    boxes: Sequence[Box],
    evidence: Evidence,
    how: Callable[[Box, Confirmer], Result],
) -> list[Result]:
    if not boxes:
        return []
    engine = search.population.engine
    standard = search.standard(search.list_vocabulary)
    with engine.scope():
        numbers = engine.table(pa.table({"number": np.arange(len(boxes), dtype=np.int32)}))
        shared = engine.share((standard, evidence, boxes))
        results = engine.collect(engine.map(numbers, _vet_task, _RESULTS, shared, how))
    return list(map(pickle.loads, results.sort_by("number")["result"].to_pylist()))


def _vet_task(
    batches: Batches, shared: tuple[Standard, Evidence, Sequence[Box]], how: Callable[..., Any]
) -> Batches:
    standard, (real, unseen), boxes = shared
    flagged = real.weights * real.flagged
    weights = np.column_stack([flagged, flagged, real.weights])
    refiner = Refiner(standard.vocabulary, real.cells, weights)
    confirmer = Confirmer(standard, refiner, unseen)
    for batch in batches:
        results = [pickle.dumps(how(boxes[n], confirmer)) for n in batch.column(0).to_pylist()]
        columns = [batch.column(0), pa.array(results, pa.binary())]
        yield pa.RecordBatch.from_arrays(columns, schema=_RESULTS)
