"""Turn exact counts into the records that users see."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from te2rules_spark.data.blocks import Role
from te2rules_spark.data.population import COUNTED, Population, Tally
from te2rules_spark.rules.book import CountedRule, Counts, Fidelity, RuleBook
from te2rules_spark.rules.column import Columns
from te2rules_spark.rules.rule import Missing, Range, Rule
from te2rules_spark.space.boxes import Box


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
    mined: Mapping[Rule, Counts] | None = None,
    roles: Sequence[Role] = COUNTED,
) -> tuple[CountedRule, ...]:
    """Count a list exactly. Rules that `mined` lacks count as mined here."""
    tally = population.tally([population.grid.box(rule) for rule in rules], roles, len(rules))
    return counted_rules(rules, tally, mined)


def counted_rules(
    rules: Sequence[Rule], tally: Tally, mined: Mapping[Rule, Counts] | None
) -> tuple[CountedRule, ...]:
    """`rules` are the first of the tally: those whose near misses it has."""
    counted = []
    for rule, inside, added, near in zip(
        rules, tally.inside.T, tally.added.T, tally.near, strict=False
    ):
        counts = Counts(int(inside.sum()), int(inside[1]), int(added[1]), int(added[0]))
        others, positives = inside[:, None] + near
        telling = np.argsort(positives / np.maximum(positives + others, 1), kind="stable")
        counted.append(
            CountedRule(rule, counts, (mined or {}).get(rule, counts), tuple(telling.tolist()))
        )
    return tuple(counted)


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
