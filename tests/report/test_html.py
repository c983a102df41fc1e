import re
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from te2rules_spark.report.book_summary import summarize_book
from te2rules_spark.report.charts import feature_use, fidelity_chart, trade_off_chart
from te2rules_spark.report.html import book_fragment, book_html, explain_html
from te2rules_spark.rules.book import Counts, Fidelity
from tests.report import books

ROOT = Path(__file__).parents[2]


def counted_on(fidelity):
    book = books.evaluated_book()
    rules = tuple(replace(counted, counts=Counts(0, 0)) for counted in book.rules)
    return replace(book, rules=rules, fidelity=fidelity)


EDGE_CASES = {
    "no rows": books.book_of([], others=0),
    "nothing flagged": books.book_of([]),
    "no rule found": books.book_of([], left=5),
    "all flagged": books.book_of([books.counted([], 9, 9, 9)], others=0),
    "empty holdout": books.small_book(holdout=Fidelity(0, 0, 0, 0)),
    "evaluated on no rows": counted_on(Fidelity(0, 0, 0, 0)),
    "evaluated with nothing flagged": counted_on(Fidelity(10, 0, 0, 0)),
    "evaluated with nothing matched": counted_on(Fidelity(10, 3, 0, 0)),
}


@pytest.mark.parametrize("book", EDGE_CASES.values(), ids=EDGE_CASES)
def test_shares_of_no_rows_never_show_as_numbers(book):
    run = books.explain_run(tail_size=0, listed=book, accounts={}, set_aside=())
    for page in (book_html(book), book_fragment(book), explain_html(run)):
        assert not re.search(r"\b(nan|inf|None)\b", page)
        assert "not the chance of fraud" in page


def test_a_list_that_was_not_counted_has_no_figure_of_its_own():
    book = books.written_book()
    for page in (book_html(book), book_fragment(book)):
        body = page[page.index("</style>") :]
        assert not re.search(r"\b(nan|uncounted|None|Recall|adds)\b|<svg|class=.meter", body)
        assert "990 of 1,000 such rows" in body


def test_the_curves_follow_the_running_totals():
    book = books.small_book()
    flagged, unflagged, overall = fidelity_chart(book).lines
    assert flagged.points == ((0, 0), (1 / 3, 990 / 1200), (2 / 3, 1140 / 1200), (1, 1150 / 1200))
    assert unflagged.points[-1] == (1, book.fidelity.negative)
    assert overall.points[-1] == (1, book.fidelity.overall)
    chart = trade_off_chart(book)
    assert (chart.y_ticks[0], chart.y_ticks[1]) == ("90%", "100%")
    assert chart.lines[0].points[0] == pytest.approx((990 / 1200, 0.9))


def test_a_long_curve_is_thinned_but_keeps_its_ends():
    book = books.long_book(1500)
    chart = fidelity_chart(book)
    points = chart.lines[0].points
    assert len(points) <= 201
    assert (points[0], points[-1]) == ((0, 0), (1, book.fidelity.positive))
    assert list(chart.x_ticks.values()) == ["0", "1", "10", "100", "1,500"]


def test_a_feature_is_credited_with_each_rule_that_uses_it():
    book = books.small_book()
    uses = feature_use(((c, c.counts.added) for c in book.rules), summarize_book(book, 9), book)
    assert [(use.name, use.rules, use.explained) for use in uses] == [
        ("age", 1, 990),
        ("country", 1, 990),
        ("logins", 2, 160),
        ("income", 1, 150),
    ]


def test_a_huge_tail_makes_a_small_page_that_still_counts_all_of_it():
    run = books.explain_run(tail_size=20_000)
    page = explain_html(run)
    rest = sum(counted.counts.added for counted in run.tail.rules[200:])
    assert len(page) < 700_000
    assert f"19,800 more rules, not shown here, explain {rest:,} accounts." in page


def test_templates_load_from_a_zip_and_only_when_needed(tmp_path):
    with zipfile.ZipFile(tmp_path / "package.zip", "w") as archive:
        for path in [*(ROOT / "te2rules_spark").rglob("*"), ROOT / "tests/report/books.py"]:
            if path.is_file() and "__pycache__" not in path.parts:
                archive.write(path, str(path.relative_to(ROOT)).removeprefix("tests/report/"))
    script = (
        "import sys; sys.path.insert(0, 'package.zip'); import books\n"
        "from te2rules_spark.report import html, tracking\n"
        "assert 'package.zip' in html.__file__ and not {'jinja2', 'mlflow'} & set(sys.modules)\n"
        "open('page.html', 'wb').write(html.book_html(books.small_book()).encode())"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "page.html").read_bytes().decode() == book_html(books.small_book())
