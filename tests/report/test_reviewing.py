"""What a reviewer who must sign a report looks for, in headless Chromium."""

import shutil
import subprocess
from dataclasses import replace

import pytest

from te2rules_spark.report.account import show_explanation
from te2rules_spark.report.html import book_html, comparison_html, explain_html
from te2rules_spark.rules.book import Counts, DriverTotal
from tests.report import books

pytestmark = pytest.mark.slow

SHOWN_RULES = ".rules tbody tr:not([hidden]) .rank"


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def test_wrong_matches_lead_the_page_and_each_rule_has_its_held_out_figure(visit):
    page = visit(book_html(books.overfitted_book()))
    assert texts(page, ".tiles li")[:2] == [
        "0.95% of matches are wrong in-sample 11 of 1,161",
        "31.0% of matches are wrong on held-out rows 31 of 100",
    ]
    assert texts(page, ".tiles .amber") == ["31.0%"]
    assert page.locator(".tiles").bounding_box()["y"] < 200
    assert "held out: 40 of 70 such rows are flagged (57.1%)" in texts(page, ".rules tbody tr")[0]
    assert texts(page, ".tag") == ["held out: below 95%, beyond chance"]
    assert "11 of 80 flagged rows (13.8%) match no rule" in page.inner_text("#left + p")


def test_a_failed_gate_and_then_a_change_of_flag_rate_come_first(visit):
    book = replace(books.evaluated_book(), alarm="The flag rate has tripled.")
    run = books.explain_run(listed=book)
    for html in (book_html(book, books.FILING), explain_html(run, books.FILING)):
        page = visit(html)
        assert page.title().startswith("Failed.")
        assert texts(page, "main > :is(p, h1)")[:2] == [
            "This run failed the gate min_fidelity. 0.9, where it is 0.99.",
            "The flag rate has tripled.",
        ]
    passed = replace(books.FILING, gates=books.FILING.gates[:1])
    assert not texts(visit(book_html(books.small_book(), passed)), ".alert")
    assert texts(visit(explain_html(books.explain_run(failure="Too few."))), ".alert") == [
        "Too few."
    ]


def test_a_page_names_what_it_is_about(visit):
    def facts(html):
        page = visit(html)
        return dict(zip(texts(page, "dt"), texts(page, "dd"), strict=True))

    known = facts(explain_html(books.explain_run(), replace(books.FILING, refreshed=True)))
    assert (
        known.items()
        >= {
            "Date": "2027-01-03",
            "Run": "20270104T020000Z-a0a4f1",
            "Table": "risk.queue where day = '2027-01-03'",
            "Reference": "risk.accounts",
            "Model": "XGBoost, 300 trees (aaaaaaaaaaaa), from models:/abuse/7",
        }.items()
    )
    assert "refreshed in this run" in known["Refresh"]
    from_api = facts(book_html(books.refreshed_book()))
    assert list(from_api) == ["Model", "List", "Refresh", "Page made"]
    assert from_api["List"] == known["List"]
    compared = facts(comparison_html(books.refreshed_book().comparison, "may.json", "june.json"))
    assert (compared["Earlier list"], compared["Newer list"]) == ("may.json", "june.json")


def test_a_search_for_a_rule_that_is_not_written_out_says_where_it_is(visit):
    run = books.explain_run(tail_size=230)
    page, wanted = visit(explain_html(run)), run.tail.rules[200].rule.id
    page.fill("input", wanted)
    said = f"{wanted} is a tail rule that is not shown here. It is in tail.json."
    assert page.inner_text("output").endswith(said)
    page.fill("input", "r000000000000")
    assert page.inner_text("output") == "0 of 203 rules shown here. The others are in tail.json."


def test_features_are_ranked_by_contribution_beside_their_use(visit):
    assert texts(visit(book_html(books.weighed_book())), ".features tbody tr") == [
        "income 36.0% 1 150 of 1,200 (12.5%)",
        "Years as a customer not cited 32.0% 0",
        "logins 20.0% 2 160 of 1,200 (13.3%)",
        "country 10.0% 1 990 of 1,200 (82.5%)",
        "age 2.0% 1 990 of 1,200 (82.5%)",
    ]


def test_a_feature_counts_the_rules_that_a_click_on_it_shows(visit):
    page = visit(explain_html(books.explain_run(tail_size=230)))
    page.fill("input", "an earlier search")
    counts = texts(page, ".features .used")
    assert "202 and 30 not shown" in counts
    for button, said in zip(page.locator(".features button").all(), counts, strict=True):
        button.click()
        assert page.locator(SHOWN_RULES).count() == int(said.split()[0])


PAGES = {
    "list": lambda: book_html(books.overfitted_book(), books.FILING),
    "features": lambda: book_html(books.weighed_book()),
    "segments": lambda: book_html(books.segmented_book("a_name_with_no_spaces_" * 8)),
    "refresh": lambda: book_html(books.refreshed_book()),
    "uncounted": lambda: book_html(books.written_book()),
    "explain": lambda: explain_html(books.explain_run(drivers=(DriverTotal("age", 9, 90, 0.5),))),
    "comparison": lambda: comparison_html(books.refreshed_book().comparison),
    "card": lambda: show_explanation(books.explanation()).to_html(),
}


@pytest.mark.parametrize("kind", PAGES)
def test_on_a_phone_nothing_is_cut_off(visit, kind):
    page = visit(PAGES[kind](), viewport={"width": 390, "height": 800})
    is_cut = "e => e.getBoundingClientRect().right > 390 || e.scrollWidth > e.clientWidth + 1"
    cut = f"all => all.filter({is_cut}).map(e => e.textContent)"
    assert page.locator("html, .scroll, td, li, dd").evaluate_all(cut) == []


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not on PATH")
def test_print_has_every_rule_with_its_sql_and_headings_and_names_the_filter(visit):
    book = books.long_book(30)
    page = visit(book_html(book))
    page.fill("input", book.rules[4].rule.id)
    printed = subprocess.run(["pdftotext", "-", "-"], input=page.pdf(), capture_output=True)
    sheets = [" ".join(sheet.split()) for sheet in printed.stdout.decode().split("\f")]
    whole, with_rules = " ".join(sheets), [sheet for sheet in sheets if "· SQL" in sheet]
    assert f'The filter "{book.rules[4].rule.id}" was on. All rules are printed' in whole
    assert all(counted.rule.id in whole for counted in book.rules)
    assert whole.count("`logins`") == 30
    assert len(with_rules) > 2 and all("Beyond the rules" in sheet for sheet in with_rules)


def test_after_going_back_the_filter_and_the_rules_agree(visit):
    page = visit(book_html(books.evaluated_book()))
    page.fill("input", "logins")
    page.select_option("[name=mark]", "idle")
    page.goto("about:blank")
    page.go_back()
    page.get_by_text("1 of 3 rules", exact=True).wait_for()
    assert (page.input_value("input"), texts(page, SHOWN_RULES)) == ("logins", ["3"])


def test_a_sort_shows_the_top_of_the_list(visit):
    page = visit(book_html(books.long_book(50)))
    box = page.locator(".scroll").first
    box.evaluate("e => e.scrollTop = 1500")
    page.get_by_role("button", name="Precision").click()
    assert box.evaluate("e => e.scrollTop") == 0


def test_firm_falls_stand_out_and_can_be_filtered(visit):
    book = books.evaluated_book()
    now = [Counts(2000, 1899, 800), Counts(2000, 1700, 90), Counts(3, 0)]
    rules = tuple(replace(r, counts=c) for r, c in zip(book.rules, now, strict=True))
    page = visit(book_html(replace(book, rules=rules)))
    fills = page.locator(".tag").evaluate_all(
        "all => all.map(e => getComputedStyle(e).backgroundColor)"
    )
    assert fills[0] != fills[1] == fills[2]
    assert texts(page, ".axis") == ["80% 100%"] * 3
    assert page.locator(".drift path").count() == 1  # The rule that is off the scale.
    page.select_option("[name=mark]", "below 95%, beyond chance")
    assert texts(page, SHOWN_RULES) == ["2", "3"]


def test_the_copy_button_resets(visit):
    page = visit(book_html(books.small_book()), permissions=["clipboard-write"])
    page.locator("summary").first.click()
    page.get_by_role("button", name="Copy").click()
    page.get_by_role("button", name="Copied").wait_for()
    page.get_by_role("button", name="Copy", exact=True).wait_for()
    assert texts(page, ".copy:visible") == ["Copy"]


def test_a_rule_that_is_set_aside_gives_its_cause(visit):
    tags = texts(visit(explain_html(books.explain_run())), ".tag")
    assert [tag for tag in tags if "aside" in tag] == [
        "set aside: precision below 95%, beyond chance",
        "set aside: matches no account",
    ]


def test_conditions_come_in_the_order_of_their_weight(visit):
    rule = replace(books.small_book().rules[0], telling=(1, 0), counts=Counts(1, 0))
    page = visit(book_html(books.book_of([rule], left=1)))
    assert texts(page, ".condition") == ["if country in (DE, FR)", "and age >= 30"]
    assert "0 of 1 such row is flagged" in page.inner_text(".rules")
    drivers = (DriverTotal("country", 9, 9, 0.9), DriverTotal("age", 1, 9, 0.2))
    tail = texts(visit(explain_html(books.explain_run(1, drivers=drivers))), ".condition")[-3:]
    assert [line.split()[1] for line in tail] == ["country", "age", "logins"]


def test_segments_are_pooled_and_outcomes_are_set_apart_from_agreement(visit):
    page = visit(book_html(books.segmented_book()))
    assert "a@b.example" not in page.content()
    rows = texts(page, ".figures tbody tr")
    assert any(row.startswith("south 0.75% 299 of 39,992 · 0.67% to 0.84%") for row in rows)
    assert any(row.startswith("rule 1 north 1.4% 700 of 50,000") for row in rows)
    assert not any(row.startswith("rule 2") for row in rows)  # Its intervals overlap.
    assert texts(page, ".rules .outcome")[:2] == [
        "Real outcome: defaulted = 1",
        "320 of 800 (40.0%), 95% interval 36.7% to 43.4%",
    ]


def test_a_refresh_gives_each_retired_rule_its_cause_and_successor(visit):
    book = books.refreshed_book()
    for html in (book_html(book), comparison_html(book.comparison)):
        assert texts(visit(html), ".retired td") == [
            "Was rule 2 if logins >= 90 r0123456789ab",
            "Its precision fell to 80%.",
            f"Rule 3 {book.rules[2].rule.id} logins >= 90 became >= 100",
        ]
