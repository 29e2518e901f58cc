"""The scores that an environment's results are set beside."""

import csv
import functools
from pathlib import Path

import msgspec

from paceline.settings.request import identity

SUITES = Path(__file__).with_name("suites")


class Reference(msgspec.Struct, omit_defaults=True):
    published: float | None = None
    published_std: float | None = None
    steps: int | None = None
    recipe: str | None = None
    """`steps` and `recipe` are those behind `published`, where they are known."""
    random: float | None = None
    human: float | None = None
    rllib_target: float | None = None


def known_reference(env: str) -> Reference:
    return _table().get(identity(env)) or Reference()


@functools.cache
def _table() -> dict[str, Reference]:
    lines = (SUITES / "references.csv").read_text().splitlines()
    rows = csv.DictReader(line for line in lines if not line.startswith("#"))
    return {
        row["env"]: msgspec.convert({k: v for k, v in row.items() if v}, Reference, strict=False)
        for row in rows
    }
