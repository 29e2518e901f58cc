"""The actor's layers as nodes, from the stored weights alone."""

import numpy as np

from paceline.base.errors import InputError
from paceline.envs.observations import Part
from paceline.ppo.body import IMPALA_BLOCKS, IMPALA_CHANNELS, LEAK, Body
from paceline.ppo.network import Floats
from paceline.ppo.onnx.graph import Graph
from paceline.ppo.policy import Policy


class Layers:
    def __init__(self, graph: Graph, policy: Policy) -> None:
        self._graph, self._op, self._policy = graph, graph.op, policy

    def _weight(self, name: str) -> Floats:
        if name not in self._policy.weights:
            raise InputError(f"The saved weights do not fit the network: {name} is absent.")
        return self._policy.weights[name]

    def _linear(self, name: str, x: str, suffix: str = "") -> str:
        weight, bias = (self._weight(f"{name}.{kind}{suffix}") for kind in ("weight", "bias"))
        return self._op("Gemm", x, weight, bias, transB=1)

    def _convolution(self, name: str, x: str, stride: int = 1, padding: int = 1) -> str:
        weight, bias = self._weight(f"{name}.weight"), self._weight(f"{name}.bias")
        return self._op("Conv", x, weight, bias, strides=[stride] * 2, pads=[padding] * 4)

    def mlp(self, x: str) -> str:
        """The logits, and then the means."""
        architecture, op = self._policy.architecture, self._op
        for layer in range(len(architecture.actor) - 1):
            if layer and architecture.activation == "silu":
                x = op("Mul", x, op("Sigmoid", x))
            elif layer:
                x = op(architecture.activation.capitalize(), x)
            x = self._linear(f"actor.{layer}", x)
        return x

    def lstm(self, x: str, size: int) -> tuple[str, str]:
        """One step, on a new input `state`. Returns the output, and the state that follows."""
        graph, op, state = self._graph, self._op, self._graph.input("state", np.float32, [2 * size])
        hidden, cell = graph.columns(state, 0, size), graph.columns(state, size, size)
        sums = self._linear("lstms.0", x, "_ih_l0"), self._linear("lstms.0", hidden, "_hh_l0")
        gates = op("Add", *sums)
        enter, keep, new, show = (
            op(kind, graph.columns(gates, index * size, size))
            for index, kind in enumerate(("Sigmoid", "Sigmoid", "Tanh", "Sigmoid"))
        )
        cell = op("Add", op("Mul", keep, cell), op("Mul", enter, new))
        hidden = op("Mul", show, op("Tanh", cell))
        return hidden, graph.join([hidden, cell])

    def encoder(self, body: Body, index: int, image: Part, x: str) -> str:
        """The features of one image, which has its channels first and runs from 0 to 1."""
        name, kind = f"encoders.0.images.{index}", body.encoder_for(image)

        def activate(x: str) -> str:
            return self._op("LeakyRelu", x, alpha=LEAK) if kind == "simple" else self._op("Relu", x)

        if kind == "impala":
            x = activate(self._impala(name, x))
        for layer, each in enumerate(body.convolutions_for(image)):
            convolved = self._convolution(f"{name}.convolutions.{layer}", x, *each[2:])
            x = activate(convolved)
        return activate(self._linear(f"{name}.linear", self._op("Flatten", x)))

    def _impala(self, name: str, x: str) -> str:
        op = self._op
        for stage in (f"{name}.stages.{number}" for number in range(len(IMPALA_CHANNELS))):
            x = self._convolution(f"{stage}.0", x)
            x = op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
            for block in (f"{stage}.{2 + number}" for number in range(IMPALA_BLOCKS)):
                change = self._convolution(f"{block}.first", op("Relu", x))
                x = op("Add", x, self._convolution(f"{block}.second", op("Relu", change)))
        return x
