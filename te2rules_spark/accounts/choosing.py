"""Decide which rules explain tonight's accounts: the list's, the previous tail's, and new ones."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from te2rules_spark.data.blocks import Role
from te2rules_spark.data.bookkeeping import (
    MOST_TELLING,
    columns_of,
    counted_rules,
    fidelity_of,
    marked,
    rule_of,
    verdicts_in,
)
from te2rules_spark.data.extent import way_out, why_a_part
from te2rules_spark.errors import InputError
from te2rules_spark.rules.book import CountedRule, ExplainSummary, ModelId, RuleBook
from te2rules_spark.rules.rule import Rule
from te2rules_spark.search.search import Search
from te2rules_spark.search.tail import mine_tail
from te2rules_spark.search.vetting import verdicts_on

_PASS_REFERENCE = "Pass the whole population as reference (--reference)."


def choose_rules(
    search: Search,
    book: RuleBook,
    previous: RuleBook | None,
    model: ModelId,
    *,
    overrides: Mapping[str, Any],
    can_use_stored: bool,
    has_reference: bool,
) -> ExplainSummary:
    """`can_use_stored` is false unless the model flags just as it did at mining."""
    population, progress = search.population, search.progress
    columns = columns_of(population, book)
    settings = {**book.settings, **overrides}
    known = verdicts_in(previous, model, settings) if previous else {}
    known |= verdicts_in(book, model, settings)
    book = replace(book, overrides=overrides)
    stated = has_reference or search.settings.population
    part = why_a_part(population, book.mined_fidelity, stated)
    advice, counted_here = way_out(population, stated, _PASS_REFERENCE), part is None
    if part and (has_reference or not can_use_stored):
        if book.is_edited and not (has_reference or book.mined_fidelity.is_counted):
            advice += " An edited list explains a queue once evaluate has counted it on the whole."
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
    reusable = {counted.rule: counted for counted in earlier if counted.rule not in usable}

    # Earlier tail rules go before new ones and keep their order, so that an account keeps its rule.
    verdicts = {rule: known.get(rule, False) for rule in (*usable, *reusable)}
    if counted_here:
        with progress.phase("confirm"):
            verdicts |= verdicts_on(search, [rule for rule in verdicts if rule not in known])
        with progress.phase("tail", population.census.rows(Role.ACCOUNT), "accounts"):
            # The accounts of an earlier tail's borderline rules are left as they are.
            _add_tail(search, verdicts, settled=reusable)
    listed = replace(listed, rules=marked(listed.rules, known | verdicts))
    in_order = sorted(verdicts, key=lambda rule: not verdicts[rule])
    with progress.phase("count"):
        claimed = population.tally([population.grid.box(rule) for rule in in_order], [Role.ACCOUNT])
        accounts = dict(zip(in_order, claimed.added[1].tolist(), strict=True))
        used = [rule for rule in in_order if accounts[rule] and rule not in usable]
        # An account's drivers order its reasons. Only without them must near misses do that.
        near = 0 if search.settings.drivers else min(len(used), MOST_TELLING)
        tally = population.tally([population.grid.box(rule) for rule in used], near=near)
        tail = marked(counted_rules(used, tally, reusable.values()), verdicts)

    tail_fidelity = fidelity_of(population, tail)
    summary = ExplainSummary(
        listed=listed,
        tail=RuleBook(tail, columns, book.used_settings, model, tail_fidelity, tail_fidelity),
        counted_here=counted_here,
        rows=int(population.census.given_rows[0]),
        flagged=population.census.rows(Role.ACCOUNT),
        accounts={rule.id: count for rule, count in accounts.items() if count},
        set_aside=tuple(c.rule.id for c in listed.rules if c.rule not in usable),
        reused=sum(accounts[rule] > 0 for rule in reusable),
        seconds=progress.seconds,
    )
    stored = f"{part} The figures shown are those of the mining run. {advice}" if part else None
    summary = replace(summary, limits=_causes(search, summary), notes=_notes(summary, stored))
    return replace(summary, failure=_failure(search, summary))


def _recounted(
    search: Search, listed: Sequence[CountedRule], earlier: Sequence[CountedRule]
) -> tuple[tuple[CountedRule, ...], list[CountedRule]]:
    """In one pass: the list with tonight's counts, and the `earlier` rules that still qualify."""
    population = search.population
    boxes = [population.grid.box(counted.rule) for counted in (*listed, *earlier)]
    tally = population.tally(boxes, near=min(len(listed), MOST_TELLING))
    qualifies = search.qualifies(tally.positives, tally.support)[len(listed) :]
    rules = counted_rules([counted.rule for counted in listed], tally, listed)
    return rules, [c for c in compress(earlier, qualifies) if search.permits(c.rule)]


def _qualified(search: Search, rules: Sequence[CountedRule]) -> list[CountedRule]:
    counts = np.array([(c.counts.positives, c.counts.support) for c in rules]).reshape(-1, 2)
    return [c for c in compress(rules, search.qualifies(*counts.T)) if search.permits(c.rule)]


def _add_tail(search: Search, verdicts: dict[Rule, bool], settled: Container[Rule]) -> None:
    """Add rules for the accounts that no confirmed or `settled` rule explains."""
    population = search.population
    closed = [population.grid.box(rule) for rule in verdicts if verdicts[rule] or rule in settled]
    for box, is_confirmed in mine_tail(search, Role.ACCOUNT, closed).items():
        rule = rule_of(population, box)
        verdicts[rule] = is_confirmed or verdicts.get(rule, False)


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
        is_excused = search.restricts_rules or search.progress.now() >= search.deadline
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
