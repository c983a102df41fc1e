"""Decide which rules explain tonight's accounts: the list's, the previous tail's, and new ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from te2rules_spark.data.blocks import Role
from te2rules_spark.data.bookkeeping import (
    columns_of,
    count_rules,
    counted_rules,
    fidelity_of,
    rule_of,
)
from te2rules_spark.data.population import Population
from te2rules_spark.errors import InputError
from te2rules_spark.rules.book import CountedRule, ExplainSummary, Fidelity, ModelId, RuleBook
from te2rules_spark.rules.rule import Rule
from te2rules_spark.search.search import Search
from te2rules_spark.search.tail import mine_tail

MOST_ODDS_RATIO = 5
"""A table whose odds of a flag are more than so many times the mined ones is no population."""
_PASS_REFERENCE = (
    "Pass the whole population as reference (--reference). If this table is that population, "
    "pass it again."
)


def choose_rules(
    search: Search,
    book: RuleBook,
    previous: RuleBook | None,
    model: ModelId,
    *,
    can_use_stored: bool,
    has_reference: bool,
) -> ExplainSummary:
    """`can_use_stored` is false unless the model flags just as it did at mining."""
    population, progress = search.population, search.progress
    columns = columns_of(population, book)
    counted_here = _is_population(population, book.mined_fidelity, has_reference)
    if not counted_here and (has_reference or not can_use_stored):
        raise InputError(_too_many_flagged(population, book.mined_fidelity) + _PASS_REFERENCE)
    as_mined = tuple(replace(counted, counts=counted.mined) for counted in book.rules)
    listed = replace(
        book, rules=as_mined, columns=columns, fidelity=book.mined_fidelity, evaluated_with=None
    )
    earlier: Sequence[CountedRule] = ()
    if counted_here:
        with progress.phase("count"):
            rules, earlier = _recounted(search, book.rules, previous.rules if previous else ())
        fidelity = fidelity_of(population, rules)
        listed = replace(listed, rules=rules, fidelity=fidelity, evaluated_with=model)
    usable = dict.fromkeys(counted.rule for counted in _qualified(search, listed.by_priority()))
    reusable = [counted for counted in earlier if counted.rule not in usable]

    # Earlier tail rules go first and keep their order, so that an account keeps its rule.
    in_order = [*usable, *(counted.rule for counted in reusable)]
    if counted_here:
        with progress.phase("tail", population.census.rows(Role.ACCOUNT), "accounts"):
            in_order += _new_tail(search, in_order)
    with progress.phase("count"):
        claimed = population.tally([population.grid.box(rule) for rule in in_order], [Role.ACCOUNT])
        accounts = dict(zip(in_order, claimed.added[1].tolist(), strict=True))
        used = [rule for rule in in_order[len(usable) :] if accounts[rule]]
        tail = count_rules(population, used, {counted.rule: counted.mined for counted in reusable})

    tail_fidelity = fidelity_of(population, tail)
    tail_settings = {
        **book.settings,
        **search.settings.model_dump(include={"threshold", "target", "min_precision"}),
    }
    summary = ExplainSummary(
        listed=listed,
        tail=RuleBook(tail, columns, tail_settings, model, tail_fidelity, tail_fidelity),
        counted_here=counted_here,
        rows=int(population.census.given_rows[0]),
        flagged=population.census.rows(Role.ACCOUNT),
        accounts={rule.id: count for rule, count in accounts.items() if count},
        set_aside=tuple(c.rule.id for c in listed.rules if c.rule not in usable),
        reused=sum(accounts[counted.rule] > 0 for counted in reusable),
        seconds=progress.seconds,
    )
    notes = _notes(summary, population, book.mined_fidelity)
    return replace(summary, limits=_causes(search, summary), notes=notes)


def _is_population(population: Population, mined: Fidelity, has_reference: bool) -> bool:
    if population.flagged and not population.others:
        return False
    # At the threshold of mining, so that choosing another one neither trips nor fools the test.
    flagged = int(population.census.flagged_as_mined[0])
    others = population.flagged + population.others - flagged
    if has_reference or not flagged:
        return True
    if not mined.flagged:
        return flagged < others
    return flagged * (mined.rows - mined.flagged) <= MOST_ODDS_RATIO * mined.flagged * others


def _too_many_flagged(population: Population, mined: Fidelity) -> str:
    return (
        f"{population.flagged:,} of the {population.flagged + population.others:,} rows are "
        f"flagged, against {mined.flagged:,} of {mined.rows:,} at mining, so precision counted "
        "on them would be too high. "
    )


def _recounted(
    search: Search, listed: Sequence[CountedRule], earlier: Sequence[CountedRule]
) -> tuple[tuple[CountedRule, ...], list[CountedRule]]:
    """In one pass: the list with tonight's counts, and the `earlier` rules that still qualify."""
    population, mined = search.population, {counted.rule: counted.mined for counted in listed}
    boxes = [population.grid.box(counted.rule) for counted in (*listed, *earlier)]
    tally = population.tally(boxes, near=len(listed))
    qualifies = search.qualifies(tally.positives, tally.support)[len(listed) :]
    rules = counted_rules([counted.rule for counted in listed], tally, mined)
    return rules, list(compress(earlier, qualifies))


def _qualified(search: Search, rules: Sequence[CountedRule]) -> list[CountedRule]:
    counts = np.array([(c.counts.positives, c.counts.support) for c in rules]).reshape(-1, 2)
    return [rules[n] for n in np.flatnonzero(search.qualifies(*counts.T)).tolist()]


def _new_tail(search: Search, known: list[Rule]) -> list[Rule]:
    """Rules for the accounts that `known` miss, highest recall first."""
    population = search.population
    boxes = mine_tail(search, Role.ACCOUNT, [population.grid.box(rule) for rule in known])
    taken = set(known)
    rules = dict.fromkeys(rule_of(population, box) for box in boxes)
    return [rule for rule in rules if rule not in taken]


def _causes(search: Search, summary: ExplainSummary) -> tuple[str, ...]:
    """Why any accounts are unexplained."""
    if not summary.unexplained:
        return tuple(search.limits)
    if not summary.counted_here:
        return (
            "No tail was mined, as there are too few unflagged rows to count on. Pass reference.",
        )
    return (*search.limits, *search.limits_on_rules())


def _notes(summary: ExplainSummary, population: Population, mined: Fidelity) -> tuple[str, ...]:
    if not summary.flagged:
        cause = (
            f"The model flags none of the {summary.rows:,} rows"
            if summary.rows
            else "The table has no rows"
        )
        return (f"{cause}, so there is nothing to explain.",)
    if summary.counted_here:
        return ()
    stored = "The figures shown are those of the mining run. "
    return (_too_many_flagged(population, mined) + stored + _PASS_REFERENCE,)
