"""What the page draws of a simulation's frame, in Chromium."""

import io
import math
import re

import numpy as np
import pytest
from pages import (
    BLUE,
    FIELD,
    GREEN,
    RED,
    bounding_box,
    car,
    expect_frame,
    expect_lines,
    measure,
    pixels,
    press,
    record,
)
from PIL import Image
from playwright.sync_api import expect
from toys import wait_until

from paceline import Stream

pytestmark = pytest.mark.browser

PALETTE = [(59, 130, 246), (249, 115, 22), (16, 185, 129), (232, 69, 155)]


def encoded(colour, kind="PNG"):
    file = io.BytesIO()
    Image.new("RGB", (16, 16), colour).save(file, kind)
    return file.getvalue()


def square(x, y, side):
    return [(x, y), (x + side, y), (x + side, y + side), (x, y + side)]


@pytest.fixture
def draw(page, show):
    """Show a recording of these states, above the green FIELD unless `static` is given."""

    def record_and_show(*states, static=FIELD):
        with Stream("sim") as stream:
            stream.send_static(static)
            for state in states:
                stream.send(state)
        show("sim")
        expect(page.locator(".position")).to_have_text(re.compile(f"^{len(states) - 1} /"))

    return record_and_show


def centre_of(page, colour):
    """Return where that colour is, as shares of the canvas's width and height."""
    image = pixels(page)
    box = bounding_box(image, colour)
    return (box[:2] + box[2:]) / 2 / image.shape[1::-1]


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
    expect(page.locator(".unshown")).to_have_text("Not drawn: lidar (64), none (not a number)")
    expect(page.locator(".numbers h3")).to_have_text(["number"])


def test_all_of_a_frame_lies_above_all_of_the_static_layer(page, draw):
    static = FIELD | {"rug": {"x": 75, "y": 25, "radius": 15, "color": "black"}}
    polygon = {"points": square(70, 20, 10), "color": "red"}
    draw({"image": encoded(BLUE), "extent": (10, 10, 30, 40), "polygons": [polygon]}, static=static)
    np.testing.assert_allclose(measure(page, BLUE), [20, 25, 20, 30], atol=0.5)
    np.testing.assert_allclose(measure(page, RED), [75, 25, 10, 10], atol=0.5)


@pytest.mark.parametrize(
    "cameras",
    [
        [encoded(RED), encoded(BLUE, "JPEG")],
        [{"image": encoded(RED)}, {"image": np.full((4, 4, 3), (0.0, 0.0, 1.0))}],
        np.array([np.full((4, 4, 3), each) for each in (RED, BLUE)], np.uint8),
        [{"x": 5, "y": 5, "image": encoded(RED)}, {"x": 9, "y": 9, "eye": [encoded(BLUE)]}],
    ],
    ids=["bytes", "dicts", "stack", "in things"],
)
def test_images_are_drawn_wherever_they_lie(page, draw, cameras):
    draw({"cameras": cameras})
    assert min(measure(page, colour)[2] for colour in (RED, BLUE)) > 10
    expect(page.locator(".words")).to_be_empty()
    expect(page.locator(".unshown")).to_be_hidden()


def test_an_extent_is_never_charted(page, draw):
    tiles = [{"image": encoded(RED), "extent": (n, 0, n + 1, 1)} for n in range(5)]
    draw(*({"tiles": tiles, "image": None, "extent": (0, 0, 1, 1), "number": n} for n in range(9)))
    expect_lines(page, "1 line, up to 8", "number")
    page.wait_for_timeout(700)  # The earlier frames come after the shown one.
    expect(page.locator(".numbers h3")).to_have_text(["number"])


@pytest.mark.parametrize(
    "lines",
    [
        {"x": np.array([10, 40]), "y": np.array([20, 20]), "color": "red", "width": 2},
        [{"x": [10, 40], "y": [20, 20], "color": "red", "width": 2}],
        [{"points": (np.linspace(10, 40, 5), np.full(5, 20)), "color": "red", "width": 2}],
        {"lane": {"points": {"x": [10, 40], "y": [20, 20]}, "color": "red", "width": 2}},
    ],
)
def test_a_line_may_be_given_as_arrays_of_x_and_y(page, draw, lines):
    draw({"lines": lines})
    np.testing.assert_allclose(measure(page, RED), [25, 20, 30, 2], atol=0.6)


def test_whatever_is_not_drawn_is_named(page, draw):
    state = {
        "people": {"x": np.zeros(5), "y": np.zeros(4)},
        "cars": {"x": np.ones(5), "y": np.ones(5), "radius": np.ones(2), "color": "no colour"},
        "lines": [{"x": [1, 2, 3], "y": [1, 2]}, {"points": square(0, 0, 1), "cost": 3}],
        "lost": {"x": math.nan, "y": 0},
        "blob": b"12345",
        "torn": encoded(RED)[:20],
        "view": {"follow": "nobody"},
        "points": [3, 5],
    }
    earlier = {f"early_{n}": n for n in range(16)}
    draw(earlier, state | {f"n_{n}": n for n in range(15)}, static={"gravity": 9.81})
    expect(page.locator(".words")).to_have_text("gravity9.81")
    for name in (
        "people (x has 5 values and y has 4)",
        "cars.radius (2 values for 5 things)",
        "cars.color",
        "lines (x has 3 values and y has 2)",
        "lines.cost",
        "lost (a position is not a number)",
        "blob (5 bytes)",
        "torn (a damaged image)",
        "n_14",
        "early_0",
        "and 2 more",
    ):
        expect(page.locator(".unshown")).to_contain_text(name)
    charted = ["points[0]", "points[1]", *(f"n_{n}" for n in range(14))]
    expect(page.locator(".numbers h3")).to_have_text(charted)


def test_the_view_follows_a_place_in_a_list_and_fit_shows_everything(page, draw):
    static = FIELD | {"trees": [{"x": 90, "y": 5}], "view": {"follow": 0, "width": 40}}
    draw({"cars": [car(15, 40), car(85, color="blue")]}, static=static)
    np.testing.assert_allclose(centre_of(page, RED), [0.5, 0.5], atol=0.01)
    press(page, "Fit the view")
    np.testing.assert_allclose(measure(page, BLUE), [85, 25, 10, 4], atol=0.5)
    press(page, "View")
    np.testing.assert_allclose(centre_of(page, RED), [0.5, 0.5], atol=0.01)


@pytest.mark.parametrize("as_array", [False, True])
def test_ids_that_javascript_would_round_stay_apart(page, draw, as_array):
    ids = [2**53, 2**53 + 1]
    cars = [car(15, id=ids[0], color="blue"), car(85, id=ids[1])]
    if as_array:
        cars = car(np.array([15, 85]), id=np.array(ids), color=["blue", "red"])
    draw({"cars": cars, "view": {"follow": ids[1]}})
    np.testing.assert_allclose(centre_of(page, RED), [0.5, 0.5], atol=0.01)
    page.locator(".stage canvas").click()
    expect(page.locator(".inspector strong")).to_have_text(f"cars {ids[1]}")


@pytest.mark.parametrize(
    ("color", "expected"),
    [
        (np.arange(4), PALETTE),
        (np.arange(3), PALETTE[:3]),
        (np.array([0, 1, 1, 0]), [PALETTE[n] for n in (0, 1, 1, 0)]),
        (np.array([1, 0, 0]), [RED] * 3),
        (np.array([0, 0, 255, 255]), [BLUE] * 4),
    ],
)
def test_small_whole_numbers_pick_a_colour_for_each_thing(page, draw, color, expected):
    xs = 20 + 20 * np.arange(len(color))
    draw({"balls": {"x": xs, "y": 25, "radius": 5, "color": color}})
    image = pixels(page)
    left, top, right, bottom = bounding_box(image, GREEN)
    columns = (left + xs / 100 * (right - left)).astype(int)
    np.testing.assert_allclose(image[int(top + bottom) // 2, columns], expected, atol=2)


def test_floats_in_a_narrow_range_are_stretched(page, draw):
    draw({"image": np.array([[293.0, 295.0, 297.0]]), "extent": (20, 10, 80, 40)})
    image = pixels(page)
    left, top, right, bottom = bounding_box(image, GREEN)
    columns = (left + np.array([0.3, 0.5, 0.7]) * (right - left)).astype(int)
    np.testing.assert_allclose(image[int(top + bottom) // 2, columns, 0], [0, 128, 255], atol=2)


def test_forms_that_resemble_others_are_not_drawn_as_those(page, draw):
    dots = {"x": [20, 80], "y": [25, 25], "radius": 2, "color": "red"}
    five = {"x": np.zeros(5), "y": np.zeros(5), "color": np.arange(4)}
    nobody = {"x": [], "y": [], "radius": 1, "score": 3}
    draw({"points": dots, "lines": np.ones((3, 4)), "five": five, "team": nobody})
    np.testing.assert_allclose(measure(page, RED), [50, 25, 64, 4], atol=0.5)
    expect(page.locator(".unshown")).to_have_text(
        "Not drawn: lines (an item is no shape), five.color (4 values for 5 things)"
    )
    expect(page.locator(".numbers h3")).to_have_text(["team.score"])
