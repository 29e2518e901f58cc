"""The page as a whole, in Chromium."""

import re
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from browser import viewer
from pages import bounding_box, expect_frame, expect_lines, made_up_run, pixels, press
from playwright.sync_api import expect
from toys import Faulty, quick, train

from paceline import DQN, Stream

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=alert(1)>&amp;"
EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_settings_of_two_algorithms_are_compared_by_name(page, show):
    train(quick(gamma=0.5), 64, out="other")
    train(DQN("CartPole-v1", recipe="sb3", buffer_size=99, learning_starts=8), 64, out="run")
    show("run")
    expect(page.locator(".settings")).to_contain_text("algodqn")
    page.get_by_role("checkbox", name=f"{Path.cwd().name}/other").click()
    for row in ("algodqnppo", "gamma0.990.5", "buffer_size99-", "n_epochs-"):
        expect(page.locator(".compared")).to_contain_text(row)


def test_findings_are_shown_and_the_theme_follows_the_system(page, show):
    slow = Faulty(None, at=0)
    slow.observe = lambda: time.sleep(0.004) or np.zeros(2, np.float32)
    train(quick(slow), 256, out="run")
    page.emulate_media(color_scheme="dark")
    show("run")
    expect(page.locator(".finding").first).to_contain_text(re.compile("slow-env.*Fix: "))
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 16, 22)")
    press(page, "Light or dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_names_and_labels_stay_text(page, show, server):
    not_an_image = f"{server.address}never-to-be-fetched"
    quick().learn(64, out=MARKUP, callback=lambda _, row: row.update({MARKUP: row["steps"]}))
    with Stream(MARKUP) as stream:
        thing = {"x": 0, "y": 0, "label": MARKUP, "color": MARKUP, MARKUP: MARKUP}
        stream.send({MARKUP: MARKUP, "thing": thing, "fake": {"$image": not_an_image}})
    show(MARKUP)
    expect(page.locator(".words")).to_have_text(MARKUP * 2)
    page.locator(".stage canvas").click()
    for part in ("h1:visible", ".row.selected", ".inspector", ".charts"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    assert page.locator("main img, nav img").count() == 0
    assert not_an_image not in page.requested_urls


def test_the_page_outlives_the_viewer_and_so_does_the_simulation(page):
    with Stream("sim") as stream:
        stream.send({"number": 0})
        with viewer(".") as first:
            page.goto(first.address)
            expect_frame(page, 0)
            first.kill()
        expect(page.locator("#offline")).to_be_visible()
        stream.send({"number": 1})
        with viewer(".", port=urlsplit(first.address).port):
            expect_frame(page, 1)
            expect(page.locator("#offline")).to_be_hidden()
            page.goto("about:blank")
    page.console_messages[:] = [each for each in page.console_messages if "net::ERR_" not in each]


def test_the_examples(page, show, spawn):
    highway = spawn(EXAMPLES / "stream_highway.py", 3)
    workers = spawn(EXAMPLES / "stream_from_workers.py", 2048)
    for process in (highway, workers):
        assert process.wait(timeout=120) == 0, process.stderr.read()
    show("runs/highway", "runs/chase-envs/3")
    expect(page.locator(".player .badge")).to_have_text(["finished"] * 2)
    page.locator(".stage canvas").first.click()
    expect(page.locator(".inspector:visible")).to_contain_text("labelego")
    assert len(bounding_box(pixels(page, 1), (16, 185, 129))) == 4  # The goal.


def test_runs_past_the_limit_are_counted(page):
    for seed in range(70):
        made_up_run(f"many/seed-{seed}", [seed], seed)
    with viewer(".") as server:
        page.goto(server.address)
        press(page, "many")
        expect(page.locator(".overview")).to_contain_text("Only the first 60 of the 70")
        page.goto("about:blank")


@pytest.mark.parametrize("width", [390, 800, 1300])
def test_nothing_is_cut_off_on_a_narrow_screen(page, show, width):
    names = [f"HalfCheetah-v5-with-a-long-and-telling-name-{number}" for number in (1, 2)]
    for number, name in enumerate(names):
        made_up_run(name, [-12345.6] * 3, gamma=0.5 + number / 10)
    page.set_viewport_size({"width": width, "height": 900})
    show(*names)
    expect_lines(page, "2 lines, up to 300")
    expect(page.locator(".compared")).to_be_visible()
    cut_off = page.evaluate("""() => [...document.querySelectorAll(
        "body, .row.selected span, .overview .scrolls, h1, h3, .legend, .latest"
    )].filter((each) => each.scrollWidth > each.clientWidth + 1 && each.clientWidth)
      .map((each) => each.textContent)""")
    assert cut_off == []
