"""Add a plan's runs to a suite's folder, without mixing results of different settings."""

from pathlib import Path
from typing import Any

import msgspec

from paceline.base.errors import InputError
from paceline.bench.planning.job import Job
from paceline.bench.planning.plan import Plan, read_plan, write_plan
from paceline.bench.planning.suite import folder_name, require_distinct_folders
from paceline.bench.results.summaries import RunSummaries
from paceline.runs.folder import SUITE_FILE, RunFolder
from paceline.runs.locks import sole_writer
from paceline.settings.recipes import atari_game
from paceline.settings.request import identity

_LOCK_TIMEOUT_S = 60.0


def record_plan(plan: Plan, suite_folder: Path) -> Plan:
    """Merge `plan` into the folder's stored plan, and return the result.

    The folder is locked meanwhile, since several shards may do this at once.
    """
    refusal = f"Another process has locked {suite_folder}."
    with sole_writer(suite_folder / ".lock", refusal, _LOCK_TIMEOUT_S):
        merged = merged_plan(plan, suite_folder)
        write_plan(merged, suite_folder)
        summaries = RunSummaries(suite_folder)
        for job in merged.jobs():
            # Such a run never took a step, or `merged_plan` would have raised an error.
            if summaries.of(job).state == "changed":
                RunFolder(suite_folder / job.path).clear()
    return merged


def merged_plan(plan: Plan, suite_folder: Path) -> Plan:
    """Return the plan that the folder would hold with `plan` added to it. Nothing is written.

    Raises `InputError` if the folder has results that do not belong with the new runs.
    """
    RunFolder(suite_folder).require_no_file_in_the_way()
    if RunFolder(suite_folder).holds_files():
        raise _folder_in_use(suite_folder, "a single run")
    summaries = RunSummaries(suite_folder)
    if (suite_folder / SUITE_FILE).exists():
        stored = read_plan(suite_folder)
        _rename_moved_envs(stored, plan)
        started_jobs = [job for job in stored.jobs() if summaries.of(job).steps]
        plan = _merge(plan, stored, started_jobs, suite_folder)
    for job in plan.jobs():
        run = summaries.of(job)
        if run.state == "changed" and run.steps:
            raise InputError(f"{suite_folder / job.path}: {run.cause} Choose another with --out.")
    return plan


def _rename_moved_envs(stored: Plan, new: Plan) -> None:
    """Give the stored plan's environments the names that they have in the new plan.

    An environment from a file is named by its absolute path, which changes if the project moves.
    """
    new_names = {(folder_name(env), identity(env)): env for env in new.suite.envs}

    def renamed(by_env: dict[str, Any]) -> dict[str, Any]:
        return {
            new_names.get((folder_name(env), identity(env)), env): value
            for env, value in by_env.items()
        }

    stored.suite.envs = renamed(stored.suite.envs)
    stored.seeds = renamed(stored.seeds)
    stored.sources = renamed(stored.sources)


def _merge(new: Plan, stored: Plan, started_jobs: list[Job], suite_folder: Path) -> Plan:
    """Keep the stored jobs that have taken a step, and of the others those still in the suite."""
    started_envs = {job.env for job in started_jobs}
    started_variants = {job.variant for job in started_jobs}
    envs = _with_started(new.suite.envs, stored.suite.envs, started_envs)
    variants = _with_started(new.suite.variants, stored.suite.variants, started_variants)

    if started_jobs and stored.suite.name != new.suite.name:
        raise _folder_in_use(suite_folder, f"runs of the suite {stored.suite.name}")
    if "" in variants and len(variants) > 1:
        contents = "runs without variants" if "" in stored.variants else "runs with variants"
        raise _folder_in_use(suite_folder, contents)
    require_distinct_folders("environments", envs)
    require_distinct_folders("variants", [name for name in variants if name])

    seeds = {env: min(stored.seeds.get(env, 0), new.suite.seeds) for env in envs}
    for env, count in new.seeds.items():
        seeds[env] = max(seeds[env], count)
    for job in started_jobs:
        seeds[job.env] = max(seeds[job.env], job.seed)

    sources = dict(new.sources)
    for env in started_envs & stored.sources.keys():
        digests = stored.sources[env] + new.sources.get(env, [])
        sources[env] = list(dict.fromkeys(digests))

    return msgspec.structs.replace(
        new,
        suite=msgspec.structs.replace(new.suite, envs=envs, variants=variants),
        seeds={env: count for env, count in seeds.items() if count},
        sources=sources,
        atari_protocol=(stored if any(map(atari_game, started_envs)) else new).atari_protocol,
    )


def _with_started(new: dict[str, Any], stored: dict[str, Any], started: set[str]) -> dict[str, Any]:
    """Return the new entries, followed by the stored ones that they lack and that have results."""
    missing = started - new.keys()
    return new | {name: value for name, value in stored.items() if name in missing}


def _folder_in_use(suite_folder: Path, contents: str) -> InputError:
    return InputError(f"{suite_folder} holds {contents}. Choose another folder with --out.")
