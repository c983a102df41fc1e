"""Lists that a person wrote or changed. An edit keeps only the figures that it leaves true."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from te2rules_spark.errors import InputError
from te2rules_spark.rules.book import NO_MODEL, RuleBook
from te2rules_spark.rules.column import Column
from te2rules_spark.rules.counts import UNCOUNTED, CountedRule, Counts, Fidelity
from te2rules_spark.rules.likeness import meaning_of
from te2rules_spark.rules.rule import Condition, Rule, asks_only_presence
from te2rules_spark.rules.text import shortened
from te2rules_spark.rules.written.nameable import Nameable
from te2rules_spark.rules.written.splitting import rules_in, tidied
from te2rules_spark.settings import Settings

_NO_COUNTS = Counts(*[UNCOUNTED] * 4)
_NO_TOTALS = Fidelity(*[UNCOUNTED] * 4)
_UNREAD = CountedRule(Rule(()), _NO_COUNTS, _NO_COUNTS, (), is_written=True)


def written_book(written: Iterable[str]) -> RuleBook:
    """A list of hand-written rules, which claim rows in the order of writing."""
    blank = RuleBook((), {}, Settings().model_dump(), NO_MODEL, _NO_TOTALS, _NO_TOTALS)
    return adding(blank, written)


def adding(book: RuleBook, written: Iterable[str]) -> RuleBook:
    """New rules go last, and claim last, so that no row changes its rule."""
    if not (texts := texts_in(written)):
        raise InputError("There is no rule in what was given. Write one, such as amount >= 500.")
    known = {name: column for name, column in book.columns.items() if not column.is_guessed}
    nameable = nameable_in(book, known, lambda column: known.get(column.name, column))
    book = _uncounted(book, book.rules)
    last = min((counted.precedence for counted in book.rules), default=1)
    blanks = [
        replace(_UNREAD, precedence=last - n, source=text) for n, text in enumerate(texts, start=1)
    ]
    return with_sources_read(replace(book, rules=(*book.rules, *blanks)), nameable)


def without(book: RuleBook, rule_ids: Sequence[str]) -> RuleBook:
    present = {counted.rule.id for counted in book.rules}
    if absent := [rule_id for rule_id in rule_ids if rule_id not in present]:
        raise InputError(
            f"The list has no rule {absent[0]!r}. Pass an id from to_pandas()['rule_id'], "
            "or take a slice, such as rules[:5]."
        )
    return keeping(book, [c for c in book.rules if c.rule.id not in rule_ids])


def keeping(book: RuleBook, rules: Sequence[CountedRule]) -> RuleBook:
    """A rule adds to those before it, so the first rules of a list keep all their figures."""
    rules = tuple(rules)
    if rules == book.rules:
        return book
    if rules != book.rules[: len(rules)] or not book.is_counted:
        return _uncounted(book, rules)
    held = [counted.held for counted in rules if counted.held]
    mined = [counted.mined for counted in rules]
    return replace(
        _edited(book, rules),
        fidelity=_totals(book.fidelity, [counted.counts for counted in rules]),
        mined_fidelity=_totals(book.mined_fidelity, mined),
        holdout=_totals(book.holdout, held) if book.holdout and len(held) == len(rules) else None,
    )


def as_first_counted(book: RuleBook) -> RuleBook:
    """An edited list's first count is what later runs start from, as a mining run would be."""
    if not book.fidelity.rows:
        return book
    return replace(
        book,
        rules=tuple(replace(counted, mined=counted.counts) for counted in book.rules),
        settings=book.used_settings,
        overrides={},
        model=book.evaluated_with or book.model,
        mined_fidelity=book.fidelity,
        mined_budget=book.budget,
    )


def nameable_in(
    book: RuleBook, known: Collection[str], typed: Callable[[Column], Column]
) -> Nameable:
    categorical = {name for name, usual in book.profile.items() if usual.below is None}
    return Nameable(known, typed, book.names, categorical)


def with_sources_read(book: RuleBook, nameable: Nameable) -> RuleBook:
    """Parse the rules that are still text. One that names an unknown column keeps its text."""
    from te2rules_spark.rules.written.parsing import parsed  # sqlglot is slow to import.

    columns = {name: column for name, column in book.columns.items() if not column.is_guessed}
    rules: list[CountedRule] = []
    guesses: list[tuple[int, Column]] = []
    seen: dict[Hashable, CountedRule] = {}
    for counted in book.rules:
        if text := counted.source:
            rule, named = parsed(text, nameable)
            _require_cited(text, named, book)
            columns |= named
            guesses += [(_evidence(c, named[c.feature]), named[c.feature]) for c in rule.conditions]
            places = [list(named).index(condition.feature) for condition in rule.conditions]
            counted = replace(
                counted,
                rule=rule,
                telling=tuple(sorted(range(len(places)), key=places.__getitem__)),
                source=text if any(column.is_guessed for column in named.values()) else None,
            )
        twin = seen.setdefault(meaning_of(counted.rule, columns), counted)
        if text and twin is not counted:
            raise InputError(
                f'"{shortened(text)}" is in the list already, as rule {rules.index(twin) + 1} '
                f"({twin.rule.id}). Leave it out."
            )
        rules.append(counted)
    columns |= {column.name: column for _, column in sorted(guesses, key=lambda each: each[0])}
    return replace(book, rules=tuple(rules), columns=columns)


def _evidence(condition: Condition, column: Column) -> int:
    """How much a condition says of its column's type, where rules guess differently."""
    return 0 if asks_only_presence(condition) else 1 + (column.kind == "string")


def _require_cited(text: str, named: Iterable[str], book: RuleBook) -> None:
    for name in (name for name in named if not book.names.is_cited(name)):
        raise InputError(
            f'"{shortened(text)}" names {name!r}, which has cite: false in the list\'s features. '
            "Leave that condition out, or count the rule apart with RuleList.parse."
        )


def texts_in(written: Iterable[str]) -> list[str]:
    """One string is read as a file is. In a sequence, each string is one rule."""
    texts = rules_in(written) if isinstance(written, str) else several(written)
    for stray in (text for text in texts if not isinstance(text, str)):
        raise InputError(
            f"A rule is written as text, not as a {type(stray).__name__}. Pass strings such as "
            "'amount >= 500', or a file's path to RuleList.load."
        )
    return list(filter(None, map(tidied, texts)))


def several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _edited(book: RuleBook, rules: tuple[CountedRule, ...]) -> RuleBook:
    """Without what describes the search, or the list as a whole."""
    return replace(
        book,
        rules=rules,
        is_edited=True,
        holdout=None,
        refresh=None,
        comparison=None,
        stages=(),
        limits=(),
        seconds={},
        breakdown=None,
        whole_breakdown=None,
    )


def _uncounted(book: RuleBook, rules: Sequence[CountedRule]) -> RuleBook:
    """Each rule keeps its own rows. Its place in the claim order is fixed, for good."""
    last_first = reversed(replace(book, rules=tuple(rules)).by_priority())
    places = {counted.rule: place for place, counted in enumerate(last_first, start=1)}
    unsummed = tuple(
        replace(
            counted,
            counts=Counts(counted.counts.support, counted.counts.positives, UNCOUNTED, UNCOUNTED),
            mined=Counts(counted.mined.support, counted.mined.positives, UNCOUNTED, UNCOUNTED),
            precedence=places[counted.rule],
            held=None,
        )
        for counted in rules
    )
    now, then = (
        replace(totals, covered=UNCOUNTED, wrongly_matched=UNCOUNTED)
        for totals in (book.fidelity, book.mined_fidelity)
    )
    return replace(_edited(book, unsummed), fidelity=now, mined_fidelity=then)


def _totals(whole: Fidelity, counts: Sequence[Counts]) -> Fidelity:
    if not whole.is_counted:
        return whole
    return replace(
        whole,
        covered=sum(each.added for each in counts),
        wrongly_matched=sum(each.added_others for each in counts),
    )
