"""A plan lists the runs of a suite's folder, with their settings. It is `suite-plan.yaml` there."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from paceline.base.errors import InputError
from paceline.base.files import write_atomically
from paceline.base.formats import check_version, damaged
from paceline.base.text import read_text
from paceline.bench.planning.job import Job
from paceline.bench.planning.suite import MAX_RUNS, Suite, parse_scale
from paceline.bench.planning.variants import Variant, all_updated
from paceline.runs.folder import SUITE_FILE
from paceline.settings import yaml_text
from paceline.settings.common import UNNAMED_ATARI_PROTOCOL
from paceline.settings.recipes import atari_game
from paceline.settings.values import optional, parse, real

FORMAT_VERSION = 1


class Plan(msgspec.Struct):
    suite: Suite
    """The suite as its file states it for the algorithm that was chosen, without the overrides."""
    steps: Annotated[int, msgspec.Meta(ge=1)]
    overrides: dict[str, Any]
    """The recipe and the settings that were given to `bench`. They apply to every variant."""
    seeds: dict[str, Annotated[int, msgspec.Meta(ge=1, le=MAX_RUNS)]]
    """The number of seeds to run, for each environment that was chosen."""
    sources: dict[str, list[str]] = {}
    """For each environment, a hash of every version of its file that a run was started with."""
    atari_protocol: Literal["sb3", "ale"] = UNNAMED_ATARI_PROTOCOL
    """The protocol of the games whose settings name none. A folder keeps the one it began with."""
    format_version: int = FORMAT_VERSION

    @property
    def variants(self) -> dict[str, Variant]:
        """The suite's variants, with the overrides applied."""
        return all_updated(self.suite.variants, self.overrides)

    def jobs(self) -> list[Job]:
        """List the jobs seed by seed, so that even an unfinished suite covers each environment."""
        total = sum(self.seeds.values()) * len(self.suite.variants)
        if total > MAX_RUNS:
            raise InputError(f"That makes {total:,} runs, and the limit is {MAX_RUNS:,}.")
        variants = self.variants
        return [
            Job(
                name,
                env,
                seed,
                self.steps,
                variant.recipe,
                self._settings(variant, env),
                variant.algo,
            )
            for seed in range(1, max(self.seeds.values(), default=0) + 1)
            for env in self.suite.envs
            for name, variant in variants.items()
            if seed <= self.seeds.get(env, 0)
        ]

    def _settings(self, variant: Variant, env: str) -> dict[str, Any]:
        if atari_game(env):
            return {"atari_protocol": self.atari_protocol, **variant.settings}
        return variant.settings


def read_plan(suite_folder: Path) -> Plan:
    path = suite_folder / SUITE_FILE
    return _parse_plan(read_text(path, yaml_text.MAX_BYTES), path)


def _parse_plan(text: str, path: Path) -> Plan:
    data = yaml_text.load_yaml(text, str(path))
    version = data.get("format_version") if isinstance(data, dict) else None
    check_version(path, version, FORMAT_VERSION)
    try:
        plan = msgspec.convert(data, Plan)
        _check_values(plan.suite)
    except (msgspec.DecodeError, ValueError) as error:
        raise damaged(path, error) from None
    unknown_envs = plan.seeds.keys() - plan.suite.envs.keys()
    if not plan.suite.variants or not plan.seeds or unknown_envs:
        raise damaged(path, "its environments or variants are missing")
    return plan


def _check_values(suite: Suite) -> None:
    """Check what the types cannot: that algorithms and recipes exist, and numbers make sense."""
    for variant in suite.variants.values():
        variant.algo = variant.schema.algorithm
        if variant.recipe is not None:
            variant.recipe = variant.schema.parse_recipe(variant.recipe)
    parse_scale(suite.scale)
    for scores in suite.envs.values():
        for each in (scores, *scores.by_algo.values()):
            for name, score in msgspec.structs.asdict(each).items():
                if name not in ("recipe", "by_algo"):
                    parse(name, optional(real()), score)


def write_plan(plan: Plan, suite_folder: Path) -> None:
    text = yaml_text.dump_yaml(msgspec.to_builtins(plan))
    if len(text) > yaml_text.MAX_BYTES:
        raise InputError(f"The suite is too large: its plan takes {len(text):,} bytes.")
    path = suite_folder / SUITE_FILE
    _parse_plan(text, path)  # A plan that cannot be read back would make the results unreadable.
    write_atomically(path, text.encode())
