"""The metrics of episodes, and those that the user's environment reports in `info`."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from toys import Counter, quick, replacing, train

from paceline import PPO


def test_without_a_finished_episode_the_return_is_unknown(capsys):
    result = quick(Counter(length=1000)).learn(64)
    assert result.mean_return is None
    assert "return unknown" in capsys.readouterr().err


def test_the_mean_return_covers_the_last_hundred_episodes():
    class Growing(Counter):
        def step(self, action):
            return replacing(1, self.episode)(super().step(action))

    row = train(quick(Growing(length=1)), 250)[-1]
    assert row["episodes"] == 250
    assert row["mean_return"] == 199.5
    assert row["mean_length"] == 1


class Reporting(Counter):
    """Every other episode of 4 steps succeeds. `drag` is the step, and `fuel` comes at the end."""

    def __init__(self):
        super().__init__(length=4)

    def reset(self, **options):
        return super().reset(**options)[0], {"drag": 1000.0, "is_success": True}

    def step(self, action):
        *result, _ = super().step(action)
        info = {"drag": np.float32(self.t), "is_success": 0}
        if self.t == self.length:
            info |= {"fuel": np.array([self.episode]), "is_success": np.bool_(self.episode % 2)}
        return *result, info


def vector(mode):
    return gym.vector.SyncVectorEnv([Reporting] * 2, autoreset_mode=gym.vector.AutoresetMode(mode))


def sb3_vector():
    from stable_baselines3.common.env_util import make_vec_env

    return make_vec_env(Reporting, 2, seed=1)


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (lambda: Reporting, {"n_envs": 2}),
        pytest.param(lambda: Reporting, {"n_envs": 2, "workers": 2}, marks=pytest.mark.slow),
        (lambda: vector("NextStep"), {"n_steps": 20}),
        (lambda: vector("SameStep"), {}),
        (lambda: vector("Disabled"), {}),
        pytest.param(sb3_vector, {}, marks=[pytest.mark.slow, pytest.mark.extras]),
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


def test_the_users_metrics_reach_the_reports_and_survive_a_resume(cli):
    settings = {"log_info": "drag, fuel", "eval_every": 32, "eval_episodes": 2}
    train(quick(Reporting, **settings), 32, out="run")
    checkpoint = Path("run/checkpoint.safetensors").read_bytes()
    train(quick(Reporting), 96, out="run", resume=True)
    Path("run/checkpoint.safetensors").write_bytes(checkpoint)
    (row,) = train(quick(Reporting), 36, out="run", resume=True)
    assert row["success_rate"] == 4 / 9
    assert row["eval_success_rate"] == 0.5
    assert len(Path("run/episodes.jsonl").read_text().splitlines()) == row["episodes"] == 9
    _, output, _ = cli("report", "run", "--html", "a.html")
    assert "info/drag 2.5, info/fuel 0, success_rate 0.4444" in output
    page = Path("a.html").read_text()
    assert '"text": "info/drag"' in page
    assert '"text": "eval_mean_return"' in page
    assert PPO.load("run").evaluate(4, env=Reporting).success_rate == 0.5


def test_a_key_that_info_never_holds_is_named_in_a_warning():
    with pytest.warns(UserWarning, match="log_info names 'darg', which no step's info has held"):
        (row,) = train(quick(Reporting, log_info=["drag", "darg"]), 32)
    assert row["info/darg"] is None


def test_a_value_that_is_not_one_number_is_refused_only_if_it_was_asked_for():
    class ReportingLists(Counter):
        def step(self, action):
            *result, _ = super().step(action)
            return *result, {"drag": [1, 2], "is_success": [1, 0]}

    message = r"step 1: info\['drag'\] is \[1, 2\], but log_info needs one"
    with pytest.raises(ValueError, match=message):
        train(quick(ReportingLists(), log_info="drag"), 32)
    assert "success_rate" not in train(quick(ReportingLists()), 32)[0]
