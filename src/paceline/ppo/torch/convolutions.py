"""The built-in encoders of one image: a stack of convolutions, and IMPALA's ResNet.

`arrange` lays bytes out once a rollout, with channels last, which is the CPU's fastest order.
`forward` takes rows of its result. The weights keep PyTorch's usual shapes and meaning.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline.ppo.body import IMPALA_BLOCKS, IMPALA_CHANNELS, LEAK, Convolutions, side_after

_PIECE_PIXELS = 2**20


class Stack(nn.Module):
    """Convolutions, then a linear layer, each with a ReLU that may be leaky.

    A first convolution whose stride s divides its kernel runs as space-to-depth along the width:
    each s neighbours in a row become one position. That is the same function, on enough channels to
    fill the vector lanes. Folding the height too makes the gradient slower with AVX2.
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
        self._leak = LEAK * leaky
        self._direct: Callable[..., Tensor] | None = None

    def _activate(self, x: Tensor) -> Tensor:
        return functional.leaky_relu_(x, self._leak) if self._leak else x.relu_()

    def use_own_kernels(self) -> None:
        """Where they are the faster, and can do this stack."""
        from paceline.ppo.torch import direct  # Loaded late: it brings Numba.

        layers: Any = self.convolutions
        is_plain = self.linear.weight.is_cpu and self.linear.weight.dtype == torch.float32
        is_plain &= not any(any(each.padding) for each in layers)
        if is_plain and direct.is_faster() and direct.fits([each.out_channels for each in layers]):
            self._direct = direct.convolve

    def arrange(self, images: Tensor) -> Tensor:
        """[n, channels, height, width] to [n, height, width / s, channels * s]."""
        blocks = _blocks_last(images, self._block)
        is_aligned = images.is_contiguous() and not (images.storage_offset() | images.shape[3]) % 4
        if self._block == 4 and is_aligned:  # Blocks move five times faster as words.
            blocks = blocks.view(torch.int32)
        return blocks.contiguous().flatten(3).view(torch.uint8)

    def forward(self, arranged: Tensor) -> Tensor:
        first: nn.Conv2d
        first, *others = self.convolutions  # type: ignore[assignment]
        # Scaling the few weights takes the place of scaling the many pixels.
        weight = _blocks_last(first.weight, self._block).flatten(3).permute(0, 3, 1, 2) / 255
        stride = first.stride[0], first.stride[1] // self._block
        if self._direct is not None:
            rest = ((each.weight, each.bias, each.stride) for each in others)
            x = self._direct(arranged, [(weight, first.bias, stride), *rest], self._leak)
            return self._activate(self.linear(x.permute(0, 3, 1, 2).flatten(1)))

        def convolve(x: Tensor) -> Tensor:
            x = functional.conv2d(x.to(weight.dtype), weight, first.bias, stride, first.padding)
            for each in others:
                x = each(self._activate(x))
            return self._activate(x)

        return self._activate(self.linear(_in_pieces(convolve, arranged)))


def _in_pieces(convolve: Callable[[Tensor], Tensor], arranged: Tensor) -> Tensor:
    """The flat results, from a few images at a time on the CPU, so that they stay in its cache."""
    images, fitting = arranged.permute(0, 3, 1, 2), _PIECE_PIXELS // arranged.shape[1:].numel()
    size = max(8, fitting - fitting % 8)
    if not images.is_cpu or len(images) <= size:
        return convolve(images).flatten(1)
    return torch.cat([convolve(piece) for piece in images.split(size)]).flatten(1)


def _blocks_last(images: Tensor, size: int) -> Tensor:
    """[n, c, h, w] as [n, h, w / size, c, size]. What no block covers is dropped."""
    n, channels, height, width = images.shape
    whole = images[..., : width - width % size]
    return whole.reshape(n, channels, height, width // size, size).permute(0, 2, 3, 1, 4)


class Impala(nn.Module):
    """Three stages of a convolution, a pooling and two residual blocks (Espeholt et al., 2018)."""

    def __init__(self, shape: tuple[int, int, int], features: int) -> None:
        super().__init__()
        channels, height, width = shape
        self.stages = nn.Sequential()
        for following in IMPALA_CHANNELS:
            blocks = (_Residual(following) for _ in range(IMPALA_BLOCKS))
            pooled = nn.Conv2d(channels, following, 3, padding=1), nn.MaxPool2d(3, 2, padding=1)
            self.stages.append(nn.Sequential(*pooled, *blocks))
            channels, height, width = following, (height + 1) // 2, (width + 1) // 2
        self.linear = nn.Linear(channels * height * width, features)

    def arrange(self, images: Tensor) -> Tensor:
        return images.permute(0, 2, 3, 1).contiguous()

    def forward(self, arranged: Tensor) -> Tensor:
        return functional.relu_(self.linear(_in_pieces(self._convolve, arranged)))

    def _convolve(self, x: Tensor) -> Tensor:
        return functional.relu(self.stages(x.to(self.linear.weight.dtype).div_(255)))


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.second(self.first(x.relu()).relu_())
        return x + change
