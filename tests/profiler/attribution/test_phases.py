"""Which phase time goes to. The clock moves only when a test says so, which makes sums exact."""

import contextlib
import sys
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from planted import Toy, loop

from paceline import span
from paceline.findings import diagnose
from paceline.profiler.attribution.lane_builder import LaneBuilder
from paceline.profiler.hooking import hooks, patches, readings
from paceline.profiler.sampling.stacks import Sample, read_stack
from paceline.timing import spans
from paceline.timing.account import Account
from paceline.timing.data.evidence import Process, Usage
from paceline.timing.recording import recorder


class ManualProfile:
    """Real hooks and a real lane builder, with a clock and a sampler that the test drives."""

    def __init__(self, monkeypatch):
        self.now = 100.0
        for module in (hooks, readings, spans):
            monkeypatch.setattr(module, "perf_counter", lambda: self.now)
        self.builder = LaneBuilder("main", SimpleNamespace(on_setup_end=lambda: None))
        self.readings = self.builder.readings
        monkeypatch.setattr(hooks, "current_thread", readings.CurrentThread(lambda: self.readings))
        monkeypatch.setattr(recorder, "span_listeners", [hooks.after_span])

    def spend(self, milliseconds):
        self.now += milliseconds / 1000

    def spend_sampled(self, milliseconds, frame=None):
        """Spend time on a CPU, with one sample in `frame`, which by default is the caller's."""
        self.spend(milliseconds)
        stack = read_stack(frame or sys._getframe(1))
        state, gap_number = self.readings.state, self.readings.step_calls
        sample = Sample(self.now, state, gap_number, stack, milliseconds / 1000, off_cpu_s=0)
        self.readings.samples.append(sample)

    @contextlib.contextmanager
    def spending_inside(self, name, milliseconds):
        """Spend sampled time in the block's first call with `name` in its `file:function`."""

        def on_event(frame, event, _):
            if event == "call" and name in f"{frame.f_code.co_filename}:{frame.f_code.co_name}":
                sys.setprofile(None)
                self.spend_sampled(milliseconds, frame)

        sys.setprofile(on_event)
        try:
            yield
        finally:
            sys.setprofile(None)

    def env(self, length=10**9):
        """Return an environment whose step takes 2 ms, and whose reset takes 7 ms."""
        return Toy(lambda: self.spend(2), lambda: self.spend(7), length)

    def policy(self, _observation):
        self.spend_sampled(1)

    def account(self):
        self.builder.take_readings()
        lanes = [self.builder.build(self.now)]
        return Account(self.builder.steps, lanes, processes=[Process("main")])

    def milliseconds(self):
        """Return the whole milliseconds of each phase that has any."""
        phases = self.account().phases
        rounded = {name: round(1000 * stats.total_s) for name, stats in phases.items()}
        return {name: total for name, total in rounded.items() if total}


@pytest.fixture
def manual(monkeypatch):
    manual = ManualProfile(monkeypatch)
    patches.install()
    yield manual
    patches.uninstall()


def test_what_happens_inside_a_step_goes_to_its_own_phase(manual):
    class Rendering(gym.Wrapper):
        def step(self, action):
            self.render()
            return self.env.step(action)

        def render(self):
            manual.spend(3)

    manual.spend(50)
    env = gym.wrappers.Autoreset(Rendering(manual.env(length=4)))
    env.reset()
    for _ in range(10):  # Two of these steps are resets.
        env.step(0)
        manual.spend(1)
    expected = {"setup": 50, "env_step": 16, "env_reset": 21, "render": 24, "policy": 9, "other": 1}
    assert manual.milliseconds() == expected
    assert manual.builder.steps == 10


@pytest.mark.parametrize("known_by", ["optimizer", "span", "period"])
@pytest.mark.parametrize("take_readings_every", [7, 1000])
def test_an_update_between_two_steps_leaves_the_policy_its_share(
    manual, known_by, take_readings_every
):
    def after_step(step):
        if step % 10 == 5:
            with span("update" if known_by == "span" else "anything"):
                manual.spend(20)
            if known_by == "optimizer":
                hooks.after_optimizer_step()
        if step % take_readings_every == 6:
            manual.builder.take_readings()

    loop(manual.env(), 100, manual.policy, after_step)
    expected = {"setup": 1, "env_reset": 7, "env_step": 200, "policy": 99, "update": 200}
    assert manual.milliseconds() == expected


def test_a_guessed_update_is_taken_back_once_a_hook_sees_a_real_one(manual):
    def after_step(step):
        if step == 10:
            manual.spend(80)
        if step == 30:
            manual.spend(20)
            hooks.after_optimizer_step()
        manual.builder.take_readings()

    loop(manual.env(), 40, manual.policy, after_step)
    assert manual.milliseconds().items() >= {"policy": 39 + 80, "update": 20}.items()


def test_long_gaps_at_irregular_steps_are_not_updates(manual):
    def after_step(step):
        if step in (13, 31, 41, 77):
            manual.spend(9)

    loop(manual.env(), 100, manual.policy, after_step)
    assert manual.milliseconds()["policy"] == 99 + 4 * 9


def test_on_a_busy_machine_only_gaps_longer_than_a_time_slice_can_be_updates(manual):
    def after_step(step):
        if step % 10 == 2:
            manual.spend(4)
        if step % 10 == 5:
            manual.spend(30)

    manual.builder.add_usage(Usage(wall_s=1, cpu_s=0.5, ready_s=0.5))
    loop(manual.env(), 100, manual.policy, after_step)
    assert manual.milliseconds()["update"] == 10 * 30


def test_an_update_on_every_step_is_known_by_its_name(manual):
    def update_table(_step):
        manual.spend_sampled(3)

    loop(manual.env(), 101, manual.policy, update_table)
    assert manual.milliseconds().items() >= {"policy": 100, "update": 300}.items()
    functions = manual.account().to_dict()["phases"]["update"]["functions"]
    assert any(each["function"].endswith("update_table") for each in functions)


def test_a_main_loop_that_is_called_train_is_not_an_update(manual):
    def train():
        loop(manual.env(), 101, manual.policy)

    train()
    assert manual.milliseconds() == {"setup": 1, "env_reset": 7, "env_step": 202, "policy": 100}


@pytest.mark.parametrize(("saves", "is_logging"), [(1, False), (2, True)])
def test_saving_only_once_is_not_reported_as_logging(manual, saves, is_logging):
    loop(manual.env(), 20, manual.policy)
    for _ in range(saves):
        with manual.spending_inside(":savetxt", 300):
            np.savetxt("table.txt", np.zeros((2, 2)))
        loop(manual.env(), 20, manual.policy)
    assert manual.milliseconds()["other"] == saves * 300
    assert ("logging" in [finding.id for finding in diagnose(manual.account())]) == is_logging


def test_turning_an_array_into_text_is_part_of_printing_it(manual):
    def show(_step):
        with manual.spending_inside("arrayprint", 3):
            print(np.zeros(2))

    loop(manual.env(), 20, manual.policy, show)
    assert manual.milliseconds().items() >= {"policy": 19, "other": 20 * 3}.items()
