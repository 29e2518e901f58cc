"""Named sets of settings. Each lists only where it differs from SB3's defaults."""

from typing import Any

from paceline.settings.values import choice, parse

# CleanRL's settings, behind its published PPO results. It halves the squared value error.
_PUBLISHED = {"lr_schedule": "linear", "vf_coef": 0.25, "clip_range_vf": 0.2, "vf_clip_loss": "max"}
_NORMALIZED = {"normalize_obs": True, "normalize_reward": True}

# A default recipe is chosen once the environments are open, so it sets nothing about making them.
RECIPES: dict[str, dict[str, Any]] = {
    # Raw rewards make a value gradient that crowds out the policy's when both are clipped together.
    "default-discrete": {"normalize_reward": True},
    "default-continuous": {**_NORMALIZED},
    "sb3": {},
    "classic": {
        **_PUBLISHED,
        "n_envs": 4,
        "n_steps": 128,
        "batch_size": 128,
        "n_epochs": 4,
        "learning_rate": 2.5e-4,
        "ent_coef": 0.01,
    },
    "continuous": {**_PUBLISHED, **_NORMALIZED},
}


def parse_recipe(name: Any) -> str:
    return parse("recipe", choice(*RECIPES), name)


def default_recipe(continuous: bool) -> str:
    return "default-continuous" if continuous else "default-discrete"
