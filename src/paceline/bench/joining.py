"""Add runs to a suite's folder, and never to results that were made in another way."""

from pathlib import Path
from typing import Any

import msgspec

from paceline.base.errors import InputError
from paceline.bench.plan import Plan, read_plan, write_plan
from paceline.bench.standings import Standings
from paceline.bench.suite import folder_name, require_apart
from paceline.runs.folder import SUITE_FILE, RunFolder
from paceline.runs.locks import sole_writer
from paceline.settings.request import identity

_LOCK_S = 60.0


def record_plan(plan: Plan, home: Path) -> Plan:
    """Several shards may do this at once."""
    with sole_writer(home / ".lock", f"Another process has locked {home}.", _LOCK_S):
        whole, standings = whole_plan(plan, home), Standings(home)
        write_plan(whole, home)
        for each in map(standings.of, whole.jobs()):
            if each.state == "changed":  # It never took a step, or it would have been refused.
                RunFolder(home / each.job.path).clear()
    return whole


def whole_plan(plan: Plan, home: Path) -> Plan:
    """What `home` would hold with these runs added. Nothing is written."""
    RunFolder(home).require_room()
    if RunFolder(home).holds_files():
        raise _mixed(home, "a single run")
    standings = Standings(home)
    if (home / SUITE_FILE).exists():
        plan = _joined(plan, _after_a_move(read_plan(home), plan), standings, home)
    for each in map(standings.of, plan.jobs()):
        if each.state == "changed" and each.steps:
            raise InputError(f"{home / each.job.path}: {each.cause} Choose another with --out.")
    return plan


def _after_a_move(earlier: Plan, now: Plan) -> Plan:
    """An environment's file is the same one if its project's folder has moved."""
    current = {(folder_name(env), identity(env)): env for env in now.suite.envs}

    def renamed(by_env: dict[str, Any]) -> dict[str, Any]:
        return {current.get((folder_name(k), identity(k)), k): v for k, v in by_env.items()}

    earlier.suite.envs = renamed(earlier.suite.envs)
    earlier.seeds, earlier.sources = renamed(earlier.seeds), renamed(earlier.sources)
    return earlier


def _joined(now: Plan, earlier: Plan, standings: Standings, home: Path) -> Plan:
    """What has results is kept. Of the rest, only what the suite still has."""
    begun = [each.job for each in map(standings.of, earlier.jobs()) if each.steps]
    envs = _with_kept(now.suite.envs, earlier.suite.envs, {job.env for job in begun})
    variants = _with_kept(
        now.suite.variants, earlier.suite.variants, {job.variant for job in begun}
    )
    if begun and earlier.suite.name != now.suite.name:
        raise _mixed(home, f"runs of the suite {earlier.suite.name}")
    if "" in variants and len(variants) > 1:
        raise _mixed(home, f"runs {'without' if '' in earlier.variants else 'with'} variants")
    require_apart("environments", envs)
    require_apart("variants", filter(None, variants))
    seeds = {env: min(earlier.seeds.get(env, 0), now.suite.seeds) for env in envs}
    for env, count in (*now.seeds.items(), *((job.env, job.seed) for job in begun)):
        seeds[env] = max(seeds[env], count)
    sources = dict(now.sources)
    for env in {job.env for job in begun} & earlier.sources.keys():
        sources[env] = list(dict.fromkeys([*earlier.sources[env], *sources.get(env, ())]))
    suite = msgspec.structs.replace(now.suite, envs=envs, variants=variants)
    seeds = {env: count for env, count in seeds.items() if count}
    return msgspec.structs.replace(now, suite=suite, seeds=seeds, sources=sources)


def _with_kept(now: dict[str, Any], earlier: dict[str, Any], kept: set[str]) -> dict[str, Any]:
    return now | {name: each for name, each in earlier.items() if name in kept - now.keys()}


def _mixed(home: Path, what: str) -> InputError:
    return InputError(f"{home} holds {what}. Choose another folder with --out.")
