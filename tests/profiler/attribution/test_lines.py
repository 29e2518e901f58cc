"""Time is charged to the innermost of the user's lines, and shown with its source."""

import gc
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import slow_envs
from planted import CORES, Toy, loop, work

from paceline import profile
from paceline.profiler.attribution.costs import SampledTime, merge_costs
from paceline.profiler.attribution.late_samples import corrected
from paceline.profiler.sampling.operands import LineOperands
from paceline.profiler.sampling.stacks import Sample, Stack
from paceline.profiler.sampling.tracer import LineTimes, StepTracer
from paceline.report import report
from paceline.timing.account import Account, Lane
from paceline.timing.data.evidence import Cost, SourceLocation, Usage
from paceline.timing.data.hotspots import charged_lines

ACTION = np.ones(2, np.float32)


def profiled(env, steps, out=None):
    with profile(out) as account:
        loop(env, steps, lambda _: ACTION)
    return account


def shares_of_step(account):
    step = account.to_dict()["phases"]["env_step"]
    return {line["source"]: line["total_s"] / step["total_s"] for line in step["user_lines"]}


def place(line, is_users=True):
    return SourceLocation("step", "sim.py" if is_users else "lib.py", line, is_users, "x = 1")


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.parametrize("n_other_programs", [0, 2 * CORES])
def test_equal_lines_without_calls_get_equal_shares(n_other_programs):
    command = [sys.executable, "-I", "-c", "while True: pass"]
    others = [subprocess.Popen(command) for _ in range(n_other_programs)]
    try:
        account = profiled(slow_envs.EqualLines(), 20_000)
    finally:
        for other in others:
            other.kill()
            other.wait()
    shares = shares_of_step(account)
    for factor in range(2, 10):
        assert 0.04 < shares[f"total = values * {factor}.0"] < 0.3, account


@pytest.mark.slow
@pytest.mark.extras
def test_a_line_gets_the_time_of_the_library_that_it_calls():
    account = profiled(slow_envs.Summary(), 200, out="out")
    lines, first = inspect.getsourcelines(slow_envs.Summary.advance)
    assert shares_of_step(account)[lines[1].strip()] > 0.8
    row = rf"Summary.advance \(slow_envs.py:{first + 1}\): summary = self.table.describe\(\)"
    assert re.search(rf"^env_step +\d+\.\d% .* {row} -> pandas.*describe$", str(account), re.M)
    report("out").html("page.html")
    assert re.search(f"{row} -&gt; pandas", Path("page.html").read_text())


@pytest.mark.slow
@pytest.mark.extras
def test_an_installed_environment_is_the_users_code_and_gymnasiums_wrappers_are_not(cli):
    _, output, _ = cli("profile", "--env", "highway_env:highway-fast-v0", "--seconds=1", "--json")
    lines = json.loads(output)["phases"]["env_step"]["user_lines"]
    assert "highway_env" in lines[0]["file"]
    assert lines[0]["source"]
    assert not any(line["source"] for line in lines if "gymnasium/wrappers" in line["file"])


def test_the_rows_say_what_they_leave_out():
    def rows(seconds):
        costs = [Cost("env_step", (place(n),), each) for n, each in enumerate(seconds)]
        lane = Lane("main", costs=costs)
        lane.phase("env_step").add(sum(seconds))
        return str(Account(1, [lane])).partition("beneath it\n")[2].splitlines()

    assert len(rows([1] * 10)) == 10
    assert len(rows([95, 1, 1, 1, 1, 1])) == 1
    assert rows([1] * 50)[-1].split()[1] == "60.0%"
    assert rows([1] * 50)[-1].endswith("left over: 30 other lines")


@pytest.mark.parametrize("seed", range(3))
def test_many_rare_library_lines_keep_the_line_that_called_them(seed):
    rng = np.random.default_rng(seed)
    sampled, lane = SampledTime(), Lane("main")
    true_s = np.zeros(5)
    for library_line in range(6000):
        own_line, seconds = int(rng.integers(5)), rng.random()
        stack = Stack((place(library_line, is_users=False), place(own_line)), "", "", 0, "lib.f")
        sampled.add_sample("env_step", Sample(0, "env_step", 0, stack, seconds, 0))
        true_s[own_line] += seconds
    lane.phase("env_step").add(true_s.sum())
    costs = merge_costs(sampled.costs(lane, dict))
    assert len(costs) < 100
    found = {line.location.line: line.seconds for line in charged_lines(costs)}
    assert found == pytest.approx(dict(enumerate(true_s)))


@pytest.mark.parametrize(
    ("ready_s", "pool_ready_s", "expected_s"),
    [(6, 0, [7.5, 2.5]), (3, 3, [7.5, 2.5]), (0, 0, [3, 7])],
)
def test_time_queued_for_a_core_follows_the_time_on_one(ready_s, pool_ready_s, expected_s):
    """Every sample off the CPU is in line 1, as it would be if only that line released the GIL."""
    lane = Lane("main", usage=Usage(10, 4, ready_s, pool_ready_s))
    lane.phase("policy").add(10)
    sampled = SampledTime()
    for line, on_cpu_s, off_cpu_s in ((0, 3, 0), (1, 1, 6)):
        stack = Stack((place(line),), "", "", 0)
        sampled.add_sample("policy", Sample(0, "gap", 0, stack, on_cpu_s, off_cpu_s))
    found = {cost.stack[0].line: cost.seconds for cost in sampled.costs(lane, dict)}
    assert found == pytest.approx(dict(enumerate(expected_s)))


def test_one_stalled_step_neither_hides_a_line_nor_inflates_it():
    tracer = StepTracer(lambda: "")
    tracer.traced_steps, tracer.total_weight, tracer.shortest_interval_s = 30, 30, 0
    stacks = [Stack((place(line),), "", "", 0) for line in (1, 2)]
    for stack, stalled_step in zip(stacks, (None, 20), strict=True):
        line = tracer.lines["sim.py", stack.places[0].line] = LineTimes(stack, values=None)
        for step in range(30):
            line.own_s_in_this_step = 100 if step == stalled_step else 1
            line.end_step(weight=1)
    taken_late = Stack((), "", "", 0, is_in_hook=True)
    seconds = corrected({taken_late: 60}, tracer, calls=30)
    assert [seconds[stack] for stack in stacks] == pytest.approx([30, 30], rel=0.05)


def test_a_debuggers_trace_function_is_left_in_place():
    calls = []

    def on_call(frame, *_):
        calls.append(frame.f_code.co_name)

    sys.settrace(on_call)
    try:
        profiled(Toy(), 30)
        assert sys.gettrace() is on_call
    finally:
        sys.settrace(None)
    assert calls.count("quick_physics") == 30


def test_tracing_ends_with_a_step_that_raises_and_gives_up_on_a_very_busy_one():
    traced = []

    def fail_when_traced():
        if sys.gettrace():
            raise ValueError("traced")

    def busy():
        was_traced = sys.gettrace() is not None
        work(4000)
        traced.append((was_traced, sys.gettrace() is not None))

    with pytest.raises(ValueError, match="traced"):
        profiled(Toy(fail_when_traced), 30)
    assert sys.gettrace() is None
    assert "a step runs too many lines" in profiled(Toy(busy), 30).notes[0]
    assert sorted(traced) == [(False, False)] * 29 + [(True, False)]


@pytest.mark.slow
def test_a_reset_inside_a_vectors_step_is_not_charged_to_the_step():
    values = np.ones(200_000)

    def load():
        return values * 2.0

    def physics():
        return values * 3.0

    envs = gym.vector.SyncVectorEnv([lambda: Toy(physics, load, length=2)])
    with profile() as account:
        envs.reset()
        for _ in range(15_000):  # With fewer, too few of the traced steps might run the physics.
            envs.step([0])
    assert "return values * 2.0" not in shares_of_step(account)
    assert shares_of_step(account)["return values * 3.0"] > 0.2


def test_looking_at_an_operand_runs_no_property_and_makes_no_instance_dict():
    class Simulator:
        def __init__(self):
            self.speed = np.float64(2)

        @property
        def drag(self):
            raise AssertionError("The profiler ran the user's code.")

        def operands(self, source):
            return LineOperands(sys._getframe(), source).if_tiny()

    simulator = Simulator()
    assert simulator.operands("x = np.sqrt(self.speed)") == "scalars"
    simulator.operands("x = np.sqrt(self.drag + self.missing)")
    assert not any(type(each) is dict for each in gc.get_referents(simulator))
