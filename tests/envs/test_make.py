import sys
from pathlib import Path

import gymnasium as gym
import pytest
from toys import Counter, Faulty, quick

from paceline import make, rollout

MODULE = """
import gymnasium as gym
from toys import Counter

def build(length=5):
    return Counter(length)

gym.register("Homemade-v3", Counter, max_episode_steps=2)
"""


@pytest.fixture
def restored_imports(monkeypatch):
    """Take the current folder off `sys.path`, and afterwards undo what importing `MODULE` did."""
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each not in ("", ".")])
    yield
    sys.modules.pop("own_sim", None)
    gym.registry.pop("Homemade-v3", None)


@pytest.mark.usefixtures("restored_imports")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "length"),
    [
        ("own_sim.py:build", 7),
        ("./a b/sim-2.py:build", 7),
        ("own_sim:build", 7),
        ("own_sim:Homemade-v3", 2),
        ("own_sim.py:Homemade", 2),
    ],
)
def test_names_work_from_the_current_folder(capfd, name, length):
    Path("a b").mkdir()
    for file in ("own_sim.py", "a b/sim-2.py"):
        Path(file).write_text(MODULE)
    assert len(rollout(make(name, length=7), stop_at_done=True, seed=0)) == length
    assert capfd.readouterr() == ("", "")


@pytest.mark.usefixtures("restored_imports")
@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("cartpole-v1", {}, "Did you mean 'CartPole-v1'"),
        ("CartPole-v9", {}, "Did you mean 'CartPole-v"),
        ("zzz", {}, "For your own, give module:id"),
        ("nowhere:make", {}, "no module 'nowhere'"),
        ("nowhere.py:make", {}, r"no file nowhere\.py"),
        ("~nobody-at-all/a.py:make", {}, "no file ~nobody-at-all"),
        ("\ud800.py:make", {}, "no file has such a name"),
        ("nowhere.py", {}, r"nowhere\.py:make_env"),
        ("toys:Countr", {}, "Did you mean 'Counter'"),
        ("..:x", {}, "neither a module"),
        ("Pendulum-v1", {"gg": 1}, "unexpected keyword argument 'gg'. Did you mean 'g'"),
        (Faulty, {}, "missing a required argument: 'fault'"),
        (Counter(), {"length": 3}, "env is already made"),
        (gym.Env(), {}, "has no observation_space"),
        (gym.make_vec("CartPole-v1", 2), {"frame_skip": 2}, "Pass a function"),
        (gym.make("Pendulum-v1"), {"max_episode_steps": 500}, "cannot lift the limit of 200"),
        ("CartPole-v1", {"frame_stack": 0}, "whole number, 1 or more"),
    ],
)
def test_bad_input(env, options, message):
    with pytest.raises(ValueError, match=message):
        make(env, **options)


@pytest.mark.usefixtures("restored_imports")
def test_an_error_in_the_users_module_is_passed_on_unchanged():
    Path("broken_sim.py").write_text("import a_missing_simulator")
    for name in ("broken_sim:make", "broken_sim.py:make"):
        with pytest.raises(ModuleNotFoundError, match="a_missing_simulator"):
            make(name)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("LunarLander-v3", "Box2D", "box2d"),
        ("Hopper-v5", "mujoco", "mujoco"),
        ("dm_control/cheetah-run", "dm_control", "dmc"),
    ],
)
def test_a_missing_extra_gives_the_install_command(cli, monkeypatch, name, module, extra):
    # An earlier test may have imported the package, or Gymnasium's environments that need it.
    for loaded in list(sys.modules):
        if loaded.startswith((f"{module}.", f"gymnasium.envs.{extra}")):
            monkeypatch.delitem(sys.modules, loaded)
    monkeypatch.setitem(sys.modules, module, None)
    code, _, errors = cli("train", name)
    assert errors == f"Error: {name} needs the '{extra}' extra: pip install 'paceline[{extra}]'\n"
    assert code == 2


def test_a_function_that_declares_env_index_receives_it():
    agent = quick(
        lambda env_index, base: Counter(base + env_index), n_envs=3, env_kwargs={"base": 10}
    )
    assert agent.env_method("report", "length") == [10, 11, 12]
    # Evaluation gets the next index, so that it does not open a port that training is using.
    assert agent.evaluate(1).mean_return == 13
