"""What the tests of the page have in common."""

import os

import pytest
from playwright.sync_api import expect

from tests.play.browsing import CHROMIUM, choose

IN_A_BROWSER = [
    pytest.mark.skipif(not (CHROMIUM or os.environ.get("CI")), reason="Chromium is not on PATH"),
    pytest.mark.xdist_group("browser"),
]
# Only a failure waits this long. The first learner has to be compiled.
expect.set_options(timeout=90_000)

TWO_STATE = "discount 0.5\ns0 --go--> s1 reward 2\ns1 --go--> s0 reward 4\n"


def open_tab(page, title):
    page.get_by_role("tab", name=title).click()


def open_model(page, name):
    before = page.locator(".nicegui-codemirror").get_attribute("id")
    choose(page, name)
    expect(page.locator(".nicegui-codemirror")).not_to_have_id(before)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def report(page):
    return page.locator(".result")


def row(page, state):
    return report(page).locator("tr", has=page.get_by_role("cell", name=state, exact=True))


def downloaded(page, item):
    page.locator(".q-btn-dropdown").click()
    with page.expect_download(timeout=90_000) as download:
        page.get_by_text(item).click()
    expect(page.get_by_text(item)).to_be_hidden()
    return download.value.suggested_filename, download.value.path().read_bytes()
