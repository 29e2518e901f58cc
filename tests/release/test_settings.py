"""The release's settings, recipes and suites keep their names and their values."""

import json
from pathlib import Path

import pytest
import yaml
from release.support import assert_holds, parameters, read_interface

from paceline import PPO
from paceline.bench import bench

SETTINGS = read_interface("settings")
DEFAULTS = SETTINGS["defaults"]
SUITES = read_interface("suites")

# A value other than the default for each setting that an MLP on Pendulum can take in one process.
CHANGED = {
    "n_envs": 2,
    "env_kwargs": {"g": 9.81},
    "max_episode_steps": 12,
    "frame_skip": 2,
    "frame_stack": 2,
    "normalize_obs": True,
    "normalize_reward": True,
    "clip_reward": True,
    "reward_scale": 0.5,
    "n_steps": 8,
    "batch_size": 8,
    "n_epochs": 1,
    "learning_rate": 0.001,
    "lr_schedule": "linear",
    "max_grad_norm": 1.0,
    "target_kl": 0.1,
    "seed": 7,
    "gamma": 0.9,
    "gae_lambda": 0.8,
    "time_horizon": 4,
    "normalize_advantage": False,
    "clip_range": 0.3,
    "clip_schedule": "linear to 0.1",
    "clip_range_vf": 0.4,
    "vf_clip_loss": "max",
    "ent_coef": 0.02,
    "ent_schedule": "linear",
    "vf_coef": 0.7,
    "net_arch": {"pi": [4], "vf": [3, 2]},
    "activation": "relu",
    "log_std_init": -1.0,
    "ortho_init": False,
    "eval_every": 16,
    "eval_episodes": 1,
    "save_every": 16,
    "learner": "fused",
    "device": "cpu",
    "threads": 1,
}
EVERY_SETTING = {**DEFAULTS, **CHANGED}


def as_flags(settings):
    flags = []
    for name, value in settings.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            flags.append(f"--{flag}" if value else f"--no-{flag}")
        elif value is None or value == []:
            flags += [f"--{flag}", "none"]
        else:
            flags += [f"--{flag}", value if isinstance(value, str) else json.dumps(value)]
    return flags


def test_the_signature_of_ppo_shows_every_default():
    assert_holds({each.name: each.default for each in parameters("PPO")}, DEFAULTS)


@pytest.mark.parametrize("recipe", SETTINGS["recipes"])
def test_what_a_recipe_resolves_to(recipe):
    expected = {**DEFAULTS, **SETTINGS["recipes"][recipe], "seed": 1}
    assert_holds(PPO("CartPole-v1", recipe=recipe, seed=1).settings, expected)


@pytest.mark.parametrize(
    "env",
    [
        "CartPole-v1",
        "Pendulum-v1",
        pytest.param("paceline/Goal1DImage-v0", marks=[pytest.mark.extras, pytest.mark.slow]),
        pytest.param("ALE/Pong-v5", marks=[pytest.mark.extras, pytest.mark.slow]),
    ],
)
def test_the_settings_that_an_environment_gets_without_a_recipe(env):
    expected = {**DEFAULTS, **SETTINGS["without_a_recipe"][env], "seed": 1}
    with PPO(env, seed=1) as agent:
        assert_holds(agent.settings, expected)


def test_every_setting_is_an_argument_and_a_key_of_a_file():
    assert_holds(PPO("Pendulum-v1", **EVERY_SETTING).settings, EVERY_SETTING)
    Path("all.yaml").write_text(yaml.safe_dump({"env": "Pendulum-v1", **EVERY_SETTING}))
    assert_holds(PPO(config="all.yaml").settings, EVERY_SETTING)


def test_every_setting_is_a_flag_of_train_and_bench(cli):
    flags = as_flags(EVERY_SETTING)
    code, _, errors = cli("train", "Pendulum-v1", "--steps", 16, "--out", "run", *flags)
    assert code == 0, errors
    assert_holds(yaml.safe_load(Path("run/config.yaml").read_text()), EVERY_SETTING)

    flags = as_flags({name: value for name, value in DEFAULTS.items() if name != "seed"})
    code, _, errors = cli("bench", "classic", "--dry-run", *flags)
    assert code == 0, errors


def test_an_argument_overrides_the_file_which_overrides_the_recipe():
    Path("mine.yaml").write_text("recipe: classic\nsteps: 32\nn-steps: 8\nbatch_size: 8\n")
    agent = PPO("CartPole-v1", config="mine.yaml", batch_size="16")
    assert_holds(agent.settings, {"n_envs": 4, "n_steps": 8, "batch_size": 16})
    assert agent.learn(progress=False).steps == 32


def test_a_trainer_file_of_ml_agents(cli):
    Path("trainer.yaml").write_text(
        "behaviors:\n"
        "  Ball: {trainer_type: ppo, hyperparameters: {beta: 0.001}}\n"
        "  Wall:\n"
        "    trainer_type: ppo\n"
        "    hyperparameters: {batch_size: 8, buffer_size: 16, beta: 0.002}\n"
        "    network_settings: {normalize: true, hidden_units: 4}\n"
        "    max_steps: 16\n"
    )
    expected = {"n_steps": 16, "batch_size": 8, "ent_coef": 0.002, "net_arch": [4, 4]}
    assert_holds(PPO("Pendulum-v1", config="trainer.yaml", behavior="Wall").settings, expected)
    flags = ["--config", "trainer.yaml", "--behavior", "Wall", "--out", "run"]
    assert cli("train", "Pendulum-v1", *flags)[0] == 0
    stored = yaml.safe_load(Path("run/config.yaml").read_text())
    assert_holds(stored, {**expected, "steps": 16, "recipe": "ml-agents"})


@pytest.mark.parametrize("suite", SUITES)
def test_a_built_in_suite_keeps_its_runs(suite):
    expected = SUITES[suite]
    listing = bench(suite, dry_run=True).to_dict()
    assert listing["out"] == f"runs/{suite}"
    assert {(run["env"], run["seed"], run["budget"]) for run in listing["runs"]} == {
        (env, seed, expected["steps"])
        for env in expected["envs"]
        for seed in range(1, expected["seeds"] + 1)
    }
