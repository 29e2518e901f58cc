"""`from_sb3`, `to_sb3` and `paceline convert`."""

import copy
import pickle
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecNormalize
from toys import Sampled

import paceline
from paceline.sb3 import from_sb3, to_sb3

# SB3 warns of n_steps whenever it loads a model that has them.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:`n_steps=")]
VECTOR = spaces.Box(-5, 9, (3,))
MIXED = spaces.Dict(b=spaces.Discrete(3), a=spaces.Box(-4, 7, (2, 2)), c=spaces.MultiBinary(2))
BOX = spaces.Box(-1, 3, (2,))
QUICK = {"n_steps": 16, "batch_size": 16, "n_epochs": 1}
QUICK_OFF_POLICY = {"batch_size": 8, "learning_starts": 20, "buffer_size": 200}
ALGORITHMS = pytest.mark.parametrize(
    ("name", "actions"),
    [
        ("PPO", BOX),
        ("PPO", spaces.MultiDiscrete([3, 2])),
        ("SAC", BOX),
        ("TD3", BOX),
        ("DQN", spaces.Discrete(4)),
    ],
)
OBSERVATIONS = pytest.mark.parametrize("observations", [VECTOR, MIXED], ids=["box", "dict"])


def quick(name):
    return QUICK if name == "PPO" else QUICK_OFF_POLICY


def maker_of(observations, actions):
    return lambda: gym.wrappers.TimeLimit(Sampled(copy.deepcopy(observations), actions), 9)


def assert_same_actions(agent, model, normalizer, observations):
    space = gym.vector.utils.batch_space(observations, 100)
    space.seed(0)
    raw = space.sample()
    seen = raw if normalizer is None else normalizer.normalize_obs(raw)
    expected = model.predict(seen, deterministic=True)[0]
    np.testing.assert_allclose(agent.predict(raw)[0], expected, atol=2e-5)


@OBSERVATIONS
@ALGORITHMS
def test_a_zip_and_its_statistics_become_an_agent_that_trains_on(
    name, actions, observations, tmp_path
):
    make_env = maker_of(observations, actions)
    keys = ["a"] if observations is MIXED else None
    limits = {"clip_obs": 1.25, "clip_reward": 3.0, "epsilon": 0.5}
    venv = VecNormalize(make_vec_env(make_env, 2), norm_obs_keys=keys, **limits)
    model = getattr(stable_baselines3, name)(
        "MultiInputPolicy" if keys else "MlpPolicy",
        venv,
        policy_kwargs={"net_arch": [7, 5], "activation_fn": torch.nn.GELU},
        gamma=0.9,
        learning_rate=lambda remaining: 0.01 * remaining,
        **quick(name),
    ).learn(64)
    model.save(tmp_path / "model")
    venv.save(tmp_path / "statistics.pkl")

    agent = from_sb3(tmp_path / "model", vecnormalize=tmp_path / "statistics.pkl")
    agent.save(tmp_path / "policy.safetensors")
    loaded = paceline.load(tmp_path / "policy.safetensors", make_env)
    assert type(loaded).__name__ == name
    for each in (agent, loaded, from_sb3(model), pickle.loads(pickle.dumps(agent))):
        assert_same_actions(each, model, venv, observations)
    expected = {"gamma": 0.9, "learning_rate": 0.01, "lr_schedule": "linear", "n_envs": 2}
    expected |= {"clip_obs": 1.25, "reward_limit": 3.0, "normalize_reward": True}
    assert expected.items() <= loaded.settings.items()
    assert loaded.learn(64, progress=False).steps == 128


@OBSERVATIONS
@ALGORITHMS
def test_an_agent_becomes_a_zip_that_plain_sb3_loads_and_trains(
    name, actions, observations, tmp_path
):
    make_env = maker_of(observations, actions)
    settings = {"net_arch": [7], "activation": "elu", "normalize_obs": True, "clip_obs": 1.25}
    agent = getattr(paceline, name)(make_env, lr_schedule="linear", **settings, **quick(name))
    agent.learn(64, progress=False)
    model = to_sb3(agent)
    model.save(tmp_path / "model")
    model.get_vec_normalize_env().save(tmp_path / "statistics.pkl")

    sb3_class = getattr(stable_baselines3, name)
    assert type(model) is sb3_class
    venv = VecNormalize.load(tmp_path / "statistics.pkl", make_vec_env(make_env))
    loaded = sb3_class.load(tmp_path / "model", venv)
    assert_same_actions(agent, loaded, venv, observations)
    assert_same_actions(from_sb3(loaded), loaded, venv, observations)
    assert loaded.lr_schedule(0.5) == pytest.approx(agent.settings["learning_rate"] / 2)
    assert loaded.learn(32, reset_num_timesteps=False).num_timesteps >= 96


def test_a_model_made_from_an_id_brings_its_environment():
    noise = NormalActionNoise(np.zeros(1), np.full(1, 0.2))
    env = gym.make("Pendulum-v1", g=3.0, max_episode_steps=7)
    agent = from_sb3(stable_baselines3.TD3("MlpPolicy", env, action_noise=noise, buffer_size=9))
    expected = {"env_kwargs": {"g": 3.0}, "action_noise": "normal 0.2"}
    assert expected.items() <= agent.settings.items()
    assert agent.evaluate(1).mean_length == 7
    wrapped = stable_baselines3.PPO("MlpPolicy", gym.wrappers.ClipReward(env, -1, 1))
    with pytest.raises(ValueError, match="This policy names no environment"):
        from_sb3(wrapped).evaluate(1)


def test_a_setting_that_cannot_cross_is_named():
    model = stable_baselines3.DQN(
        "MlpPolicy", "CartPole-v1", lambda x: x**2, train_freq=(1, "episode")
    )
    with pytest.warns(UserWarning, match="does not cross") as caught:
        from_sb3(model)
    assert [str(each.message).split()[0] for each in caught] == ["learning_rate", "train_freq"]


def sb3_model(name="PPO", env="Pendulum-v1", policy="MlpPolicy", **arguments):
    return getattr(stable_baselines3, name)(policy, env, **arguments)


IMAGES = maker_of(spaces.Box(0, 255, (36, 36, 3), np.uint8), spaces.Discrete(2))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: sb3_model("A2C"), "A2C cannot be converted"),
        (lambda: sb3_model("DDPG", buffer_size=9), "n_critics=1"),
        (lambda: sb3_model(env=maker_of(VECTOR, spaces.Discrete(2, start=1))()), "start at 0"),
        (lambda: sb3_model(use_sde=True), "gSDE"),
        (lambda: sb3_model(env=IMAGES(), policy="CnnPolicy"), "a CNN"),
        (lambda: sb3_model(policy_kwargs={"activation_fn": torch.nn.Mish}), "Mish"),
    ],
)
def test_a_model_that_cannot_cross_is_refused_by_name(make, reason, tmp_path):
    make().save(tmp_path / "model")
    with pytest.raises(ValueError, match=reason):
        from_sb3(tmp_path / "model.zip")


@pytest.mark.parametrize(
    ("observations", "actions", "settings", "reason"),
    [
        (VECTOR, BOX, {"lstm_hidden_size": 4}, "an LSTM"),
        (VECTOR, spaces.Tuple([BOX, spaces.Discrete(2)]), {}, "a Tuple of actions"),
        (spaces.Tuple([VECTOR]), BOX, {}, "a Tuple or a nested Dict"),
        (spaces.Box(0, 255, (7, 7, 3), np.uint8), BOX, {}, "would take for an image"),
        (VECTOR, spaces.Discrete(2, start=1), {}, "does not start at 0"),
    ],
)
def test_a_policy_that_cannot_cross_is_refused_by_name(observations, actions, settings, reason):
    with pytest.raises(ValueError, match=reason):
        to_sb3(paceline.PPO(maker_of(observations, actions), **settings))


def test_statistics_that_would_change_the_actions_are_refused_or_missed_aloud(tmp_path):
    wide = spaces.Dict(a=VECTOR, b=spaces.Box(0, 99, (1,)))
    venv = VecNormalize(make_vec_env(maker_of(wide, BOX)), norm_obs_keys=["a"])
    model = sb3_model(env=venv, policy="MultiInputPolicy", **QUICK).learn(16)
    with pytest.raises(ValueError, match=r"norm_obs_keys leaves observation\['b'\] out"):
        from_sb3(model)
    with pytest.raises(ValueError, match="do not fit"):
        from_sb3(sb3_model(), vecnormalize=venv)
    model.save(tmp_path / "model")
    with pytest.warns(UserWarning, match="trained with VecNormalize"):
        from_sb3(tmp_path / "model.zip")


def test_a_policy_without_an_environment_still_becomes_a_model():
    agent = from_sb3(sb3_model(env=maker_of(MIXED, BOX)(), policy="MultiInputPolicy"))
    with pytest.warns(UserWarning, match="bounds of its observations"):
        model = to_sb3(agent)
    assert_same_actions(agent, model, None, MIXED)
    with pytest.raises(ValueError, match="has no environment"):
        model.learn(1)


def test_a_function_from_another_python_is_never_called(tmp_path):
    sb3_model(learning_rate=lambda _: 0.123).save(tmp_path / "model")
    with (
        zipfile.ZipFile(tmp_path / "model.zip") as source,
        zipfile.ZipFile(tmp_path / "old.zip", "w") as target,
    ):
        for name in source.namelist():
            target.writestr(name, "- Python: 3.7.1" if "system" in name else source.read(name))
    with pytest.warns(UserWarning, match="learning_rate is a function from another version"):
        assert from_sb3(tmp_path / "old.zip").settings["learning_rate"] == 3e-4
