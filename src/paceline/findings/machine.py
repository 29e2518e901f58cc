"""Rules about cores and the GIL: costs that lie outside every span."""

from paceline.findings.view import View, off_cpu_s, ready_s
from paceline.timing.account import PHASES, Lane
from paceline.timing.evidence import Finding, Process
from paceline.timing.sections import duration

_WORKING = [phase for phase in PHASES if phase not in ("setup", "wait")]


def thread_oversubscription(view: View) -> Finding | None:
    processes, cores = view.account.processes, view.process.cores
    busy = [each for each in processes if each.compute_threads > 1]
    threads = sum(each.compute_threads for each in busy)
    if threads <= cores:
        return None

    def held_up_s(lane: Lane) -> float:
        if all(lane.name != each.name for each in busy):
            return 0.0
        return max(ready_s(lane), off_cpu_s(lane, "policy", "update"))

    each, is_own = max(1, cores // len(busy)), view.library == "paceline"
    return Finding(
        id="thread-oversubscription",
        measured=f"{threads} PyTorch or BLAS threads in {len(busy)} "
        f"process{'es' * (len(busy) > 1)} share {cores} core{'s' * (cores > 1)}.",
        cost_s=max(map(held_up_s, view.account.lanes)),
        where=view.where(lambda cost: cost.off_cpu_s > cost.seconds / 4 and cost.phase != "wait"),
        fix=f"Allow each process {each}, before NumPy or PyTorch is imported, and remove any "
        "torch.set_num_threads that asks for more.",
        code=f"PPO(env, threads={each})" if is_own else f'os.environ["OMP_NUM_THREADS"] = "{each}"',
        race=view.race(before=f"OMP_NUM_THREADS={each}", after=f"--threads {each}" * is_own),
    )


def cpu_contention(view: View) -> Finding | None:
    machine_s = view.process.machine_cpu_s
    if machine_s is None:
        return None
    others_s = machine_s - sum(process.cpu_s for process in view.account.processes)
    queued_s = max(
        ready_s(view.main) * view.has_started(view.main.process), view.in_simulators(ready_s)
    )
    if others_s < 0.25 * view.process.wall_s:
        return None
    return Finding(
        id="cpu-contention",
        measured=f"The job was ready to run but had no core for {duration(queued_s)}. Other "
        f"programs used {others_s / (view.process.wall_s or 1):.1f} of its "
        f"{view.process.cores} core{'s' * (view.process.cores > 1)}.",
        cost_s=min(queued_s, others_s),
        fix="Stop the other programs, run fewer jobs at once, or lower the others' priority.",
        code="ps -eo pcpu,pid,args --sort=-pcpu | head\nrenice -n 19 -p PID",
    )


def background_thread(view: View) -> Finding | None:
    findings = (_background_thread(view, each) for each in view.account.processes)
    return max(filter(None, findings), key=lambda each: each.cost_s or 0, default=None)


def _background_thread(view: View, process: Process) -> Finding | None:
    lanes = [lane for lane in view.account.lanes if lane.process == process.name and lane.usage]
    stepping = [lane for lane in lanes if lane.count("env_step")]
    others = [lane for lane in lanes[1:] if not lane.count("env_step") + lane.count("update")]
    others = [lane for lane in others if "thread paceline" not in lane.name]  # Those free the GIL.
    if not stepping or not others:
        return None
    thread = max(others, key=_cpu_s)
    used_s, held_up_s = sum(map(_cpu_s, others)), off_cpu_s(stepping[0], *_WORKING)
    if process.gil_held_s is not None and process.gil_held_s < used_s / 2:
        return None  # It computes without the GIL.
    return Finding(
        id="background-thread",
        measured=f"The {thread.name} ran for {duration(_cpu_s(thread))}, and meanwhile "
        f"{stepping[0].name} was off the CPU for {duration(held_up_s)}, waiting for the GIL. No "
        "span shows this.",
        cost_s=min(used_s, held_up_s),
        where=view.where(lambda cost: cost.off_cpu_s < cost.seconds * 0.9, [thread]),
        fix="Move that work to a process, or do less of it.",
        code="queue = multiprocessing.Queue()\n"
        "multiprocessing.Process(target=work, args=(queue,), daemon=True).start()",
    )


def _cpu_s(lane: Lane) -> float:
    return lane.usage.cpu_s if lane.usage else 0.0
