import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
from toys import (
    Counter,
    Faulty,
    Masked,
    Slow,
    bits,
    quick,
    raise_unpicklable,
    replacing,
    rows_in,
    state_of,
    train,
    wait_until,
)

from paceline import PPO, span
from paceline.ppo import progress
from paceline.ppo.fused.learner import FusedLearner


def workers_of(pid=None):
    children = psutil.Process(pid).children(recursive=True)
    return [
        each for each in children if is_running(each) and "LokyProcess" in " ".join(each.cmdline())
    ]


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(autouse=True)
def nothing_is_left_behind():
    before = set(Path("/dev/shm").glob("*"))
    yield
    assert not workers_of()
    assert set(Path("/dev/shm").glob("*")) <= before


def trained(env, steps, **settings):
    with quick(env, **settings) as agent:
        rows = train(agent, steps)
    return bits(agent), [{**row, "wall_s": 0, "steps_per_s": 0} for row in rows]


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", {"n_envs": 4}),
        ("Pendulum-v1", {"n_envs": 5, "max_episode_steps": 23, "net_arch": [64, 64]}),
        (Masked, {"n_envs": 3}),
        pytest.param(
            "dm_control/reacher-easy",
            {"n_envs": 3, "frame_skip": 2, "frame_stack": 2},
            marks=pytest.mark.extras,
        ),
    ],
)
def test_the_number_of_workers_never_changes_the_result(env, settings):
    alone, one, two = (trained(env, 1001, workers=n, **settings) for n in (0, 1, 2))
    assert alone == one == two


def test_overlap_is_deterministic_and_implies_a_worker():
    settings = {"env": "Pendulum-v1", "steps": 1001, "n_envs": 3}
    assert (
        trained(**settings, overlap=True)
        == trained(**settings, overlap=True, workers=2)
        != trained(**settings)
    )
    with quick(overlap=True) as agent:
        assert (agent.settings["workers"], len(workers_of())) == (1, 1)


def test_overlap_lags_by_one_rollout_and_keeps_the_collecting_policys_view(monkeypatch):
    batches, update = [], FusedLearner.update
    monkeypatch.setattr(
        FusedLearner, "update", lambda self, *rest: batches.append(rest[0]) or update(self, *rest)
    )
    with quick(
        lambda: Counter(1000), overlap=True, normalize_obs=True, learning_rate=0.02
    ) as agent:
        policies = [state_of(agent).policy]
        agent.learn(
            160, progress=False, callback=lambda *_: policies.append(state_of(agent).policy)
        )
    for number, batch in enumerate(batches):
        collector = policies[max(0, number - 1)]
        raw = np.array([[32 * number + t, 0] for t in range(32)], np.float32)
        assert (batch.inputs == collector.inputs(raw)).all()
        logits = collector.architecture.forward(collector.weights, "actor", batch.inputs)
        expected = logits[range(32), batch.actions[:, 0].astype(int)] - np.log(
            np.exp(logits).sum(1)
        )
        np.testing.assert_allclose(batch.log_probs, expected, atol=1e-5)
    assert len(batches) == 5


def test_overlap_learns():
    with PPO("CartPole-v1", seed=0, overlap=True) as agent:
        assert agent.learn(60_000, progress=False).mean_return > 200


def test_overlap_can_be_stopped_and_goes_on_with_true_returns():
    with quick(lambda: Slow(0.002), overlap=True) as agent:
        assert agent.learn(1000, callback=lambda *_: False, progress=False).steps == 32
        rows = train(agent, 40)
    assert [(row["steps"], row["mean_return"]) for row in rows] == [(64, 5), (72, 5)]


@pytest.mark.parametrize("settings", [{}, {"workers": 2}, {"workers": 2, "overlap": True}])
def test_env_method_reaches_every_environment_between_rollouts(settings):
    seen = []
    with quick(lambda env_index: Counter(10 + env_index), n_envs=3, **settings) as agent:
        assert agent.env_method("report", name="length") == [10, 11, 12]
        agent.learn(
            288,
            progress=False,
            callback=lambda *_: seen.append(agent.env_method("report", "total_steps")),
        )
        with pytest.raises(ValueError, match="no method 'missing'"):
            agent.env_method("missing")
        assert agent.env_method("report", "length") == [10, 11, 12]
    assert seen == [[n] * 3 for n in ((64, 96, 96) if "overlap" in settings else (32, 64, 96))]


def test_the_account_shows_each_worker_and_the_waiting(capsys, monkeypatch):
    class Spanned(Slow):
        @span("physics")
        def step(self, action):
            return super().step(action)

    monkeypatch.setattr(progress._Lines, "interval_s", 0.05)
    with quick(lambda: Spanned(0.02), n_envs=3, workers=2) as agent:
        account = agent.learn(192).profile
    lanes = {lane.name: lane.phases for lane in account.lanes}
    assert list(lanes) == ["main", "worker 0", "worker 1"]
    assert [lanes[name]["env_step"].count for name in ("worker 0", "worker 1")] == [64, 128]
    assert lanes["main"]["wait"].total_s > 100 * 0.02
    assert lanes["worker 0"]["wait"].total_s > 0
    assert (account.phases["env_step"].count, account.spans["physics"].count) == (0, 192)
    assert "worker 1" in str(account)
    shown = {
        line.split("/")[0] for line in capsys.readouterr().err.splitlines() if "steps/s" in line
    }
    assert shown - {"0", "96", "192"}


SCRIPT = """
import gymnasium as gym
from paceline import PPO
from toys import Counter
print("ran")
class Mine(Counter): ...
gym.register("ByName-v0", "__main__:Mine")
gym.register("ByClass-v0", Mine)
for env in (Mine, "ByName-v0", lambda: gym.make("ByClass-v0")):
    agent = PPO(env, n_envs=2, workers=2, n_steps=32)
    print(agent.learn(64, progress=False).mean_return)
"""


@pytest.mark.parametrize("how", ["script", "notebook"])
def test_environments_from_main_need_no_guard_and_an_open_agent_does_not_block_the_exit(spawn, how):
    Path("script.py").write_text(SCRIPT)
    process = spawn(*(["script.py"] if how == "script" else ["-c", SCRIPT]))
    assert process.communicate(timeout=120) == ("ran\n5.0\n5.0\n5.0\n", "")


def test_workers_outlive_the_thread_that_started_them_and_close_their_environments():
    class Telling(Counter):
        def close(self):
            Path(f"closed-{id(self)}-{os.getpid()}").touch()

    agents = []
    thread = threading.Thread(target=lambda: agents.append(quick(Telling, n_envs=3, workers=2)))
    thread.start()
    thread.join()
    assert len(train(agents[0], 96)) == 1
    agents.clear()
    assert len(list(Path().glob("closed-*"))) == 3


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        (lambda _: 1 / 0, ZeroDivisionError, "division by zero"),
        (
            raise_unpicklable,
            RuntimeError,
            r"(?s)in worker 1 .*Traceback.*Error: ab",
        ),
        (
            lambda _: sys.exit(3),
            RuntimeError,
            r"worker 1 \(environments 1 to 2\) exited with code 3",
        ),
        (
            lambda _: os.kill(os.getpid(), signal.SIGKILL),
            RuntimeError,
            "worker 1 .* killed by signal 9",
        ),
        (lambda _: time.sleep(600), RuntimeError, "worker 1 .* hung.*step_timeout=3 s"),
        (
            replacing(1, np.nan),
            FloatingPointError,
            r"\(environment 2\), step 70: the reward is nan",
        ),
        (replacing(0, 0.0), ValueError, r"\(environment 2\), step 70: observation has shape"),
    ],
)
def test_a_failing_worker_stops_training_with_the_cause_and_a_checkpoint(fault, kind, message):
    settings = {"n_envs": 3, "workers": 2, "step_timeout": 3}
    agent = quick(lambda env_index: Faulty(fault, 70) if env_index == 2 else Counter(), **settings)
    with pytest.raises(kind, match=message) as caught:
        train(agent, 384, out="run")
    assert not workers_of()
    if kind is ZeroDivisionError:
        assert "in <lambda>" in str(caught.value.__cause__)
    with quick(Counter, n_envs=3) as again:
        assert len(train(again, 384, out="run", resume=True)) == 2
    assert [row["steps"] for row in rows_in("run")] == [96, 192, 288, 384]


def test_a_slow_rollout_is_no_hang():
    with quick(
        lambda: Slow(0.1, 0.6, length=99), n_envs=4, n_steps=8, workers=1, step_timeout=2
    ) as agent:
        assert len(train(agent, 32)) == 1


def test_a_dead_worker_is_noticed_although_its_simulator_holds_the_pipe():
    def fork_and_die(_):
        if os.fork():
            os._exit(5)
        time.sleep(600)

    with pytest.raises(RuntimeError, match="exited with code 5"):
        train(quick(lambda: Faulty(fork_and_die), workers=1), 32)


@pytest.mark.parametrize(
    ("then", "message"), [(lambda: time.sleep(600), "hung"), (lambda: os._exit(1), "exited")]
)
def test_a_workers_simulator_ends_with_it(then, message):
    def start_simulator(_):
        Path("child").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
        then()

    with pytest.raises(RuntimeError, match=message):
        train(quick(lambda: Faulty(start_simulator), workers=1, step_timeout=2), 32)
    pid = int(Path("child").read_text())
    wait_until(lambda: not psutil.pid_exists(pid) or not is_running(psutil.Process(pid)), 10)


def test_an_interrupted_env_method_leaves_the_agent_usable():
    class Interrupting(Counter):
        def interrupt(self):
            os.kill(os.getppid(), signal.SIGUSR1)
            time.sleep(1)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with quick(Interrupting, workers=1) as agent:
        with pytest.raises(KeyboardInterrupt):
            agent.env_method("interrupt")
        assert len(train(agent, 32)) == 1
    signal.signal(signal.SIGUSR1, before)


HANG = "env = lambda: Faulty(lambda _: (simulate(), mark(), {}.sleep(600)))\n"
HANG += "PPO(env, n_envs=2, workers=2).learn()"
HANGS = {
    "idle": "agent = PPO(Counter, n_envs=2, workers=2); mark(); time.sleep(600)",
    "sleeping": HANG.format("time"),
    "holding the GIL": HANG.format("ctypes.PyDLL(None)"),
}


@pytest.mark.parametrize("state", HANGS)
def test_no_worker_outlives_a_killed_parent(spawn, state):
    script = [
        "import ctypes, pathlib, subprocess, time",
        "from paceline import PPO",
        "from toys import Counter, Faulty",
        "simulate = lambda: subprocess.Popen(['sleep', '600'])",
        "mark = lambda: pathlib.Path('ready').touch()",
        HANGS[state],
    ]
    parent = spawn("-c", "\n".join(script))
    wait_until(Path("ready").exists)
    family = psutil.Process(parent.pid).children(recursive=True)
    assert len(workers_of(parent.pid)) == 2
    parent.kill()
    wait_until(lambda: not any(map(is_running, family)), 20)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Counter(), {"workers": 1}, "Pass its id or a function"),
        (Counter(), {"overlap": True}, "Pass its id or a function"),
        (gym.make_vec("CartPole-v1", 2), {"workers": 2}, "Pass its id or a function"),
        (lambda: gym.make_vec("CartPole-v1", 2), {"workers": 1}, "Pass a function that makes one"),
        ("CartPole-v1", {"workers": 2}, "Set n_envs to 2 or more"),
        ("CartPol-v1", {"workers": 1}, "Did you mean 'CartPole-v1'"),
        (lambda lock=threading.Lock(): Counter(), {"workers": 1}, "cannot be sent to a worker"),  # noqa: B008
        (
            lambda env_index: gym.make(["CartPole-v1", "Acrobot-v1"][env_index]),
            {"workers": 2, "n_envs": 2},
            "Environment 1 differs",
        ),
    ],
)
def test_bad_input(env, settings, message):
    with pytest.raises(ValueError, match=message):
        quick(env, **settings)
