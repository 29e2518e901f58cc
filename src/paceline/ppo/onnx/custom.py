"""The user's own encoder, as PyTorch's exporter sees it."""

import onnx
import torch
from torch import Tensor, nn

from paceline.base.errors import require_extra
from paceline.ppo.onnx.graph import OPSET
from paceline.ppo.policy import Policy
from paceline.ppo.torch.encoders import Custom
from paceline.ppo.torch.network import Network

_ROWS = 3  # With 1, the exporter would take the batch's size for a constant.


class _Flat(nn.Module):
    """Takes the images from 0 to 1, and then the vector if there is one."""

    def __init__(self, encoder: Custom, n_images: int) -> None:
        super().__init__()
        self.encoder, self._n_images = encoder, n_images

    def forward(self, inputs: tuple[Tensor, ...]) -> Tensor:
        observation = self.encoder.nested(inputs[-1], inputs[: self._n_images])
        features: Tensor = self.encoder.module(observation)
        return features


def encoder_graph(policy: Policy) -> onnx.GraphProto:
    """A module that cannot be exported raises PyTorch's own error, which names its line."""
    require_extra("Exporting your own encoder", "onnx", "onnxscript")
    plan = policy.plan.observations
    network = Network(policy.plan, policy.architecture).set_weights(policy.weights)
    shapes = [*(image.image_shape for image in plan.images), *[(plan.size,)] * bool(plan.size)]
    batch = torch.export.Dim("batch")
    program = torch.onnx.export(
        _Flat(network.encoders[0], len(plan.images)).eval(),
        (tuple(torch.zeros(_ROWS, *shape) for shape in shapes),),
        dynamic_shapes=(tuple({0: batch} for _ in shapes),),
        opset_version=OPSET,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    graph: onnx.GraphProto = program.model_proto.graph
    return graph
