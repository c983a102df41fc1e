import re
from dataclasses import replace

from te2rules_spark.report.terminal import book_text, comparison_text, explain_text
from te2rules_spark.rules.book import Counts, Fidelity, Refresh
from te2rules_spark.rules.flags import Budget
from tests.report import books


def flat(text):
    return " ".join(text.split())


def test_a_list_opens_with_its_verdict_and_gives_a_condition_a_line():
    text = book_text(books.small_book())
    assert text.startswith("3 rules explain 1,150 of 1,200 flagged rows (95.8%).\n")
    assert text.splitlines()[1] == "  0.95%   of matches are wrong in-sample (11 of 1,161)"
    assert "No rows were held out" in text
    lines = [line.strip() for line in text.splitlines()]
    start = lines.index("if  income is missing")
    assert lines[start + 1 : start + 4] == [
        "and logins <= 2 or missing",
        "200 of 200 such rows are flagged (100%)",
        "adds 150 flagged rows: 1,140 of 1,200 (95.0%) so far",
    ]
    assert "50 of 1,200 flagged rows (4.2%) match no rule" in text


def test_held_out_figures_stand_apart_from_in_sample_ones():
    text = flat(book_text(books.small_book(holdout=Fidelity(1000, 20, 18, 1))))
    assert "mined rows (in-sample) held-out rows" in text
    assert "flagged rows 1,150 of 1,200 (95.8%) 18 of 20 (90.0%)" in text
    assert "unflagged rows 99,989 of 100,000 (99.99%) 979 of 980 (99.9%)" in text
    assert "all rows 101,139 of 101,200 (99.9%) 997 of 1,000 (99.7%)" in text


def test_an_evaluated_list_sets_then_against_now():
    text = flat(book_text(books.evaluated_book()))
    assert "flagged rows 890 of 1,300 (68.5%) 1,150 of 1,200 (95.8%)" in text
    assert (
        "1 of 3 rules falls below the required precision of 95%, beyond chance: number 2." in text
    )
    assert "1 of 3 rules matches no row: number 3." in text
    assert (
        "120 of 200 such rows are flagged (60.0%) 95% interval 53.1% to 66.5%; "
        "at mining, 200 of 200 such rows were flagged (100%)"
    ) in text
    assert "model has changed" not in text


def test_a_shortfall_that_chance_could_explain_is_marked_so():
    book = books.evaluated_book()
    rules = (replace(book.rules[0], counts=Counts(2000, 1899, 1899, 101)),)
    text = book_text(replace(book, rules=rules))
    assert "[below 95%, perhaps by chance]" in text
    assert "(95.0%)" not in text
    # A rule that is right 95% of the time misses one of two rows on one night in ten.
    rules = (replace(book.rules[0], counts=Counts(2, 1, 1, 1)),)
    assert "[below 95%, perhaps by chance]" in book_text(replace(book, rules=rules))


def test_another_model_is_named():
    text = flat(book_text(books.evaluated_book(books.RETRAINED)))
    assert "mined from XGBoost, 300 trees (aaaaaaaaaaaa)" in text
    assert "against XGBoost, 400 trees (bbbbbbbbbbbb)" in text


def test_a_refresh_says_what_was_kept_retired_and_new():
    book = books.small_book()
    *kept, new = (counted.rule.id for counted in book.rules)
    text = book_text(replace(book, refresh=Refresh(tuple(kept), ("r0ld",), (new,))))
    assert "2 rules kept, 1 retired, 1 new.\nRetired: r0ld." in text
    assert re.findall(r"(\w+)  \[new\]", text) == [new]


def test_an_empty_list_says_why():
    text = book_text(books.book_of([], left=7, notes=("A note.",), limits=("Raise time_limit.",)))
    assert text.startswith("No rule was found for the 7 flagged rows.\n\nA note.")
    assert "Raise time_limit." in text
    assert book_text(books.book_of([])).startswith("No row is flagged.")
    assert book_text(books.book_of([], others=0)).startswith("The table is empty.")


def test_a_list_that_leaves_rows_says_why_it_ends():
    book = books.small_book()
    full = replace(book, settings={**book.settings, "max_rules": 3})
    assert "No further rule added enough" in book_text(book)
    assert "full at max_rules=3" in book_text(full)
    assert "No further rule" not in book_text(replace(book, limits=("Raise time_limit.",)))


def test_a_long_list_is_cut_and_the_rest_accounted_for():
    book = books.long_book(1500)
    text = book_text(book, most_rules=4)
    rest = book.fidelity.covered - sum(counted.counts.added for counted in book.rules[:4])
    assert len(re.findall(r"\br[0-9a-f]{12}\b", text)) == 4
    assert f"1,496 more rules, not shown here, add {rest:,} flagged rows." in text


def test_names_cannot_steer_the_terminal():
    text = book_text(books.hostile_book())
    assert "\x1b" not in text
    assert r"\x1b[2J" in text


def test_a_run_of_explain_accounts_for_every_flagged_account():
    run = books.explain_run(unexplained=2, reused=1, limits=("Raise time_limit.",))
    text = flat(explain_text(run))
    assert text.startswith("9,959 of 9,961 flagged accounts (99.98%) are explained.")
    assert "list 790 of 9,961 (7.9%) 1 " in text
    assert "tail 9,169 of 9,961 (92.0%) 3 " in text
    assert "1 of 3 tail rules (33.3%) came from the previous run." in text
    assert "is set aside (precision below 95%, beyond chance): number 2." in text
    assert "is set aside (matches no account): number 3." in text
    assert text.endswith("2 of 9,961 flagged accounts (0.020%) have no rule. Raise time_limit.")


def test_the_share_of_well_supported_rules_counts_accounts():
    run = books.explain_run(tail_size=2000)
    firm = sum(c.counts.added for c in run.tail.rules if c.counts.support >= 30)
    assert 0 < firm < run.by_tail
    assert f"2,000 {firm:,} of {run.by_tail:,}" in flat(explain_text(run))


def test_stored_counts_are_called_so():
    assert "those of the mining run" in explain_text(books.explain_run(counted_here=False))


def test_a_night_with_nothing_flagged_is_one_sentence():
    run = books.explain_run(tail_size=0, flagged=0, accounts={})
    assert explain_text(run) == "No account is flagged."


def test_a_failed_gate_and_a_change_of_flag_rate_come_before_the_headline():
    book = replace(books.evaluated_book(), alarm="The flag rate has tripled.")
    run = books.explain_run(listed=book)
    for text in (book_text(book, filing=books.FILING), explain_text(run, filing=books.FILING)):
        assert text.splitlines()[:2] == [
            "This run failed the gate min_fidelity. 0.9, where it is 0.99.",
            "The flag rate has tripled.",
        ]


def test_a_budget_and_the_uncited_share_are_in_both_reports():
    book = replace(books.weighed_book(), budget=Budget(0.0125, 0.78125, 101_200, 1200))
    for text in map(flat, (book_text(book), explain_text(books.explain_run(listed=book)))):
        assert "budget of 1.25% gives the threshold 0.78125, which flags 1,200 of 101,200" in text
        assert "cite: false (Years as a customer) holds 32.0% of the contributions" in text
    assert "may still be used by the model" in flat(book_text(replace(book, contributions=None)))


def test_segments_have_intervals_and_outcomes_stand_apart():
    text = flat(book_text(books.segmented_book()))
    assert (
        "north 1,000 of 50,000 (2.0%) 750 of 1,000 (75.0%) 750 of 800 (93.8%) "
        "1.9% to 2.1% 72.2% to 77.6% 91.9% to 95.2%"
    ) in text
    assert "(2 small segments)" in text and "a@b.example" not in text
    assert "Real outcomes: defaulted = 1 These rates come from the table's labels" in text
    assert re.findall(r"real outcome: (.*?) adds", text) == [
        "320 of 800 (40.0%), 95% interval 36.7% to 43.4%",
        "withheld: under 10 labelled rows",
        "no labelled row",
    ]


def test_an_edited_list_shows_only_what_was_counted():
    text = book_text(books.written_book())
    assert text.startswith("2 rules, not counted yet.")
    assert re.findall(r"[\d.]+%", text) == ["99.0%"]
    assert flat(text).endswith(
        "[written by hand] if income is missing and logins <= 2 or missing not counted"
    )


def test_an_edited_list_is_never_said_to_be_mined():
    book = replace(books.evaluated_book(books.RETRAINED), is_edited=True)
    assert not re.search("mining|mined|in-sample", book_text(book))
    rules = tuple(replace(counted, mined=counted.counts) for counted in book.rules)
    first = replace(book, rules=rules, mined_fidelity=book.fidelity, model=books.RETRAINED)
    assert "first counted" in book_text(book) and "first counted" not in book_text(first)
    assert "[below 95%, beyond chance]" in book_text(first)


def test_a_refresh_and_a_comparison_give_retired_rules_in_words():
    book = books.refreshed_book()
    compared = flat(comparison_text(book.comparison))
    for text in (flat(book_text(book)), compared):
        assert "2 rules kept, 1 retired, 1 new." in text
        assert (
            "if logins >= 90 Its precision fell to 80%. Its closest successor is rule 3 "
            f"({book.rules[2].rule.id}). logins >= 90 became >= 100"
        ) in text
    assert re.search("New rules 3.*logins >= 100 Kept rules 1.*age >= 30", compared)
