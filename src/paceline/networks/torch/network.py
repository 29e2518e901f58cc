"""The actor and the critic in PyTorch: encoders, LSTMs, hidden layers and outputs.

An MLP's weights have the names and shapes that the fused learner gives them.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline.base.errors import InputError
from paceline.envs.spaces.plan import SpacePlan
from paceline.networks.spec import Floats, NetworkSpec, Weights
from paceline.networks.torch.convolutions import ConvolutionStack
from paceline.networks.torch.encoders import BuiltInEncoder, CustomEncoder
from paceline.networks.torch.runtime import image_layout, seeded
from paceline.networks.torch.sequences import Sequences, step_lstm, unroll
from paceline.networks.torch.transfer import Snapshot, to_numpy

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh_,
    "relu": torch.relu_,
    "silu": functional.silu,
    "elu": functional.elu,
    "gelu": functional.gelu,
}


class Outputs(NamedTuple):
    actor: Tensor  # [n, n_logits + n_gaussian]
    values: Tensor  # [n]
    hidden_states: Tensor | None = None  # [n, hidden_state_size], after one step


class Network(nn.Module):
    """The network of a spec.

    `encoders` and `lstms` each hold the actor's module, and then the critic's unless the two share
    one. Either list is empty if the network has no such part. What only the critic sees passes
    them by, and goes straight to its hidden layers.
    """

    def __init__(self, plan: SpacePlan, spec: NetworkSpec, seed: int = 0) -> None:
        super().__init__()
        extractor = spec.extractor
        observations = plan.actor_observations
        width = self._n_actor_inputs = observations.size
        self._activate = _ACTIVATIONS[spec.activation]
        self._shares_all = extractor is not None and extractor.shared == "all"
        self.encoders: Any = nn.ModuleList()
        self.lstms: Any = nn.ModuleList()
        with seeded(seed):
            if extractor is not None and (extractor.is_custom or observations.images):
                encoder_class = CustomEncoder if extractor.is_custom else BuiltInEncoder
                n_encoders = 2 if extractor.shared == "none" else 1
                for _ in range(n_encoders):
                    self.encoders.append(encoder_class(observations, extractor))
                width = cast(int, self.encoders[0].size)
            if extractor is not None and extractor.lstm_size:
                n_lstms = 1 if self._shares_all else 2
                self.lstms.extend(nn.LSTM(width, extractor.lstm_size) for _ in range(n_lstms))
                width = extractor.lstm_size
            actor_widths = (width, *spec.mlps["actor"].widths[1:])
            critic_widths = (width + plan.n_critic_only, *spec.mlps["critic"].widths[1:])
            if self._shares_all:  # The critic is then one layer, on the actor's last hidden one.
                critic_widths = critic_widths[-2:]
            self.actor: Any = _linear_layers(actor_widths)
            self.critic: Any = _linear_layers(critic_widths)
        self.log_std = nn.Parameter(torch.zeros(spec.n_gaussian))

    def arrange(self, pixels: Tensor) -> list[Tensor]:
        """Lay out [n, n_pixels] bytes as the images that `forward` takes."""
        return self.encoders[0].arrange(pixels) if self.encoders else []

    def forward(
        self,
        vectors: Tensor,
        images: Sequence[Tensor] = (),
        hidden_states: Tensor | None = None,
        sequences: Sequences | None = None,
    ) -> Outputs:
        """Run the actor and the critic on n observations.

        With `sequences`, the LSTMs are unrolled, and `hidden_states` has a row for each sequence.
        Without, they take one step, and `hidden_states` has a row for each observation.
        """
        critic_only = None
        if vectors.shape[1] > self._n_actor_inputs:
            vectors, critic_only = vectors.tensor_split([self._n_actor_inputs], 1)
        # The actor reads the first of `features` and the critic the last, which may be the same.
        features = [encoder(vectors, images) for encoder in self.encoders] or [vectors]
        next_hidden_states = None
        if hidden_states is not None and self.lstms:
            inputs = (features[0], features[-1])
            states = hidden_states.chunk(len(self.lstms), 1)
            per_lstm = zip(self.lstms, inputs, states, strict=False)  # There may be only one LSTM.
            if sequences is None:
                next_states = [step_lstm(lstm, x, state) for lstm, x, state in per_lstm]
                features = [state.chunk(2, 1)[0] for state in next_states]
                next_hidden_states = torch.cat(next_states, 1)
            else:
                features = [unroll(lstm, x, state, sequences) for lstm, x, state in per_lstm]
        hidden, outputs = self._run_mlp(self.actor, features[0])
        critic_inputs = hidden if self._shares_all else features[-1]
        if critic_only is not None:
            critic_inputs = torch.cat([critic_inputs, critic_only], 1)
        _, values = self._run_mlp(self.critic, critic_inputs)
        return Outputs(outputs, values.squeeze(1), next_hidden_states)

    def _run_mlp(self, layers: nn.ModuleList, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the activations of the last hidden layer, and the output."""
        *hidden, last = layers
        for layer in hidden:
            x = self._activate(layer(x))
        return x, last(x)

    def move_to(self, device: str | torch.device, dtype: torch.dtype = torch.float32) -> "Network":
        """Move the weights to `device`, with those of built-in convolutions in its best layout."""
        self.to(device, dtype)
        layout = image_layout(torch.device(device))
        for encoder in self.encoders:
            if isinstance(encoder, BuiltInEncoder):
                encoder.to(memory_format=layout)  # type: ignore[call-overload]
        return self

    def use_own_kernels(self) -> "Network":
        """Run the convolutions on the kernels of `direct` where those are faster.

        Call this after `move_to`, and only for training. Compiling the kernels takes longer than
        they would save in a few predictions.
        """
        for module in self.modules():
            if isinstance(module, ConvolutionStack):
                module.use_own_kernels()
        return self

    def get_weights(self) -> dict[str, Floats]:
        return {name: to_numpy(tensor) for name, tensor in self.state_dict().items()}

    def set_weights(self, weights: Weights) -> "Network":
        current = self.state_dict()
        if isinstance(weights, Snapshot):
            tensors = weights.tensors
        else:
            tensors = {name: torch.tensor(array) for name, array in weights.items()}
        for name in {**current, **tensors}:
            saved = _describe_shape(tensors, name)
            needed = _describe_shape(current, name)
            if saved != needed:
                raise InputError(
                    f"The saved weights do not fit the network: {name} was {saved} and is now "
                    f"{needed}."
                )
        self.load_state_dict(tensors)
        return self


def _describe_shape(weights: Mapping[str, Any], name: str) -> str:
    return f"of shape {tuple(weights[name].shape)}" if name in weights else "absent"


def _linear_layers(widths: tuple[int, ...]) -> nn.ModuleList:
    return nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))


def initial_weights(plan: SpacePlan, spec: NetworkSpec, rng: np.random.Generator) -> Weights:
    """Initialise as SB3 does. The user's module keeps its own weights, which may be pretrained."""
    network = Network(plan, spec, int(rng.integers(2**63)))
    weights = {**network.get_weights(), **spec.actor.initial_head_weights()}
    output_gains = {getattr(network, name)[-1]: mlp.output_gain for name, mlp in spec.mlps.items()}
    custom_encoders = [
        encoder for encoder in network.encoders if isinstance(encoder, CustomEncoder)
    ]
    users_modules = {module for encoder in custom_encoders for module in encoder.modules()}
    for name, module in network.named_modules():
        if module in users_modules:
            continue
        if isinstance(module, nn.LSTM):
            bound = 1 / math.sqrt(module.hidden_size)
            for key, parameter in module.named_parameters(name):
                weights[key][:] = rng.uniform(-bound, bound, parameter.shape)
        elif isinstance(module, nn.Linear | nn.Conv2d):
            layer = spec.initial_layer(tuple(module.weight.shape), output_gains.get(module), rng)
            weights[f"{name}.weight"], weights[f"{name}.bias"] = layer
    return weights
