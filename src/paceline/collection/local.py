"""Collect rollouts in this process. A worker runs the same collector."""

from typing import Any

import numpy as np

from paceline.base.errors import NonFiniteError
from paceline.collection.checks import check_transitions
from paceline.collection.protocols import Actor, OffPolicyActor, OnPause, Rollout, RolloutRequest
from paceline.collection.seeding import Purpose, env_seeds, make_key, rollout_noise
from paceline.envs.stepping.infos import InfoSums
from paceline.envs.stepping.transitions import (
    NO_PAUSES,
    EnvBatch,
    Pauses,
    ProgressCallback,
    Transitions,
)
from paceline.networks.compute import Compute
from paceline.networks.policy import Policy
from paceline.timing.account import Phase
from paceline.timing.recording.recorder import Recorder


class LocalCollector:
    """A `Collector` over a batch whose environments are numbered from `first_env`.

    Pauses are charged to `pause_phase`.
    """

    def __init__(self, batch: EnvBatch, first_env: int = 0, pause_phase: Phase = "update") -> None:
        self._pause_phase = pause_phase
        self.info = batch.info
        self._batch = batch
        self._envs = range(first_env, first_env + batch.info.n_envs)
        self._actor: Actor
        self._latest: Transitions
        self._request: RolloutRequest

    def load_actor(self, policy: Policy, compute: Compute) -> None:
        from paceline.collection.actors import make_actor  # It imports Numba.

        self._actor = make_actor(policy, compute, self._envs)

    def start(self, policy: Policy, seed: int, iteration: int, steps: int) -> None:
        self._actor.reset()
        seeds = env_seeds(seed, Purpose.RESETS, iteration, self._envs)
        self._latest = self._batch.start(policy.plan, seeds, steps)

    def request(self, request: RolloutRequest) -> None:
        self._request = request

    def receive(
        self, recorder: Recorder, on_progress: ProgressCallback, on_pause: OnPause | None = None
    ) -> Rollout:
        request = self._request
        plan = request.policy.plan
        transitions = self._latest.allocate_next(plan, request.rows)
        if request.log_info:
            transitions.sums = [InfoSums(request.log_info) for _ in self._envs]
        log_probs = np.zeros(transitions.rewards.shape, np.float32)
        if request.exploration is None:
            key = make_key(request.seed, Purpose.ACTIONS, request.iteration)
            actions = rollout_noise(key, plan.actions, self._envs, range(request.rows))
        else:
            actions = np.zeros((*log_probs.shape, plan.actions.size), np.float32)
            transitions.keeps_final_masks = plan.actions.n_logits > 0
        rollout = Rollout(transitions, actions, log_probs)
        pauses = NO_PAUSES if on_pause is None else self._pauses(rollout, on_pause)
        env_actions = np.zeros((len(self._envs), plan.actions.size))
        with self._actor.acting(request, rollout, env_actions) as act:
            recorder.charge("other")
            rows = self._batch.run(
                transitions, act, env_actions, request.max_steps, recorder, on_progress, pauses
            )
            self._latest = transitions.first(rows)
            check_transitions(self._latest, plan, self._batch)
            if rows < request.rows and np.count_nonzero(self._latest.valid) < request.max_steps:
                failed_env = act(rows) - 1  # Acting stopped early, and fails in the same way again.
                raise NonFiniteError(
                    f"{self._batch.location(failed_env, -1)}: the policy's action is not finite. "
                    "Lower learning_rate, or set normalize_obs if the observations are huge."
                )
        filled = Rollout(self._latest, rollout.actions[:rows], log_probs[:rows])
        return self._actor.add_value_estimates(filled)

    def _pauses(self, rollout: Rollout, on_pause: OnPause) -> Pauses:
        assert isinstance(self._actor, OffPolicyActor)
        weights = self._actor.weights

        def pause(row: int) -> None:
            weights[:] = on_pause(rollout, row)

        return Pauses(self._request.pauses, pause, self._pause_phase)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        return self._batch.call(name, args, kwargs)

    def close(self) -> None:
        self._batch.close()
