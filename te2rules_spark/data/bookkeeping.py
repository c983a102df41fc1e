"""Turn exact counts into the records that users see."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from te2rules_spark.data.blocks import Role
from te2rules_spark.data.population import COUNTED, Population, Tally
from te2rules_spark.rules.book import CountedRule, Counts, Fidelity, ModelId, RuleBook
from te2rules_spark.rules.column import Columns
from te2rules_spark.rules.rule import Missing, Range, Rule
from te2rules_spark.space.boxes import Box

MOST_TELLING = 200
"""Near misses are costly, so only a list's first rules get their conditions ordered by them."""


def rule_of(population: Population, box: Box) -> Rule:
    """The rule, with "or missing" only on columns that have missing values."""
    grid, conditions = population.grid, []
    rule = grid.rule(box)
    for condition, (axis, _) in zip(rule.conditions, grid.box(rule), strict=True):
        if population.census.missing[axis] or isinstance(condition, Missing):
            conditions.append(condition)
        elif condition != Range(condition.feature):  # "Is not missing" would say nothing.
            conditions.append(
                replace(condition, or_missing=False) if condition.or_missing else condition
            )
    return Rule(tuple(conditions))


def count_rules(
    population: Population,
    rules: Sequence[Rule],
    earlier: Iterable[CountedRule] = (),
    roles: Sequence[Role] = COUNTED,
) -> tuple[CountedRule, ...]:
    """Count a list exactly. Rules that are not among the `earlier` ones count as mined here."""
    boxes = [population.grid.box(rule) for rule in rules]
    tally = population.tally(boxes, roles, min(len(rules), MOST_TELLING))
    return counted_rules(rules, tally, earlier)


def counted_rules(
    rules: Sequence[Rule], tally: Tally, earlier: Iterable[CountedRule]
) -> tuple[CountedRule, ...]:
    """`rules` are the first of the tally. Without near misses, conditions keep their order."""
    counted, known = [], {each.rule: each for each in earlier}
    for number, rule in enumerate(rules):
        inside, added = tally.inside[:, number], tally.added[:, number]
        counts = Counts(int(inside.sum()), int(inside[1]), int(added[1]), int(added[0]))
        telling = list(range(len(rule.conditions)))
        if number < len(tally.near):
            others, positives = inside[:, None] + tally.near[number]
            without = positives / np.maximum(positives + others, 1)
            telling = np.argsort(without, kind="stable").tolist()
        before = known.get(rule) or CountedRule(rule, counts, counts, tuple(telling))
        now = replace(before, counts=counts, telling=tuple(telling), confirmed=False)
        if before.mined.is_counted and now.telling != before.telling:
            now = replace(now, first_telling=before.first_telling or before.telling)
        counted.append(now)
    return tuple(counted)


def marked(rules: Iterable[CountedRule], verdicts: Mapping[Rule, bool]) -> tuple[CountedRule, ...]:
    """The rules, marked as confirmed or not."""
    return tuple(replace(c, confirmed=verdicts.get(c.rule, False)) for c in rules)


def verdicts_in(book: RuleBook, model: ModelId, settings: Mapping[str, Any]) -> dict[Rule, bool]:
    """Whether each rule is confirmed. It is empty unless that was tried on the same terms."""
    then = book.used_settings
    is_same = (book.evaluated_with or book.model).fingerprint == model.fingerprint and all(
        then.get(name) == settings.get(name) for name in ("threshold", "top", "target", "missing")
    )
    # A written rule that is not confirmed may never have been tried.
    verdicts = {c.rule: c.confirmed for c in book.rules if c.confirmed or not c.is_written}
    # Version 0.1 tried no rule, so its books have none that is confirmed.
    was_tried = any(verdicts.values()) and then["min_precision"] >= settings["min_precision"]
    return verdicts if is_same and was_tried else {}


def fidelity_of(
    population: Population, rules: Iterable[CountedRule], roles: Sequence[Role] = COUNTED
) -> Fidelity:
    others, flagged = map(population.census.rows, roles)
    counts = [counted.counts for counted in rules]
    return Fidelity(
        rows=others + flagged,
        flagged=flagged,
        covered=sum(count.added for count in counts),
        wrongly_matched=sum(count.added_others for count in counts),
    )


def columns_of(population: Population, earlier: RuleBook | None = None) -> Columns:
    """The columns that were read. One that was not yes or no at mining never becomes so."""
    columns = {}
    for axis, not_yes_no in zip(population.grid.axes, population.census.not_yes_no, strict=True):
        before = earlier.columns.get(axis.column.name) if earlier else None
        yes_no = not not_yes_no and (before is None or before.yes_no)
        columns[axis.column.name] = replace(axis.column, yes_no=yes_no)
    return columns
