"""What recipes are chosen by. Each algorithm lists its own recipes in its `Schema`."""

import re
from itertools import product
from typing import Any, NamedTuple

PLAIN_RECIPE = "sb3"
"""The recipe that every algorithm has. It leaves SB3's defaults as they are."""
ATARI_FRAMES = {"frame_skip": 4, "frame_stack": 4}

_ATARI_NAME = re.compile(r"(?:ale_py:)?(?:ALE/(\w+)(?:-v5)?|(\w+)NoFrameskip-v4)", re.ASCII)


class EnvKind(NamedTuple):
    """The facts about an environment that choose defaults, and that only its spaces can tell."""

    continuous: bool = False
    """Whether any part of the action is continuous."""
    lone_image: bool = False
    """Whether the observation is one image and nothing else."""
    large_observation: bool = False
    """Whether the observation's vector has more than `LARGE_OBSERVATION` numbers."""


LARGE_OBSERVATION = 64
ALL_KINDS = [EnvKind(*flags) for flags in product((False, True), repeat=len(EnvKind._fields))]


def atari_game(env: object) -> str | None:
    """Return `Pong` for `ALE/Pong-v5`, `ale_py:ALE/Pong-v5` and `PongNoFrameskip-v4`."""
    match = _ATARI_NAME.fullmatch(env) if isinstance(env, str) else None
    return None if match is None else match[1] or match[2]


def frame_defaults(env: object) -> dict[str, Any]:
    """The `frame_skip` and `frame_stack` that an environment's name calls for, if any."""
    return dict(ATARI_FRAMES) if atari_game(env) else {}
