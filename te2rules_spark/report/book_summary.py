"""What to say about a rule list, freshly mined or counted on other data."""

from __future__ import annotations

from itertools import accumulate

from te2rules_spark.report.summary import (
    Entry,
    Section,
    Summary,
    Table,
    condition_lines,
    history,
    model_change,
)
from te2rules_spark.report.wording import (
    count,
    evidence,
    numbered_rules,
    part_of,
    percent,
    some_of,
    verb,
)
from te2rules_spark.rules.book import CountedRule, RuleBook


def summarize_book(book: RuleBook, most_rules: int) -> Summary:
    """The verdict on the whole list, and its first `most_rules` rules."""
    return Summary(
        headline=_headline(book),
        verdict=(*_verdict(book), *_drift(book), *model_change(book), *_refresh(book), *book.notes),
        tables=(_agreement(book),),
        sections=(_rules(book, most_rules),) if book.rules else (),
        left=tuple(_left(book)),
    )


def _headline(book: RuleBook) -> str:
    size, fidelity = len(book.rules), book.fidelity
    if not fidelity.rows:
        return "The table is empty."
    if not fidelity.flagged:
        return "No row is flagged."
    if not size:
        return f"No rule was found for the {count(fidelity.flagged, 'flagged row')}."
    covered = part_of(fidelity.covered, fidelity.flagged, "flagged row")
    return f"{count(size, 'rule')} {verb(size, 'explains', 'explain')} {covered}."


def _verdict(book: RuleBook) -> list[str]:
    fidelity, holdout = book.fidelity, book.holdout
    others = fidelity.rows - fidelity.flagged
    sentences = []
    if book.rules and others:
        wrong = part_of(fidelity.wrongly_matched, others, "unflagged row")
        if not fidelity.wrongly_matched:
            wrong = f"none of the {count(others, 'unflagged row')}"
        sentences.append(f"The list matches {wrong}.")
    if book.rules and holdout and not book.evaluated_with:
        covered = part_of(holdout.covered, holdout.flagged, "flagged row")
        sentences.append(f"On rows held out of mining, it explains {covered}.")
    return sentences


def _drift(book: RuleBook) -> list[str]:
    now, then = book.fidelity, book.mined_fidelity
    if not (book.evaluated_with and book.rules and now.rows):
        return []
    sentences = [
        f"At mining it explained {part_of(then.covered, then.flagged, 'flagged row')}.",
        f"The model now flags {part_of(now.flagged, now.rows, 'row')}, "
        f"against {part_of(then.flagged, then.rows)} then.",
    ]
    bar = book.used_settings["min_precision"]
    numbered = list(enumerate((counted.counts for counted in book.rules), start=1))
    short = [number for number, counts in numbered if counts.precision < bar]
    idle = [number for number, counts in numbered if not counts.support]
    required = f"the required precision of {percent(bar, bar)}"
    if short:
        falls = verb(len(short), "falls", "fall")
        sentences.append(f"{_some(short, book)} {falls} below {required}: {numbered_rules(short)}.")
    elif len(idle) < len(numbered):
        subject = "Every rule that matches a row" if idle else "Every rule"
        sentences.append(f"{subject} reaches {required}.")
    if idle:
        matches = verb(len(idle), "matches", "match")
        sentences.append(f"{_some(idle, book)} {matches} no row: {numbered_rules(idle)}.")
    return sentences


def _some(numbers: list[int], book: RuleBook) -> str:
    return f"{len(numbers):,} of {count(len(book.rules), 'rule')}"


def _refresh(book: RuleBook) -> list[str]:
    if not book.refresh or book.evaluated_with:
        return []
    kept, retired, new = book.refresh.kept, book.refresh.retired, book.refresh.new
    sentence = (
        f"Refreshed from an earlier list: {count(len(kept), 'rule')} kept, "
        f"{len(retired):,} retired, {len(new):,} new."
    )
    return [sentence, f"Retired: {some_of(retired)}."] if retired else [sentence]


def _agreement(book: RuleBook) -> Table:
    if book.evaluated_with:
        measured = {"now": book.fidelity, "at mining (in-sample)": book.mined_fidelity}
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
    new = set(book.refresh.new if book.refresh else ())
    entries = []
    for number, (counted, total) in enumerate(zip(shown, totals, strict=True), start=1):
        counts = counted.counts
        alarm = _alarm(counted, book) if book.evaluated_with else ""
        is_new = counted.rule.id in new and not book.evaluated_with
        entries.append(
            Entry(
                number=number,
                counted=counted,
                conditions=condition_lines(counted, book),
                evidence=evidence(
                    counts.positives, counts.support, "row", book.used_settings["min_precision"]
                ),
                gain=f"adds {count(counts.added, 'flagged row')}",
                total=total,
                so_far=f"{part_of(total, book.fidelity.flagged)} so far",
                history=history(counted, book, "row") if book.evaluated_with else (),
                tag="new" if is_new else alarm,
                is_alarming=bool(alarm),
            )
        )
    added = sum(counted.counts.added for counted in hidden)
    rest = (
        f"{count(len(hidden), 'more rule')}, not shown here, "
        f"{verb(len(hidden), 'adds', 'add')} {count(added, 'flagged row')}."
    )
    return Section("Rules", book, tuple(entries), rest if hidden else "")


def _alarm(counted: CountedRule, book: RuleBook) -> str:
    counts, bar = counted.counts, book.used_settings["min_precision"]
    if not counts.support:
        return "idle"
    if counts.precision >= bar:
        return "below min_support" if counts.support < book.used_settings["min_support"] else ""
    could_be_chance = counts.precision_interval()[1] >= bar
    return f"below {percent(bar, bar)}" + (", perhaps by chance" if could_be_chance else "")


def _left(book: RuleBook) -> list[str]:
    left = book.fidelity.flagged - book.fidelity.covered
    if not left:
        return list(book.limits)
    rows = part_of(left, book.fidelity.flagged, "flagged row")
    return [
        f"{rows} {verb(left, 'matches', 'match')} no rule of the list.",
        *(book.limits or _why_it_ends(book)),
        "Run explain to find tail rules for such rows.",
    ]


def _why_it_ends(book: RuleBook) -> list[str]:
    most = book.used_settings["max_rules"]
    if book.evaluated_with or most is None or not book.rules:
        return []
    if len(book.rules) >= most:
        return [f"The list is full at max_rules={most}. Raise that for more rules."]
    return ["No further rule added enough to earn a place in it."]
