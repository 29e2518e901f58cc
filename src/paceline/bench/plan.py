"""`suite-plan.yaml`: the runs that a suite's folder is to hold, and under which settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from paceline.base.errors import InputError, brief
from paceline.base.files import write_atomically
from paceline.base.formats import check_version, damaged
from paceline.base.text import read_text
from paceline.bench.suite import MAX_RUNS, Suite, Variant, folder_name, require_apart
from paceline.runs.folder import SUITE_FILE, RunFolder
from paceline.runs.locks import sole_writer
from paceline.settings import references, yaml_text
from paceline.settings.config import Config
from paceline.settings.recipes import Kind
from paceline.settings.request import Request
from paceline.settings.schema import FIELDS, ONLOOKERS, Settings, parse_settings, to_plain

FORMAT_VERSION = 1
FREE = ("device", "learner", "threads", "workers", "step_timeout", *ONLOOKERS)
"""Settings that say where the same training runs, and what is noted of it. They may change."""
_LOCK_S = 60.0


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
        variant = f" ({self.variant})" if self.variant else ""
        return f"{references.label(self.env)}{variant}, seed {self.seed}"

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
        had |= {"steps": run.steps, "recipe": run.recipe}
        options = []
        for lone_image in (False, True):
            kind = Kind(run.recipe == "default-continuous", lone_image)
            now = to_plain(request.settings(kind))
            now |= {"steps": self.steps, "recipe": request.recipe_name(kind)}
            if "n_envs" not in self.settings:  # A vector environment brings its own.
                now["n_envs"] = had["n_envs"] if now["n_envs"] == 1 else now["n_envs"]
            now["batch_size"] = min(now["batch_size"], now["n_steps"] * now["n_envs"])
            options.append(_differences(had, now))
        return min(options, key=len)


def _differences(had: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [
        f"{name} was {brief(had[name])} and is now {brief(now[name])}"
        for name in ("steps", "recipe", *FIELDS)
        if name not in FREE and had[name] != now[name]
    ]


class Plan(msgspec.Struct):
    suite: Suite
    """As its file states it."""
    steps: Annotated[int, msgspec.Meta(ge=1)]
    overrides: dict[str, Any]
    seeds: dict[str, Annotated[int, msgspec.Meta(ge=1, le=MAX_RUNS)]]
    """How many were asked for, of each environment that was."""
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

    def joined_with(self, earlier: "Plan", home: Path) -> "Plan":
        """With the runs that `home` was to hold already. Refuses to mix settings."""
        jobs = earlier.jobs()
        begun = [job for job in jobs if RunFolder(home / job.path).holds_files()]
        suite = msgspec.structs.replace(
            self.suite,
            envs=_in_order(self.suite.envs, earlier.suite.envs, {job.env for job in begun}),
            variants=_in_order(
                self.suite.variants, earlier.suite.variants, {job.variant for job in begun}
            ),
        )
        plan = msgspec.structs.replace(self, suite=suite)
        if begun and earlier.suite.name != suite.name:
            raise _mixed(home, f"runs of the suite {earlier.suite.name}")
        if "" in suite.variants and len(suite.variants) > 1:
            raise _mixed(home, f"runs {'without' if '' in earlier.variants else 'with'} variants")
        variants = plan.variants
        for job in {(job.variant, job.env): job for job in begun}.values():
            now = job._replace(steps=self.steps, **msgspec.structs.asdict(variants[job.variant]))
            if changes := _differences(_stated(job), _stated(now)):
                raise _mixed(home, f"runs with other settings: {'; '.join(changes)}")
        require_apart("environments", suite.envs)
        require_apart("variants", filter(None, suite.variants))
        both = {env: (self.seeds.get(env, 0), earlier.seeds.get(env, 0)) for env in suite.envs}
        plan.seeds = {env: max(counts) for env, counts in both.items() if any(counts)}
        return plan


def _stated(job: Job) -> dict[str, Any]:
    settings = to_plain(job.request().settings())
    return {**settings, "steps": job.steps, "recipe": job.recipe}


def _in_order(now: dict[str, Any], earlier: dict[str, Any], kept: set[str]) -> dict[str, Any]:
    return now | {name: each for name, each in earlier.items() if name in kept - now.keys()}


def _mixed(home: Path, what: str) -> InputError:
    return InputError(f"{home} holds {what}. Choose another folder with --out.")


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
    except msgspec.ValidationError as error:
        raise damaged(path, error) from None
    if not plan.suite.variants or not plan.seeds or plan.seeds.keys() - plan.suite.envs.keys():
        raise damaged(path, "its environments or variants are missing")
    return plan


def whole_plan(plan: Plan, home: Path) -> Plan:
    """What `home` would hold with these runs added. Nothing is written."""
    RunFolder(home).require_room()
    if RunFolder(home).holds_files():
        raise _mixed(home, "a single run")
    return plan.joined_with(read_plan(home), home) if (home / SUITE_FILE).exists() else plan


def record_plan(plan: Plan, home: Path) -> Plan:
    """Several shards may do this at once."""
    whole_plan(plan, home)
    with sole_writer(home / ".lock", f"Another process has locked {home}.", _LOCK_S):
        whole = whole_plan(plan, home)
        text = yaml_text.dump_yaml(msgspec.to_builtins(whole))
        if len(text) > yaml_text.MAX_BYTES:
            raise InputError(f"The suite is too large: its plan takes {len(text):,} bytes.")
        _parse(text, home / SUITE_FILE)  # Or its results could never be read.
        write_atomically(home / SUITE_FILE, text.encode())
    return whole
