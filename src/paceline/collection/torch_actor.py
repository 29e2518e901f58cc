"""Acting with a network that has an encoder, an LSTM or shared layers."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from paceline.collection.bootstrapping import next_values
from paceline.collection.protocols import Rollout, RolloutRequest, ValueEstimates
from paceline.envs.spaces.actions import EnvActions
from paceline.envs.spaces.observations import FlatObservation
from paceline.kernels import acting
from paceline.networks.compute import Compute
from paceline.networks.policy import Policy
from paceline.networks.spec import Floats
from paceline.networks.torch.inference import Inference
from paceline.networks.torch.runtime import using_threads


class TorchActor:
    """An `Actor` that records values as it acts, so that the encoder runs once for each step."""

    def __init__(self, policy: Policy, compute: Compute) -> None:
        self._inference = Inference(policy.plan, policy.spec, compute.device, is_training=True)
        self._inference.load(policy.weights, policy.scaling)
        self._threads = compute.threads
        self._sample = acting.sample.unchecked()
        self._carried_states: Floats | None = None
        """The hidden states with which the next rollout begins, unless its episodes are new."""

    def reset(self) -> None:
        self._carried_states = None

    @contextlib.contextmanager
    def acting(
        self, request: RolloutRequest, rollout: Rollout, env_actions: EnvActions
    ) -> Iterator[Callable[[int], int]]:
        policy = request.policy
        transitions = rollout.transitions
        actions = policy.plan.actions
        rows, n_envs = transitions.rewards.shape
        self._inference.load(policy.weights, policy.scaling)
        self._values = np.zeros((rows + 1, n_envs), np.float32)
        # Row t holds the states that step t - 1 produced, even if that step ended its episode.
        self._hidden_states = np.zeros((rows + 1, n_envs, policy.hidden_state_size), np.float32)
        if self._carried_states is not None:
            self._hidden_states[0] = self._carried_states
        sample = functools.partial(
            self._sample,
            np.array(actions.heads, np.int64),
            policy.log_std,
            actions.bounds,
            transitions.masks,
            rollout.actions,
            rollout.log_probs,
            env_actions,
            np.empty(actions.n_logits, np.float32),
        )

        def act(row: int) -> int:
            observed = transitions.observed.at(row)
            is_finite = np.isfinite(observed.vectors)
            if not is_finite.all():
                return int(is_finite.all(axis=1).argmin()) + 1
            outputs, self._values[row], self._hidden_states[row + 1] = self._inference.run(
                observed, self._states_before(rollout, row)
            )
            return int(sample(outputs, row))

        with using_threads(self._threads):
            yield act

    def add_value_estimates(self, rollout: Rollout) -> Rollout:
        transitions = rollout.transitions
        rows = len(rollout.log_probs)
        values = self._values[: rows + 1]
        hidden_states = self._hidden_states[: rows + 1]
        self._carried_states = self._states_before(rollout, rows)
        with using_threads(self._threads):
            last_observed = transitions.observed.at(rows)
            _, values[rows], _ = self._inference.run(last_observed, self._carried_states)
            values_after = next_values(values, transitions, self._final_values)
        hidden_states[1:][transitions.restarts()] = 0
        estimates = ValueEstimates(values[:-1], values_after, hidden_states[:-1])
        return replace(rollout, value_estimates=estimates)

    def _states_before(self, rollout: Rollout, row: int) -> Floats:
        """The hidden states that go into a step. They are zero where an episode begins."""
        states: Floats = self._hidden_states[row]
        if row and states.size:
            return states * ~rollout.transitions.restarts(row - 1)[:, None]
        return states

    def _final_values(self, observed: FlatObservation, rows: list[int], envs: list[int]) -> Floats:
        _, values, _ = self._inference.run(observed, self._hidden_states[np.add(rows, 1), envs])
        return values
