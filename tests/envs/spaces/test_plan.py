"""A mask inside the observation, and keys that only the critic sees, for a single agent."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from toys import Masked, Sampled, bits, quick, state_of, train

from paceline import DQN, PPO, rollout
from paceline.base.errors import InputError
from paceline.envs.make import EnvSource
from paceline.envs.random_play import random_player
from paceline.envs.spaces.layout import describe_spaces
from paceline.envs.spaces.plan import SpacePlan, plan_for_new_policy

FLAGS = spaces.Box(0, 1, (4,), np.int8)
IMAGE = spaces.Box(0, 255, (20, 20, 1), np.uint8)


class MaskInObservation(Masked):
    """It asserts that each action is legal."""

    def __init__(self, mask_space=FLAGS, is_time_limit=False):
        self.observation_space = spaces.Dict(
            {"action_mask": mask_space, "observation": Masked.observation_space}
        )
        self.is_time_limit = is_time_limit

    def reset(self, *, seed=None, options=None):
        observation, info = super().reset(seed=seed)
        return {"observation": observation, **info}, {}

    def step(self, action):
        observation, reward, is_over, _, info = super().step(action)
        if is_over and self.is_time_limit:
            info = {"action_mask": np.array([1, 0, 0, 0], np.int8)}
        ending = (False, is_over) if self.is_time_limit else (is_over, False)
        return {"observation": observation, **info}, reward, *ending, {}


class Hidden(gym.Env):
    """The right action is `cue`. The reward also depends on `luck`, which no action can change."""

    observation_space = spaces.Dict(
        {"cue": spaces.Discrete(2), "a_luck": spaces.Box(-1, 1, (1,)), "z": spaces.Box(0, 1, (2,))}
    )
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        luck = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        self.seen = {"cue": self.np_random.integers(2), "a_luck": luck, "z": np.ones(2, np.float32)}
        return self.seen, {}

    def step(self, action):
        reward = float(action == self.seen["cue"]) + 3 * float(self.seen["a_luck"][0])
        return self.seen, reward, True, False, {}


def observation_with(mask):
    return {"observation": np.ones(1, np.float32), "action_mask": np.array(mask, np.int8)}


@pytest.mark.parametrize("space", [FLAGS, spaces.MultiBinary(4), spaces.MultiDiscrete([2] * 4)])
def test_a_mask_in_the_observation_is_used_in_training_and_by_predict(space):
    agent = quick(MaskInObservation(space), normalize_obs=True)
    train(agent, 96, out="run")
    loaded = PPO.load("run")
    for legal in range(4):
        assert loaded.predict(observation_with(np.eye(4)[legal]), deterministic=False)[0] == legal
    assert loaded.action_probs(observation_with([0, 1, 1, 0]))[[0, 3]].tolist() == [0, 0]
    assert loaded.predict(observation_with([1, 0, 0, 0]), action_masks=[0, 0, 1, 0])[0] == 2
    assert agent.evaluate(5).mean_length == 3


@pytest.mark.parametrize("action", [spaces.Discrete(4), spaces.MultiDiscrete([2, 2])])
def test_a_mask_in_the_observation_that_allows_nothing_lets_any_action_pass(action):
    space = spaces.Dict({"action_mask": spaces.Box(0, 0, (4,), np.int8)})
    agent = quick(Sampled(space, action))
    assert train(agent, 32)[0]["entropy"] == pytest.approx(np.log(4), abs=0.01)
    assert agent.predict(space.sample())[0] in action


def test_random_play_keeps_to_it():
    assert rollout(MaskInObservation, steps=60, seed=0).dones.sum() == 20
    assert rollout(SyncVectorEnv([MaskInObservation] * 2), steps=60, seed=0).dones.sum() == 30
    steps, _ = random_player(EnvSource(MaskInObservation)).play(0.05)
    assert steps > 0


def test_the_last_of_stacked_frames_gives_the_mask():
    assert train(quick(MaskInObservation, frame_stack=3), 96)[-1]["mean_length"] == 3


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize("is_time_limit", [False, True])
@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_vectors_and_dqn_take_it_too(algorithm, mode, is_time_limit):
    def make():
        return MaskInObservation(is_time_limit=is_time_limit)

    env = make if mode is None else SyncVectorEnv([make] * 2, autoreset_mode=mode)
    options = {"n_steps": 64} if algorithm is PPO else {"learning_starts": 20}
    assert train(algorithm(env, net_arch=[8], **options), 128)[-1]["mean_length"] == 3


@pytest.mark.parametrize(
    ("mask", "action", "fits"),
    [
        (FLAGS, spaces.MultiDiscrete([2, 2]), True),
        (spaces.Tuple([spaces.MultiBinary(2), spaces.MultiBinary(2)]), spaces.Discrete(4), True),
        (FLAGS, spaces.Discrete(5), False),
        (FLAGS, spaces.Box(0, 1, (4,)), False),
        (spaces.Discrete(4), spaces.Discrete(4), False),
    ],
)
def test_a_mask_counts_only_where_it_fits_the_actions(mask, action, fits):
    described = describe_spaces(spaces.Dict({"action_mask": mask}), action)
    assert plan_for_new_policy(described, [], 1).spaces.has_mask == fits


def test_a_policy_that_was_stored_without_its_mask_acts_and_resumes_without(monkeypatch):
    def make():
        return Sampled(MaskInObservation().observation_space, spaces.Discrete(4))

    with monkeypatch.context() as patch:
        patch.setattr("paceline.training.starting.plan_for_new_policy", lambda s, *_: SpacePlan(s))
        old = quick(make)
    train(old, 64, out="run")
    assert b"has_mask" not in Path("run/policy.safetensors").read_bytes()
    assert PPO.load("run").action_probs(observation_with([1, 0, 0, 0])).min() > 0.1
    old.close()
    train(old, 64)
    resumed = quick(make)
    train(resumed, 128, out="run", resume=True)
    assert bits(resumed) == bits(old)
    assert not state_of(resumed).is_masked


@pytest.mark.parametrize(
    "network",
    [
        {},
        pytest.param({"learner": "torch"}, marks=[pytest.mark.extras, pytest.mark.slow]),
        pytest.param({"lstm_hidden_size": 4}, marks=[pytest.mark.extras, pytest.mark.slow]),
    ],
)
def test_only_the_critic_sees_the_critic_keys(network):
    options = {"n_steps": 128, "learning_rate": 0.02, "normalize_obs": True, **network}
    agent = quick(Hidden, critic_keys="a_luck", **options)
    rows = train(agent, 2048, out="run")
    assert rows[-1]["explained_variance"] > 0.9
    loaded = PPO.load("run")
    seen = {"cue": 1, "z": np.ones(2)}
    assert [loaded.predict({**seen, "cue": cue})[0] for cue in (0, 1)] == [0, 1]
    assert np.array_equal(loaded.action_probs(seen), loaded.action_probs({**seen, "a_luck": [1]}))
    lucky, unlucky = (loaded.value({**seen, "a_luck": [luck]}) for luck in (0.5, -0.5))
    assert lucky - unlucky == pytest.approx(3, abs=0.6)
    with pytest.raises(InputError, match="has no key 'a_luck'"):
        loaded.value(seen)


@pytest.mark.extras
@pytest.mark.slow
def test_both_learners_agree_on_a_critic_that_sees_more():
    agents = [quick(Hidden, critic_keys="a_luck,z", learner=each) for each in ("fused", "torch")]
    for agent in agents:
        train(agent, 96)
    fused, torch = (state_of(agent).policy.weights for agent in agents)
    for name in fused:
        np.testing.assert_allclose(fused[name], torch[name], atol=1e-5)


@pytest.mark.extras
@pytest.mark.slow
def test_an_export_needs_no_critic_keys_and_reads_the_mask_from_the_observation():
    import onnxruntime

    agent = quick(MaskInObservation, critic_keys="observation", normalize_obs=True)
    train(agent, 64)
    agent.export("model.onnx")
    model = onnxruntime.InferenceSession("model.onnx")
    assert [each.name for each in model.get_inputs()] == ["observation.action_mask"]
    (actions,) = model.run(None, {"observation.action_mask": np.eye(4, dtype=np.float32)})
    assert actions.tolist() == [0, 1, 2, 3]
    (actions,) = model.run(None, {"observation.action_mask": np.zeros((1, 4), np.float32)})
    assert actions[0] == agent.predict(observation_with([0] * 4))[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"critic_keys": "gaol"}, "critic_keys names 'gaol'.*Did you mean 'goal'"),
        ({"critic_keys": "image"}, r"observation\['image'\] is an image"),
        ({"critic_keys": "action_mask"}, "which acting needs"),
        ({"critic_keys": "goal", "obs_keys": "goal"}, "Leave one for the actor"),
        ({"critic_keys": "goal", "shared": "all"}, "shared=all leaves the critic no hidden layer"),
    ],
)
@pytest.mark.extras  # Images and shared layers are first refused for want of PyTorch.
def test_critic_keys_that_cannot_work_are_refused(settings, message):
    parts = {"goal": spaces.Discrete(2), "action_mask": FLAGS}
    if settings["critic_keys"] == "image":
        parts["image"] = IMAGE
    with pytest.raises(InputError, match=message):
        quick(Sampled(spaces.Dict(parts), spaces.Discrete(4)), **settings)
