"""The site, as a reader's browser shows it from a folder."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.live


def test_it_typesets_and_searches_without_any_other_host(tmp_path):
    pytest.importorskip("sphinx")
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    subprocess.run(
        [sys.executable, "-m", "tools.site", tmp_path], cwd=Path(__file__).parents[1], check=True
    )
    site, requests = tmp_path.as_uri(), []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.goto(f"{site}/spec/adam.html")
        assert page.locator("#the-update math msqrt").first.bounding_box()["width"] > 0
        assert page.locator("math mfrac").count() and "\\" not in page.inner_text("article")
        page.fill("input.sidebar-search", "nesterov")
        page.press("input.sidebar-search", "Enter")
        page.wait_for_selector("#search-results a[href^='spec/sgd.html']")
    assert [each for each in requests if not each.startswith((site, "data:"))] == []
