"""The actor and the critic as plain NumPy: their shapes, first weights and forward pass.

Weights have PyTorch's layout, and the names `actor.0.weight`, `actor.0.bias`, ..., `log_std`,
`critic.0.weight`, ...
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from paceline.envs.transitions import Plan
from paceline.ppo.body import Body
from paceline.settings.schema import Settings

Floats = NDArray[np.float32]
Weights = dict[str, Floats]

_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, np.float32(0)),
    "silu": lambda x: x * (np.float32(0.5) + np.float32(0.5) * np.tanh(np.float32(0.5) * x)),
}
OUTPUT_GAINS = {"actor": 0.01, "critic": 1.0}


@dataclass(frozen=True)
class Architecture:
    """Two MLPs. The actor's outputs are every head's logits, then the Gaussian means.

    With a `body`, its features take the place of their input, and only PyTorch runs the network.
    The weights and the forward pass here are those without one.
    """

    actor: tuple[int, ...]
    """The widths from the input to the output."""
    critic: tuple[int, ...]
    activation: str
    heads: tuple[int, ...]
    body: Body | None = None

    @classmethod
    def of(cls, plan: Plan, settings: Settings) -> "Architecture":
        inputs, outputs = plan.observations.size, plan.actions.n_logits + plan.actions.n_gaussian
        pi, vf = settings.net_arch
        widths = (inputs, *pi, outputs), (inputs, *vf, 1)
        body = Body.of(plan.observations, settings)
        return cls(*widths, settings.activation, plan.actions.heads, body)

    @property
    def is_custom(self) -> bool:
        return self.body is not None and self.body.is_custom

    @property
    def n_gaussian(self) -> int:
        return self.actor[-1] - sum(self.heads)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Each weight's shape, in the order of the flat parameter vector."""
        return {
            **_layer_shapes("actor", self.actor),
            "log_std": (self.n_gaussian,),
            **_layer_shapes("critic", self.critic),
        }

    @property
    def n_parameters(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    def forward(self, weights: Weights, network: str, inputs: Floats) -> Floats:
        """[n, inputs] to [n, outputs]. This is the plain twin of the fused passes."""
        x = inputs
        for layer in range(len(getattr(self, network)) - 1):
            x = _ACTIVATIONS[self.activation](x) if layer else x
            x = x @ weights[f"{network}.{layer}.weight"].T + weights[f"{network}.{layer}.bias"]
        return x

    def initial_weights(self, settings: Settings, rng: np.random.Generator) -> Weights:
        weights = {"log_std": np.full(self.n_gaussian, settings.log_std_init, np.float32)}
        for network, output_gain in OUTPUT_GAINS.items():
            sizes = getattr(self, network)
            for layer, (n_in, n_out) in enumerate(pairwise(sizes)):
                gain = output_gain if layer == len(sizes) - 2 else None
                weight, bias = new_layer((n_out, n_in), gain, settings.ortho_init, rng)
                weights |= {f"{network}.{layer}.weight": weight, f"{network}.{layer}.bias": bias}
        return {name: weights[name] for name in self.shapes}


def new_layer(
    shape: tuple[int, ...], gain: float | None, orthogonal: bool, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """A new layer's weight and bias. A hidden layer has no `gain` of its own."""
    n_out, n_in = shape[0], math.prod(shape[1:])
    if orthogonal:
        weight, bias = (gain or math.sqrt(2)) * _orthogonal(n_out, n_in, rng), np.zeros(n_out)
    else:
        bound = 1 / math.sqrt(n_in)
        weight, bias = rng.uniform(-bound, bound, (n_out, n_in)), rng.uniform(-bound, bound, n_out)
    return np.ascontiguousarray(weight.reshape(shape), np.float32), bias.astype(np.float32)


def _layer_shapes(network: str, sizes: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    for layer, (n_in, n_out) in enumerate(pairwise(sizes)):
        shapes |= {f"{network}.{layer}.weight": (n_out, n_in), f"{network}.{layer}.bias": (n_out,)}
    return shapes


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _orthogonal(rows: int, columns: int, rng: np.random.Generator) -> NDArray[np.float64]:
    with _blas().limit(limits=1):  # The bits of a QR decomposition depend on the thread count.
        q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))  # Makes the distribution uniform over orthogonal matrices.
    return q if rows >= columns else q.T
