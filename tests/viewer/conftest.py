import itertools
import json
import os
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
from browser import CHROMIUM, chromium, viewer

_FOLDER_NUMBERS = itertools.count()


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """One viewer for all the tests. Each test has a folder of its own under the viewer's `root`."""
    root = tmp_path_factory.mktemp("watched")
    variables = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    with viewer(root, env=variables) as process:
        process.root = root
        yield process


@pytest.fixture
def here(server, monkeypatch):
    """Work in a new folder that the shared server watches, and return that folder's key."""
    (folder := server.root / f"test-{next(_FOLDER_NUMBERS)}").mkdir()
    monkeypatch.chdir(folder)
    return folder.name


@pytest.fixture
def ask(server):
    """Call a route as the page does."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(route, method="GET", **query):
        address = f"{server.address}api/{route}?{urllib.parse.urlencode(query)}"
        with opener.open(urllib.request.Request(address, method=method), timeout=60) as response:
            return json.load(response)

    return call


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("needs Chromium")
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    """A browser tab. The test fails if it logs to the console, or contacts another host."""
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    tab = browser.new_page(viewport={"width": 1300, "height": 900})
    tab.console_messages = []
    tab.requested_urls = []
    tab.on("console", lambda message: tab.console_messages.append(message.text))
    tab.on("pageerror", lambda error: tab.console_messages.append(error.stack))
    tab.on("request", lambda request: tab.requested_urls.append(request.url))
    yield tab
    tab.close()
    assert tab.console_messages == []
    assert all(each.startswith(("http://127.0.0.", "data:")) for each in tab.requested_urls)


@pytest.fixture
def show(page, server, here):
    """Open the page with these folders of the test selected."""

    def open_(*names):
        chosen = urllib.parse.urlencode([("show", f"{here}/{name}") for name in names])
        page.goto(f"{server.address}#{chosen}")

    return open_
