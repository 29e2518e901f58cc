"""Present an SB3 model to the fused actor and learner, and write their results back into it.

The PyTorch policy and its optimiser hold all the lasting state, so that SB3's own methods can save
and change it. The actor and the learner are built from them anew for each rollout and each update.
"""

from typing import Any

import numpy as np
import torch

from paceline.algorithms.ppo.fused.learner import FUSED_KERNELS, FusedLearner
from paceline.algorithms.ppo.learner import Update
from paceline.algorithms.ppo.settings import PPOSettings
from paceline.envs.spaces.layout import describe_spaces
from paceline.envs.spaces.plan import SpacePlan
from paceline.kernels import acting
from paceline.kernels.jit import load_kernels
from paceline.kernels.scan import scan
from paceline.networks.adam import AdamState
from paceline.networks.compute import choose_compute
from paceline.networks.policy import Policy
from paceline.networks.spec import (
    CategoricalHead,
    GaussianHead,
    Mlp,
    NetworkSpec,
    ValueHead,
    Weights,
)
from paceline.sb3.drop_in import notify
from paceline.sb3.networks import ACTIVATIONS, hidden_widths, tensors_of

# These are the keys of the moments in the state of PyTorch's Adam.
_FIRST_MOMENT = "exp_avg"
_SECOND_MOMENT = "exp_avg_sq"
_COPIED_SETTINGS = ("n_epochs", "normalize_advantage", "vf_coef", "max_grad_norm", "target_kl")
"""The model's attributes that are settings of the learner, under the same names."""


class ModelAdapter:
    """Adapts a model in which `support.unsupported_features` has found nothing."""

    def __init__(self, model: Any) -> None:
        load_kernels([acting.act, *FUSED_KERNELS, scan], notify)
        self._model = model
        policy = model.policy
        self.plan = SpacePlan(describe_spaces(model.observation_space, model.action_space))
        self.parameters: dict[str, Any] = {"log_std": torch.zeros(0)}
        """The policy's tensors, under the names that a `NetworkSpec` gives them."""
        self.parameters |= {name: tensor for name, [tensor] in tensors_of(model).items()}
        actions = self.plan.actions
        heads = {
            "actor": (CategoricalHead(actions.heads), GaussianHead(actions.n_gaussian)),
            "critic": (ValueHead(),),
        }
        mlps = {
            network: Mlp(self.plan.observations.size, hidden, heads[network])
            for network, hidden in hidden_widths(policy).items()
        }
        self._spec = NetworkSpec(mlps, ACTIVATIONS[policy.activation_fn])

    def _weight_views(self) -> Weights:
        """The weights, as arrays that share their memory with the policy's tensors."""
        return {name: tensor.detach().numpy() for name, tensor in self.parameters.items()}

    def _moment_views(self, key: str) -> Weights:
        """One of Adam's moments, as arrays that share their memory with the optimiser's tensors.

        Before the first step, this creates the state that PyTorch would create in that step.
        """
        moments = {"log_std": np.zeros(0, np.float32)}  # It stays empty for discrete actions.
        for name, parameter in self.parameters.items():
            if parameter.numel() == 0:
                continue
            state = self._model.policy.optimizer.state[parameter]
            if not state:
                state["step"] = torch.tensor(0.0)
                state[_FIRST_MOMENT] = torch.zeros_like(parameter)
                state[_SECOND_MOMENT] = torch.zeros_like(parameter)
            moments[name] = state[key].numpy()
        return moments

    def _adam_state(self) -> AdamState:
        first_moments = self._moment_views(_FIRST_MOMENT)
        second_moments = self._moment_views(_SECOND_MOMENT)
        # `support` has checked that all the parameters have had the same number of steps.
        steps = self._model.policy.optimizer.state[self.parameters["actor.0.bias"]]["step"]
        return AdamState(first_moments, second_moments, int(steps))

    def policy(self) -> Policy:
        return Policy(self.plan, self._spec, self._weight_views(), None)

    def learner(self, *, with_adam: bool) -> FusedLearner:
        """Build a learner with the current weights. One that only finds values needs no Adam."""
        model = self._model
        adam = self._adam_state() if with_adam else None
        n_samples = model.rollout_buffer.buffer_size * model.rollout_buffer.n_envs
        batch_size = min(n_samples, model.batch_size or n_samples)
        copied = {name: getattr(model, name) for name in _COPIED_SETTINGS}
        settings = PPOSettings(batch_size=batch_size, **copied)
        threads = choose_compute(self._spec, settings, settings.batch_size).threads
        threads = min(threads, torch.get_num_threads())
        return FusedLearner(self._spec, self._weight_views(), adam, settings, threads)

    def write_back(self, update: Update, gradient: Weights) -> None:
        """Write an update and its last gradient into the policy and its optimiser, in place."""
        _copy_into(self._weight_views(), update.weights)
        _copy_into(self._moment_views(_FIRST_MOMENT), update.adam.first_moments)
        _copy_into(self._moment_views(_SECOND_MOMENT), update.adam.second_moments)
        for name, parameter in self.parameters.items():
            parameter.grad = torch.from_numpy(gradient[name])
        for state in self._model.policy.optimizer.state.values():
            if state:
                state["step"] = torch.tensor(float(update.adam.steps))


def _copy_into(views: Weights, values: Weights) -> None:
    for name, view in views.items():
        view[...] = values[name]
