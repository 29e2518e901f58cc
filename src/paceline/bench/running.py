"""`bench`: check a suite, record its plan, run what is left of it, and score it."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from paceline.base.errors import InputError, brief
from paceline.base.paths import as_path
from paceline.bench.checks import check, kinds_of, source_digests
from paceline.bench.display import Display, suite_display
from paceline.bench.job import Job
from paceline.bench.joining import record_plan, whole_plan
from paceline.bench.places import Here, Place, no_node_for
from paceline.bench.plan import Plan
from paceline.bench.process import Order
from paceline.bench.runner import Runner
from paceline.bench.scoring import score
from paceline.bench.standings import Standings
from paceline.bench.suite import MAX_RUNS, Variant, folder_name, read_suite, shipped_names
from paceline.bench.tables import Scores
from paceline.ppo.mirrors import Mirrors
from paceline.ppo.ray.cluster import connected, parse_address
from paceline.ppo.workers.registry import pack_registrations
from paceline.settings.recipes import atari_game
from paceline.settings.schema import holds_not_repeatable
from paceline.settings.values import boolean, count, optional, parse


def bench(
    suite: str | os.PathLike[str],
    *,
    env: str | Sequence[str] | None = None,
    seeds: int | None = None,
    steps: int | float | str | None = None,
    recipe: str | None = None,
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
        suite: `classic`, `mujoco`, `dmc`, `atari`, `atari5`, `atari-rllib`, or a YAML file.
        env: Only these of its environments. `Pong` is enough for `ALE/Pong-v5`.
        seeds: Run seeds 1 to this. Like `steps`, `recipe` and `settings`, it overrides the suite.
        jobs: Runs at once. By default as many as fit; on this machine, no more than that.
        ray: Run on the Ray cluster at this address, or `local`.
        shard: `I/N`: do only one of N shares of the runs.
        out: The suite's folder. By default `runs/SUITE`.
        dry_run: Only list the runs.
    """
    plan = _plan(suite, env, seeds, steps, {"recipe": recipe, **settings})
    at_once, dry_run = parse("jobs", optional(count()), jobs), parse("dry_run", boolean, dry_run)
    shown = Path("runs", folder_name(plan.suite.name)) if out is None else as_path(out, "out")
    mirrors, address = (
        Mirrors.of(tensorboard, wandb_project),
        None if ray is None else parse_address(ray),
    )
    display = suite_display(parse("progress", boolean, progress))
    mine = _share(plan.jobs(), shard)
    # A shipped suite's names are known to be right, so listing it needs no simulator.
    is_only_listed = dry_run and suite in shipped_names()
    check(plan, with_envs=not is_only_listed, is_local=address is None and not dry_run)
    whole, standings, home = whole_plan(plan, shown), Standings(shown), shown.absolute()
    left = [each.job for each in map(standings.of, mine) if each.state != "finished"]
    failures: dict[Path, str] = {}
    if not dry_run:
        plan.sources = source_digests(left)
        with _place(address if left else None) as place:
            rooms = [place.room_for(job) for job in kinds_of(left)]
            if 0 in rooms:
                raise InputError(no_node_for(kinds_of(left)[rooms.index(0)]))
            whole, registrations = record_plan(plan, shown), pack_registrations()
            room = max(rooms, default=1) if at_once is None or not place.has_a_queue else at_once
            _introduce(display, len(mine), left, at_once or room, room, shown)
            runner = Runner(home, place, display, at_once)
            with _saying_how_to_go_on():
                runner.run([Order(job, plan.suite.name, mirrors, registrations) for job in left])
            failures = runner.failures
    data = score(whole, [standings.of(job) for job in whole.jobs()])
    ours = {job.path.as_posix() for job in mine}
    data["runs"] = [run for run in data["runs"] if run["path"] in ours or not dry_run]
    data["failed"] = [
        {**run, "state": "failed", "cause": failures[Path(run["path"])]}
        for run in data["runs"]
        if Path(run["path"]) in failures
    ]
    return Scores({"out": str(shown), **data}, dry_run)


def _plan(name: Any, env: Any, seeds: Any, steps: Any, given: dict[str, Any]) -> Plan:
    suite, changed = read_suite(name), Variant(None, {}).with_(given)
    for key, value in changed.settings.items():
        if holds_not_repeatable(value):
            raise InputError(
                f"{key} cannot be stored with a suite: {brief(value)}. Use plain values, and name "
                "a function as module:name."
            )
    seeds = parse("seeds", optional(count(1, MAX_RUNS)), seeds) or suite.seeds
    return Plan(
        suite,
        parse("steps", optional(count()), steps) or suite.steps,
        ({"recipe": changed.recipe} if changed.recipe else {}) | changed.settings,
        dict.fromkeys(suite.choose(env), seeds),
    )


def _share(jobs: list[Job], shard: object) -> list[Job]:
    """Shard N is shard 0, so that an array's tasks may count from either 0 or 1."""
    if shard is None:
        return jobs
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(shard), re.ASCII)
    if match is None or not int(match[1]) <= int(match[2]) > 0:
        raise InputError(
            f"shard={brief(shard)} is not valid: it must be I/N, "
            "with I from 1 to N or from 0 to N-1."
        )
    index, total = map(int, match.groups())
    return jobs[(index - 1) % total :: total]


@contextlib.contextmanager
def _place(address: str | None) -> Iterator[Place]:
    if address is None:
        yield Here()
        return
    from paceline.bench.on_ray import OnRay

    with connected(address) as ray:
        yield OnRay(ray)


def _introduce(
    display: Display, total: int, left: list[Job], asked: int, room: int, home: Path
) -> None:
    if asked > room and len(left) > room:
        display.say(f"jobs={asked} is lowered to {room}, which is what the cores allow.")
    done = f" {total - len(left):,} had finished already." * (total > len(left))
    at_once = min(asked, room, len(left))
    running = (
        f"Running {len(left):,} in {home}, {at_once} at a time." if left else "Nothing to run."
    )
    display.say(running + done)
    if left and room >= 2 * len(left) and atari_game(left[0].env):
        display.say("Cores are left idle. With threads set higher, each run would use more.")


@contextlib.contextmanager
def _saying_how_to_go_on() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note("The same command goes on from here.")
        raise
