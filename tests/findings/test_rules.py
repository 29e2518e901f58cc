"""The rules on accounts that are written by hand, for their sums and for what they must not say."""

import time

import pytest

from benchmarks.planted import Toy
from paceline import PPO
from paceline.findings import diagnose
from paceline.timing.account import Account, Lane, Moment
from paceline.timing.evidence import Cost, Memory, Place, Process, Usage
from paceline.timing.stats import Stats

pytestmark = pytest.mark.alone

PLACE = (Place("physics", "sim.py", 3, True),)


def lane(name="main", usage=None, costs=(), **durations):
    made = Lane(name, usage=usage, costs=list(costs), process=name.partition("thread")[0] or "main")
    for phase, own in durations.items():
        made.phase(phase).extend(own)
    return made


def found(*lanes, steps=1000, timeline=(), command=(), **process):
    process = Process("main", **{"wall_s": 10, "cpu_s": 10, "cores": 4, **process})
    account = Account(steps, list(lanes), list(timeline), processes=[process])
    account.command = list(command)
    return {each.id: each for each in diagnose(account)}


BALANCED = {"env_step": [0.004] * 1000, "policy": [0.006] * 1000}


def test_a_balanced_run_a_quick_environment_and_a_short_run_get_none():
    assert not found(lane(usage=Usage(10, 10, 0), **BALANCED), machine_cpu_s=10)
    assert not found(lane(env_step=[1e-5] * 100_000), steps=100_000)
    assert not found(lane(env_step=[0.001] * 100), steps=100)


@pytest.mark.parametrize(("cpu_s", "words", "n"), [(10, "computes", 4), (2, "waits on", 8)])
def test_a_slow_environment_gets_the_gain_of_more_workers(cpu_s, words, n):
    main = lane(usage=Usage(10, cpu_s, 0), env_step=[0.008] * 1000, policy=[0.002] * 1000)
    finding = found(main, command=["paceline", "train", "my sim.py:make"])["slow-env"]
    assert (words in finding.measured, finding.share) == (True, pytest.approx(0.8))
    assert f"up to {1 / (0.2 + 0.8 / n):.1f} times" in finding.fix
    assert finding.race.startswith("paceline race ")
    assert finding.race.endswith(f" --n-envs {n} --workers {n}'")


def test_contention_needs_both_a_queue_and_other_programs():
    queued, running = (lane(usage=Usage(10, s, 10 - s), **BALANCED) for s in (7, 10))
    assert found(queued, cpu_s=7, machine_cpu_s=40)["cpu-contention"].cost_s == 3
    assert not found(queued, cpu_s=40, machine_cpu_s=40)
    assert not found(running, machine_cpu_s=40)
    assert not found(lane(**BALANCED))


def test_a_thread_is_charged_only_if_it_holds_the_gil():
    lanes = lane(usage=Usage(10, 6, 0), **BALANCED), lane("thread x", Usage(10, 4, 0))
    assert found(*lanes, gil_held_s=9)["background-thread"].cost_s == 4
    assert not found(*lanes, gil_held_s=0.1)


def test_the_imports_of_a_process_that_only_starts_others_are_no_finding():
    launcher = lane(usage=Usage(15, 3, 2), setup=[5], wait=[10])
    worker = lane("process 1", usage=Usage(10, 10, 0), **BALANCED)
    assert not found(launcher, worker, gc_s=2, machine_cpu_s=40)
    assert list(found(lane(**BALANCED), gc_s=2)) == ["gc-pauses"]


def test_torchrl_gets_advice_that_it_can_follow():
    costs = [Cost("env_step", PLACE, 3, wrapper="GymEnv"), Cost("other", PLACE, 1, cause="logging")]
    libraries = ["stable_baselines3", "torchrl"]  # The latter imports the former.
    findings = found(lane(costs=costs, other=[1], **BALANCED), libraries=libraries)
    assert "Drop" not in findings["wrapper-overhead"].fix
    assert "n_calls" not in findings["logging"].code


@pytest.mark.parametrize(("queued_s", "is_found"), [(0, True), (4, False)])
def test_workers_that_queue_for_a_core_are_no_stragglers(queued_s, is_found):
    steps = [0.002] * 500 + [0.01] * 500
    workers = [lane(f"process {n}", Usage(10, 2, queued_s), env_step=steps) for n in range(4)]
    for worker in workers:
        worker.is_lock_step = True
    assert ("stragglers" in found(lane(wait=[0.01] * 1000), *workers)) == is_found


def test_one_slow_reset_is_set_up():
    assert not found(lane(env_reset=[5] + [0.001] * 20, **BALANCED))


def test_findings_are_costliest_first_and_cost_five_percent():
    def logging(seconds):
        costs = [Cost("other", PLACE, seconds, cause="logging")]
        return list(found(lane(costs=costs, render=[0.5] * 4, other=[seconds], **BALANCED)))

    assert logging(0.5) == ["render-in-loop"]
    assert logging(1) == ["render-in-loop", "logging"]
    assert logging(3) == ["logging", "render-in-loop"]


def slowing(update, policy):
    costs = {"update": [update(n / 100) for n in range(100)]}
    costs["policy"] = [policy(n / 100) for n in range(100)]
    timeline = [
        Moment(10 * n, {phase: sum(own[:n]) for phase, own in costs.items()}) for n in range(1, 101)
    ]
    return found(lane(**costs), timeline=timeline).get("slowing-down")


def test_slowing_down_is_found_on_a_machine_that_gets_faster():
    def pace(t):
        return 1 if t < 0.78 else 0.75

    assert slowing(lambda t: (1 + 4 * t) * pace(t), pace)
    assert not slowing(lambda t: 3, lambda t: 2 - 1.5 * t)


@pytest.mark.parametrize(
    ("update", "policy", "is_found"),
    [
        (lambda t: 1 + 4 * t, lambda t: 1, True),
        (lambda t: 50 if t == 0 else 1, lambda t: 1, False),  # The first update compiles.
        (lambda t: 0 if t < 0.4 else 3, lambda t: 1, False),  # Learning starts late.
        (lambda t: 1 + 4 * t, lambda t: 1 + 4 * t, False),  # The whole machine slows.
    ],
)
def test_slowing_down(update, policy, is_found):
    finding = slowing(update, policy)
    assert (finding is not None) == is_found
    assert not is_found or finding.cost_s == pytest.approx(200, rel=0.05)


@pytest.mark.parametrize(
    ("size", "facts", "is_found"),
    [
        (lambda t: t, {}, True),
        (lambda t: min(t, 60), {}, False),
        (lambda t: t, {"is_filling_buffer": True}, False),
    ],
)
def test_memory_growth(size, facts, is_found):
    memory = [Memory(t, 10**7 * (9 + size(t)), 10**7 * (99 + size(t))) for t in range(100)]
    assert ("memory-growth" in found(lane(**BALANCED), memory=memory, **facts)) == is_found


def test_a_file_cannot_crash_the_rules_with_empty_parts():
    empty = Lane("worker", {"env_step": Stats(0, 5)}, is_lock_step=True, usage=Usage())
    assert not found(lane(other=[1]), empty, empty, timeline=[Moment(0, {})] * 9, wall_s=0, cores=0)


@pytest.mark.parametrize("workers", [0, 2])
def test_training_gives_findings_too(cli, workers):
    agent = PPO(lambda: Toy(lambda: time.sleep(0.005)), n_envs=2, n_steps=64, workers=workers)
    with agent:
        findings = {each.id: each for each in agent.learn(256, out="run").profile.findings}
    assert "waits on something outside" in findings["slow-env"].measured
    assert "PPO(env, n_envs=8, workers=8)" in cli("report", "run")[1]
