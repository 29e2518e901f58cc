"""Start the workers of a run, send them commands, and wait for their answers."""

import math
import pickle
import time
from collections.abc import Callable
from multiprocessing.util import Finalize
from typing import Any

import cloudpickle

from paceline.base.errors import InputError, WorkerError
from paceline.collection.workers import process
from paceline.collection.workers.handle import CommandHandle, end_all
from paceline.collection.workers.placement import Placement
from paceline.collection.workers.registry import pack_registrations
from paceline.envs.batch import require_same_spaces
from paceline.envs.make import EnvSource
from paceline.envs.stepping.transitions import EnvInfo, ProgressCallback
from paceline.timing.recording.recorder import Recorder

_HEARTBEAT_S = 0.2


class WorkerHandle(CommandHandle):
    """Starts the worker that owns the environments `envs`."""

    def __init__(self, number: int, envs: range, heartbeat_s: float, placement: Placement) -> None:
        name = f"worker {number}"
        owned = (
            f"environments {envs[0]} to {envs[-1]}" if len(envs) > 1 else f"environment {envs[0]}"
        )
        super().__init__(f"{name} ({owned})", placement.start(process.serve, name, heartbeat_s))
        self.envs = envs


class WorkerGroup:
    """Each worker owns a contiguous range of the environments."""

    def __init__(
        self,
        source: EnvSource,
        n_envs: int,
        n_workers: int,
        step_timeout: float | None,
        open_placement: Callable[[], Placement],
    ) -> None:
        try:
            packed_source = cloudpickle.dumps(source)
        except (pickle.PicklingError, TypeError, RuntimeError) as error:
            raise InputError(
                f"{source.label} cannot be sent to a worker: {error}. Let the function itself "
                "create what it needs, or use workers=0."
            ) from None
        self._step_timeout = step_timeout or math.inf
        self._heartbeat_s = min(_HEARTBEAT_S, self._step_timeout / 4)
        self.workers: list[WorkerHandle] = []
        self._early_results: list[Any] | None = None
        """The workers' parts of a rollout that `call` had to wait for before `receive` ran."""
        self._placement = open_placement()
        # At exit, multiprocessing runs its own finalisers and then waits for every child.
        self._finalize = Finalize(self, end_all, (self.workers, self._placement), exitpriority=10)
        try:
            for number in range(n_workers):
                envs = range(n_envs * number // n_workers, n_envs * (number + 1) // n_workers)
                self.workers.append(WorkerHandle(number, envs, self._heartbeat_s, self._placement))
            registrations = pack_registrations()
            for worker in self.workers:
                worker.send_command("open", packed_source, registrations, worker.envs)
            infos: list[EnvInfo] = self.wait_for_results()
            for worker, info in zip(self.workers, infos, strict=True):
                if info.roster is None:  # Any agent is free to have spaces of its own.
                    require_same_spaces(infos[0].spaces, info.spaces, worker.envs.start)
        except BaseException:
            self.close()
            raise
        self.info = infos[0]._replace(n_envs=n_envs, n_workers=n_workers)

    def load_actor(self, policy: Any) -> None:
        self._cancel_request()
        self._send_to_all("load", policy)
        self.wait_for_results()

    def start(self, *arguments: Any) -> list[Any]:
        self._cancel_request()
        self._send_to_all("start", *arguments)
        # A worker resets all its environments without a heartbeat in between.
        most_envs = max(len(worker.envs) for worker in self.workers)
        return self.wait_for_results(silent_steps=most_envs)

    def _cancel_request(self) -> None:
        """Discard the rollout that was last requested, whether or not it is finished."""
        if self._busy_workers():
            for worker in self.workers:
                worker.cancel()
            self.wait_for_results(silent_steps=1)
        self._early_results = None

    def receive(self, recorder: Recorder, on_progress: ProgressCallback) -> list[Any]:
        """Return each worker's part of the rollout, and add its account to `recorder`."""
        try:
            results = self._early_results or self.wait_for_results(on_progress, silent_steps=1)
            self._early_results = None
        finally:
            recorder.charge("wait")
        for _, account in results:
            recorder.add(account)
        return [rollout for rollout, _ in results]

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        if self._busy_workers():  # With overlap, a rollout is under way and has to finish first.
            self._early_results = self.wait_for_results(silent_steps=1)
        self._send_to_all("call", name, args, kwargs)
        results_by_worker = self.wait_for_results(fail_fast=False)
        return [result for results in results_by_worker for result in results]

    def close(self) -> None:
        self._finalize()

    def _busy_workers(self) -> list[WorkerHandle]:
        return [worker for worker in self.workers if worker.is_busy]

    def _send_to_all(self, command: str, *arguments: Any) -> None:
        for worker in self.workers:
            worker.send_command(command, *arguments)

    def wait_for_results(
        self,
        on_progress: ProgressCallback | None = None,
        *,
        silent_steps: float = math.inf,
        fail_fast: bool = True,
    ) -> list[Any]:
        """Wait for every worker's answer to the last command, and return them in worker order.

        Args:
            silent_steps: How many steps or resets a worker may make between two messages. It counts
                as hung once it has been silent for that many step timeouts.
            fail_fast: Raise a worker's exception as soon as it arrives. Otherwise wait for all the
                answers first, which leaves the pool usable.
        """
        next_progress_at = 0.0
        while busy_workers := self._busy_workers():
            self._placement.wait([worker.link for worker in busy_workers], self._heartbeat_s)
            for worker in busy_workers:
                worker.read_messages()
                if fail_fast:
                    worker.raise_if_failed()
                self._raise_if_hung(worker, silent_steps)
            if on_progress is not None and time.perf_counter() >= next_progress_at:
                next_progress_at = on_progress(sum(worker.steps for worker in self.workers))
        for worker in self.workers:
            worker.raise_if_failed()
        return [worker.result for worker in self.workers]

    def _raise_if_hung(self, worker: WorkerHandle, silent_steps: float) -> None:
        overdue_s = time.monotonic() - worker.last_heard_at - self._heartbeat_s
        if worker.is_busy and overdue_s > silent_steps * self._step_timeout:
            raise WorkerError(
                f"Training stopped: {worker} hung. A step or a reset took more than "
                f"step_timeout={self._step_timeout:g} s."
            )
