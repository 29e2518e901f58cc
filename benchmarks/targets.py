"""The seconds from starting Python until the mean of 10 training episodes reaches a target.

The peers take hours, so each run is kept in runs/targets, with its curve. `--only` chooses the rows
to run again, such as "paceline-sac" or "sb3-zoo Pendulum", and the table shows all that are kept.
The peers get one thread, or as many as OMP_NUM_THREADS says, and each count has its own row.
"""

import json
import math
import os
import statistics
import time

from benchmarks import sb3_recipe, target_runs
from benchmarks.harness import JAX_CACHE, ROOT, Program, median, spread, thread_limits, verdict

_FOLDER = ROOT / "runs/targets"
_TRAINERS = {
    "paceline-sac": target_runs.paceline_sac,
    "paceline-ppo": target_runs.paceline_ppo,
    "sb3-zoo": target_runs.sb3,
    "sbx-zoo": target_runs.sbx,
    "sb3-our-recipe": target_runs.sb3_with_recipe,
}
# The floor and the goal against SB3 with RL Zoo's settings.
_RATIOS = {
    "HalfCheetah-v5": (50, 150),
    "LunarLanderContinuous-v3": (20, 50),
    "Pendulum-v1": (20, 50),
}


def run(only, _rounds):
    for env in target_runs.TASKS:
        for trainer in _TRAINERS:
            if only in f"{trainer} {env}" and _seed_count(trainer, env):
                _measure(trainer, env)
        yield from _table(env)


def kept_runs(trainer, env):
    """The runs at each thread count, the soonest at the target first."""
    runs = [json.loads(path.read_text()) for path in _FOLDER.glob(f"{trainer}_{env}_*.json")]
    groups = {}
    for each in sorted(runs, key=_seconds):
        groups.setdefault(each["threads"], []).append(each)
    return sorted(groups.values(), key=lambda group: statistics.median(map(_seconds, group)))


def _seed_count(trainer, env):
    if trainer == "paceline-sac":
        return 5
    if trainer == "paceline-ppo":  # It is here for the chart.
        return 5 if env == "HalfCheetah-v5" else 0
    return 3 if env == "Pendulum-v1" else 1


def _measure(trainer, env):
    arguments, threads, variables = {"env": env}, "auto", {}
    if trainer.startswith("paceline"):
        Program(target_runs.fill_our_cache, {"env": env}).run()
    else:
        threads = int(os.environ.get("OMP_NUM_THREADS", 1))
        variables = thread_limits(threads) | JAX_CACHE
    if trainer == "sbx-zoo":
        Program(target_runs.fill_sbx_cache, {"env": env}, "", variables).run()
    if trainer == "sb3-our-recipe":
        arguments["recipe"] = Program(sb3_recipe.translate, {"env": env}).run()
    _FOLDER.mkdir(parents=True, exist_ok=True)
    for seed in range(1, _seed_count(trainer, env) + 1):
        timed = arguments | {"seed": seed, "launched": time.time()}
        result = Program(_TRAINERS[trainer], timed, "", variables).run()
        record = {"trainer": trainer, "seed": seed, "threads": threads, **arguments, **result}
        (_FOLDER / f"{trainer}_{env}_threads-{threads}_{seed}.json").write_text(json.dumps(record))


def _at_target(result, key):
    return result["at_target"][key] if result["at_target"] else math.inf


def _seconds(result):
    return _at_target(result, "seconds")


def _table(env):
    print(
        f"\n{env}: seconds to {target_runs.TASKS[env][0]:,}, with the compilers' caches warm\n"
        f"  {'':<30}{'seeds':>6}{'seconds (range)':>32}{'imports':>9}{'CPU':>9}"
        f"{'steps':>11}{'peak MB':>9}"
    )
    kept = {trainer: kept_runs(trainer, env) for trainer in _TRAINERS}
    for groups in kept.values():
        for runs in groups:
            _print_row(runs)
    if not (kept["paceline-sac"] and kept["sb3-zoo"]):
        return
    ours = statistics.median(map(_seconds, kept["paceline-sac"][0]))
    theirs = min(statistics.median(map(seconds_if_idle, runs)) for runs in kept["sb3-zoo"])
    if theirs == math.inf:
        yield verdict("  SB3 did not reach the target, so there is no ratio", False)
        return
    ratio, (floor, goal) = theirs / ours, _RATIOS[env]
    target = f"floor {floor}x, goal {goal}x {'met' if ratio >= goal else 'missed'}"
    yield verdict(f"  {ratio:.1f}x sooner than sb3-zoo: {target}", ratio >= floor)


def seconds_if_idle(result):
    """A peer's long run may have waited for a core. That wait must not count against it."""
    return min(_seconds(result), _at_target(result, "cpu_seconds"))


def _print_row(runs):
    label = "{trainer}, threads={threads}".format(**runs[0])
    cpu, steps = (
        statistics.median(_at_target(each, key) for each in runs)
        for key in ("cpu_seconds", "steps")
    )
    print(
        f"  {label:<30}{len(runs):>6}{spread(list(map(_seconds, runs)), '{:,.1f}'):>32}"
        f"{median(runs, 'import_s'):>9.1f}{cpu:>9,.1f}{steps:>11,.0f}"
        f"{median(runs, 'peak_mb'):>9.0f}"
    )
    if left_out := runs[0].get("recipe", {}).get("left_out"):
        print(f"    without what SB3's SAC lacks: {left_out}")
