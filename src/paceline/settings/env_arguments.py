"""The command-line arguments that make a run's environment again."""

import json

from paceline.settings.common import Settings
from paceline.settings.fields import holds_not_repeatable, to_plain
from paceline.settings.references import is_unity


def env_arguments(stored_name: str | None, settings: Settings) -> list[str]:
    """The list is empty if the environment or an argument has no name, and for a Unity game."""
    if is_unity(stored_name):
        return []
    plain = to_plain(settings)
    kwargs, wrappers = plain["env_kwargs"], plain["wrappers"]
    if stored_name is None or holds_not_repeatable([stored_name, kwargs, wrappers]):
        return []
    arguments = ["--env", stored_name]
    if kwargs:
        arguments += ["--env-kwargs", json.dumps(kwargs)]
    if wrappers:
        arguments += ["--wrappers", json.dumps(wrappers)]
    if settings.max_episode_steps is not None:
        arguments += ["--max-episode-steps", str(settings.max_episode_steps)]
    return arguments
