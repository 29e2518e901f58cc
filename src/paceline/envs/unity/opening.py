"""Check what a Unity game is to be opened with, and open it. This imports gRPC only then."""

import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from paceline.base.errors import InputError, missing_extra
from paceline.envs.agents.interface import AgentEnv
from paceline.envs.unity.builds import find_executable
from paceline.settings import references
from paceline.settings.common import Settings
from paceline.settings.unity.options import PlayerOptions
from paceline.settings.unity.parameters import samplers_of

_SEED_LIMIT = 2**31
# Each setting that a game cannot take, with what to use in Unity instead.
_IN_UNITY = {
    "frame_skip": "the agent's Decision Period",
    "frame_stack": "a sensor's stacking",
    "wrappers": "the agent's own code",
    "obs_keys": "the agent's sensors",
    "vectorized": "several training areas",
}


def require_settings_for_unity(settings: Settings) -> None:
    defaults = Settings()
    for name, instead in _IN_UNITY.items():
        if getattr(settings, name) != getattr(defaults, name):
            raise InputError(
                f"{name} does not apply to a Unity game. Leave it out, and use {instead} in Unity."
            )


def executable_of(name: str) -> Path | None:
    """Return None for the Editor."""
    if name == references.UNITY_EDITOR:
        return None
    return find_executable(name.removeprefix(references.UNITY))


def open_game(
    name: str,
    env_kwargs: Mapping[str, Any],
    env_parameters: Mapping[str, Any],
    index: int,
    seed: int | None,
) -> AgentEnv:
    """As in ML-Agents, player number `index` gets the seed plus its index."""
    options = PlayerOptions.of(env_kwargs)
    executable = executable_of(name)
    if executable is None and index:
        raise InputError(
            "The Unity Editor is a single environment, and it is in use. Leave out n_envs and "
            "eval_every, or train on a build."
        )
    try:
        from paceline.envs.unity.game import UnityGame
    except ModuleNotFoundError as error:
        if error.name not in ("grpc", "google", "google.protobuf"):
            raise
        raise missing_extra("A Unity game", "unity") from None
    own_seed = secrets.randbelow(_SEED_LIMIT) if seed is None else (seed + index) % _SEED_LIMIT
    return UnityGame(executable, options, index, own_seed, samplers_of(env_parameters, {}))
