"""The function `bench`: check a suite, record its plan, run the unfinished jobs, and score it."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from paceline.algorithms.table import schema_of
from paceline.base.errors import InputError, short_repr
from paceline.base.paths import as_path
from paceline.bench.execution.checks import check_plan, representative_jobs, source_digests
from paceline.bench.execution.executors import Executor, LocalExecutor, no_node_message
from paceline.bench.execution.gpus import local_gpus
from paceline.bench.execution.heartbeats import scheduler_heartbeat
from paceline.bench.execution.merge_plans import merged_plan, record_plan
from paceline.bench.execution.process import Submission
from paceline.bench.execution.progress import SuiteProgress
from paceline.bench.execution.scheduler import Scheduler
from paceline.bench.planning.job import Job
from paceline.bench.planning.plan import Plan
from paceline.bench.planning.suite import (
    MAX_RUNS,
    Suite,
    folder_name,
    parse_score,
    read_suite,
    shipped_names,
)
from paceline.bench.planning.variants import Variant, all_updated
from paceline.bench.results import scoring
from paceline.bench.results.summaries import RunSummaries
from paceline.bench.results.tables import Scores
from paceline.collection.ray.cluster import connected, parse_address
from paceline.collection.workers.registry import pack_registrations
from paceline.settings.fields import holds_not_repeatable
from paceline.settings.recipes import atari_game
from paceline.settings.values import boolean, count, optional, parse
from paceline.training.output.loggers import LoggerOptions


def bench(
    suite: str | os.PathLike[str],
    *,
    algo: str | None = None,
    env: str | Sequence[str] | None = None,
    seeds: int | None = None,
    steps: int | float | str | None = None,
    recipe: str | None = None,
    score: str | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    shard: str | None = None,
    out: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    progress: bool = True,
    tensorboard: bool = False,
    wandb_project: str | None = None,
    **settings: Any,
) -> Scores:
    """Train on each environment of a suite with each seed, and return the scores.

    The same call again skips what is finished, and resumes the rest. A run that fails does not
    stop the others, and is listed in the result's `failed`.

    Args:
        suite: `classic`, `mujoco`, `dmc`, `mpe`, `atari`, `atari5`, `atari-rllib`, or a YAML file.
        algo: `ppo`, `sac`, `td3` or `dqn`, in place of the suite's algorithm. If that has no such
            recipe as the suite's, it takes its default recipe.
        env: Only these of its environments. `Pong` is enough for `ALE/Pong-v5`.
        seeds: Run seeds 1 to this. Like `steps`, `recipe` and `settings`, it overrides the suite.
        score: `training` scores a run by its last 100 training episodes, and `evaluation` by its
            last evaluation, which needs `eval_every`. By default it is the suite's choice.
        jobs: Runs at once. By default as many as fit; on this machine, no more than that.
        ray: Run on the Ray cluster at this address, or `local`.
        shard: `I/N`: do only one of N shares of the runs.
        out: The suite's folder. By default `runs/SUITE`, or with `algo` such as `runs/SUITE-sac`.
        dry_run: Only list the runs.
    """
    algo = None if algo is None else schema_of(algo).algorithm
    plan = _make_plan(read_suite(suite, algo), env, seeds, steps, {"recipe": recipe, **settings})
    if score is not None:
        plan.suite.score = parse_score(score)
    max_jobs = parse("jobs", optional(count()), jobs)
    dry_run = parse("dry_run", boolean, dry_run)
    folder = _default_folder(plan.suite, algo) if out is None else as_path(out, "out")
    loggers = LoggerOptions.of(tensorboard, wandb_project)
    address = None if ray is None else parse_address(ray)
    display = SuiteProgress(parse("progress", boolean, progress))
    shard_jobs = _jobs_of_shard(plan.jobs(), shard)

    # A shipped suite's names are known to be right, so listing it needs no simulator.
    lists_shipped_suite = dry_run and suite in shipped_names()
    trains_here = address is None and not dry_run
    check_plan(plan, check_envs=not lists_shipped_suite, check_device=trains_here)
    folder_plan = merged_plan(plan, folder)
    if folder_plan.atari_protocol != plan.atari_protocol:
        plan.atari_protocol = folder_plan.atari_protocol
        shard_jobs = _jobs_of_shard(plan.jobs(), shard)
    summaries = RunSummaries(folder)

    failures: dict[Path, str] = {}
    if not dry_run:
        pending = [job for job in shard_jobs if summaries.of(job).state != "finished"]
        plan.sources = source_digests(pending)
        with contextlib.ExitStack() as stack:
            # Starting Ray takes a while, and a new suite must leave no folder if that fails.
            heartbeat = (
                stack.enter_context(scheduler_heartbeat(folder)) if folder.exists() else None
            )
            executor = stack.enter_context(_open_executor(address if pending else None))
            capacity = _capacity_for(pending, executor)
            if max_jobs is not None and executor.has_queue:
                capacity = max_jobs  # Jobs that find no room make an autoscaling cluster grow.
            heartbeat = heartbeat or stack.enter_context(scheduler_heartbeat(folder))
            folder_plan = record_plan(plan, folder)
            registrations = pack_registrations()
            _announce(display, len(shard_jobs), pending, max_jobs or capacity, capacity, folder)
            submissions = [
                Submission(job, plan.suite.name, loggers, registrations) for job in pending
            ]
            scheduler = Scheduler(folder.absolute(), executor, display, max_jobs, heartbeat)
            try:
                scheduler.run(submissions)
            except KeyboardInterrupt as interrupt:
                interrupt.add_note("The same command goes on from here.")
                raise
            failures = scheduler.failures

    data = scoring.score(folder_plan, [summaries.of(job) for job in folder_plan.jobs()])
    if dry_run:
        shard_paths = {job.path for job in shard_jobs}
        data["runs"] = [run for run in data["runs"] if Path(run["path"]) in shard_paths]
    # The folder may hold other failed runs, but the result lists only those of this call.
    data["failed"] = [
        {**run, "state": "failed", "cause": failures[Path(run["path"])]}
        for run in data["runs"]
        if Path(run["path"]) in failures
    ]
    return Scores({"out": str(folder), **data}, dry_run)


def _default_folder(suite: Suite, algo: str | None) -> Path:
    suffix = "" if algo in (None, schema_of().algorithm) else f"-{algo}"
    return Path("runs", folder_name(suite.name) + suffix)


def _make_plan(suite: Suite, env: Any, seeds: Any, steps: Any, given: dict[str, Any]) -> Plan:
    """Apply the arguments of `bench` that override a suite."""
    empty = {name: Variant(None, {}, variant.algo) for name, variant in suite.variants.items()}
    overrides = next(iter(all_updated(empty, given).values()))
    for key, value in overrides.settings.items():
        if holds_not_repeatable(value):
            raise InputError(
                f"{key} cannot be stored with a suite: {short_repr(value)}. Use plain values, and "
                "name a function as module:name."
            )
    seeds = parse("seeds", optional(count(1, MAX_RUNS)), seeds) or suite.seeds
    steps = parse("steps", optional(count()), steps) or suite.steps
    recipe = {"recipe": overrides.recipe} if overrides.recipe else {}
    seeds_by_env = dict.fromkeys(suite.choose(env), seeds)
    return Plan(suite, steps, recipe | overrides.settings, seeds_by_env, atari_protocol="sb3")


def _jobs_of_shard(jobs: list[Job], shard: object) -> list[Job]:
    """Return every Nth job for the shard `I/N`.

    Shard 0 is the same as shard N, so that the tasks of a job array may count from 0 or from 1.
    """
    if shard is None:
        return jobs
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(shard), re.ASCII)
    if match is not None:
        index, total = map(int, match.groups())
        if total > 0 and index <= total:
            return jobs[(index - 1) % total :: total]
    raise InputError(
        f"shard={short_repr(shard)} is not valid: it must be I/N, with I from 1 to N or from 0 to "
        "N-1."
    )


@contextlib.contextmanager
def _open_executor(ray_address: str | None) -> Iterator[Executor]:
    if ray_address is None:
        yield LocalExecutor()
        return
    from paceline.bench.execution.ray_executor import RayExecutor

    with connected(ray_address) as ray:
        yield RayExecutor(ray)


def _capacity_for(jobs: list[Job], executor: Executor) -> int:
    """Return the most jobs that could run at once, and refuse a job that fits nowhere."""
    largest = 1
    for job in representative_jobs(jobs):
        capacity = executor.capacity(job)
        if capacity == 0:
            raise InputError(no_node_message(job))
        largest = max(largest, capacity)
    return largest


def _announce(
    display: SuiteProgress,
    total_jobs: int,
    pending: list[Job],
    requested: int,
    capacity: int,
    folder: Path,
) -> None:
    """Say how many jobs will run, and how many of them at once."""
    if requested > capacity and len(pending) > capacity:
        limit = "cores and GPUs" if local_gpus() else "cores"
        display.say(f"jobs={requested} is lowered to {capacity}, which is what the {limit} allow.")
    if pending:
        at_once = min(requested, capacity, len(pending))
        message = f"Running {len(pending):,} in {folder}, {at_once} at a time."
    else:
        message = "Nothing to run."
    if total_jobs > len(pending):
        message += f" {total_jobs - len(pending):,} had finished already."
    display.say(message)
    if pending and capacity >= 2 * len(pending) and atari_game(pending[0].env):
        display.say("Cores are left idle. With threads set higher, each run would use more.")
