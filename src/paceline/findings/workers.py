"""Rules about worker processes."""

import math
import statistics

from paceline.findings.view import View, in_phase, ready_s
from paceline.timing.account import Lane
from paceline.timing.evidence import Finding
from paceline.timing.sections import duration
from paceline.timing.stats import Stats

_UNEVEN, _LONGEST_MESSAGE_S = 1.25, 0.05
_IN_PROCESS = {
    "paceline": "PPO(env, workers=0)",
    "stable_baselines3": "make_vec_env(make_env, n_envs={n}, vec_env_cls=DummyVecEnv)",
    "torchrl": "SerialEnv({n}, make_env)",
    None: "gymnasium.vector.SyncVectorEnv([make_env] * {n})",
}


def stragglers(view: View) -> Finding | None:
    workers = view.lock_step or view.workers
    if len(workers) < 2 or view.main.count("wait") < 2:
        return None
    mean_s = statistics.fmean(lane.seconds("env_step") for lane in workers)
    slowest = max(workers, key=lambda lane: lane.seconds("env_step"))
    slowest_s = _slowest_each_step_s(workers) if view.lock_step else slowest.seconds("env_step")
    slowest_s = min(slowest_s, _waiting_for_steps_s(view))
    if slowest_s < _UNEVEN * mean_s or worker_overhead(view):
        return None
    if slowest_s - mean_s < statistics.fmean(map(ready_s, workers)):
        return None  # Queueing for a core makes even steps uneven.
    is_always = slowest.seconds("env_step") > (mean_s + slowest_s) / 2
    who = f"most often {slowest.name}" if is_always else "a different one each time"
    fix = "Even out the environments' steps, or give each worker several environments."
    if view.lock_step:
        fix += " paceline's workers meet only once a rollout, so uneven steps average out."
    return Finding(
        id="stragglers",
        measured=f"{len(workers)} workers wait for the slowest, {who}. The slowest's steps take "
        f"{duration(slowest_s)}, and a worker's {duration(mean_s)} on average.",
        cost_s=slowest_s - mean_s,
        where=view.where(in_phase("env_step"), [slowest]),
        fix=fix,
        code=f"paceline.PPO(make_env, n_envs={4 * len(workers)}, workers={len(workers)})",
    )


def _slowest_each_step_s(workers: list[Lane]) -> float:
    """The expected longest of one step from each worker, summed over the steps."""
    points = sorted(
        (seconds, index, count / lane.count("env_step"))
        for index, lane in enumerate(workers)
        for seconds, count in lane.phases["env_step"].histogram()
    )
    done, expected_s, before = [0.0] * len(workers), 0.0, 0.0
    for seconds, index, chance in points:
        done[index] += chance
        all_done = math.prod(done)
        expected_s, before = expected_s + seconds * (all_done - before), all_done
    return expected_s * statistics.fmean(lane.count("env_step") for lane in workers)


def _waiting_for_steps_s(view: View) -> float:
    """Without the few long waits for lock-step workers to start and to end."""
    waits = view.main.phases.get("wait", Stats())
    if not view.lock_step:
        return waits.total_s
    limit_s = _LONGEST_MESSAGE_S + max(
        stats.max_s
        for lane in view.lock_step
        for phase, stats in lane.phases.items()
        if phase in ("env_step", "env_reset")
    )
    return waits.total_s - sum(s * count for s, count in waits.histogram() if s > limit_s)


def worker_overhead(view: View) -> Finding | None:
    workers = view.lock_step
    work_s = sum(lane.seconds("env_step", "env_reset", "render") for lane in workers)
    spent_s = view.main.seconds("env_step") + _waiting_for_steps_s(view)
    if not workers or spent_s < _UNEVEN * work_s:
        return None
    return Finding(
        id="worker-overhead",
        measured=f"A step costs {duration(spent_s / view.steps)} through a worker, and "
        f"{duration(work_s / view.steps)} in itself.",
        cost_s=spent_s - work_s,
        fix="Step the environments in this process.",
        code=_IN_PROCESS[view.library].format(n=len(workers)),
    )
