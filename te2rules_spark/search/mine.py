"""A whole mining run on a population: pick the method, count its rules, and write the record."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from te2rules_spark.data.bookkeeping import columns_of, count_rules, fidelity_of, rule_of
from te2rules_spark.data.population import HELD_OUT
from te2rules_spark.errors import InputError
from te2rules_spark.readers.ensemble import Ensemble
from te2rules_spark.rules.book import RuleBook, Stage
from te2rules_spark.rules.rule import Rule
from te2rules_spark.search.guided import mine_guided
from te2rules_spark.search.paper import mine_paper
from te2rules_spark.search.search import Search
from te2rules_spark.space.boxes import Box


def mine_book(
    search: Search, ensemble: Ensemble, previous: RuleBook | None, has_holdout: bool
) -> RuleBook:
    population, progress = search.population, search.progress
    if population.flagged and not population.others:
        raise InputError(
            f"The model flags all {population.flagged:,} rows, and precision needs unflagged rows "
            "too. Pass the whole population, or check threshold and target."
        )
    rules, stages = _search(search, previous) if population.flagged else ([], [])
    with progress.phase("count"):
        counted = count_rules(population, rules)
        held = count_rules(population, rules, roles=HELD_OUT) if has_holdout else None
    fidelity = fidelity_of(population, counted)
    if fidelity.covered < fidelity.flagged and (search.settings.max_rules is None or not rules):
        for sentence in () if search.limits else search.limits_on_rules():
            search.limit(sentence)
    book = RuleBook(
        rules=counted,
        columns=columns_of(population, previous),
        settings=search.settings.model_dump(),
        model=ensemble.id,
        fidelity=fidelity,
        mined_fidelity=fidelity,
        holdout=None if held is None else fidelity_of(population, held, HELD_OUT),
        stages=tuple(stages),
        limits=tuple(search.limits),
        seconds=progress.seconds,
    )
    return replace(book, notes=(*_why_empty(book), *ensemble.notes))


def _search(search: Search, previous: RuleBook | None) -> tuple[list[Rule], list[Stage]]:
    population = search.population
    pinned = _still_qualified(search, previous) if previous else {}
    if search.settings.method == "paper":
        with search.progress.phase("stages", population.flagged, "flagged rows"):
            boxes, stages = mine_paper(search, list(pinned))
    else:
        boxes, stages = mine_guided(search, list(pinned))
    rules = (pinned.get(box) or rule_of(population, box) for box in boxes)
    return list(dict.fromkeys(rules)), stages


def _still_qualified(search: Search, previous: RuleBook) -> dict[Box, Rule]:
    rules = [counted.rule for counted in previous.rules]
    boxes = [tuple(sorted(search.population.grid.box(rule))) for rule in rules]
    with search.progress.phase("count"):
        tally = search.population.tally(boxes)
    return {
        boxes[n]: rules[n] for n in np.flatnonzero(search.qualifies(tally.positives, tally.support))
    }


def _why_empty(book: RuleBook) -> list[str]:
    if not book.fidelity.rows:
        return ["The table has no rows, so there are no rules."]
    if not book.fidelity.flagged:
        return [
            f"The model flags none of the {book.fidelity.rows:,} rows, so there are no rules. "
            "Check threshold and target."
        ]
    return []
