"""A convolution with a leaky ReLU, forward and backward, on images with channels last.

The patch of an output pixel is the part of the input that it is computed from. Let X [pixels, K]
have each output pixel's patch as a row, and let W [K, C] be the weights of the C output channels.
With ⊙ for the elementwise product:

    forward     Z = X W + b        Y = Z where Z > 0, and otherwise leak * Z
    backward    D = ∂loss/∂Z = ∂loss/∂Y ⊙ (1 where Y > 0, and otherwise leak)
                ∂loss/∂W = Xᵀ D    ∂loss/∂b = the sum of D over the pixels
                ∂loss/∂X = D Wᵀ, of which each row is added to its patch of the input's gradient

This is the im2col form of a convolution, but X is never built. Its element [p, k] is read as
`x[patch_starts[p] + patch_offsets[k]]`, so one routine computes all three products. Compare Dukhan
(2019), "The indirect convolution algorithm".

Frames from a still camera are mostly alike. Where a patch equals the one at the same place in the
first image, its Y is copied from there. Its ∂loss/∂Y is then added to the first image's, which
gives the same gradients of the weights, because `backward` is linear in it.

The kernels share these arguments, for n images. C is a multiple of `PANEL`.

    image_bytes    [n, input size] uint8: the input of a first layer. It is empty for the others.
    x              [n, input size]: the input. A first layer has [GROUP, input size] of scratch.
    y              [n, output pixels * C]: the output
    differs        [n, output pixels]: 1 for a pixel to compute, 0 for one to copy
    scratch        [2, GROUP * output pixels] int64
    patch_starts   [GROUP * output pixels]: where each patch begins in the input of a group
    patch_offsets  [K]: where each element of a patch lies, counted from the patch's start
    channels       [C]: the numbers from 0 to C - 1
    leak           the activation's slope below 0
"""

from typing import Any

from paceline.kernels.jit import helper, kernel
from paceline.kernels.simd import PANEL, at, non_literal, rows_at, where
from paceline.kernels.tiles import indirect_tile

GROUP = 4
"""The number of images that are multiplied at a time."""
_TILE_ROWS = 6
_DEPTH_AT_ONCE = 128
"""The sum over k is split into blocks of this length, so that a block of B stays in the cache."""
_tile = indirect_tile(_TILE_ROWS)

_SHARED_TYPES = (
    "u1[:, ::1], f4[:, ::1], f4[:, ::1], u1[:, ::1], i8[:, ::1], i8[::1], i8[::1], i8[::1], f4"
)


@helper
def _add_product(
    out: Any, out_rows: Any, a: Any, a_rows: Any, a_columns: Any, b: Any, b_stride: int
) -> None:
    """Add `PANEL` columns of the product A B to `out`, as `indirect_tile` does, for all rows."""
    for start in range(0, len(a_columns), _DEPTH_AT_ONCE):
        block_columns = a_columns[start : start + _DEPTH_AT_ONCE]
        b_block = at(b, start * b_stride)
        for row in range(0, len(a_rows), _TILE_ROWS):
            _tile(out, out_rows[row:], a, a_rows[row:], block_columns, b_block, b_stride)


@helper
def _group_inputs(image_bytes: Any, x: Any, first: int, count: int) -> Any:
    """Point at the inputs of `count` images from `first`. Bytes are converted to floats in `x`."""
    if not len(image_bytes):
        return at(x, first * x.shape[1])
    for image in range(count):
        source = image_bytes[first + image]
        target = x[image]
        for index in range(len(source)):
            target[index] = source[index]
    return at(x, 0)


@kernel("void(u1[:, ::1], u1[:, ::1], u8[::1], u8[::1])", nogil=True)
def mark_differences(input_differs: Any, differs: Any, flag_starts: Any, flag_offsets: Any) -> None:
    """Set `differs` for the pixels whose patch differs from the first image's, and for that image.

    `input_differs` [n, flags] says which parts of the input differ. The flags that cover the patch
    of the output pixel p are those at `flag_starts[p] + flag_offsets`.
    """
    for image in range(len(differs)):
        flags = input_differs[image]
        for pixel in range(len(flag_starts)):
            must_compute = image == 0
            for offset in flag_offsets:
                must_compute |= flags[flag_starts[pixel] + offset] != 0
            differs[image, pixel] = must_compute


@helper
def _pixels_to_compute(differs: Any, patch_starts: Any, n_channels: int, scratch: Any) -> Any:
    """Return the offsets of a group's marked pixels: their patches in x, and their values in y."""
    count = 0
    pixel = 0
    for image in range(len(differs)):
        for flag in differs[image]:
            if flag:
                source = patch_starts[pixel]
                target = pixel * n_channels
                scratch[0, count] = source
                scratch[1, count] = target
                count += 1
            pixel += 1
    return scratch[0, :count], scratch[1, :count]


@kernel(f"void({_SHARED_TYPES}, f4[::1], f4[::1])", nogil=True)
def forward(
    image_bytes: Any,
    x: Any,
    y: Any,
    differs: Any,
    scratch: Any,
    patch_starts: Any,
    patch_offsets: Any,
    channels: Any,
    leak: Any,
    weights: Any,
    bias: Any,
) -> None:
    """Compute `y`. `weights` is W cut into panels of columns, as [C / PANEL, K, PANEL]."""
    n_panels = len(channels) // PANEL
    bias_rows = rows_at(at(bias, 0), 0)
    for first in range(0, len(y), GROUP):
        count = min(GROUP, len(y) - first)
        outputs = at(y, first * y.shape[1])
        inputs = _group_inputs(image_bytes, x, first, count)
        sources, targets = _pixels_to_compute(
            differs[first : first + count], patch_starts, len(channels), scratch
        )
        # Z = b + X W
        for target in targets:
            for panel in range(n_panels):
                rows_at(at(outputs, target), 0)[panel] = bias_rows[panel]
        for panel in range(n_panels):
            w = at(weights, panel * len(patch_offsets) * PANEL)
            out = at(outputs, panel * PANEL)
            _add_product(out, targets, inputs, sources, patch_offsets, w, non_literal(PANEL))
        # Apply the activation in place.
        for target in targets:
            z = rows_at(at(outputs, target), 0)
            for panel in range(n_panels):
                z[panel] = where(z[panel] > 0, z[panel], z[panel] * leak)
        # Copy the other pixels from the first image.
        for image in range(first, first + count):
            this_image = rows_at(at(y, image * y.shape[1]), 0)
            first_image = rows_at(at(y, 0), 0)
            for pixel in range(differs.shape[1]):
                if not differs[image, pixel]:
                    for index in range(pixel * n_panels, (pixel + 1) * n_panels):
                        this_image[index] = first_image[index]


@kernel(f"void({_SHARED_TYPES}, f4[::1], i8[::1], f4[::1], f4[::1], f4[::1], f4[::1])", nogil=True)
def backward(
    image_bytes: Any,
    x: Any,
    y: Any,
    differs: Any,
    scratch: Any,
    patch_starts: Any,
    patch_offsets: Any,
    channels: Any,
    leak: Any,
    transposed_weights: Any,
    weight_rows: Any,
    d_y: Any,
    d_x: Any,
    d_weights: Any,
    d_bias: Any,
) -> None:
    """From `d_y`, add to `d_weights` [K, C] and `d_bias` [C], and set `d_x` unless x is bytes.

    Each `d_a` is ∂loss/∂a, flattened. `d_y` is overwritten. `transposed_weights` is Wᵀ cut into
    panels of columns, as [K / PANEL, C, PANEL]. `weight_rows` [K] holds the offset of each row of
    `d_weights`.
    """
    n_panels = len(channels) // PANEL
    d_bias_rows = rows_at(at(d_bias, 0), 0)
    # The groups go in reverse, because the first image collects gradients from all the others.
    for first in range((len(y) - 1) // GROUP * GROUP, -1, -GROUP):
        count = min(GROUP, len(y) - first)
        for image in range(first, first + count):
            this_image = rows_at(at(d_y, image * y.shape[1]), 0)
            first_image = rows_at(at(d_y, 0), 0)
            for pixel in range(differs.shape[1]):
                if not differs[image, pixel]:
                    for index in range(pixel * n_panels, (pixel + 1) * n_panels):
                        first_image[index] += this_image[index]
        inputs = _group_inputs(image_bytes, x, first, count)
        deltas = at(d_y, first * y.shape[1])
        sources, targets = _pixels_to_compute(
            differs[first : first + count], patch_starts, len(channels), scratch
        )
        # Compute D and ∂loss/∂b. The rows of D overwrite the group's part of `d_y` without gaps,
        # and `targets` is changed to hold their offsets.
        for index in range(len(targets)):
            output = rows_at(at(y, first * y.shape[1] + targets[index]), 0)
            d_output = rows_at(at(deltas, targets[index]), 0)
            delta = rows_at(deltas, index * n_panels)
            for panel in range(n_panels):
                delta[panel] = where(output[panel] > 0, d_output[panel], d_output[panel] * leak)
                d_bias_rows[panel] += delta[panel]
            targets[index] = index * len(channels)
        # ∂loss/∂W = Xᵀ D. Swapping the two tables of offsets transposes X.
        for panel in range(n_panels):
            out = at(d_weights, panel * PANEL)
            d = at(deltas, panel * PANEL)
            _add_product(out, weight_rows, inputs, patch_offsets, sources, d, len(channels))
        # ∂loss/∂X = D Wᵀ. The input's channels are a multiple of PANEL, so the PANEL elements of a
        # patch from k on are adjacent in `d_x`.
        if not len(image_bytes):
            start = first * x.shape[1]
            for index in range(count * x.shape[1] // PANEL):
                rows_at(at(d_x, start), 0)[index] = 0
            for k in range(0, len(patch_offsets), PANEL):
                out = at(d_x, start + patch_offsets[k])
                w = at(transposed_weights, k * len(channels))
                _add_product(out, sources, deltas, targets, channels, w, non_literal(PANEL))
