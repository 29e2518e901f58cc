"""Gradient clipping and Adam, with moments that go in and out of a checkpoint."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from paceline.ppo.protocols import Adam
from paceline.ppo.torch.network import exported

_NEGLIGIBLE = 1e-30  # A moment left to decay further would turn denormal, and slow.


class Optimizer:
    """PyTorch's fused kernel, without `torch.optim.Adam`, whose import alone takes seconds."""

    def __init__(self, network: nn.Module, state: Adam | None) -> None:
        self._parameters = dict(network.named_parameters())
        self._first, self._second = (
            {name: torch.zeros_like(each) for name, each in self._parameters.items()}
            for _ in range(2)
        )
        steps = 0 if state is None else state.steps
        self._steps = {
            name: torch.tensor(steps, dtype=torch.float32, device=each.device)
            for name, each in self._parameters.items()
        }
        if state is not None:
            for own, saved in zip((self._first, self._second), state[:2], strict=True):
                for name in own.keys() & saved.keys():
                    own[name].copy_(torch.tensor(saved[name]))

    def differentiate(self, loss: Tensor, max_norm: float) -> Tensor:
        """Find the clipped gradient, and return its length before clipping."""
        for each in self._parameters.values():
            each.grad = None
        loss.backward()
        return nn.utils.clip_grad_norm_(self._parameters.values(), max_norm)

    @torch.no_grad()
    def step(self, learning_rate: float, unless: Tensor | None = None) -> None:
        """`unless` is a flag on the device, which cancels the step without being read back."""
        grads = {name: p.grad for name, p in self._parameters.items() if p.grad is not None}
        parameters, first, second, steps = (
            [each[name] for name in grads]
            for each in (self._parameters, self._first, self._second, self._steps)
        )
        adam(
            parameters,
            list(grads.values()),
            first,
            second,
            [],
            steps,
            fused=True,
            found_inf=unless,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=0,
            eps=1e-5,
            maximize=False,
        )

    def state(self) -> Adam:
        for moments in (self._first, self._second):
            for name, each in moments.items():
                moments[name] = nn.functional.hardshrink(each, _NEGLIGIBLE)
        first, second = (
            {name: exported(each) for name, each in moments.items()}
            for moments in (self._first, self._second)
        )
        return Adam(first, second, int(torch.stack(list(self._steps.values())).max()))
