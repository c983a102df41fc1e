"""What to say about a run of `explain`: who got which rule, and how much stands behind it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable

from te2rules_spark.report.summary import (
    Entry,
    Section,
    Summary,
    Table,
    condition_lines,
    history,
    model_change,
)
from te2rules_spark.report.wording import count, evidence, numbered_rules, part_of, signed, verb
from te2rules_spark.rules.book import CountedRule, ExplainSummary, RuleBook

# Each band by the least support that falls in it.
SUPPORT_BANDS = {
    1: "1 row",
    2: "2 to 9 rows",
    10: "10 to 29 rows",
    30: "30 to 99 rows",
    100: "100 to 999 rows",
    1000: "1,000 rows or more",
}
_WELL_SUPPORTED = 30


def summarize_explain(run: ExplainSummary, most_listed: int, most_tail: int) -> Summary:
    """The verdict on the run, and the rules that explain the most accounts."""
    sections = (
        _section(run, run.listed, "Rules of the list", "", most_listed),
        _section(run, run.tail, "Tail rules", "T", most_tail),
    )
    return Summary(
        headline=_headline(run),
        verdict=(*_verdict(run), *model_change(run.listed), *run.notes),
        tables=(_sources(run),) if run.flagged else (),
        sections=tuple(section for section in sections if section.entries and run.flagged),
        left=(*_left(run), *run.limits),
    )


def accounts_by_support(run: ExplainSummary, rules: Iterable[CountedRule]) -> list[int]:
    """Per band of `SUPPORT_BANDS`, the accounts that one of `rules` of that support explains."""
    floors = list(SUPPORT_BANDS)
    accounts = [0] * len(floors)
    for counted in rules:
        band = bisect_right(floors[1:], counted.counts.support)
        accounts[band] += run.accounts.get(counted.rule.id, 0)
    return accounts


def _headline(run: ExplainSummary) -> str:
    if not run.rows:
        return "The table is empty."
    if not run.flagged:
        return "No account is flagged."
    if not run.unexplained and run.flagged > 1:
        return f"All {run.flagged:,} flagged accounts are explained."
    explained = run.flagged - run.unexplained
    accounts = part_of(explained, run.flagged, "flagged account")
    return f"{accounts} {verb(explained, 'is', 'are')} explained."


def _verdict(run: ExplainSummary) -> list[str]:
    if not run.flagged:
        return []
    sentences = [f"The model flags {part_of(run.flagged, run.rows, 'account')}."]
    if not run.counted_here:
        sentences.append("The rules' counts are those of the mining run, not of this table.")
    if run.by_tail:
        sentences.append("The tail rules are for the accounts that the list misses.")
    if run.borderline:
        sentences.append(
            f"{part_of(run.borderline, run.flagged, 'account')} "
            f"{verb(run.borderline, 'is a borderline case', 'are borderline cases')}, with a rule "
            "that is true of the rows that it was counted on, and may not hold on others."
        )
    elif run.by_list or run.by_tail:
        sentences.append("No account is borderline: each rule holds on new accounts too.")
    if run.cleared is not None:
        cleared = part_of(run.cleared, run.flagged, "account")
        sentences.append(f"For {cleared}, changes were found that would clear the flag.")
    if run.reused:
        reused = part_of(run.reused, len(run.tail.rules), "tail rule")
        sentences.append(f"{reused} came from the previous run.")
    if run.set_aside:
        aside = set(run.set_aside)
        numbers = [n for n, c in enumerate(run.listed.rules, start=1) if c.rule.id in aside]
        sentences.append(
            f"{len(numbers):,} of the list's {count(len(run.listed.rules), 'rule')} "
            f"{verb(len(numbers), 'is', 'are')} set aside, for too little precision or support "
            f"on this data: {numbered_rules(numbers)}."
        )
    return sentences


def _sources(run: ExplainSummary) -> Table:
    rows = []
    for name, book, accounts in (
        ("list", run.listed, run.by_list),
        ("tail", run.tail, run.by_tail),
    ):
        used = sum(1 for counted in book.rules if run.accounts.get(counted.rule.id))
        bands = zip(SUPPORT_BANDS, accounts_by_support(run, book.rules), strict=True)
        firm = sum(number for floor, number in bands if floor >= _WELL_SUPPORTED)
        well_supported = part_of(firm, accounts) if accounts else ""
        rows.append((name, part_of(accounts, run.flagged), f"{used:,}", well_supported))
    rows.append(("unexplained", part_of(run.unexplained, run.flagged), "", ""))
    header = ("", "accounts", "rules used", f"rule matches {_WELL_SUPPORTED} rows or more")
    return Table("Where the explanations come from", header, tuple(rows))


def drivers_table(run: ExplainSummary, most: int) -> Table:
    names, drivers = run.listed.names, run.drivers[:most]
    means = signed([driver.mean for driver in drivers])
    rows = (
        (
            " ".join(filter(None, [names.code(driver.feature), names.label(driver.feature)])),
            part_of(driver.first, run.flagged),
            part_of(driver.among, run.flagged),
            mean,
        )
        for driver, mean in zip(drivers, means, strict=True)
    )
    unit = run.listed.scale.unit
    header = ("", "top driver of", "a driver of", unit if "mean" in unit else f"mean {unit}")
    return Table("What raised the accounts' scores", header, tuple(rows))


def _section(run: ExplainSummary, book: RuleBook, title: str, prefix: str, most: int) -> Section:
    """The rules of `book`, those that explain most accounts first."""
    accounts = [run.accounts.get(counted.rule.id, 0) for counted in book.rules]
    order = sorted(range(len(accounts)), key=lambda position: -accounts[position])
    aside = set(run.set_aside)
    entries, total = [], 0
    for rank, position in enumerate(order[:most]):
        counted, explained = book.rules[position], accounts[position]
        counts, is_aside = counted.counts, counted.rule.id in aside
        total += explained
        entries.append(
            Entry(
                # A list rule keeps the number that it has in the list's own report.
                number=(rank if prefix else position) + 1,
                counted=counted,
                conditions=condition_lines(counted, book),
                evidence=evidence(
                    counts.positives, counts.support, "account", book.used_settings["min_precision"]
                ),
                gain=f"explains {part_of(explained, run.flagged, 'flagged account')}",
                total=total,
                history=history(counted, book, "account") if is_aside else (),
                tag="set aside" if is_aside else "",
                is_alarming=is_aside,
            )
        )
    hidden = len(order) - len(entries)
    rest = (
        f"{count(hidden, 'more rule')}, not shown here, {verb(hidden, 'explains', 'explain')} "
        f"{count(sum(accounts) - total, 'account')}."
    )
    return Section(title, book, tuple(entries), rest if hidden else "", prefix)


def _left(run: ExplainSummary) -> list[str]:
    if not run.unexplained:
        return []
    accounts = part_of(run.unexplained, run.flagged, "flagged account")
    return [f"{accounts} {verb(run.unexplained, 'has', 'have')} no rule."]
