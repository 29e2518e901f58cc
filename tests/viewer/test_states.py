"""What the page says of how runs, profiles and suites stand, in Chromium."""

import json
import re
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from pages import (
    SAMPLE_RUN,
    made_up_run,
    press,
)
from playwright.sync_api import expect
from toys import Counter, Faulty, quick, train

from paceline.bench import bench

pytestmark = pytest.mark.browser


def expect_state(page, state):
    expect(page.locator(".title .badge")).to_have_text(state)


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


def test_a_suite_is_running_before_any_of_its_runs_is(page, show, spawn):
    Path("mine.yaml").write_text("envs: ['toys:Unhurried']\nsteps: 64\nseeds: 1\n")
    suite = spawn("-m", "paceline", "bench", "mine.yaml")
    show("runs/mine")
    expect(page.locator(".seed")).to_have_text("waiting")
    expect_state(page, "running")
    suite.kill()
    expect_state(page, "dead")
    Path("go").touch()
    bench("mine.yaml", progress=False)
    expect_state(page, "finished")
    assert not list(Path("runs/mine").glob(".scheduler*"))


def test_a_suites_dead_and_failed_seeds_are_spelled_out(page, show):
    shutil.copytree(SAMPLE_RUN.with_name("suite"), "suite")
    show("suite")
    expect(page.locator(".account")).to_be_visible()
    status = Path("suite/Pendulum-v1/seed-1/status.json")
    status.write_text(json.dumps({"state": "running", "format_version": 1}))
    expect(page.locator(".account")).to_contain_text("1 running")
    status.write_text(json.dumps({"state": "dead", "format_version": 1}))
    expect(page.locator(".overview .problem")).to_contain_text("Pendulum-v1, seed 1: dead. Its")
    expect(page.locator(".account")).to_contain_text("Dead: Pendulum-v1, seed 1")
    status.with_name("policy.safetensors").write_text("junk")
    expect_state(page, "damaged")


@pytest.mark.parametrize(
    "name", ["profile.json", "metrics.jsonl", "policy.safetensors", "checkpoint.safetensors"]
)
def test_any_damaged_file_makes_the_run_damaged(page, show, name):
    made_up_run("run", range(500))
    show("run")
    expect_state(page, "finished")
    file = Path("run", name)
    intact = file.read_bytes()
    file.write_bytes(intact[:20] + b"\n\0" + intact[20:])
    expect_state(page, "damaged")
    expect(page.locator(".overview .problem")).to_contain_text(name)
    file.write_bytes(intact)
    expect_state(page, "finished")


def test_a_run_shows_while_it_sets_up_and_its_account_says_how_old_it_is(page, show, monkeypatch):
    def reset(**options):
        if not env.seeds:
            expect_state(page, "running")
            expect(page.locator(".overview")).to_contain_text("It is setting up.")
        return Counter.reset(env, **options)

    def look(_agent, metrics):
        if metrics["steps"] == 32:
            expect(page.locator(".account")).to_have_text(re.compile("^The account comes with"))
            monkeypatch.setattr("paceline.training.output.run_writer.CHECKPOINT_EVERY_S", 0)
        elif metrics["steps"] == 96:
            expect(page.locator(".account")).to_contain_text("As of step 64.")

    env = Counter()
    agent = quick(env)
    env.reset = reset
    show("run")
    agent.learn(96, out="run", callback=look, progress=False)
    expect_state(page, "finished")
    expect(page.locator(".account")).not_to_contain_text("As of")


def test_each_failure_shows_its_cause_also_among_several(page, show, spawn):
    Path("crash.py").write_text("import os\nos.abort()\n")
    Path("fails.py").write_text("raise KeyError('no such robot')\n")
    for command in (
        ["train", "toys:Unbuildable", "--out", "unbuilt"],
        ["train", "toys:Broken", "--out", "broken"],
        ["profile", "--out", "profile", "fails.py"],
        ["profile", "--out", "crashed", "crash.py"],
    ):
        assert spawn("-m", "paceline", *command).wait(timeout=120) != 0
    show("unbuilt", "broken", "profile", "crashed")
    causes = ["no licence", "the simulator is broken", "no such robot", "was killed"]
    expect(page.locator(".overview .problem")).to_contain_text(causes)
    expect(page.locator(".runs .badge")).to_have_text(["failed", "failed", "failed", "dead"])
    show("profile")
    expect_state(page, "failed")
    expect(page.locator(".overview .problem")).to_have_text("KeyError: 'no such robot'")
    expect(page.locator(".account")).not_to_contain_text("No known cause")


def test_a_finding_stays_as_the_user_left_it(page, show):
    slow = Faulty(None, at=0)
    slow.observe = lambda: time.sleep(0.004) or np.zeros(2, np.float32)
    agent = quick(slow)
    train(agent, 128, out="run")
    made_up_run("other", range(3))
    show("run", "other")
    finding = page.locator(".finding", has_text="slow-env")
    finding.locator("summary").click()
    train(agent, 32, out="run")
    expect(page.locator(".account").first).to_contain_text("160 steps")
    expect(finding).to_have_attribute("open", "")
