"""Start `mdpdsl play` and a browser, for the tests and the benchmark.

With FIREFOX set to the path of that browser, it takes the place of Chromium. Debian's Firefox 153
needs Playwright 1.60, since 1.66 sends a command that it does not know.
As a script, it checks that the page works under the Python that is named.
"""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from shutil import which

CHROMIUM = which("chromium") or which("chromium-browser") or which("google-chrome")
QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@contextmanager
def serving(*arguments, folder, python=sys.executable):
    """Give the server's process, and the address that it prints."""
    command = [python, "-P", "-m", "mdpdsl", "play", *arguments, "--no-browser"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, encoding="utf-8") as server:
        try:
            first = server.stderr.readline()
            address = re.search(r"http://\S+", first)
            assert address, first
            yield server, address[0]
        finally:
            server.terminate()


def stopped(server, signal):
    """Send the signal again and again, as an impatient user does, and give what is printed."""
    with ThreadPoolExecutor() as pool:
        printed = pool.submit(server.stderr.read)
        while wait([printed], timeout=0.01).not_done:
            server.send_signal(signal)
    return printed.result()


@contextmanager
def browsing():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        if firefox := os.environ.get("FIREFOX"):
            browser = playwright.firefox.launch(channel="moz-firefox", executable_path=firefox)
        else:
            browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        yield browser.new_context(viewport={"width": 1280, "height": 760}).new_page()
        browser.close()


def write(page, text):
    """Replace the model's text, as pasting does."""
    page.locator(".cm-content").focus()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.insert_text(text)


def choose(page, name):
    page.locator(".models").click()
    page.get_by_role("option", name=re.compile(rf"^{re.escape(name)}( •)?$")).click()


if __name__ == "__main__":
    with serving("two_state", folder=".", python=sys.argv[1]) as (_, address), browsing() as page:
        page.set_default_timeout(90_000)
        page.goto(address)
        page.get_by_role("cell", name="5.33333").wait_for()
        page.locator(".result img").wait_for()
        page.get_by_role("tab", name="Formula").click()
        page.locator("mfrac").first.wait_for()
        print("The page shows the answer, its picture and its formula.")
