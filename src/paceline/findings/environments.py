"""Rules about the environment."""

from collections import Counter

from paceline.findings.machine import background_thread
from paceline.findings.view import View, in_phase, off_cpu_s, ready_s, sampled_s
from paceline.timing.account import Lane
from paceline.timing.evidence import Cost, Finding
from paceline.timing.sections import duration

_DOMINATES, _SLOW_STEP_S, _WORKERS_FOR_WAITING = 0.6, 100e-6, 8
_SLOW_RESET_S, _SLOW_RESET_STEPS, _SLOW_WRAPPER_S = 500e-6, 5, 10e-6
_ADAPTERS = ("GymEnv", "GymWrapper", "DMControlEnv", "DMControlWrapper")
"""TorchRL's, which cannot be dropped."""
_BATCHED = "GymWrapper(gymnasium.vector.SyncVectorEnv([make_gymnasium_env] * 8))"
_WORKERS = {
    "paceline": "PPO(env, n_envs={n}, workers={n})",
    "stable_baselines3": "make_vec_env(make_env, n_envs={n}, vec_env_cls=SubprocVecEnv)",
    "torchrl": "ParallelEnv({n}, make_env)",
    None: "gymnasium.vector.AsyncVectorEnv([make_env] * {n})",
}


def slow_env(view: View) -> Finding | None:
    thread = background_thread(view)
    stolen_s = (thread and thread.cost_s) or 0.0

    def own_s(lane: Lane) -> float:
        """Less what other findings explain."""
        explained = sampled_s(lane, lambda c: c.phase == "env_step" and not _is_simulator(c))
        return lane.seconds("env_step") - explained - held_up_s(lane)

    def held_up_s(lane: Lane) -> float:
        return min(off_cpu_s(lane, "env_step"), ready_s(lane) + stolen_s)

    cost_s, lanes = view.in_simulators(own_s), len(view.simulating)
    step_s, share = cost_s * lanes / view.steps, min(1, cost_s / view.working_s)
    if share < _DOMINATES or step_s < _SLOW_STEP_S:
        return None
    waiting_s = view.in_simulators(lambda lane: off_cpu_s(lane, "env_step") - held_up_s(lane))
    waits = waiting_s > cost_s / 2
    kind = "waits on something outside" if waits else "computes"
    if view.simulating[0].usage is None:
        kind = "may compute or wait, which this system does not tell"
    n = max(_WORKERS_FOR_WAITING, 2 * lanes) if waits else view.process.cores
    fix = "Make the step cheaper."
    if n > lanes:
        gain = 1 / (1 - share + share * lanes / n)
        fix = f"Step {n} copies in {n} workers, for up to {gain:.1f} times the speed. Or make the "
        fix += "step cheaper."
    else:
        fix += f" More workers need more than the {n} core{'s' * (n > 1)} that the job may use."
    if not view.is_sampled:
        fix += " `paceline profile -m paceline train ...` names its costliest functions."
    can_race = n > lanes and "train" in view.account.command and view.library == "paceline"
    return Finding(
        id="slow-env",
        measured=f"The environment's step takes {duration(step_s)}, and {kind}.",
        cost_s=cost_s,
        where=view.where(lambda c: c.phase == "env_step" and _is_simulator(c), view.simulating),
        fix=fix,
        code=_WORKERS[view.library].format(n=n) if n > lanes else None,
        race=view.race(after=f"--n-envs {n} --workers {n}") if can_race else None,
    )


def _is_simulator(cost: Cost) -> bool:
    return not cost.wrapper and cost.cause != "logging"


def slow_reset(view: View) -> Finding | None:
    def repeated_s(lane: Lane) -> float:
        """Without the longest, which may be the one that builds the simulator."""
        resets = lane.phases.get("env_reset")
        if resets is None or resets.count < 2:
            return 0.0
        return (resets.total_s - resets.max_s) * resets.count / (resets.count - 1)

    lanes = view.simulating
    total_s, resets = sum(map(repeated_s, lanes)), sum(lane.count("env_reset") for lane in lanes)
    step_s = sum(lane.seconds("env_step") for lane in lanes) / view.steps
    if resets < 3 * len(lanes) or total_s / resets < max(_SLOW_RESET_S, _SLOW_RESET_STEPS * step_s):
        return None
    return Finding(
        id="slow-reset",
        measured=f"Each of {resets:,} resets takes {duration(total_s / resets)}, and a step "
        f"{duration(step_s)}.",
        # In lock-step, each worker's reset holds them all up.
        cost_s=min(total_s, view.main.seconds("wait")) if view.lock_step else total_s / len(lanes),
        where=view.where(in_phase("env_reset"), lanes),
        fix="Build and load once, and let reset only restore the state.",
        code="@functools.cache\ndef load_world(name):  # What reset builds each time.\n    ...",
    )


def wrapper_overhead(view: View) -> Finding | None:
    seconds: Counter[str] = Counter()
    for lane in view.simulating:
        for cost in lane.costs:
            if cost.phase == "env_step" and cost.cause != "logging":
                seconds[cost.wrapper] += cost.seconds  # type: ignore[assignment]
    simulator_s = seconds.pop("", 0)
    for name, own_s in seconds.most_common(1):
        if own_s / view.steps >= _SLOW_WRAPPER_S and own_s >= simulator_s / 2:
            fix = f"Drop {name}, make it cheaper, or do its work once for a whole batch."
            code: str | None = f"# env = {name}(env)"
            if name in _ADAPTERS:
                fix = "It builds a TensorDict for each call, so step a whole batch in one."
                code = _BATCHED if "Gym" in name else None
            return Finding(
                id="wrapper-overhead",
                measured=f"The wrapper {name} adds {duration(own_s / view.steps)} to each step, "
                f"where the simulator takes {duration(simulator_s / view.steps)}.",
                cost_s=own_s / len(view.simulating),
                where=view.where(lambda cost, name=name: cost.wrapper == name),  # type: ignore[misc]
                fix=fix,
                code=code,
            )
    return None


def render_in_loop(view: View) -> Finding | None:
    frames = sum(lane.count("render") for lane in (view.main, *view.workers))
    if frames < 3:
        return None
    cost_s = view.across(lambda lane: lane.seconds("render"))
    is_human = any(process.is_rendering_for_human for process in view.account.processes)
    held = ' With render_mode="human", each also waits for the frame rate.' * is_human
    return Finding(
        id="render-in-loop",
        measured=f"{frames:,} frames were drawn in {view.steps:,} steps.{held}",
        cost_s=cost_s,
        where=view.where(in_phase("render")),
        fix="Train without drawing, and watch a saved policy. If the frames are the observations, "
        "make them smaller, or skip some.",
        code="env = gymnasium.make(env_id, render_mode=None)  # And no env.render() in the loop.",
    )
