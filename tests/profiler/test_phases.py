"""Counting and classifying. Exact sums are tested on a clock that moves only when told to."""

import gc
import multiprocessing
import queue
import signal
import threading
import time
import weakref

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest

from benchmarks.planted import Toy, loop, work
from paceline import profile, span
from paceline.profiler import hooks, patches, track
from paceline.profiler.ledger import Ledger
from paceline.timing import recorder, system
from paceline.timing.evidence import Usage

pytestmark = pytest.mark.alone


class Clock:
    now = 100.0

    def __call__(self):
        return self.now

    def spend(self, milliseconds):
        self.now += milliseconds / 1000


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in (hooks, track, "paceline.timing.spans"):
        monkeypatch.setattr(f"{getattr(module, '__name__', module)}.perf_counter", clock)
    ledger = Ledger("main", track.Track(lambda: None))
    monkeypatch.setattr(hooks, "here", track.Here(lambda: ledger.track))
    monkeypatch.setattr(recorder, "span_listeners", [hooks.after_span])

    def milliseconds():
        ledger.settle()
        phases = ledger.lane(clock.now).phases
        return {name: ms for name, each in phases.items() if (ms := round(1000 * each.total_s))}

    clock.milliseconds, clock.ledger = milliseconds, ledger
    patches.install()
    yield clock
    patches.uninstall()


def timed_env(clock, length=10**9):
    return Toy(lambda: clock.spend(2), lambda: clock.spend(7), length)


def test_what_happens_inside_a_step_goes_to_its_own_phase(clock):
    class Drawn(gym.Wrapper):
        def step(self, action):
            self.render()
            return self.env.step(action)

        def render(self):
            clock.spend(3)

    clock.spend(50)
    env = gym.wrappers.Autoreset(Drawn(timed_env(clock, length=4)))
    env.reset()
    for _ in range(10):  # Two of them are resets.
        env.step(0)
        clock.spend(1)
    expected = {"setup": 50, "env_step": 16, "env_reset": 21, "render": 24, "policy": 9, "other": 1}
    assert (clock.milliseconds(), clock.ledger.steps) == (expected, 10)


@pytest.mark.parametrize("how", ["optimizer", "span", "rhythm"])
@pytest.mark.parametrize("settle_every", [7, 1000])
def test_an_update_between_two_steps_leaves_the_policy_its_share(clock, how, settle_every):
    def after_step(step):
        if step % 10 == 5:
            with span("update" if how == "span" else "anything"):
                clock.spend(20)
            if how == "optimizer":
                hooks.after_optimizer_step()
        if step % settle_every == 6:
            clock.ledger.settle()

    loop(timed_env(clock), 100, lambda _: clock.spend(1), after_step)
    expected = {"setup": 1, "env_reset": 7, "env_step": 200, "policy": 99, "update": 200}
    assert clock.milliseconds() == expected


def test_a_pause_before_the_first_known_update_was_none(clock):
    def after_step(step):
        clock.spend({10: 80, 30: 20}.get(step, 0))
        if step == 30:
            hooks.after_optimizer_step()
        clock.ledger.settle()

    loop(timed_env(clock), 40, lambda _: clock.spend(1), after_step)
    assert clock.milliseconds().items() >= {"policy": 39 + 80, "update": 20}.items()


def test_long_gaps_without_a_rhythm_are_no_updates(clock):
    hiccups = {13, 31, 41, 77}
    loop(timed_env(clock), 100, lambda _: clock.spend(1), lambda n: clock.spend(9 * (n in hiccups)))
    assert clock.milliseconds()["policy"] == 99 + 36


def test_on_a_busy_machine_only_gaps_longer_than_a_turn_make_a_rhythm(clock):
    clock.ledger.add_usage(Usage(wall_s=1, cpu_s=0.5, ready_s=0.5))
    pauses = {5: 30, 2: 4}
    loop(
        timed_env(clock),
        100,
        lambda _: clock.spend(1),
        lambda n: clock.spend(pauses.get(n % 10, 0)),
    )
    assert clock.milliseconds()["update"] == 300


def test_a_look_that_does_not_block_is_no_wait():
    (mine, _), messages = multiprocessing.Pipe(), multiprocessing.Queue()

    def look(step):
        mine.poll(0.001 * (step == 3))
        with pytest.raises(queue.Empty):
            messages.get_nowait()

    with profile() as account:
        loop(Toy(), 10, after_step=look)
    assert account.phases["wait"].count == 1


def test_a_thread_for_each_frame_is_one_lane_and_a_finding():
    def encode():
        end = time.thread_time() + 0.002
        while time.thread_time() < end:
            pass

    with profile() as account:
        loop(Toy(), 200, after_step=lambda _: threading.Thread(target=encode).start())
    (finding,) = (each for each in account.findings if each.id == "background-thread")
    (lane,) = (each for each in account.lanes if each.name == "thread encode")
    assert lane.usage.cpu_s == pytest.approx(0.4, rel=0.25)
    assert ("thread encode" in finding.measured, account.phases["wait"].count) == (True, 0)


def test_saving_once_midway_is_no_logging():
    with profile() as account:
        loop(Toy(), 100)
        np.savetxt("table.txt", np.zeros((100_000, 10)))
        loop(Toy(), 100)
    assert "logging" not in [each.id for each in account.findings]


def test_turning_an_array_into_text_is_part_of_printing_it():
    def show(_):
        print(np.linspace(0, 1, 100))

    with profile() as account:
        loop(Toy(), 600, after_step=show)
    assert account.phases["other"].total_s > account.phases["policy"].total_s


def test_an_update_on_every_step_is_known_by_its_name():
    def update_table(_):
        work(600)

    with profile() as account:
        loop(Toy(), 800, after_step=update_table)
    assert account.phases["update"].total_s > account.phases["policy"].total_s
    functions = account.to_dict()["phases"]["update"]["functions"]
    assert any(each["function"].endswith("update_table") for each in functions)


def test_a_loop_that_is_called_train_is_no_update():
    def train():
        loop(Toy(), 1000)

    with profile() as account:
        train()
    assert account.phases["update"].total_s < account.phases["policy"].total_s / 4


def test_a_step_counts_once_through_wrappers_vectors_mixins_and_skipped_frames():
    class Physics:
        def step(self, action):
            return Toy.step(self, action)

    class Mixed(Physics, Toy):
        pass

    def wrapped():
        return gym.wrappers.MaxAndSkipObservation(gym.wrappers.TimeLimit(Mixed(), 999), 4)

    single = wrapped()
    with profile() as account:
        envs = gym.wrappers.vector.ClipReward(gym.vector.SyncVectorEnv([wrapped] * 3), -1, 1)
        envs.reset(), single.reset()
        for _ in range(5):
            envs.step([0] * 3), single.step(action=0), Mixed().step(0)
        with pytest.raises(ZeroDivisionError):
            Toy(lambda: 1 / 0).step(0)
    assert account.steps == 25


def test_threads_get_lanes_whose_phases_add_up():
    with profile() as account:
        threads = [threading.Thread(target=loop, args=(Toy(), 100), name=name) for name in "ab"]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    lanes = {lane.name: lane for lane in account.lanes}
    assert [lanes[f"thread {name}"].count("env_step") for name in "ab"] == [100, 100]
    assert (account.steps, account.phases["wait"].count >= 2) == (200, True)


def test_sleeping_is_off_the_cpu_and_named():
    def call_simulator():
        time.sleep(0.02)

    with profile() as account:
        loop(Toy(call_simulator), 40)
    (finding,) = (each for each in account.findings if each.id == "slow-env")
    assert "waits on something outside" in finding.measured
    assert "call_simulator" in finding.where
    assert account.lanes[0].usage.off_cpu_s > 0.5


def test_what_a_system_cannot_measure_is_said(monkeypatch):
    monkeypatch.setattr(system, "IS_LINUX", False)
    with profile() as account:
        loop(Toy(), 1000)
    assert account.to_dict()["lanes"][0]["ready_s"] is None
    assert "does not tell" in str(account)
    assert "think" in str(account)


def test_a_block_leaves_nothing_behind_even_if_it_raises():
    def state():
        classes = (Toy, gym.Env, gym.Wrapper, threading.Thread, cloudpickle.Pickler)
        return [dict(vars(each)) for each in classes], gc.callbacks[:], signal.getsignal(23)

    before = state()
    with pytest.raises(ZeroDivisionError), profile() as account:
        loop(Toy(), 9, after_step=lambda step: 1 / (4 - step))
    assert (account.steps, state()) == (5, before)


def test_variables_are_freed_when_their_function_returns():
    def play():
        env = Toy(lambda: time.sleep(0.01))
        loop(env, 10)
        return weakref.ref(env)

    gc.disable()
    try:
        with profile():
            env = play()
        assert env() is None
    finally:
        gc.enable()


def test_a_class_is_pickled_without_its_hooks():
    with profile() as account:

        class Local(gym.Env):
            def step(self, action):
                return action

        data = cloudpickle.dumps(Local())
        assert cloudpickle.loads(data).step(3) == 3
    assert (b"paceline" in data, account.steps) == (False, 1)


def test_a_profile_within_a_profile_counts_in_both():
    with profile() as outer:
        loop(Toy(), 10)
        with profile() as inner, span("part"):
            loop(Toy(), 20)
        loop(Toy(), 5)
    assert (inner.steps, outer.steps, outer.phases["env_step"].count) == (20, 35, 35)
    assert outer.spans["part"].count == 1


def test_a_notebook_gets_a_table_in_which_names_stay_text():
    with profile() as account, span("<script>\x1b"):
        loop(Toy(), 3)
    assert "<td>env_step</td>" in account._repr_html_()
    assert r"<td>&lt;script&gt;\x1b</td>" in account._repr_html_()
