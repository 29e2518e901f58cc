"""Rules about the environment: its steps, resets, wrappers and rendering."""

import shlex
from collections import defaultdict

from paceline.findings.machine import background_thread
from paceline.findings.view import (
    AccountView,
    count_of_cores,
    in_phase,
    off_cpu_s,
    sampled_s,
)
from paceline.settings.recipes import atari_game
from paceline.timing.account import Lane
from paceline.timing.data.evidence import Cost, Finding, Training
from paceline.timing.display.sections import duration

_SLOW_STEP_S = 100e-6
_SLOW_STEP_SHARE = 0.6
_MIN_WORKERS_IF_WAITING = 8
"""A step that waits needs no core, so it gains from more workers than there are cores."""

_SB3_DQN_UPDATES_PER_STEP = 0.25

_SLOW_RESET_S = 500e-6
_SLOW_RESET_IN_STEPS = 5
_MIN_RESETS_PER_LANE = 3

_SLOW_WRAPPER_S = 10e-6
_TORCHRL_ADAPTERS = ("GymEnv", "GymWrapper", "DMControlEnv", "DMControlWrapper", "SerialEnv")
"""TorchRL needs these wrappers, so the fix cannot be to drop them. They count as one."""

_MIN_FRAMES = 3

_BATCHED_ADAPTER_CODE = "GymWrapper(gymnasium.vector.SyncVectorEnv([make_gymnasium_env] * 8))"
_WORKERS_CODE = {
    "paceline": "{agent}(env, n_envs={n}, workers={n}{more})",
    "stable_baselines3": "make_vec_env(make_env, n_envs={n}, vec_env_cls=SubprocVecEnv)",
    "torchrl": "ParallelEnv({n}, make_env)",
    None: "gymnasium.vector.AsyncVectorEnv([make_env] * {n})",
}


def slow_env(view: AccountView) -> Finding | None:
    """The simulator's step is slow, and takes most of the run."""
    cost_s, waiting_s = _simulator_times(view)
    n_lanes = len(view.simulator_lanes)
    step_s = cost_s * n_lanes / view.steps
    share = min(1, cost_s / view.working_s)
    if share < _SLOW_STEP_SHARE or step_s < _SLOW_STEP_S:
        return None

    if view.account.training is not None and view.account.training.is_unity:
        return Finding(
            id="slow-env",
            measured=f"The game takes {duration(step_s)} for each decision.",
            cost_s=cost_s,
            fix="Put more training areas in the scene, so that a message holds more decisions. Or "
            "run more players of a build with n_envs, or raise time_scale. Unity's Profiler shows "
            "what a frame costs.",
        )

    mostly_waits = waiting_s > cost_s / 2
    if view.simulator_lanes[0].usage is None:
        activity = "may compute or wait, which this system does not tell"
    else:
        activity = "waits on something outside" if mostly_waits else "computes"

    cores = view.main_process.cores
    n_workers = max(_MIN_WORKERS_IF_WAITING, 2 * n_lanes) if mostly_waits else cores
    code = race = None
    if n_workers > n_lanes:
        speedup = 1 / (1 - share + share * n_lanes / n_workers)  # This is Amdahl's law.
        fix = (
            f"Step {n_workers} copies in {n_workers} workers, for up to {speedup:.1f} times the "
            "speed. Or make the step cheaper."
        )
        code, race = _with_workers(view, n_workers)
    else:
        fix = (
            f"Make the step cheaper. More workers need more than the {count_of_cores(cores)} that "
            "the job may use."
        )
    training = view.account.training
    if training is not None and (advice := _learn_more_from_each_step(training)):
        sentences, arguments = advice
        fix += f" {sentences}"
        code = "\n".join(filter(None, [code, f"{view.agent}(env, {arguments})"]))
    if not view.has_samples:
        fix += f" To see its costliest lines, run `{_profile_command(training)}`"
    return Finding(
        id="slow-env",
        measured=f"The environment's step takes {duration(step_s)}, and {activity}.",
        cost_s=cost_s,
        where=view.where(_is_simulator_step, view.simulator_lanes),
        fix=fix,
        code=code,
        race=race,
    )


def _profile_command(training: Training | None) -> str:
    """An environment that was passed as an object has no name, so its script must be profiled."""
    if training is None or not training.env_arguments:
        return "paceline profile YOUR_SCRIPT.py"
    return shlex.join(["paceline", "profile", *training.env_arguments])


def _with_workers(view: AccountView, n: int) -> tuple[str | None, str | None]:
    """Return the code that steps `n` copies in `n` workers, and the race that proves the gain."""
    if view.library == "pettingzoo":  # It has no vector environment of its own.
        return None, None
    flags = f"--n-envs {n} --workers {n}"
    more = ""
    training = view.account.training
    if training is not None and training.updates_per_step is not None:
        # A count of updates for each pause would be spread over more steps, and learn less.
        ratio = f"{training.updates_per_step:g} per step"
        flags += f' --gradient-steps "{ratio}"'
        more = f', gradient_steps="{ratio}"'
    template = _WORKERS_CODE.get(view.library, _WORKERS_CODE[None])
    code = template.format(agent=view.agent, n=n, more=more)
    takes_flags = "train" in view.account.command and view.library == "paceline"
    return code, view.race_command(flags=flags) if takes_flags else None


def _faster_recipe(training: Training) -> tuple[str, str] | None:
    """Advise a run of PPO, unless its recipe is already made for speed or for its kind of game."""
    if training.recipe in ("fast", "atari-fast", "mpe", "ml-agents"):
        return None
    if any(map(atari_game, training.env_arguments)):
        return "The recipe atari-fast is tuned for score per second.", 'recipe="atari-fast"'
    sentences = (
        "The recipe fast (--recipe fast) takes a worker for each core, and is tuned for return per "
        "second."
    )
    if not training.env_arguments:
        sentences += " It needs a function that makes the environment."
    return sentences, 'recipe="fast"'


def _learn_more_from_each_step(training: Training) -> tuple[str, str] | None:
    """Advise a recipe, or more updates. Return the sentences and the arguments."""
    if training.algo == "ppo":
        return _faster_recipe(training)
    rate = training.updates_per_step
    if rate is None or training.recipe == "sb3":
        return None
    now = f"Costly steps call for more updates per step than this run's {rate:g}."
    if training.algo == "dqn":
        more = max(1.0, 2 * rate)
        return (
            f"{now} The recipe sb3, which is SB3's defaults, makes only "
            f"{_SB3_DQN_UPDATES_PER_STEP}. So with either recipe, raise gradient_steps to learn "
            "more from each step.",
            f'gradient_steps="{more:g} per step"',
        )
    sentences = (
        f"{now} The recipe sb3 makes 1, on larger networks, and so learns more from each step. "
        "gradient_steps=-1 keeps that rate for any n_envs."
    )
    arguments = 'recipe="sb3", gradient_steps=-1'
    if training.algo == "td3":
        sentences += " That recipe explores with no noise, so give action_noise too."
        arguments += ', action_noise="normal 0.1"'
    return sentences, arguments


def _simulator_times(view: AccountView) -> tuple[float, float]:
    """Return the time of the simulator's steps, and how much of that they spent waiting.

    Both leave out what other rules explain: wrappers, logging, and waiting for the GIL.
    """
    thread_finding = background_thread(view)
    gil_wait_s = (thread_finding.cost_s or 0.0) if thread_finding else 0.0

    def delayed_s(lane: Lane) -> float:
        return min(off_cpu_s(lane, "env_step"), gil_wait_s)

    def step_s(lane: Lane) -> float:
        overhead_s = sampled_s(lane, _is_step_overhead)
        return lane.seconds("env_step") - overhead_s - delayed_s(lane)

    def waiting_s(lane: Lane) -> float:
        return off_cpu_s(lane, "env_step") - delayed_s(lane)

    return view.mean_over_simulators(step_s), view.mean_over_simulators(waiting_s)


def _is_simulator_step(cost: Cost) -> bool:
    return cost.phase == "env_step" and not cost.wrapper and cost.cause != "logging"


def _is_step_overhead(cost: Cost) -> bool:
    return cost.phase == "env_step" and not _is_simulator_step(cost)


def slow_reset(view: AccountView) -> Finding | None:
    """A typical reset is slow, both in itself and compared with a step."""
    lanes = view.simulator_lanes
    n_resets = sum(lane.count("env_reset") for lane in lanes)
    if n_resets < _MIN_RESETS_PER_LANE * len(lanes):
        return None
    total_s = sum(_typical_resets_s(lane) for lane in lanes)
    reset_s = total_s / n_resets
    step_s = sum(lane.seconds("env_step") for lane in lanes) / view.steps
    if reset_s < max(_SLOW_RESET_S, _SLOW_RESET_IN_STEPS * step_s):
        return None
    if view.lock_step_workers:  # One worker's reset holds up all the others.
        cost_s = min(total_s, view.main_lane.seconds("wait"))
    else:
        cost_s = total_s / len(lanes)
    return Finding(
        id="slow-reset",
        measured=f"Each of {n_resets:,} resets takes {duration(reset_s)}, and a step "
        f"{duration(step_s)}.",
        cost_s=cost_s,
        where=view.where(in_phase("env_reset"), lanes),
        fix="Build and load once, and let reset only restore the state.",
        code="@functools.cache\ndef load_world(name):  # What reset builds each time.\n    ...",
    )


def _typical_resets_s(lane: Lane) -> float:
    """The time of a lane's resets, with the longest one replaced by the mean of the others.

    The longest may be the reset that builds the simulator, which happens only once.
    """
    resets = lane.phases.get("env_reset")
    if resets is None or resets.count < 2:
        return 0.0
    return (resets.total_s - resets.max_s) * resets.count / (resets.count - 1)


def wrapper_overhead(view: AccountView) -> Finding | None:
    """One wrapper is slow, and takes at least half as long as the simulator."""
    seconds_by_wrapper: dict[str, float] = defaultdict(float)
    for lane in view.simulator_lanes:
        for cost in lane.costs:
            if cost.phase == "env_step" and cost.cause != "logging":
                seconds_by_wrapper[cost.wrapper] += cost.seconds
    simulator_s = seconds_by_wrapper.pop("", 0)
    groups = [[name] for name in seconds_by_wrapper if name not in _TORCHRL_ADAPTERS]
    groups.append([name for name in _TORCHRL_ADAPTERS if name in seconds_by_wrapper])
    names = max(groups, key=lambda group: sum(seconds_by_wrapper[name] for name in group))
    wrapper_s = sum(seconds_by_wrapper[name] for name in names)
    name = " inside ".join(names)
    if wrapper_s / view.steps < _SLOW_WRAPPER_S or wrapper_s < simulator_s / 2:
        return None
    if names[0] in _TORCHRL_ADAPTERS:
        fix = "It builds a TensorDict for each call, so step a whole batch in one."
        code = _BATCHED_ADAPTER_CODE if "Gym" in name else None
    else:
        fix = f"Drop {name}, make it cheaper, or do its work once for a whole batch."
        code = f"# env = {name}(env)"
    return Finding(
        id="wrapper-overhead",
        measured=f"The wrapper {name} adds {duration(wrapper_s / view.steps)} to each step, "
        f"where the simulator takes {duration(simulator_s / view.steps)}.",
        cost_s=wrapper_s / len(view.simulator_lanes),
        where=view.where(lambda cost: cost.wrapper in names),
        fix=fix,
        code=code,
    )


def render_in_loop(view: AccountView) -> Finding | None:
    """The program draws frames while it trains."""
    frames = sum(lane.count("render") for lane in (view.main_lane, *view.workers))
    if frames < _MIN_FRAMES:
        return None
    measured = f"{frames:,} frames were drawn in {view.steps:,} steps."
    if any(process.is_rendering_for_human for process in view.account.processes):
        measured += ' With render_mode="human", each also waits for the frame rate.'
    return Finding(
        id="render-in-loop",
        measured=measured,
        cost_s=view.main_plus_mean_worker(lambda lane: lane.seconds("render")),
        where=view.where(in_phase("render")),
        fix="Train without drawing, and watch a saved policy. If the frames are the observations, "
        "make them smaller, or skip some.",
        code="env = gymnasium.make(env_id, render_mode=None)  # And no env.render() in the loop.",
    )
