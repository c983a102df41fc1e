"""The card: all that is said of one account. It prints as text, and shows itself in a notebook."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from te2rules_spark.report.card_layout import Layout, Line, laid_out
from te2rules_spark.report.html import render
from te2rules_spark.report.wording import printable
from te2rules_spark.rules.book import RuleBook
from te2rules_spark.rules.rule import Rule

Entries = list[dict[str, Any]]

_LONGEST_BAR = 12


@dataclass(frozen=True, repr=False)
class Card:
    """The lists hold dicts, with the keys that the columns of an explanation have."""

    account: str
    """Such as "account_id 7"."""
    flagged: bool
    score: float
    drivers: Entries = field(default_factory=list)
    """What raised a flagged account's score most, or what held another's down."""
    clears_if: Entries | None = None
    """Changes that together clear a flagged account. None if none were sought."""
    flags_if: Entries | None = None
    """Changes that together flag another."""
    rule_id: str | None = None
    """A flagged account's rule, or the rule of the list that another comes nearest to."""
    status: str | None = None
    """Where that rule is from: "list" or "tail"."""
    confirmed: bool | None = None
    support: int | None = None
    positives: int | None = None
    counted_on: str | None = None
    reasons: Entries = field(default_factory=list)
    """The rule's conditions. Each also says whether it `holds` for the account."""
    before: dict[str, Any] | None = None
    """The earlier `score`, and whether it was `flagged`."""
    moved: Entries | None = None
    """Per column that has changed since: what it `was`, and its `contribution` to the move."""
    carried: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    book: RuleBook | None = field(default=None, compare=False)
    """The list, with the settings of the run. It has the labels, the cut and the rules' numbers."""
    rule: Rule | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return _text(laid_out(self))

    def _repr_html_(self) -> str:
        return render("card.html", card=laid_out(self))

    def to_html(self) -> str:
        """The card as one page that needs no network."""
        return render("card_page.html", card=laid_out(self))

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("book", "rule")}


def _text(card: Layout) -> str:
    blocks = [[card.heading]]
    weighed = [section for section in card.sections if section.unit]
    width = max((_width(line) + 5 for each in weighed for line in each.lines), default=0)
    width = max([width, *(len(section.title) + 3 for section in weighed)])
    for section in card.sections:
        if section.unit:
            digits = max(len(line.figure) for line in section.lines)
            title = section.title.ljust(width) + section.unit
            lines = [_weighed(line, width, digits) for line in section.lines]
        else:
            title, widest = section.title, max(map(_width, section.lines), default=0)
            lines = [f"  {_words(line):{widest}}   {line.aside}" for line in section.lines]
        blocks.append([title, *lines, *(f"  {sentence}" for sentence in section.sentences)])
    blocks.append([*(f"{name}: {value}" for name, value in card.carried), *card.notes])
    return "\n\n".join(
        "\n".join(printable(line.rstrip(" ")) for line in block) for block in blocks if block
    )


def _weighed(line: Line, width: int, digits: int) -> str:
    bar = ("+" if line.size > 0 else "-") * round(abs(line.size) * _LONGEST_BAR)
    code = f"{bar:{_LONGEST_BAR}}  {line.aside}"
    return f"  {_words(line):{width - 2}}{line.figure:>{digits}}  {code}"


def _words(line: Line) -> str:
    return printable(f"{line.label}: {line.value}{line.remark}" if line.value else line.label)


def _width(line: Line) -> int:
    return len(_words(line))
