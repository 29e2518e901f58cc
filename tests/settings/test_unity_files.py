"""A trainer file for a Unity game: its behaviours, its sections for the run, and SAC."""

from pathlib import Path

import pytest

from paceline import SAC
from paceline.algorithms.table import schema_of
from paceline.base.errors import InputError
from paceline.settings.config import parse_config
from paceline.settings.references import is_unity, with_absolute_path
from paceline.settings.request import Request

TWO = """
default_settings: {hyperparameters: {learning_rate: 1e-3}}
behaviors:
  Big: {max_steps: 2000, hyperparameters: {buffer_size: 400}, network_settings: {memory: {}}}
  Small: {max_steps: 500, hyperparameters: {buffer_size: 100, beta: 0.1}}
engine_settings: {time_scale: 5, no_graphics: true}
env_settings: {num_envs: 3, base_port: 6000, env_args: [--level, 3], max_lifetime_restarts: 2}
"""
SACS = """
behaviors:
  Walker:
    trainer_type: sac
    hyperparameters:
      {batch_size: 32, buffer_size: 9000, steps_per_update: 20.0, init_entcoef: 0.5, tau: 0.01,
       buffer_init_steps: 0, reward_signal_steps_per_update: 20.0}
    network_settings: {normalize: true, hidden_units: 24, num_layers: 3, vis_encode_type: simple}
    time_horizon: 1000
"""


def read(text, behavior=None, env="unity:editor"):
    return parse_config(text, Path("file"), schema_of, behavior, env)


def settings_with(**flags):
    return Request.with_config(read(TWO), "unity:editor", None, flags, None).settings()


def test_each_behaviour_has_its_own_section_and_any_other_the_defaults():
    config, settings = read(TWO), settings_with()
    assert config.rollout_size == 400
    assert config.behavior_steps == {"Big": 2000, "Small": 500, "default": 500_000}
    facts = {
        name: (own.learning_rate, own.ent_coef, own.lstm_hidden_size, own.update_every)
        for name in ("Big", "Small", "Other")
        for own in [settings.for_policy(name)]
    }
    assert facts == {
        "Big": (1e-3, 5e-3, 64, None),
        "Small": (1e-3, 0.1, None, 100),
        "Other": (1e-3, 5e-3, None, 10_240),
    }
    assert "Behaviour Small has the same, except for:" in config.notes
    assert any(note.endswith("env_settings.max_lifetime_restarts.") for note in config.notes)


def test_flags_override_every_section_and_add_to_the_players_options():
    settings = settings_with(ent_coef=0.3, n_steps=7, env_kwargs="time_scale=1")
    small = settings.for_policy("Small")
    assert (small.ent_coef, small.n_steps, small.update_every) == (0.3, 7, None)
    assert settings.n_envs == 3
    assert settings.env_kwargs == {
        "time_scale": 1,
        "no_graphics": True,
        "env_args": ["--level", "3"],
        "base_port": 6000,
    }


def test_policy_settings_add_to_the_sections_of_the_file():
    small = settings_with(policy_settings={"Small": {"gamma": 0.5}}).for_policy("Small")
    assert (small.gamma, small.ent_coef, small.update_every) == (0.5, 0.1, 100)


def test_the_defaults_in_a_file_that_ml_agents_saved_are_not_taken_for_choices():
    text = """{behaviors: {A: }, engine_settings: {no_graphics: false, width: 84},
        env_settings: {base_port: 5005, timeout_wait: 60, seed: -1}, checkpoint_settings: {%s}}"""
    assert read(text % "load_model: false").settings["env_kwargs"] == {"width": 84}
    assert len(read(text % "").settings["env_kwargs"]) == 4


def test_one_chosen_section_serves_every_behaviour():
    config = read(TWO, "Small")
    assert config.all_settings().for_policy("Other").ent_coef == 0.1
    assert (config.steps, config.behavior_steps) == (500, None)
    lessons = "[{value: 1, completion_criteria: {behavior: Small}}, {value: 2}]"
    text = f"{TWO}environment_parameters: {{x: {{curriculum: {lessons}}}}}"
    assert "Small" in str(read(text).settings["env_parameters"])
    assert "Small" not in str(read(text, "Small").settings["env_parameters"])


def test_another_environment_gets_no_players_options():
    assert "env_kwargs" not in read(TWO, "Small", "CartPole-v1").settings


def test_the_files_build_serves_if_no_environment_is_named():
    text = "{behaviors: {A: }, env_settings: {env_path: builds/A}}"
    assert read(text, env=None).env == f"unity:{Path.cwd() / 'builds/A'}"
    assert read(text).env is None


def test_sacs_keys_become_its_settings_in_any_environment():
    Path("sac.yaml").write_text(SACS)
    settings = SAC("Pendulum-v1", config="sac.yaml").settings
    expected = {
        "batch_size": 32,
        "buffer_size": 9000,
        "gradient_steps": "0.05 per step",
        "learning_starts": 32,
        "ent_coef": "auto_0.5",
        "tau": 0.01,
        "lr_schedule": "constant",
        "net_arch": [24, 24, 24],
        "activation": "silu",
        "normalize_obs": True,
        "save_replay_buffer": False,
    }
    assert {name: settings[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{A: , B: {self_play: {}}}", "for the behaviour 'B', it sets self_play"),
        ("{A: {trainer_type: poca}, B: }", "POCA"),
        ("{A: {trainer_type: sac}, B: }", "SAC trains a single one"),
        ("{A: {trainer_type: sac, memory: {}}}", "gives SAC a memory"),
        ("{A: {trainer_type: sac, beta: 1}}", "'beta' is not a key of ML-Agents' SAC"),
        ("{A: {trainer_type: sac, steps_per_update: 0}}", "steps_per_update=0 is not valid"),
        ("{A: }\nengine_settings: {timescale: 2}", "Did you mean 'engine_settings.time_scale'"),
        ("{A: }\nenv_settings: {env_args: -x}", "a list of up to 1,000 arguments"),
        (str({number: {} for number in range(101)}), "more than 100 behaviours"),
    ],
)
def test_what_cannot_be_followed_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(f"behaviors: {text}")


def test_a_module_called_unity_keeps_its_names():
    Path("unity").mkdir()
    assert with_absolute_path("unity:Game") == f"unity:{Path.cwd() / 'Game'}"
    Path("unity.py").touch()
    assert with_absolute_path("unity:make_env") == "unity:make_env"
    names = ("unity:make_env", "unity:Own-v0", "unity:./Game", "unity:editor")
    assert list(map(is_unity, names)) == [False, False, True, True]
