"""SB3's model as the fused actor and learner take it.

The torch policy and its optimiser hold the only lasting state. Ours are views of their tensors.
"""

import sys
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from paceline.base.errors import NonFiniteError
from paceline.envs.layout import describe_spaces
from paceline.envs.transitions import Plan
from paceline.ppo import returns
from paceline.ppo.compute import choose_compute
from paceline.ppo.fused import actor, update
from paceline.ppo.fused.learner import FusedLearner
from paceline.ppo.jit import load_kernels
from paceline.ppo.network import Architecture, Weights
from paceline.ppo.policy import Policy
from paceline.ppo.protocols import Adam, Update
from paceline.sb3.support import ACTIVATIONS
from paceline.settings.schema import Settings

_MOMENTS = ("exp_avg", "exp_avg_sq")
_AS_THEY_ARE = ("n_epochs", "normalize_advantage", "vf_coef", "max_grad_norm", "target_kl")


class DivergedError(NonFiniteError, ValueError):
    """SB3 raises `ValueError` for NaN, and its users' sweeps catch that."""


def say(message: str) -> None:
    print(f"paceline: {message}", file=sys.stderr, flush=True)


def shaped(observations: Any, space: Any, *batch: int) -> Any:
    """In the space's own shapes. SB3 takes any with the right number of elements."""
    if isinstance(space, spaces.Dict):
        return {key: shaped(observations[key], each, *batch) for key, each in space.items()}
    return np.asarray(observations).reshape((*batch, *space.shape))


class Bridge:
    """For a model that `support.obstacle` has nothing against."""

    def __init__(self, model: Any) -> None:
        load_kernels([actor.act, update.train_minibatch, update.predict_values, returns.scan], say)
        self._model, policy = model, model.policy
        self.plan = Plan(describe_spaces(model.observation_space, model.action_space))
        self.parameters: dict[str, Any] = {"log_std": getattr(policy, "log_std", torch.zeros(0))}
        networks = {
            "actor": [*list(policy.mlp_extractor.policy_net)[::2], policy.action_net],
            "critic": [*list(policy.mlp_extractor.value_net)[::2], policy.value_net],
        }
        for network, layers in networks.items():
            for index, layer in enumerate(layers):
                self.parameters |= dict(layer.named_parameters(f"{network}.{index}"))
        pi, vf = (
            (self.plan.observations.size, *(int(e.out_features) for e in each))
            for each in networks.values()
        )
        activation = ACTIVATIONS[policy.activation_fn]
        self._architecture = Architecture(pi, vf, activation, self.plan.actions.heads)

    def _weights(self) -> Weights:
        return {name: each.detach().numpy() for name, each in self.parameters.items()}

    def policy(self) -> Policy:
        return Policy(self.plan, self._architecture, self._weights(), None)

    def _moments(self, key: str) -> Weights:
        """With the state that PyTorch would make at its first step, if there has been none."""
        moments = {"log_std": np.zeros(0, np.float32)}
        for name, parameter in self.parameters.items():
            if parameter.numel():
                state = self._model.policy.optimizer.state[parameter]
                if not state:
                    state["step"] = torch.tensor(0.0)
                    state |= {each: torch.zeros_like(parameter) for each in _MOMENTS}
                moments[name] = state[key].numpy()
        return moments

    def learner(self, *, with_adam: bool) -> FusedLearner:
        model, adam = self._model, None
        if with_adam:
            first, second = map(self._moments, _MOMENTS)
            steps = model.policy.optimizer.state[self.parameters["actor.0.bias"]]["step"]
            adam = Adam(first, second, int(steps))
        size = model.rollout_buffer.buffer_size * model.rollout_buffer.n_envs
        given = {name: getattr(model, name) for name in _AS_THEY_ARE}
        settings = Settings(batch_size=min(size, model.batch_size or size), **given)
        threads = choose_compute(self.plan, self._architecture, settings).threads
        threads = min(threads, torch.get_num_threads())
        return FusedLearner(self._architecture, self._weights(), adam, settings, threads)

    def keep(self, result: Update, gradient: Weights) -> None:
        """Write an update into the policy and its optimiser, in place."""
        for views, values in zip(
            (self._weights(), *map(self._moments, _MOMENTS)),
            (result.weights, result.adam.first_moments, result.adam.second_moments),
            strict=True,
        ):
            for name, view in views.items():
                view[...] = values[name]
        for name, parameter in self.parameters.items():
            parameter.grad = torch.from_numpy(gradient[name])
        for state in self._model.policy.optimizer.state.values():
            if state:
                state["step"] = torch.tensor(float(result.adam.steps))
