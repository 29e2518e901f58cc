"""`paceline profile --env`"""

import json
import re
import shlex
from pathlib import Path

import pytest

from paceline import PPO
from paceline.report import report

ENVS = """
import time
import gymnasium as gym
import numpy as np

class Sleepy(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def __init__(self, seconds=0, name=""):
        self.seconds = seconds
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        time.sleep(self.seconds)
        return 0, 0.0, False, False, {}

class Masked(gym.Env):
    observation_space = gym.spaces.Text(5)
    action_space = gym.spaces.Discrete(4)
    def reset(self, *, seed=None, options=None):
        self.legal = 0
        return "start", {"action_mask": np.eye(4, dtype=np.int8)[0]}
    def step(self, action):
        assert action == self.legal
        self.legal = (self.legal + 1) % 4
        return "go", 0.0, False, False, {"action_mask": np.eye(4, dtype=np.int8)[self.legal]}

class Short(Sleepy):
    def step(self, action):
        return 0, 0.0, False

class Broken(Sleepy):
    def step(self, action):
        return 1 / 0

def vector():
    return gym.make_vec("CartPole-v1", 3, vectorization_mode="sync")
"""


@pytest.fixture
def profile_env(cli):
    Path("envs.py").write_text(ENVS)

    def run(env, *flags, seconds=0.2):
        code, output, errors = cli(
            "profile", "--env", env, f"--seconds={seconds}", "--json", *flags
        )
        assert code == 0, errors
        return json.loads(output)

    return run


def test_it_gives_steps_resets_and_a_ceiling_and_saves_them(profile_env, cli):
    data = profile_env("envs.py:Sleepy", "--env-kwargs=seconds=0.002", "--max-episode-steps=5")
    assert data["phases"]["env_step"]["count"] == data["steps"] > 5
    assert data["phases"]["env_reset"]["count"] == 1 + data["steps"] // 5
    assert 0 < data["ceiling_steps_per_s"] < 500
    assert "No trainer can exceed" in cli("report", data["out"])[1]


def test_actions_are_legal_and_any_observation_will_do(profile_env):
    assert profile_env("envs.py:Masked", seconds=1)["steps"] > 10


def test_a_vector_counts_each_of_its_environments(profile_env):
    data = profile_env("envs.py:vector")
    assert data["steps"] == 3 * data["phases"]["env_step"]["count"] > 0


@pytest.mark.extras
@pytest.mark.parametrize(
    "name",
    [
        "generated_agents_parallel_v0:parallel_env",
        "generated_agents_env_action_mask_obs_v0:env",
        "generated_agents_env_action_mask_info_v0:env",
    ],
)
def test_pettingzoo(profile_env, name):
    data = profile_env(f"pettingzoo.test.example_envs.{name}")
    assert data["steps"] > 10
    assert data["ceiling_steps_per_s"] > 0


@pytest.mark.usefixtures("profile_env")
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--env", "CartPol-v1"], "Did you mean"),
        (["--env", "CartPole-v1", "--env-kwargs", "speed=1"], "speed"),
        (["--env", "CartPole-v1", "--seconds", "0"], "seconds"),
        (["--env", "CartPole-v1", "envs.py"], "either --env or a script"),
        (["--json", "envs.py"], "go with --env"),
        (["--env", "envs.py:Short"], "must return"),
        ([], "--env"),
    ],
)
def test_bad_input_is_explained_and_leaves_no_folder(cli, arguments, words):
    code, _, errors = cli("profile", *arguments)
    assert code != 0
    assert words in errors
    assert not Path("runs").exists()


def test_an_error_in_the_environment_keeps_its_traceback(profile_env):
    with pytest.raises(ZeroDivisionError):
        profile_env("envs.py:Broken")


@pytest.mark.alone
@pytest.mark.usefixtures("profile_env")
def test_training_on_a_slow_environment_gives_a_command_that_profiles_it(cli):
    kwargs = {"seconds": 0.004, "name": 'it\'s "long"'}
    result = PPO("envs.py:Sleepy", env_kwargs=kwargs, n_steps=128).learn(128, out="run")
    for text in (str(result.profile), str(report("run"))):
        command = re.search("`paceline (profile --env .*)`", text)[1]
    code, output, _ = cli(*shlex.split(command), "--seconds=0.6")
    assert code == 0
    assert "time.sleep(self.seconds)" in output
    assert "waits on something outside" in output
