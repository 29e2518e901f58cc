"""`suite-plan.yaml`: the runs that a suite's folder is to hold, and under which settings."""

from pathlib import Path
from typing import Annotated, Any

import msgspec

from paceline.base.errors import InputError
from paceline.base.files import write_atomically
from paceline.base.formats import check_version, damaged
from paceline.base.text import read_text
from paceline.bench.job import Job
from paceline.bench.suite import MAX_RUNS, Suite, Variant, parse_scale
from paceline.runs.folder import SUITE_FILE
from paceline.settings import yaml_text
from paceline.settings.recipes import parse_recipe
from paceline.settings.values import optional, parse, real

FORMAT_VERSION = 1


class Plan(msgspec.Struct):
    suite: Suite
    """As its file states it."""
    steps: Annotated[int, msgspec.Meta(ge=1)]
    overrides: dict[str, Any]
    seeds: dict[str, Annotated[int, msgspec.Meta(ge=1, le=MAX_RUNS)]]
    """How many were asked for, of each environment that was."""
    sources: dict[str, list[str]] = {}
    """A digest of each version of an environment's file that runs were started with."""
    format_version: int = FORMAT_VERSION

    @property
    def variants(self) -> dict[str, Variant]:
        return {name: each.with_(self.overrides) for name, each in self.suite.variants.items()}

    def jobs(self) -> list[Job]:
        """Seed by seed, so that an unfinished suite has some of everything."""
        if (total := sum(self.seeds.values()) * len(self.suite.variants)) > MAX_RUNS:
            raise InputError(f"That makes {total:,} runs, and the limit is {MAX_RUNS:,}.")
        variants = self.variants
        return [
            Job(name, env, seed, self.steps, variant.recipe, variant.settings)
            for seed in range(1, max(self.seeds.values(), default=0) + 1)
            for env in self.suite.envs
            for name, variant in variants.items()
            if seed <= self.seeds.get(env, 0)
        ]


def read_plan(home: Path) -> Plan:
    path = home / SUITE_FILE
    return _parse(read_text(path, yaml_text.MAX_BYTES), path)


def _parse(text: str, path: Path) -> Plan:
    data = yaml_text.load_yaml(text, str(path))
    check_version(
        path, data.get("format_version") if isinstance(data, dict) else None, FORMAT_VERSION
    )
    try:
        plan = msgspec.convert(data, Plan)
        for variant in plan.suite.variants.values():
            variant.recipe = None if variant.recipe is None else parse_recipe(variant.recipe)
        parse_scale(plan.suite.scale)
        for scores in plan.suite.envs.values():
            for name, score in msgspec.structs.asdict(scores).items():
                if name != "recipe":
                    parse(name, optional(real()), score)
    except (msgspec.DecodeError, ValueError) as error:
        raise damaged(path, error) from None
    if not plan.suite.variants or not plan.seeds or plan.seeds.keys() - plan.suite.envs.keys():
        raise damaged(path, "its environments or variants are missing")
    return plan


def write_plan(plan: Plan, home: Path) -> None:
    text = yaml_text.dump_yaml(msgspec.to_builtins(plan))
    if len(text) > yaml_text.MAX_BYTES:
        raise InputError(f"The suite is too large: its plan takes {len(text):,} bytes.")
    _parse(text, home / SUITE_FILE)  # Or its results could never be read.
    write_atomically(home / SUITE_FILE, text.encode())
