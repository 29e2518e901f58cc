"""Rules about worker processes."""

import math
import statistics

from paceline.findings.view import AccountView, in_phase, queued_s
from paceline.timing.account import Lane
from paceline.timing.data.evidence import Finding
from paceline.timing.data.stats import Stats
from paceline.timing.display.sections import duration

_MIN_SLOWDOWN = 1.25
_MAX_MESSAGE_S = 0.05
"""The longest that sending an action to a worker and getting its reply is assumed to take."""
_IN_PROCESS_CODE = {
    "paceline": "{agent}(env, workers=0)",
    "stable_baselines3": "make_vec_env(make_env, n_envs={n}, vec_env_cls=DummyVecEnv)",
    "torchrl": "SerialEnv({n}, make_env)",
    None: "gymnasium.vector.SyncVectorEnv([make_env] * {n})",
}


def stragglers(view: AccountView) -> Finding | None:
    """The workers' steps are uneven, so all of them wait for the slowest."""
    workers = view.lock_step_workers or view.workers
    if len(workers) < 2 or view.main_lane.count("wait") < 2:
        return None
    mean_s = statistics.fmean(lane.seconds("env_step") for lane in workers)
    slowest = max(workers, key=lambda lane: lane.seconds("env_step"))
    if view.lock_step_workers:
        slowest_s = _expected_slowest_steps_s(workers)
    else:
        slowest_s = slowest.seconds("env_step")
    slowest_s = min(slowest_s, _waiting_for_steps_s(view))
    if slowest_s < _MIN_SLOWDOWN * mean_s or worker_overhead(view):
        return None
    if slowest_s - mean_s < statistics.fmean(map(queued_s, workers)):
        return None  # Waiting for a core is enough to explain why the steps are uneven.
    is_usually_the_same = slowest.seconds("env_step") > (mean_s + slowest_s) / 2
    who = f"most often {slowest.name}" if is_usually_the_same else "a different one each time"
    fix = "Even out the environments' steps, or give each worker several environments."
    if view.lock_step_workers and view.agent == "PPO":
        fix += " paceline's workers meet only once a rollout, so uneven steps average out."
    return Finding(
        id="stragglers",
        measured=f"{len(workers)} workers wait for the slowest, {who}. The slowest's steps take "
        f"{duration(slowest_s)}, and a worker's {duration(mean_s)} on average.",
        cost_s=slowest_s - mean_s,
        where=view.where(in_phase("env_step"), [slowest]),
        fix=fix,
        code=f"paceline.{view.agent}(make_env, n_envs={4 * len(workers)}, workers={len(workers)})",
    )


def _expected_slowest_steps_s(workers: list[Lane]) -> float:
    """The expected total time of the steps, if each lasts as long as its slowest worker.

    The workers are taken to be independent. So the probability that all have finished a step
    within t is the product of their cumulative distributions at t, which their histograms give.
    """
    bins = sorted(
        (seconds, worker, count / lane.count("env_step"))
        for worker, lane in enumerate(workers)
        for seconds, count in lane.phases["env_step"].histogram()
    )
    p_finished = [0.0] * len(workers)
    p_all_finished_before = 0.0
    expected_step_s = 0.0
    for seconds, worker, probability in bins:
        p_finished[worker] += probability
        p_all_finished = math.prod(p_finished)
        expected_step_s += seconds * (p_all_finished - p_all_finished_before)
        p_all_finished_before = p_all_finished
    return expected_step_s * statistics.fmean(lane.count("env_step") for lane in workers)


def _waiting_for_steps_s(view: AccountView) -> float:
    """How long the main lane waited for the workers' steps.

    With lock-step workers, a wait that is longer than any step or reset is left out, because it
    was for the workers to start or to end.
    """
    waits = view.main_lane.phases.get("wait", Stats())
    if not view.lock_step_workers:
        return waits.total_s
    limit_s = _MAX_MESSAGE_S + max(
        stats.max_s
        for lane in view.lock_step_workers
        for phase, stats in lane.phases.items()
        if phase in ("env_step", "env_reset")
    )
    long_waits_s = sum(seconds * count for seconds, count in waits.histogram() if seconds > limit_s)
    return waits.total_s - long_waits_s


def worker_overhead(view: AccountView) -> Finding | None:
    """Stepping through lock-step workers takes longer than doing all their work in one process."""
    workers = view.lock_step_workers
    if not workers:
        return None
    work_s = sum(lane.seconds("env_step", "env_reset", "render") for lane in workers)
    spent_s = view.main_lane.seconds("env_step") + _waiting_for_steps_s(view)
    if spent_s < _MIN_SLOWDOWN * work_s:
        return None
    return Finding(
        id="worker-overhead",
        measured=f"A step costs {duration(spent_s / view.steps)} through a worker, and "
        f"{duration(work_s / view.steps)} in itself.",
        cost_s=spent_s - work_s,
        fix="Step the environments in this process.",
        code=_IN_PROCESS_CODE.get(view.library, _IN_PROCESS_CODE[None]).format(
            agent=view.agent, n=len(workers)
        ),
    )
