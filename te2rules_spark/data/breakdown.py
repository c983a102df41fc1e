"""Count a list by segment and by outcome, in one pass over the blocks."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from te2rules_spark.data.blocks import from_ipc, unpack_blocks
from te2rules_spark.data.labels import outcomes_of
from te2rules_spark.data.passes import as_counts
from te2rules_spark.data.population import COUNTED, Population
from te2rules_spark.engines.engine import Batches
from te2rules_spark.kernels.counting import all_matches
from te2rules_spark.rules.book import RuleBook
from te2rules_spark.rules.segments import Breakdown, Outcomes, Rate, Segment
from te2rules_spark.space.arrays import Ints
from te2rules_spark.space.boxes import BoxSet
from te2rules_spark.space.grid import Grid

# Counts have the shape (segments, 2 + rules, flagged or not, these states of a label).
_NO, _YES, _UNKNOWN = _STATES = range(3)
# All rows, and those that any rule matches, come before the rules.
_ALL, _MATCHED, _FIRST_RULE = range(3)


class Segmenter:
    """Made right after the read, so that labels are refused before any search."""

    def __init__(self, population: Population) -> None:
        self._population = population
        self._by, self._label_col = population.readings[0].segmenting
        segments, labels = population.keys
        self._segments = sorted(segments, key=_natural_order)
        self._states, self._outcome = dict.fromkeys(labels, _UNKNOWN), None
        if self._label_col is not None:
            values = {key: json.loads(key)[0] for key in labels}
            known, self._outcome = outcomes_of(
                values.values(), population.decision, self._label_col
            )
            self._states |= {key: int(known[v]) for key, v in values.items() if v in known}

    def added_to(self, book: RuleBook) -> RuleBook:
        if not self._by and self._label_col is None:
            return book
        counts, ids = self._counts(book), [counted.rule.id for counted in book.rules]
        whole, has_labels = counts.sum(axis=0), self._label_col is not None
        segments = (
            _segment(key, own, ids, has_labels)
            for key, own in zip(self._segments, counts, strict=True)
            if self._by and own.any()  # All of a segment's rows may have been held out.
        )
        by_rule = dict(zip(ids, map(_outcome_rate, whole[_FIRST_RULE:]), strict=True))
        breakdown = Breakdown(
            by=self._by,
            segments=tuple(segments),
            label_col=self._label_col,
            outcome=self._outcome,
            outcomes=_outcomes(whole) if has_labels else None,
            rule_outcomes=by_rule if has_labels else {},
        )
        return replace(book, breakdown=breakdown.for_sharing(), whole_breakdown=breakdown)

    def _counts(self, book: RuleBook) -> Ints:
        population, grid = self._population, self._population.grid
        boxes = BoxSet.of([grid.box(counted.rule) for counted in book.rules])
        places = {key: place for place, key in enumerate(self._segments)}
        counts = _no_counts(len(places), boxes)
        if places:
            population.sum_into(counts, COUNTED, _count_task, grid, boxes, places, self._states)
        return counts


def _no_counts(segments: int, boxes: BoxSet) -> Ints:
    return np.zeros((segments, _FIRST_RULE + boxes.size, 2, len(_STATES)), np.int64)


def _count_task(
    batches: Batches,
    grid: Grid,
    boxes: BoxSet,
    places: Mapping[str, int],
    states: Mapping[str, int],
) -> Batches:
    counts = _no_counts(len(places), boxes)
    flat, per_segment, per_rule = counts.ravel(), counts[0].size, counts[0, 0].size
    for block in unpack_blocks(batches, grid):
        segments, labels = from_ipc(block.payload).columns
        slots = _numbers(segments, places) * per_segment + _numbers(labels, states)
        slots += block.role * len(_STATES)
        rules, rows = all_matches(block.columns, block.rows, boxes)
        is_matched = np.zeros(block.rows, np.bool_)
        is_matched[rows] = True
        np.add.at(flat, slots, 1)
        np.add.at(flat, slots[is_matched] + _MATCHED * per_rule, 1)
        np.add.at(flat, slots[rows] + (_FIRST_RULE + rules) * per_rule, 1)
    yield as_counts(flat)


def _numbers(keys: pa.ChunkedArray, numbers: Mapping[str, int]) -> Ints:
    """A key that was not met means that the table has changed, which the receipts will show."""
    (array,) = keys.chunks
    own = np.array([numbers.get(key, 0) for key in array.dictionary.to_pylist()], np.int64)
    return own[array.indices.to_numpy()]


def _segment(key: str, counts: Ints, ids: Sequence[str], has_labels: bool) -> Segment:
    everyone, matched, *by_rule = counts.sum(axis=2).tolist()
    return Segment(
        values=tuple(json.loads(key)),
        rows=sum(everyone),
        flagged=everyone[1],
        covered=matched[1],
        wrongly_matched=matched[0],
        support={rule: sum(n) for rule, n in zip(ids, by_rule, strict=True) if sum(n)},
        positives={rule: n[1] for rule, n in zip(ids, by_rule, strict=True) if n[1]},
        outcomes=_outcomes(counts) if has_labels else None,
    )


def _outcomes(counts: Ints) -> Outcomes:
    return Outcomes(*map(_outcome_rate, (counts[_ALL], counts[_ALL, 1:], counts[_MATCHED])))


def _outcome_rate(counts: Ints) -> Rate:
    by_state = counts.sum(axis=0).tolist()
    return Rate(by_state[_YES], by_state[_YES] + by_state[_NO])


def _natural_order(key: str) -> tuple[list[Any], str]:
    """Numbers within text count as numbers, so that "5-9" comes before "10-14". Null is last."""

    def place(value: Any) -> tuple[Any, ...]:
        if isinstance(value, str):
            parts = re.split(r"((?<![\w.])-\d+(?:\.\d+)?|\d+(?:\.\d+)?)", value)
            return 1, [float(part) if n % 2 else part.lower() for n, part in enumerate(parts)]
        return (2,) if value is None else (0, value)

    return list(map(place, json.loads(key))), key
