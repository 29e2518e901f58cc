"""`workers=auto` takes the cores when a step is slow, and changes no result."""

import functools
import threading

import gymnasium as gym
import pytest
from toys import Broken, Counter, Slow, bits, quick, train

import paceline
from paceline.base.errors import InputError
from paceline.collection.workers import choosing
from paceline.envs.make import EnvSource

SLOW = functools.partial(Slow, step_s=0.001)


@pytest.fixture(autouse=True)
def three_cores(monkeypatch, threads):
    monkeypatch.setattr(choosing, "usable_cores", lambda: 3)


def workers_of(agent):
    with agent:
        return agent._session.collector().info.n_workers


@pytest.mark.parametrize(("n_envs", "expected"), [(1, 0), (2, 2), (8, 3)])
def test_a_slow_step_gets_a_worker_for_each_core(n_envs, expected):
    assert workers_of(quick(SLOW, workers="auto", n_envs=n_envs)) == expected


@pytest.mark.parametrize(
    ("step_s", "settings", "expected"),
    [
        (5e-6, {"n_steps": 2048}, 0),
        (5e-6, {"overlap": True}, 1),
        (5e-6, {"step_timeout": 10}, 3),
        (50e-6, {}, 3),
        (50e-6, {"n_steps": 1, "batch_size": 4}, 0),
    ],
)
def test_the_steps_must_repay_the_messages(monkeypatch, step_s, settings, expected):
    monkeypatch.setattr(choosing, "seconds_per_step", lambda *_: step_s)
    assert workers_of(quick(workers="auto", n_envs=4, **settings)) == expected


@pytest.mark.parametrize(("train_freq", "expected"), [(1, 0), (64, 3)])
def test_an_off_policy_run_needs_long_enough_pauses(monkeypatch, train_freq, expected):
    monkeypatch.setattr(choosing, "seconds_per_step", lambda *_: 50e-6)
    agent = paceline.DQN("CartPole-v1", workers="auto", n_envs=4, train_freq=train_freq)
    assert workers_of(agent) == expected


def test_what_cannot_go_to_workers_stays_here():
    lock = threading.Lock()
    with pytest.warns(UserWarning, match="cannot be pickled"):
        assert workers_of(quick(lambda: lock and SLOW(), workers="auto", n_envs=2)) == 0
    assert workers_of(quick(SLOW(), workers="auto")) == 0
    assert workers_of(quick(workers="auto", vectorized=True, n_envs=4)) == 0
    vector = functools.partial(gym.vector.SyncVectorEnv, [SLOW] * 2)
    assert workers_of(paceline.PPO(vector, recipe="fast", batch_size=32)) == 0


def test_the_trial_closes_its_environment():
    made = []
    source = EnvSource(lambda: made.append(Counter()) or made[-1])
    assert choosing.seconds_per_step(source, 0.001) > 0
    assert [env.closed for env in made] == [1]


def test_the_weights_are_those_of_one_process_and_the_run_stores_auto(monkeypatch, capsys):
    monkeypatch.setattr(choosing, "seconds_per_step", lambda *_: 1.0)
    with quick(n_envs=4) as alone, quick(n_envs=4, workers="AUTO") as spread:
        train(alone, 256)
        spread.learn(256, out="run")
        assert bits(alone) == bits(spread)
    assert "4 environments in 3 workers" in capsys.readouterr().err
    assert paceline.load("run").settings["workers"] == "auto"


def test_a_misspelling_and_ray_are_refused():
    with pytest.raises(InputError, match="or auto. Did you mean 'auto'"):  # noqa: RUF043
        quick(workers="atuo")
    with pytest.raises(InputError, match="With ray, give a number"):
        quick(workers="auto", n_envs=2, ray="local")


def test_an_error_in_the_trial_says_where_it_came_from():
    with pytest.raises(KeyError, match="workers=auto played at random"):
        quick(Broken, workers="auto", n_envs=2)


def test_the_user_learns_why_auto_or_the_recipe_did_nothing(cli):
    errors = cli("train", "CartPole-v1", "--workers=auto", "--steps=64", "--out=run")[2]
    assert "1 environment in this process (workers need n_envs of 2 or more)" in errors
    errors = cli("train", "--config=run/config.yaml", "--recipe=fast")[2]
    assert "recipe=fast changes nothing" in errors
