"""How to start and run a Unity player. For a Unity game, these are the keys of `env_kwargs`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from paceline.settings.unity.sections import parse_section
from paceline.settings.values import Expected, Parser, boolean, count, real

_MAX_PORT = 65_535
_MAX_ARGUMENTS = 1000


def _arguments(value: Any) -> list[str]:
    is_list = isinstance(value, list | tuple) and len(value) <= _MAX_ARGUMENTS
    if not is_list or not all(isinstance(each, str | int | float) for each in value):
        raise Expected(f"a list of up to {_MAX_ARGUMENTS:,} arguments, such as [--level, 3]")
    if any("\0" in str(each) for each in value):
        raise Expected("a list of arguments without null characters")
    return [str(each) for each in value]


ENGINE_SETTINGS: dict[str, Parser[Any]] = {
    "width": count(1, 65_536),
    "height": count(1, 65_536),
    "quality_level": count(0, 1000),
    "time_scale": real(0, 1e6, above=True),
    "target_frame_rate": count(-1, 1_000_000),
    "capture_frame_rate": count(0, 1_000_000),
    "no_graphics": boolean,
    "no_graphics_monitor": boolean,
}
"""The options that a trainer file has under `engine_settings`."""
ENV_SETTINGS: dict[str, Parser[Any]] = {
    "env_args": _arguments,
    "base_port": count(1, _MAX_PORT),
    "num_areas": count(1, 1_000_000),
    "timeout_wait": real(0, above=True, infinite=True),
}
"""The options that it has under `env_settings`."""


class PlayerOptions(NamedTuple):
    """The names and the defaults are ML-Agents', except where the default is None."""

    width: int = 84
    height: int = 84
    quality_level: int = 5
    time_scale: float = 20.0
    target_frame_rate: int = -1
    capture_frame_rate: int = 60
    no_graphics: bool | None = None
    """With None, a build runs headless unless one of its sensors may be a camera."""
    no_graphics_monitor: bool = False
    """Whether the first player has graphics, and the others have none."""
    env_args: tuple[str, ...] | list[str] = ()
    base_port: int | None = None
    """The port of the first player. With None, the system chooses a free one for each."""
    editor_port: int = 5004
    flatten_images: bool = False
    num_areas: int = 1
    timeout_wait: float | None = None
    """The seconds that a player has for each message. With None it has 60, but Play can wait."""

    @classmethod
    def of(cls, env_kwargs: Mapping[str, Any]) -> "PlayerOptions":
        own: dict[str, Parser[Any]] = {
            "editor_port": count(1, _MAX_PORT),
            "flatten_images": boolean,
        }
        return cls(**parse_section("env_kwargs", env_kwargs, ENGINE_SETTINGS | ENV_SETTINGS | own))
