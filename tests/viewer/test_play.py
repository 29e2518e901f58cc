"""The Play button, in Chromium."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from pages import BLUE, bounding_box, pixels, press
from playwright.sync_api import expect
from toys import quick, train

import paceline

pytestmark = [pytest.mark.browser, pytest.mark.alone]  # Play has a low priority.


def expect_playing(page):
    expect(page.locator(".words")).to_have_text(re.compile("^policyafter"), timeout=90_000)


def test_play_shows_the_policy_or_says_why_not(page, show):
    train(quick("toys:Painter"), 32, out="run")
    train(quick("toys:Counter"), 32, out="blind")
    show("run")
    press(page, "Play")
    expect(page.locator(".words")).to_have_text("policyafter 32 steps")
    assert np.ptp(bounding_box(pixels(page), BLUE)[::2]) > 100
    press(page, "Stop")
    show("blind")
    expect(page.locator("h1:visible")).to_contain_text("blind")
    press(page, "Play")
    expect(page.locator(".message")).to_have_text(re.compile("^toys:Counter cannot render: "))


@pytest.mark.parametrize("algo", ["SAC", "TD3", "DQN"])
def test_play_shows_every_algorithm(page, show, algo):
    env = "CartPole-v1" if algo == "DQN" else "Pendulum-v1"
    train(getattr(paceline, algo)(env, buffer_size=99), 16, out="run")
    show("run")
    press(page, "Play")
    expect_playing(page)


def test_play_adds_nothing_to_the_recordings_of_an_environment_that_streams(page, show):
    train(quick("toys:Streamer", env_kwargs={"folder": str(Path.cwd() / "envs")}), 32, out="run")
    files = {path: path.read_bytes() for path in Path("envs").rglob("*.bin")}
    show("run")
    press(page, "Play")
    expect_playing(page)
    assert files
    assert {path: path.read_bytes() for path in Path("envs").rglob("*.bin")} == files


def test_play_goes_on_until_the_last_tab_stops_it(page, show, browser, ask, here):
    train(quick("toys:Painter"), 32, out="run")
    show("run")
    press(page, "Play")
    expect_playing(page)
    with browser.new_page() as other:
        other.goto(page.url)
        press(other, "Play")
        expect_playing(other)
        with other.expect_response("**/api/stop*"):
            press(other, "Stop")
    assert "result" in ask("frame", key=f"{here}/run", play=1)
    with page.expect_response("**/api/stop*"):
        press(page, "Stop")
    assert "Play has stopped" in ask("frame", key=f"{here}/run", play=1)["error"]


def test_any_number_of_runs_can_be_played_one_after_another(page, show):
    train(quick("toys:Painter"), 32, out="run-0")
    for number in range(1, 6):
        shutil.copytree("run-0", f"run-{number}")
    for number in range(6):
        show(f"run-{number}")
        expect(page.locator("h1:visible")).to_contain_text(f"run-{number}")
        press(page, "Play")
        expect(page.locator(".player h3").first).to_contain_text(f"run-{number}: the newest")
    expect_playing(page)
