"""Run a stack of convolutions on `kernels.convolution`, as a function that autograd can follow.

This is for CPUs with AVX2 or AVX-512. The kernels compute a still background only once, and with
AVX2 PyTorch's backward pass reaches little more than half of the cores' peak speed.
`kernels.convolution` gives the equations, and describes the arrays and the sizes K and C.
"""

import ctypes
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from paceline.kernels import convolution
from paceline.kernels.buffers import Floats
from paceline.kernels.convolution import GROUP
from paceline.kernels.simd import BLOCK

Bytes = NDArray[np.uint8]

KERNELS = [
    convolution.mark_inputs,
    convolution.mark_outputs,
    convolution.forward,
    convolution.backward,
]
_IMAGES_PER_JOB = convolution.MAX_IMAGES
"""Threads take this many images at a time. The jobs' gradients are summed in a fixed order, so the
result does not depend on the number of threads."""
_NO_BYTES = np.zeros((0, 0), np.uint8)
_NO_FLOATS = np.zeros(0, np.float32)
_ThreadFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def is_faster() -> bool:
    """Whether these kernels are faster than PyTorch's on this machine."""
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return is_x86 and _openmp_parallel() is not None


def supports(out_channels: Sequence[int]) -> bool:
    """Whether the kernels can run layers with these numbers of output channels."""
    return all(count % BLOCK == 0 for count in out_channels)


Layer = tuple[Tensor, Tensor, tuple[int, int], int]
"""A weight, a bias, a stride, and the output's border of zeros, which pads the next layer."""


class _Geometry(NamedTuple):
    """A layer's tables of offsets, under the names that the kernels give them."""

    patch_starts: NDArray[np.int64]
    patch_offsets: NDArray[np.int64]
    channels: NDArray[np.int64]
    mark_tables: tuple[NDArray[np.uint64], ...]
    """The last three arguments of `mark_outputs`."""
    weight_rows: NDArray[np.int64]
    output_shape: tuple[int, int, int]
    """The height, width and channels of one image's output, with its border."""


@functools.lru_cache(maxsize=64)
def _geometry(
    input_shape: tuple[int, ...],
    weight_shape: tuple[int, ...],
    stride: tuple[int, int],
    border: int,
    values_per_mark: int,
) -> _Geometry:
    """Build a layer's tables. `input_shape` is that of one image, with channels last.

    One mark says for `values_per_mark` adjacent inputs whether they differ from the first image's.
    """
    height, width, _ = input_shape
    n_channels, _, kernel_height, kernel_width = weight_shape
    offsets = np.arange(math.prod(input_shape), dtype=np.int64).reshape(input_shape)
    tops = slice(0, height - kernel_height + 1, stride[0])
    lefts = slice(0, width - kernel_width + 1, stride[1])
    inner_starts = offsets[tops, lefts, 0]
    patch_starts = np.pad(inner_starts, border)
    patch_offsets = offsets[:kernel_height, :kernel_width].flatten()
    mark_tables = (
        np.flatnonzero(np.pad(np.ones_like(inner_starts), border)),
        inner_starts.ravel() // values_per_mark,
        patch_offsets[::values_per_mark] // values_per_mark,
    )
    return _Geometry(
        patch_starts=patch_starts.flatten(),
        patch_offsets=patch_offsets,
        channels=np.arange(n_channels, dtype=np.int64),
        mark_tables=tuple(table.astype(np.uint64) for table in mark_tables),
        weight_rows=np.arange(len(patch_offsets), dtype=np.int64) * n_channels,
        output_shape=(patch_starts.shape[0], patch_starts.shape[1], n_channels),
    )


def convolve(images: Tensor, layers: Sequence[Layer], leak: float) -> Tensor:
    """Pass bytes through `layers`, with a ReLU after each.

    The images and the result have the shape [n, height, width, channels].
    """
    geometries = []
    parameters = []
    shape = tuple(images.shape[1:])
    values_per_mark = _word_size(images)
    for weight, bias, stride, border in layers:
        geometry = _geometry(shape, tuple(weight.shape), stride, border, values_per_mark)
        geometries.append(geometry)
        parameters += [weight.permute(0, 2, 3, 1).flatten(1), bias]
        shape = geometry.output_shape
        values_per_mark = shape[2]  # From the second layer on, a mark stands for a whole pixel.
    function: Any = _Convolve
    result: Tensor = function.apply(images.contiguous(), geometries, leak, *parameters)
    return result.view(len(images), *shape)


class _Activations:
    """The arrays that the forward pass fills and the backward pass reads, for all the layers."""

    def __init__(self, images: Tensor, geometries: list[_Geometry], leak: float) -> None:
        n_images = len(images)
        self.geometries = geometries
        self.leak = leak
        self.image_bytes: Bytes = images.flatten(1).numpy()
        self.outputs = [_empty(n_images, math.prod(each.output_shape)) for each in geometries]
        n_jobs = math.ceil(n_images / _IMAGES_PER_JOB)
        self.marks = [np.empty((n_jobs, len(each.patch_starts)), np.uint32) for each in geometries]

    def shared_arguments(self, layer: int, images: slice) -> tuple[Any, ...]:
        """Return the arguments that the forward and the backward kernel both begin with."""
        if layer == 0:
            image_bytes = self.image_bytes[images]
            x = _empty(GROUP, image_bytes.shape[1])
        else:
            image_bytes = _NO_BYTES
            x = self.outputs[layer - 1][images]
        y = self.outputs[layer][images]
        marks = self.marks[layer][images.start // _IMAGES_PER_JOB]
        scratch = np.empty((2, GROUP * len(marks)), np.int64)
        geometry = self.geometries[layer]
        tables = geometry.patch_starts, geometry.patch_offsets, geometry.channels
        return image_bytes, x, y, marks, scratch, *tables, self.leak


class _Convolve(torch.autograd.Function):
    """All the layers as one operation. `parameters` holds each one's weight [C, K] and bias [C]."""

    @staticmethod
    def forward(
        ctx: Any, images: Tensor, geometries: list[_Geometry], leak: float, *parameters: Tensor
    ) -> Any:
        weights = parameters[::2]
        # The kernel takes each weight as [C / BLOCK, K, BLOCK].
        blocks = [_flat(weight.unflatten(0, (-1, BLOCK)).transpose(1, 2)) for weight in weights]
        biases = [_flat(bias) for bias in parameters[1::2]]
        activations = _Activations(images, geometries, leak)
        words = activations.image_bytes.view(f"u{_word_size(images)}")

        def job(part: slice) -> None:
            input_marks = np.empty(words.shape[1], np.uint32)
            convolution.mark_inputs(words[part] != words[part.start], input_marks)
            for layer, geometry in enumerate(geometries):
                marks = activations.marks[layer][part.start // _IMAGES_PER_JOB]
                convolution.mark_outputs(input_marks, marks, *geometry.mark_tables)
                shared = activations.shared_arguments(layer, part)
                convolution.forward(*shared, blocks[layer], biases[layer])
                input_marks = marks

        _run_in_parallel(job, len(images))
        ctx.save_for_backward(*weights)
        ctx.activations = activations
        return torch.from_numpy(activations.outputs[-1])

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> Any:
        activations: _Activations = ctx.activations
        weights = ctx.saved_tensors
        # The kernel takes each weight as [K / BLOCK, C, BLOCK], to find the gradient of the layer's
        # input. The first layer's input needs none.
        transposed = [_NO_FLOATS]
        transposed += [_flat(w.unflatten(1, (-1, BLOCK)).transpose(0, 1)) for w in weights[1:]]
        d_output = output_gradients[0].clone(memory_format=torch.contiguous_format).numpy()
        n_jobs = math.ceil(len(d_output) / _IMAGES_PER_JOB)
        d_weights = [torch.empty(n_jobs, w.shape[1], w.shape[0]) for w in weights]  # [jobs, K, C]
        d_biases = [torch.zeros(n_jobs, w.shape[0]) for w in weights]  # [jobs, C]

        def job(part: slice) -> None:
            job_index = part.start // _IMAGES_PER_JOB
            d_y = d_output[part].ravel()
            for layer in reversed(range(len(weights))):
                if layer == 0:
                    d_x = _NO_FLOATS
                else:
                    d_x = _empty(*activations.outputs[layer - 1][part].shape).ravel()
                d_weight = d_weights[layer].numpy()[job_index].ravel()
                d_weight[:] = 0
                d_bias = d_biases[layer].numpy()[job_index]
                shared = activations.shared_arguments(layer, part)
                weight_rows = activations.geometries[layer].weight_rows
                convolution.backward(
                    *shared, transposed[layer], weight_rows, d_y, d_x, d_weight, d_bias
                )
                d_y = d_x

        _run_in_parallel(job, len(d_output))
        gradients = []
        for d_weight, d_bias in zip(d_weights, d_biases, strict=True):
            gradients += [d_weight.sum(0).T, d_bias.sum(0)]
        return None, None, None, *gradients  # The first three arguments have no gradient.


def _word_size(images: Tensor) -> int:
    """The number of bytes that are compared at a time with those of the first image."""
    return math.gcd(images.shape[3], 8)


def _empty(rows: int, columns: int) -> Floats:
    """Allocate through PyTorch, whose memory starts on a cache line. NumPy's need not."""
    return torch.empty(rows, columns, dtype=torch.float32).numpy()


def _flat(tensor: Tensor) -> Floats:
    return tensor.detach().contiguous().view(-1).numpy()


def _run_in_parallel(job: Callable[[slice], None], n_images: int) -> None:
    """Call `job` for each slice of `_IMAGES_PER_JOB` images, on PyTorch's own threads.

    Those threads spin for a while after each of PyTorch's operations, so a separate pool would have
    to compete with them for the cores.
    """
    starts = range(0, n_images, _IMAGES_PER_JOB)
    remaining = iter([slice(start, start + _IMAGES_PER_JOB) for start in starts])
    errors: list[BaseException] = []

    def take_jobs(_: object = None) -> None:
        try:
            for part in remaining:
                job(part)
        except BaseException as error:  # It cannot pass through C code, so it is raised below.
            errors.append(error)

    parallel = _openmp_parallel() if len(starts) > 1 else None
    if parallel is not None:
        parallel(_ThreadFunction(take_jobs), None, torch.get_num_threads(), 0)
    take_jobs()  # This thread does any jobs that are left.
    if errors:
        raise errors[0]


@functools.cache
def _openmp_parallel() -> Any:
    """The C function that runs another on each thread, or None if PyTorch has no GNU OpenMP."""
    return getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
