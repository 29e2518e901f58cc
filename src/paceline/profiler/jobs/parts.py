"""The folder in which each child process saves its account, and the joining of those accounts.

One child's account is a "part" of the job's. A child is "in lock step" if it is the worker of a
vector environment, which takes each step at its parent's request.
"""

import copy
import os
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from paceline.base.files import replace_file
from paceline.timing.account import Account, Lane, Moment, add_lane
from paceline.timing.recording.recorder import rename_process

LAUNCH_OPTIONS_FILE = "launch.json"

_MAX_SEPARATE_PROCESSES = 64
_POOLED_NAME = "other processes"
_IDLE_CPU_SHARE = 0.2
_LOCK_STEP_WAITS_PER_STEP = 0.9


class LaunchOptions(NamedTuple):
    """What `paceline profile` leaves in the parts folder for the program's first process."""

    command: list[str]
    shown_path: str
    """The profile's folder, as the report names it to the user."""
    seconds: float | None
    """Stop the program after this many seconds of stepping."""


class _Part(msgspec.Struct):
    account: Account
    is_final: bool


class PartsFolder:
    """Children write their parts here, and the job's leader reads and joins them.

    Two empty files serve as flags between the processes: `running` and `stepping`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._running_flag = path / "running"
        self._stepping_flag = path / "stepping"
        self._own_name = f"{time.time_ns()}-{os.getpid()}"
        self._parts: dict[str, _Part] = {}
        """The latest part of each child, by a name that sorts by the child's start."""
        self._pooled = Account(lanes=[Lane(_POOLED_NAME, process=_POOLED_NAME)])
        """The sum of the finished children that were too many to keep apart."""
        self._pooled_steps_in_lock_step = 0

    def begin_job(self) -> None:
        self._running_flag.touch()

    def end_job(self) -> None:
        """Ask every process to finish its account."""
        self._running_flag.unlink(missing_ok=True)

    def has_job_ended(self) -> bool:
        return not self._running_flag.exists()

    def mark_stepping(self) -> None:
        self._stepping_flag.touch()

    def has_any_process_stepped(self) -> bool:
        return self._stepping_flag.exists()

    def write(self, account: Account, is_final: bool) -> None:
        """Replace this process's part, atomically."""
        draft = self.path / f"{self._own_name}.draft"
        draft.write_bytes(msgspec.msgpack.encode(_Part(account, is_final)))
        replace_file(draft, draft.with_suffix(".part"))

    def read(self) -> None:
        """Load the latest part of every child."""
        for path in sorted(self.path.glob("*.part")):
            part = msgspec.msgpack.decode(path.read_bytes(), type=_Part)
            self._parts[path.stem] = part
            if part.is_final:
                path.unlink()
                if len(self._parts) > _MAX_SEPARATE_PROCESSES:
                    self._pool(self._parts.pop(path.stem).account)

    def unfinished_pids(self) -> list[int]:
        """Return the ids of the processes whose parts were not final at the last `read`."""
        names = (name for name, part in self._parts.items() if not part.is_final)
        return [int(name.partition("-")[2]) for name in names]

    def _pool(self, child: Account) -> None:
        lane = child.lanes[0]
        _detect_lock_step(lane)
        if lane.is_lock_step:
            self._pooled_steps_in_lock_step += child.steps
        else:
            self._pooled.steps += child.steps
        self._pooled.lanes[0].merge(msgspec.structs.replace(lane, costs=[], traced_lines=[]))

    def join(self, leader: Account) -> Account:
        """Return the account of the whole job, given that of its first process."""
        whole = copy.deepcopy(leader)
        children = [copy.deepcopy(self._parts[name].account) for name in sorted(self._parts)]
        children = [child for child in children if not _is_idle(child, leader.wall_s)]
        independent_steps = self._pooled.steps
        steps_in_lock_step = self._pooled_steps_in_lock_step
        for child in children:
            _detect_lock_step(child.lanes[0])
            if child.lanes[0].is_lock_step:
                steps_in_lock_step += child.steps
            else:
                independent_steps += child.steps
        _set_evaluation_workers_apart(children, leader)
        for number, child in enumerate(children, 1):
            _add_child(whole, child, f"process {number}")
        if self._pooled.lanes[0].phases:
            add_lane(whole, self._pooled.lanes[0])
        # A vector environment in the leader has already counted the steps of its workers.
        steps_in_lock_step -= leader.evaluation_steps
        whole.steps = independent_steps + max(leader.steps, steps_in_lock_step)
        busiest = max(children, key=lambda child: child.steps, default=leader)
        if not leader.steps and busiest.steps:
            _borrow_history(whole, busiest)
        return whole


def _add_child(whole: Account, child: Account, name: str) -> None:
    if not child.steps and not child.lanes[0].count("update"):
        child.lanes[0].relabel("setup", "other")  # It was not preparing to step or to update.
    rename_process(child, name)
    whole.training = whole.training or child.training
    whole.evaluation_steps += child.evaluation_steps
    whole.lanes += child.lanes
    whole.processes += child.processes
    whole.notes += [note for note in child.notes if note not in whole.notes]


def _set_evaluation_workers_apart(children: list[Account], leader: Account) -> None:
    """Find the workers of a vector that took just the evaluation's steps. They do not train."""
    vectors: dict[int, list[Lane]] = {}
    for child in children:
        if child.lanes[0].is_lock_step:  # A vector's workers all take as many steps.
            vectors.setdefault(child.steps, []).append(child.lanes[0])
    for steps, lanes in vectors.items():
        if steps * len(lanes) == leader.evaluation_steps:
            for lane in lanes:
                lane.is_lock_step = False
                for phase in ("env_step", "env_reset", "render"):
                    lane.relabel(phase, "other")


def _borrow_history(whole: Account, child: Account) -> None:
    """Give a job whose leader never stepped a child's timeline, scaled to the job's steps."""
    scale = whole.steps / child.steps
    whole.timeline = [
        Moment(round(moment.steps * scale), moment.phases_s, moment.counts)
        for moment in child.timeline
    ]
    if not whole.minibatches.means_s:
        whole.minibatches = child.minibatches


def _detect_lock_step(lane: Lane) -> None:
    """Mark a lane that waits before nearly every step as being in lock step.

    Such a worker has no policy and no updates: between its steps it only handles messages.
    """
    steps = lane.count("env_step")
    lane.is_lock_step = steps > 0 and lane.count("wait") >= _LOCK_STEP_WAITS_PER_STEP * steps
    if lane.is_lock_step:
        lane.relabel("policy", "other")
        lane.relabel("update", "other")


def _is_idle(child: Account, job_wall_s: float) -> bool:
    """Whether a child did next to nothing, as a resource tracker or a fork server does."""
    has_worked = child.steps or child.spans or child.lanes[0].count("update")
    return not has_worked and child.processes[0].cpu_s < _IDLE_CPU_SHARE * job_wall_s
