"""The learning curves, in Chromium."""

import io
import re
import time
from pathlib import Path

import numpy as np
import pytest
from pages import (
    chart,
    expect_lines,
    made_up_run,
    press,
    tooltip,
)
from PIL import Image
from playwright.sync_api import expect
from toys import Counter, Faulty, quick, train

import paceline
from paceline.bench import bench

pytestmark = pytest.mark.browser


def drag(page, start, end):
    """Zoom by dragging between two shares of the width of the chart of the return."""
    box = chart(page).locator("canvas").bounding_box()
    y = box["y"] + 50
    page.mouse.move(box["x"] + start * box["width"], y)
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], y, steps=3)
    page.mouse.up()


def number_in(tip):
    return float(tip.locator("b").inner_text().replace(",", ""))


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


def test_smoothing_a_long_curve_gives_its_mean_and_not_that_of_its_extremes(page, show):
    made_up_run("run", [-400 if number % 8 == 0 else 0 for number in range(20_000)])
    show("run")
    page.get_by_label("Smooth").fill("0.9")
    tip = tooltip(page, 0.7)
    expect(tip).to_contain_text("smoothed")
    assert number_in(tip) == pytest.approx(-50, abs=1)


def test_zoom_fetches_finer_points_survives_a_reload_and_stays_with_its_run(page, show, here):
    made_up_run("long", [number % 2 for number in range(20_000)])
    made_up_run("short", [1, 2, 3], gamma=0.5)
    show("long")
    expect_lines(page, "1 line, up to 2M")
    press(page, "Time")
    page.get_by_label("Smooth").fill("0.5")
    expect_lines(page, "1 line, up to 5:33:20")
    with page.expect_response("**/api/curves*low=*") as response:
        drag(page, 0.5, 0.515)
    steps = response.value.json()["result"]["mean_return"][0]
    assert set(np.diff(steps)) == {100}
    page.reload()
    expect_lines(page, r"1 line, up to 2:\d\d:\d\d")
    expect(page.get_by_label("Smooth")).to_have_value("0.5")
    page.get_by_title(f"{here}/short").click()
    expect_lines(page, "1 line, up to 3 s")
    expect(page.get_by_role("button", name="Reset zoom")).to_be_hidden()


def test_the_time_axis_leaves_out_set_up(page, show):
    made_up_run("run", range(5), setup_s=20)
    show("run")
    press(page, "Time")
    expect_lines(page, "1 line, up to 5 s")
    expect(page.locator(".tile").last).to_have_text("Time5 s")


def test_a_headline_says_where_its_value_is_from_if_the_run_has_gone_on(page, show):
    made_up_run("run", [5, 7, None])
    show("run")
    expect(chart(page).locator(".latest")).to_have_text("7 at 200")


def test_runs_that_differ_only_in_their_seed_are_one_line_with_a_band(page, show, here):
    for seed, level in enumerate((10, 20, 60), 1):
        made_up_run(f"a-{seed}", [level] * 50, seed)
    made_up_run("other", [0] * 50, seed=4, gamma=0.5)
    show("a-1", "a-2", "a-3")
    expect(chart(page).locator(".latest")).to_have_text("30 ± 26")
    expect(tooltip(page, 0.5)).to_have_text(re.compile(r"^30± 26.5 at .*, 3 of 3 seeds$"))
    page.mouse.move(0, 0)
    shot = Image.open(io.BytesIO(chart(page).locator("canvas").screenshot())).convert("RGB")
    column = np.array(shot)[:, shot.width // 2].astype(int)
    assert np.mean(column[:, 2] - column[:, 0] > 15) > 0.7  # The band fills most of the height.
    show("a-1", "a-2", "a-3", "other")
    expect_lines(page, "2 lines, up to 5k")
    expect(page.locator(".legend").first).to_contain_text(f"{here}/a-* (PPO), 3 seeds")
    expect(page.locator(".compared")).to_contain_text("seed1, 2, 34")
    page.get_by_label("Mean of seeds").uncheck()
    expect_lines(page, "4 lines, up to 5k")


def test_seeds_are_averaged_at_equal_seconds_and_say_where_some_have_ended(page, show):
    made_up_run("slow", range(1, 101), seed=1, steps_per_s=100)
    made_up_run("fast", range(1, 101), seed=2, steps_per_s=400, setup_s=9)
    show("slow", "fast")
    expect(chart(page).locator(".latest")).to_have_text("100 ± 0")
    press(page, "Time")
    expect_lines(page, "1 line, up to 1:40")
    expect(tooltip(page, 0.8)).to_contain_text("2 of 2 seeds")  # A finished seed stays in the mean.
    Path("fast/status.json").write_text('{"state": "stopped", "format_version": 1}')
    expect(chart(page).locator(".latest")).to_have_text("62.5 ± 53 at 25 s")
    expect(tooltip(page, 0.8)).to_contain_text("1 of 2 seeds")


def test_two_runs_with_the_same_seed_are_not_averaged(page, show):
    for name in ("before", "after"):
        made_up_run(name, range(5))
    show("before", "after")
    expect_lines(page, "2 lines, up to 500")


@pytest.mark.slow
def test_a_suite_has_a_line_for_each_algorithm_in_each_environment(page, show):
    Path("mine.yaml").write_text(
        "envs: [Pendulum-v1, MountainCarContinuous-v0]\nsteps: 64\nseeds: 2\n"
        "settings: {max_episode_steps: 4, n_envs: 1}\n"
        "variants: {ppo: {n_steps: 32}, sac: {algo: sac, buffer_size: 99}}\n"
    )
    bench("mine.yaml", progress=False)
    show("runs/mine")
    for env in ("Pendulum-v1", "MountainCarContinuous-v0"):
        expect_lines(page, "2 lines, up to 64", f"{env}: mean_return")
    expect(page.locator(".legend").first).to_contain_text("pposac")
    press(page, "Pendulum-v1")
    expect_lines(page, "2 lines, up to 64")
    expect(page.locator(".compared")).to_contain_text("algopposac")


@pytest.mark.parametrize(
    ("algo", "env", "metric"),
    [
        ("SAC", "Pendulum-v1", "critic_loss"),
        ("TD3", "Pendulum-v1", "actor_loss"),
        ("DQN", "CartPole-v1", "loss"),
        ("PPO", "games:Signals", "policy/listener/mean_return"),
    ],
)
def test_every_algorithm_and_several_policies_get_every_part(page, show, algo, env, metric):
    settings = {"n_steps": 32} if algo == "PPO" else {"learning_starts": 8, "buffer_size": 999}
    for seed in (1, 2):
        agent = getattr(paceline, algo)(env, seed=seed, max_episode_steps=5, **settings)
        for _ in range(2):
            train(agent, 256, out=f"seed-{seed}")
    show("seed-1", "seed-2")
    for name in ("mean_return", metric):
        expect(chart(page, name).locator(".latest")).to_contain_text("±")
    expect(page.locator(".runs tbody tr").first).to_contain_text(algo)
    expect(page.locator(".account").first).to_contain_text("update")
    expect(page.locator(".settings")).to_contain_text(f"algo{algo.lower()}")


def test_runs_whose_environments_may_differ_are_not_averaged(page, show):
    for seed in (1, 2):
        Path("mine.py").write_text(f"from toys import Counter  # Version {seed}\n")
        train(quick("mine.py:Counter", seed=seed), 32, out=f"edited-{seed}")
        train(quick(Counter(length=seed), seed=seed), 32, out=f"instance-{seed}")
    show("edited-1", "edited-2", "instance-1", "instance-2")
    expect_lines(page, "4 lines, up to 32")


def test_a_mean_counts_a_seed_without_rows_and_its_headline_is_not_smoothed(page, show):
    for seed, returns in enumerate((range(2000), range(2000), []), 1):
        made_up_run(f"seed-{seed}", returns, seed)
    show("seed-1", "seed-2", "seed-3")
    page.get_by_label("Smooth").fill("0.95")
    page.reload()
    expect(chart(page).locator(".latest")).to_have_text("1,999 ± 0")
    expect(tooltip(page, 0.5)).to_contain_text("2 of 3 seeds")
