"""Pausing, replaying and scrubbing a recording, in Chromium."""

import io
import math
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from pages import (
    FIELD,
    RED,
    car,
    chart,
    expect_frame,
    measure,
    press,
    record,
)
from PIL import Image
from playwright.sync_api import expect
from toys import wait_until

from paceline import Stream

pytestmark = pytest.mark.browser


def spike(number):
    return {"number": number, "spike": int(number % 20 == 7)}


def count_spikes(page):
    """Count the peaks that reach the upper part of the chart of `spike`."""
    shot = chart(page, "spike").locator("canvas").screenshot()
    image = np.array(Image.open(io.BytesIO(shot)).convert("RGB")).astype(int)
    upper = image[: len(image) // 2]
    is_blue = (upper[..., 2] - upper[..., 0] > 60).any(axis=0)
    return np.count_nonzero(np.diff(is_blue.astype(int)) == 1)


def test_scrubbing_stepping_and_episodes_show_the_right_frame(page, show):
    record(100)
    show("sim")
    expect_frame(page, 99)
    page.locator(".scrubber").fill("42")
    expect_frame(page, 42)
    assert abs(measure(page, RED)[0] - 52) < 0.5
    for button, number in (
        ("Step forward", 43),
        ("Next episode", 60),
        ("Step back", 59),
        ("Previous episode", 0),
    ):
        press(page, button)
        expect_frame(page, number)
    page.get_by_role("spinbutton", name="Episode").fill("4")
    page.keyboard.press("Enter")
    expect_frame(page, 90)
    page.keyboard.press("ArrowLeft")
    expect_frame(page, 89)


@pytest.mark.alone
def test_replay_keeps_its_speed_and_pause_holds_until_live(page, show):
    record(60)
    show("sim")
    expect_frame(page, 59)
    page.get_by_label("Speed").select_option("2")
    start = time.monotonic()
    press(page, "Replay")
    expect(page.locator(".position")).not_to_have_text("59 / 59")
    expect_frame(page, 59)
    assert time.monotonic() - start > 59 / (2 * 20)
    with Stream("sim") as stream:
        stream.send({"number": 60})
        expect_frame(page, 60)
        press(page, "Pause")
        for number in range(61, 900):
            stream.send({"number": number})
        expect(page.locator(".position")).to_have_text("60 / 899")
        press(page, "Live")
        expect_frame(page, 899)


def test_a_paused_frame_stays_after_it_is_deleted_and_a_new_recording_replaces_the_old(page, show):
    with Stream("sim", max_bytes=10_000) as stream:
        stream.send({"number": 0})
        show("sim")
        expect_frame(page, 0)
        press(page, "Pause")
        for number in range(1, 1000):
            stream.send({"number": number})
        expect(page.locator(".position")).to_have_text("0 / 999, since deleted")
        press(page, "Live")
        expect_frame(page, 999)
    shutil.rmtree("sim")
    with Stream("sim") as stream:
        for _ in range(1000):
            stream.send({"number": -1})
    expect(page.locator(".chart[data-name=number] .latest")).to_have_text("-1")


def test_resuming_a_live_recording_goes_on_from_where_it_was_paused(page, show):
    with Stream("sim", fps=1) as stream:
        for number in range(500):
            stream.send({"number": number})
        show("sim")
        expect_frame(page, 499)
        press(page, "Pause")
        press(page, "Resume")
        stream.send({"number": 500})
        expect_frame(page, 500)
        expect(page.locator(".live")).to_have_attribute("aria-pressed", "true")


def test_a_fast_replay_charts_the_frames_that_it_skips(page, show):
    with Stream("sim", fps=100) as stream:
        for number in range(200):
            stream.send(spike(number))
    show("sim")
    expect_frame(page, 199)
    press(page, "Replay")
    expect(page.locator(".position")).not_to_have_text("199 / 199")
    expect_frame(page, 199)
    wait_until(lambda: count_spikes(page) == 10, 10)


def test_a_live_page_charts_the_frames_that_it_skips(page, show):
    with Stream("sim") as stream:
        stream.send(spike(0))
        show("sim")
        expect_frame(page, 0)
        for number in range(1, 200):
            stream.send(spike(number))
        expect_frame(page, 199)
        wait_until(lambda: count_spikes(page) == 10, 10)
        crowd = np.zeros((2000, 2))
        for number in range(200, 1200):
            stream.send(spike(number) | {"crowd": crowd})
        expect_frame(page, 1199)
        expect(page.locator(".skips")).to_be_visible()
        press(page, "Pause")
        wait_until(lambda: count_spikes(page) == 12, 20)
        expect(page.locator(".skips")).to_be_hidden()


def test_scrubbing_over_a_slow_link_ends_with_a_whole_chart(page, show):
    with Stream("sim") as stream:
        for number in range(600):
            stream.send(spike(number))
    show("sim")
    expect_frame(page, 599)
    network = page.context.new_cdp_session(page)
    network.send("Network.enable")
    slow = {"offline": False, "latency": 300, "downloadThroughput": -1, "uploadThroughput": -1}
    network.send("Network.emulateNetworkConditions", slow)
    for number in (198, 199):
        page.locator(".scrubber").fill(str(number))
        page.wait_for_timeout(100)
    expect_frame(page, 199)
    wait_until(lambda: count_spikes(page) == 10, 10)


def test_a_headline_is_never_an_older_frames_value(page, show):
    with Stream("sim") as stream:
        for number, more in enumerate([{"loss": 3}, {"loss": math.inf}, {}, {"loss": 4}]):
            stream.send({"number": number} | more)
    show("sim")
    for number, text in ((3, "4"), (2, "\N{EN DASH}"), (1, "\N{EN DASH}"), (0, "3")):
        page.locator(".scrubber").fill(str(number))
        expect_frame(page, number)
        expect(chart(page, "loss").locator(".latest")).to_have_text(text)


def test_a_recording_that_is_remade_while_paused_replaces_the_picture(page, show):
    record(10)
    show("sim")
    expect_frame(page, 9)
    press(page, "Step back")
    expect_frame(page, 8)
    # The page is kept from seeing the moment at which there is no recording.
    with Stream("new") as stream:
        stream.send_static(FIELD)
        for number in range(10):
            stream.send({"cars": [car(90)], "number": -number})
    for file in sorted(Path("new/frames").glob("[0r]*")):
        file.replace(Path("sim/frames", file.name))
    expect(chart(page, "number").locator(".latest")).to_have_text("-8")
    assert abs(measure(page, RED)[0] - 90) < 0.5


def test_the_keys_work_after_a_click_on_any_control(page, show):
    record(100)
    show("sim")
    expect_frame(page, 99)
    page.locator(".scrubber").fill("50")
    for control in ("Trails", "Fit the view", "Step back"):
        press(page, control)
        page.keyboard.press("ArrowRight")
    expect_frame(page, 52)
    page.get_by_label("Speed").select_option("0.1")
    page.get_by_label("Speed").focus()
    page.keyboard.press("ArrowLeft")
    expect_frame(page, 51)
    press(page, "Trails")
    page.keyboard.press("Space")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    expect(page.get_by_role("button", name="Trails")).to_have_attribute("aria-pressed", "false")
