"""The settings of SAC, TD3 and DQN, as people write them."""

import math

import pytest

from paceline.algorithms.dqn.settings import SCHEMA as DQN
from paceline.algorithms.sac.settings import SCHEMA as SAC
from paceline.algorithms.td3.settings import SCHEMA as TD3
from paceline.settings.structures import QNetArch


def settings_of(schema, **given):
    return schema.settings_type(**schema.parse(given))


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("train_freq", "8", 8),
        ("train_freq", (4, "step"), 4),
        ("train_freq", [4, "step"], 4),
        ("gradient_steps", -1, -1),
        ("gradient_steps", "-1", -1),
        ("gradient_steps", 0, 0),
        ("gradient_steps", "1k", 1000),
        ("gradient_steps", " .25  Per Step", "0.25 per step"),
        ("gradient_steps", "2 per step", "2.0 per step"),
        ("gradient_steps", "1e-5 per step", "1e-05 per step"),
        ("action_noise", None, None),
        ("action_noise", "None", None),
        ("action_noise", "null", None),
        ("action_noise", 0.1, "normal 0.1"),
        ("action_noise", "Gaussian: 0.2", "normal 0.2"),
        ("action_noise", "ou=0.5", "ornstein-uhlenbeck 0.5"),
        ("action_noise", "ornstein-uhlenbeck 1", "ornstein-uhlenbeck 1.0"),
        ("ent_coef", " Auto", "auto"),
        ("ent_coef", "auto_1e-2", "auto_0.01"),
        ("ent_coef", "0.2", 0.2),
        ("ent_coef", 0, 0),
        ("target_entropy", "auto", None),
        ("target_entropy", "-3", -3),
        ("target_entropy", 0, 0),
        ("buffer_size", 1e6, 1_000_000),
        ("net_arch", "64,32", QNetArch((64, 32), (64, 32))),
        ("net_arch", {"pi": [], "qf": [9]}, QNetArch((), (9,))),
        ("net_arch", "pi=4 qf=5,6", QNetArch((4,), (5, 6))),
    ],
)
def test_a_value_is_parsed_and_parsing_it_again_changes_nothing(name, value, expected):
    assert SAC.parse({name: value}) == SAC.parse({name: expected}) == {name: expected}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("train_freq", (1, "episode"), "usual length of an episode"),
        ("train_freq", "1 episode", "usual length of an episode"),
        ("train_freq", 0, "whole number"),
        ("train_freq", (2, "steps", 3), "whole number"),
        *[
            ("gradient_steps", value, "a ratio such as '0.25 per step'")
            for value in (-2, 0.5, True, None, "", "per step", "-1 per step", "nan per step")
        ],
        *[
            ("action_noise", value, "a kind and its sigma")
            for value in ("normal", "pink 0.1", "normal -1", "normal 1 2", math.inf, True, "", [1])
        ],
        *[
            ("ent_coef", value, "auto with a first value")
            for value in ("auto_", "auto_0", "auto_-1", "auto_nan", "automatic", -0.1, True, None)
        ],
        ("buffer_size", 2**31, "at most 2,147,483,647"),
        ("n_steps", 0, "whole number"),
        ("tau", 1.5, "0 to 1"),
        ("net_arch", {"pi": [4], "vf": [4]}, "qf"),
    ],
)
def test_a_bad_value_is_refused_with_the_rule(name, value, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        SAC.parse({name: value})


def test_dqn_has_one_network():
    assert DQN.parse({"net_arch": "5,6"}) == {"net_arch": [5, 6]}
    with pytest.raises(ValueError, match="net_arch"):
        DQN.parse({"net_arch": {"pi": [4], "qf": [4]}})


@pytest.mark.parametrize(
    ("ent_coef", "fixed", "first"), [("auto", None, 1), ("auto_0.05", None, 0.05), (0, 0, 1)]
)
def test_ent_coef_is_fixed_or_learned_from_a_first_value(ent_coef, fixed, first):
    settings = settings_of(SAC, ent_coef=ent_coef)
    assert (settings.fixed_ent_coef, settings.initial_ent_coef) == (fixed, first)


@pytest.mark.parametrize(
    ("gradient_steps", "expected"), [(2, 0.125), (-1, 1), ("0.3 per step", 0.3)]
)
def test_updates_per_step_count_all_environments(gradient_steps, expected):
    settings = settings_of(TD3, n_envs=8, train_freq=2, gradient_steps=gradient_steps)
    assert settings.updates_per_step == expected


def test_with_no_exploration_fraction_epsilon_starts_at_its_final_value():
    assert settings_of(DQN, exploration_fraction=0).random_action_rate(0, 100) == 0.05


@pytest.mark.parametrize("schema", [SAC, TD3, DQN], ids=lambda schema: schema.algorithm)
def test_the_default_recipe_is_valid(schema):
    settings = settings_of(schema, **schema.recipes["default"])
    settings.check()
    assert settings.updates_per_step > 0
