import itertools
import json
import os
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from benchmarks.browser import CHROMIUM, chromium, viewer

_NUMBERS = itertools.count()


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("watched")
    variables = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    with viewer(root, env=variables) as process:
        process.root = root
        yield process


@pytest.fixture
def here(server, monkeypatch):
    """The working folder, as the shared server names it."""
    (folder := server.root / f"test-{next(_NUMBERS)}").mkdir()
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
    """A tab, whose console must stay empty, and which may ask nothing of another host."""
    tab = browser.new_page(viewport={"width": 1300, "height": 900})
    tab.complaints, addresses = [], []
    tab.on("console", lambda message: tab.complaints.append(message.text))
    tab.on("pageerror", lambda error: tab.complaints.append(error.stack))
    tab.on("request", lambda request: addresses.append(request.url))
    yield tab
    tab.close()
    assert tab.complaints == []
    assert all(each.startswith(("http://127.0.0.", "data:")) for each in addresses)


@pytest.fixture
def show(page, server, here):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)

    def open_(*names):
        chosen = urllib.parse.urlencode([("show", f"{here}/{name}") for name in names])
        page.goto(f"{server.address}#{chosen}")

    return open_
