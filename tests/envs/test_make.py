import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from dm_control import suite
from gymnasium.utils.env_checker import check_env
from toys import Counter, Faulty, quick, replacing, train

from paceline import make, rollout

MODULE = """
import gymnasium as gym
from toys import Counter

def build(length=5):
    return Counter(length)

gym.register("Homemade-v3", Counter, max_episode_steps=2)
"""
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(Box observation space|Overriding|unwrapped version|symmetric)"
)


@pytest.mark.parametrize(
    ("name", "length"),
    [
        ("sim.py:build", 7),
        ("./a b/sim-2.py:build", 7),
        ("sim:build", 7),
        ("sim:Homemade-v3", 2),
        ("sim.py:Homemade", 2),
    ],
)
def test_names_work_from_the_current_folder(spawn, name, length):
    Path("a b").mkdir()
    for file in ("sim.py", "a b/sim-2.py"):
        Path(file).write_text(MODULE)
    env = f"make({name!r}, length=7)"
    script = f"from paceline import make, rollout; print(len(rollout({env}, stop_at_done=True)))"
    assert spawn("-P", "-c", script).communicate() == (f"{length}\n", "")


@pytest.mark.parametrize(
    ("name", "options", "message"),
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
        ("dm_control/cheeta-run", {}, "Did you mean 'dm_control/cheetah-run'"),
        ("dm_control/cheetah-run", {"pixel": True}, "Did you mean 'pixels'"),
        ("Pendulum-v1", {"gg": 1}, "unexpected keyword argument 'gg'. Did you mean 'g'"),
        (Faulty, {}, "missing a required argument: 'fault'"),
        (Counter(), {"length": 3}, "env is already made"),
        (gym.Env(), {}, "has no observation_space"),
        (gym.make_vec("CartPole-v1", 2), {"frame_skip": 2}, "Pass a function"),
        (gym.make("Pendulum-v1"), {"max_episode_steps": 500}, "cannot lift the limit of 200"),
        ("CartPole-v1", {"frame_stack": 0}, "whole number, 1 or more"),
    ],
)
def test_bad_input(name, options, message):
    with pytest.raises(ValueError, match=message):
        make(name, **options)


def test_an_error_in_the_users_module_stays_theirs(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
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
def test_a_missing_extra_gives_the_install_command(spawn, name, module, extra):
    script = f"import sys; sys.modules[{module!r}] = None; from paceline.cli.app import main"
    script += "; sys.exit(main())"
    process = spawn("-c", script, "train", name)
    assert (
        process.communicate()[1]
        == f"Error: {name} needs the '{extra}' extra: pip install 'paceline[{extra}]'\n"
    )
    assert process.returncode == 2


def test_a_function_that_declares_env_index_receives_it():
    agent = quick(
        lambda env_index, base: Counter(base + env_index), n_envs=3, env_kwargs={"base": 10}
    )
    assert agent.env_method("report", "length") == [10, 11, 12]
    assert agent.evaluate(1).mean_return == 13  # A port that training does not hold.


def test_frame_skip_sums_rewards_and_stops_at_the_end():
    data = rollout(make(Faulty(replacing(1, None), at=2), frame_skip=3), stop_at_done=True)
    assert data.rewards.tolist() == [2, 2]
    assert data.next_observations[:, 0].tolist() == [3, 5]


def test_frame_stack_holds_the_latest_last_and_forgets_the_episode_before():
    data = rollout(make(Counter(3), frame_stack=3), steps=4)
    assert data.observations[..., 0].tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 2], [0, 0, 0]]


@pytest.mark.parametrize("env", ["Pendulum-v1", lambda: Counter(999), "dm_control/lqr-lqr_2_1"])
def test_max_episode_steps_counts_simulator_steps_and_replaces_a_registered_limit(env):
    data = rollout(make(env, max_episode_steps=300, frame_skip=2), stop_at_done=True, seed=0)
    assert (len(data), data.truncated[-1]) == (150, True)


@pytest.mark.parametrize("name", ["CartPole-v1", "dm_control/walker-walk-v0"])
def test_wrapped_environments_pass_gymnasiums_checker(name):
    check_env(make(name, frame_skip=2, frame_stack=2, max_episode_steps=50), skip_render_check=True)


@pytest.mark.parametrize("task", suite.ALL_TASKS, ids="-".join)
def test_the_whole_dm_control_suite(task):
    name = "dm_control/{}-{}".format(*task)
    with make(name) as env:
        check_env(env)
        assert np.isfinite(train(quick(env), 32)[0]["value_loss"])


def test_dm_control_by_name_is_dm_control_with_the_same_seed():
    data = rollout("dm_control/cartpole-swingup", steps=1001, seed=5)
    theirs = suite.load("cartpole", "swingup", task_kwargs={"random": 5})
    assert (theirs.reset().observation["position"] == data.observations["position"][0]).all()
    assert [theirs.step(action).reward for action in data.actions[:1000]] == data.rewards[
        :1000
    ].tolist()
    assert (data.truncated.nonzero()[0].tolist(), data.terminated.any()) == ([999], False)


def test_dm_control_pixels():
    options = {"pixels": True, "height": 24, "width": 32}
    with make("dm_control/cartpole-swingup", render_mode="rgb_array", **options) as env:
        check_env(env)
        frame, _ = env.reset(seed=0)
    assert (frame.shape, frame.dtype) == ((24, 32, 3), np.uint8)
    assert frame.std() > 5
    agent = quick("dm_control/cartpole-swingup", env_kwargs=options, frame_stack=2)
    assert np.isfinite(train(agent, 32)[0]["value_loss"])


def test_dm_control_pixels_that_are_left_open_end_quietly(spawn):
    script = "import paceline; e = paceline.make('dm_control/cartpole-swingup', pixels=True)"
    process = spawn("-c", script + "; e.reset(); import atexit; atexit.register(e.close)")
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 0


@pytest.mark.parametrize("name", ["dm_control/cheetah-run", "Hopper-v5"])
def test_without_a_display_a_renderer_is_chosen(spawn, monkeypatch, name):
    for variable in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL", "PYOPENGL_PLATFORM"):
        monkeypatch.delenv(variable, raising=False)
    script = f"import paceline; e = paceline.make({name!r}, render_mode='rgb_array'); e.reset()"
    script += "; print(e.render().std() > 5); e.close()"
    output, errors = spawn("-c", script).communicate()
    assert output == "True\n", errors


def test_pixels_without_a_renderer_say_what_to_install(spawn):
    arguments = ("-m", "paceline", "train", "dm_control/cheetah-run", "--env-kwargs", "pixels=true")
    process = spawn(*arguments, variables={"MUJOCO_GL": "off"})
    assert "libosmesa6" in process.communicate()[1]
    assert process.returncode == 2
