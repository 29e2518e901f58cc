"""Collect rollouts in this process. A worker runs the same collector."""

from typing import Any

import numpy as np

from paceline.base.errors import InputError, NonFiniteError
from paceline.envs.infos import Sums
from paceline.envs.transitions import EnvBatch, Plan, Pulse, Transitions
from paceline.ppo.compute import Compute
from paceline.ppo.policy import Policy
from paceline.ppo.protocols import Actor, Order, Rollout
from paceline.ppo.streams import Purpose, env_seeds, stream
from paceline.timing.recorder import Recorder


class LocalCollector:
    """A `Collector` over a batch whose environments are numbered from `first_env`."""

    def __init__(self, batch: EnvBatch, first_env: int = 0) -> None:
        self.info = batch.info
        self._batch = batch
        self._envs = range(first_env, first_env + batch.info.n_envs)
        self._actor: Actor
        self._latest: Transitions
        self._order: Order

    def load_actor(self, policy: Policy, compute: Compute) -> None:
        from paceline.ppo.learners import make_actor  # Loaded late: it brings Numba.

        self._actor = make_actor(policy, compute)

    def start(self, policy: Policy, seed: int, iteration: int, steps: int) -> None:
        self._actor.forget()
        seeds = env_seeds(seed, Purpose.RESETS, iteration, self._envs)
        self._latest = self._batch.start(policy.plan, seeds, steps)

    def request(self, order: Order) -> None:
        self._order = order

    def receive(self, recorder: Recorder, pulse: Pulse) -> Rollout:
        order, plan = self._order, self._order.policy.plan
        transitions = self._latest.following(plan, order.rows)
        transitions.sums = [Sums(order.log_info) for _ in self._envs if order.log_info]
        log_probs = np.zeros(transitions.rewards.shape, np.float32)
        rollout = Rollout(transitions, self._noise(order), log_probs)
        controls = np.zeros((len(self._envs), plan.actions.size))
        with self._actor.acting(order.policy, rollout, controls) as act:
            recorder.charge("other")
            rows = self._batch.run(transitions, act, controls, order.max_steps, recorder, pulse)
            self._latest = transitions.first(rows)
            check_transitions(self._latest, plan, self._batch)
            if rows < order.rows and np.count_nonzero(self._latest.valid) < order.max_steps:
                raise NonFiniteError(
                    f"{self._batch.place(act(rows) - 1, -1)}: the policy's action is not finite. "
                    "Lower learning_rate, or set normalize_obs if the observations are huge."
                )
        return self._actor.appraise(Rollout(self._latest, rollout.actions[:rows], log_probs[:rows]))

    def _noise(self, order: Order) -> Any:
        actions = order.policy.plan.actions
        n_heads = len(actions.heads)
        noise = np.empty((order.rows, len(self._envs), actions.size), np.float32)
        for column, env in enumerate(self._envs):
            rng = stream(order.seed, Purpose.ACTIONS, order.iteration, env)
            if n_heads:
                noise[:, column, :n_heads] = rng.random((order.rows, n_heads), np.float32)
            if actions.n_gaussian:
                shape = (order.rows, actions.n_gaussian)
                noise[:, column, n_heads:] = rng.standard_normal(shape, np.float32)
        return noise

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        return self._batch.call(name, args, kwargs)

    def close(self) -> None:
        self._batch.close()


def check_transitions(transitions: Transitions, plan: Plan, batch: EnvBatch) -> None:
    """Raise for the first reward, observation or mask in `transitions` that cannot be used.

    Acting stops at a bad observation or mask, so only the last row can hold one.
    """
    rows = len(transitions.rewards)
    faults = [
        (row + 1, env, f"the reward is {transitions.rewards[row, env]}")
        for row, env in np.argwhere(~np.isfinite(transitions.rewards))[:1].tolist()
    ]
    unchecked = [(row + 1, env, final.vectors) for row, env, final in transitions.cut_off]
    unchecked += [(rows, env, each) for env, each in enumerate(transitions.observations[-1])]
    if not np.isfinite([each for *_, each in unchecked]).all():
        problems = ((row, env, plan.observations.non_finite(each)) for row, env, each in unchecked)
        faults += [(row, env, problem) for row, env, problem in problems if problem]
    if faults:
        row, env, problem = min(faults, key=lambda fault: fault[:2])
        raise NonFiniteError(f"{batch.place(env, rows - row)}: {problem}.")
    if not transitions.masks[-1].all():
        for env, mask in enumerate(transitions.masks[-1]):
            if no_action := plan.actions.without_legal_action(mask):
                raise InputError(f"{batch.place(env, 0)}: {no_action}.")
