"""Records for the reports to show, with counts that add up."""

import random
from dataclasses import replace

from te2rules_spark.cli.gates import Gate
from te2rules_spark.report.filing import Filing
from te2rules_spark.rules.book import (
    NO_MODEL,
    CountedRule,
    Counts,
    ExplainSummary,
    Fidelity,
    ModelId,
    Refresh,
    RuleBook,
    Stage,
)
from te2rules_spark.rules.column import Column
from te2rules_spark.rules.comparison import Comparison, Described, Retired
from te2rules_spark.rules.counts import UNCOUNTED
from te2rules_spark.rules.flags import Contribution, Contributions
from te2rules_spark.rules.rule import Categories, Missing, Range, Rule
from te2rules_spark.rules.segments import Breakdown, Outcomes, Rate, Segment
from te2rules_spark.settings import Settings

MODEL = ModelId("XGBoost, 300 trees", "a" * 64)
RETRAINED = ModelId("XGBoost, 400 trees", "b" * 64)
HOSTILE_NAME = "<img src=x onerror=\"document.title='hacked'\">\x1b[2J{{ 7*7 }}"
HOSTILE_VALUE = "</script></style><script>document.title='hacked'</script>'\"&amp;"
COLUMNS = {
    column.name: column
    for column in [
        Column("age", "integer"),
        Column("logins", "integer"),
        Column("income", "float64"),
        Column("country", "string"),
        Column(HOSTILE_NAME, "string"),
    ]
}

FILING = Filing(
    "20270104T020000Z-a0a4f1",
    "2027-01-03",
    "models:/abuse/7",
    {
        "data": {"source": "risk.queue", "where": "day = '2027-01-03'"},
        "reference": {"source": "risk.accounts", "where": None},
        "rules": "lists/rules.json",
    },
    [
        Gate("not_empty", True, "It has rows."),
        Gate("min_fidelity", False, "0.9, where it is 0.99."),
    ],
)


def counted(conditions, support, positives, added):
    counts = Counts(support, positives, added, support - positives)
    return CountedRule(Rule(tuple(conditions)), counts, counts, tuple(range(len(conditions))))


def book_of(rules, left=0, others=100_000, **fields):
    covered = sum(rule.counts.added for rule in rules)
    wrong = sum(rule.counts.added_others for rule in rules)
    fidelity = Fidelity(others + covered + left, covered + left, covered, wrong)
    settings = Settings().model_dump()
    return RuleBook(tuple(rules), COLUMNS, settings, MODEL, fidelity, fidelity, **fields)


def small_book(**fields):
    rules = [
        counted([Range("age", above=29.5), Categories("country", ("DE", "FR"))], 1000, 990, 990),
        counted([Missing("income"), Range("logins", at_most=2, or_missing=True)], 200, 200, 150),
        counted([Range("logins", above=99.5)], 23, 22, 10),
    ]
    stages = (Stage(1, 400, 12, 900, 0.2), Stage(2, 9000, 80, 1150, 1.5))
    return book_of(rules, left=50, stages=stages, seconds={"read": 2.0, "search": 1.7}, **fields)


def long_book(size, seed=0):
    generator = random.Random(seed)
    rules = []
    for number in range(1, size + 1):
        conditions = [
            Range("logins", above=seed * size + number),
            Range("age", at_most=generator.randrange(18, 90)),
            Categories("country", tuple(generator.sample(["DE", "FR", "US", "BR"], 2))),
        ]
        added = 1 + 5000 // number
        rules.append(counted(conditions, 2 * added + added // 20, 2 * added, added))
    return book_of(rules, others=1_000_000)


def hostile_book():
    rule = counted([Categories(HOSTILE_NAME, (HOSTILE_VALUE,))], 10, 10, 10)
    return book_of([rule], notes=(HOSTILE_VALUE,), limits=(HOSTILE_NAME,))


def evaluated_book(model=MODEL):
    """The first rule holds, the second has decayed and the third matches nothing."""
    book = small_book()
    now = [Counts(800, 790, 790, 10), Counts(200, 120, 100, 80), Counts(0, 0)]
    rules = tuple(replace(r, counts=c) for r, c in zip(book.rules, now, strict=True))
    fidelity = Fidelity(90_000, 1300, 890, 90)
    return replace(book, rules=rules, fidelity=fidelity, evaluated_with=model)


def overfitted_book():
    """It covers every mined row, and 31% of its held-out matches are wrong."""
    book = small_book(holdout=Fidelity(20_000, 80, 69, 31))
    held = [Counts(70, 40), Counts(29, 28), Counts(1, 1)]
    rules = tuple(replace(r, held=c) for r, c in zip(book.rules, held, strict=True))
    return replace(book, rules=rules, fidelity=replace(book.fidelity, flagged=1150))


def weighed_book():
    """The model responds most to income, which few rules use, and next to an uncited column."""
    weights = {"income": 3.6, "tenure": 3.2, "logins": 2.0, "country": 1.0, "age": 0.2}
    columns = tuple(Contribution(name, weight, weight) for name, weight in weights.items())
    features = {"tenure": {"cite": False, "label": "Years as a customer"}}
    return small_book(contributions=Contributions(500, columns), overrides={"features": features})


def segmented_book(name="north"):
    book = evaluated_book()
    first, second, _ = (counted.rule.id for counted in book.rules)

    def segment(value, counts, hits, outcomes=None):
        support = {first: hits[0], second: hits[1]}
        return Segment((value,), *counts, support, support, outcomes)

    known = Outcomes(Rate(900, 50_000), Rate(500, 1000), Rate(400, 800))
    segments = (
        segment(name, (50_000, 1000, 750, 50), (700, 100), known),
        segment("south", (39_992, 299, 140, 40), (100, 100), replace(known, matched=None)),
        segment("a@b.example", (8, 1, 0, 0), (0, 0), known),
    )
    pool = replace(segments[2], values=(), pooled=2)
    outcomes = Outcomes(Rate(1800, 90_000), Rate(650, 1300), Rate(441, 980))
    shared = Breakdown(
        ("region",),
        (*segments[:2], pool),
        "defaulted",
        "defaulted = 1",
        outcomes,
        {first: Rate(320, 800)},
    )
    return replace(book, breakdown=shared, whole_breakdown=replace(shared, segments=segments))


def written_book():
    """A mined rule and a written one, which were never counted as a list."""
    unknown = Counts(*[UNCOUNTED] * 4)
    mined, written, _ = small_book().rules
    rules = (
        replace(mined, counts=replace(mined.counts, added=UNCOUNTED, added_others=UNCOUNTED)),
        replace(written, counts=unknown, mined=unknown, is_written=True),
    )
    fidelity = Fidelity(*[UNCOUNTED] * 4)
    settings = Settings().model_dump()
    return RuleBook(rules, COLUMNS, settings, NO_MODEL, fidelity, fidelity, is_edited=True)


def refreshed_book(condition="logins >= 90"):
    book = small_book()
    ids = [counted.rule.id for counted in book.rules]
    kept = (
        Described(ids[0], 1, ("age >= 30", "country in (DE, FR)")),
        Described(ids[1], 2, ("income is missing", "logins <= 2 or missing")),
    )
    new = Described(ids[2], 3, ("logins >= 100",))
    old = Described("r0123456789ab", 2, (condition,))
    retired = Retired(old, "Its precision fell to 80%.", new, (f"{condition} became >= 100",))
    refresh = Refresh(tuple(ids[:2]), (old.id,), (new.id,))
    return replace(book, refresh=refresh, comparison=Comparison(kept, (retired,), (new,)))


def explain_run(tail_size=3, unexplained=0, **fields):
    listed, tail = evaluated_book(), long_book(tail_size, seed=1)
    accounts = {rule.rule.id: rule.counts.added for rule in tail.rules}
    accounts[listed.rules[0].rule.id] = 790
    flagged = sum(accounts.values()) + unexplained
    aside = tuple(rule.rule.id for rule in listed.rules[1:])
    run = ExplainSummary(listed, tail, True, 900_000, flagged, accounts, set_aside=aside)
    return replace(run, **fields)


def explanation(**fields):
    return {
        "account_id": "007",
        "score": 0.98765,
        "status": "list",
        "rule_id": "r0123456789ab",
        "rule_text": "age >= 30 and income is missing",
        "rule_sql": "`age` >= 30 AND `income` IS NULL",
        "support": 23,
        "positives": 22,
        "precision": 22 / 23,
        "counted_on": "this run",
        "reasons": [
            {"feature": "income", "value": None, "condition": "income is missing"},
            {"feature": "age", "value": "41", "condition": "age >= 30"},
        ],
        **fields,
    }
