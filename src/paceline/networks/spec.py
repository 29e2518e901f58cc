"""A network's spec: its layers and heads, and from those its weights' shapes and first values.

Every back end builds its network from the spec, and all exchange weights as named NumPy arrays in
PyTorch's layout. The layers of the MLP `actor` are `actor.0.weight`, `actor.0.bias`, and so on.
"""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from paceline.envs.spaces.observations import ObservationPlan
from paceline.networks.extractor import FeatureExtractor

Floats = NDArray[np.float32]
Weights = Mapping[str, Floats]
Shapes = dict[str, tuple[int, ...]]

TWIN_CRITICS = ("critic_1", "critic_2")
"""The MLPs that value an observation and an action, which is scaled to the range -1 to 1."""
LOG_STD_RANGE = (-20.0, 2.0)
"""A `SquashedGaussianHead`'s log standard deviations are clamped to this range."""

_HIDDEN_GAIN = math.sqrt(2)


class Head(ABC):
    """What some of an MLP's outputs mean."""

    @property
    @abstractmethod
    def n_outputs(self) -> int: ...

    def initial_weights(self) -> Weights:
        """The head's own weights, for a head that has some beside the output layer's."""
        return {}


@dataclass(frozen=True)
class CategoricalHead(Head):
    """The logits of independent categorical distributions, one after another."""

    sizes: tuple[int, ...]
    """The number of options of each distribution."""

    @property
    def n_outputs(self) -> int:
        return sum(self.sizes)


@dataclass(frozen=True)
class GaussianHead(Head):
    """The means of a diagonal Gaussian. Its log standard deviations are the weight `log_std`."""

    size: int
    log_std_init: float = 0.0

    @property
    def n_outputs(self) -> int:
        return self.size

    def initial_weights(self) -> Weights:
        return {"log_std": np.full(self.size, self.log_std_init, np.float32)}


@dataclass(frozen=True)
class SquashedGaussianHead(Head):
    """The means of a diagonal Gaussian, and then its log standard deviations, as in SAC.

    An action is the tanh of a sample, stretched to the action's bounds. The logarithm of the
    entropy coefficient is trained along with the actor, and so is a weight of this head.
    """

    size: int
    initial_ent_coef: float = 1.0

    @property
    def n_outputs(self) -> int:
        return 2 * self.size

    def initial_weights(self) -> Weights:
        return {"log_ent_coef": np.full(1, math.log(self.initial_ent_coef), np.float32)}


@dataclass(frozen=True)
class DeterministicHead(Head):
    """An action is the tanh of these outputs, stretched to the action's bounds, as in TD3."""

    size: int

    @property
    def n_outputs(self) -> int:
        return self.size


@dataclass(frozen=True)
class QHead(Head):
    """The value of each option of one discrete action, as in DQN. The best legal one is taken."""

    size: int

    @property
    def n_outputs(self) -> int:
        return self.size


@dataclass(frozen=True)
class ValueHead(Head):
    """The value of a state, or of a state and an action if the inputs end with an action."""

    @property
    def n_outputs(self) -> int:
        return 1


@dataclass(frozen=True)
class Mlp:
    """Fully connected layers. The last has no activation, and its outputs belong to `heads`."""

    n_inputs: int
    hidden: tuple[int, ...]
    heads: tuple[Head, ...]
    output_gain: float = 1.0
    """The scale of the last layer's first weights, if they are orthogonal."""

    @property
    def widths(self) -> tuple[int, ...]:
        """The width of the input, of each hidden layer, and of the output."""
        return (self.n_inputs, *self.hidden, sum(head.n_outputs for head in self.heads))

    @property
    def n_layers(self) -> int:
        return len(self.hidden) + 1

    def initial_head_weights(self) -> Weights:
        weights: dict[str, Floats] = {}
        for head in self.heads:
            weights |= head.initial_weights()
        return weights


@dataclass(frozen=True, eq=False)
class NetworkSpec:
    """Named MLPs, of which `actor` is the one that acts.

    With an `extractor`, the MLPs read its features in place of the observation's vector. Only
    building the network then tells its shapes: `shapes` and `initial_weights` ignore the extractor.
    """

    mlps: Mapping[str, Mlp]
    activation: str
    extractor: FeatureExtractor | None = None
    is_orthogonal: bool = True
    """Whether the first weights are orthogonal, or else uniform as PyTorch's are."""

    @property
    def actor(self) -> Mlp:
        return self.mlps["actor"]

    @property
    def categorical_sizes(self) -> tuple[int, ...]:
        """The number of options of each of the actor's categorical distributions."""
        categorical = [head for head in self.actor.heads if isinstance(head, CategoricalHead)]
        return tuple(size for head in categorical for size in head.sizes)

    @property
    def n_gaussian(self) -> int:
        """The number of dimensions of the actor's Gaussian."""
        return sum(head.size for head in self.actor.heads if isinstance(head, GaussianHead))

    @property
    def has_custom_encoder(self) -> bool:
        return self.extractor is not None and self.extractor.is_custom

    @property
    def has_images(self) -> bool:
        return self.extractor is not None and self.extractor.has_images

    @property
    def hidden_state_size(self) -> int:
        """The size of all the LSTMs' states together, or 0 without an LSTM."""
        return 0 if self.extractor is None else self.extractor.hidden_state_size

    def shapes_of(self, name: str) -> Shapes:
        """The shapes of one MLP's weights: its layers in order, and then its heads' own."""
        mlp = self.mlps[name]
        shapes: Shapes = {}
        for layer, (n_in, n_out) in enumerate(pairwise(mlp.widths)):
            shapes[f"{name}.{layer}.weight"] = (n_out, n_in)
            shapes[f"{name}.{layer}.bias"] = (n_out,)
        return shapes | {key: each.shape for key, each in mlp.initial_head_weights().items()}

    @property
    def shapes(self) -> Shapes:
        return {key: shape for name in self.mlps for key, shape in self.shapes_of(name).items()}

    @property
    def n_parameters(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    def estimate_extractor_parameters(self, plan: ObservationPlan) -> int:
        """Roughly count the weights that the extractor adds to `n_parameters`."""
        if self.extractor is None:
            return 0
        first_layer_units = sum(mlp.hidden[0] for mlp in self.mlps.values() if mlp.hidden)
        return self.extractor.estimate_parameters(plan, first_layer_units)

    def initial_weights(self, rng: np.random.Generator) -> Weights:
        weights: dict[str, Floats] = {}
        for name, mlp in self.mlps.items():
            for layer, (n_in, n_out) in enumerate(pairwise(mlp.widths)):
                gain = mlp.output_gain if layer == mlp.n_layers - 1 else None
                weight, bias = self.initial_layer((n_out, n_in), gain, rng)
                weights[f"{name}.{layer}.weight"] = weight
                weights[f"{name}.{layer}.bias"] = bias
            weights |= mlp.initial_head_weights()
        return weights

    def initial_layer(
        self, shape: tuple[int, ...], output_gain: float | None, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """The first weight and bias of a linear layer or a convolution.

        `output_gain` is None for a hidden layer. Orthogonal weights follow Saxe et al. (2014),
        "Exact solutions to the nonlinear dynamics of learning in deep linear neural networks".
        """
        n_out = shape[0]
        n_in = math.prod(shape[1:])
        if self.is_orthogonal:
            gain = _HIDDEN_GAIN if output_gain is None else output_gain
            weight = gain * _orthogonal(n_out, n_in, rng)
            bias = np.zeros(n_out)
        else:
            bound = 1 / math.sqrt(n_in)
            weight = rng.uniform(-bound, bound, (n_out, n_in))
            bias = rng.uniform(-bound, bound, n_out)
        return np.ascontiguousarray(weight.reshape(shape), np.float32), bias.astype(np.float32)


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _orthogonal(rows: int, columns: int, rng: np.random.Generator) -> NDArray[np.float64]:
    with _blas().limit(limits=1):  # The bits of a QR decomposition depend on the thread count.
        q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))  # This makes the distribution uniform over orthogonal matrices.
    return q if rows >= columns else q.T
