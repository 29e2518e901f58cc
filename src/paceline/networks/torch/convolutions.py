"""The built-in encoders of one image: a stack of convolutions, and IMPALA's ResNet.

Each has a method `arrange`, which reorders a whole rollout's bytes once, with channels last. That
is the fastest order on a CPU. `forward` takes any selection of the arranged images. The weights
keep PyTorch's usual shapes and meaning.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline.networks.extractor import (
    IMPALA_BLOCKS,
    IMPALA_CHANNELS,
    LAYER_NORM_EPSILON,
    LEAK,
    Convolutions,
    centered_filters,
    side_after,
)
from paceline.networks.torch.runtime import image_layout

_VALUES_PER_CHUNK = 2**20
"""On the CPU, the images that are convolved at a time hold about this many values."""
_MIN_IMAGES_FOR_ONEDNN = 128
"""From this many images, the linear layer runs as a convolution that covers the whole input.

PyTorch gives that to oneDNN, which on AMD's CPUs is faster than the MKL that it multiplies with.
"""
_Layer = tuple[Tensor, Tensor, tuple[int, int]]
"""A convolution's weight, bias and stride."""


class ConvolutionStack(nn.Module):
    """Convolutions, then a linear layer, each with a ReLU that may be leaky.

    If it is `normalized`, its filters are centred, and the linear layer's output goes through layer
    normalisation without weights of its own (Ba et al., 2016).

    `arrange` adds the first convolution's padding. If its stride s divides its kernel size, it runs
    as space-to-depth along the width. Each block of s neighbours in a row becomes one pixel with s
    times the channels, both in the image x and in the weight w. With the kernel's column written as
    v = s a + b, where b < s:

        x'[c s + b, i, j] = x[c, i, s j + b]          w'[o, c s + b, u, a] = w[o, c, u, s a + b]

        y[o, i, j] = Σ w[o, c, u, v] x[c, s i + u, s j + v]           summed over c, u and v
                   = Σ w'[o, c', u, a] x'[c', s i + u, j + a]         summed over c', u and a

    So x' and w' with the stride (s, 1) give the same y, on enough channels to fill the CPU's vector
    lanes. Since w' only reorders w, autograd finds the gradient of w. Treating the height in the
    same way makes the backward pass slower with AVX2.
    """

    def __init__(
        self,
        shape: tuple[int, int, int],
        layers: Convolutions,
        features: int,
        leaky: bool,
        divisor: int = 255,
        normalized: bool = False,
    ) -> None:
        super().__init__()
        channels, height, width = shape
        self.convolutions = nn.ModuleList()
        for layer in layers:
            self.convolutions.append(nn.Conv2d(channels, *layer))
            channels = layer.channels
            height, width = side_after(layer, height), side_after(layer, width)
        self.linear = nn.Linear(channels * height * width, features)
        first = layers[0]
        self._block_width = first.stride if first.kernel % first.stride == 0 else 1
        self._paddings = [layer.padding for layer in layers]
        self._divisor = divisor
        self._normalized = normalized
        self._leak = LEAK if leaky else 0.0
        self._direct: Callable[..., Tensor] | None = None
        """`direct.convolve`, if that takes the place of PyTorch's convolutions."""

    def _activate(self, x: Tensor) -> Tensor:
        return functional.leaky_relu_(x, self._leak) if self._leak else x.relu_()

    def use_own_kernels(self) -> None:
        """Switch to the kernels of `direct`, if they support these layers and are faster here."""
        from paceline.networks.torch import direct

        layers: Any = self.convolutions
        weight = self.linear.weight
        if not weight.is_cpu or weight.dtype != torch.float32:
            return
        if direct.is_faster() and direct.supports([layer.out_channels for layer in layers]):
            self._direct = direct.convolve

    def arrange(self, images: Tensor) -> Tensor:
        """Reorder bytes from [n, channels, height, width] to [n, height, width / s, channels s]."""
        if self._paddings[0]:
            images = functional.pad(images, [self._paddings[0]] * 4)
        blocks = _split_into_blocks(images, self._block_width)
        rows_are_aligned = images.storage_offset() % 4 == 0 and images.shape[3] % 4 == 0
        if self._block_width == 4 and images.is_contiguous() and rows_are_aligned:
            blocks = blocks.view(torch.int32)  # Four bytes copy five times faster as one int32.
        return blocks.contiguous().flatten(3).view(torch.uint8)

    def forward(self, arranged: Tensor) -> Tensor:
        layers: list[_Layer] = []
        convolution: Any
        for number, convolution in enumerate(self.convolutions):
            weight, stride = convolution.weight, convolution.stride
            if self._normalized:
                weight = centered_filters(weight, number)
            if number == 0:
                weight = _split_into_blocks(weight, self._block_width).flatten(3)
                # Dividing the weight takes the place of scaling the many pixels.
                weight = weight.permute(0, 3, 1, 2) / self._divisor
                stride = stride[0], stride[1] // self._block_width
            layers.append((weight, convolution.bias, stride))
        run = self._run_on_torch if self._direct is None else self._run_on_own_kernels
        features = run(arranged, layers)
        if self._normalized:
            features = functional.layer_norm(features, features.shape[1:], eps=LAYER_NORM_EPSILON)
        return self._activate(features)

    def _run_on_torch(self, arranged: Tensor, layers: list[_Layer]) -> Tensor:
        """Return the linear layer's output, before its activation."""
        (first_weight, first_bias, first_stride), *others = layers
        first_weight = _in_best_layout(first_weight)

        def convolve(x: Tensor) -> Tensor:
            x = functional.conv2d(x.to(first_weight.dtype), first_weight, first_bias, first_stride)
            for layer, padding in zip(others, self._paddings[1:], strict=True):
                x = functional.conv2d(self._activate(x), *layer, padding)
            return self._activate(x)

        features: Tensor = self.linear(_convolve_in_chunks(convolve, arranged))
        return features

    def _run_on_own_kernels(self, arranged: Tensor, layers: list[_Layer]) -> Tensor:
        assert self._direct is not None
        borders = [*self._paddings[1:], 0]
        bordered = [(*layer, border) for layer, border in zip(layers, borders, strict=True)]
        x = self._direct(arranged, bordered, self._leak).permute(0, 3, 1, 2)
        weight, bias = self.linear.weight, self.linear.bias
        if len(x) < _MIN_IMAGES_FOR_ONEDNN:
            return functional.linear(x.flatten(1), weight, bias)
        return functional.conv2d(x, weight.unflatten(1, x.shape[1:]), bias).flatten(1)


def _convolve_in_chunks(convolve: Callable[[Tensor], Tensor], arranged: Tensor) -> Tensor:
    """Return the flattened results. A CPU takes a few images at a time, which stay in its cache."""
    images = _in_best_layout(arranged.permute(0, 3, 1, 2))
    n_fitting = _VALUES_PER_CHUNK // arranged.shape[1:].numel()
    chunk_size = max(8, n_fitting - n_fitting % 8)
    if not images.is_cpu or len(images) <= chunk_size:
        return convolve(images).flatten(1)
    return torch.cat([convolve(chunk) for chunk in images.split(chunk_size)]).flatten(1)


def _in_best_layout(channels_last: Tensor) -> Tensor:
    is_best = image_layout(channels_last.device) == torch.channels_last
    return channels_last if is_best else channels_last.contiguous()


def _split_into_blocks(images: Tensor, size: int) -> Tensor:
    """Reorder [n, c, h, w] to [n, h, w / size, c, size], dropping columns that fill no block."""
    n, channels, height, width = images.shape
    cropped = images[..., : width - width % size]
    return cropped.reshape(n, channels, height, width // size, size).permute(0, 2, 3, 1, 4)


class Impala(nn.Module):
    """Three stages of a convolution, a pooling and two residual blocks (Espeholt et al., 2018)."""

    def __init__(self, shape: tuple[int, int, int], features: int) -> None:
        super().__init__()
        channels, height, width = shape
        self.stages = nn.Sequential()
        for out_channels in IMPALA_CHANNELS:
            convolution = nn.Conv2d(channels, out_channels, kernel_size=3, padding=1)
            pooling = nn.MaxPool2d(kernel_size=3, stride=2, padding=1)
            blocks = [_ResidualBlock(out_channels) for _ in range(IMPALA_BLOCKS)]
            self.stages.append(nn.Sequential(convolution, pooling, *blocks))
            channels = out_channels
            height, width = (height + 1) // 2, (width + 1) // 2
        self.linear = nn.Linear(channels * height * width, features)

    def arrange(self, images: Tensor) -> Tensor:
        """Reorder bytes from [n, channels, height, width] to [n, height, width, channels]."""
        return images.permute(0, 2, 3, 1).contiguous()

    def forward(self, arranged: Tensor) -> Tensor:
        return functional.relu_(self.linear(_convolve_in_chunks(self._convolve, arranged)))

    def _convolve(self, x: Tensor) -> Tensor:
        return functional.relu(self.stages(x.to(self.linear.weight.dtype).div_(255)))


class _ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, kernel_size=3, padding=1)
        self.second = nn.Conv2d(channels, channels, kernel_size=3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        residual: Tensor = self.second(self.first(x.relu()).relu_())
        return x + residual
