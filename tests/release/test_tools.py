"""Programs that use `make`, `rollout`, `Timer`, `span`, `profile`, `race` and `report`."""

import json
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from release.simulators import Corridor, Lottery
from release.support import TINY, assert_shape, read_interface

from paceline import PPO, Timer, make, profile, race, rollout, span
from paceline.report import compare, report

SHAPES = read_interface("json")


def test_make():
    env = make(env=Corridor, env_kwargs={"length": 50}, pay=3.0, frame_skip=2, frame_stack=3)
    assert isinstance(env, gym.Env)
    env.reset()
    observation, reward, *_ = env.step(0)
    assert (observation.tolist(), reward) == ([[0], [0], [2]], 6)

    env = make("CartPole-v1", max_episode_steps=1)
    env.reset(seed=0)
    assert env.step(0)[2:4] == (False, True)
    assert isinstance(make(gym.vector.SyncVectorEnv([Corridor])), gym.vector.VectorEnv)


@pytest.mark.parametrize(
    ("variant", "env_kwargs", "shape"),
    [
        ("", {}, (1,)),
        ("Discrete", {"discrete": True}, (1,)),
        ("Image", {"image_size": 20}, (20, 20, 3)),
        ("Memory", {"memory": True}, (1,)),
    ],
)
def test_the_built_in_environments(variant, env_kwargs, shape):
    name = f"paceline/Goal1D{variant}-v0"
    plain = make("paceline/Goal1D-v0", env_kwargs=env_kwargs)
    for env in (make(name), gym.make(f"paceline.envs:{name}")):
        assert env.observation_space.shape == shape
        assert env.action_space == plain.action_space
        assert env.spec.max_episode_steps == 1000


@pytest.mark.slow
def test_gymnasium_finds_the_built_in_environments_in_a_fresh_process(spawn):
    code = "import gymnasium; gymnasium.make('paceline.envs:paceline/Goal1D-v0').reset()"
    process = spawn("-c", code)
    _, errors = process.communicate()
    assert process.returncode == 0, errors


def test_the_arrays_of_a_rollout():
    data = rollout(Corridor(length=2), lambda observation: int(observation[0]), 5)
    assert len(data) == 5
    assert data.observations.tolist() == [[0], [1], [0], [1], [0]]
    assert data.next_observations.tolist() == [[1], [2], [1], [2], [1]]
    assert data.actions.tolist() == [0, 1, 0, 1, 0]
    assert data.rewards.tolist() == [1] * 5
    assert data.terminated.tolist() == data.dones.tolist() == [False, True, False, True, False]
    assert data.truncated.tolist() == [False] * 5
    assert data.valid.tolist() == [True] * 5
    assert data.time_step.shape == data.time_policy.shape == (5,)
    assert (data.time_reset > 0).tolist() == [True, False, True, False, True]

    vector = rollout(gym.vector.SyncVectorEnv([Corridor] * 2), steps=6, seed=0)
    assert vector.observations.shape == (6, 2, 1)
    assert vector.valid[:, 0].tolist() == [True, True, True, True, False, True]


def test_the_arguments_of_rollout():
    def rewards(seed):
        return rollout(env=Lottery, policy=None, steps=8, seed=seed).rewards.tolist()

    assert rewards(1) == rewards(1) != rewards(2)
    assert len(rollout(Corridor, seed=0)) == 1000
    assert len(rollout(Corridor, seed=0, stop_at_done=True)) == 4

    agent = PPO(Corridor, **TINY)
    env = Corridor(length=1)
    assert len(set(rollout(env, agent, 50, seed=0).actions)) == 1
    assert len(set(rollout(env, agent, 50, seed=0, deterministic=False).actions)) == 2


@pytest.mark.extras
@pytest.mark.slow
def test_a_rollout_as_a_tensordict():
    data = rollout(Corridor, steps=5, seed=0).to_tensordict()
    assert data["observation"].shape == data["next", "reward"].shape == (5, 1)
    assert data["action"].shape == data["next", "time_step"].shape == (5,)


def test_timer():
    env = Timer("CartPole-v1")
    assert isinstance(env, gym.Env)
    _, info = env.reset(seed=0)
    assert info["time_step"] == info["time_policy"] == 0 < info["time_reset"]
    *_, info = env.step(0)
    assert min(info["time_step"], info["time_policy"]) > info["time_reset"] == 0
    assert (env.profile.steps, env.profile.phases["env_reset"].count) == (1, 1)

    def info_of(timer):
        return timer.reset(seed=0)[1]

    assert set(info_of(Timer(Corridor, None, "t"))) == {"t_step", "t_policy", "t_reset"}
    assert set(info_of(Timer(env=Corridor, time_key="t"))) == {"t_step", "t_policy", "t_reset"}
    assert info_of(Timer(Corridor, out_keys=["a", "b", ("c", "d")]))["c"]["d"] > 0
    assert info_of(Timer(gym.vector.SyncVectorEnv([Corridor] * 2)))["time_reset"].shape == (2,)


def test_profile_and_span():
    env = Corridor(length=100)
    with profile(out="profile") as account:
        env.reset()
        for _ in range(10):
            with span(name="control"):
                action = 0
            env.step(action)
    assert account.steps == account.spans["control"].count == account.spans["physics"].count == 10
    assert_shape(account.to_dict(), SHAPES["account"])
    assert report("profile").to_dict()["steps"] == 10


def test_race(capfd):
    result = race("true", ["sh", "-c", "true"], rounds=2, progress=False)
    assert capfd.readouterr() == ("", "")
    assert 0 < result.low <= result.ratio <= result.high
    assert result.faster in ("A", "B", None)
    assert_shape(result.to_dict(), SHAPES["race"])
    assert (result.to_dict()["rounds"], result.to_dict()["a"]) == (2, "true")
    with pytest.raises(RuntimeError):
        race(a="false", b=[sys.executable, "-V"], progress=False)


def test_report_and_compare_of_timing_logs():
    Path("a.log").write_text('"physics" took: 1ms\n"physics" took: 3ms\nbroken took: 1,5ms\n')
    Path("b.log").write_text("INFO:sim:physics took: 8ms\n")
    result = report(path=Path("a.log"), each="physics")
    np.testing.assert_allclose(list(result.occurrences()), [0.001, 0.003])
    assert result.to_dict()["broken_lines"] == 1
    assert "physics" in str(result)
    result.trace(file="trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert "physics" in [event["name"] for event in events]

    comparison = compare(a="a.log", b="b.log")
    change = {"a_s": 0.004, "b_s": 0.008, "change_s": 0.004, "ratio": 2}
    assert comparison.to_dict()["spans"]["physics"] == pytest.approx(change)
    assert "physics" in str(comparison)
    with pytest.raises(ValueError, match=r"absent\.log"):
        report("absent.log")
