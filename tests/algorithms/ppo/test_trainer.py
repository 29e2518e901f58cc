"""PPO's loop: its metrics, its schedules, and the sizes of its rollouts and minibatches."""

import numpy as np
import pytest
from toys import Counter, bits, half_way, quick, state_of, train


def test_metrics_have_the_names_that_sb3_users_know():
    row = train(quick("Pendulum-v1"), 224)[-1]
    names = ["mean_return", "mean_length", "policy_loss", "value_loss", "entropy", "approx_kl"]
    names += ["clip_fraction", "explained_variance", "std"]
    assert all(np.isfinite(row[name]) for name in names)


@pytest.mark.parametrize(
    ("settings", "name", "expected"),
    [
        ({}, "learning_rate", [3e-4] * 4),
        ({"lr_schedule": "linear", "learning_rate": 4e-3}, "learning_rate", [3e-3, 2e-3, 1e-3, 0]),
        ({"clip_schedule": "linear"}, "clip_range", [0.15, 0.1, 0.05, 0]),
        ({"ent_schedule": "linear", "ent_coef": 4}, "ent_coef", [3, 2, 1, 0]),
        (
            {"learning_rate": lambda p: p / 100, "lr_schedule": "linear"},
            "learning_rate",
            [0.0075, 0.005, 0.0025, 0],
        ),
        ({"lr_schedule": half_way}, "learning_rate", [8.75e-4, 7.5e-4, 6.25e-4, 5e-4]),
        ({"clip_range_vf": "toys:half_way"}, "clip_range_vf", [8.75e-4, 7.5e-4, 6.25e-4, 5e-4]),
    ],
)
def test_a_scheduled_value_follows_the_remaining_progress(settings, name, expected):
    assert [row[name] for row in train(quick(**settings), 128)] == pytest.approx(expected)


def test_the_schedule_reaches_the_learner():
    agent = quick(recipe="sb3", learning_rate=lambda remaining: 0.0)
    before = bits(agent)
    train(agent, 64)
    assert bits(agent) == before


def test_a_last_minibatch_of_one_sample_gives_no_nan():
    agent = quick(n_steps=33)
    assert all(np.isfinite(row["policy_loss"]) for row in train(agent, 99))
    assert state_of(agent).trainer_state.adam_steps == 3 * 2 * 2


def test_a_batch_larger_than_the_rollout_is_lowered():
    with pytest.warns(UserWarning, match="batch_size=500 .* lowered to 64"):
        agent = quick(batch_size=500, n_envs=2)
    assert agent.settings["batch_size"] == 64
    assert train(agent, 64)[0]["value_loss"] > 0


@pytest.mark.parametrize(
    ("steps", "taken", "is_trained"), [(100, 102, False), (130, 132, True), (192, 192, True)]
)
def test_the_budget_cuts_the_last_rollout_short(steps, taken, is_trained):
    agent = quick(Counter, n_envs=3)
    rows = train(agent, steps)
    assert [row["steps"] for row in rows] == [96, taken]
    assert sum(agent.env_method("report", "total_steps")) == taken
    assert (rows[-1]["value_loss"] is not None) == is_trained


def test_the_default_recipe_normalises_observations_only_for_continuous_actions():
    assert quick("CartPole-v1").settings["normalize_obs"] is False
    assert quick("Pendulum-v1").settings["normalize_obs"] is True
