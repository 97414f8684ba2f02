import os
import shutil
from importlib.util import find_spec

import numpy as np
import pytest

import gpudep
from tests.plot.results import (
    SPECIAL_NAMES,
    make_categorical_data,
    make_feature_table,
    run_pathway_screen,
)

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (chromium and find_spec("playwright")):
        end = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        end("The report's tests need playwright, and Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def visit(browser, tmp_path):
    """Open a result's report, and assert on teardown that it raised and fetched nothing."""
    page, path, events = browser.new_page(), tmp_path / "report.html", []
    page.on("pageerror", lambda error: events.append(error))
    page.on("console", lambda message: events.append(message.text))
    page.on("request", lambda request: events.append(request.url))

    def open_report(result, **options):
        gpudep.write_report(result, path, **options)
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert events == [path.as_uri()]


def get_row_names(page):
    return page.locator("tbody td:first-child").all_text_contents()


def sort_by(page, column):
    page.locator("th button").get_by_text(column, exact=True).click()


def test_names_stay_text(visit):
    table = run_pathway_screen(contrasts="adjacent")
    page = visit(table, command=SPECIAL_NAMES[0], notes=SPECIAL_NAMES)
    assert get_row_names(page) == table.index.tolist()
    assert SPECIAL_NAMES[0] in page.inner_text("#findings")
    assert page.inner_text("pre") == SPECIAL_NAMES[0]
    assert page.evaluate("[window.ran, document.scripts.length]") == [None, 2]
    assert page.evaluate("[...document.images].map((i) => i.naturalWidth > 0)") == [True] * 4
    assert page.inner_text("tbody td:nth-child(2)") == "≤ 0.00133"


def test_the_table_sorts_and_searches(visit):
    table = run_pathway_screen()
    page, ranked = visit(table), table["r2"].dropna().sort_values().index.tolist()
    sort_by(page, "r2")
    assert get_row_names(page) == [*ranked, "tiny", "absent"]
    sort_by(page, "r2")
    assert get_row_names(page) == [*ranked[::-1], "tiny", "absent"]
    for query, expected in [("=1+1", ["=1+1"]), ("MATCHED fewer", ["tiny"]), ("(.*)", [])]:
        page.fill("#search", query)
        assert get_row_names(page) == expected


def test_a_long_table_is_paged_and_reports_truncation(visit):
    page = visit(
        make_feature_table(np.geomspace(1e-300, 1, 30_000), [f"rs{i}" for i in range(30_000)])
    )
    assert "first 10,000 of 30,000 rows" in page.inner_text("#truncation")
    page.click("#next")
    assert get_row_names(page) == [f"rs{i}" for i in range(25, 50)]
    sort_by(page, "pvalue")
    sort_by(page, "pvalue")
    assert get_row_names(page)[:2] == ["rs9999", "rs9998"]
    page.fill("#search", "rs777")
    sort_by(page, "feature")
    assert get_row_names(page) == ["rs777", *(f"rs777{i}" for i in range(10))]
    assert page.inner_text("#count") == "1–11 of 11"


@pytest.mark.parametrize(
    "make", [run_pathway_screen, lambda: gpudep.learn_network(make_categorical_data(), alpha=0.01)]
)
def test_the_page_fits_a_phone(visit, make):
    page = visit(make(), command="gpudep " + "long/path/" * 30)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert SPECIAL_NAMES[0] in get_row_names(page)
