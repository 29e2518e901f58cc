"""Export the user's own encoder to ONNX, with PyTorch's exporter."""

import onnx
import torch
from torch import Tensor, nn

from paceline.base.errors import require_extra
from paceline.networks.onnx.graph import OPSET
from paceline.networks.policy import Policy
from paceline.networks.torch.encoders import CustomEncoder
from paceline.networks.torch.network import Network

_EXAMPLE_ROWS = 3
"""The size of the example batch. With 1, the exporter would take the size for a constant."""


class _FlatInputs(nn.Module):
    """The user's module on a flat tuple: the images, scaled from 0 to 1, and then any vector."""

    def __init__(self, encoder: CustomEncoder, n_images: int) -> None:
        super().__init__()
        self.encoder = encoder
        self._n_images = n_images

    def forward(self, inputs: tuple[Tensor, ...]) -> Tensor:
        observation = self.encoder.module_input(inputs[-1], inputs[: self._n_images])
        features: Tensor = self.encoder.module(observation)
        return features


def encoder_graph(policy: Policy) -> onnx.GraphProto:
    """Return the graph of the actor's encoder.

    A module that cannot be exported raises PyTorch's own error, which names the line at fault.
    """
    require_extra("Exporting your own encoder", "onnx", "onnxscript")
    plan = policy.plan.actor_observations
    network = Network(policy.plan, policy.spec).set_weights(policy.weights)
    shapes: list[tuple[int, ...]] = [image.image_shape for image in plan.images]
    if plan.size:
        shapes.append((plan.size,))
    batch = torch.export.Dim("batch")
    program = torch.onnx.export(
        _FlatInputs(network.encoders[0], len(plan.images)).eval(),
        (tuple(torch.zeros(_EXAMPLE_ROWS, *shape) for shape in shapes),),
        dynamic_shapes=(tuple({0: batch} for _ in shapes),),
        opset_version=OPSET,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    graph: onnx.GraphProto = program.model_proto.graph
    return graph
