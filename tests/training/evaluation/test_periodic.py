"""Evaluating and saving the policy during training, with `eval_every` and `save_every`."""

import random
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from toys import Counter, bits, quick, rows_in, train

from paceline import PPO
from paceline.report import report


class Noisy(Counter):
    """Draws from the global generators, as many simulators do."""

    @staticmethod
    def seed_globally():
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002

    def noise(self):
        return random.random() + np.random.rand()  # noqa: NPY002

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, action + self.noise(), *rest


class NoisyWithTorch(Noisy):
    @staticmethod
    def seed_globally():
        import torch

        torch.manual_seed(0)

    def noise(self):
        import torch

        return torch.rand(1).item()


NOISY_ENVS = [Noisy, pytest.param(NoisyWithTorch, marks=[pytest.mark.slow, pytest.mark.extras])]


class IgnoringActions(gym.ActionWrapper):
    def action(self, _):
        return 0


@pytest.mark.parametrize("env", NOISY_ENVS)
def test_evaluating_changes_nothing_that_is_learned(env):
    def weights(**settings):
        env.seed_globally()
        agent = quick(env, normalize_obs=True, **settings)
        train(agent, 160)
        return bits(agent)

    assert weights(eval_every=50, eval_episodes=2) == weights()


@pytest.mark.parametrize("env", NOISY_ENVS)
def test_every_evaluation_gets_the_same_random_numbers(env):
    env.seed_globally()
    first, second = train(quick(env, eval_every=32, eval_env=lambda: IgnoringActions(env())), 64)
    assert first["eval_mean_return"] == second["eval_mean_return"]


def test_evaluations_follow_the_iterations_in_which_they_are_due_and_are_timed():
    rows = train(quick(Counter, eval_every=50, eval_episodes=2), 160, out="run")
    assert [row["steps"] for row in rows if "eval_mean_return" in row] == [64, 128, 160]
    assert report("run").to_dict()["spans"]["evaluation"]["count"] == 3


def test_the_best_and_the_numbered_policies_are_kept_across_a_resume(cli):
    flags = ["--n-steps", 128, "--seed", 1, "--learning-rate", 0.01, "--out", "run", "--resume"]
    periodic = ["--eval-every", 256, "--eval-episodes", 2, "--save-every", 500]
    assert cli("train", "CartPole-v1", "--steps", 1024, *flags, *periodic)[0] == 0
    _, output, _ = cli("train", "--steps", 1536, "--out", "run", "--resume", "--learning-rate", 0.5)
    scores = {
        row["steps"]: row["eval_mean_return"] for row in rows_in("run") if "eval_std_return" in row
    }
    best = PPO.load("run/best.safetensors")
    assert list(scores) == [*range(256, 1537, 256)]
    assert best.steps == max(scores, key=scores.get) <= 1024
    assert best.evaluate(2).mean_return == scores[best.steps]
    assert (
        f"Best evaluation: mean return {scores[best.steps]:.5g}, at step {best.steps:,}" in output
    )
    kept = {path.name: PPO.load(path).steps for path in Path("run/policies").iterdir()}
    train(quick("CartPole-v1", net_arch=[64, 64], eval_episodes=1), 1568, out="run", resume=True)
    assert PPO.load("run/best.safetensors").steps == 1568
    assert kept == {f"policy-{steps}.safetensors": steps for steps in (512, 1024, 1536)}


def test_one_more_environment_is_made_for_evaluation_and_closed():
    made = {}

    def make(env_index):
        return made.setdefault(env_index, Counter())

    with quick(make, n_envs=2, eval_every=64, eval_episodes=3) as agent:
        train(agent, 128)
        assert [(index, env.total_steps, env.closed) for index, env in made.items()] == [
            (0, 64, 0),
            (1, 64, 0),
            (2, 30, 0),
        ]
    assert [env.closed for env in made.values()] == [1, 1, 1]


def test_an_eval_env_is_used_and_left_open():
    eval_env = Counter(length=9)
    (row,) = train(quick(Counter(), eval_every=1, eval_env=eval_env), 32)
    assert row["eval_mean_return"] == 9
    assert row["mean_return"] == 5
    assert eval_env.closed == 0
    assert quick(Counter(), eval_env=eval_env).evaluate(1).mean_return == 9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "eval_every needs an environment of its own"),
        ({"eval_env": "Pendulum-v1"}, "eval_env does not fit the policy"),
        ({"eval_env": "CartPol-v1"}, "Did you mean 'CartPole-v1'"),
        ({"eval_env": "<not repeatable: f>"}, "Pass eval_env= or --eval-env again"),
        ({"eval_env": 3}, "eval_env=3 is not valid"),
    ],
)
def test_a_missing_or_bad_eval_env_is_refused_before_the_run_is_written(settings, message):
    with pytest.raises(ValueError, match=message):
        train(quick(Counter(), eval_every=1, **settings), 32, out="refused")
    assert not Path("refused/config.yaml").exists()


def test_the_training_environment_is_refused_as_eval_env_even_in_a_wrapper():
    env = Counter()
    with pytest.raises(ValueError, match="would get the one that is training"):
        train(quick(env, eval_every=1, eval_env=gym.wrappers.TimeLimit(env, 3)), 32)


def test_save_every_warns_without_a_run_folder():
    with pytest.warns(UserWarning, match="save_every does nothing without out="):
        train(quick(save_every=1), 32)
