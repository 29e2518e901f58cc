"""`episodes.jsonl`: one JSON object for each episode that ended. It is read as the metrics are."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from paceline.base.files import writing
from paceline.runs.metrics import FORMAT_VERSION

WINDOW = 100
"""A mean return is that of so many of the latest episodes."""


class Episode(msgspec.Struct, rename={"total": "return"}, gc=False):
    steps: int
    """The run's, when it ended."""
    env: int
    total: float
    length: int
    is_success: bool | None
    format_version: int = FORMAT_VERSION


_encode_lines = msgspec.json.Encoder().encode_lines


def append_episodes(path: Path, episodes: Iterable[Episode]) -> None:
    if lines := _encode_lines(episodes):
        with writing(path), path.open("ab") as file:
            file.write(lines)
