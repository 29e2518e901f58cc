"""The built-in encoders of one image: a stack of convolutions, and IMPALA's ResNet.

`arrange` lays bytes out once a rollout, with channels last, which is the CPU's fastest order.
`forward` takes rows of its result. The weights keep PyTorch's usual shapes and meaning.
"""

from torch import Tensor, nn
from torch.nn import functional

from paceline.ppo.body import Convolutions, side_after

_IMPALA_CHANNELS, _BLOCKS_A_STAGE = (16, 32, 32), 2


class Stack(nn.Module):
    """Convolutions, then a linear layer, each with a ReLU that may be leaky.

    A first convolution whose stride s divides its kernel runs as space-to-depth: each s by s block
    of pixels becomes one position, and the stride 1. That is the same function, on enough channels
    to fill the vector lanes.
    """

    def __init__(
        self, shape: tuple[int, int, int], layers: Convolutions, features: int, leaky: bool
    ) -> None:
        super().__init__()
        channels, height, width = shape
        self.convolutions = nn.ModuleList()
        for each in layers:
            self.convolutions.append(nn.Conv2d(channels, *each))
            channels, height, width = (
                each.channels,
                side_after(each, height),
                side_after(each, width),
            )
        self.linear = nn.Linear(channels * height * width, features)
        first = layers[0]
        self._block = 1 if first.kernel % first.stride or first.padding else first.stride
        self._activate = functional.leaky_relu_ if leaky else functional.relu_

    def arrange(self, images: Tensor) -> Tensor:
        """[n, channels, height, width] to [n, height / s, width / s, channels * s * s]."""
        return _blocks_last(images, self._block).contiguous().flatten(3)

    def forward(self, arranged: Tensor) -> Tensor:
        first: nn.Conv2d
        first, *others = self.convolutions  # type: ignore[assignment]
        # Scaling the few weights takes the place of scaling the many pixels.
        weight = _blocks_last(first.weight, self._block).flatten(3).permute(0, 3, 1, 2) / 255
        x = arranged.to(weight.dtype).permute(0, 3, 1, 2)
        x = functional.conv2d(x, weight, first.bias, first.stride[0] // self._block, first.padding)
        for each in others:
            x = each(self._activate(x))
        return self._activate(self.linear(self._activate(x).flatten(1)))


def _blocks_last(images: Tensor, side: int) -> Tensor:
    """[n, c, h, w] as [n, h / side, w / side, c, side, side]. What no block covers is dropped."""
    n, channels, height, width = images.shape
    rows, columns = height // side, width // side
    whole = images[..., : rows * side, : columns * side]
    return whole.reshape(n, channels, rows, side, columns, side).permute(0, 2, 4, 1, 3, 5)


class Impala(nn.Module):
    """Three stages of a convolution, a pooling and two residual blocks (Espeholt et al., 2018)."""

    def __init__(self, shape: tuple[int, int, int], features: int) -> None:
        super().__init__()
        channels, height, width = shape
        self.stages = nn.Sequential()
        for following in _IMPALA_CHANNELS:
            blocks = (_Residual(following) for _ in range(_BLOCKS_A_STAGE))
            pooled = nn.Conv2d(channels, following, 3, padding=1), nn.MaxPool2d(3, 2, padding=1)
            self.stages.append(nn.Sequential(*pooled, *blocks))
            channels, height, width = following, (height + 1) // 2, (width + 1) // 2
        self.linear = nn.Linear(channels * height * width, features)

    def arrange(self, images: Tensor) -> Tensor:
        return images.permute(0, 2, 3, 1).contiguous()

    def forward(self, arranged: Tensor) -> Tensor:
        x = arranged.to(self.linear.weight.dtype).div_(255).permute(0, 3, 1, 2)
        return functional.relu_(self.linear(self.stages(x).relu().flatten(1)))


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.second(self.first(x.relu()).relu_())
        return x + change
