"""`episodes.jsonl`: one JSON object for each episode that ended. `metrics.py` reads it too."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from paceline.base.files import reporting_write_errors
from paceline.runs.metrics import FORMAT_VERSION

RETURN_WINDOW = 100
"""A run's mean return is the mean over this many of its latest episodes."""


class Episode(msgspec.Struct, rename={"total": "return"}, gc=False):
    steps: int
    """The run's step count at which the episode ended."""
    env: int
    """The index of the environment that played it."""
    total: float
    """The episode's return. Its key in the file is `return`, which Python reserves."""
    length: int
    is_success: bool | None
    format_version: int = FORMAT_VERSION


class EpisodeOfAgent(Episode, kw_only=True):
    """In a multi-agent run, each agent that learns has episodes of its own."""

    agent: str
    policy: str


_encode_lines = msgspec.json.Encoder().encode_lines


def append_episodes(path: Path, episodes: Iterable[Episode]) -> None:
    lines = _encode_lines(list(episodes))  # msgspec 0.19 never frees an iterator that it is given.
    if lines:
        with reporting_write_errors(path), path.open("ab") as file:
            file.write(lines)
