"""The page, in Chromium."""

import io
import math
import re
import shutil
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from browser import viewer
from PIL import Image
from playwright.sync_api import expect
from toys import Faulty, quick, train, wait_until

from paceline import DQN, Stream

pytestmark = pytest.mark.browser

RED = (255, 0, 0)
BLUE = (0, 0, 255)
GREEN = (0, 255, 0)
FIELD = {"polygons": [{"points": [(0, 0), (100, 0), (100, 50), (0, 50)], "color": "#00ff00"}]}
MARKUP = "<img src=x onerror=alert(1)>&amp;"
EXAMPLES = Path(__file__).parents[2] / "examples"


def pixels(page, index=0):
    """Return a screenshot of a simulation's canvas, once any pending repaint is done."""
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    shot = page.locator(".stage canvas").nth(index).screenshot()
    return np.array(Image.open(io.BytesIO(shot)).convert("RGB"))


def bounding_box(image, colour):
    """Return `[left, top, right, bottom]` around the pixels of that colour."""
    rows, columns = (np.abs(image.astype(int) - colour).sum(axis=2) < 60).nonzero()
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], float)


def measure(page, colour, index=0):
    """Return `[x, y, width, height]` of what has that colour, in the units of the green FIELD."""
    image = pixels(page, index)
    (left, _, right, bottom), found = bounding_box(image, GREEN), bounding_box(image, colour)
    x, y = (found[:2] + found[2:]) / 2
    return np.array([x - left, bottom - y, *(found[2:] - found[:2])]) * 100 / (right - left)


def car(x, y=25, **more):
    return {"x": x, "y": y, "length": 10, "width": 4, "color": "red", **more}


def record(frames, folder="sim"):
    with Stream(folder, fps=20) as stream:
        stream.send_static(FIELD)
        for number in range(frames):
            if number % 30 == 0:
                stream.mark_episode()
            stream.send({"cars": [car(10 + number % 80, id=7)], "number": number})


def expect_frame(page, number):
    expect(page.locator(".position")).to_have_text(re.compile(f"^{number} /"))
    expect(page.locator(".chart[data-name=number] .latest")).to_have_text(str(number))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_a_late_browser_gets_the_map_and_each_thing_is_drawn_where_it_was_sent(page, show):
    with Stream("sim") as stream:
        stream.send_static(FIELD)
        for _ in range(300):
            stream.send({})
        people = {"x": np.array([80, np.nan]), "y": np.array([10, 5]), "radius": 3, "color": BLUE}
        state = {"cars": [car(np.float64(20), 35, heading=math.pi / 2), car(math.nan)]}
        stream.send({**state, "people": people, "number": 300, "loss": math.nan, "big": 1e308})
        show("sim")
        expect_frame(page, 300)
        np.testing.assert_allclose(measure(page, RED), [20, 35, 4, 10], atol=0.5)
        np.testing.assert_allclose(measure(page, BLUE), [80, 10, 6, 6], atol=0.5)
        stream.send({"cars": [car(60, 12)], "number": 301})
        expect_frame(page, 301)
        np.testing.assert_allclose(measure(page, RED), [60, 12, 10, 4], atol=0.5)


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


def test_inspect_follow_trails_pan_and_zoom(page, show):
    def middle_of_the_car():
        found = bounding_box(pixels(page), RED)
        return (found[:2] + found[2:]) / 2

    record(30)
    show("sim")
    expect_frame(page, 29)
    canvas = page.locator(".stage canvas")
    frame, before = canvas.bounding_box(), pixels(page)
    corner, centre = (
        np.array([frame["x"], frame["y"]]),
        np.array([frame["width"], frame["height"]]) / 2,
    )
    x, y = middle_of_the_car().astype(int)
    press(page, "Trails")
    assert (pixels(page)[y - 1 : y + 2, x - 100] != before[y - 1 : y + 2, x - 100]).any()
    page.mouse.click(*np.add(corner, (x, y)).tolist())
    expect(page.locator(".inspector")).to_contain_text(re.compile("cars 7.*x39y25length10"))
    press(page, "Follow")
    page.locator(".scrubber").fill("5")
    expect_frame(page, 5)
    np.testing.assert_allclose(middle_of_the_car(), centre, atol=2)
    moved = np.add(centre, (-80, 40))
    page.mouse.move(*(corner + centre).tolist())
    page.mouse.down()
    page.mouse.move(*(corner + moved).tolist(), steps=4)
    page.mouse.up()
    np.testing.assert_allclose(middle_of_the_car(), moved, atol=2)
    width = np.ptp(bounding_box(pixels(page), RED)[::2])
    page.mouse.wheel(0, -300)
    wait_until(lambda: np.ptp(bounding_box(pixels(page), RED)[::2]) > 1.5 * width, 10)
    np.testing.assert_allclose(middle_of_the_car(), moved, atol=3)
    press(page, "Fit the view")
    assert abs(measure(page, RED)[0] - 15) < 0.5


def test_several_simulations_show_at_once_with_images_and_lines(page, show):
    image = np.zeros((50, 100, 3), np.float32)
    image[..., 1], image[:10, 70:90] = 1, (0, 0, 1)
    with Stream("camera") as stream:
        stream.send({"image": image})
    with Stream("lines") as stream:
        stream.send_static({"image": image, "extent": (0, 0, 100, 50)})
        stream.send(
            {"lines": [{"points": np.array([(10, 20), (40, 20)]), "width": 2, "color": RED}]}
        )
    show("camera", "lines")
    expect(page.locator(".position")).to_have_text(["0 / 0"] * 2)
    np.testing.assert_allclose(measure(page, BLUE, 0), [80, 45, 20, 10], atol=1)
    np.testing.assert_allclose(measure(page, BLUE, 1), [80, 45, 20, 10], atol=1)
    np.testing.assert_allclose(measure(page, RED, 1), [25, 20, 30, 2], atol=1)


def test_other_forms_of_state_are_drawn_or_listed_as_not_drawn(page, show):
    with Stream("sim") as stream:
        stream.send_static(FIELD)
        state = {"agents": {"a": {"position": np.array([30, 20]), "radius": 2, "color": "red"}}}
        state |= {"row": {"x": [70, 80], "y": 40, "radius": 1, "color": "blue"}, "none": None}
        state |= {"lidar": np.ones(64), "image": np.eye(9, dtype=np.uint8), "number": 0}
        stream.send(state)
        stream.send(state | {"number": 1})
    show("sim")
    expect_frame(page, 1)
    np.testing.assert_allclose(measure(page, RED), [30, 20, 4, 4], atol=0.5)
    np.testing.assert_allclose(measure(page, BLUE), [75, 40, 12, 2], atol=0.5)
    expect(page.locator(".unshown")).to_have_text("Not drawn: lidar (64)")
    expect(page.locator(".numbers h3")).to_have_text(["number"])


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


def test_a_suite_shows_as_it_runs(page, show, spawn):
    Path("mine.yaml").write_text("envs: [CartPole-v1, 'toys:Broken']\nsteps: 1b\nseeds: 1\n")
    show("runs/mine")
    suite = spawn("-m", "paceline", "bench", "mine.yaml", "--jobs", 2)
    expect(page.locator(".seed").first).to_have_class("seed running")
    expect(page.locator(".chart[data-name=mean_return]")).to_be_visible()
    expect(page.locator(".account")).to_contain_text("Missing runs: 2 of 2")
    suite.terminate()
    expect(page.locator(".seed").first).to_have_class("seed stopped")
    press(page, "CartPole-v1")
    expect(page.locator("h1:visible")).to_contain_text("CartPole-v1/seed-1")


def test_the_settings_of_two_algorithms_are_compared_by_name(page, show):
    train(quick(gamma=0.5), 64, out="other")
    train(DQN("CartPole-v1", recipe="sb3", buffer_size=99, learning_starts=8), 64, out="run")
    show("run")
    expect(page.locator(".settings")).to_contain_text("algodqn")
    page.get_by_role("checkbox", name=f"{Path.cwd().name}/other").click()
    for row in ("algodqnppo", "gamma0.990.5", "buffer_size99-", "n_epochs-"):
        expect(page.locator(".compared")).to_contain_text(row)


def test_curves_grow_and_overlay_beside_the_account_and_the_settings(page, show):
    def curve(text):
        expect(page.get_by_role("img", name=re.compile(f"^mean_return: {text}$"))).to_be_visible()

    def look(_agent, metrics):
        if metrics["steps"] in (96, 160):  # This iteration's row is not written yet.
            curve(f"1 line, up to {metrics['steps'] - 32}")
            expect(page.locator(".title .badge")).to_have_text("running")

    train(quick(learning_rate=0.001), 64, out="other")
    show("run")
    slow = Faulty(None, at=0)
    slow.observe = lambda: time.sleep(0.002) or np.zeros(2, np.float32)
    quick(slow).learn(640, out="run", callback=look)
    curve("1 line, up to 640")
    expect(page.locator(".title .badge")).to_have_text("finished")
    expect(page.locator(".account")).to_contain_text(re.compile("640 steps in .*env_step"))
    expect(page.locator(".settings")).to_contain_text("n_steps32")
    page.get_by_role("checkbox", name=f"{Path.cwd().name}/other").click()
    curve("2 lines, up to 640")
    expect(page.locator(".compared")).to_contain_text("learning_rate0.00030.001")
    press(page, "Time")
    curve(r"2 lines, up to [\d.:]+( s)?")
    page.locator(".chart[data-name=mean_return] canvas").hover()
    expect(page.locator(".tip:visible")).to_contain_text("/other")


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


@pytest.mark.alone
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
