"""Acting with an MLP, in one compiled call a step."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from paceline.collection.protocols import Rollout, RolloutRequest
from paceline.envs.spaces.actions import EnvActions
from paceline.kernels import acting
from paceline.networks.policy import Policy


class FusedActor:
    """An `Actor` for MLPs."""

    def __init__(self) -> None:
        acting.act.unchecked()  # Loading the kernel counts as set-up, and not as acting.

    def reset(self) -> None:
        """An MLP has no hidden state to clear."""

    def acting(
        self, request: RolloutRequest, rollout: Rollout, env_actions: EnvActions
    ) -> contextlib.nullcontext[Callable[[int], int]]:
        return contextlib.nullcontext(self.bind(request.policy, rollout, env_actions))

    def add_value_estimates(self, rollout: Rollout) -> Rollout:
        """Add none. It is quicker for the learner to find all the values in one batch."""
        return rollout

    def bind(
        self, policy: Policy, rollout: Rollout, env_actions: EnvActions
    ) -> Callable[[int], int]:
        """Return the `act(row)` of `Actor.acting`."""
        transitions = rollout.transitions
        arrays = (transitions.observations, transitions.masks, rollout.actions, rollout.log_probs)
        return bind_mlp(policy, *arrays, env_actions)


def bind_mlp(policy: Policy, *arrays: NDArray[Any]) -> Callable[[int], int]:
    """Bind the kernel `acting.act` to a policy, and to its arrays from `observations` on."""
    spec, weights = policy.spec, policy.weights
    layers = [
        (weights[f"actor.{layer}.weight"], weights[f"actor.{layer}.bias"])
        for layer in range(spec.actor.n_layers)
    ]
    layout, packed = acting.pack_actor(
        policy.scaling, layers, spec.activation, spec.categorical_sizes, policy.log_std
    )
    bounds = policy.plan.actions.bounds
    return functools.partial(acting.act.unchecked(), layout, packed, bounds, *arrays)
