"""A stack of convolutions on our own kernels, for CPUs with AVX2 and no more.

There, PyTorch's kernels for the gradients reach little more than half of what the cores can do.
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

from paceline.ppo.fused import convolution
from paceline.ppo.fused.convolution import GROUP
from paceline.ppo.fused.simd import PANEL

KERNELS = [convolution.mark, convolution.forward, convolution.backward]
_PART = 32
"""The images in one thread's job. Their gradients are summed in order, whoever did them."""
_NO_BYTES, _NO_FLOATS = np.zeros((0, 0), np.uint8), np.zeros(0, np.float32)
_Work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
Table = NDArray[np.int64]


def is_faster() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX2" and _openmp() is not None


def fits(channels: Sequence[int]) -> bool:
    return not any(each % PANEL for each in channels)


class _Layer(NamedTuple):
    tables: tuple[Table, Table, Table]
    window: tuple[NDArray[np.uint64], ...]
    """Each output pixel's first flag among the input's, and its others' offsets from that."""
    weight_rows: Table
    shape: tuple[int, int, int]
    """Of an image's output, with channels last."""


@functools.lru_cache(maxsize=64)
def _layer(
    image: tuple[int, ...], weight: tuple[int, ...], stride: tuple[int, int], flagged: int
) -> _Layer:
    """`flagged` is how many of the input's values each of its flags stands for."""
    (height, width, depth), (channels, _, rows, columns) = image, weight
    places = np.arange(GROUP * height * width * depth, dtype=np.int64)
    places = places.reshape(-1, *image)
    pixels = places[:, : height - rows + 1 : stride[0], : width - columns + 1 : stride[1], 0]
    patch = places[0, :rows, :columns].flatten()
    tables = pixels.flatten(), patch, np.arange(channels, dtype=np.int64)
    window = tuple(
        (each // flagged).astype(np.uint64) for each in (pixels[0].ravel(), patch[::flagged])
    )
    weight_rows = np.arange(len(patch), dtype=np.int64) * channels
    return _Layer(tables, window, weight_rows, (pixels.shape[1], pixels.shape[2], channels))


def convolve(
    images: Tensor, layers: Sequence[tuple[Tensor, Tensor, tuple[int, int]]], leak: float
) -> Tensor:
    """[n, height, width, channels] bytes through each weight, bias and stride; channels last."""
    plans: list[_Layer] = []
    parameters, shape = [], tuple(images.shape[1:])
    for weight, bias, stride in layers:
        flagged = shape[2] if plans else _word_size(images)
        plans.append(_layer(shape, tuple(weight.shape), stride, flagged))
        parameters += [weight.permute(0, 2, 3, 1).flatten(1), bias]
        shape = plans[-1].shape
    function: Any = _Convolve
    result: Tensor = function.apply(images.contiguous(), plans, leak, *parameters)
    return result.view(len(images), *shape)


class _Convolve(torch.autograd.Function):
    """Each weight is [channels, patch]."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, plans: list[_Layer], leak: float, *given: Tensor) -> Any:
        weights = [_flat(each.unflatten(0, (-1, PANEL)).transpose(1, 2)) for each in given[::2]]
        biases, raw = [_flat(each) for each in given[1::2]], images.flatten(1).numpy()
        results = [_empty(len(raw), np.prod(plan.shape)) for plan in plans]
        flags = [np.empty((len(raw), len(plan.window[0])), np.uint8) for plan in plans]
        words = raw.view(f"u{_word_size(images)}")

        def job(part: slice) -> None:
            differs = (words[part] != words[part.start]).view(np.uint8)
            for index, plan in enumerate(plans):
                arrays = _arrays(raw, results, flags, index, part)
                convolution.mark(differs, flags[index][part], *plan.window)
                differs = flags[index][part]
                convolution.forward(*arrays, *plan.tables, leak, weights[index], biases[index])

        _share_out(job, len(raw))
        output = torch.from_numpy(results[-1])
        ctx.save_for_backward(*given[::2])
        ctx.kept = raw, results, flags, plans, leak
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        (raw, results, flags, plans, leak), weights = ctx.kept, ctx.saved_tensors
        transposed = [_flat(each.unflatten(1, (-1, PANEL)).transpose(0, 1)) for each in weights[1:]]
        d_results = gradients[0].clone(memory_format=torch.contiguous_format).numpy()
        n_parts = -(-len(raw) // _PART)
        d_weights = [torch.empty(n_parts, *each.shape[::-1]) for each in weights]
        d_biases = [torch.zeros(n_parts, len(each)) for each in weights]

        def job(part: slice) -> None:
            d_y, number = d_results[part].ravel(), part.start // _PART
            for index, plan in reversed(list(enumerate(plans))):
                arrays = _arrays(raw, results, flags, index, part)
                d_x = _empty(1, arrays[1].size)[0] if index else _NO_FLOATS
                d_weight, d_bias = (e[index].numpy()[number].ravel() for e in (d_weights, d_biases))
                d_weight[:] = 0
                weight = transposed[index - 1] if index else _NO_FLOATS
                convolution.backward(
                    *arrays,
                    *plan.tables,
                    leak,
                    weight,
                    plan.weight_rows,
                    d_y,
                    d_x,
                    d_weight,
                    d_bias,
                )
                d_y = d_x

        _share_out(job, len(raw))
        pairs = zip(d_weights, d_biases, strict=True)
        return None, None, None, *(each for w, b in pairs for each in (w.sum(0).T, b.sum(0)))


def _word_size(images: Tensor) -> int:
    """The bytes that are compared at a time."""
    return math.gcd(images.shape[3], 8)


def _arrays(raw: Any, results: list[Any], flags: list[Any], index: int, part: slice) -> Any:
    """A layer's bytes, input, output, flags and scratch."""
    differs = flags[index][part]
    rest = results[index][part], differs, np.empty((2, GROUP * differs.shape[1]), np.int64)
    if index:
        return _NO_BYTES, results[index - 1][part], *rest
    return raw[part], _empty(GROUP, raw.shape[1]), *rest


def _empty(rows: int, columns: Any) -> Any:
    """PyTorch's memory starts on a cache line, which NumPy's need not."""
    return torch.empty(rows, int(columns), dtype=torch.float32).numpy()


def _flat(tensor: Tensor) -> Any:
    return tensor.detach().contiguous().view(-1).numpy()


def _share_out(job: Callable[[slice], None], count: int) -> None:
    """Among PyTorch's own threads. They spin for a while after each job, and would hold up ours."""
    parts = iter([slice(start, start + _PART) for start in range(0, count, _PART)])
    failures: list[BaseException] = []

    def work(_: object = None) -> None:
        try:
            for part in parts:
                job(part)
        except BaseException as failure:  # It cannot rise through C.
            failures.append(failure)

    if count > _PART and (parallel := _openmp()) is not None:
        parallel(_Work(work), None, torch.get_num_threads(), 0)
    work()  # Whatever is left.
    for failure in failures:
        raise failure


@functools.cache
def _openmp() -> Any:
    """The function that runs another on each thread, if PyTorch was built on GNU's OpenMP."""
    return getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
