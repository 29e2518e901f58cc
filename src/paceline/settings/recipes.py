"""Named sets of settings. Each lists only where it differs from SB3's defaults."""

import math
import re
from typing import Any, NamedTuple

from paceline.settings.values import choice, parse

# CleanRL's settings, behind its published PPO results. It halves the squared value error.
_PUBLISHED = {"lr_schedule": "linear", "vf_coef": 0.25, "clip_range_vf": 0.2, "vf_clip_loss": "max"}
_NORMALIZED = {"normalize_obs": True, "normalize_reward": True}
_ATARI_NAME = re.compile(r"(?:ale_py:)?(?:ALE/(\w+)(?:-v5)?|(\w+)NoFrameskip-v4)", re.ASCII)

ATARI_FRAMES = {"frame_skip": 4, "frame_stack": 4}
LONE_IMAGE = {"net_arch": [], "features_dim": 512}  # SB3's CnnPolicy.

# The default-* recipes are chosen once the environments are open, so they cannot shape them.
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
    "atari": {
        **_PUBLISHED,
        "n_envs": 8,
        "n_steps": 128,
        "batch_size": 256,
        "n_epochs": 4,
        "learning_rate": 2.5e-4,
        "clip_range": 0.1,
        "clip_range_vf": 0.1,
        "ent_coef": 0.01,
        "clip_reward": True,
    },
    # What ML-Agents always does. One of its trainer files brings the rest.
    "ml-agents": {
        "activation": "silu",
        "clip_range_vf": "same",
        "vf_clip_loss": "max",
        "max_grad_norm": math.inf,
        "shared": "none",
    },
}


class Kind(NamedTuple):
    """What the defaults depend on, of all that only an open environment can tell."""

    continuous: bool = False
    lone_image: bool = False


def parse_recipe(name: Any) -> str:
    return parse("recipe", choice(*RECIPES), name)


def atari_game(env: object) -> str | None:
    """`Pong` for `ALE/Pong-v5`, `ale_py:ALE/Pong-v5` and `PongNoFrameskip-v4`."""
    match = _ATARI_NAME.fullmatch(env) if isinstance(env, str) else None
    return None if match is None else match[1] or match[2]


def default_recipe(env: object, kind: Kind) -> str:
    if atari_game(env):
        return "atari"
    return "default-continuous" if kind.continuous else "default-discrete"


def beneath_every_recipe(env: object, kind: Kind) -> dict[str, Any]:
    return {**(ATARI_FRAMES if atari_game(env) else {}), **(LONE_IMAGE if kind.lone_image else {})}
