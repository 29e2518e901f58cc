"""Evaluation during training, the user's own metrics, looking inside, sweeps and SB3's habits."""

import gc
import json
import random
import runpy
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common import callbacks, policies
from stable_baselines3.common.env_util import make_vec_env
from toys import Counter, Sampled, bits, quick, rows_in, train

from paceline import PPO
from paceline.report import report


class Noisy(Counter):
    """It draws from the global generators, as many simulators do."""

    def step(self, action):
        observation, _, *rest = super().step(action)
        noise = random.random() + np.random.rand() + torch.rand(1).item()  # noqa: NPY002
        return observation, action + noise, *rest


class Ignored(gym.ActionWrapper):
    def action(self, _):
        return 0


def test_evaluating_changes_nothing_that_is_learned_and_shows_in_the_account():
    def trained(**settings):
        random.seed(0), np.random.seed(0), torch.manual_seed(0)  # noqa: NPY002
        agent = quick(Noisy, normalize_obs=True, **settings)
        return agent, train(agent, 160, out=f"run-{len(settings)}")

    (plain, _), (evaluated, rows) = trained(), trained(eval_every=50, eval_episodes=2)
    assert bits(plain) == bits(evaluated)
    frozen = train(quick(Noisy, eval_every=32, eval_env=lambda: Ignored(Noisy())), 64)
    assert frozen[0]["eval_mean_return"] == frozen[1]["eval_mean_return"]
    assert [row["steps"] for row in rows if "eval_mean_return" in row] == [64, 128, 160]
    assert report("run-2").to_dict()["spans"]["evaluation"]["count"] == 3


def test_the_best_and_the_numbered_policies_are_kept_across_a_resume(cli):
    flags = ["--n-steps", 128, "--seed", 1, "--learning-rate", 0.01, "--out", "run", "--resume"]
    watching = ["--eval-every", 256, "--eval-episodes", 2, "--save-every", 500]
    assert cli("train", "CartPole-v1", "--steps", 1024, *flags, *watching)[0] == 0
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


def test_one_more_environment_is_made_for_it_and_closed():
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


def test_eval_env_may_be_another_and_must_be_for_an_instance():
    theirs = Counter(length=9)
    (row,) = train(quick(Counter(), eval_every=1, eval_env=theirs), 32)
    assert (row["eval_mean_return"], row["mean_return"], theirs.closed) == (9, 5, 0)
    for settings, message in (
        ({}, "eval_every needs an environment of its own"),
        ({"eval_env": "Pendulum-v1"}, "eval_env does not fit the policy"),
        ({"eval_env": "CartPol-v1"}, "Did you mean 'CartPole-v1'"),
        ({"eval_env": "<not repeatable: f>"}, "Pass eval_env= or --eval-env again"),
        ({"eval_env": 3}, "eval_env=3 is not valid"),
    ):
        with pytest.raises(ValueError, match=message):
            train(quick(Counter(), eval_every=1, **settings), 32, out="refused")
    assert not Path("refused/config.yaml").exists()
    with pytest.raises(ValueError, match="would get the one that is training"):
        train(quick(theirs, eval_every=1, eval_env=gym.wrappers.TimeLimit(theirs, 3)), 32)
    assert quick(Counter(), eval_env=theirs).evaluate(1).mean_return == 9
    with pytest.warns(UserWarning, match="save_every does nothing without out="):
        train(quick(save_every=1), 32)


class Telling(Counter):
    """Every other episode of 4 steps succeeds. `drag` is the step, and `fuel` comes at the end."""

    def __init__(self):
        super().__init__(length=4)

    def reset(self, **options):
        return super().reset(**options)[0], {"drag": 1000.0, "is_success": True}

    def step(self, action):
        *result, _ = super().step(action)
        last = {"fuel": np.array([self.episode]), "is_success": np.bool_(self.episode % 2)}
        return *result, {"drag": np.float32(self.t), **(last if result[2] else {"is_success": 0})}


def vector(mode):
    return gym.vector.SyncVectorEnv([Telling] * 2, autoreset_mode=gym.vector.AutoresetMode(mode))


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (lambda: Telling, {"n_envs": 2}),
        (lambda: Telling, {"n_envs": 2, "workers": 2}),
        (lambda: vector("NextStep"), {"n_steps": 20}),
        (lambda: vector("SameStep"), {}),
        (lambda: vector("Disabled"), {}),
        (lambda: make_vec_env(Telling, 2), {}),
    ],
    ids=["single", "workers", "next step", "same step", "disabled", "SB3"],
)
def test_info_is_averaged_and_each_episode_is_logged(make, settings):
    with quick(make(), **{"n_steps": 16, "log_info": ["drag", "fuel"], **settings}) as agent:
        rows = train(agent, 64, out="run")
    figures = [(row["info/drag"], row["info/fuel"], row["success_rate"]) for row in rows]
    assert figures == [(2.5, 1.5, 0.5), (2.5, 5.5, 0.5)]
    episodes = list(map(json.loads, Path("run/episodes.jsonl").read_text().splitlines()))
    assert [
        (each["steps"], each["env"], each["return"], each["length"], each["is_success"])
        for each in episodes
    ] == [(8 * (number + 1), env, 4, 4, bool(number % 2)) for number in range(8) for env in (0, 1)]


def test_own_metrics_reach_the_reports_and_outlast_a_resume(cli):
    settings = {"log_info": "drag, fuel", "eval_every": 32, "eval_episodes": 2}
    train(quick(Telling, **settings), 32, out="run")
    checkpoint = Path("run/checkpoint.safetensors").read_bytes()
    train(quick(Telling), 96, out="run", resume=True)
    Path("run/checkpoint.safetensors").write_bytes(checkpoint)
    (row,) = train(quick(Telling), 36, out="run", resume=True)
    assert (row["success_rate"], row["eval_success_rate"]) == (4 / 9, 0.5)
    assert len(Path("run/episodes.jsonl").read_text().splitlines()) == row["episodes"] == 9
    assert (
        "info/drag 2.5, info/fuel 0, success_rate 0.4444"
        in cli("report", "run", "--html", "a.html")[1]
    )
    assert all(
        f'"text": "{name}"' in Path("a.html").read_text()
        for name in ("info/drag", "eval_mean_return")
    )
    assert PPO.load("run").evaluate(4, env=Telling).success_rate == 0.5


def test_a_key_that_is_never_there_or_no_number_is_named():
    with pytest.warns(UserWarning, match="log_info names 'darg', which no step's info has held"):
        (row,) = train(quick(Telling, log_info=["drag", "darg"]), 32)
    assert row["info/darg"] is None
    env = Counter()
    env.step = lambda action: (
        *Counter.step(env, action)[:4],
        {"drag": [1, 2], "is_success": [1, 0]},
    )
    with pytest.raises(
        ValueError, match=r"step 1: info\['drag'\] is \[1, 2\], but log_info needs one"
    ):
        train(quick(env, log_info="drag"), 32)
    assert "success_rate" not in train(quick(env), 32)[0]


@pytest.mark.parametrize(
    "settings", [{"reward_scale": 0.1}, {"lstm_hidden_size": 4, "n_epochs": 3}]
)
def test_the_value_is_the_discounted_return_in_the_rewards_own_units(settings):
    options = {
        "gamma": 0.5,
        "learning_rate": 0.02,
        "n_steps": 64,
        "n_epochs": 8,
        "lr_schedule": "linear",
    }
    env = gym.wrappers.TransformObservation(Counter(length=3), lambda seen: seen * (1, 0), None)
    agent = quick(env, normalize_reward=True, **{**options, **settings})
    train(agent, 2560)
    agent.save("policy.safetensors")
    agent, state, values = PPO.load("policy.safetensors"), None, []
    for step in range(3):
        values.append(agent.value([step, 0], state))
        _, state = agent.predict([step, 0], state)
    assert values == pytest.approx([1.75, 1.5, 1], abs=0.05)
    assert type(values[0]) is float
    assert agent.value([[0, 0]] * 2) == pytest.approx([values[0]] * 2)


def test_action_probs_are_how_often_each_option_is_sampled():
    agent = quick(Sampled(spaces.Box(-9, 9, (2,)), spaces.MultiDiscrete([2, 3])), ortho_init=False)
    seen, mask = np.full((4000, 2), 5.0), [1, 1, 0, 1, 1]
    actions, _ = agent.predict(seen, deterministic=False, action_masks=[mask] * len(seen))
    shares = np.concatenate([np.bincount(each) for each in actions.T]) / len(seen)
    probabilities = agent.action_probs(seen[0], action_masks=mask)
    assert probabilities == pytest.approx(shares, abs=0.03)
    assert (probabilities[2], probabilities.sum(), agent.action_probs(seen).shape) == (
        0,
        pytest.approx(2),
        (4000, 5),
    )
    with pytest.raises(ValueError, match="action_probs needs discrete actions"):
        quick("Pendulum-v1").action_probs([0, 0, 0])


def test_hundreds_of_silent_agents_off_the_main_thread_leak_nothing(capfd):
    def trial(number):
        agent = quick(seed=number % 7, net_arch=[1 + number % 50], eval_every=32, eval_episodes=1)
        agent.learn(32, progress=False, out=f"run-{number}" if number % 10 == 0 else None)
        return bits(agent)

    def held():
        gc.collect()
        counts = psutil.Process().num_fds(), threading.active_count()
        return counts, len(gc.get_objects()), tracemalloc.get_traced_memory()[0]

    alone = [trial(number) for number in range(1, 5)]
    before = held()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(trial, range(5, 355)))[-4:] == alone
    tracemalloc.start()
    try:
        for number in range(20):
            trial(1000 + number)
        after = held()
    finally:
        tracemalloc.stop()
    assert after[0] == before[0]
    assert after[1] - before[1] < 350
    assert after[2] < 200_000
    assert capfd.readouterr() == ("", "")


def test_a_diverged_trial_can_be_caught_and_the_optuna_example_prunes():
    with pytest.raises(FloatingPointError, match="diverged"):
        train(quick("Pendulum-v1", learning_rate=1e30), 64)
    study = runpy.run_path(str(Path(__file__).parents[2] / "examples/optuna_study.py"))["study"](6)
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
    assert study.best_value > 150


KWARGS = {"net_arch": {"pi": [8], "vf": [4]}, "activation_fn": torch.nn.ReLU, "optimizer_class": 1}


@pytest.mark.parametrize(
    ("call", "replacement"),
    [
        (lambda: PPO("MlpPolicy", "CartPole-v1"), "Use PPO('CartPole-v1')"),
        (lambda: PPO("MlpPolicy", env=Counter(), verbose=1), "Use PPO(env)"),
        (lambda: PPO(policies.ActorCriticPolicy, Counter()), "Use PPO(env)"),
        (lambda: PPO("MlpLstmPolicy", Counter()), "Use PPO(env, lstm_hidden_size=256)"),
        (lambda: PPO(policy="MlpPolicy", env=Counter()), "Leave it out"),
        (
            lambda: quick(policy_kwargs=KWARGS),
            "Use PPO(env, net_arch={'pi': [8], 'vf': [4]}, activation='relu'); "
            "there is no setting for optimizer_class",
        ),
        (lambda: quick(use_sde=True), "there is no gSDE"),
        (lambda: quick(tensorboard_log="logs"), "Use learn(out='logs', tensorboard=True)"),
        (lambda: quick().learn(total_timesteps=5000), "Use learn(5000)"),
        (
            lambda: quick(policy_kwargs={"activation_fn": torch.nn.ELU}),
            "no setting for activation_fn=ELU",
        ),
        (
            lambda: quick().learn(9, callback=callbacks.StopTrainingOnMaxEpisodes(1)),
            "f(agent, metrics)",
        ),
        (
            lambda: quick().learn(
                9, callbacks.CallbackList([callbacks.CheckpointCallback(70, "a")])
            ),
            "save_every=70 * n_envs",
        ),
        (
            lambda: quick().learn(9, callback=[print, callbacks.EvalCallback(Counter())]),
            "eval_every=10000 * n_envs, eval_episodes=5",
        ),
    ],
)
def test_sb3s_habits_get_their_replacement(call, replacement):
    with pytest.raises(
        ValueError, match=r"is SB3's way.* from paceline\.sb3 import PPO$"
    ) as caught:
        call()
    assert replacement in str(caught.value)


def test_a_setting_given_to_learn_is_sent_to_the_constructor():
    with pytest.raises(ValueError, match=r"Pass it to learn: learn\(9\)"):
        quick(steps=9)
    with pytest.raises(ValueError, match=r"Pass it to PPO: PPO\(env, eval_every=\.\.\.\)"):
        quick().learn(9, eval_every=3)
