"""A job is the description of one run of a suite: an environment, a variant and a seed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from paceline.algorithms.table import schema_of
from paceline.base.errors import short_repr
from paceline.bench.planning.suite import folder_name
from paceline.settings import references
from paceline.settings.common import AUTO, LOGGING_SETTINGS
from paceline.settings.config import Config
from paceline.settings.fields import to_plain
from paceline.settings.recipes import ALL_KINDS
from paceline.settings.request import Request, identity
from paceline.settings.schema import UNNAMED_ALGORITHM, Schema

MAY_DIFFER = (
    "device",
    "learner",
    "threads",
    "workers",
    "n_learners",
    "step_timeout",
    "save_replay_buffer",
    *LOGGING_SETTINGS,
)
"""Runs that differ only in these settings belong together: they choose hardware and output."""


def run_name(env: str, variant: str | None, seed: int) -> str:
    """Return the name under which a run is shown, such as `CartPole-v1 (fast), seed 2`."""
    name = references.label(env)
    if variant:
        name += f" ({variant})"
    return f"{name}, seed {seed}"


class Job(NamedTuple):
    variant: str
    """The variant's name, which is empty in a suite without variants."""
    env: str
    seed: int
    steps: int
    recipe: str | None
    settings: dict[str, Any]
    algo: str = UNNAMED_ALGORITHM

    @property
    def path(self) -> Path:
        """The path of the job's run folder, relative to the suite's folder."""
        variant_folder = folder_name(self.variant) if self.variant else ""
        return Path(variant_folder, folder_name(self.env), f"seed-{self.seed}")

    def __str__(self) -> str:
        return run_name(self.env, self.variant, self.seed)

    @property
    def arguments(self) -> dict[str, Any]:
        """The settings to make the agent with.

        `threads` defaults to 1, so that a result does not depend on the machine's number of cores.
        `workers=auto` takes none, since the suite's other runs use those cores.
        """
        threads = self.settings.get("threads") or 1
        recipe = self.schema.recipes.get(self.recipe or "", {})
        workers = self.settings.get("workers", recipe.get("workers", 0))
        if workers == AUTO:
            workers = int(self.settings.get("step_timeout") is not None)
        return {**self.settings, "threads": threads, "workers": workers, "seed": self.seed}

    @property
    def schema(self) -> Schema:
        return schema_of(self.algo)

    def request(self) -> Request:
        given = self.schema.parse(self.arguments)
        return Request(self.schema, self.env, given, self.recipe, self.steps)

    def changes_from(self, run: Config) -> list[str]:
        """Describe each way in which this job differs from the stored config of a run.

        Some defaults depend on the spaces, which only an open environment can tell. So every kind
        of environment is tried, with one agent and with many, and the fewest differences count.
        """
        if run.schema.algorithm != self.algo:
            return [f"algo was {run.schema.algorithm} and is now {self.algo}"]
        stored: dict[str, Any] = run.to_plain() | {"env": identity(run.env or "")}
        request = self.request()
        candidates = []
        for kind in ALL_KINDS:
            settings = request.settings(kind)
            n_envs = settings.n_envs
            if "n_envs" not in self.settings and n_envs == 1:
                n_envs = stored["n_envs"]  # A vector environment sets its own number.
            run_keys = {
                "algo": self.algo,
                "env": identity(self.env),
                "steps": self.steps,
                "recipe": request.recipe_name(kind),
            }
            for each in (settings.with_n_envs(n_envs), settings.for_agents(n_envs, 1, None)):
                candidates.append(_differences(stored, to_plain(each) | run_keys))
        return min(candidates, key=len)


def _differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    return [
        f"{name} was {short_repr(stored[name])} and is now {short_repr(wanted[name])}"
        for name in stored
        if name not in MAY_DIFFER and stored[name] != wanted[name]
    ]
