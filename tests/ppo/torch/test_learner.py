"""The torch learner in whole runs: beside the fused one, and with all that a run can have."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from space_strategies import any_space
from toys import Faulty, Masked, Sampled, bits, quick, replacing, rows_in, state_of, train

from paceline import PPO

IMAGE = spaces.Box(0, 255, (20, 20, 3), np.uint8)


def assert_close(first, second):
    first, second = state_of(first), state_of(second)
    assert first.adam.steps == second.adam.steps
    for name, weight in first.policy.weights.items():
        np.testing.assert_allclose(second.policy.weights[name], weight, atol=5e-6, err_msg=name)


@pytest.mark.parametrize("choice", [{"learner": "torch"}, {"dtype": "float64"}], ids=str)
@pytest.mark.parametrize("env", ["Pendulum-v1", Masked])
def test_a_run_is_the_fused_learners(env, choice):
    options = {"n_envs": 2, "max_episode_steps": 20, "ent_coef": 0.01}
    fused, ours = quick(env, **options), quick(env, **options, **choice)
    for expected, row in zip(train(fused, 256), train(ours, 256), strict=True):
        untimed = {**expected, "wall_s": row["wall_s"], "steps_per_s": row["steps_per_s"]}
        assert row == pytest.approx(untimed, rel=1e-3, abs=1e-5)
    assert ours._session.setup.compute.learner == "torch"
    assert_close(fused, ours)


@pytest.mark.parametrize(("first", "then"), [("fused", "torch"), ("torch", "fused")])
def test_either_goes_on_from_the_others_checkpoint(first, then):
    agents = []
    for folder, second in (("same", first), ("switched", then)):
        train(quick("Pendulum-v1", learner=first), 96, out=folder)
        agents.append(quick("Pendulum-v1", learner=second))
        train(agents[-1], 192, out=folder, resume=True)
        assert agents[-1]._session.setup.compute.learner == second
    assert_close(*agents)


@given(any_space, any_space)
@settings(max_examples=20)
def test_every_space_beside_an_image_with_memory(observation_space, action_space):
    env = Sampled(spaces.Tuple([observation_space, IMAGE]), action_space)  # It checks each action.
    agent = quick(env, lstm_hidden_size=4, features_dim=4, learning_rate=0, ortho_init=False)
    (row,) = train(agent, 32)
    assert row["approx_kl"] < 1e-6  # The loss agrees with acting.
    assert action_space.contains(agent.predict(env.observation_space.sample())[0])


def test_masks_hold_in_acting_learning_and_predict():
    agent = quick(Masked, lstm_hidden_size=4, learning_rate=0.02)  # It checks each action.
    rows = train(agent, 640)
    assert rows[0]["entropy"] == pytest.approx(np.log(2), abs=0.01)
    assert agent.evaluate(50).mean_return > 6.4  # The best is 7, and chance 4.5.
    assert agent.predict([1], action_masks=[1, 0, 0, 0])[0] == 0


@pytest.mark.parametrize(
    ("shared", "encoders", "lstms", "critic_layers"),
    [("none", 2, 2, 2), ("encoder", 1, 2, 2), ("all", 1, 1, 1)],
)
def test_what_is_shared(shared, encoders, lstms, critic_layers):
    env = "paceline/Goal1DImage-v0"
    agent = quick(env, recipe="sb3", shared=shared, lstm_hidden_size=4, vf_coef=0)
    before = bits(agent)
    train(agent, 32)
    parts = {tuple(name.split(".")[:2]): bits(agent)[name] != before[name] for name in before}
    counts = [sum(part[0] == kind for part in parts) for kind in ("encoders", "lstms", "critic")]
    assert counts == [encoders, lstms, critic_layers]
    moved = {part for part in parts if parts[part]}  # The policy loss reaches only the actor's.
    assert moved == {
        ("encoders", "0"),
        ("lstms", "0"),
        ("actor", "0"),
        ("actor", "1"),
        ("log_std",),
    }


PIXELS_WITH_MEMORY = {"lstm_hidden_size": 4, "features_dim": 8, "n_envs": 3, "threads": 1}


@pytest.mark.parametrize("overlap", [False, True])
def test_workers_learn_the_same_to_float32_tolerance(overlap):
    options = {**PIXELS_WITH_MEMORY, "max_episode_steps": 9, "overlap": overlap}
    agents = [quick("paceline/Goal1DImage-v0", workers=n, **options) for n in (0, 2)]
    for agent in agents:
        with agent:
            train(agent, 192)
    assert_close(*agents)


def test_a_resumed_run_is_the_uninterrupted_run_and_its_policy_loads():
    class Alike(Sampled):
        """Its episodes are all the same, and end with each rollout."""

        def __init__(self):
            super().__init__(IMAGE, spaces.Box(-1, 1))

        def reset(self, *, seed=None, options=None):
            return super().reset(seed=0)

        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, float(action[0]), *rest

    options = {**PIXELS_WITH_MEMORY, "n_steps": 14}
    whole, resumed = quick(Alike, **options), PPO(Alike)
    train(whole, 168)
    train(quick(Alike, **options), 84, out="run")
    train(resumed, 168, out="run", resume=True)
    assert bits(resumed) == bits(whole)
    assert [row["steps"] for row in rows_in("run")] == [42, 84, 126, 168]
    observation = IMAGE.sample()
    np.testing.assert_equal(PPO.load("run").predict(observation), whole.predict(observation))
    with pytest.raises(ValueError, match="lstm_hidden_size was 4 and is now 8"):
        train(PPO(Alike, lstm_hidden_size=8), 999, out="run", resume=True)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (replacing(0, np.array([0, np.nan])), r"step 3: observation\[1\] is nan"),
        (replacing(1, 1e30), "diverged.*the value loss is inf"),
    ],
)
def test_what_is_not_finite_stops_training_and_the_checkpoint_stays(fault, message):
    agent = quick(Faulty(fault), recipe="sb3", lstm_hidden_size=4)
    with pytest.raises(FloatingPointError, match=message):
        train(agent, 64, out="run")
    assert bits(PPO.load("run")) == bits(agent)


WITHOUT = """
import sys
from paceline.cli.app import main
sys.modules.update(torch=None, ale_py=None)
for what in ("CartPole-v1", "paceline/Goal1DImage-v0", "CartPole-v1 --learner torch", "ALE/Pong"):
    print(main(["train", *what.split(), "--steps=64"]), file=sys.stderr)
print(main(["eval", "run"]), file=sys.stderr)
"""


def test_a_missing_extra_gives_the_install_command(spawn):
    train(quick(lstm_hidden_size=4), 32, out="run")
    _, errors = spawn("-c", WITHOUT).communicate(timeout=200)
    assert [line for line in errors.splitlines() if line.isdigit()] == list("02222"), errors
    assert (errors.count("paceline[torch]"), errors.count("paceline[atari]")) == (3, 1)
