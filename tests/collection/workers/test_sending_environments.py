"""Which environments can be sent to a worker, and the errors for those that cannot."""

import threading
from pathlib import Path

import gymnasium as gym
import pytest
from toys import Counter, quick

SCRIPT = """
import gymnasium as gym
from paceline import PPO
from toys import Counter
print("ran")
class Mine(Counter): ...
gym.register("ByName-v0", "__main__:Mine")
gym.register("ByClass-v0", Mine)
for env in (Mine, "ByName-v0", lambda: gym.make("ByClass-v0")):
    agent = PPO(env, n_envs=2, workers=1, n_steps=32)
    print(agent.env_method("report", "length"))
"""
OUTPUT = "ran\n[5, 5]\n[5, 5]\n[5, 5]\n"
LEARN = "print(agent.learn(64, progress=False).mean_return)"


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_can_exit_with_an_open_agent(spawn):
    Path("script.py").write_text(SCRIPT + LEARN)
    assert spawn("script.py").communicate(timeout=120) == (OUTPUT + "5.0\n", "")


@pytest.mark.slow
def test_environments_can_come_from_a_main_module_without_a_file_as_in_a_notebook(spawn):
    assert spawn("-c", SCRIPT).communicate(timeout=120) == (OUTPUT, "")


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Counter(), {"workers": 1}, "Pass its id or a function"),
        (Counter(), {"overlap": True}, "Pass its id or a function"),
        (gym.make_vec("CartPole-v1", 2), {"workers": 2}, "Pass its id or a function"),
        (lambda: gym.make_vec("CartPole-v1", 2), {"workers": 1}, "Pass a function that makes one"),
        ("CartPole-v1", {"workers": 2}, "Set n_envs to 2 or more"),
        ("CartPol-v1", {"workers": 1}, "Did you mean 'CartPole-v1'"),
        (lambda lock=threading.Lock(): Counter(), {"workers": 1}, "cannot be sent to a worker"),  # noqa: B008
        (
            lambda env_index: gym.make(["CartPole-v1", "Acrobot-v1"][env_index]),
            {"workers": 2, "n_envs": 2},
            "Environment 1 differs",
        ),
    ],
)
def test_bad_input(threads, env, settings, message):
    with pytest.raises(ValueError, match=message):
        quick(env, **settings)
