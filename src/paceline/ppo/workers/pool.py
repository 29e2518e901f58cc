"""Spread the environments over workers, and join their rollouts in environment order."""

import contextlib
import math
import pickle
import time
from multiprocessing.util import Finalize
from typing import Any

import cloudpickle
import numpy as np

from paceline.base.errors import InputError, WorkerError
from paceline.envs.batch import require_alike
from paceline.envs.make import EnvSource
from paceline.envs.transitions import EnvInfo, Pulse, Transitions
from paceline.ppo.compute import Compute
from paceline.ppo.policy import Policy
from paceline.ppo.protocols import Appraisal, Order, Rollout
from paceline.ppo.workers.handle import Worker
from paceline.ppo.workers.placement import Placement, ThisMachine
from paceline.ppo.workers.registry import pack_registrations
from paceline.timing.recorder import Recorder

_HEARTBEAT_S = 0.2
_CLOSE_S, _CLOSE_BUSY_S = 10.0, 2.0


class WorkerPool:
    """A `Collector`. Each worker owns a stretch of the environments."""

    def __init__(
        self,
        source: EnvSource,
        n_envs: int,
        n_workers: int,
        step_timeout: float | None,
        ray: str | None,
    ) -> None:
        try:
            packed_source = cloudpickle.dumps(source)
        except (pickle.PicklingError, TypeError, RuntimeError) as error:
            raise InputError(
                f"{source.label} cannot be sent to a worker: {error}. Let the function itself "
                "create what it needs, or use workers=0."
            ) from None
        self._timeout = step_timeout or math.inf
        self._heartbeat_s = min(_HEARTBEAT_S, self._timeout / 4)
        self._workers: list[Worker] = []
        self._parts: list[Any] | None = None
        self._placement: Placement = (
            ThisMachine() if ray is None else _on_ray(ray, source, n_workers)
        )
        # At exit, multiprocessing runs its own finalisers and then waits for every child.
        self._finalize = Finalize(self, _end_all, (self._workers, self._placement), exitpriority=10)
        try:
            for number in range(n_workers):
                envs = range(n_envs * number // n_workers, n_envs * (number + 1) // n_workers)
                self._workers.append(Worker(number, envs, self._heartbeat_s, self._placement))
            registrations = pack_registrations()
            for worker in self._workers:
                worker.command("open", packed_source, registrations, worker.envs)
            infos: list[EnvInfo] = self._results()
            for worker, info in zip(self._workers, infos, strict=True):
                require_alike(infos[0].spaces, info.spaces, worker.envs.start)
        except BaseException:
            self.close()
            raise
        self.info = infos[0]._replace(n_envs=n_envs)

    def load_actor(self, policy: Policy, compute: Compute) -> None:
        self._drop_order()
        self._command("load", policy)
        self._results()

    def start(self, policy: Policy, seed: int, iteration: int, steps: int) -> None:
        self._drop_order()
        self._command("start", policy, seed, iteration, steps)
        self._results(allowed=max(len(worker.envs) for worker in self._workers))

    def _drop_order(self) -> None:
        if any(worker.is_busy for worker in self._workers):
            for worker in self._workers:
                worker.cancel()
            self._results(allowed=1)
        self._parts = None

    def request(self, order: Order) -> None:
        rows = min(order.rows, -(-order.max_steps // self.info.n_envs))
        for worker in self._workers:
            worker.command("collect", order._replace(max_steps=rows * len(worker.envs)))

    def receive(self, recorder: Recorder, pulse: Pulse) -> Rollout:
        recorder.charge("other")
        try:
            parts, self._parts = self._parts or self._results(pulse, allowed=1), None
        finally:
            recorder.charge("wait")
        rollouts: list[Rollout] = [rollout for rollout, _ in parts]
        for _, account in parts:
            recorder.add(account)
        appraisals = [each.appraisal for each in rollouts if each.appraisal is not None]
        joined = [np.concatenate(arrays, axis=1) for arrays in zip(*appraisals, strict=True)]
        return Rollout(
            Transitions.side_by_side([each.transitions for each in rollouts]),
            np.concatenate([each.actions for each in rollouts], axis=1),
            np.concatenate([each.log_probs for each in rollouts], axis=1),
            Appraisal._make(joined) if joined else None,
        )

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        if any(worker.is_busy for worker in self._workers):  # An overlapped rollout ends first.
            self._parts = self._results(allowed=1)
        self._command("call", name, args, kwargs)
        return [each for results in self._results(patient=True) for each in results]

    def _command(self, *message: Any) -> None:
        for worker in self._workers:
            worker.command(*message)

    def _results(
        self, pulse: Pulse | None = None, *, allowed: float = math.inf, patient: bool = False
    ) -> list[Any]:
        """Wait for every worker's answer.

        A worker may be silent for `allowed` step timeouts. `patient` hears all of them out before
        raising one's exception, so that the pool stays usable.
        """
        next_pulse = 0.0
        while busy := [worker for worker in self._workers if worker.is_busy]:
            self._placement.wait([worker.link for worker in busy], self._heartbeat_s)
            for worker in busy:
                worker.read()
                if not patient:
                    worker.raise_if_failed()
                silence = time.monotonic() - worker.heard_at - self._heartbeat_s
                if worker.is_busy and silence > allowed * self._timeout:
                    raise WorkerError(
                        f"Training stopped: {worker} hung. A step or a reset took more than "
                        f"step_timeout={self._timeout:g} s."
                    )
            if pulse is not None and time.perf_counter() >= next_pulse:
                next_pulse = pulse(sum(worker.steps for worker in self._workers))
        for worker in self._workers:
            worker.raise_if_failed()
        return [worker.result for worker in self._workers]

    def close(self) -> None:
        self._finalize()


def _on_ray(address: str, source: EnvSource, n_workers: int) -> Placement:
    from paceline.ppo.ray.actors import OnRay

    source.check()  # This imports the user's modules, so that they are sent along.
    return OnRay(address, n_workers)


def _end_all(workers: list[Worker], placement: Placement) -> None:
    now = time.monotonic()
    with contextlib.closing(placement):
        for worker in workers:
            worker.link.ask_to_close()
        for worker in workers:
            worker.link.end(now + (_CLOSE_BUSY_S if worker.is_busy else _CLOSE_S))
