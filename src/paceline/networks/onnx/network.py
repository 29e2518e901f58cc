"""The actor's layers as ONNX nodes, built from the stored weights without PyTorch."""

import numpy as np

from paceline.base.errors import InputError
from paceline.envs.spaces.observations import Part
from paceline.networks.extractor import (
    IMPALA_BLOCKS,
    IMPALA_CHANNELS,
    LAYER_NORM_EPSILON,
    LEAK,
    FeatureExtractor,
    centered_filters,
)
from paceline.networks.onnx.graph import Graph
from paceline.networks.policy import Policy
from paceline.networks.spec import Floats


class Layers:
    """Adds a policy's layers to a graph. Methods take and return the names of the graph's values.

    The weights are named after the modules in `networks.torch`.
    """

    def __init__(self, graph: Graph, policy: Policy) -> None:
        self._graph = graph
        self._policy = policy
        extractor = policy.spec.extractor
        self.state_size = 0 if extractor is None else 2 * extractor.lstm_size
        """The size of the hidden and the cell state of the actor's LSTM, together."""

    def _weight(self, name: str) -> Floats:
        if name not in self._policy.weights:
            raise InputError(f"The saved weights do not fit the network: {name} is absent.")
        return self._policy.weights[name]

    def _linear(self, name: str, x: str, suffix: str = "") -> str:
        weight = self._weight(f"{name}.weight{suffix}")
        bias = self._weight(f"{name}.bias{suffix}")
        return self._graph.op("Gemm", x, weight, bias, transB=1)

    def _convolution(
        self, name: str, x: str, stride: int = 1, padding: int = 1, weight: Floats | None = None
    ) -> str:
        """`weight` replaces the stored one."""
        if weight is None:
            weight = self._weight(f"{name}.weight")
        bias = self._weight(f"{name}.bias")
        return self._graph.op("Conv", x, weight, bias, strides=[stride] * 2, pads=[padding] * 4)

    def features(self, images: list[str], vector: str | None) -> str:
        """Add the normaliser and the encoder, for scaled images and the raw vector."""
        graph, policy = self._graph, self._policy
        vectors = [] if vector is None else [self._normalize(vector)]
        extractor = policy.spec.extractor
        if extractor is None:
            return graph.concatenate(vectors)
        if extractor.is_custom:
            from paceline.networks.onnx.custom import encoder_graph  # It imports PyTorch.

            return graph.include(encoder_graph(policy), [*images, *vectors])
        image_features = [
            self._encoder(extractor, index, part, images[index])
            for index, part in enumerate(policy.plan.actor_observations.images)
        ]
        return graph.concatenate([*image_features, *vectors])

    def _normalize(self, vector: str) -> str:
        if self._policy.normalizer is None:
            return vector
        op = self._graph.op
        shift, scale, limit = self._policy.scaling
        size = self._policy.plan.actor_observations.size
        return self._graph.clip(op("Mul", op("Sub", vector, shift[:size]), scale[:size]), limit)

    def squash(self, x: str) -> str:
        """Take the tanh of an off-policy actor's dimensions, and stretch it to the bounds."""
        op = self._graph.op
        low, high = self._policy.plan.actions.bounds
        return op("Add", op("Mul", op("Tanh", x), (high - low) / 2), (high + low) / 2)

    def mlp(self, x: str) -> str:
        """Add the actor's MLP. Its outputs are those of its heads, one after another."""
        for layer in range(self._policy.spec.actor.n_layers):
            if layer > 0:
                x = self._activate(x)
            x = self._linear(f"actor.{layer}", x)
        return x

    def _activate(self, x: str) -> str:
        op = self._graph.op
        activation = self._policy.spec.activation
        if activation == "silu":  # This version of ONNX has no operator for it, nor for GELU.
            return op("Mul", x, op("Sigmoid", x))
        if activation == "gelu":
            twice_cdf = op("Add", op("Erf", op("Mul", x, 0.5**0.5)), 1.0)
            return op("Mul", op("Mul", x, 0.5), twice_cdf)
        return op(activation.capitalize(), x)

    def lstm(self, x: str, state: str) -> tuple[str, str]:
        """Add one step of the actor's LSTM, from its `state` [hidden, cell].

        Return the output and the next state. The gates are in the order of PyTorch's `nn.LSTM`.
        """
        graph = self._graph
        op = graph.op
        size = self.state_size // 2
        hidden = graph.columns(state, 0, size)
        cell = graph.columns(state, size, size)
        from_input = self._linear("lstms.0", x, "_ih_l0")
        from_hidden = self._linear("lstms.0", hidden, "_hh_l0")
        gates = op("Add", from_input, from_hidden)
        input_gate = op("Sigmoid", graph.columns(gates, 0, size))
        forget_gate = op("Sigmoid", graph.columns(gates, size, size))
        candidate = op("Tanh", graph.columns(gates, 2 * size, size))
        output_gate = op("Sigmoid", graph.columns(gates, 3 * size, size))
        cell = op("Add", op("Mul", forget_gate, cell), op("Mul", input_gate, candidate))
        hidden = op("Mul", output_gate, op("Tanh", cell))
        return hidden, graph.concatenate([hidden, cell])

    def _encoder(self, extractor: FeatureExtractor, index: int, image: Part, x: str) -> str:
        """Add the encoder of image number `index`. `x` has channels first, and runs from 0 to 1."""
        op = self._graph.op
        name = f"encoders.0.images.{index}"
        kind = extractor.encoder_for(image)

        def activate(x: str) -> str:
            return op("LeakyRelu", x, alpha=LEAK) if kind == "simple" else op("Relu", x)

        if kind == "impala":
            x = activate(self._impala(name, x))
        for number, layer in enumerate(extractor.convolutions_for(image)):
            prefix = f"{name}.convolutions.{number}"
            weight = self._weight(f"{prefix}.weight")
            if kind == "small":
                weight = centered_filters(weight, number)
            x = activate(self._convolution(prefix, x, layer.stride, layer.padding, weight))
        x = self._linear(f"{name}.linear", op("Flatten", x))
        if kind == "small":
            x = self._layer_norm(x, extractor.features_dim)
        return activate(x)

    def _layer_norm(self, x: str, size: int) -> str:
        """Means are taken as products, which are written alike in every version of ONNX."""
        op = self._graph.op
        averaging = np.full((size, 1), 1 / size, np.float32)
        deviations = op("Sub", x, op("MatMul", x, averaging))
        variance = op("MatMul", op("Mul", deviations, deviations), averaging)
        return op("Div", deviations, op("Sqrt", op("Add", variance, LAYER_NORM_EPSILON)))

    def _impala(self, name: str, x: str) -> str:
        op = self._graph.op
        for stage_number in range(len(IMPALA_CHANNELS)):
            stage = f"{name}.stages.{stage_number}"
            x = self._convolution(f"{stage}.0", x)
            x = op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
            for block_number in range(IMPALA_BLOCKS):
                block = f"{stage}.{2 + block_number}"  # The convolution and the pooling come first.
                residual = self._convolution(f"{block}.first", op("Relu", x))
                residual = self._convolution(f"{block}.second", op("Relu", residual))
                x = op("Add", x, residual)
        return x
