import shutil

import pytest

NO_BACKGROUND_TRAFFIC = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=NO_BACKGROUND_TRAFFIC)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML from a file. Any script error, or request for another file, fails the test."""
    path, faults = tmp_path / "report.html", []

    def visit(html, **options):
        path.write_text(html, encoding="utf-8")
        page = browser.new_page(offline=True, **options)
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: sent.url == path.as_uri() or faults.append(sent.url))
        page.goto(path.as_uri())
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert not faults
