"""What holds of every book that a run made, and so shows that a saved one was edited by hand."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from te2rules_spark.errors import InputError
from te2rules_spark.rules.book import RuleBook
from te2rules_spark.rules.counts import UNCOUNTED, CountedRule, Counts, Fidelity
from te2rules_spark.settings import Settings, validated

# Every version has saved these, and runs and reports rely on them.
_ALWAYS_SAVED = {
    *("min_precision", "max_rules", "method", "min_support"),
    *("threshold", "target", "categories", "feature_cols", "missing"),
}


def flaws(book: RuleBook) -> Iterator[str]:
    ids = Counter(counted.rule.id for counted in book.rules)
    yield from (f"rule {rule_id} is there twice" for rule_id, times in ids.items() if times > 1)
    for counted in book.rules:
        yield from (f"rule {counted.rule.id} {flaw}" for flaw in _of_rule(counted, book))
    if book.is_counted:
        yield from _of_sums(book)
    elif not book.is_edited:
        yield "its totals are gone"
    every = filter(None, (book.fidelity, book.mined_fidelity, book.holdout))
    if not all(_is_possible_total(totals) for totals in every if totals.is_counted):
        yield "its totals contradict each other"
    yield from _of_settings(book)


def _of_sums(book: RuleBook) -> Iterator[str]:
    counts, totals = [counted.counts for counted in book.rules], book.fidelity
    added, others = sum(c.added for c in counts), sum(c.added_others for c in counts)
    if (added, others) != (totals.covered, totals.wrongly_matched):
        yield (
            f"its rules add up to {added:,} flagged and {others:,} other rows, and its totals say "
            f"{totals.covered:,} and {totals.wrongly_matched:,}, as if a rule were removed or added"
        )
    adds_all = [c.added + c.added_others == c.support for c in counts]
    if any(adds_all) and not adds_all[0]:
        yield "its rules are not in the order in which they were counted"


def _of_rule(counted: CountedRule, book: RuleBook) -> Iterator[str]:
    conditions = counted.rule.conditions
    if not (_is_possible(counted.counts) and _is_possible(counted.mined)):
        yield "has counts that contradict each other"
    orders = counted.telling, counted.first_telling or counted.telling
    if any(sorted(order) != list(range(len(conditions))) for order in orders):
        yield "does not rank each of its conditions once"
    for name in (c.feature for c in conditions if c.feature not in book.columns):
        yield f"tests {name!r}, which is not among the columns"


def _is_possible(counts: Counts) -> bool:
    others = counts.support - counts.positives
    if counts.added is UNCOUNTED:
        return not counts.is_counted or 0 <= counts.positives <= counts.support
    return 0 <= counts.added <= counts.positives and 0 <= counts.added_others <= others


def _is_possible_total(totals: Fidelity) -> bool:
    others = totals.rows - totals.flagged
    return 0 <= totals.covered <= totals.flagged and 0 <= totals.wrongly_matched <= others


def _of_settings(book: RuleBook) -> Iterator[str]:
    yield from (f"the setting {name} is gone" for name in sorted(_ALWAYS_SAVED - {*book.settings}))
    for saved in (book.settings, book.overrides):
        known = {name: value for name, value in saved.items() if name in Settings.model_fields}
        try:
            read = validated(Settings, known).model_dump(include=set(known))
        except InputError as error:
            yield str(error).splitlines()[0].removesuffix(".")
        else:
            yield from (
                f"{n} is {known[n]!r}, of a wrong type" for n in read if read[n] != known[n]
            )
