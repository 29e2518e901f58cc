"""A convolution with its activation, forward and backward, on images with channels last.

Element k of the patch of output pixel p is `x[pixels[p] + patch[k]]`. Through those two tables, the
result and both gradients are the same matrix product, and no patch is ever copied.

Frames from a still camera are mostly alike. Where a patch equals the one at the same place in the
first image, its result is copied from there, and its gradient is added to that one's.
"""

from typing import Any

from paceline.ppo.fused.simd import PANEL, at, rows_at, variable, where
from paceline.ppo.fused.tiles import gathering_tile
from paceline.ppo.jit import helper, kernel

GROUP = 4
"""The images that go through at a time, and that `pixels` covers."""
_ROWS, _DEPTH = 6, 128
_tile = gathering_tile(_ROWS)
_FLAT, _TABLE = "float32[::1]", "int64[::1]"
_BYTES, _FLOATS = "uint8[:, ::1]", "float32[:, ::1]"
_LAYER = ", ".join([_BYTES, _FLOATS, _FLOATS, _BYTES, "int64[:, ::1]", *[_TABLE] * 3, "float32"])


@helper
def _add_panel(out: Any, out_rows: Any, a: Any, rows: Any, depth: Any, b: Any, step: int) -> None:
    """out[out_rows[r] + j] += sum(a[rows[r] + depth[k]] * b[k * step + j] for k), for a panel."""
    for start in range(0, len(depth), _DEPTH):
        part, b_part = depth[start : start + _DEPTH], at(b, start * step)
        for row in range(0, len(rows), _ROWS):
            _tile(out, out_rows[row:], a, rows[row:], part, b_part, step)


@helper
def _inputs(raw: Any, x: Any, first: int, count: int) -> Any:
    """Point at a group's inputs. A first layer's are the bytes in `raw`, with `x` as scratch."""
    if not len(raw):
        return at(x, first * x.shape[1])
    for image in range(count):
        source, target = raw[first + image], x[image]
        for index in range(len(source)):
            target[index] = source[index]
    return at(x, 0)


@kernel(f"void({_BYTES}, {_BYTES}, uint64[::1], uint64[::1])", nogil=True)
def mark(inputs: Any, differs: Any, corners: Any, window: Any) -> None:
    """Flag the output pixels whose `window` holds a flagged input, and all of the first image's."""
    for image in range(len(differs)):
        flags = inputs[image]
        for pixel in range(len(corners)):
            change = image == 0
            for offset in window:
                change |= flags[corners[pixel] + offset] != 0
            differs[image, pixel] = change


@helper
def _choose(differs: Any, pixels: Any, channels: int, chosen: Any) -> Any:
    """Where the group's flagged pixels are in its inputs, and in its outputs."""
    count = number = 0
    for image in range(len(differs)):
        for flag in differs[image]:
            if flag:
                chosen[0, count], chosen[1, count] = pixels[number], number * channels
                count += 1
            number += 1
    return chosen[0, :count], chosen[1, :count]


@kernel(f"void({_LAYER}, {_FLAT}, {_FLAT})", nogil=True)
def forward(
    raw: Any,
    x: Any,
    y: Any,
    differs: Any,
    scratch: Any,
    pixels: Any,
    patch: Any,
    channels: Any,
    leak: Any,
    weights: Any,
    bias: Any,
) -> None:
    """`weights` is [panels of channels, patch, PANEL], and `channels` counts them from 0."""
    panels, biases = len(channels) // PANEL, rows_at(at(bias, 0), 0)
    for first in range(0, len(y), GROUP):
        count, out = min(GROUP, len(y) - first), at(y, first * y.shape[1])
        inputs = _inputs(raw, x, first, count)
        sources, targets = _choose(differs[first : first + count], pixels, len(channels), scratch)
        for target in targets:
            for panel in range(panels):
                rows_at(at(out, target), 0)[panel] = biases[panel]
        for panel in range(panels):
            b = at(weights, panel * len(patch) * PANEL)
            _add_panel(at(out, panel * PANEL), targets, inputs, sources, patch, b, variable(PANEL))
        for target in targets:
            results = rows_at(at(out, target), 0)
            for panel in range(panels):
                results[panel] = where(results[panel] > 0, results[panel], results[panel] * leak)
        for image in range(first, first + count):
            own, firsts = rows_at(at(y, image * y.shape[1]), 0), rows_at(at(y, 0), 0)
            for pixel in range(differs.shape[1]):
                if not differs[image, pixel]:
                    for index in range(pixel * panels, (pixel + 1) * panels):
                        own[index] = firsts[index]


@kernel(f"void({_LAYER}, {_FLAT}, {_TABLE}, {', '.join([_FLAT] * 4)})", nogil=True)
def backward(
    raw: Any,
    x: Any,
    y: Any,
    differs: Any,
    scratch: Any,
    pixels: Any,
    patch: Any,
    channels: Any,
    leak: Any,
    transposed: Any,
    weight_rows: Any,
    d_y: Any,
    d_x: Any,
    d_weights: Any,
    d_bias: Any,
) -> None:
    """Add to `d_weights` [patch, channels] and `d_bias`, and unless the input is `raw` set `d_x`.

    `transposed` is the weights as [panels of the patch, channels, PANEL]. `d_y` is overwritten.
    """
    panels, biases = len(channels) // PANEL, rows_at(at(d_bias, 0), 0)
    for first in range((len(y) - 1) // GROUP * GROUP, -1, -GROUP):  # The first image goes last.
        count = min(GROUP, len(y) - first)
        for image in range(first, first + count):
            own, firsts = rows_at(at(d_y, image * y.shape[1]), 0), rows_at(at(d_y, 0), 0)
            for pixel in range(differs.shape[1]):
                if not differs[image, pixel]:
                    for index in range(pixel * panels, (pixel + 1) * panels):
                        firsts[index] += own[index]
        inputs, gradient = _inputs(raw, x, first, count), at(d_y, first * y.shape[1])
        sources, targets = _choose(differs[first : first + count], pixels, len(channels), scratch)
        for index in range(len(targets)):  # Through the activation, and then side by side.
            results = rows_at(at(y, first * y.shape[1] + targets[index]), 0)
            slopes = rows_at(at(gradient, targets[index]), 0)
            packed = rows_at(gradient, index * panels)
            for panel in range(panels):
                packed[panel] = where(results[panel] > 0, slopes[panel], slopes[panel] * leak)
                biases[panel] += packed[panel]
            targets[index] = index * len(channels)
        for panel in range(panels):
            out, b = at(d_weights, panel * PANEL), at(gradient, panel * PANEL)
            _add_panel(out, weight_rows, inputs, patch, sources, b, len(channels))
        if not len(raw):
            start = first * x.shape[1]
            for index in range(count * x.shape[1] // PANEL):
                rows_at(at(d_x, start), 0)[index] = 0
            for k in range(0, len(patch), PANEL):
                out, b = at(d_x, start + patch[k]), at(transposed, k * len(channels))
                _add_panel(out, sources, gradient, targets, channels, b, variable(PANEL))
