"""What a refresh made of the previous list's rules, and why."""

from __future__ import annotations

from dataclasses import replace

from te2rules_spark.data.population import Population
from te2rules_spark.data.rarity import with_rare_values
from te2rules_spark.report.wording import count, evidence, percent
from te2rules_spark.rules.book import Refresh, RuleBook
from te2rules_spark.rules.comparing import compared, forbidden_by
from te2rules_spark.rules.counts import Counts
from te2rules_spark.rules.likeness import meaning_of
from te2rules_spark.rules.rule import FEWEST_ROWS_TO_NAME, Rule
from te2rules_spark.search.cover import Candidates


def as_refresh_of(
    previous: RuleBook, countable: RuleBook, book: RuleBook, population: Population
) -> RuleBook:
    """`book`, with what changed. `countable` has the previous rules whose columns are there."""
    tonight = with_rare_values(countable, population)
    causes = _causes(tonight, book, population)
    book, counted = _with_earlier_rules(book, countable), {each.rule for each in countable.rules}
    for rule in (each.rule for each in previous.rules if each.rule not in counted):
        causes[rule.id] = _lacking(rule, previous, book)
    rare = {
        name: previous.rare.get(name, frozenset()) | tonight.rare.get(name, frozenset())
        for name in {*previous.rare, *tonight.rare}
    }
    comparison = compared(replace(previous, rare=rare), with_rare_values(book, population), causes)
    return replace(book, refresh=Refresh.between(previous, book), comparison=comparison)


def _with_earlier_rules(book: RuleBook, previous: RuleBook) -> RuleBook:
    """A rule that says what an earlier one said is that rule, with its id and its author."""
    earlier = {meaning_of(counted.rule, book.columns): counted for counted in previous.rules}
    pairs = ((c, earlier.get(meaning_of(c.rule, book.columns), c)) for c in book.rules)
    rules = (replace(now, rule=then.rule, is_written=then.is_written) for now, then in pairs)
    return replace(book, rules=tuple(rules))


def _lacking(rule: Rule, previous: RuleBook, book: RuleBook) -> str:
    """A column that is gone is among those that were not read, or has turned to or from text."""
    suspects = [
        book.names.label(name)
        for name in dict.fromkeys(condition.feature for condition in rule.conditions)
        if name not in book.columns
        or (book.columns[name].kind == "string") != (previous.columns[name].kind == "string")
    ]
    return f"The table no longer has {' or '.join(suspects)} as it was."


def _causes(previous: RuleBook, book: RuleBook, population: Population) -> dict[str, str]:
    """In one pass, the retired rules' counts, and what each would add to the new list."""
    kept, grid = {counted.rule for counted in book.rules}, population.grid
    retired = [counted.rule for counted in previous.rules if counted.rule not in kept]
    boxes = Candidates.of([grid.box(rule) for rule in retired])
    closed = [grid.box(counted.rule) for counted in book.rules]
    figures = population.count(boxes.packed, boxes.sets, closed).T.tolist()
    return {
        rule.id: forbidden_by(book, rule)
        or _cause(Counts(others + flagged, flagged, added), previous.names_rare_values(rule), book)
        for rule, (others, flagged, added) in zip(retired, figures, strict=True)
    }


def _cause(counts: Counts, names_rare_values: bool, book: RuleBook) -> str:
    bar, fewest, most = (book.settings[n] for n in ("min_precision", "min_support", "max_rules"))
    if not counts.support:
        return "It matches no row."
    if counts.precision < bar:
        figure = evidence(counts.positives, counts.support, "row", bar)
        return f"It is below the required precision of {percent(bar, bar)}: {figure}."
    if counts.support < fewest:
        return f"It matches {count(counts.support, 'row')}, and min_support is {fewest:,}."
    if names_rare_values:
        return f"It names a value that under {FEWEST_ROWS_TO_NAME} rows hold."
    if not counts.added:
        return f"It is redundant: other rules cover its {count(counts.positives, 'flagged row')}."
    reason = (
        f"the list is full at max_rules={most}"
        if len(book.rules) == most
        else "that earns no place"
    )
    return f"It still holds, but would add {count(counts.added, 'flagged row')}, and {reason}."
