"""What a card says, before it is set as terminal text or as HTML."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from te2rules_spark.number_format import NumberFormat
from te2rules_spark.report.wording import evidence, sentence, signed
from te2rules_spark.rules.book import Scale
from te2rules_spark.rules.features import RAW_NAMES
from te2rules_spark.rules.text import bounds_named, shortened

if TYPE_CHECKING:
    from te2rules_spark.report.card import Card

_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[+-]?\d{1,3})?")
_LONG_FRACTION = re.compile(r"-?\d+\.\d{3,}(e[+-]?\d{1,3})?")
_YES_NO = {"true": "yes", "false": "no"}


class Line(NamedTuple):
    label: str
    value: str = ""
    remark: str = ""
    """Follows the value, such as ", down from 97%"."""
    aside: str = ""
    """A reason code, or the account's own value beside a condition."""
    figure: str = ""
    size: float = 0.0
    """The figure as a share of the card's largest, with its sign."""
    fails: bool = False


class Section(NamedTuple):
    title: str
    lines: Sequence[Line] = ()
    sentences: Sequence[str] = ()
    unit: str = ""
    """That of the lines' figures, if they have any."""


class Layout(NamedTuple):
    heading: str
    flagged: bool
    sections: Sequence[Section]
    carried: Sequence[tuple[str, str]]
    notes: Sequence[str]


def laid_out(card: Card) -> Layout:
    words, scale = _Words(card), card.book.scale if card.book else Scale()
    verdict = f"is {'flagged' if card.flagged else 'not flagged'}"
    heading = f"{card.account} {verdict}, with score {_score(card.score, scale.cut)}"
    if scale.cut is not None:
        heading += f" (the cut is {scale.cut:,.10g})"
    sections = [
        _moved(card, words, scale),
        _drivers(card, words, scale),
        _rule(card, words),
        _changes(card, words),
    ]
    carried = [(words.names.label(name), str(value)) for name, value in card.carried.items()]
    return Layout(heading, card.flagged, list(filter(None, sections)), carried, card.notes)


class _Words:
    """Shows an account's values. Each has the digits it takes to compare truly with the others."""

    def __init__(self, card: Card) -> None:
        self.names = card.book.names if card.book else RAW_NAMES
        self._columns = card.book.columns if card.book else {}
        profile = card.book.profile if card.book else {}
        self._unordered = {name for name, usual in profile.items() if usual.below is None}
        self._unordered |= {n for n, c in self._columns.items() if c.yes_no or c.kind == "string"}
        self._marks: dict[str, list[Decimal]] = defaultdict(list)
        for entry in (*(card.clears_if or ()), *(card.flags_if or ()), *(card.moved or ())):
            self._mark(entry["feature"], entry.get("becomes"))
            self._mark(entry["feature"], entry.get("was"), entry["value"], is_rounded=True)
        for condition in card.rule.conditions if card.rule else ():
            self._mark(
                condition.feature, *bounds_named(condition, self._columns[condition.feature])
            )
        for reason in () if card.rule else card.reasons:  # With no bounds at hand, no rounding.
            self._mark(reason["feature"], reason["value"])

    def _mark(self, feature: str, *texts: str | None, is_rounded: bool = False) -> None:
        numbers = [Decimal(text) for text in texts if text and _NUMBER.fullmatch(text)]
        if is_rounded:  # Two that are both rounded must stay on their sides of the point between.
            numbers = [(numbers[0] + numbers[1]) / 2] if len(numbers) == 2 else []
        self._marks[feature] += numbers

    def value(self, feature: str, text: str | None) -> str:
        if text is None:
            return "missing"
        column, form = self._columns.get(feature), self.names.format(feature)
        if not (column and column.kind == "string"):
            if column and column.yes_no and text in ("0", "1"):
                return "yes" if text == "1" else "no"
            if _NUMBER.fullmatch(text) if form else _LONG_FRACTION.fullmatch(text):
                return (form or NumberFormat()).shown(Decimal(text), self._marks[feature])
            text = _YES_NO.get(text, text)
        # Quotes keep an empty text visible, and the word "missing" apart from a missing value.
        return shortened(f'"{text}"' if text in ("", "missing") or text != text.strip() else text)

    def change(self, feature: str, old: str | None, new: str | None) -> Line:
        shown, was = self.value(feature, new), self.value(feature, old)
        if feature in self._unordered or not all(_NUMBER.fullmatch(t or "") for t in (old, new)):
            return Line(self.names.label(feature), shown, f", instead of {was}")
        way = "up" if Decimal(str(new)) > Decimal(str(old)) else "down"
        return Line(self.names.label(feature), shown, f", {way} from {was}")

    def weighed(self, lines: Sequence[Line], entries: Sequence[Mapping[str, Any]]) -> list[Line]:
        sizes = [entry["contribution"] for entry in entries]
        largest = max(map(abs, sizes)) or 1
        return [
            line._replace(
                aside=self.names.code(entry["feature"]) or "",
                figure=figure,
                size=entry["contribution"] / largest,
            )
            for line, entry, figure in zip(lines, entries, signed(sizes), strict=True)
        ]


def _drivers(card: Card, words: _Words, scale: Scale) -> Section | None:
    if not card.drivers:
        return None
    signs = {driver["contribution"] > 0 for driver in card.drivers}
    titles = {True: "What raised the score", False: "What held the score down"}
    title = titles[signs.pop()] if len(signs) == 1 else "What raised and lowered the score"
    lines = [
        Line(words.names.label(driver["feature"]), words.value(driver["feature"], driver["value"]))
        for driver in card.drivers
    ]
    return Section(title, words.weighed(lines, card.drivers), unit=scale.unit)


def _moved(card: Card, words: _Words, scale: Scale) -> Section | None:
    if card.before is None:
        return None
    was = f"{_score(card.before['score'], scale.cut)}"
    was += f" ({'flagged' if card.before['flagged'] else 'not flagged'})"
    if not card.moved:
        return Section(f"Its score was {was}, and no column that the model uses has changed.")
    lines = [words.change(each["feature"], each["was"], each["value"]) for each in card.moved]
    title = f"What moved the score from {was}"
    return Section(title, words.weighed(lines, card.moved), unit=scale.unit)


def _rule(card: Card, words: _Words) -> Section | None:
    if card.rule_id is None or card.positives is None or card.support is None:
        return Section("No rule explains it.") if card.flagged else None
    lines = [
        Line(
            reason["condition"],
            aside=f"this account: {words.value(reason['feature'], reason['value'])}"
            + ("" if reason["holds"] else " (fails)"),
            fails=not reason["holds"],
        )
        for reason in card.reasons
    ]
    is_mined = card.counted_on == "mining run"
    counts = evidence(card.positives, card.support, "account", past=is_mined)
    said = sentence(f"at mining, {counts}" if is_mined else counts)
    return Section(f"{_standing(card)} ({_rule_name(card)})", lines, [said])


def _standing(card: Card) -> str:
    if not card.flagged:
        if all(reason["holds"] for reason in card.reasons):
            return "It fits a rule, but is one of the exceptions to it"
        return "The nearest rule"
    if card.confirmed is None:
        return "It fits this rule"
    if card.confirmed:
        return "It fits a pattern that holds on new accounts too"
    run = "the mining run" if card.counted_on == "mining run" else "this run"
    return f"It is a borderline case: its rule is not confirmed beyond {run}"


def _rule_name(card: Card) -> str:
    if card.status == "tail":
        return f"tail rule {card.rule_id}"
    ids = (counted.rule.id for counted in (card.book.rules if card.book else ()))
    number = next((n for n, own in enumerate(ids, start=1) if own == card.rule_id), None)
    return f"rule {number}, {card.rule_id}" if number else f"rule {card.rule_id}"


def _changes(card: Card, words: _Words) -> Section | None:
    changes = card.clears_if if card.flagged else card.flags_if
    if changes is None:
        return None
    if not changes:
        verb = "clear" if card.flagged else "flag"
        return Section(f"No allowed change to usual values was found that would {verb} it.")
    title = f"It would {'not ' * card.flagged}be flagged with{' all of' * (len(changes) > 1)}"
    return Section(title, [words.change(c["feature"], c["value"], c["becomes"]) for c in changes])


def _score(score: float, cut: float | None) -> str:
    """Three decimals, or more where it would otherwise read as 0, as certain, or past the cut."""
    marks = (0, 1) if cut is None else (0, 1, cut)

    def is_true(shown: float) -> bool:
        return all((shown > mark, shown < mark) == (score > mark, score < mark) for mark in marks)

    digits = next((n for n in range(3, 17) if is_true(round(score, n))), 3)
    return f"{score:,.{digits}f}"
