"""What to say about a run of `explain`: who got which rule, and how much stands behind it."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from te2rules_spark.report import drift, flag_summary
from te2rules_spark.report.comparison_summary import refresh_verdict
from te2rules_spark.report.filing import UNFILED, Filing, facts, failures
from te2rules_spark.report.summary import (
    WRITTEN,
    Entry,
    Figure,
    Mark,
    Section,
    Summary,
    Table,
    condition_lines,
    of_some_rows,
    wrong_matches,
    wrong_matches_then,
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


def summarize_explain(
    run: ExplainSummary, most_listed: int, most_tail: int, filing: Filing = UNFILED
) -> Summary:
    """The verdict on the run, and the rules that explain the most accounts."""
    sections = (
        _section(run, run.listed, "Rules of the list", "", most_listed),
        _section(run, run.tail, "Tail rules", "T", most_tail),
    )
    return Summary(
        # A command has already judged the run's own `failure`, by its gates.
        failures=failures(filing) if filing.gates or not run.failure else [run.failure],
        warnings=flag_summary.warnings(run.listed),
        headline=_headline(run),
        figures=_figures(run) if run.flagged else (),
        verdict=(
            *_verdict(run),
            *drift.model_change(run.listed),
            *flag_summary.verdict(run.listed),
            *(refresh_verdict(run.listed) if filing.refreshed else ()),
            *run.notes,
        ),
        tables=(_sources(run),) if run.flagged else (),
        comparison=run.listed.comparison if filing.refreshed else None,
        sections=tuple(section for section in sections if section.entries and run.flagged),
        left=(*_left(run), *run.limits),
        facts=facts(filing, run.listed),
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


def _figures(run: ExplainSummary) -> list[Figure]:
    book = run.listed
    wrong = (
        wrong_matches(book.fidelity, "on this table", book)
        if run.counted_here
        else wrong_matches_then(book)
    )
    figures = [
        wrong._replace(label=wrong.label.replace("of matches", "of the list's matches")),
        Figure(run.borderline, run.flagged, "of flagged accounts are borderline cases"),
        Figure(run.flagged, run.rows, "of accounts are flagged by the model"),
    ]
    if run.cleared is not None:
        figures.insert(
            2, Figure(run.cleared, run.flagged, "have a change that would clear their flag")
        )
    return of_some_rows(*figures)


def _verdict(run: ExplainSummary) -> list[str]:
    if not run.flagged:
        return []
    sentences = []
    if not run.counted_here:
        sentences.append("The rules' counts are those of the mining run, not of this table.")
    if run.by_tail:
        sentences.append("The tail rules are for the accounts that the list misses.")
    if run.borderline:
        sentences.append(
            "A borderline case has a rule that is true of the rows that it was counted on, "
            "and may not hold on others."
        )
    elif run.by_list or run.by_tail:
        sentences.append("No account is borderline: each rule holds on new accounts too.")
    if run.reused:
        reused = part_of(run.reused, len(run.tail.rules), "tail rule")
        sentences.append(f"{reused} came from the previous run.")
    return sentences + _set_aside(run)


def _set_aside(run: ExplainSummary) -> list[str]:
    aside, by_cause = set(run.set_aside), defaultdict(list)
    for number, counted in enumerate(run.listed.rules, start=1):
        if counted.rule.id in aside:
            by_cause[_cause(counted, run.listed).text].append(number)
    return [
        f"{len(numbers):,} of the list's {count(len(run.listed.rules), 'rule')} "
        f"{verb(len(numbers), 'is', 'are')} set aside ({cause}): {numbered_rules(numbers)}."
        for cause, numbers in by_cause.items()
    ]


def _cause(counted: CountedRule, book: RuleBook) -> Mark:
    """Why a rule of the list is set aside."""
    if objection := book.objection_to(counted.rule):
        return Mark(objection, "doubt")
    if not counted.counts.support:
        return Mark("matches no account", "doubt")
    mark = drift.mark(counted.counts, book) or Mark("falls short", "doubt")
    is_imprecise = counted.counts.precision < book.used_settings["min_precision"]
    return mark._replace(text=f"precision {mark.text}") if is_imprecise else mark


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
        counts = counted.counts
        cause = _cause(counted, book) if counted.rule.id in aside else None
        marks = [cause._replace(text=f"set aside: {cause.text}")] if cause else []
        if explained and not counted.confirmed:
            marks.append(Mark("borderline", "doubt"))
        total += explained
        entries.append(
            Entry(
                # A list rule keeps the number that it has in the list's own report.
                number=(rank if prefix else position) + 1,
                counted=counted,
                conditions=condition_lines(_by_drivers(counted, run) if prefix else counted, book),
                evidence=evidence(
                    counts.positives, counts.support, "account", book.used_settings["min_precision"]
                ),
                gain=f"explains {part_of(explained, run.flagged, 'flagged account')}",
                total=total,
                history=drift.history(counted, book, "account") if cause else (),
                marks=[WRITTEN] * counted.is_written + marks,
            )
        )
    hidden = len(order) - len(entries)
    rest = (
        f"{count(hidden, 'more rule')}, not shown here, {verb(hidden, 'explains', 'explain')} "
        f"{count(sum(accounts) - total, 'account')}."
    )
    ids = [book.rules[position].rule.id for position in order[most:]]
    return Section(title, book, tuple(entries), rest if hidden else "", prefix, ids)


def _by_drivers(counted: CountedRule, run: ExplainSummary) -> CountedRule:
    """A run that has drivers does not weigh its tail's conditions, so the drivers order them."""
    means = {driver.feature: driver.mean for driver in run.drivers}
    weights = [means.get(condition.feature, 0) for condition in counted.rule.conditions]
    return replace(counted, telling=tuple(sorted(counted.telling, key=lambda at: -weights[at])))


def _left(run: ExplainSummary) -> list[str]:
    if not run.unexplained:
        return []
    accounts = part_of(run.unexplained, run.flagged, "flagged account")
    return [f"{accounts} {verb(run.unexplained, 'has', 'have')} no rule."]
