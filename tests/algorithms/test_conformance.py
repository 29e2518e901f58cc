"""What every algorithm does, through its public members."""

import functools
import json
import os
import signal
import threading
import time
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from dm_env import specs
from dm_toys import DmCounter
from every_algorithm import OWN_SETTINGS, ROWS
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from hypothesis import given, settings
from off_policy import OFF_POLICY, Diary, actions_for
from space_strategies import any_space
from toys import (
    Counter,
    Faulty,
    OldCounter,
    Sampled,
    Slow,
    bits,
    replacing,
    rows_in,
    train,
    wait_until,
)
from vector_envs import dummy_vec_env

from paceline import DQN, PPO, SAC, TD3
from paceline.training.output import progress

CONTINUOUS = [PPO, SAC, TD3]


def only(algorithms):
    return pytest.mark.parametrize("algorithm", algorithms)


@pytest.fixture
def diary(algorithm):
    """Makes an environment in which everything is random, with masks if actions are discrete."""
    return functools.partial(Diary, actions_for(algorithm, 3), is_masked=algorithm in (PPO, DQN))


def untimed(rows):
    return [{**row, "wall_s": 0, "steps_per_s": 0} for row in rows]


def assert_trained(rows):
    losses = [
        value for key, value in rows[-1].items() if key.endswith("loss") and value is not None
    ]
    assert losses
    assert np.isfinite(losses).all()


# Learning


class Echo(gym.Env):
    """Pays for an action that repeats the observed choice: that option, or 10 plus the choice."""

    observation_space = spaces.Discrete(3)

    def __init__(self, is_discrete):
        self.action_space = spaces.Discrete(3, start=10) if is_discrete else spaces.Box(9, 13, ())

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.choice = self.np_random.integers(3)
        return self.choice, {}

    def step(self, action):
        return 0, -(float(action - 10 - self.choice) ** 2), True, False, {}


EAGER = {
    PPO: {},
    SAC: {"learning_starts": 200, "train_freq": 1, "ent_coef": "auto_0.1"},
    TD3: {"learning_starts": 200, "train_freq": 1, "action_noise": "normal 0.3"},
    DQN: {"learning_starts": 200, "train_freq": 1},
}


def test_it_learns_a_toy_task_and_writes_no_file(algorithm, make):
    learning = {"learning_rate": 0.01, "lr_schedule": "linear", "net_arch": [32]}
    agent = make(Echo(is_discrete=algorithm in (PPO, DQN)), **learning, **EAGER[algorithm])
    train(agent, 1500)
    assert agent.predict(np.arange(3))[0] == pytest.approx([10, 11, 12], abs=0.25)
    assert agent.evaluate(10).mean_return > -0.07
    assert not list(Path().iterdir())


class TwoRooms(gym.Env):
    """One-step episodes. Room 1 pays 4 and terminates. Room 0 pays 0, and ends in room 1."""

    observation_space = spaces.Discrete(2)

    def __init__(self, ending):
        self.ending = ending

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room = self.np_random.integers(2)
        return self.room, {}

    def step(self, action):
        if self.room == 1:
            return 0, 4.0, True, False, {}
        return 1, 0.0, *self.ending, {}


@pytest.mark.parametrize(
    ("ending", "expected"),
    [((False, True), 2), ((True, False), 0), ((True, True), 0)],
    ids=["truncated", "terminated", "both"],
)
def test_a_time_limit_bootstraps_from_the_true_last_observation(
    algorithm, make, toy, ending, expected
):
    """`value` is in the units of the rewards, although they are scaled for learning."""
    own = {PPO: {"n_epochs": 8}, SAC: {"ent_coef": 0, "tau": 0.1}, TD3: {"tau": 0.1}, DQN: {}}
    often = {} if algorithm is PPO else {"gradient_steps": -1}
    learning = {"gamma": 0.5, "reward_scale": 0.5, "learning_rate": 0.02, "lr_schedule": "linear"}
    agent = make(toy(TwoRooms)(ending), **learning, **own[algorithm], **often)
    train(agent, 1000)
    assert agent.value(np.arange(2)) == pytest.approx([expected, 4], abs=0.05)


# Environments and spaces


def old_gym_counter(actions, **options):
    import gym as old_gym

    class RealOldGym(OldCounter, old_gym.Env):
        observation_space = old_gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
        action_space = (
            old_gym.spaces.Box(-1, 1, (2,)) if actions.shape else old_gym.spaces.Discrete(2)
        )

    return RealOldGym(**options)


def dm_counter(actions, **options):
    env = DmCounter(**options)
    if actions.shape:
        env.action_spec = lambda: specs.BoundedArray((2,), np.float32, -1, 1)
    return env


def counter(actions, kind=Counter, **options):
    env = kind(**options)
    env.action_space = actions
    return env


def vector_of(kind, **vector_options):
    def make_vector(actions, **options):
        return kind([functools.partial(counter, actions, **options)] * 2, **vector_options)

    return make_vector


EXTRAS = [pytest.mark.extras, pytest.mark.slow]
DIALECTS = [
    pytest.param(counter, id="gymnasium"),
    pytest.param(functools.partial(counter, kind=OldCounter), id="old gym, duck-typed"),
    pytest.param(old_gym_counter, id="old gym", marks=EXTRAS),
    pytest.param(dm_counter, id="dm_env"),
    *[pytest.param(vector_of(SyncVectorEnv, autoreset_mode=m), id=m.name) for m in AutoresetMode],
    pytest.param(vector_of(AsyncVectorEnv, context="fork"), id="async", marks=pytest.mark.slow),
    pytest.param(vector_of(dummy_vec_env), id="DummyVecEnv", marks=EXTRAS),
]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_it_trains_in_every_dialect_of_environment(algorithm, make, dialect):
    for ending in ({}, {"terminated": False, "truncated": True}):
        with make(functools.partial(dialect, actions_for(algorithm), length=4, **ending)) as agent:
            rows = train(agent, 96)
            assert agent.evaluate(3).returns == (4, 4, 4)
        assert (rows[-1]["steps"], rows[-1]["episodes"]) == (96, 24)
        assert (rows[-1]["mean_return"], rows[-1]["mean_length"]) == (4, 4)
        assert_trained(rows)


@pytest.mark.slow
def test_it_takes_every_vector_observation(algorithm, make):
    @given(any_space)
    @settings(max_examples=15)
    def check(space):
        env = Sampled(space, actions_for(algorithm))
        agent = make(env, normalize_obs=True)
        assert_trained(train(agent, ROWS))
        assert agent.predict(space.sample())[0] in env.action_space

    check()


def check_actions(make, space):
    env = Sampled(spaces.Box(-1, 1, (2,)), space)  # It checks that each action is in its space.
    agent = make(env)
    assert_trained(train(agent, ROWS))
    for deterministic in (True, False):
        assert agent.predict(np.zeros(2), deterministic=deterministic)[0] in space


@only(CONTINUOUS)
@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-1, 1, ()),
        spaces.Box(0, 3, (2, 1, 3)),
        spaces.Box(0.1, 0.3, (2,), np.float64),
        spaces.Box(-1, 1, (2,), np.float16),
        spaces.Box(-3, 9, (2,), np.int32),
        spaces.Box(0, 255, (2,), np.uint8),
        spaces.Box(np.float32([1000, -0.3, 2]), np.float32([1000.1, -0.1, 2])),
        spaces.Dict(
            arm=spaces.Box(0, 1, (2, 2)), legs=spaces.Tuple([spaces.Box(5, 7, (), np.int64)])
        ),
    ],
    ids=["scalar", "3-D", "float64", "float16", "int32", "uint8", "uneven", "nested"],
)
def test_it_takes_any_box_action(make, space):
    check_actions(make, space)


@only([PPO, DQN])
@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(1),
        spaces.Discrete(70, start=-3),
        spaces.MultiDiscrete([3]),
        spaces.MultiBinary(1),
        spaces.Dict(move=spaces.Discrete(3)),
    ],
    ids=str,
)
def test_it_takes_any_single_choice(make, space):
    check_actions(make, space)


# Workers


def result_of(make, env, **given):
    """The weights and metrics of a run that ends within an interval, and between two updates."""
    normalizing = {"normalize_obs": True, "normalize_reward": True}
    with make(env, n_envs=4, learning_rate=0.02, **normalizing, **given) as agent:
        rows = train(agent, 281)
    assert_trained(rows[:-1])
    return bits(agent), untimed(rows)


def test_the_number_of_workers_never_changes_the_result(make, diary, threads):
    none, *others = (result_of(make, diary, workers=count) for count in range(4))
    assert others == [none] * 3
    assert result_of(make, diary, seed=2) != none


def test_overlap_gives_another_result_but_the_same_for_any_number_of_workers(make, diary, threads):
    one, *others = (result_of(make, diary, overlap=True, workers=count) for count in (1, 2, 3))
    assert others == [one] * 2
    assert one[0] != result_of(make, diary)[0]


def fail_and_resume(algorithm, make, toy, fault, error_type, message, **given):
    """Worker 1 runs into `fault` in the middle of the third interval. Return the exception."""
    healthy, faulty = toy(Counter), toy(Faulty)
    agent = make(
        lambda env_index: faulty(fault, at=79) if env_index == 2 else healthy(),
        n_envs=3,
        workers=2,
        **given,
    )
    with pytest.raises(error_type, match=message) as caught:
        train(agent, 384, out="run")
    assert agent.steps == 192
    with algorithm(healthy, workers=0, step_timeout=None) as resumed:
        assert_trained(train(resumed, 384, out="run", resume=True))
    assert [row["steps"] for row in rows_in("run") if row["steps"] > 96] == [192, 288, 384]
    return caught.value


@pytest.fixture
def fail(algorithm, make, toy, threads):
    return functools.partial(fail_and_resume, algorithm, make, toy)


@pytest.mark.parametrize("overlap", [False, True])
def test_a_workers_exception_arrives_with_its_traceback(fail, overlap):
    error = fail(lambda _: 1 / 0, ZeroDivisionError, "division by zero", overlap=overlap)
    assert "in <lambda>" in str(error.__cause__)


@pytest.mark.parametrize(
    ("fault", "message"),
    [(replacing(1, np.nan), "the reward"), (replacing(0, np.array([np.nan, 0])), "observation")],
    ids=["reward", "observation"],
)
def test_a_nan_in_a_worker_is_located(fail, fault, message):
    fail(fault, FloatingPointError, rf"\(environment 2\), step 79: {message}.* is nan")


@pytest.mark.slow
def test_a_workers_death_is_noticed(fail, workers):
    workers.in_threads.remove("worker 1")
    fail(lambda _: os._exit(3), RuntimeError, "worker 1 .* exited with code 3")


@pytest.mark.slow
def test_a_hung_worker_is_noticed(fail, workers, monkeypatch):
    def hang(result):
        wait_until(Path("go").exists)
        return result

    monkeypatch.setattr("paceline.collection.workers.handle._BUSY_CLOSE_TIMEOUT_S", 0)
    fail(hang, RuntimeError, "worker 1 .* hung.*step_timeout=2 s", step_timeout=2)
    Path("go").touch()
    wait_until(lambda: workers.count_running() == 0)


@pytest.mark.parametrize("given", [{}, {"workers": 2}, {"workers": 2, "overlap": True}], ids=str)
def test_env_method_reaches_every_environment_between_intervals(
    algorithm, make, toy, threads, given
):
    seen = []
    counter_type = toy(Counter)
    with make(lambda env_index: counter_type(10 + env_index), n_envs=3, **given) as agent:
        assert agent.env_method("report", name="length") == [10, 11, 12]
        agent.learn(
            288,
            progress=False,
            callback=lambda *_: seen.append(agent.env_method("report", "total_steps")),
        )
    is_a_rollout_ahead = algorithm is PPO and "overlap" in given
    assert seen == [[steps] * 3 for steps in ([64, 96, 96] if is_a_rollout_ahead else [32, 64, 96])]


# Runs


class Repeating(Counter):
    """Its episodes are all alike and end with each interval, so restarting them changes nothing."""

    def __init__(self):
        super().__init__(length=8)

    def observe(self):
        return np.array([self.t, np.sum(self.actions[-1]) if self.t else 0], np.float32)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(np.sum(action)), *rest


CHANGING = {"n_envs": 2, "lr_schedule": "linear", "normalize_obs": True, "normalize_reward": True}


def test_a_resumed_run_is_the_uninterrupted_run(algorithm, make, toy):
    whole = make(toy(Repeating), **CHANGING)
    train(whole, 320, out="whole")
    stopping = make(toy(Repeating), **CHANGING)
    stopping.learn(320, callback=lambda _, row: row["steps"] < 128, out="run", progress=False)
    resumed = algorithm(toy(Repeating))
    result = resumed.learn(out="run", resume=True, progress=False)
    assert bits(resumed) == bits(whole) != bits(stopping)
    assert untimed(rows_in("run")) == untimed(rows_in("whole"))
    assert result.steps == result.profile.steps == result.profile.phases["env_step"].count == 320


def test_learning_twice_goes_on_from_where_it_was(algorithm, make, diary):
    own = {"exploration_fraction": 0} if algorithm is DQN else {}  # It depends on the total.
    once, twice = make(diary, **own), make(diary, **own)
    whole = once.learn(160, progress=False)
    twice.learn(64, progress=False)
    second = twice.learn(96, progress=False)
    assert (second.steps, second.profile.steps) == (160, 160)
    assert second.mean_return == whole.mean_return
    assert bits(once) == bits(twice)


@pytest.mark.parametrize("goes_on", ["the same agent", "a new agent"])
def test_ctrl_c_within_an_interval_saves_the_last_whole_one(algorithm, make, toy, goes_on):
    class Interrupting(toy(Repeating)):
        def step(self, action):
            if self.total_steps == 83 and not Path("interrupted").exists():
                Path("interrupted").touch()
                signal.raise_signal(signal.SIGINT)
            return super().step(action)

    whole, agent = make(toy(Repeating)), make(Interrupting)
    train(whole, 128)
    with pytest.raises(KeyboardInterrupt):
        train(agent, 128, out="run")
    assert algorithm.load("run").steps == agent.steps == rows_in("run")[-1]["steps"] == 64
    assert json.loads(Path("run/status.json").read_text())["state"] == "stopped"
    agent = agent if goes_on == "the same agent" else algorithm(Interrupting)
    train(agent, 128, out="run", resume=True)
    assert bits(agent) == bits(whole)


def test_the_run_folder_holds_the_metrics_episodes_evaluations_and_policies(algorithm, make, toy):
    class Reporting(toy(Counter)):
        def step(self, action):
            *result, _ = super().step(action)
            return *result, {"drag": self.t, "is_success": self.episode % 2 == 0}

    logging = {"log_info": ["drag"], "eval_every": 64, "eval_episodes": 2, "save_every": 64}
    agent = make(lambda: Reporting(4), **logging)
    rows = train(agent, 160, out="run")
    assert untimed(rows_in("run")) == [row | {"format_version": 1} for row in untimed(rows)]
    assert [row["steps"] for row in rows] == [32, 64, 96, 128, 160]
    assert [row.get("eval_mean_return") for row in rows] == [None, 4, None, 4, 4]
    assert {(row["info/drag"], row["success_rate"]) for row in rows} == {(2.5, 0.5)}
    episodes = map(json.loads, Path("run/episodes.jsonl").read_text().splitlines())
    assert [each["steps"] for each in episodes] == list(range(4, 161, 4))
    assert json.loads(Path("run/status.json").read_text())["state"] == "finished"
    assert Path("run/profile.json").is_file()
    assert algorithm.load("run/best.safetensors").steps in (64, 128, 160)
    assert algorithm.load("run/policies/policy-128.safetensors").steps == 128
    assert algorithm.load("run").settings == agent.settings


def test_logging_and_evaluating_change_nothing_that_is_learned(make, diary):
    plain, watched = make(diary), make(diary, eval_every=32, eval_episodes=1)
    train(plain, 96)
    watched.learn(96, out="run", progress=False, callback=lambda agent, _: agent.evaluate(1))
    assert bits(watched) == bits(plain)


def test_a_saved_policy_predicts_and_values_as_before(algorithm, make, diary):
    agent = make(diary, normalize_obs=True, normalize_reward=True)
    train(agent, 64)
    agent.save("policy.safetensors")
    loaded = algorithm.load("policy.safetensors")
    observations = np.random.default_rng(0).standard_normal((20, 3))
    actions, state = loaded.predict(observations)
    assert (state, loaded.steps) == (None, 64)
    np.testing.assert_array_equal(actions, agent.predict(observations)[0])
    np.testing.assert_array_equal(loaded.value(observations), agent.value(observations))
    assert loaded.predict(observations[3])[0] == pytest.approx(actions[3], abs=1e-6)
    assert loaded.value(observations[3]) == pytest.approx(agent.value(observations)[3], abs=1e-5)
    assert_trained(train(algorithm.load("policy.safetensors", env=diary), 64))


@only([PPO, DQN])
def test_predict_takes_masks(make, diary):
    agent = make(diary)
    masks = np.eye(3, dtype=bool)
    assert agent.predict(np.zeros((3, 3)), action_masks=masks)[0].tolist() == [0, 1, 2]
    assert agent.action_probs(np.zeros((3, 3)), action_masks=masks).tolist() == masks.tolist()


@pytest.mark.parametrize("n_envs", [1, 7])
def test_callbacks_come_about_once_in_2000_steps(algorithm, toy, n_envs):
    own = (
        {"n_steps": 2048 // n_envs, "batch_size": 2048 // n_envs}
        if algorithm is PPO
        else {"train_freq": 99}
    )
    agent = algorithm(toy(Counter), **OWN_SETTINGS[algorithm] | own, n_envs=n_envs)
    steps = [row["steps"] for row in train(agent, 4200)]
    assert steps == pytest.approx([2000, 4000, 4200], rel=0.03)


@pytest.mark.parametrize("normalize_obs", [False, True])
def test_steps_that_only_reset_add_no_tiny_intervals(algorithm, make, toy, normalize_obs):
    """Half of the rows are such steps. With a normaliser, an interval ends at `learning_starts`."""
    own = {} if algorithm is PPO else {"learning_starts": 16}
    env = SyncVectorEnv([functools.partial(toy(Counter), 1)] * 2)
    steps = [row["steps"] for row in train(make(env, normalize_obs=normalize_obs, **own), 96)]
    assert steps == ([16, 32, 64, 96] if own and normalize_obs else [32, 64, 96])


def test_callbacks_add_keys_and_stop_training(algorithm, make, toy):
    def add(agent, metrics):
        metrics["double"] = np.float32(2 * agent.steps)

    callbacks = [lambda _, row: np.bool_(row["steps"] < 96), add]
    result = make(toy(Counter)).learn(1000, callback=callbacks, out="run")
    assert result.steps == algorithm.load("run").steps == 96
    assert [row["double"] for row in rows_in("run")] == [64, 128, 192]


def test_a_callback_that_raises_loses_neither_the_interval_nor_its_row(algorithm, make, toy):
    with pytest.raises(ZeroDivisionError):
        make(toy(Counter)).learn(1000, callback=lambda _, row: 1 / (row["steps"] - 64), out="run")
    assert algorithm.load("run").steps == rows_in("run")[-1]["steps"] == 64


def steps_shown(capsys):
    lines = [line for line in capsys.readouterr().err.splitlines() if "steps/s" in line]
    return [int(line.split("/")[0].split()[-1]) for line in lines]


def test_progress_moves_within_an_interval_and_starts_no_thread(make, toy, capsys, monkeypatch):
    monkeypatch.setattr(progress, "LINE_INTERVAL_S", 0.004)
    running = []
    make(toy(Slow)(0.002)).learn(ROWS, callback=lambda *_: running.extend(threading.enumerate()))
    shown = steps_shown(capsys)
    assert len(set(shown)) > 5
    assert shown == sorted(shown)
    assert running == threading.enumerate()


def test_progress_moves_within_an_interval_of_workers(make, toy, threads, capsys, monkeypatch):
    monkeypatch.setattr(progress, "LINE_INTERVAL_S", 1e-6)
    monkeypatch.setattr("paceline.collection.workers.group._HEARTBEAT_S", 0.004)
    slow = toy(Slow)
    with make(lambda: slow(0.002), n_envs=2, workers=2) as agent:
        agent.learn(2 * ROWS)
    shown = steps_shown(capsys)
    assert set(shown) - {0, 2 * ROWS}
    assert shown == sorted(shown)


@pytest.mark.parametrize("where", ["here", "vector", "workers"])
def test_the_time_account_counts_exactly_and_nothing_twice(algorithm, make, toy, threads, where):
    """A sleep takes at least its time, so none of this depends on the machine's speed."""
    env = functools.partial(toy(Slow), 0.0005, 0.001)
    if where == "vector":
        env = SyncVectorEnv([env] * 2, autoreset_mode=AutoresetMode.DISABLED)
    start = time.perf_counter()
    with make(env, n_envs=2, workers=int(where == "workers")) as agent:
        account = agent.learn(128, progress=False).profile
    assert max(lane.wall_s for lane in account.lanes) <= time.perf_counter() - start
    lanes = {lane.name: lane.phases for lane in account.lanes}
    stepping = lanes["worker 0" if where == "workers" else "main"]
    calls = 1 if where == "vector" else 2
    counts = {"env_step": 64 * calls, "env_reset": 12 * calls, "policy": 64}
    assert {name: stepping[name].count for name in counts} == counts
    assert stepping["env_step"].total_s >= 128 * 0.0005
    assert stepping["env_reset"].total_s >= 24 * 0.001
    minibatches = account.spans["minibatch"]
    assert minibatches.count == (8 if algorithm is PPO else 15)
    assert account.phases["update"].total_s > minibatches.total_s > 0
    assert [moment.steps for moment in account.timeline] == [64, 128]


# Numbers that are not finite


@pytest.mark.parametrize(
    ("fault", "at", "message"),
    [
        (replacing(0, np.array([0, np.nan])), 43, r"observation\[1\] is nan"),
        (replacing(0, np.array([0, np.nan])), 44, r"observation\[1\] is nan"),  # A pause follows.
        (replacing(0, np.array([-np.inf, 0])), 64, r"observation\[0\] is -inf"),
        (replacing(1, np.nan), 43, "the reward is nan"),
        (replacing(1, np.inf), 33, "the reward is inf"),
        (lambda _: (np.array([np.nan, 0]), 0.0, False, True, {}), 43, r"observation\[0\] is nan"),
    ],
)
def test_a_non_finite_value_stops_training_and_the_last_good_checkpoint_stays(
    algorithm, make, toy, fault, at, message
):
    envs = [toy(Counter)(), toy(Faulty)(fault, at)]
    agent = make(lambda env_index: envs[env_index], n_envs=2)
    with pytest.raises(FloatingPointError, match=rf"\(environment 1\), step {at}: {message}"):
        train(agent, 1000, out="run")
    healthy = make(toy(Counter), n_envs=2)
    healthy.learn(1000, progress=False, callback=lambda *_: False)
    assert bits(algorithm.load("run/checkpoint.safetensors")) == bits(agent) == bits(healthy)


def test_no_action_from_a_non_finite_observation_reaches_the_simulator(make, toy):
    env = toy(Faulty)(replacing(0, np.array([np.nan, 0])))
    with pytest.raises(FloatingPointError):
        train(make(env), ROWS)
    assert env.total_steps == 3


@only([PPO, DQN])
def test_a_mask_with_no_legal_action_is_located(make):
    env = Faulty(replacing(4, {"action_mask": [0, 0]}), at=12)
    with pytest.raises(ValueError, match="step 12: the action mask leaves no legal action"):
        train(make(env), ROWS)


@pytest.mark.parametrize("n_workers", [0, 1])
def test_divergence_is_reported_and_not_saved(algorithm, make, toy, threads, n_workers):
    train(make(toy(Counter)), ROWS, out="run")
    agent = make(toy(Counter), learning_rate=1e30, workers=n_workers)
    message = r"^Training diverged in the update at step (36|64): .*Lower learning_rate"
    with pytest.raises(FloatingPointError, match=message) as caught:
        train(agent, 96, out="run", resume=True)
    assert not hasattr(caught.value, "__notes__"), "the environment is not to blame"
    assert algorithm.load("run").steps == agent.steps == ROWS
    with algorithm(toy(Counter), learning_rate=1e-3) as resumed:
        assert_trained(train(resumed, 96, out="run", resume=True))


@only([PPO, SAC, TD3])
def test_a_loss_that_overflows_is_named(make, toy):
    agent = make(toy(Faulty)(replacing(1, 1e30), at=43))
    with pytest.raises(FloatingPointError, match=r"diverged .*: (the value loss|critic_loss) is"):
        train(agent, 1000)


# Bad input

VECTOR = spaces.Box(-1, 1, (2,))
IMAGE = spaces.Box(0, 255, (3, 40, 40), np.uint8)
MIXED = spaces.Tuple([VECTOR, spaces.Discrete(2)])


@pytest.mark.parametrize(
    ("algorithm", "actions", "message"),
    [
        *[
            (algorithm, actions, message)
            for algorithm in (SAC, TD3)
            for actions, message in [
                (spaces.Discrete(2), "takes continuous actions.* Use DQN"),
                (spaces.MultiDiscrete([2, 2]), "takes continuous actions.* Use PPO"),
                (MIXED, "takes continuous actions.* Use PPO"),
                (spaces.Box(-np.inf, np.inf, (2,)), "needs finite bounds.* use PPO"),
                (spaces.Box(np.float32([0, 0]), np.float32([1, np.inf])), "needs finite bounds"),
            ]
        ],
        (DQN, VECTOR, "are continuous. Use SAC"),
        (DQN, spaces.MultiBinary(3), "has 3 parts. Use PPO"),
        (DQN, MIXED, "Use PPO"),
    ],
)
def test_the_wrong_kind_of_action_is_refused_with_what_to_use(make, actions, message):
    with pytest.raises(ValueError, match=message):
        make(Sampled(VECTOR, actions))


@only(OFF_POLICY)
@pytest.mark.parametrize("observations", [IMAGE, spaces.Dict(camera=IMAGE, speed=VECTOR)])
def test_images_are_refused_with_what_to_use(algorithm, make, observations):
    with pytest.raises(ValueError, match=r"takes vector observations.* Use PPO"):
        make(Sampled(observations, actions_for(algorithm)))


@only(OFF_POLICY)
@pytest.mark.parametrize(
    "given", [{"device": "cuda"}, {"learner": "torch"}, {"dtype": "float64"}], ids=str
)
def test_what_needs_the_torch_learner_is_refused_before_any_environment_is_made(make, given):
    ((name, value),) = given.items()
    with pytest.raises(ValueError, match=f"{name}={value} needs the torch learner.* use PPO"):
        make(lambda: 1 / 0, **given)


@only(OFF_POLICY)
@pytest.mark.parametrize("given", [{"net_arch": [65536] * 30}, {"batch_size": "1e12"}], ids=str)
def test_what_cannot_fit_in_memory_is_refused(make, toy, given):
    with pytest.raises(ValueError, match="of memory"):
        make(toy(Counter), **given)


@only([SAC, TD3])
@pytest.mark.parametrize("bound", [1e10, float(np.finfo(np.float32).max)])
def test_huge_bounds_warn_once_and_still_work(make, bound):
    env = Sampled(VECTOR, spaces.Box(np.float32([-1, -bound]), np.float32([1, bound])))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_trained(train(make(env), ROWS))
    (warning,) = caught
    assert f"to {bound:g}, and exploration covers all of that" in str(warning.message)
