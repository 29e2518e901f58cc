"""`wrappers`, `obs_keys`, `vectorized`, grids and nested `log_info`, with their errors."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import Sampled

from paceline import DQN, PPO, load
from paceline.base.errors import InputError
from paceline.envs.adapters.installed import package_that_registers
from paceline.settings.wrappers import Wrapper, wrapper_list

QUICK = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "seed": 1}
WRAPPERS = """
import gymnasium as gym

def add(env, amount):
    return gym.wrappers.TransformReward(env, lambda reward: reward + amount)

def double(env):
    return gym.wrappers.TransformReward(env, lambda reward: 2 * reward)
"""


@pytest.mark.parametrize(
    "given",
    [
        "a.b:C,d:E: {x: 1}",
        "[a.b:C, {d:E: {x: 1}}]",
        ' ["a.b:C", {"d:E": {"x": 1}}] ',
        [{"a.b:C": None}, {"d:E": {"x": 1}}],
    ],
)
def test_every_spelling_of_wrappers_reads_alike(given):
    assert wrapper_list(given) == (Wrapper("a.b:C", {}), Wrapper("d:E", {"x": 1}))


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_wrappers_apply_innermost_first_in_training_evaluation_and_a_resumed_run(cli, workers):
    Path("mine.py").write_text(WRAPPERS)
    flags = ["--n-steps=16", "--batch-size=16", "--max-episode-steps=4", f"--workers={workers}"]
    wrappers = "mine.py:add: {amount: 2},mine.py:double"
    assert (
        cli("train", "CartPole-v1", "--wrappers", wrappers, *flags, "--steps=16", "--out=run")[0]
        == 0
    )
    assert load("run").evaluate(1).mean_return == 4 * 2 * (1 + 2)
    assert load("run").evaluate(1, wrappers=None).mean_return == 4
    result = PPO("CartPole-v1", workers=0).learn(32, out="run", resume=True, progress=False)
    assert result.mean_return == 24
    assert "wrappers was" in cli("train", "--out=run", "--resume", "--wrappers=none")[2]


def test_a_class_is_stored_by_name_and_not_applied_twice():
    wrapper = gym.wrappers.TimeAwareObservation
    PPO("CartPole-v1", wrappers=[wrapper], **QUICK).save("policy")
    assert load("policy").settings["wrappers"] == [f"{wrapper.__module__}:{wrapper.__name__}"]
    plain = gym.make("CartPole-v1")
    for env in (plain, wrapper(plain), lambda: wrapper(plain)):
        assert load("policy", env).learn(16, progress=False).steps == 16
    other_limit = {gym.wrappers.TimeLimit: {"max_episode_steps": 3}}
    assert PPO(plain, wrappers=other_limit).evaluate(1).mean_length == 3


def test_a_lambda_trains_and_evaluates_but_must_be_passed_again_after_loading():
    agent = PPO("CartPole-v1", wrappers=lambda env: gym.wrappers.TimeLimit(env, 3), **QUICK)
    assert agent.evaluate(1).mean_return == 3
    agent.save("policy")
    with pytest.raises(InputError, match="Pass wrappers again"):
        load("policy").evaluate(1)


def vector_of(make_env):
    return gym.vector.SyncVectorEnv([make_env, make_env])


class Rooms(gym.Env):
    """It has a small grid, a text, and nested numbers in its info."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        grid=spaces.Box(0, 255, (7, 7, 3), np.uint8), turn=spaces.Discrete(4), goal=spaces.Text(5)
    )

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.t += 1
        info = {"a": {"b": 1.0, "c": {"d": 2.0}, "e": 9.0}, "a.e": 3.0}
        return self.observation_space.sample(), 0.0, self.t == 5, False, info


class VectorReward(Sampled):
    def step(self, action):
        return self.observation_space.sample(), np.ones(2), False, False, {}


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Rooms, {}, "--obs-keys grid,turn"),
        (lambda: Sampled(spaces.Text(3), spaces.Discrete(2)), {}, "--wrappers MODULE:NAME"),
        (lambda: VectorReward(spaces.Discrete(2), spaces.Discrete(2)), {}, "--wrappers"),
        (Rooms, {"obs_keys": "gird"}, "Did you mean 'grid'"),
        ("CartPole-v1", {"obs_keys": "a"}, "this one is a Box"),
        ("CartPole-v1", {"wrappers": "gymnasium.wrappers.ClipReward"}, "'gymnasium.wrappers:Clip"),
        ("CartPole-v1", {"wrappers": "gymnasium.wrappers:TransformReward"}, "func"),
        ("CartPole-v1", {"wrappers": "gymnasium.wrappers.vector:ClipReward"}, "wraps a vector"),
        ("CartPole-v1", {"wrappers": "gymnasium.wrappers:NormalizeReward"}, "normalize_reward"),
        ("CartPole-v1", {"wrappers": "gymnasium.wrappers:ClipAction"}, "refuses this environment"),
        ("CartPole-v1", {"wrappers": "builtins:id"}, "not a Gymnasium environment"),
        ("CartPole-v1", {"vectorized": True, "frame_stack": 2}, "Leave vectorized out"),
        ("CartPole-v1", {"vectorized": True, "workers": 1}, "cannot be spread"),
        ("Pendulum-v1", {"vectorized": True}, "Pendulum-v1 has none"),
    ],
)
def test_an_error_names_the_way_out(env, settings, message):
    with pytest.raises(InputError, match=message):
        PPO(env, **settings, **QUICK).learn(16, progress=False)


@pytest.mark.parametrize("make_env", [Rooms, lambda: vector_of(Rooms)], ids=["single", "vector"])
def test_obs_keys_get_past_a_text_and_log_info_reaches_nested_keys(make_env):
    rows = []
    agent = DQN(make_env, obs_keys="turn,grid", log_info="a.b,a.c.d,a.e", learning_starts=9)
    agent.learn(20, callback=lambda _, metrics: rows.append(metrics), progress=False)
    assert [value for name, value in rows[0].items() if "a." in name] == [1, 2, 3]
    assert agent.predict(Rooms.observation_space.sample())[0] in (0, 1)


@pytest.mark.slow
@pytest.mark.extras
def test_listed_convolutions_take_a_small_grid_which_is_otherwise_flattened():
    onnxruntime = pytest.importorskip("onnxruntime")
    settings = {"obs_keys": "grid", "features_dim": 8, **QUICK}
    for encoder, is_convolved in (("auto", False), ([[4, 2, 1]], True)):
        PPO(Rooms, encoder=encoder, **settings).learn(16, out=str(is_convolved), progress=False)
        agent = load(str(is_convolved), Rooms)
        assert agent._session.state.policy.spec.has_images == is_convolved
        assert agent.learn(16, progress=False).steps == 32
        assert agent.evaluate(1).mean_length == 5
    agent.export("grid.onnx")
    session = onnxruntime.InferenceSession("grid.onnx")
    grids = np.random.default_rng(0).integers(0, 255, (20, 7, 7, 3), np.uint8)
    [actions] = session.run(None, {session.get_inputs()[0].name: grids})
    np.testing.assert_equal(actions, agent.predict({"grid": grids})[0])


def test_vectorized_trains_on_the_registered_vector_and_evaluates_on_one(monkeypatch):
    single = gym.envs.classic_control.CartPoleEnv
    agent = PPO("CartPole-v1", vectorized=True, n_envs=8, max_episode_steps=5, **QUICK)
    with monkeypatch.context() as patch:
        patch.delattr(single, "step")
        assert agent.learn(256, out="run", progress=False).mean_return == 5
    assert load("run").evaluate(2).mean_return == 5


def test_an_id_of_a_package_that_is_not_imported_names_that_package(monkeypatch):
    files = {"mazes/__init__.py": 'register(f"Maze{size}-v2")\nregister("Maze-Big-v0")'}
    files["mazes-1.dist-info/METADATA"] = "Name: mazes\nRequires-Dist: gymnasium>=1"
    files["mazes-1.dist-info/RECORD"] = "mazes/__init__.py,,"
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(InputError, match="Name it as mazes:Maze-Big-v0"):
        PPO("Maze-Big-v0")
    assert [package_that_registers(each) for each in ("Maze-v2", "Big-v0")] == ["mazes", None]
    assert "mazes" not in sys.modules


class MarkedColumn(gym.Env):
    action_space = spaces.Discrete(3)
    observation_space = spaces.Box(0, 1, (3, 3), np.int8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.grid = np.zeros((3, 3), np.int8)
        self.grid[tuple(self.np_random.integers(3, size=2))] = 1
        return self.grid, {}

    def step(self, action):
        return self.grid, float(self.grid[:, action].any()), True, False, {}


@pytest.mark.slow
@pytest.mark.extras
def test_a_grid_of_small_numbers_is_learned():
    settings = {"encoder": [[8, 2, 1]], "features_dim": 32, "n_steps": 128, "learning_rate": 3e-3}
    agent = PPO(MarkedColumn, **settings, seed=1)
    agent.learn(1024, progress=False)
    assert agent.evaluate(30).mean_return == 1
