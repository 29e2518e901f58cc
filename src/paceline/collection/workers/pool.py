"""Spread the environments over workers, and join their rollouts in environment order."""

import contextlib
import math
import pickle
import time
from collections.abc import Callable
from multiprocessing.util import Finalize
from typing import Any

import cloudpickle
import numpy as np

from paceline.base.errors import InputError, WorkerError
from paceline.collection.protocols import OnPause, Rollout, RolloutRequest, ValueEstimates
from paceline.collection.workers.handle import WorkerHandle
from paceline.collection.workers.new_rows import NewRows
from paceline.collection.workers.placement import Placement
from paceline.collection.workers.registry import pack_registrations
from paceline.envs.batch import require_same_spaces
from paceline.envs.make import EnvSource
from paceline.envs.stepping.transitions import EnvInfo, ProgressCallback, Transitions
from paceline.networks.compute import Compute
from paceline.networks.policy import Policy
from paceline.networks.spec import Floats
from paceline.timing.recording.recorder import Recorder

_HEARTBEAT_S = 0.2
# How long a worker has to close its environments. A busy one gets less, as it may be hung.
_IDLE_CLOSE_TIMEOUT_S = 10.0
_BUSY_CLOSE_TIMEOUT_S = 2.0


class WorkerPool:
    """A `Collector`. Each worker owns a contiguous range of the environments."""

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
        self._workers: list[WorkerHandle] = []
        self._early_results: list[Any] | None = None
        """The workers' parts of a rollout that `call` had to wait for before `receive` ran."""
        self._request: RolloutRequest
        self._placement = open_placement()
        # At exit, multiprocessing runs its own finalisers and then waits for every child.
        self._finalize = Finalize(
            self, _end_workers, (self._workers, self._placement), exitpriority=10
        )
        try:
            for number in range(n_workers):
                envs = range(n_envs * number // n_workers, n_envs * (number + 1) // n_workers)
                self._workers.append(WorkerHandle(number, envs, self._heartbeat_s, self._placement))
            registrations = pack_registrations()
            for worker in self._workers:
                worker.send_command("open", packed_source, registrations, worker.envs)
            infos: list[EnvInfo] = self._wait_for_results()
            for worker, info in zip(self._workers, infos, strict=True):
                require_same_spaces(infos[0].spaces, info.spaces, worker.envs.start)
        except BaseException:
            self.close()
            raise
        self.info = infos[0]._replace(n_envs=n_envs)

    def load_actor(self, policy: Policy, compute: Compute) -> None:
        self._cancel_request()
        self._send_to_all("load", policy)
        self._wait_for_results()

    def start(self, policy: Policy, seed: int, iteration: int, steps: int) -> None:
        self._cancel_request()
        self._send_to_all("start", policy, seed, iteration, steps)
        # A worker resets all its environments without a heartbeat in between.
        most_envs = max(len(worker.envs) for worker in self._workers)
        self._wait_for_results(silent_steps=most_envs)

    def _cancel_request(self) -> None:
        """Discard the rollout that was last requested, whether or not it is finished."""
        if self._busy_workers():
            for worker in self._workers:
                worker.cancel()
            self._wait_for_results(silent_steps=1)
        self._early_results = None

    def request(self, request: RolloutRequest) -> None:
        n_envs = self.info.n_envs
        steps_per_env = (request.max_steps + n_envs - 1) // n_envs  # Rounded up.
        rows = min(request.rows, steps_per_env)
        pauses = range(request.pauses.start, min(request.pauses.stop, rows), request.pauses.step)
        self._request = request = request._replace(pauses=pauses)
        for worker in self._workers:
            worker.send_command("collect", request._replace(max_steps=rows * len(worker.envs)))

    def receive(
        self, recorder: Recorder, on_progress: ProgressCallback, on_pause: OnPause | None = None
    ) -> Rollout:
        recorder.charge("other")
        try:
            if on_pause is not None:
                on_progress = self._serve_pauses(recorder, on_progress, on_pause)
            results = self._early_results or self._wait_for_results(on_progress, silent_steps=1)
            self._early_results = None
        finally:
            recorder.charge("wait")
        for _, account in results:
            recorder.add(account)
        return _join_rollouts([rollout for rollout, _ in results])

    def _serve_pauses(
        self, recorder: Recorder, on_progress: ProgressCallback, on_pause: OnPause
    ) -> ProgressCallback:
        """Join the workers' rows at each pause, learn from them, and send the weights back.

        Returns a callback for the rest of the rollout, whose count of steps never falls.
        """
        request = self._request
        plan, n_envs = request.policy.plan, self.info.n_envs
        transitions = Transitions.empty(plan, request.rows, n_envs)
        actions = np.zeros((request.rows, n_envs, plan.actions.size), np.float32)
        rollout = Rollout(transitions, actions, np.zeros(transitions.rewards.shape, np.float32))
        row = 0

        def on_steps(steps: int) -> float:
            return on_progress(max(steps, row * n_envs))

        weights = on_pause(rollout, row)
        for row_of_pause in request.pauses:
            parts: list[NewRows] = self._wait_for_results(on_steps, silent_steps=1)
            for worker, part in zip(self._workers, parts, strict=True):
                part.copy_into(rollout, worker.envs)
            row = row_of_pause
            if request.overlap:
                self._send_weights(weights)
            recorder.charge("wait")
            weights = on_pause(rollout, row)
            recorder.charge("update")
            if not request.overlap:
                self._send_weights(weights)
        return on_steps

    def _send_weights(self, weights: Floats) -> None:
        data = weights.tobytes()
        for worker in self._workers:
            worker.send(data)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        if self._busy_workers():  # With overlap, a rollout is under way and has to finish first.
            self._early_results = self._wait_for_results(silent_steps=1)
        self._send_to_all("call", name, args, kwargs)
        results_by_worker = self._wait_for_results(fail_fast=False)
        return [result for results in results_by_worker for result in results]

    def close(self) -> None:
        self._finalize()

    def _busy_workers(self) -> list[WorkerHandle]:
        return [worker for worker in self._workers if worker.is_busy]

    def _send_to_all(self, command: str, *arguments: Any) -> None:
        for worker in self._workers:
            worker.send_command(command, *arguments)

    def _wait_for_results(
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
                next_progress_at = on_progress(sum(worker.steps for worker in self._workers))
        for worker in self._workers:
            worker.raise_if_failed()
        return [worker.result for worker in self._workers]

    def _raise_if_hung(self, worker: WorkerHandle, silent_steps: float) -> None:
        overdue_s = time.monotonic() - worker.last_heard_at - self._heartbeat_s
        if worker.is_busy and overdue_s > silent_steps * self._step_timeout:
            raise WorkerError(
                f"Training stopped: {worker} hung. A step or a reset took more than "
                f"step_timeout={self._step_timeout:g} s."
            )


def _join_rollouts(rollouts: list[Rollout]) -> Rollout:
    """Concatenate the workers' rollouts along the environment axis."""
    estimates = [part.value_estimates for part in rollouts if part.value_estimates is not None]
    joined_estimates = None
    if estimates:
        fields = zip(*estimates, strict=True)
        joined_estimates = ValueEstimates._make(np.concatenate(field, axis=1) for field in fields)
    return Rollout(
        Transitions.concatenate_envs([part.transitions for part in rollouts]),
        np.concatenate([part.actions for part in rollouts], axis=1),
        np.concatenate([part.log_probs for part in rollouts], axis=1),
        joined_estimates,
    )


def _end_workers(workers: list[WorkerHandle], placement: Placement) -> None:
    now = time.monotonic()
    with contextlib.closing(placement):
        for worker in workers:
            worker.link.close_pipe()
        for worker in workers:
            timeout = _BUSY_CLOSE_TIMEOUT_S if worker.is_busy else _IDLE_CLOSE_TIMEOUT_S
            worker.link.end(now + timeout)
