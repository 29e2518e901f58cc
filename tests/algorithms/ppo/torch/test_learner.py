"""The torch learner in whole runs: against the fused learner, and with images, LSTMs and masks."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from space_strategies import any_space
from toys import Faulty, Masked, Sampled, bits, quick, replacing, rows_in, state_of, train

from paceline import PPO

IMAGE = spaces.Box(0, 255, (20, 20, 3), np.uint8)


def assert_close(first, second):
    first = state_of(first)
    second = state_of(second)
    assert first.trainer_state.adam_steps == second.trainer_state.adam_steps
    for name, weight in first.policy.weights.items():
        np.testing.assert_allclose(second.policy.weights[name], weight, atol=5e-6, err_msg=name)


@pytest.mark.parametrize("choice", [{"learner": "torch"}, {"dtype": "float64"}], ids=str)
@pytest.mark.parametrize("env", ["Pendulum-v1", Masked])
def test_a_run_gives_the_same_metrics_and_weights_as_with_the_fused_learner(env, choice):
    options = {"n_envs": 2, "max_episode_steps": 20, "ent_coef": 0.01}
    fused = quick(env, **options)
    ours = quick(env, **options, **choice)
    for expected, row in zip(train(fused, 256), train(ours, 256), strict=True):
        untimed = {**expected, "wall_s": row["wall_s"], "steps_per_s": row["steps_per_s"]}
        assert row == pytest.approx(untimed, rel=1e-3, abs=1e-5)
    assert ours._session.resolved.compute.learner == "torch"
    assert_close(fused, ours)


@pytest.mark.parametrize(("first", "then"), [("fused", "torch"), ("torch", "fused")])
def test_either_learner_resumes_from_the_others_checkpoint(first, then):
    agents = []
    for folder, second in (("same", first), ("switched", then)):
        train(quick("Pendulum-v1", learner=first), 96, out=folder)
        agents.append(quick("Pendulum-v1", learner=second))
        train(agents[-1], 192, out=folder, resume=True)
        assert agents[-1]._session.resolved.compute.learner == second
    assert_close(*agents)


@pytest.mark.slow
@given(any_space, any_space)
@settings(max_examples=20)
def test_any_space_trains_beside_an_image_with_an_lstm(observation_space, action_space):
    env = Sampled(spaces.Tuple([observation_space, IMAGE]), action_space)  # It checks each action.
    agent = quick(env, lstm_hidden_size=4, features_dim=4, learning_rate=0, ortho_init=False)
    (row,) = train(agent, 32)
    assert row["approx_kl"] < 1e-6  # The loss agrees with acting.
    assert action_space.contains(agent.predict(env.observation_space.sample())[0])


def test_masks_hold_in_acting_learning_and_predict():
    agent = quick(Masked, lstm_hidden_size=4, learning_rate=0.02)  # It checks each action.
    rows = train(agent, 640)
    assert rows[0]["entropy"] == pytest.approx(np.log(2), abs=0.01)
    assert agent.evaluate(50).mean_return > 6.4  # The best policy gets 7, a random one 4.5.
    assert agent.predict([1], action_masks=[1, 0, 0, 0])[0] == 0


def part_of(weight_name):
    return tuple(weight_name.split(".")[:2])


@pytest.mark.parametrize(
    ("shared", "encoders", "lstms", "critic_layers"),
    [("none", 2, 2, 2), ("encoder", 1, 2, 2), ("all", 1, 1, 1)],
)
def test_shared_decides_which_parts_the_actor_and_the_critic_have_in_common(
    shared, encoders, lstms, critic_layers
):
    env = "paceline/Goal1DImage-v0"
    agent = quick(env, recipe="sb3", shared=shared, lstm_hidden_size=4, vf_coef=0)
    before = bits(agent)
    train(agent, 32)
    after = bits(agent)
    parts = {part_of(name) for name in before}
    counts = [sum(part[0] == kind for part in parts) for kind in ("encoders", "lstms", "critic")]
    assert counts == [encoders, lstms, critic_layers]
    # With vf_coef=0 there is only the policy loss, and it reaches only the actor's parts.
    moved = {part_of(name) for name in before if after[name] != before[name]}
    assert moved == {
        ("encoders", "0"),
        ("lstms", "0"),
        ("actor", "0"),
        ("actor", "1"),
        ("log_std",),
    }


IMAGES_WITH_AN_LSTM = {"lstm_hidden_size": 4, "features_dim": 8, "n_envs": 3, "threads": 1}


@pytest.mark.slow
def test_a_resumed_run_is_the_uninterrupted_run_and_its_policy_loads():
    class Repeating(Sampled):
        """Its episodes are all the same, and end with each rollout."""

        def __init__(self):
            super().__init__(IMAGE, spaces.Box(-1, 1))

        def reset(self, *, seed=None, options=None):
            return super().reset(seed=0)

        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, float(action[0]), *rest

    options = {**IMAGES_WITH_AN_LSTM, "n_steps": 14}
    whole = quick(Repeating, **options)
    resumed = PPO(Repeating)
    train(whole, 168)
    train(quick(Repeating, **options), 84, out="run")
    train(resumed, 168, out="run", resume=True)
    assert bits(resumed) == bits(whole)
    assert [row["steps"] for row in rows_in("run")] == [42, 84, 126, 168]
    observation = np.random.default_rng(0).integers(256, size=IMAGE.shape, dtype=np.uint8)
    np.testing.assert_equal(PPO.load("run").predict(observation), whole.predict(observation))
    with pytest.raises(ValueError, match="lstm_hidden_size was 4 and is now 8"):
        train(PPO(Repeating, lstm_hidden_size=8), 999, out="run", resume=True)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (replacing(0, np.array([0, np.nan])), r"step 3: observation\[1\] is nan"),
        (replacing(1, 1e30), "diverged.*the value loss is inf"),
    ],
)
def test_a_non_finite_value_stops_training_and_the_checkpoint_stays(fault, message):
    agent = quick(Faulty(fault), recipe="sb3", lstm_hidden_size=4)
    with pytest.raises(FloatingPointError, match=message):
        train(agent, 64, out="run")
    assert bits(PPO.load("run")) == bits(agent)


RUN_WITHOUT_EXTRAS = """
import sys
from paceline.cli.app import main
sys.modules.update(torch=None, ale_py=None)
for what in ("CartPole-v1", "paceline/Goal1DImage-v0", "CartPole-v1 --learner torch", "ALE/Pong"):
    print(main(["train", *what.split(), "--steps=64", "--seed=1"]), file=sys.stderr)
print(main(["eval", "run"]), file=sys.stderr)
"""


@pytest.mark.slow
def test_a_missing_extra_gives_the_install_command(spawn):
    train(quick(lstm_hidden_size=4), 32, out="run")
    _, errors = spawn("-c", RUN_WITHOUT_EXTRAS).communicate(timeout=200)
    assert [line for line in errors.splitlines() if line.isdigit()] == list("02222"), errors
    assert errors.count("paceline[torch]") == 3
    assert errors.count("paceline[atari]") == 1
