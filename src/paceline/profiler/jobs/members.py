"""The processes of a profiled job: the first, which leads it, and the children that join it.

A forked child finds the job in memory. Any other Python child finds it in its environment
variables, through the `sitecustomize` module in `boot/`.
"""

import contextlib
import functools
import os
import shutil
import threading
import time
from pathlib import Path
from time import perf_counter

from paceline.base.processes.table import start_time_of
from paceline.findings import diagnose
from paceline.profiler.jobs import exits
from paceline.profiler.jobs.parts import PartsFolder
from paceline.profiler.monitoring.monitor import ProcessMonitor
from paceline.runs.locks import FolderClaim
from paceline.runs.profile import write_profile
from paceline.runs.status import Heartbeat, is_clean_exit
from paceline.timing.account import Account

_MIN_SAVE_INTERVAL_S = 1.0
_MAX_SAVING_SHARE = 0.003
"""Saves are spaced out so that they take no more than this share of the time."""
_WAIT_FOR_CHILDREN_S = 2.0
_NO_STEPS_NOTE = (
    "No environment was stepped, so there are no phases to tell apart. paceline sees subclasses of "
    "the environments of Gymnasium, Gym, PettingZoo, dm_env, SB3 and TorchRL."
)

_memberships: list["JobMember"] = []
"""This process's member of each job that it is in. Profiles can nest, and the innermost is last."""


class JobMember:
    """Profiles this process for a job. It saves its part at intervals, and when it finishes."""

    def __init__(self, parts_path: Path) -> None:
        self.parts = PartsFolder(parts_path)
        self.monitor = ProcessMonitor(self._on_poll)
        self._lock = threading.RLock()
        self._next_save_at = 0.0
        self._has_stepped = False
        self._is_finished = False

    def start(self) -> None:
        if _memberships:
            _memberships[-1].monitor.is_paused = True
        _memberships.append(self)
        _follow_forks()
        self.monitor.start()

    def finish(self) -> None:
        with self._lock:
            if not self._is_finished:
                self._is_finished = True
                self._save(self.monitor.stop(), is_final=True)

    def _on_poll(self) -> None:
        if self.parts.has_job_ended():
            self.finish()
        self._save_if_due()

    def _save_if_due(self) -> None:
        with self._lock:
            if self._is_finished:
                return
            if self.monitor.steps and not self._has_stepped:
                self._has_stepped = True
                self._next_save_at = 0
                self.parts.mark_stepping()
            if perf_counter() >= self._next_save_at:
                cpu_before_s = time.thread_time()
                self._save(self.monitor.account(), is_final=False)
                saving_s = time.thread_time() - cpu_before_s
                interval_s = max(_MIN_SAVE_INTERVAL_S, saving_s / _MAX_SAVING_SHARE)
                self._next_save_at = perf_counter() + interval_s

    def _save(self, account: Account, is_final: bool) -> None:
        with contextlib.suppress(FileNotFoundError):  # This process has outlived the job.
            self.parts.write(account, is_final)


class JobLeader(JobMember):
    """The job's first process. It joins the parts, and writes them to `profile_path` if given."""

    def __init__(self, parts_path: Path, profile_path: Path | None, command: list[str]) -> None:
        super().__init__(parts_path)
        self.parts.begin_job()
        self._profile_path = profile_path
        self._command = command
        self._claim = FolderClaim(parts_path if profile_path is None else profile_path.parent)
        self._heartbeat = (
            None if profile_path is None else Heartbeat(profile_path.parent, self._claim)
        )
        self.account = Account()
        """The account of the whole job, once it has finished."""
        self.error: BaseException | None = None
        """What ended the profiled block, if it did not reach its end."""

    def leave(self) -> bool:
        """Hand the hooks back to the profile around this one, and return whether there is one."""
        self._claim.close()
        _memberships.remove(self)
        if not _memberships:
            return False
        _memberships[-1].monitor.take_over_hooks(nested=self.account)
        return True

    def _on_poll(self) -> None:
        self._save_if_due()
        if self._heartbeat is not None:
            self._heartbeat.beat()

    def _save(self, account: Account, is_final: bool) -> None:
        is_lost = not self._claim.is_in_place()
        if is_lost and not is_final:
            return
        if is_lost:
            account.notes.append("The profile's folder was deleted or moved, so it was not saved.")
        elif is_final:
            self._collect_final_parts()
        else:
            self.parts.read()
        if not is_final and self._profile_path is None:
            return
        whole = self.parts.join(account)
        self.account = whole
        whole.command = self._command
        if not whole.steps and is_final:
            whole.lanes[0].relabel("setup", "other")
            whole.notes.insert(0, _NO_STEPS_NOTE)
        whole.findings = diagnose(whole)
        if is_lost:
            return
        if self._profile_path is not None:
            write_profile(self._profile_path, whole)
        if self._heartbeat is not None and is_final:
            error = self.error or exits.what_ended_the_process()
            self._heartbeat.end(None if is_clean_exit(error) else error)

    def _collect_final_parts(self) -> None:
        """End the job, give living children a moment to save, and remove the parts folder."""
        self.parts.end_job()
        deadline = perf_counter() + _WAIT_FOR_CHILDREN_S
        while self._is_any_child_unfinished() and perf_counter() < deadline:
            time.sleep(0.02)
        self.parts.read()
        shutil.rmtree(self.parts.path, ignore_errors=True)

    def _is_any_child_unfinished(self) -> bool:
        """Whether some child is alive, and has yet to save its final part."""
        self.parts.read()
        return any(start_time_of(pid) is not None for pid in self.parts.unfinished_pids())


def join_as_child(parts_path: Path) -> None:
    member = JobMember(parts_path)
    if not member.parts.has_job_ended():
        member.start()
        member.parts.write(member.monitor.account(), is_final=False)
        exits.set_exit_handler(member.finish)


@functools.cache  # A fork handler cannot be removed, so it is registered only once.
def _follow_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_rejoin_after_fork)


def _rejoin_after_fork() -> None:
    """Drop the members that were copied from the parent, and join the innermost job afresh."""
    inherited = _memberships[:]
    _memberships.clear()
    exits.clear_exit_handler()
    for member in inherited:
        member.monitor.abandon()
    if inherited:
        join_as_child(inherited[-1].parts.path)
