"""Gradient clipping and Adam in PyTorch, with a state that a checkpoint can store."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from paceline.networks.adam import AdamState
from paceline.networks.spec import Weights
from paceline.networks.torch.distributed import Group
from paceline.networks.torch.transfer import Snapshot

_NEGLIGIBLE = 1e-30
"""A smaller moment is set to 0, since it would decay into denormal numbers, which are slow."""


class Optimizer:
    """Calls PyTorch's fused Adam directly, since `torch.optim.Adam` takes seconds of imports."""

    def __init__(self, network: nn.Module, state: AdamState | None, epsilon: float) -> None:
        self._epsilon = epsilon
        self._parameters = dict(network.named_parameters())
        self._first_moments = self._load_moments({} if state is None else state.first_moments)
        self._second_moments = self._load_moments({} if state is None else state.second_moments)
        steps = 0 if state is None else state.steps
        self._steps = {
            name: torch.tensor(steps, dtype=torch.float32, device=parameter.device)
            for name, parameter in self._parameters.items()
        }

    def _load_moments(self, saved: Weights) -> dict[str, Tensor]:
        """Return a moment for each parameter. One that was not saved starts at 0."""
        moments = {}
        for name, parameter in self._parameters.items():
            moments[name] = torch.zeros_like(parameter)
            if name in saved:
                moments[name].copy_(torch.tensor(saved[name]))
        return moments

    def backward(self, loss: Tensor) -> None:
        for parameter in self._parameters.values():
            parameter.grad = None
        loss.backward()

    def add_up_gradients(self, group: Group, others: list[Tensor]) -> list[Tensor]:
        """Replace the gradient with its sum over the group. Return the sums of `others` too."""
        gradients = []
        for parameter in self._parameters.values():
            if parameter.requires_grad:
                if parameter.grad is None:  # Another learner's samples may have used it.
                    parameter.grad = torch.zeros_like(parameter)
                gradients.append(parameter.grad)
        sums = group.add_up([*gradients, *others])
        for gradient, total in zip(gradients, sums, strict=False):
            gradient.copy_(total)
        return sums[len(gradients) :]

    def clip(self, max_norm: float) -> Tensor:
        """Clip the gradient's global norm, and return that norm before clipping."""
        return nn.utils.clip_grad_norm_(self._parameters.values(), max_norm)

    @torch.no_grad()
    def step(self, learning_rate: float, cancel_flag: Tensor | None = None) -> None:
        """Take Adam's step, unless `cancel_flag` is 1. The CPU does not wait to read that flag."""
        gradients = {name: p.grad for name, p in self._parameters.items() if p.grad is not None}
        adam(
            params=[self._parameters[name] for name in gradients],
            grads=list(gradients.values()),
            exp_avgs=[self._first_moments[name] for name in gradients],
            exp_avg_sqs=[self._second_moments[name] for name in gradients],
            max_exp_avg_sqs=[],
            state_steps=[self._steps[name] for name in gradients],
            fused=True,
            found_inf=cancel_flag,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=0,
            eps=self._epsilon,
            maximize=False,
        )

    @torch.no_grad()
    def largest_weights(self) -> dict[str, float]:
        """Return the largest absolute value in each parameter that has any."""
        largest = {name: p.abs().max() for name, p in self._parameters.items() if p.numel()}
        return dict(zip(largest, torch.stack(list(largest.values())).tolist(), strict=True))

    def state(self) -> AdamState:
        """Set the negligible moments to 0, and return a copy of the state."""
        for moments in (self._first_moments, self._second_moments):
            for moment in moments.values():
                # This must be in place: fused Adam needs a moment to keep its weight's layout.
                # `hardshrink` would keep that too, but MPS lacks it before PyTorch 2.8.
                moment.masked_fill_(moment.abs() <= _NEGLIGIBLE, 0)
        return AdamState(
            Snapshot(self._first_moments),
            Snapshot(self._second_moments),
            int(torch.stack(list(self._steps.values())).max()),
        )
