"""A profiled job: the process that leads it, and the children that follow it.

A forked child finds the job in memory. Any other Python child finds it in its environment, through
the `sitecustomize` module in `boot/`.
"""

import contextlib
import functools
import os
import shutil
import threading
import time
from pathlib import Path
from time import perf_counter

from paceline.findings import diagnose
from paceline.profiler import exits
from paceline.profiler.parts import PartsFolder
from paceline.profiler.tracker import Tracker
from paceline.runs.profile import write_profile
from paceline.runs.status import Presence, uncaught_error
from paceline.timing.account import Account
from paceline.timing.processes import start_of

_SAVE_EVERY_S, _SAVING_SHARE, _FINISH_S = 1.0, 0.003, 2.0
_NO_STEPS = (
    "No environment was stepped, so there are no phases to tell apart. paceline sees subclasses of "
    "the environments of Gymnasium, Gym, dm_env, SB3 and TorchRL."
)

_members: list["Member"] = []
"""This process's, innermost profile last."""


class Member:
    """A process of a job. It saves its part now and then, and when it ends."""

    def __init__(self, parts: Path) -> None:
        self.parts = PartsFolder(parts)
        self.tracker = Tracker(self._on_turn)
        self._lock = threading.RLock()
        self._next_save_at, self._is_stepping, self._is_finished = 0.0, False, False

    def start(self) -> None:
        for outer in _members[-1:]:
            outer.tracker.is_paused = True
        _members.append(self)
        _follow_forks()
        self.tracker.start()

    def finish(self) -> None:
        with self._lock:
            if not self._is_finished:
                self._is_finished = True
                self._save(self.tracker.stop(), is_final=True)

    def _on_turn(self) -> None:
        if self.parts.is_over():
            self.finish()
        self._save_if_due()

    def _save_if_due(self) -> None:
        with self._lock:
            if self._is_finished:
                return
            if self.tracker.steps and not self._is_stepping:
                self._is_stepping, self._next_save_at = True, 0
                self.parts.stepping.touch()
            if perf_counter() >= self._next_save_at:
                start = time.thread_time()
                self._save(self.tracker.account(), is_final=False)
                pause_s = max(_SAVE_EVERY_S, (time.thread_time() - start) / _SAVING_SHARE)
                self._next_save_at = perf_counter() + pause_s

    def _save(self, account: Account, is_final: bool) -> None:
        with contextlib.suppress(FileNotFoundError):  # This process has outlived the job.
            self.parts.write(account, is_final)


class Leader(Member):
    """The first process. It joins the parts, and writes `profile` if there is to be one."""

    def __init__(self, parts: Path, profile: Path | None, command: list[str]) -> None:
        super().__init__(parts)
        self.parts.begin()
        self._profile, self._command = profile, command
        self._presence = None if profile is None else Presence(profile.parent)
        self.account = Account()
        """The whole job's, once it has finished."""

    def _on_turn(self) -> None:
        self._save_if_due()
        if self._presence is not None:
            self._presence.beat()

    def _save(self, account: Account, is_final: bool) -> None:
        if is_final:
            self._hear_the_children_out()
        else:
            self.parts.read()
        if not is_final and self._profile is None:
            return
        self.account = whole = self.parts.join(account)
        whole.command = self._command
        if not whole.steps and is_final:
            whole.lanes[0].relabel("setup", "other")
            whole.notes.insert(0, _NO_STEPS)
        whole.findings = diagnose(whole)
        if self._profile is not None:
            write_profile(self._profile, whole)
        if self._presence is not None and is_final:
            self._presence.end(uncaught_error())

    def _hear_the_children_out(self) -> None:
        self.parts.end()
        deadline = perf_counter() + _FINISH_S
        while set(map(start_of, self.parts.read())) - {None} and perf_counter() < deadline:
            time.sleep(0.02)
        self.parts.read()
        shutil.rmtree(self.parts.path, ignore_errors=True)


def leave(member: Member, account: Account) -> bool:
    """Hand the hooks back to the profile around this one. Returns whether there is one."""
    _members.remove(member)
    for outer in _members[-1:]:
        outer.tracker.resume(account)
    return bool(_members)


def follow(parts: Path) -> None:
    """Join a job as a child."""
    member = Member(parts)
    if not member.parts.is_over():
        member.start()
        member.parts.write(member.tracker.account(), is_final=False)
        exits.at_any_exit(member.finish)


@functools.cache
def _follow_forks() -> None:
    def in_child() -> None:
        inherited, _members[:] = _members[:], []
        exits.forget()
        for member in inherited:
            member.tracker.abandon()
        for member in inherited[-1:]:
            follow(member.parts.path)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_child)
