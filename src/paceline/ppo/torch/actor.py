"""Acting with a network that has an encoder, an LSTM or shared layers."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from paceline.envs.actions import Controls
from paceline.envs.observations import Observed
from paceline.ppo.compute import Compute
from paceline.ppo.fused.actor import sample
from paceline.ppo.network import Floats
from paceline.ppo.policy import Policy
from paceline.ppo.protocols import Appraisal, Rollout
from paceline.ppo.returns import next_values
from paceline.ppo.torch.inference import Inference
from paceline.ppo.torch.runtime import using_threads


class TorchActor:
    """An `Actor` that notes values as it acts, so that the encoder runs once for each step."""

    def __init__(self, policy: Policy, compute: Compute) -> None:
        self._inference = Inference(policy, compute.device, is_training=True)
        self._threads = compute.threads
        self._sample = sample.unchecked()
        self._memory: Floats | None = None

    def forget(self) -> None:
        self._memory = None

    @contextlib.contextmanager
    def acting(
        self, policy: Policy, rollout: Rollout, controls: Controls
    ) -> Iterator[Callable[[int], int]]:
        transitions, actions = rollout.transitions, policy.plan.actions
        rows, n_envs = transitions.rewards.shape
        self._inference.load(policy)
        self._values = np.zeros((rows + 1, n_envs), np.float32)
        # Row t holds what the step before left, even if that ended an episode.
        self._memories = np.zeros((rows + 1, n_envs, policy.memory_size), np.float32)
        if self._memory is not None:
            self._memories[0] = self._memory
        choose = functools.partial(
            self._sample,
            np.array(actions.heads, np.int64),
            policy.weights["log_std"],
            actions.bounds,
            transitions.masks,
            rollout.actions,
            rollout.log_probs,
            controls,
            np.empty(actions.n_logits, np.float32),
        )

        def act(row: int) -> int:
            observed = transitions.observed.at(row)
            if not (finite := np.isfinite(observed.vectors)).all():
                return int(finite.all(axis=1).argmin()) + 1
            outputs, self._values[row], self._memories[row + 1] = self._inference.run(
                observed, self._recalled(rollout, row)
            )
            return int(choose(outputs, row))

        with using_threads(self._threads):
            yield act

    def _recalled(self, rollout: Rollout, row: int) -> Floats:
        memory: Floats = self._memories[row]
        if row and memory.size:
            return memory * ~rollout.transitions.restarts(row - 1)[:, None]
        return memory

    def appraise(self, rollout: Rollout) -> Rollout:
        transitions, rows = rollout.transitions, len(rollout.log_probs)
        values, memories = self._values[: rows + 1], self._memories[: rows + 1]
        self._memory = self._recalled(rollout, rows)
        with using_threads(self._threads):
            values[rows] = self._inference.run(transitions.observed.at(rows), self._memory)[1]
            after = next_values(values, transitions, self._final_values)
        memories[1:][transitions.restarts()] = 0
        return replace(rollout, appraisal=Appraisal(values[:-1], after, memories[:-1]))

    def _final_values(self, observed: Observed, rows: list[int], envs: list[int]) -> Floats:
        return self._inference.run(observed, self._memories[np.add(rows, 1), envs])[1]
