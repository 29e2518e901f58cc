"""The forward and backward passes of an MLP, on `PANEL` samples at a time.

Layer l has the weights W [n_out, n_in], the bias b [n_out] and the activation f, which the last
layer leaves out. Its input X [n_in, PANEL] has a column for each sample, and is the output Y of the
layer before. Its delta D [n_out, PANEL] is ∂loss/∂Z. With ⊙ for the elementwise product:

    forward          Z = W X + b            Y = f(Z)
    backward         D[l-1] = (W[l]ᵀ D[l]) ⊙ f'(Z[l-1])
    add_gradients    ∂loss/∂W = D Xᵀ        ∂loss/∂b = D 1, the sum of D over the samples

This is backpropagation, as in algorithms 6.3 and 6.4 of Goodfellow et al. (2016), "Deep learning".
The caller's loss supplies the last layer's D, between `forward` and `backward`.

All of these matrices lie in one panel (see `simd`), which has a lane for each sample and the rows:

    1        ones, which are the input that a bias multiplies
    PANEL    scratch space, for a transposed block of X
    n_in     the network's input
    n_out    the first layer's Y
    n_out    the first layer's D, and so on for each further layer

A weight is only ever broadcast across the lanes. W therefore stays in PyTorch's layout, and no
layer needs padding.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from paceline.kernels.buffers import Floats, aligned_zeros
from paceline.kernels.functions import activate
from paceline.kernels.jit import helper, kernel
from paceline.kernels.simd import PANEL, Pointer, at, non_literal, rows_at
from paceline.kernels.tiles import (
    Epilogue,
    add_row_bias,
    dot_tile,
    multiply_each,
    product_tile,
    transpose,
    transposed_dot_tile,
)

# A network is an int64 table with a row for each layer and these columns. WEIGHT and BIAS are
# offsets into the parameters. INPUT, VALUE and DELTA are the offsets of X, Y and D in a panel.
N_IN, N_OUT, WEIGHT, BIAS, INPUT, VALUE, DELTA, ACTIVATION = range(8)
Table = Any

# These are the offsets of a panel's ones and of its scratch space, in floats.
_ONES = 0
_SCRATCH = PANEL
_FIRST_INPUT_ROW = 1 + PANEL

_MIN_ROWS_TO_TRANSPOSE = 16
"""Transposing a block of X pays only if at least this many rows of D are multiplied with it."""
_SAMPLES_AT_ONCE = 256
"""The weights' gradients are summed over up to this many samples in one pass."""


def lay_out(widths: tuple[int, ...], activation: int, offset: int) -> tuple[Table, int]:
    """Return the table of a network whose parameters start at `offset`, and its panel's size."""
    layers = []
    input_row = _FIRST_INPUT_ROW
    next_row = input_row + widths[0]
    for n_in, n_out in pairwise(widths):
        bias_offset = offset + n_in * n_out
        value_row = next_row
        delta_row = value_row + n_out
        panel_offsets = (input_row * PANEL, value_row * PANEL, delta_row * PANEL)
        layers.append((n_in, n_out, offset, bias_offset, *panel_offsets, activation))
        offset = bias_offset + n_out
        input_row = value_row
        next_row = delta_row + n_out
    # An odd number of rows keeps the same row of different panels in different cache sets.
    n_rows = next_row + 1 if next_row % 2 == 0 else next_row
    return np.array(layers, np.int64), n_rows * PANEL


def make_panels(panel_size: int, batch_size: int, limit: int = _SAMPLES_AT_ONCE) -> Floats:
    """Make a network's work space, of shape [panels, panel_size], for minibatches of this size.

    It holds at most `limit` samples.
    """
    panels = aligned_zeros(math.ceil(min(batch_size, limit) / PANEL), panel_size)
    panels[:, _ONES : _ONES + PANEL] = 1
    return panels


def _make_product(epilogue: Epilogue, operand_stride: int) -> Any:
    """Make a function like `product_tile`'s for any number of rows, which is its last argument.

    `operand_stride` is the number of floats that the epilogue's operand has for each row.
    """
    tile_6, tile_4, tile_2, tile_1 = (product_tile(rows, PANEL, epilogue) for rows in (6, 4, 2, 1))

    @helper
    def product(
        out: Pointer,
        operand: Pointer,
        a: Pointer,
        row_stride: int,
        k_stride: int,
        b: Pointer,
        depth: int,
        rows: int,
    ) -> None:
        while rows > 0:
            if rows >= 6 and rows != 8:  # Eight rows go as 4 + 4, since a tile of 2 is inefficient.
                tile_6(out, operand, a, row_stride, k_stride, b, depth)
                done = 6
            elif rows >= 4:
                tile_4(out, operand, a, row_stride, k_stride, b, depth)
                done = 4
            elif rows >= 2:
                tile_2(out, operand, a, row_stride, k_stride, b, depth)
                done = 2
            else:
                tile_1(out, operand, a, row_stride, k_stride, b, depth)
                done = 1
            out = at(out, done * PANEL)
            a = at(a, done * row_stride)
            operand = at(operand, done * operand_stride)
            rows -= done

    return product


_product_plus_bias = _make_product(add_row_bias, 1)
_product_times_slopes = _make_product(multiply_each, PANEL)
_dot_3x4 = dot_tile(3, 4)
_dot_3x1 = dot_tile(3, 1)
_dot_1x4 = dot_tile(1, 4)
_dot_1x1 = dot_tile(1, 1)
_transposed_dot_6 = transposed_dot_tile(6)
_transposed_dot_4 = transposed_dot_tile(4)


@helper
def forward(layers: Table, parameters: Pointer, panel: Pointer) -> None:
    """Compute each layer's Y = f(W X + b) from the panel's input.

    A hidden layer's slopes f'(Z) are left in the rows of its D, where `backward` reads them.
    """
    for index in range(len(layers)):
        n_in, n_out = layers[index, N_IN], layers[index, N_OUT]
        weight = at(parameters, layers[index, WEIGHT])
        bias = at(parameters, layers[index, BIAS])
        values = at(panel, layers[index, VALUE])
        inputs = at(panel, layers[index, INPUT])
        _product_plus_bias(values, bias, weight, n_in, non_literal(1), inputs, n_in, n_out)
        if index < len(layers) - 1:
            slopes = at(panel, layers[index, DELTA])
            activate(layers[index, ACTIVATION], rows_at(values, 0), rows_at(slopes, 0), n_out)


@helper
def backward(layers: Table, parameters: Pointer, panel: Pointer) -> None:
    """Compute D[l-1] = (W[l]ᵀ D[l]) ⊙ f'(Z[l-1]) from the last layer down, over the slopes."""
    for index in range(len(layers) - 1, 0, -1):
        n_in, n_out = layers[index, N_IN], layers[index, N_OUT]
        weight = at(parameters, layers[index, WEIGHT])
        deltas = at(panel, layers[index, DELTA])
        slopes = at(panel, layers[index - 1, DELTA])
        # The strides of `forward` are swapped here, which reads W as Wᵀ.
        _product_times_slopes(slopes, slopes, weight, non_literal(1), n_in, deltas, n_out, n_in)


@helper
def backward_to_inputs(
    layers: Table, parameters: Pointer, panel: Pointer, first: int, out: Pointer
) -> None:
    """After `backward`, write ∂loss/∂X = W[0]ᵀ D[0] for the inputs from `first` on to `out`."""
    n_in, n_out = layers[0, N_IN], layers[0, N_OUT]
    for row in range(n_in - first):
        rows_at(out, 0)[row] = 1.0  # The inputs have no activation, so their slopes are 1.
    weight = at(parameters, layers[0, WEIGHT] + first)
    deltas = at(panel, layers[0, DELTA])
    _product_times_slopes(out, out, weight, non_literal(1), n_in, deltas, n_out, n_in - first)


@helper
def _add_dot_products(
    out: Pointer, a: Pointer, rows: int, b: Pointer, columns: int, work: tuple[Pointer, int, int]
) -> None:
    """Add A Bᵀ, summed over the panels, to `out` [rows, columns].

    `a` [rows, PANEL] and `b` [columns, PANEL] point into the first panel. `work` holds the start of
    that panel, the size of a panel, and the number of panels.
    """
    panels, panel_size, n_panels = work
    transposed = at(panels, _SCRATCH)
    for block in range(0, columns, PANEL):
        stop = min(block + PANEL, columns)
        row = 0
        if stop - block == PANEL and rows >= _MIN_ROWS_TO_TRANSPOSE:
            for start in range(0, n_panels * panel_size, panel_size):
                transpose(at(transposed, start), at(b, start + block * PANEL))
            while rows - row >= 4:
                target = at(out, row * columns + block)
                a_rows = at(a, row * PANEL)
                if rows - row >= 6 and rows - row != 8:
                    _transposed_dot_6(target, columns, a_rows, transposed, panel_size, n_panels)
                    row += 6
                else:
                    _transposed_dot_4(target, columns, a_rows, transposed, panel_size, n_panels)
                    row += 4
        # The rows that are left, or all of them if nothing was transposed, use plain dot products.
        while row < rows:
            is_tall = rows - row >= 3
            a_rows = at(a, row * PANEL)
            column = block
            while column < stop:
                is_wide = stop - column >= 4
                target = at(out, row * columns + column)
                b_rows = at(b, column * PANEL)
                if is_tall and is_wide:
                    _dot_3x4(target, columns, a_rows, b_rows, panel_size, n_panels)
                elif is_tall:
                    _dot_3x1(target, columns, a_rows, b_rows, panel_size, n_panels)
                elif is_wide:
                    _dot_1x4(target, columns, a_rows, b_rows, panel_size, n_panels)
                else:
                    _dot_1x1(target, columns, a_rows, b_rows, panel_size, n_panels)
                column += 4 if is_wide else 1
            row += 3 if is_tall else 1


@helper
def add_gradients(
    layers: Table, gradient: Pointer, panels: Pointer, panel_size: int, n_panels: int
) -> None:
    """Add ∂loss/∂W = D Xᵀ and ∂loss/∂b = D 1, summed over `n_panels` panels, to `gradient`."""
    work = (panels, panel_size, n_panels)
    for index in range(len(layers)):
        n_in, n_out = layers[index, N_IN], layers[index, N_OUT]
        weight_gradient = at(gradient, layers[index, WEIGHT])
        bias_gradient = at(gradient, layers[index, BIAS])
        inputs = at(panels, layers[index, INPUT])
        deltas = at(panels, layers[index, DELTA])
        _add_dot_products(weight_gradient, deltas, n_out, inputs, n_in, work)
        _add_dot_products(bias_gradient, at(panels, _ONES), non_literal(1), deltas, n_out, work)


@helper
def gather(
    rows: Pointer, count: int, source: Pointer, stride: int, indices: Any, first: int
) -> None:
    """Load a panel: copy `count` columns of the samples `indices[first:]` into as many rows.

    Samples lie `stride` floats apart in `source`. Lanes beyond the last sample repeat that sample.
    """
    for lane in range(PANEL):
        sample = at(source, indices[min(first + lane, len(indices) - 1)] * stride)
        for column in range(count):
            rows[column * PANEL + lane] = sample[column]


@kernel("void(i8[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, ::1], i8[::1], f4[::1])", nogil=True)
def predict_values(
    layers: Table, panels: Any, store: Any, inputs: Any, indices: Any, values: Any
) -> None:
    """Run a network with one output on `inputs[indices]`, and write the results to `values`."""
    panel = at(panels, 0)
    n_inputs = layers[0, N_IN]
    input_rows = at(panel, layers[0, INPUT])
    outputs = at(panel, layers[len(layers) - 1, VALUE])
    for first in range(0, len(indices), PANEL):
        gather(input_rows, n_inputs, at(inputs, 0), n_inputs, indices, first)
        forward(layers, at(store, 0), panel)
        for lane in range(min(PANEL, len(indices) - first)):
            values[first + lane] = outputs[lane]
