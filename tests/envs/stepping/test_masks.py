import contextlib

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit
from gymnasium.wrappers.vector import DictInfoToList
from toys import Counter, Faulty, Masked, MaskedByMethod, quick, replacing, train
from vector_envs import dummy_vec_env

from paceline import rollout
from paceline.envs.spaces.actions import ActionPlan
from paceline.envs.spaces.layout import describe_spaces

CONTAINERS = {
    "single": lambda env_class: TimeLimit(env_class(), 100),
    **{
        mode.name: lambda env_class, mode=mode: SyncVectorEnv([env_class] * 2, autoreset_mode=mode)
        for mode in AutoresetMode
    },
    **{
        f"{mode.name} with a list as info": lambda env_class, mode=mode: DictInfoToList(
            SyncVectorEnv([env_class] * 2, autoreset_mode=mode)
        )
        for mode in AutoresetMode
    },
    "async": lambda env_class: AsyncVectorEnv([env_class] * 2, context="fork"),
    "sb3": lambda env_class: dummy_vec_env([env_class] * 2),
}
SLOW_CONTAINERS = ("async", "sb3")


@pytest.mark.parametrize("env_class", [Masked, MaskedByMethod])
@pytest.mark.parametrize(
    "container",
    [
        pytest.param(name, marks=pytest.mark.slow if name in SLOW_CONTAINERS else ())
        for name in CONTAINERS
    ],
)
def test_masks_apply_when_acting_in_the_loss_and_in_the_entropy(container, env_class):
    """The environment itself fails on an illegal action. Two actions are legal in each step."""
    with contextlib.closing(CONTAINERS[container](env_class)) as env:
        agent = quick(env, learning_rate=0)
        row = train(agent, 256)[0]
        assert row["entropy"] == pytest.approx(np.log(2), abs=1e-3)
        assert row["approx_kl"] == pytest.approx(0, abs=1e-6)
        assert agent.evaluate(6, stochastic=True).mean_length == 3
        assert len(rollout(env, agent, 20, seed=0)) == len(rollout(env, None, 20, seed=0)) == 20


def test_learns_the_best_legal_action_and_predict_respects_the_mask():
    agent = quick(Masked, learning_rate=0.01, n_envs=4)
    train(agent, 6000)
    assert agent.predict([1])[0] == 3
    assert agent.predict([1], action_masks=[1, 1, 0, 0])[0] == 1
    masks = np.array([[1, 0, 1, 0], [1, 0, 0, 0]])
    assert agent.predict([[1], [1]], action_masks=masks)[0].tolist() == [2, 0]
    sampled, _ = agent.predict(np.ones((99, 1)), deterministic=False, action_masks=[masks[1]] * 99)
    assert not sampled.any()
    with pytest.raises(ValueError, match="no legal action"):
        agent.predict([1], action_masks=[0] * 4)
    with pytest.raises(ValueError, match="for each of the 3 observations"):
        agent.predict([[1]] * 3, action_masks=masks)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ([0, 0], "leaves no legal action"),
        ([1, 1, 1], "2 flags of 0 or 1 were expected"),
        ([0, -np.inf], "0 or 1"),
        (True, "2 flags"),
    ],
)
@pytest.mark.parametrize("at", [3, 32])
def test_a_bad_mask_is_an_error(mask, message, at):
    env = Faulty(replacing(4, {"action_mask": mask}), at)
    with pytest.raises(ValueError, match=f"step {at}: the action mask .*{message}"):
        train(quick(env), 64)
    assert env.total_steps == at


@pytest.mark.parametrize(
    "mask",
    [
        [1, 0, 0, 1, 0, 1, 1],
        {"wheels": (np.array([0, 1]), np.array([0, 1, 1])), "gear": np.array([1, 0])},
        {"gear": [True, False], "wheels": [0, 1, 0, 1, 1], "pedal": None},
    ],
)
def test_a_mask_may_be_flat_or_nested_by_name(mask):
    space = spaces.Dict(
        gear=spaces.Discrete(2), pedal=spaces.Box(0, 1), wheels=spaces.MultiDiscrete([2, 3])
    )
    plan = ActionPlan(describe_spaces(space, space).action)
    assert plan.flat_mask(mask).tolist() == [1, 0, 0, 1, 0, 1, 1]


def test_a_flat_mask_is_read_in_its_own_environments_key_order():
    class Keyed(Counter):
        def __init__(self, keys):
            super().__init__()
            self.action_space = spaces.Dict([(key, spaces.Discrete(2)) for key in keys])

        def action_masks(self):
            return np.concatenate([{"a": [1, 0], "b": [0, 1]}[key] for key in self.action_space])

    agent = quick(Keyed("ab"))
    env = Keyed("ba")
    agent.evaluate(1, env=env)
    rollout(env, agent, 5, seed=0)
    assert env.actions == [{"a": 0, "b": 1}] * 10


def test_a_mask_method_with_the_name_of_the_info_key_gets_a_warning():
    class Misnamed(Counter):
        def action_mask(self):
            return [1, 0]

    with pytest.warns(UserWarning, match="Every action counts as legal"):
        train(quick(Misnamed), 32)


def test_a_mask_method_that_returns_nothing_is_an_error():
    class WithoutReturn(Counter):
        def action_masks(self):
            pass

    with pytest.raises(ValueError, match="first reset: action_masks gave None"):
        train(quick(WithoutReturn), 32)


def test_the_mask_may_be_an_attribute():
    class WithAttribute(Counter):
        action_masks = np.array([0, 1])

    assert train(quick(WithAttribute), 32)[0]["entropy"] == 0
