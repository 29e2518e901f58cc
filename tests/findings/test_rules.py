"""The rules on made-up accounts, which check their arithmetic and the cases they must ignore."""

import pytest

import paceline
from paceline.findings import diagnose
from paceline.timing.account import Account, Lane, Moment, mark_timeline
from paceline.timing.data.evidence import (
    Cost,
    Memory,
    Networks,
    Process,
    SourceLocation,
    Training,
    Usage,
)
from paceline.timing.data.stats import Stats

STACK = (SourceLocation("physics", "sim.py", 3, is_users=True),)
BALANCED = {"env_step": [0.004] * 1000, "policy": [0.006] * 1000}
"""The durations of a run of 10 seconds in which nothing is wrong."""


def make_lane(name="main", usage=None, costs=(), **durations_by_phase):
    process = "main" if name.startswith("thread") else name
    lane = Lane(name, usage=usage, costs=list(costs), process=process)
    for phase, durations in durations_by_phase.items():
        lane.phase(phase).extend(durations)
    return lane


def findings_of(*lanes, steps=1000, timeline=(), command=(), training=None, **process_fields):
    """The findings, by id, of an account with these lanes and one process."""
    process = Process("main", **{"wall_s": 10, "cpu_s": 10, "cores": 4, **process_fields})
    account = Account(
        steps,
        list(lanes),
        list(timeline),
        processes=[process],
        command=list(command),
        training=training,
    )
    return {finding.id: finding for finding in diagnose(account)}


def test_a_balanced_run_a_quick_environment_and_a_short_run_have_no_findings():
    assert not findings_of(make_lane(usage=Usage(10, 10, 0), **BALANCED), machine_cpu_s=10)
    assert not findings_of(make_lane(env_step=[1e-5] * 100_000), steps=100_000)
    assert not findings_of(make_lane(env_step=[0.001] * 100), steps=100)


@pytest.mark.parametrize(
    ("cpu_s", "activity", "workers"), [(10, "computes", 4), (2, "waits on", 8)]
)
def test_a_slow_environment_gets_the_gain_of_more_workers(cpu_s, activity, workers):
    main = make_lane(usage=Usage(10, cpu_s, 0), env_step=[0.008] * 1000, policy=[0.002] * 1000)
    finding = findings_of(main, command=["paceline", "train", "my sim.py:make"])["slow-env"]
    assert activity in finding.measured
    assert finding.share == pytest.approx(0.8)
    assert f"up to {1 / (0.2 + 0.8 / workers):.1f} times" in finding.fix
    assert finding.race.startswith("paceline race ")
    assert finding.race.endswith(f" --n-envs {workers} --workers {workers}'")


def slow_env_for(training):
    main = make_lane(usage=Usage(10, 10, 0), env_step=[0.01] * 1000)
    return findings_of(main, command=["paceline", "train"], training=training)["slow-env"]


@pytest.mark.parametrize(
    ("algo", "words", "code"),
    [
        ("sac", "The recipe sb3 makes 1", 'SAC(env, recipe="sb3", gradient_steps=-1)'),
        (
            "td3",
            "give action_noise too",
            'TD3(env, recipe="sb3", gradient_steps=-1, action_noise="normal 0.1")',
        ),
        ("dqn", "makes only 0.25", 'DQN(env, gradient_steps="1 per step")'),
    ],
)
def test_a_slow_environment_calls_for_more_updates_with_a_replay_buffer(algo, words, code):
    finding = slow_env_for(Training(algo, "default", 0.5))
    assert words in finding.fix
    workers = f'{algo.upper()}(env, n_envs=4, workers=4, gradient_steps="0.5 per step")'
    assert finding.code.splitlines() == [workers, code]
    assert finding.race.endswith(""" --gradient-steps "0.5 per step"'""")
    for line in finding.code.splitlines():
        eval(
            f"paceline.{line}".replace("workers=4", "workers=0"),
            {"paceline": paceline, "env": "CartPole-v1" if algo == "dqn" else "Pendulum-v1"},
        ).close()
    assert "sb3" not in slow_env_for(Training(algo, "sb3", 1)).fix


@pytest.mark.parametrize(
    ("env", "recipe", "advised"),
    [
        ("CartPole-v1", "classic", ['PPO(env, recipe="fast")']),
        ("ALE/Pong-v5", "sb3", ['PPO(env, recipe="atari-fast")']),
        ("CartPole-v1", "fast", []),
        ("ALE/Pong-v5", "atari-fast", []),
    ],
)
def test_ppo_is_told_of_the_recipe_for_speed(env, recipe, advised):
    finding = slow_env_for(Training("ppo", recipe, env_arguments=["--env", env]))
    assert finding.code.splitlines() == ["PPO(env, n_envs=4, workers=4)", *advised]


def test_a_slow_environment_on_one_core_is_not_told_to_add_workers():
    main = make_lane(usage=Usage(10, 10, 0), env_step=[0.01] * 1000)
    finding = findings_of(main, cores=1)["slow-env"]
    assert "More workers need more than the 1 core that" in finding.fix
    assert finding.code is None


def test_contention_needs_both_waiting_for_a_core_and_other_programs():
    queued = make_lane(usage=Usage(wall_s=10, cpu_s=7, ready_s=3), **BALANCED)
    running = make_lane(usage=Usage(wall_s=10, cpu_s=10, ready_s=0), **BALANCED)
    assert findings_of(queued, cpu_s=7, machine_cpu_s=40)["cpu-contention"].cost_s == 3
    assert not findings_of(queued, cpu_s=40, machine_cpu_s=40)
    assert not findings_of(running, machine_cpu_s=40)
    assert not findings_of(make_lane(**BALANCED))


def test_a_thread_is_blamed_only_if_it_holds_the_gil():
    main = make_lane(usage=Usage(10, 6, 0), **BALANCED)
    thread = make_lane("thread x", Usage(10, 4, 0))
    assert findings_of(main, thread, gil_held_s=9)["background-thread"].cost_s == 4
    assert not findings_of(main, thread, gil_held_s=0.1)


def test_the_set_up_of_a_process_that_only_starts_others_gives_no_finding():
    launcher = make_lane(usage=Usage(15, 3, 2), setup=[5], wait=[10])
    worker = make_lane("process 1", usage=Usage(10, 10, 0), **BALANCED)
    assert not findings_of(launcher, worker, gc_s=2, machine_cpu_s=40)
    assert list(findings_of(make_lane(**BALANCED), gc_s=2)) == ["gc-pauses"]


def test_torchrl_gets_advice_that_it_can_follow():
    costs = [Cost("env_step", STACK, 3, wrapper="GymEnv"), Cost("other", STACK, 1, cause="logging")]
    libraries = ["stable_baselines3", "torchrl"]  # TorchRL imports SB3.
    findings = findings_of(make_lane(costs=costs, other=[1], **BALANCED), libraries=libraries)
    assert "Drop" not in findings["wrapper-overhead"].fix
    assert "n_calls" not in findings["logging"].code


@pytest.mark.parametrize(("queued_s", "is_found"), [(0, True), (4, False)])
def test_workers_that_wait_for_a_core_are_not_stragglers(queued_s, is_found):
    steps = [0.002] * 500 + [0.01] * 500
    workers = [make_lane(f"process {n}", Usage(10, 2, queued_s), env_step=steps) for n in range(4)]
    for worker in workers:
        worker.is_lock_step = True
    assert ("stragglers" in findings_of(make_lane(wait=[0.01] * 1000), *workers)) == is_found


def test_a_single_slow_reset_counts_as_set_up():
    assert not findings_of(make_lane(env_reset=[5] + [0.001] * 20, **BALANCED))


def test_findings_come_costliest_first_and_cost_at_least_five_percent():
    def ids_with_logging_of(seconds):
        costs = [Cost("other", STACK, seconds, cause="logging")]
        main = make_lane(costs=costs, render=[0.5] * 4, other=[seconds], **BALANCED)
        return list(findings_of(main))

    assert ids_with_logging_of(0.5) == ["render-in-loop"]
    assert ids_with_logging_of(1) == ["render-in-loop", "logging"]
    assert ids_with_logging_of(3) == ["logging", "render-in-loop"]


def slowing_down_finding(update, policy):
    """`update` and `policy` give their phase's duration at each point t of the run, from 0 to 1."""
    durations = {
        "update": [update(n / 100) for n in range(100)],
        "policy": [policy(n / 100) for n in range(100)],
    }
    timeline = [
        Moment(10 * n, {phase: sum(values[:n]) for phase, values in durations.items()})
        for n in range(1, 101)
    ]
    return findings_of(make_lane(**durations), timeline=timeline).get("slowing-down")


def test_slowing_down_costs_all_the_time_above_the_first_duration():
    finding = slowing_down_finding(update=lambda t: 1 + 4 * t, policy=lambda t: 1)
    assert finding.cost_s == pytest.approx(200, rel=0.05)


def test_slowing_down_is_found_on_a_machine_that_gets_faster():
    def machine_slowness(t):
        return 1 if t < 0.78 else 0.75

    assert slowing_down_finding(lambda t: (1 + 4 * t) * machine_slowness(t), machine_slowness)


@pytest.mark.parametrize(
    ("update", "policy"),
    [
        pytest.param(lambda t: 50 if t == 0 else 1, lambda t: 1, id="the first update compiles"),
        pytest.param(lambda t: 0 if t < 0.4 else 3, lambda t: 1, id="learning starts late"),
        pytest.param(lambda t: 1 + 4 * t, lambda t: 1 + 4 * t, id="the whole machine slows"),
        pytest.param(lambda t: 3, lambda t: 2 - 1.5 * t, id="another phase gets faster"),
    ],
)
def test_other_changes_of_speed_are_not_slowing_down(update, policy):
    assert slowing_down_finding(update, policy) is None


@pytest.mark.parametrize(
    ("growth", "is_filling_buffer", "is_found"),
    [
        pytest.param(lambda t: t, False, True, id="a leak"),
        pytest.param(lambda t: min(t, 60), False, False, id="memory levels off"),
        pytest.param(lambda t: t, True, False, id="a buffer fills"),
    ],
)
def test_memory_growth(growth, is_filling_buffer, is_found):
    memory = [Memory(t, 10**7 * (9 + growth(t)), 10**7 * (99 + growth(t))) for t in range(100)]
    main = make_lane(**BALANCED)
    findings = findings_of(main, memory=memory, is_filling_buffer=is_filling_buffer)
    assert ("memory-growth" in findings) == is_found


def test_an_account_with_empty_parts_does_not_crash_the_rules():
    empty = Lane("worker", {"env_step": Stats(0, 5)}, is_lock_step=True, usage=Usage())
    timeline = [Moment(0, {})] * 9
    assert not findings_of(make_lane(other=[1]), empty, empty, timeline=timeline, wall_s=0, cores=0)


@pytest.mark.parametrize(
    ("resets", "reset_s", "is_found"),
    [
        pytest.param(lambda n: 1 + n // 10, lambda n: 1, False, id="episodes get shorter"),
        pytest.param(lambda n: 1, lambda n: 1 + n / 10, True, id="a reset gets slower"),
        pytest.param(lambda n: 1 + n // 10, lambda n: 1 + n / 10, True, id="both"),
    ],
)
def test_more_resets_at_the_same_cost_are_not_slowing_down(resets, reset_s, is_found):
    account = Account()
    for n in range(100):
        account.steps += 100
        account.lanes[0].phase("env_step").extend([0.01] * 100)
        account.lanes[0].phase("env_reset").extend([reset_s(n)] * resets(n))
        mark_timeline(account)
    assert ("slowing-down" in {finding.id for finding in diagnose(account)}) == is_found


def overhead_finding(libraries, training=None, queued_s=0):
    costs = [Cost("policy", STACK, 6 + queued_s, queued_s, "library", queued_s=queued_s)]
    usage = Usage(10 + queued_s, 10, queued_s)
    main = make_lane(usage=usage, costs=costs, env_step=[4e-3] * 1000, policy=[6 + queued_s])
    fields = {"libraries": libraries, "networks": Networks(100), "training": training}
    return findings_of(main, **fields)["framework-overhead"]


@pytest.mark.parametrize(
    ("libraries", "training", "code"),
    [
        (
            ["cleanrl", "stable_baselines3"],
            Training("ppo", "classic"),
            'PPO(env_id, recipe="classic")',
        ),
        (["cleanrl", "stable_baselines3"], Training("dqn"), "DQN(env_id)"),
        (["stable_baselines3"], Training("ppo"), "from paceline.sb3 import PPO"),
        (["stable_baselines3"], Training("sac"), "from paceline.sb3 import SAC"),
        (["stable_baselines3"], Training("ppo_mask"), "from paceline.sb3 import MaskablePPO"),
        (["stable_baselines3", "paceline.sb3"], Training("sac"), 'SAC(env_id, recipe="sb3")'),
        (
            ["stable_baselines3", "rl_zoo3"],
            Training("ppo"),
            "python -m paceline.sb3 -m rl_zoo3.train",
        ),
        (["stable_baselines3"], Training("a2c"), None),
        (["pettingzoo"], None, None),
    ],
)
def test_advice_fits_the_program(libraries, training, code):
    finding = overhead_finding(libraries, training)
    assert finding.code is None if code is None else code in finding.code


def test_time_queued_for_a_core_changes_no_finding_about_code():
    assert overhead_finding([], queued_s=30).share == pytest.approx(overhead_finding([]).share)
    slow = make_lane(usage=Usage(30, 10, 20), env_step=[0.024] * 1000, policy=[0.006] * 1000)
    finding = findings_of(slow)["slow-env"]
    assert finding.share == pytest.approx(0.8)
    assert "takes 8 ms, and computes" in finding.measured


@pytest.mark.parametrize(
    ("threads", "machine_cpu_s", "share"), [(4, 40, 0.75), (1, 40, None), (4, 20, None)]
)
def test_threads_that_fight_other_programs_for_cores(threads, machine_cpu_s, share):
    main = make_lane(usage=Usage(10, 5, ready_s=5, pool_ready_s=5), **BALANCED)
    findings = findings_of(main, cpu_s=20, machine_cpu_s=machine_cpu_s, compute_threads=threads)
    found = getattr(findings.get("thread-oversubscription"), "share", None)
    assert found == pytest.approx(share)
