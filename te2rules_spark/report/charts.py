"""The figures behind the charts. Positions run from 0 to 1; the templates draw them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from te2rules_spark.report.summary import Summary, Table
from te2rules_spark.report.wording import count, part_of, percent, verb
from te2rules_spark.rules.book import CountedRule, Fidelity, RuleBook
from te2rules_spark.rules.segments import Rate

# Past this many rules, the first few would vanish at the edge of an even axis.
_MOST_ON_EVEN_AXIS = 100
_MOST_POINTS = 200
_FIRM_ROWS = 30
# The drift axis makes room for precisions this far below the required one.
_LEAST_BELOW_BAR, _MOST_BELOW_BAR = 0.1, 0.3


@dataclass(frozen=True)
class Line:
    name: str
    points: tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    x_ticks: dict[float, str]
    y_ticks: dict[float, str]
    lines: tuple[Line, ...]
    caption: str


@dataclass(frozen=True)
class FeatureUse:
    name: str
    rules: int
    shown: int
    """Those of the rules that are written out in the page."""
    explained: int
    """Rows or accounts that those rules explain."""
    share: float | None
    """Its share of the contributions to flagged rows' scores, if those are known."""


def fidelity_chart(book: RuleBook) -> Chart:
    """Fidelity against the number of rules kept."""
    size, prefixes = len(book.rules), _prefixes(book)
    is_log = size > _MOST_ON_EVEN_AXIS

    def x(number: int) -> float:
        return math.log1p(number) / math.log1p(size) if is_log else number / size

    if is_log:
        ticks = [0, *(10**power for power in range(len(str(size))))]
    else:
        ticks = list(range(0, size, next(s for s in (1, 2, 5, 10, 20) if size <= 6 * s)))
    ticks = [tick for tick in ticks if x(tick) < 0.91] + [size]
    sides = {"flagged rows": "positive", "unflagged rows": "negative", "all rows": "overall"}
    lines = tuple(
        Line(name, _thinned([(x(n), getattr(prefix, side)) for n, prefix in enumerate(prefixes)]))
        for name, side in sides.items()
    )
    enough = next(n for n, p in enumerate(prefixes) if p.covered >= 0.9 * book.fidelity.covered)
    caption = "Agreement with the model if the list stopped after so many rules."
    if 0 < enough < size:
        covered = part_of(prefixes[enough].covered, book.fidelity.flagged, "flagged row")
        first = verb(enough, "rule alone explains", f"{count(enough, 'rule')} explain")
        caption += f" The first {first} {covered}."
        if not book.refresh:  # A refresh's line may level off, and rise again with the new rules.
            caption += " Where the line levels off, more rules add little."
    return Chart(
        title="Fidelity against number of rules",
        x_label="rules (log scale)" if is_log else "rules",
        x_ticks={x(tick): f"{tick:,}" for tick in ticks},
        y_ticks=_percent_ticks(0),
        lines=lines,
        caption=caption,
    )


def trade_off_chart(book: RuleBook) -> Chart:
    """The whole list's precision against its recall, as rules are added."""
    shares = [
        (prefix.positive, prefix.covered / (prefix.covered + prefix.wrongly_matched))
        for prefix in _prefixes(book)
        if prefix.covered
    ]
    floor = axis_floor(precision for _, precision in shares)
    points = [(recall, (precision - floor) / (1 - floor)) for recall, precision in shares]
    return Chart(
        title="Precision against recall",
        x_label="recall: share of flagged rows explained",
        x_ticks=_percent_ticks(0),
        y_ticks=_percent_ticks(floor),
        lines=(Line("precision of the list as a whole", _thinned(points)),),
        caption="Each step to the right adds a rule. If precision falls too far for your "
        "purpose, lower max_rules or raise min_precision.",
    )


def axis_floor(shares: Iterable[float]) -> float:
    """A round share to start an axis at, below all of `shares`."""
    least = min(shares, default=1.0)
    return next((floor for floor in (0.9, 0.8, 0.6, 0.4, 0.2) if floor < least), 0.0)


def drift_floor(book: RuleBook) -> float | None:
    """Where the precision axis that an evaluated list's rules share begins.

    One rule that has collapsed must not squeeze the others, so it is drawn as off the scale.
    """
    if not (book.evaluated_with and book.is_counted):
        return None
    bar = book.used_settings["min_precision"]
    precisions = [c.counts.precision for c in book.rules if c.counts.support]
    return axis_floor(
        [bar - _LEAST_BELOW_BAR, *(p for p in precisions if p > bar - _MOST_BELOW_BAR)]
    )


def feature_use(
    explained_by: Iterable[tuple[CountedRule, int]], summary: Summary, book: RuleBook
) -> list[FeatureUse]:
    """Features that the rules or the model use, those that the model responds to most first."""
    entries = (entry for section in summary.sections for entry in section.entries)
    shown = Counter(name for entry in entries for name in _features(entry.counted))
    rules: Counter[str] = Counter()
    explained: Counter[str] = Counter()
    for counted, number in explained_by:
        for feature in _features(counted):
            rules[feature] += 1
            explained[feature] += number
    weights = (
        {c.feature: c.mean_absolute for c in book.contributions.columns}
        if book.contributions
        else {}
    )
    whole = sum(weights.values())
    uses = (
        FeatureUse(
            name,
            rules[name],
            shown[name],
            explained[name],
            weights.get(name, 0) / whole if whole else None,
        )
        for name in {*rules, *weights}
    )
    return sorted(uses, key=lambda use: (-(use.share or 0), -use.explained, -use.rules, use.name))


def rate_axes(table: Table) -> list[float]:
    """Per column, where the axis of its rates ends. A rate of few rows does not stretch it."""
    ends = []
    for cells in zip(*table.rows, strict=True):
        rates = [cell for cell in cells if isinstance(cell, Rate)]
        firm = [rate for rate in rates if rate.rows >= _FIRM_ROWS] or rates
        ends.append(max((rate.interval()[1] for rate in firm), default=0.0))
    return [max(ends, default=0.0)] * len(ends) if table.has_one_axis else ends


def _features(counted: CountedRule) -> set[str]:
    return {condition.feature for condition in counted.rule.conditions}


def _prefixes(book: RuleBook) -> list[Fidelity]:
    """The fidelity of no rules, of the first, of the first two, and so on."""
    rows, flagged = book.fidelity.rows, book.fidelity.flagged
    prefixes = [Fidelity(rows, flagged, 0, 0)]
    for counted in book.rules:
        last, counts = prefixes[-1], counted.counts
        covered, wrong = last.covered + counts.added, last.wrongly_matched + counts.added_others
        prefixes.append(Fidelity(rows, flagged, covered, wrong))
    return prefixes


def _thinned(points: Sequence[tuple[float, float]]) -> tuple[tuple[float, float], ...]:
    """The last point of each narrow strip, leaving out shares of no rows."""
    strips = {round(x * _MOST_POINTS): (x, y) for x, y in points if not math.isnan(y)}
    return tuple(strips.values())


def _percent_ticks(floor: float) -> dict[float, str]:
    shares = {step / 4: round(floor + (1 - floor) * step / 4, 4) for step in range(5)}
    return {position: percent(share, bar=share) for position, share in shares.items()}
