"""Collectors that spread the environments over workers, and join their rollouts in order."""

from typing import Any

import numpy as np

from paceline.collection.protocols import OnPause, Rollout, RolloutRequest, ValueEstimates
from paceline.collection.teams.joining import join_team_rollouts
from paceline.collection.teams.protocols import Team, TeamRequest, TeamRollout
from paceline.collection.workers.group import WorkerGroup
from paceline.collection.workers.new_rows import NewRows
from paceline.envs.stepping.transitions import ProgressCallback, Transitions
from paceline.networks.compute import Compute
from paceline.networks.policy import Policy
from paceline.networks.spec import Floats
from paceline.timing.recording.recorder import Recorder


class _Pool:
    def __init__(self, group: WorkerGroup) -> None:
        self._group = group
        self.info = group.info

    def load_actor(self, policy: Policy | Team, compute: Compute) -> None:
        self._group.load_actor(policy)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        return self._group.call(name, args, kwargs)

    def close(self) -> None:
        self._group.close()


class TeamPool(_Pool):
    """A `TeamCollector`."""

    def start(self, team: Team, seed: int, iteration: int) -> int:
        return sum(self._group.start(team, seed, iteration))

    def request(self, request: TeamRequest) -> None:
        for worker in self._group.workers:
            worker.send_command("collect", request)

    def receive(self, recorder: Recorder, on_progress: ProgressCallback) -> TeamRollout:
        recorder.charge("other")
        return join_team_rollouts(self._group.receive(recorder, on_progress))


class WorkerPool(_Pool):
    """A `Collector`."""

    _request: RolloutRequest

    def start(self, policy: Policy, seed: int, iteration: int, steps: int) -> None:
        self._group.start(policy, seed, iteration, steps)

    def request(self, request: RolloutRequest) -> None:
        n_envs = self.info.n_envs
        steps_per_env = (request.max_steps + n_envs - 1) // n_envs  # Rounded up.
        rows = min(request.rows, steps_per_env)
        pauses = range(request.pauses.start, min(request.pauses.stop, rows), request.pauses.step)
        self._request = request = request._replace(pauses=pauses)
        for worker in self._group.workers:
            worker.send_command("collect", request._replace(max_steps=rows * len(worker.envs)))

    def receive(
        self, recorder: Recorder, on_progress: ProgressCallback, on_pause: OnPause | None = None
    ) -> Rollout:
        recorder.charge("other")
        if on_pause is not None:
            try:
                on_progress = self._serve_pauses(recorder, on_progress, on_pause)
            except BaseException:
                recorder.charge("wait")
                raise
        return _join_rollouts(self._group.receive(recorder, on_progress))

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
            parts: list[NewRows] = self._group.wait_for_results(on_steps, silent_steps=1)
            for worker, part in zip(self._group.workers, parts, strict=True):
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
        for worker in self._group.workers:
            worker.send(data)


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
