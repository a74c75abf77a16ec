"""What every test shares: a run store that is not the user's, and a browser."""

import os
import shutil

import pytest

QUIET = ["--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session", autouse=True)
def _private_store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REPBOOK_CACHE", str(tmp_path_factory.mktemp("store")))
        for variable in ("REPBOOK_FRESH", "REPBOOK_OUT", "REPBOOK_PUBLISHING", "REPBOOK_SCHEDULER"):
            patch.delenv(variable, raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def _as_in_a_notebook():
    """Tests run a page's cells in their own process, where each figure would open a browser."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("repbook.figures.outputs.in_notebook", lambda: True)
        yield


@pytest.fixture
def store(tmp_path, monkeypatch):
    """An empty run store for one test."""
    monkeypatch.setenv("REPBOOK_CACHE", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    names = [os.environ.get("REPBOOK_BROWSER") or "chromium", "google-chrome", "chromium-browser"]
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "No Chromium was found. Install it, or set REPBOOK_BROWSER."
        )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, "--enable-unsafe-swiftshader"])
