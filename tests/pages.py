"""Helpers for the tests of the viewer's page: reading its pixels, and making what it shows."""

import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from paceline import Stream

SAMPLE_RUN = Path(__file__).parent / "samples/v1/run"
RED = (255, 0, 0)
BLUE = (0, 0, 255)
GREEN = (0, 255, 0)
FIELD = {"polygons": [{"points": [(0, 0), (100, 0), (100, 50), (0, 50)], "color": "#00ff00"}]}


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
    expect(page.locator(".position")).to_have_text(re.compile(f"^{number:,} /"))
    expect(page.locator(".chart[data-name=number] .latest")).to_have_text(f"{number:,}")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def chart(page, name="mean_return"):
    return page.locator(f'.chart:has(h3[title="{name}"])')


def expect_lines(page, text, name="mean_return"):
    """Wait until a chart describes itself with this pattern, such as `2 lines, up to 640`."""
    expect(chart(page, name).locator("canvas")).to_have_attribute(
        "aria-label", re.compile(f": {text}$")
    )


def tooltip(page, share, name="mean_return"):
    """Point at that share of a chart's width, and return the tooltip's locator."""
    canvas = chart(page, name).locator("canvas")
    canvas.hover(position={"x": share * canvas.bounding_box()["width"], "y": 40})
    return page.locator(".tip:visible")


def made_up_run(folder, returns, seed=1, steps_per_s=100, setup_s=0, **settings):
    """Copy the sample run, and give it these settings and a row for each 100 steps."""
    shutil.copytree(SAMPLE_RUN, folder)
    config = Path(folder, "config.yaml")
    text = config.read_text()
    for name, value in {"seed": seed, **settings}.items():
        text = re.sub(f"(?m)^{name}: .*", f"{name}: {value}", text)
    config.write_text(text)
    with Path(folder, "metrics.jsonl").open("w") as file:
        for number, value in enumerate(returns, 1):
            timing = {"wall_s": setup_s + 100 * number / steps_per_s, "steps_per_s": steps_per_s}
            row = {"steps": 100 * number, "mean_return": value, **timing, "format_version": 1}
            print(json.dumps(row), file=file)
