"""The pages as a reader gets them, in headless Chromium."""

from dataclasses import replace

import pytest

from te2rules_spark.cli.gates import Gate
from te2rules_spark.report.account import show_explanation
from te2rules_spark.report.html import book_fragment, book_html, comparison_html, explain_html
from te2rules_spark.report.wording import printable
from te2rules_spark.rules.sql import rule_sql
from tests.report import books

pytestmark = pytest.mark.slow

SHOWN_RULES = ".rules tbody tr:not([hidden]) .rank"


def in_host(fragment, style="", body=""):
    return (
        f"<!DOCTYPE html><meta charset=utf-8><style>{style}</style><body {body}>"
        f"<p id=own class='faint headline'>host</p><div class=output>{fragment}</div>"
    )


def style_of(page, selector):
    return page.locator(selector).first.evaluate(
        "e => { const s = getComputedStyle(e); "
        "return Object.fromEntries([...s].map(name => [name, s.getPropertyValue(name)])) }"
    )


def test_without_scripts_the_report_is_whole_and_has_no_dead_controls(visit):
    book = books.small_book()
    page = visit(book_html(book), java_script_enabled=False)
    assert page.inner_text("h1") == "3 rules explain 1,150 of 1,200 flagged rows (95.8%)."
    assert page.locator(".condition").all_inner_texts()[:2] == [
        "if  age >= 30",
        "and country in (DE, FR)",
    ]
    assert page.get_by_role("img", name="Fidelity against number of rules").is_visible()
    page.locator("summary").first.click()
    assert page.locator(".sql").first.inner_text() == rule_sql(book.rules[0].rule, book.columns)
    assert page.locator("button:visible, input:visible, select:visible").count() == 0


def test_rules_sort_and_filter(visit):
    page = visit(book_html(books.small_book()))
    shown = page.locator(SHOWN_RULES)
    page.get_by_role("button", name="Precision").click()
    assert shown.all_inner_texts() == ["3", "1", "2"]
    page.get_by_role("button", name="Precision").click()
    assert shown.all_inner_texts() == ["2", "1", "3"]
    page.fill("input", "Country in")
    assert (shown.all_inner_texts(), page.inner_text("output")) == (["1"], "1 of 3 rules")
    page.get_by_role("button", name="logins").click()
    assert shown.all_inner_texts() == ["2", "3"]
    page.select_option("[name=feature]", "")
    assert shown.count() == 3


def test_a_click_copies_the_exact_sql(visit):
    book = books.hostile_book()
    page = visit(book_html(book), permissions=["clipboard-read", "clipboard-write"])
    page.click("summary")
    page.click(".copy")
    page.get_by_text("Copied", exact=True).wait_for()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == rule_sql(book.rules[0].rule, book.columns)


def hostile_pages():
    name, value, book = books.HOSTILE_NAME, books.HOSTILE_VALUE, books.hostile_book()
    book = replace(book, settings={**book.settings, "target": value})
    run = books.explain_run(listed=book, accounts={book.rules[0].rule.id: 10}, notes=(value,))
    reasons = [{"feature": name, "value": value, "condition": name}]
    row = books.explanation(account_id=value, reasons=reasons, **{name: value})
    segmented = books.segmented_book(name)
    breakdown = replace(segmented.breakdown, by=(value,), outcome=value)
    filing = replace(books.FILING, model=value, gates=[Gate(name, False, value)])
    refreshed = books.refreshed_book(f"{name} = {value}")
    return {
        "segments": book_html(replace(segmented, breakdown=breakdown)),
        "filing": book_html(books.small_book(alarm=value), filing),
        "comparison": comparison_html(refreshed.comparison),
        "list": book_html(book),
        "explain": explain_html(run),
        "fragment": in_host(book_fragment(book)),
        "account": in_host(show_explanation(row)._repr_html_()),
    }


@pytest.mark.parametrize(
    "kind", ["list", "explain", "fragment", "account", "segments", "filing", "comparison"]
)
def test_markup_in_names_and_values_stays_text(visit, kind):
    page = visit(hostile_pages()[kind])
    text = page.inner_text("body")
    assert printable(books.HOSTILE_NAME) in text
    assert books.HOSTILE_VALUE in text
    assert page.title() != "hacked"
    assert page.locator("img, .te2rules script").count() == 0


def test_a_fragment_and_its_notebook_leave_each_other_alone(visit):
    fragment = book_fragment(books.small_book())
    loud = "body {letter-spacing: 5px} .output td, .output code {text-align: right; color: red}"
    alone = style_of(visit(in_host("")), "#own")
    calm, styled = visit(in_host(fragment)), visit(in_host(fragment, loud))
    assert style_of(calm, "#own") == alone
    for selector in (".te2rules td", ".te2rules code"):
        assert style_of(styled, selector) == style_of(calm, selector)


def test_the_theme_follows_the_system_or_the_notebook_and_reaches_the_charts(visit):
    html, fragment = book_html(books.small_book()), book_fragment(books.small_book())
    light, dark = visit(html, color_scheme="light"), visit(html, color_scheme="dark")
    assert style_of(light, "polyline")["stroke"] != style_of(dark, "polyline")["stroke"]
    assert style_of(light, "h1")["color"] != style_of(dark, "h1")["color"]
    lab = visit(in_host(fragment, body="data-jp-theme-light=false"), color_scheme="light")
    assert style_of(lab, ".headline:not(#own)")["color"] == style_of(dark, "h1")["color"]


def test_print_is_on_white_and_cuts_off_no_rule(visit):
    page = visit(book_html(books.long_book(50)), color_scheme="dark")
    is_cut = "e => e.scrollHeight > e.clientHeight"
    assert page.locator(".scroll").first.evaluate(is_cut)
    page.emulate_media(media="print")
    assert not page.locator(".scroll").first.evaluate(is_cut)
    assert style_of(page, "main")["background-color"] == "rgb(255, 255, 255)"
    assert not page.is_visible("input")


def test_1500_rules_are_all_there_and_one_can_be_found(visit):
    book = books.long_book(1500)
    page = visit(book_html(book))
    assert page.locator(SHOWN_RULES).count() == 1500
    page.fill("input", book.rules[1233].rule.id)
    assert page.locator(SHOWN_RULES).all_inner_texts() == ["1234"]


def test_drift_is_marked_on_the_rules_that_have_it(visit):
    page = visit(book_html(books.evaluated_book()))
    assert page.locator(".tag").all_inner_texts() == ["below 95%, beyond chance", "idle"]
    decayed = page.locator(".drift").nth(1)
    now, bar, then = (decayed.locator(p).bounding_box()["x"] for p in (".fill", ".bar", ".then"))
    assert now < bar < then
