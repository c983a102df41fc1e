"""What to say about a list that was counted again: how each rule stands now against then."""

from __future__ import annotations

import math
from collections import defaultdict

from te2rules_spark.report.summary import Mark, then
from te2rules_spark.report.wording import (
    count,
    evidence,
    interval,
    numbered_rules,
    part_of,
    percent,
    verb,
)
from te2rules_spark.rules.book import NO_MODEL, CountedRule, Counts, RuleBook

_IDLE = Mark("idle", "doubt")
# Up to so many wrong matches, Wilson's interval is too narrow, so the exact test must agree.
_FEW_WRONG = 20


def mark(counts: Counts, book: RuleBook) -> Mark | None:
    settings = book.used_settings
    if not counts.support:
        return _IDLE
    if counts.precision < settings["min_precision"]:
        firm, doubtful = _falls(book)
        return firm if _is_beyond_chance(counts, settings["min_precision"]) else doubtful
    return Mark("below min_support", "doubt") if counts.support < settings["min_support"] else None


def _is_beyond_chance(counts: Counts, bar: float) -> bool:
    if counts.precision_interval()[1] >= bar:
        return False
    rows, wrong = counts.support, counts.support - counts.positives
    if wrong > _FEW_WRONG:
        return True
    fewer = sum(math.comb(rows, n) * (1 - bar) ** n * bar ** (rows - n) for n in range(wrong))
    return fewer > 0.975


def held_out_mark(held: Counts, book: RuleBook) -> Mark | None:
    """A rule has few held-out rows, so only a fall beyond chance is worth a mark."""
    firm = _falls(book)[0]
    return firm._replace(text=f"held out: {firm.text}") if mark(held, book) == firm else None


def _falls(book: RuleBook) -> tuple[Mark, Mark]:
    bar = book.used_settings["min_precision"]
    below = f"below {percent(bar, bar)}"
    return Mark(f"{below}, beyond chance", "alarm"), Mark(f"{below}, perhaps by chance", "doubt")


def verdict(book: RuleBook) -> list[str]:
    now, before = book.fidelity, book.mined_fidelity
    if not (book.evaluated_with and book.rules and now.rows):
        return model_change(book)
    sentences = _standings(book)
    if book.has_history:
        sentences.append(
            f"The model now flags {part_of(now.flagged, now.rows, 'row')}, "
            f"against {part_of(before.flagged, before.rows)} {then(book)}."
        )
    return sentences + model_change(book)


def _standings(book: RuleBook) -> list[str]:
    marked = defaultdict(list)
    for number, counted in enumerate(book.rules, start=1):
        marked[mark(counted.counts, book)].append(number)
    bar = book.used_settings["min_precision"]
    required = f"the required precision of {percent(bar, bar)}"
    firm, doubtful = _falls(book)
    predicates = {
        firm: ("falls", "fall", f"below {required}, beyond chance"),
        doubtful: ("falls", "fall", f"below {required}, perhaps by chance"),
        _IDLE: ("matches", "match", "no row"),
    }
    sentences = [
        f"{len(numbers):,} of {count(len(book.rules), 'rule')} "
        f"{verb(len(numbers), one, many)} {what}: {numbered_rules(numbers)}."
        for each, (one, many, what) in predicates.items()
        if (numbers := marked[each])
    ]
    if not (marked[firm] or marked[doubtful]) and len(marked[_IDLE]) < len(book.rules):
        subject = "Every rule that matches a row" if marked[_IDLE] else "Every rule"
        sentences.insert(0, f"{subject} reaches {required}.")
    return sentences


def history(counted: CountedRule, book: RuleBook, noun: str) -> tuple[str, ...]:
    """Now against then, for a rule that was counted again."""
    bar, mined, lines = book.used_settings["min_precision"], counted.mined, []
    if counted.counts.support:
        lines.append(f"95% interval {interval(*counted.counts.precision_interval(), bar)}")
    if book.has_history and mined.is_counted:
        lines.append(f"{then(book)}, {evidence(mined.positives, mined.support, noun, bar, True)}")
    return tuple(lines)


def model_change(book: RuleBook) -> list[str]:
    now, before = book.evaluated_with, book.model
    if now is None or before == NO_MODEL or now.fingerprint == before.fingerprint:
        return []
    origin = "first counted against" if book.is_edited else "mined from"
    return [
        f"The model has changed. The rules were {origin} {before.description} "
        f"({before.fingerprint[:12]}) and are counted here against {now.description} "
        f"({now.fingerprint[:12]})."
    ]
