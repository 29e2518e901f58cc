"""Rules about waiting for a core or for the GIL, which no phase or span shows by itself."""

from paceline.findings.view import AccountView, count_of_cores, off_cpu_s, queued_s
from paceline.timing.account import PHASES, Lane
from paceline.timing.data.evidence import Cost, Finding, Process, Usage
from paceline.timing.display.sections import duration

_BUSY_PHASES = [phase for phase in PHASES if phase not in ("setup", "wait")]
_MIN_CORES_OF_OTHER_PROGRAMS = 0.25


def thread_oversubscription(view: AccountView) -> Finding | None:
    """More PyTorch or BLAS threads are busy, over all processes, than there are free cores."""
    cores = view.main_process.cores
    threaded = [process for process in view.account.processes if process.compute_threads > 1]
    threads = sum(process.compute_threads for process in threaded)
    other_cores = _cores_of_other_programs(view)
    if not threaded or threads <= cores - other_cores:
        return None
    names = {process.name for process in threaded}
    lanes = [lane for lane in view.account.lanes if lane.name in names]
    if threads > cores:
        delays_s = [max(queued_s(lane), off_cpu_s(lane, "policy", "update")) for lane in lanes]
    else:
        delays_s = [_stalled_s(lane.usage) for lane in lanes if lane.usage]
    allowed = max(1, int(cores - other_cores) // len(threaded))
    if view.library == "paceline":
        code = f"{view.agent}(env, threads={allowed})"
        flags = f"--threads {allowed}"
    else:
        code = f'os.environ["OMP_NUM_THREADS"] = "{allowed}"'
        flags = ""
    processes = "1 process" if len(threaded) == 1 else f"{len(threaded)} processes"
    measured = f"{threads} PyTorch or BLAS threads in {processes} share {count_of_cores(cores)}."
    if other_cores:
        measured += (
            f" Other programs used {other_cores:.1f} of those, and whenever one thread has no "
            "core, the rest wait for it."
        )
    return Finding(
        id="thread-oversubscription",
        measured=measured,
        cost_s=max(delays_s, default=0.0),
        where=view.where(_is_often_off_cpu),
        fix=f"Allow each process {allowed}, before NumPy or PyTorch is imported, and remove any "
        "torch.set_num_threads that asks for more.",
        code=code,
        race=view.race_command(variable=f"OMP_NUM_THREADS={allowed}", flags=flags),
    )


def _stalled_s(usage: Usage) -> float:
    """How long a thread or one of its pool was queued, taking the two to be independent.

    Without its pool the thread might still be queued, so its own part counts only up to the pool's.
    """
    pool_s = min(usage.pool_ready_s, usage.wall_s)
    own_s = min(usage.ready_s or 0.0, pool_s)
    return own_s + pool_s * (1 - own_s / (usage.wall_s or 1))


def _cores_of_other_programs(view: AccountView) -> float:
    """How many of the job's cores other programs used on average. A small amount counts as 0."""
    process = view.main_process
    if process.machine_cpu_s is None:
        return 0.0
    own_cpu_s = sum(each.cpu_s for each in view.account.processes)
    cores = (process.machine_cpu_s - own_cpu_s) / (process.wall_s or 1)
    return cores if cores >= _MIN_CORES_OF_OTHER_PROGRAMS else 0.0


def _is_often_off_cpu(cost: Cost) -> bool:
    return cost.off_cpu_s > cost.seconds / 4 and cost.phase != "wait"


def cpu_contention(view: AccountView) -> Finding | None:
    """The job waits for a core while other programs use the cores."""
    process = view.main_process
    other_programs_cores = _cores_of_other_programs(view)
    if not other_programs_cores:
        return None
    without_core_s = view.mean_over_simulators(queued_s)
    if view.is_past_setup(view.main_lane.process):
        without_core_s = max(without_core_s, queued_s(view.main_lane))
    return Finding(
        id="cpu-contention",
        measured=f"The job was ready to run but had no core for {duration(without_core_s)}. Other "
        f"programs used {other_programs_cores:.1f} of its {count_of_cores(process.cores)}.",
        cost_s=min(without_core_s, other_programs_cores * process.wall_s),
        fix="Stop the other programs, run fewer jobs at once, or lower the others' priority.",
        code="ps -eo pcpu,pid,args --sort=-pcpu | head\nrenice -n 19 -p PID",
    )


def background_thread(view: AccountView) -> Finding | None:
    """Another thread holds the GIL, so the thread that steps the environment has to wait."""
    by_process = (_background_thread_in(process, view) for process in view.account.processes)
    findings = [finding for finding in by_process if finding is not None]
    return max(findings, key=lambda finding: finding.cost_s or 0, default=None)


def _background_thread_in(process: Process, view: AccountView) -> Finding | None:
    lanes = [lane for lane in view.account.lanes if lane.process == process.name and lane.usage]
    stepping = next((lane for lane in lanes if lane.count("env_step")), None)
    background = [lane for lane in lanes[1:] if _is_background(lane)]
    if view.account.training is not None and view.account.training.is_unity:
        # This is gRPC's thread. It runs while the stepping one has to wait for the player anyway.
        background = [lane for lane in background if not lane.name.endswith("(_serve)")]
    if stepping is None or not background:
        return None
    background_cpu_s = sum(_cpu_s(lane) for lane in background)
    if process.gil_held_s is not None and process.gil_held_s < background_cpu_s / 2:
        return None  # The background threads compute without holding the GIL.
    busiest = max(background, key=_cpu_s)
    delayed_s = off_cpu_s(stepping, *_BUSY_PHASES)
    return Finding(
        id="background-thread",
        measured=f"The {busiest.name} ran for {duration(_cpu_s(busiest))}, and meanwhile "
        f"{stepping.name} was off the CPU for {duration(delayed_s)}, waiting for the GIL. No "
        "span shows this.",
        cost_s=min(background_cpu_s, delayed_s),
        where=view.where(_is_not_idle, [busiest]),
        fix="Move that work to a process, or do less of it.",
        code="queue = multiprocessing.Queue()\n"
        "multiprocessing.Process(target=work, args=(queue,), daemon=True).start()",
    )


def _is_background(lane: Lane) -> bool:
    """Whether a thread neither steps nor learns, and is not paceline's, which releases the GIL."""
    does_rl_work = lane.count("env_step") or lane.count("update")
    return not does_rl_work and "thread paceline" not in lane.name


def _is_not_idle(cost: Cost) -> bool:
    return cost.off_cpu_s < cost.seconds * 0.9


def _cpu_s(lane: Lane) -> float:
    return lane.usage.cpu_s if lane.usage else 0.0
