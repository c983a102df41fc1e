"""Set two lists side by side: what was kept, what went and why, and what took its place."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping

from te2rules_spark.rules.book import RuleBook
from te2rules_spark.rules.comparison import Comparison, Described, Retired
from te2rules_spark.rules.likeness import (
    condition_likeness,
    condition_meaning,
    likeness,
    meaning_of,
)
from te2rules_spark.rules.rule import Condition, Rule
from te2rules_spark.rules.text import condition_text

# A successor has about half of its conditions in common with the rule that it follows.
_LEAST_LIKENESS = 0.4
# Long lists are compared in full only where they share the most columns.
_MOST_CANDIDATES = 50


def compared(older: RuleBook, newer: RuleBook, causes: Mapping[str, str]) -> Comparison:
    """`causes` are what a refresh found out, by rule id. Others are inferred from the lists."""
    return _Comparer(older, newer).comparison(causes)


def changes_between(older: RuleBook, newer: RuleBook) -> Comparison:
    """If `newer` is a refresh, its record knows more than the two lists show."""
    if not (stored := newer.comparison):
        return compared(older, newer, {})
    causes = {each.rule.id: each.cause for each in stored.retired}
    found = compared(older, newer, causes)
    is_its_refresh = _ids_in(found) == _ids_in(stored)
    return stored if is_its_refresh else found


def _ids_in(comparison: Comparison) -> tuple[list[str], list[tuple[int, str]]]:
    retired = [(each.rule.number, each.rule.id) for each in comparison.retired]
    return [rule.id for rule in comparison.kept], retired


def forbidden_by(book: RuleBook, rule: Rule) -> str | None:
    """A sentence on why the list's settings do not allow the rule, if they do not."""
    objection = book.objection_to(rule)
    return objection and f"It {objection}."


class _Comparer:
    def __init__(self, older: RuleBook, newer: RuleBook) -> None:
        self._older, self._newer = older, newer
        self._names = newer.names if newer.names.features else older.names
        self._using: dict[str, list[int]] = defaultdict(list)
        for place, counted in enumerate(newer.rules):
            for condition in counted.rule.conditions:
                self._using[condition.feature].append(place)

    def comparison(self, causes: Mapping[str, str]) -> Comparison:
        older, newer = self._older, self._newer
        typed = {name: column for name, column in newer.columns.items() if not column.is_guessed}
        columns = {**newer.columns, **older.columns, **typed}
        before, now = ([meaning_of(c.rule, columns) for c in book.rules] for book in (older, newer))
        had, has = set(before), set(now)
        return Comparison(
            kept=tuple(self._described(newer, n) for n, rule in enumerate(now) if rule in had),
            retired=tuple(self._retired(n, causes) for n, r in enumerate(before) if r not in has),
            new=tuple(self._described(newer, n) for n, rule in enumerate(now) if rule not in had),
        )

    def _retired(self, place: int, causes: Mapping[str, str]) -> Retired:
        rule, described = self._older.rules[place].shown, self._described(self._older, place)
        cause = causes.get(rule.id) or self._inferred_cause(rule)
        sharing = Counter(n for c in rule.conditions for n in self._using[c.feature])
        alike = {
            n: likeness(rule, self._newer.rules[n].rule)
            for n, _ in sharing.most_common(_MOST_CANDIDATES)
        }
        closest = max(sorted(alike), key=alike.__getitem__, default=None)
        if closest is None or alike[closest] < _LEAST_LIKENESS:
            return Retired(described, cause)
        changes = self._changes(rule, self._newer.rules[closest].shown)
        return Retired(described, cause, self._described(self._newer, closest), changes)

    def _inferred_cause(self, rule: Rule) -> str:
        older, newer = self._older, self._newer
        if newer.is_edited:
            return "The edited list leaves it out."
        if forbidden := forbidden_by(newer, rule):
            return forbidden
        for name in (c.feature for c in rule.conditions if c.feature not in newer.columns):
            return f"The newer list's model does not use {self._names.label(name)}."
        is_same_model = older.model.fingerprint == newer.model.fingerprint
        return (
            f"The newer list was mined from {'the same' if is_same_model else 'another'} model "
            "without it. Evaluate the older list to see whether it still holds."
        )

    def _changes(self, rule: Rule, successor: Rule) -> tuple[str, ...]:
        moved, dropped, added = [], [], list(successor.conditions)
        for was in rule.conditions:
            text, column = self._text(was, self._older), self._older.columns[was.feature]
            now = next((c for c in added if condition_likeness(was, c)), None)
            if now is None:
                dropped.append(f"dropped {text}")
                continue
            added.remove(now)
            if condition_meaning(was, column) != condition_meaning(now, column):
                label = f"{self._names.label(was.feature)} "
                label *= text.startswith(label)  # It is said once, if both begin with it.
                moved.append(f"{text} became {self._text(now, self._newer).removeprefix(label)}")
        return (*moved, *dropped, *(f"added {self._text(c, self._newer)}" for c in added))

    def _described(self, book: RuleBook, place: int) -> Described:
        counted = book.rules[place]
        lines = tuple(self._text(condition, book) for condition in counted.shown.conditions)
        return Described(counted.rule.id, place + 1, lines or ("always",), counted.is_written)

    def _text(self, condition: Condition, book: RuleBook) -> str:
        """A value that was rare at either time is masked in both lists."""
        name = condition.feature
        rare = {value for each in (self._older, self._newer) for value in each.rare.get(name, ())}
        return condition_text(condition, book.columns[name], rare, self._names)
