"""Real Chromium, watched for console errors and for requests that leave the page's own origin."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}


@contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@contextmanager
def watched_page(browser, own, viewport=DESKTOP, **options):
    """A page that may request only addresses that start with `own`."""
    problems = []

    def stop(route):
        problems.append(f"requested {route.request.url}")
        route.abort()

    with browser.new_context(viewport=viewport, **options) as context:
        context.route(lambda url: not url.startswith(own), stop)
        page = context.new_page()
        page.set_default_timeout(15_000)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        yield page
    assert problems == []


def fits_its_width(page):
    return page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
