"""Move an SB3 model's tensors into the memory of a fused learner, so that both use the same.

An off-policy model is updated after every few steps, which is too often to copy it. Once the memory
is shared, whatever SB3 or the user changes in place, such as a target network, needs no copying.
"""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.hooks import RemovableHandle

from paceline.kernels.off_policy.network import TARGET
from paceline.kernels.parameters import FIRST_MOMENT, PARAMETERS, SECOND_MOMENT
from paceline.networks.spec import Weights
from paceline.sb3.networks import Tensors, tensors_of
from paceline.sb3.off_policy.support import networks_of, optimizers_of
from paceline.training.off_policy.learner import Learner

_MOMENTS = {"exp_avg": FIRST_MOMENT, "exp_avg_sq": SECOND_MOMENT}
"""For each key of a moment in the state of PyTorch's Adam, its row in the learner's stores."""
_requires_grad = operator.attrgetter("requires_grad")
_training = operator.itemgetter("training")
_adam_options = operator.itemgetter("betas", "eps", "weight_decay", "amsgrad", "maximize")


class SharedTensors:
    def __init__(self, model: Any, learner: Learner[Any]) -> None:
        self._model = model
        self._optimizers = optimizers_of(model)
        weights = tensors_of(model)
        self._tensors = []
        for row, tensors in ((PARAMETERS, weights), (TARGET, tensors_of(model, are_targets=True))):
            for _, tensor, shared in _with_shared_memory(tensors, learner.views(row)):
                tensor.data = shared.copy_(tensor.detach())
                self._tensors.append(tensor)
        for key, row in _MOMENTS.items():
            for name, tensor, shared in _with_shared_memory(weights, learner.views(row)):
                state = self._adam_state(name, tensor)
                state[key] = shared.copy_(state[key]) if key in state else shared
        self.actor_steps = self._share_step_counts(weights, ("actor", "log_ent_coef"))
        """Adam's step count for each of the actor's tensors. All are the same."""
        self.critic_steps = self._share_step_counts(weights, ("critic",))
        self._attributes = [vars(module) for module in model.policy.modules()]
        self._children = [each["_modules"] or each["_parameters"] for each in self._attributes]
        self._fingerprint = self._take_fingerprint()
        # While these are alive, no replacement can have the id of one of them.
        self._kept_alive = (
            [list(children.values()) for children in self._children],
            [dict(state) for each in self._optimizers.values() for state in each.state.values()],
        )

    def _adam_state(self, name: str, tensor: torch.Tensor) -> Any:
        [optimizer] = (each for prefix, each in self._optimizers.items() if name.startswith(prefix))
        return optimizer.state[tensor]

    def _share_step_counts(self, weights: Tensors, prefixes: tuple[str, ...]) -> Any:
        """Put the counts of these weights in one array, so that one addition raises them all."""
        states = [
            self._adam_state(name, tensor)
            for name, parts in weights.items()
            if name.startswith(prefixes)
            for tensor in parts
        ]
        counts = np.array([float(state.get("step", 0)) for state in states], np.float32)
        for index, state in enumerate(states):
            state["step"] = torch.from_numpy(counts[index, ...])
        return counts

    def is_in_training_mode(self) -> bool:
        return any(map(_training, self._attributes))

    def is_intact(self) -> bool:
        """Whether nothing was replaced, frozen, hooked or added since the memory was shared.

        It takes microseconds, where checking the model in full takes most of a millisecond.
        """
        return self._take_fingerprint() == self._fingerprint

    def _take_fingerprint(self) -> list[Any]:
        model = self._model
        fingerprint = [
            model.policy,
            model.use_sde,
            RemovableHandle.next_id,  # PyTorch counts every hook that is registered.
            id(getattr(model, "log_ent_coef", None)),
            [getattr(model, name) for name in networks_of(model)],
            list(map(torch.Tensor.data_ptr, self._tensors)),
            list(map(_requires_grad, self._tensors)),
            list(map(len, self._attributes)),  # A replaced method is one more.
            [id(child) for children in self._children for child in children.values()],
            len({*self.actor_steps.tolist()}),
            len({*self.critic_steps.tolist()}),
        ]
        for optimizer in optimizers_of(model).values():
            # Loading an optimiser's state replaces all of its tensors.
            states = [id(state.get("exp_avg")) for state in optimizer.state.values()]
            options = list(map(_adam_options, optimizer.param_groups))
            fingerprint += [optimizer, len(vars(optimizer)), states, options]
        return fingerprint


def _with_shared_memory(tensors: Tensors, views: Weights) -> Iterator[tuple[str, Any, Any]]:
    """Yield each tensor with its weight's name, and with a tensor over its part of `views`."""
    for name, parts in tensors.items():
        for tensor, view in zip(parts, np.split(views[name], len(parts)), strict=True):
            yield name, tensor, torch.from_numpy(view)
