"""The actor and the critic in PyTorch: encoders, LSTMs, hidden layers and outputs.

An MLP's weights have the names and shapes that the fused learner gives them.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline.base.errors import InputError
from paceline.envs.transitions import Plan
from paceline.ppo.network import OUTPUT_GAINS, Architecture, Weights, new_layer
from paceline.ppo.torch.convolutions import Stack
from paceline.ppo.torch.encoders import BuiltIn, Custom
from paceline.ppo.torch.runtime import seeded
from paceline.ppo.torch.sequences import Sequences, advance, unroll
from paceline.settings.schema import Settings

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh_,
    "relu": torch.relu_,
    "silu": functional.silu,
}


class Outputs(NamedTuple):
    actor: Tensor  # [n, n_logits + n_gaussian]
    values: Tensor  # [n]
    memories: Tensor | None = None  # [n, memory_size], after one step


class Network(nn.Module):
    """`encoders` and `lstms` hold the actor's, then the critic's unless they share one."""

    def __init__(self, plan: Plan, architecture: Architecture, seed: int = 0) -> None:
        super().__init__()
        body, width = architecture.body, plan.observations.size
        self._activate = _ACTIVATIONS[architecture.activation]
        self._shares_all = body is not None and body.shared == "all"
        self.encoders: Any = nn.ModuleList()
        self.lstms: Any = nn.ModuleList()
        with seeded(seed):
            if body is not None and (body.is_custom or plan.observations.images):
                for _ in range(2 if body.shared == "none" else 1):
                    encoder = (Custom if body.is_custom else BuiltIn)(plan.observations, body)
                    self.encoders.append(encoder)
                width = cast(int, self.encoders[0].size)
            if body is not None and body.lstm_size:
                copies = range(1 if self._shares_all else 2)
                self.lstms.extend(nn.LSTM(width, body.lstm_size) for _ in copies)
                width = body.lstm_size
            actor, critic = (width, *architecture.actor[1:]), (width, *architecture.critic[1:])
            self.actor: Any = _layers(actor)
            self.critic: Any = _layers(critic[-2:] if self._shares_all else critic)
        self.log_std = nn.Parameter(torch.zeros(architecture.n_gaussian))

    def arrange(self, pixels: Tensor) -> list[Tensor]:
        """Lay out [n, n_pixels] bytes as the images that `forward` takes."""
        return self.encoders[0].arrange(pixels) if self.encoders else []

    def forward(
        self,
        vectors: Tensor,
        images: Sequence[Tensor] = (),
        memories: Tensor | None = None,
        sequences: Sequences | None = None,
    ) -> Outputs:
        """`memories` has a row for each of `sequences`, or without those for each sample."""
        features = [encoder(vectors, images) for encoder in self.encoders] or [vectors]
        following = None
        if memories is not None and self.lstms:
            inputs = (features[0], features[-1])
            work = list(zip(self.lstms, inputs, memories.chunk(len(self.lstms), 1), strict=False))
            if sequences is None:
                states = [advance(*each) for each in work]
                features, following = [each.chunk(2, 1)[0] for each in states], torch.cat(states, 1)
            else:
                features = [unroll(*each, sequences) for each in work]
        hidden, outputs = self._through(self.actor, features[0])
        _, values = self._through(self.critic, hidden if self._shares_all else features[-1])
        return Outputs(outputs, values.squeeze(1), following)

    def _through(self, layers: nn.ModuleList, x: Tensor) -> tuple[Tensor, Tensor]:
        """The last hidden layer, and the output."""
        *hidden, last = layers
        for layer in hidden:
            x = self._activate(layer(x))
        return x, last(x)

    def place(self, device: str | torch.device, dtype: torch.dtype = torch.float32) -> "Network":
        self.to(device, dtype)
        for encoder in self.encoders:
            if isinstance(encoder, BuiltIn):
                encoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        return self

    def use_own_kernels(self) -> "Network":
        """For training, once it is placed. Compiling them would not pay for a few predictions."""
        for each in self.modules():
            if isinstance(each, Stack):
                each.use_own_kernels()
        return self

    def get_weights(self) -> Weights:
        return {name: exported(tensor) for name, tensor in self.state_dict().items()}

    def set_weights(self, weights: Weights) -> "Network":
        own = self.state_dict()
        for name in {**own, **weights}:
            saved, needed = (
                f"of shape {tuple(each[name].shape)}" if name in each else "absent"
                for each in (weights, own)
            )
            if saved != needed:
                raise InputError(
                    f"The saved weights do not fit the network: {name} was {saved} and is now "
                    f"{needed}."
                )
        self.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return self


def _layers(widths: tuple[int, ...]) -> nn.ModuleList:
    return nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))


def exported(tensor: Tensor) -> Any:
    """A contiguous copy in NumPy, in float32 unless it holds integers or flags."""
    dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
    layout = torch.contiguous_format
    return tensor.detach().to("cpu", dtype, copy=True, memory_format=layout).numpy()


def initial_weights(
    plan: Plan, architecture: Architecture, settings: Settings, rng: np.random.Generator
) -> Weights:
    """As SB3 sets them, except that the user's module keeps its own, which may be pretrained."""
    network = Network(plan, architecture, int(rng.integers(2**63)))
    weights = network.get_weights()
    weights["log_std"][:] = settings.log_std_init
    outputs = {getattr(network, name)[-1]: gain for name, gain in OUTPUT_GAINS.items()}
    users = {each for own in network.encoders if isinstance(own, Custom) for each in own.modules()}
    for name, module in network.named_modules():
        if isinstance(module, nn.LSTM) and module not in users:
            bound = 1 / math.sqrt(module.hidden_size)
            for key, parameter in module.named_parameters(name):
                weights[key][:] = rng.uniform(-bound, bound, parameter.shape)
        elif isinstance(module, nn.Linear | nn.Conv2d) and module not in users:
            shape, gain = tuple(module.weight.shape), outputs.get(module)
            layer = new_layer(shape, gain, settings.ortho_init, rng)
            weights[f"{name}.weight"], weights[f"{name}.bias"] = layer
    return weights
