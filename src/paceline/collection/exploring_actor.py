"""Acting for an off-policy algorithm, with its exploration, in one compiled call a step."""

import contextlib
import functools
from collections.abc import Callable

import numpy as np

from paceline.collection.protocols import Rollout, RolloutRequest
from paceline.collection.seeding import Purpose, make_key
from paceline.envs.spaces.actions import EnvActions
from paceline.kernels import mlp
from paceline.kernels.buffers import aligned_zeros, round_up
from paceline.kernels.functions import ACTIVATIONS
from paceline.kernels.off_policy import exploring
from paceline.kernels.parameters import PARAMETERS, ParameterStore
from paceline.kernels.simd import PANEL
from paceline.networks.policy import Policy
from paceline.networks.spec import LOG_STD_RANGE


class ExploringActor:
    """An `OffPolicyActor` for the environments that have the numbers `envs` within the run."""

    def __init__(self, policy: Policy, envs: range) -> None:
        spec = policy.spec
        widths = spec.actor.widths
        self._act = exploring.act.unchecked()
        self._envs = envs
        self._layers, _ = mlp.lay_out(widths, ACTIVATIONS[spec.activation], 0)
        # The kernel may read past the last weight, into the other rows, which stay zero.
        self._store = ParameterStore([spec.shapes_of("actor")])
        self.weights = self._store.array[PARAMETERS]
        self._work = aligned_zeros(3, round_up(max(widths), PANEL))
        self._noise = np.zeros((len(envs), policy.plan.actions.n_gaussian))

    def reset(self) -> None:
        self._noise[:] = 0

    def acting(
        self, request: RolloutRequest, rollout: Rollout, env_actions: EnvActions
    ) -> contextlib.nullcontext[Callable[[int], int]]:
        policy, exploration, transitions = request.policy, request.exploration, rollout.transitions
        assert exploration is not None
        self._store.write(PARAMETERS, policy.weights)
        act = functools.partial(
            self._act,
            self._layers,
            self.weights,
            self._work,
            policy.scaling.as_array(),
            policy.plan.actions.bounds,
            exploration.random_rates,
            self._noise,
            transitions.observations,
            transitions.masks,
            transitions.outcomes,
            transitions.valid,
            rollout.actions,
            env_actions,
            exploration.noise_decay,
            exploration.noise_scale,
            *LOG_STD_RANGE,
            make_key(request.seed, Purpose.ACTIONS, request.iteration),
            self._envs.start,
        )
        return contextlib.nullcontext(act)

    def add_value_estimates(self, rollout: Rollout) -> Rollout:
        """Add none. The kernel cannot see the last row's outcomes, so their noise is reset here."""
        self._noise[rollout.transitions.restarts(-1)] = 0
        return rollout
