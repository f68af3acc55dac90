"""Opens pages in Chromium."""

import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def open_page(allowed_prefix, width=1280):
    """Yield a page that loads only URLs with `allowed_prefix`."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on the path")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": width, "height": 860})
        page.route(lambda url: not url.startswith(allowed_prefix), lambda route: route.abort())
        page.set_default_timeout(60_000)
        yield page
