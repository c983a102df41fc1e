"""A whole mining run on a population: pick the method, count its rules, and write the record."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from te2rules_spark.data.bookkeeping import columns_of, count_rules, fidelity_of, marked, rule_of
from te2rules_spark.data.population import HELD_OUT
from te2rules_spark.data.rarity import with_rare_values
from te2rules_spark.errors import InputError
from te2rules_spark.readers.ensemble import Ensemble
from te2rules_spark.rules.book import RuleBook, Stage
from te2rules_spark.rules.rule import FEWEST_ROWS_TO_NAME, Rule
from te2rules_spark.search import tuning
from te2rules_spark.search.cover import Candidates, cover
from te2rules_spark.search.lists import mine_guided, mine_paper
from te2rules_spark.search.precedence import precedence_of
from te2rules_spark.search.search import Search
from te2rules_spark.search.vetting import verdicts_on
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
    rules, stages = _search(search, previous) if population.flagged else ({}, [])
    with progress.phase("count"):
        counted = marked(count_rules(population, list(rules)), rules)
        if search.settings.method == "guided" and 1 < len(counted) <= tuning.BROAD_RULES:
            places = precedence_of(search, [population.grid.box(rule) for rule in rules]).tolist()
            counted = tuple(replace(c, precedence=n) for c, n in zip(counted, places, strict=True))
        held = count_rules(population, list(rules), roles=HELD_OUT) if has_holdout else None
    if held is not None:
        counted = tuple(replace(c, held=h.counts) for c, h in zip(counted, held, strict=True))
    fidelity = fidelity_of(population, counted)
    if fidelity.covered < fidelity.flagged and (search.settings.max_rules is None or not rules):
        for sentence in () if search.limits else search.limits_on_rules():
            search.limit(sentence)
        if (search.list_vocabulary.lumps.leaders != search.tail_vocabulary.lumps.leaders).any():
            search.limit(
                f"A list names no value that under {FEWEST_ROWS_TO_NAME} rows hold, so rows that "
                "are flagged for such a value have no rule. explain gives them one."
            )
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


def _search(search: Search, previous: RuleBook | None) -> tuple[dict[Rule, bool], list[Stage]]:
    """The rules, each with whether it is confirmed."""
    population = search.population
    pinned = _still_qualified(search, previous) if previous else {}
    method = mine_paper if search.settings.method == "paper" else mine_guided
    boxes, verdicts, stages = method(search, list(pinned))
    written = {c.rule for c in previous.rules if c.is_written} if previous else set()
    boxes = _with_written(search, boxes, [box for box in pinned if pinned[box] in written])
    rules = {pinned.get(box) or rule_of(population, box): verdicts.get(box) for box in boxes}
    with search.progress.phase("confirm"):
        tried = verdicts_on(search, [rule for rule, verdict in rules.items() if verdict is None])
    return {rule: tried.get(rule, bool(verdict)) for rule, verdict in rules.items()}, stages


def _with_written(search: Search, boxes: list[Box], written: list[Box]) -> list[Box]:
    """A rule that a person wrote stays while it qualifies, whatever the search made of it."""
    if set(written) <= set(boxes):
        return boxes
    population, most = search.population, search.settings.max_rules
    kept = cover(population, Candidates.of(written), most)
    return kept + cover(population, Candidates.of(boxes), most and most - len(kept), kept)


def _still_qualified(search: Search, previous: RuleBook) -> dict[Box, Rule]:
    """Those of its rules that qualify on this table, and name no value that is rare in it."""
    previous = with_rare_values(previous, search.population)
    rules = [c.rule for c in previous.rules if not previous.names_rare_values(c.rule)]
    rules = list(filter(search.permits, rules))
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
