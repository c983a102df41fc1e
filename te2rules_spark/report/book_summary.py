"""What to say about a rule list, freshly mined or counted on other data."""

from __future__ import annotations

from dataclasses import replace
from itertools import accumulate

from te2rules_spark.report import drift, flag_summary, segment_summary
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
    then,
    wrong_matches,
    wrong_matches_then,
)
from te2rules_spark.report.wording import (
    count,
    evidence,
    part_of,
    verb,
)
from te2rules_spark.rules.book import CountedRule, RuleBook


def summarize_book(book: RuleBook, most_rules: int, filing: Filing = UNFILED) -> Summary:
    """The verdict on the whole list, and its first `most_rules` rules."""
    if not book.is_counted:
        return _uncounted(book, most_rules, filing)
    return Summary(
        failures=failures(filing),
        warnings=flag_summary.warnings(book),
        headline=_headline(book),
        figures=_figures(book) if book.rules else (),
        verdict=(
            *_verdict(book),
            *drift.verdict(book),
            *flag_summary.verdict(book),
            *(() if book.evaluated_with else refresh_verdict(book)),
            *book.notes,
        ),
        tables=(_agreement(book),),
        comparison=None if book.evaluated_with else book.comparison,
        topics=segment_summary.topics(book, most_rules),
        sections=(_rules(book, most_rules),) if book.rules else (),
        left=_left(book),
        facts=facts(filing, book),
    )


def _uncounted(book: RuleBook, most_rules: int, filing: Filing) -> Summary:
    verdict = ["Evaluate the list to count what it explains, and how often a match is wrong."]
    if any(counted.counts.is_counted for counted in book.rules):
        verdict.append("Where a rule has a precision, that is from before the edit.")
    entries = (_entry(n, counted, book) for n, counted in enumerate(book.rules[:most_rules], 1))
    hidden = [counted.rule.id for counted in book.rules[most_rules:]]
    rest = f"{count(len(hidden), 'more rule')} {verb(len(hidden), 'is', 'are')} not shown here."
    section = Section("Rules", book, tuple(entries), rest if hidden else "", hidden=hidden)
    return Summary(
        headline=f"{count(len(book.rules), 'rule')}, not counted yet.",
        verdict=(*verdict, *book.notes),
        sections=(section,) if book.rules else (),
        facts=facts(filing, book),
    )


def _headline(book: RuleBook) -> str:
    size, fidelity = len(book.rules), book.fidelity
    if not fidelity.rows:
        return "The table is empty."
    if not fidelity.flagged:
        return "No row is flagged."
    if not size and not book.is_edited:
        return f"No rule was found for the {count(fidelity.flagged, 'flagged row')}."
    covered = part_of(fidelity.covered, fidelity.flagged, "flagged row")
    return f"{count(size, 'rule')} {verb(size, 'explains', 'explain')} {covered}."


def _figures(book: RuleBook) -> list[Figure]:
    now, before, held = book.fidelity, book.mined_fidelity, book.holdout
    flag_rate = Figure(now.flagged, now.rows, "of rows are flagged by the model")
    if book.evaluated_with:
        figures = [wrong_matches(now, "on this table", book)]
        if book.has_history:
            explained = f"of flagged rows were explained {then(book)}"
            figures += [wrong_matches_then(book), Figure(before.covered, before.flagged, explained)]
        return of_some_rows(*figures, flag_rate)
    figures = [wrong_matches(now, "in-sample", book)]
    if held:
        figures += [
            wrong_matches(held, "on held-out rows", book),
            Figure(held.covered, held.flagged, "of held-out flagged rows are explained"),
        ]
    return of_some_rows(*figures, flag_rate)


def _verdict(book: RuleBook) -> list[str]:
    if not (book.rules and book.fidelity.rows):
        return []
    sentences = ["A match is wrong when a rule matches a row that the model does not flag."]
    if not (book.holdout or book.evaluated_with):
        sentences.append(
            "No rows were held out, so expect more wrong matches on new rows. "
            "To count them, set holdout, or evaluate the list on another table."
        )
    return sentences


def _agreement(book: RuleBook) -> Table:
    if book.evaluated_with:
        measured = {"now" if book.has_history else "this table": book.fidelity}
        if book.has_history:
            measured[then(book) + " (in-sample)" * (not book.is_edited)] = book.mined_fidelity
    else:
        measured = {"mined rows (in-sample)": book.fidelity}
    if book.holdout:
        measured["held out at mining" if book.evaluated_with else "held-out rows"] = book.holdout
    flagged, others, overall = ["flagged rows"], ["unflagged rows"], ["all rows"]
    for fidelity in measured.values():
        unflagged = fidelity.rows - fidelity.flagged
        left_alone = unflagged - fidelity.wrongly_matched
        flagged.append(part_of(fidelity.covered, fidelity.flagged))
        others.append(part_of(left_alone, unflagged))
        overall.append(part_of(fidelity.covered + left_alone, fidelity.rows))
    model = book.evaluated_with or book.model
    return Table(
        title=f"Fidelity: agreement with the model ({model.description})",
        header=("", *measured),
        rows=(tuple(flagged), tuple(others), tuple(overall)),
    )


def _rules(book: RuleBook, most_rules: int) -> Section:
    shown, hidden = book.rules[:most_rules], book.rules[most_rules:]
    totals = accumulate(counted.counts.added for counted in shown)
    entries = (
        replace(
            _entry(number, counted, book),
            gain=f"adds {count(counted.counts.added, 'flagged row')}",
            total=total,
            so_far=f"{part_of(total, book.fidelity.flagged)} so far",
            outcome=segment_summary.outcome(counted, book),
        )
        for number, (counted, total) in enumerate(zip(shown, totals, strict=True), start=1)
    )
    added = sum(counted.counts.added for counted in hidden)
    rest = (
        f"{count(len(hidden), 'more rule')}, not shown here, "
        f"{verb(len(hidden), 'adds', 'add')} {count(added, 'flagged row')}."
    )
    ids = [counted.rule.id for counted in hidden]
    return Section("Rules", book, tuple(entries), rest if hidden else "", hidden=ids)


def _entry(number: int, counted: CountedRule, book: RuleBook) -> Entry:
    """What is true of a rule wherever it stands in its list."""
    counts, held, bar = counted.counts, counted.held, book.used_settings["min_precision"]
    marks = [WRITTEN] if counted.is_written else []
    entry = Entry(number, counted, condition_lines(counted, book), "not counted", marks=marks)
    if not counts.is_counted:
        return entry
    history: tuple[str, ...] = ()
    if book.evaluated_with:
        history, mark = drift.history(counted, book, "row"), drift.mark(counts, book)
    else:
        mark = drift.held_out_mark(held, book) if held else None
        history = (
            (f"held out: {evidence(held.positives, held.support, 'row', bar)}",) if held else ()
        )
        if book.refresh and counted.rule.id in book.refresh.new:
            marks = [*marks, Mark("new")]
    precision = evidence(counts.positives, counts.support, "row", bar)
    return replace(
        entry, evidence=precision, history=history, marks=[*marks, *filter(None, [mark])]
    )


def _left(book: RuleBook) -> list[str]:
    left = book.fidelity.flagged - book.fidelity.covered
    if not left:
        return [*_left_of_holdout(book), *book.limits]
    rows = part_of(left, book.fidelity.flagged, "flagged row")
    return [
        f"{rows} {verb(left, 'matches', 'match')} no rule of the list.",
        *_left_of_holdout(book),
        *(book.limits or _why_it_ends(book)),
        "Run explain to find tail rules for such rows.",
    ]


def _left_of_holdout(book: RuleBook) -> list[str]:
    held = book.holdout
    if book.evaluated_with or not held or not (left := held.flagged - held.covered):
        return []
    rows = part_of(left, held.flagged, "flagged row")
    return [f"Among the held-out rows, {rows} {verb(left, 'matches', 'match')} no rule."]


def _why_it_ends(book: RuleBook) -> list[str]:
    most = book.used_settings["max_rules"]
    if book.evaluated_with or book.is_edited or most is None or not book.rules:
        return []
    if len(book.rules) >= most:
        return [f"The list is full at max_rules={most}. Raise that for more rules."]
    return ["No further rule added enough to earn a place in it."]
