"""One run of a suite."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from paceline.base.errors import brief
from paceline.bench.suite import folder_name
from paceline.settings import references
from paceline.settings.config import Config
from paceline.settings.recipes import Kind
from paceline.settings.request import Request, identity
from paceline.settings.schema import FIELDS, ONLOOKERS, Settings, parse_settings, to_plain

FREE = ("device", "learner", "threads", "workers", "step_timeout", *ONLOOKERS)
"""Settings that say where the same training runs, and what is noted of it. They may change."""


def run_name(env: str, variant: str | None, seed: int) -> str:
    return f"{references.label(env)}{f' ({variant})' if variant else ''}, seed {seed}"


class Job(NamedTuple):
    variant: str
    env: str
    seed: int
    steps: int
    recipe: str | None
    settings: dict[str, Any]

    @property
    def path(self) -> Path:
        """Of its run folder, within the suite's."""
        variant = self.variant and folder_name(self.variant)
        return Path(variant, folder_name(self.env), f"seed-{self.seed}")

    def __str__(self) -> str:
        return run_name(self.env, self.variant, self.seed)

    @property
    def arguments(self) -> dict[str, Any]:
        """For `PPO`. With one thread unless it is told otherwise, a result is the same anywhere."""
        threads = self.settings.get("threads") or 1
        return {**self.settings, "threads": threads, "seed": self.seed}

    def request(self) -> Request:
        return Request(self.env, self.steps, self.recipe, parse_settings(self.arguments))

    def changes_from(self, run: Config) -> list[str]:
        """How this differs from a run's config, whatever kind of environment that was."""
        had, request = to_plain(Settings(**run.settings)), self.request()
        had |= {"env": identity(run.env or ""), "steps": run.steps, "recipe": run.recipe}
        options = []
        for lone_image in (False, True):
            kind = Kind(run.recipe == "default-continuous", lone_image)
            now = to_plain(request.settings(kind))
            now |= {
                "env": identity(self.env),
                "steps": self.steps,
                "recipe": request.recipe_name(kind),
            }
            if "n_envs" not in self.settings:  # A vector environment brings its own.
                now["n_envs"] = had["n_envs"] if now["n_envs"] == 1 else now["n_envs"]
            now["batch_size"] = min(now["batch_size"], now["n_steps"] * now["n_envs"])
            options.append(_differences(had, now))
        return min(options, key=len)


def _differences(had: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [
        f"{name} was {brief(had[name])} and is now {brief(now[name])}"
        for name in ("env", "steps", "recipe", *FIELDS)
        if name not in FREE and had[name] != now[name]
    ]
