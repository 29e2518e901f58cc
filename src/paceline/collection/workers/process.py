"""What runs in a worker: a local collector that takes `commands` from a pipe.

At each of a rollout's pauses the worker also sends `(PAUSED, its new rows)`, and waits for the
bytes of the actor's weights.
"""

import contextlib
import pickle
from typing import Any

import numpy as np

from paceline.base.errors import InputError
from paceline.base.processes.parent_watcher import ParentWatcher
from paceline.collection.local import LocalCollector
from paceline.collection.protocols import Rollout, RolloutRequest
from paceline.collection.teams.local import LocalTeamCollector
from paceline.collection.teams.protocols import Team, TeamRequest
from paceline.collection.workers import commands
from paceline.collection.workers.commands import CANCEL, HEARTBEAT, Cancelled
from paceline.collection.workers.new_rows import NewRows
from paceline.collection.workers.registry import unpack_registrations
from paceline.envs.agents.batch import AgentBatch
from paceline.envs.batch import open_batch
from paceline.networks.compute import IN_A_WORKER
from paceline.networks.policy import Policy
from paceline.networks.spec import Floats
from paceline.timing.recording.recorder import Recorder

PAUSED = "paused"


def serve(connection: Any, watcher: ParentWatcher, name: str, heartbeat_s: float) -> None:
    with contextlib.closing(_Worker(connection, name, heartbeat_s)) as worker:
        commands.serve(connection, watcher, worker.run)


class _Worker:
    """Runs each command by calling the method of that name, such as `_collect` for `collect`."""

    def __init__(self, connection: Any, name: str, heartbeat_s: float) -> None:
        self._connection = connection
        self._name = name
        self._heartbeat_s = heartbeat_s
        self._recorder = Recorder()
        self._collector: Any = None
        """A `LocalCollector` or a `LocalTeamCollector`. The parent sends what that one takes."""
        self._idle_since = self._recorder.clock()
        self._rows_sent = 0

    def run(self, command: str, *arguments: Any) -> Any:
        with self._recorder.running():
            return getattr(self, f"_{command}")(*arguments)

    def _open(self, pickled_source: bytes, registrations: dict[str, bytes], envs: range) -> Any:
        unpack_registrations(registrations)
        try:
            source = pickle.loads(pickled_source)
        except ModuleNotFoundError as error:
            raise InputError(
                f"A worker cannot import what the environment is made of: {error}. "
                "Put that module on sys.path, or name it as file.py:function."
            ) from None
        batch = open_batch(source, envs, allow_vector=False)
        if isinstance(batch, AgentBatch):
            self._collector = LocalTeamCollector(batch)
        else:
            self._collector = LocalCollector(batch, envs.start, pause_phase="wait")
        self._recorder.charge("setup")
        return batch.info

    def _load(self, policy: Policy | Team) -> None:
        self._collector.load_actor(policy, IN_A_WORKER)
        self._recorder.charge("setup")

    def _start(self, *arguments: Any) -> Any:
        result = self._collector.start(*arguments)
        self._recorder.charge("setup")
        return result

    def _collect(self, request: RolloutRequest | TeamRequest) -> Any:
        """Return the rollout, and the account of this worker's time since the previous one."""
        recorder = self._recorder
        if request.is_first:
            recorder.meter.start()
        else:  # Since the previous rollout, we were waiting for the learner.
            recorder.lane.phase("wait").add(recorder.charged_until - self._idle_since)
        self._collector.request(request)
        self._rows_sent = 0
        if isinstance(request, RolloutRequest) and request.pauses:
            rollout = self._collector.receive(recorder, self._on_progress, self._on_pause)
        else:
            rollout = self._collector.receive(recorder, self._on_progress)
        recorder.measure()
        recorder.charge("other")
        self._idle_since = recorder.charged_until
        return rollout, recorder.take(self._name)

    def _on_progress(self, steps: int) -> float:
        """Send a heartbeat unless the rollout was cancelled. Return when the next one is due."""
        if steps:
            if self._connection.poll():  # Either `CANCEL` has arrived, or the pipe has closed.
                raise Cancelled
            self._connection.send_bytes(pickle.dumps((HEARTBEAT, steps)))
        return self._recorder.clock() + self._heartbeat_s

    def _on_pause(self, rollout: Rollout, row: int) -> Floats:
        new_rows = NewRows.of(rollout, self._rows_sent, row)
        self._connection.send_bytes(pickle.dumps((PAUSED, new_rows)))
        self._rows_sent = row
        data = self._connection.recv_bytes()
        if data == CANCEL:
            raise Cancelled
        return np.frombuffer(data, np.float32)

    def _call(self, *arguments: Any) -> Any:
        return self._collector.call(*arguments)

    def close(self) -> None:
        if self._collector is not None:
            self._collector.close()
