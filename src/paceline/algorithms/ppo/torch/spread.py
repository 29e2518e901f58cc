"""Spread the torch learner over processes, each of which takes a share of every minibatch.

Each process holds the whole network, and gets the whole batch and the same shuffle. Their gradients
are summed before clipping, so they all take the step that a single learner would.
"""

import math
import os
import time
from collections.abc import Sequence
from multiprocessing.util import Finalize
from typing import Any

import cloudpickle
import numpy as np
import torch

from paceline.algorithms.ppo.learner import Batch, Update
from paceline.algorithms.ppo.settings import PPOSettings, ScheduledValues
from paceline.algorithms.ppo.torch.learner import TorchLearner
from paceline.base.errors import InputError, PeerLostError
from paceline.base.processes.parent_watcher import ParentWatcher
from paceline.collection.workers import commands
from paceline.collection.workers.handle import CommandHandle, end_all
from paceline.collection.workers.placement import NODE_ADDRESS, LocalPlacement, Placement
from paceline.envs.stepping.transitions import ProgressCallback
from paceline.networks.adam import AdamState
from paceline.networks.compute import Compute
from paceline.networks.policy import Policy
from paceline.networks.spec import Floats
from paceline.networks.torch import distributed

_POLL_S = 0.2
_WAIT_FOR_CAUSE_S = 10.0
"""How long to wait for what ended a learner, once another has reported losing it."""


class SpreadLearner:
    """A `Learner` whose work is done by `n_learners` processes, here or on the cluster `ray`."""

    def __init__(
        self,
        policy: Policy,
        adam: AdamState | None,
        settings: PPOSettings,
        compute: Compute,
        ray: str | None,
    ) -> None:
        self._placement, computes = _place(policy, settings, compute, ray)
        self._members: list[CommandHandle] = []
        # At exit, multiprocessing runs its own finalisers and then waits for every child.
        self._finalize = Finalize(self, end_all, (self._members, self._placement), exitpriority=10)
        size = settings.n_learners
        try:
            for rank in range(size):
                name = f"learner {rank}"
                link = self._placement.start(_serve, name, _POLL_S)
                self._members.append(CommandHandle(name, link))
            store_address = self._ask(self._members[:1], "host", size)
            for rank, member in enumerate(self._members):
                member.send_command("join", *store_address, rank, size, computes[rank])
            self._wait()
            self._ask(self._members, "load", policy, adam, settings.for_learning())
        except BaseException:
            self.close()
            raise

    def values(self, inputs: Floats) -> Floats:
        values: Floats = self._ask(self._members[:1], "values", inputs)
        return values

    def update(
        self,
        batch: Batch,
        scheduled: ScheduledValues,
        rng: np.random.Generator,
        on_progress: ProgressCallback,
    ) -> Update:
        message = cloudpickle.dumps(("update", batch, scheduled, rng))
        for member in self._members:
            member.send(message)
        self._wait(lambda _: on_progress(len(batch.inputs)))
        update: Update = self._members[0].result
        return update

    def close(self) -> None:
        self._finalize()

    def _ask(self, members: Sequence[CommandHandle], command: str, *arguments: Any) -> Any:
        """Give these learners a command, and return the first one's answer."""
        for member in members:
            member.send_command(command, *arguments)
        self._wait()
        return members[0].result

    def _wait(self, on_progress: ProgressCallback | None = None) -> None:
        """Wait for every answer. A learner's death or error is raised, and not its echo."""
        echo: PeerLostError | None = None
        deadline = math.inf
        while busy := [member for member in self._members if member.is_busy]:
            self._placement.wait([member.link for member in busy], _POLL_S)
            for member in busy:
                member.read_messages()
                try:
                    member.raise_if_failed()
                except PeerLostError as error:
                    echo = error
                    deadline = min(deadline, time.monotonic() + _WAIT_FOR_CAUSE_S)
            if time.monotonic() > deadline:
                break
            if on_progress is not None:
                on_progress(0)
        if echo is not None:
            raise echo


def _place(
    policy: Policy, settings: PPOSettings, compute: Compute, ray: str | None
) -> tuple[Placement, list[Compute]]:
    """Return where the learners run, and what each computes on there."""
    size = settings.n_learners
    if ray is None:
        threads = settings.threads or max(1, compute.threads // size)
        devices = _local_devices(torch.device(compute.device), size)
        return LocalPlacement(), [Compute("torch", device, threads) for device in devices]
    from paceline.collection.ray.actors import RayPlacement
    from paceline.collection.ray.cluster import Resources

    threads = settings.threads or 1
    choices = [Resources(threads, int(settings.device.startswith("cuda")))]
    if settings.device == "auto" and policy.spec.has_images:
        choices.insert(0, Resources(threads, gpus=1))
    placement = RayPlacement(ray, "n_learners", size, choices)
    # Ray shows each learner only its own GPU.
    device = "cuda:0" if placement.resources.gpus else "cpu"
    return placement, [Compute("torch", device, threads)] * size


def _local_devices(first: torch.device, size: int) -> list[str]:
    if first.type == "cpu":
        return ["cpu"] * size
    start = first.index or 0
    available = torch.cuda.device_count() - start if first.type == "cuda" else 1
    if available < size:
        raise InputError(
            f"n_learners={size} needs a GPU for each, but from {first} on there are only "
            f"{available}. Lower n_learners, or set device=cpu."
        )
    return [f"cuda:{start + rank}" for rank in range(size)]


def _serve(connection: Any, watcher: ParentWatcher, _name: str, _heartbeat_s: float) -> None:
    member = _Member()
    try:
        commands.serve(connection, watcher, member.run)
    finally:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()


class _Member:
    """What runs in a learner's process. Each command is the method of that name."""

    def __init__(self) -> None:
        self._address = os.environ.get(NODE_ADDRESS, "127.0.0.1")
        self._store: Any = None

    def run(self, command: str, *arguments: Any) -> Any:
        return getattr(self, f"_{command}")(*arguments)

    def _host(self, size: int) -> tuple[str, int]:
        self._store = distributed.host_store(self._address, size)
        return self._address, self._store.port

    def _join(self, host: str, port: int, rank: int, size: int, compute: Compute) -> None:
        if self._store is None:
            self._store = distributed.connect_to_store(host, port, size)
        self._group = distributed.Group(rank, size)
        self._compute = compute
        distributed.join(self._store, self._group, self._address, torch.device(compute.device))

    def _load(self, policy: Policy, adam: AdamState | None, settings: PPOSettings) -> None:
        self._learner = TorchLearner(policy, adam, settings, self._compute, self._group)

    def _values(self, inputs: Floats) -> Floats:
        return self._learner.values(inputs)

    def _update(
        self, batch: Batch, scheduled: ScheduledValues, rng: np.random.Generator
    ) -> Update | None:
        update = self._learner.update(batch, scheduled, rng, lambda _: math.inf)
        return update if self._group.rank == 0 else None
