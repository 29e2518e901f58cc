"""The folder in which child processes leave their accounts, and how those become one."""

import copy
import os
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from paceline.timing.account import Account, Lane, Moment, add_lane
from paceline.timing.recorder import rename_process

MAX_PROCESSES = 64
ORDERS = "orders.json"
_OTHERS = "other processes"
_IDLE, _LOCK_STEP = 0.2, 0.9


class Orders(NamedTuple):
    """What `paceline profile` tells the program's first process."""

    command: list[str]
    shown_path: str
    seconds: float | None


class _Part(msgspec.Struct):
    account: Account
    is_final: bool


class PartsFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.stepping, self._running = path / "stepping", path / "running"
        """The first exists once any process has stepped."""
        self._own = f"{time.time_ns()}-{os.getpid()}"
        self._parts: dict[str, _Part] = {}
        self._pooled = Account(lanes=[Lane(_OTHERS, process=_OTHERS)])
        self._pooled_lock_steps = 0

    def begin(self) -> None:
        self._running.touch()

    def end(self) -> None:
        """Ask every process to finish its account."""
        self._running.unlink(missing_ok=True)

    def is_over(self) -> bool:
        return not self._running.exists()

    def write(self, account: Account, is_final: bool) -> None:
        draft = self.path / f"{self._own}.draft"
        draft.write_bytes(msgspec.msgpack.encode(_Part(account, is_final)))
        draft.replace(draft.with_suffix(".part"))

    def read(self) -> list[int]:
        """Take in what is new. Returns the ids of the processes whose parts are not final."""
        for path in sorted(self.path.glob("*.part")):
            part = self._parts[path.stem] = msgspec.msgpack.decode(path.read_bytes(), type=_Part)
            if part.is_final:
                path.unlink()
                if len(self._parts) > MAX_PROCESSES:
                    self._pool(self._parts.pop(path.stem).account)
        return [
            int(key.partition("-")[2]) for key, part in self._parts.items() if not part.is_final
        ]

    def _pool(self, child: Account) -> None:
        if _mark_lock_step(child):
            self._pooled_lock_steps += child.steps
        else:
            self._pooled.steps += child.steps
        self._pooled.lanes[0].merge(msgspec.structs.replace(child.lanes[0], costs=[]))

    def join(self, own: Account) -> Account:
        """The account of the whole job, from that of the first process."""
        whole = copy.deepcopy(own)
        children = [copy.deepcopy(self._parts[key].account) for key in sorted(self._parts)]
        children = [each for each in children if not _is_idle(each, own.wall_s)]
        lock_steps, whole.steps = self._pooled_lock_steps, self._pooled.steps
        for number, child in enumerate(children, 1):
            if _mark_lock_step(child):
                lock_steps += child.steps
            else:
                whole.steps += child.steps
            if not child.steps and not child.lanes[0].count("update"):
                child.lanes[0].relabel("setup", "other")
            rename_process(child, f"process {number}")
            whole.lanes += child.lanes
            whole.processes += child.processes
            whole.notes += [note for note in child.notes if note not in whole.notes]
        if self._pooled.lanes[0].phases:
            add_lane(whole, self._pooled.lanes[0])
        # A vector environment has counted the steps that its workers took for it.
        whole.steps += max(own.steps, lock_steps)
        busiest = max(children, key=lambda each: each.steps, default=own)
        if not own.steps and busiest.steps:
            scale = whole.steps / busiest.steps
            whole.timeline = [Moment(round(m.steps * scale), m.phases_s) for m in busiest.timeline]
            if not own.minibatches.means_s:
                whole.minibatches = busiest.minibatches
        return whole


def _mark_lock_step(child: Account) -> bool:
    """Whether it waits before each step. The rest of its gaps is then messages, and no policy."""
    lane = child.lanes[0]
    lane.is_lock_step = lane.count("wait") >= _LOCK_STEP * lane.count("env_step") > 0
    if lane.is_lock_step:
        lane.relabel("policy", "other")
        lane.relabel("update", "other")
    return lane.is_lock_step


def _is_idle(child: Account, wall_s: float) -> bool:
    """As a resource tracker or a fork server is."""
    has_work = child.steps or child.spans or child.lanes[0].count("update")
    return not has_work and child.processes[0].cpu_s < _IDLE * wall_s
