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

The kernels know no padding. Instead, an output may have a border of zeros, which is the padding of
the next layer. Its pixels are never marked to be computed.

The kernels share these arguments, for n ≤ `MAX_IMAGES` images. C is a multiple of `BLOCK`.

    image_bytes    [n, input size] uint8: the input of a first layer. It is empty for the others.
    x              [n, input size]: the input. A first layer has [GROUP, input size] of scratch.
    y              [n, output pixels * C]: the output
    marks          [output pixels] uint32: bit i is set if image i's pixel is to be computed
    scratch        [2, GROUP * output pixels] int64
    patch_starts   [output pixels]: where each patch begins in an image's input
    patch_offsets  [K]: where each element of a patch lies, counted from the patch's start
    channels       [C]: the numbers from 0 to C - 1
    leak           the activation's slope below 0
"""

from typing import Any

from numpy import uint32, uint64

from paceline.kernels.jit import helper, kernel
from paceline.kernels.simd import BLOCK, LANES, at, blocks_at, non_literal, where
from paceline.kernels.tiles import indirect_tile

MAX_IMAGES = 32
GROUP = 4
"""The number of images that are multiplied at a time."""
_TILE_ROWS = 8 if LANES == BLOCK else 6
"""A tile needs eight accumulators to keep a core busy, and AVX2 has registers for twelve."""
_DEPTH_AT_ONCE = 128
"""The sum over k is split into parts of this length, so that a part of B stays in the cache."""
_BLOCKS_AT_ONCE = 2 if LANES == BLOCK else 1
"""AVX-512 has registers for a tile of two blocks, which loads less for each multiplication."""
_narrow_tile = indirect_tile(_TILE_ROWS, 1)
_wide_tile = indirect_tile(_TILE_ROWS, _BLOCKS_AT_ONCE)

_SHARED_TYPES = (
    "u1[:, ::1], f4[:, ::1], f4[:, ::1], u4[::1], i8[:, ::1], i8[::1], i8[::1], i8[::1], f4"
)


@kernel("void(b1[:, ::1], u4[::1])", nogil=True)
def mark_inputs(differs: Any, marks: Any) -> None:
    """Turn each column of `differs` [n, parts of an image] into the bits of one of `marks`."""
    for part in range(len(marks)):
        marks[part] = 0
    for image in range(len(differs)):
        bit = uint32(1 << image)
        flags = differs[image]
        for part in range(len(marks)):
            marks[part] |= bit if flags[part] else uint32(0)


@kernel("void(u4[::1], u4[::1], u8[::1], u8[::1], u8[::1])", nogil=True)
def mark_outputs(input_marks: Any, marks: Any, pixels: Any, starts: Any, offsets: Any) -> None:
    """Mark the pixels whose patch differs from the first image's, and those of that image.

    `pixels` lists those inside the border. The `input_marks` that cover the patch of `pixels[i]`
    are at `starts[i] + offsets`.
    """
    for pixel in range(len(marks)):
        marks[pixel] = 0
    for index in range(len(pixels)):
        mark = uint32(1)
        for offset in offsets:
            mark |= input_marks[starts[index] + offset]
        marks[pixels[index]] = mark


@helper
def _add_product(
    out: Any,
    out_rows: Any,
    out_columns: Any,
    a: Any,
    a_rows: Any,
    a_columns: Any,
    b: Any,
    b_gap: int,
    b_stride: int,
) -> None:
    """Add the product A B to `out`, whose rows and columns lie at the offsets given.

    The columns of `out` and of B come in blocks of `BLOCK` adjacent ones. B's blocks are `b_gap`
    apart, and its rows `b_stride`.
    """
    n_blocks = len(out_columns) // BLOCK
    for block in range(0, n_blocks, _BLOCKS_AT_ONCE):
        last = min(block + _BLOCKS_AT_ONCE, n_blocks) - 1
        target = at(out, out_columns[block * BLOCK])
        strides = (out_columns[last * BLOCK] - out_columns[block * BLOCK], b_gap, b_stride)
        for start in range(0, len(a_columns), _DEPTH_AT_ONCE):
            columns = a_columns[start : start + _DEPTH_AT_ONCE]
            part = at(b, block * b_gap + start * b_stride)
            for row in range(0, len(a_rows), _TILE_ROWS):
                if last > block:
                    _wide_tile(target, out_rows[row:], a, a_rows[row:], columns, part, strides)
                else:
                    _narrow_tile(target, out_rows[row:], a, a_rows[row:], columns, part, strides)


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


@helper
def _marked_pixels(
    marks: Any, first: int, count: int, patch_starts: Any, x: Any, n_channels: int, scratch: Any
) -> Any:
    """Return the offsets of a group's marked pixels: their patches in x, and their values in y."""
    found = uint64(0)
    for image in range(count):
        for pixel in range(len(marks)):
            # Every pixel is written, and only a marked one is kept. That needs no branch.
            scratch[0, found] = image * x.shape[1] + patch_starts[pixel]
            scratch[1, found] = (image * len(marks) + pixel) * n_channels
            found += uint64((marks[pixel] >> (first + image)) & 1)
    return scratch[0, :found], scratch[1, :found]


@kernel(f"void({_SHARED_TYPES}, f4[::1], f4[::1])", nogil=True)
def forward(
    image_bytes: Any,
    x: Any,
    y: Any,
    marks: Any,
    scratch: Any,
    patch_starts: Any,
    patch_offsets: Any,
    channels: Any,
    leak: Any,
    weights: Any,
    bias: Any,
) -> None:
    """Compute `y`. `weights` is W cut into blocks of columns, as [C / BLOCK, K, BLOCK]."""
    n_blocks = len(channels) // BLOCK
    blocks_per_image = len(marks) * n_blocks
    biases = blocks_at(at(bias, 0), 0)
    first_image = blocks_at(at(y, 0), 0)
    for index in range(blocks_per_image):
        first_image[index] = 0
    first = non_literal(0)
    while first < len(y):
        # The first image goes alone, since the others start as copies of it.
        count = min(GROUP, len(y) - first) if first else 1
        outputs = at(y, first * y.shape[1])
        for image in range(count if first else 0):
            this_image = blocks_at(outputs, image * y.shape[1])
            for index in range(blocks_per_image):
                this_image[index] = first_image[index]
        inputs = _group_inputs(image_bytes, x, first, count)
        sources, targets = _marked_pixels(
            marks, first, count, patch_starts, x, len(channels), scratch
        )
        # Z = b + X W
        for target in targets:
            for block in range(n_blocks):
                blocks_at(outputs, target)[block] = biases[block]
        w = (at(weights, 0), len(patch_offsets) * BLOCK, non_literal(BLOCK))
        _add_product(outputs, targets, channels, inputs, sources, patch_offsets, *w)
        # Apply the activation in place.
        for target in targets:
            z = blocks_at(outputs, target)
            for block in range(n_blocks):
                z[block] = where(z[block] > 0, z[block], z[block] * leak)
        first += count


@helper
def _pass_to_first_image(d_y: Any, marks: Any, image: int, n_blocks: int) -> None:
    """Add the gradients of an image's copied pixels to those of the first image."""
    first_image = blocks_at(at(d_y, 0), 0)
    this_image = blocks_at(at(d_y, 0), image * len(marks) * n_blocks * BLOCK)
    for pixel in range(len(marks)):
        if not (marks[pixel] >> image) & 1:
            for index in range(pixel * n_blocks, (pixel + 1) * n_blocks):
                first_image[index] += this_image[index]


@kernel(f"void({_SHARED_TYPES}, f4[::1], i8[::1], f4[::1], f4[::1], f4[::1], f4[::1])", nogil=True)
def backward(
    image_bytes: Any,
    x: Any,
    y: Any,
    marks: Any,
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
    blocks of columns, as [K / BLOCK, C, BLOCK]. `weight_rows` [K] holds the offset of each row of
    `d_weights`.
    """
    n_blocks = len(channels) // BLOCK
    d_biases = blocks_at(at(d_bias, 0), 0)
    # The groups go in reverse, because the first image collects gradients from all the others.
    for first in range((len(y) - 1) // GROUP * GROUP, -1, -GROUP):
        count = min(GROUP, len(y) - first)
        for image in range(max(1, first), first + count):
            _pass_to_first_image(d_y, marks, image, n_blocks)
        inputs = _group_inputs(image_bytes, x, first, count)
        outputs = at(y, first * y.shape[1])
        deltas = at(d_y, first * y.shape[1])
        sources, targets = _marked_pixels(
            marks, first, count, patch_starts, x, len(channels), scratch
        )
        # Compute D and ∂loss/∂b. The rows of D overwrite the group's part of `d_y` without gaps,
        # and `targets` is changed to hold their offsets.
        for index in range(len(targets)):
            output = blocks_at(outputs, targets[index])
            d_output = blocks_at(deltas, targets[index])
            targets[index] = index * len(channels)
            delta = blocks_at(deltas, targets[index])
            for block in range(n_blocks):
                delta[block] = where(output[block] > 0, d_output[block], d_output[block] * leak)
                d_biases[block] += delta[block]
        # ∂loss/∂W = Xᵀ D. Swapping the two tables of offsets transposes X.
        d = (deltas, non_literal(BLOCK), len(channels))
        _add_product(at(d_weights, 0), weight_rows, channels, inputs, patch_offsets, sources, *d)
        # ∂loss/∂X = D Wᵀ. The input's channels are a multiple of BLOCK, so the elements of a patch
        # come in adjacent blocks in `d_x`.
        if not len(image_bytes):
            d_inputs = at(d_x, first * x.shape[1])
            for index in range(count * x.shape[1] // BLOCK):
                blocks_at(d_inputs, 0)[index] = 0
            w = (at(transposed_weights, 0), len(channels) * BLOCK, non_literal(BLOCK))
            _add_product(d_inputs, sources, patch_offsets, deltas, targets, channels, *w)
