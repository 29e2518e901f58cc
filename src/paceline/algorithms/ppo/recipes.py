"""PPO's named sets of settings. Each lists only where it differs from SB3's defaults."""

import math
from typing import Any

from paceline.settings.recipes import PLAIN_RECIPE, EnvKind, atari_game

# What CleanRL's published PPO results share. CleanRL halves the squared value error, so its
# coefficient of 0.5 is 0.25 here.
_CLEANRL = {"lr_schedule": "linear", "vf_coef": 0.25, "clip_range_vf": 0.2, "vf_clip_loss": "max"}
_NORMALIZED = {"normalize_obs": True, "normalize_reward": True}

# The default-* recipes are chosen after the environments are open. They therefore cannot hold a
# setting that opening needs, such as `n_envs`.
RECIPES: dict[str, dict[str, Any]] = {
    # With raw rewards, the value gradient crowds out the policy's when both are clipped together.
    "default-discrete": {"normalize_reward": True},
    "default-continuous": {**_NORMALIZED},
    PLAIN_RECIPE: {},
    "classic": {
        **_CLEANRL,
        "n_envs": 4,
        "n_steps": 128,
        "batch_size": 128,
        "n_epochs": 4,
        "learning_rate": 2.5e-4,
        "ent_coef": 0.01,
    },
    "continuous": {**_CLEANRL, **_NORMALIZED},
    "atari": {
        **_CLEANRL,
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
    # Tuned for return per second, on the environments in `benchmarks/recipes/fast-tuning.yaml`.
    "fast": {
        **_NORMALIZED,
        "n_envs": 8,
        "workers": "auto",
        "n_steps": 128,
        "batch_size": 128,
        "learning_rate": 1e-3,
        "gamma": 0.995,
        "activation": "elu",
    },
    # Tuned for score per second on Pong and Breakout.
    "atari-fast": {
        "n_envs": 16,
        "n_steps": 64,
        "batch_size": 256,
        "n_epochs": 3,
        "learning_rate": 7e-4,
        "lr_schedule": "linear",
        "gae_lambda": 0.9,
        "ent_coef": 0.01,
        "clip_reward": True,
        "encoder": "small",
        "features_dim": 128,
    },
    # Tuned on simple_spread. Its episodes are short, and its rewards dense.
    "mpe": {
        **_NORMALIZED,
        "n_envs": 8,
        "n_steps": 200,
        "batch_size": 480,
        "learning_rate": 2e-3,
        "lr_schedule": "linear",
        "gamma": 0.9,
        "gae_lambda": 0.6,
        "ent_coef": 0.01,
        "ent_schedule": "linear",
        "net_arch": [128, 128],
        "activation": "relu",
    },
    # This is what ML-Agents always does. One of its trainer files gives the other settings.
    "ml-agents": {
        "activation": "silu",
        "clip_range_vf": "same",
        "vf_clip_loss": "max",
        "max_grad_norm": math.inf,
        "shared": "none",
    },
}


def default_recipe(env: object, kind: EnvKind) -> str:
    if atari_game(env):
        return "atari"
    if isinstance(env, str) and env.startswith(("mpe2.", "mpe2:")):
        return "mpe"
    return "default-continuous" if kind.continuous else "default-discrete"


def defaults_for(kind: EnvKind) -> dict[str, Any]:
    """An observation that is one image gets the network of SB3's `CnnPolicy`."""
    return {"net_arch": [], "features_dim": 512} if kind.lone_image else {}
