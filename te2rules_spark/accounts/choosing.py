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
from te2rules_spark.data.extent import way_out, why_a_part
from te2rules_spark.errors import InputError
from te2rules_spark.rules.book import CountedRule, ExplainSummary, ModelId, RuleBook
from te2rules_spark.rules.rule import Rule
from te2rules_spark.search.search import Search
from te2rules_spark.search.tail import mine_tail

_PASS_REFERENCE = "Pass the whole population as reference (--reference)."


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
    stated = has_reference or search.settings.population
    part = why_a_part(population, book.mined_fidelity, stated)
    advice, counted_here = way_out(population, stated, _PASS_REFERENCE), part is None
    if part and (has_reference or not can_use_stored):
        raise InputError(f"{part} {advice}")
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
    summary = ExplainSummary(
        listed=listed,
        tail=RuleBook(tail, columns, book.used_settings, model, tail_fidelity, tail_fidelity),
        counted_here=counted_here,
        rows=int(population.census.given_rows[0]),
        flagged=population.census.rows(Role.ACCOUNT),
        accounts={rule.id: count for rule, count in accounts.items() if count},
        set_aside=tuple(c.rule.id for c in listed.rules if c.rule not in usable),
        reused=sum(accounts[counted.rule] > 0 for counted in reusable),
        seconds=progress.seconds,
    )
    stored = f"{part} The figures shown are those of the mining run. {advice}" if part else None
    summary = replace(summary, limits=_causes(search, summary), notes=_notes(summary, stored))
    return replace(summary, failure=_failure(search, summary))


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
        return ("No tail was mined, as there is no population to count on. Pass reference.",)
    return (*search.limits, *search.limits_on_rules())


def _failure(search: Search, summary: ExplainSummary) -> str | None:
    """Only a limit or `population=False` excuses an account without a rule."""
    settings = search.settings
    if summary.counted_here:
        is_excused = settings.min_support > 1 or settings.num_stages
        is_excused = is_excused or search.progress.now() >= search.deadline
    elif settings.population:
        return f"population is true, but all {summary.flagged:,} rows are flagged. Check the table."
    else:
        is_excused = settings.population is False
    if is_excused or not summary.unexplained:
        return None
    left = f"{summary.unexplained:,} of {summary.flagged:,} flagged accounts are unexplained."
    return " ".join([left, *(summary.limits if summary.counted_here else summary.notes)])


def _notes(summary: ExplainSummary, on_stored_figures: str | None) -> tuple[str, ...]:
    if not summary.flagged:
        cause = (
            f"The model flags none of the {summary.rows:,} rows"
            if summary.rows
            else "The table has no rows"
        )
        return (f"{cause}, so there is nothing to explain.",)
    return (on_stored_figures,) if on_stored_figures else ()
