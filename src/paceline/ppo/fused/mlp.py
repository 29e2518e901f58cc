"""Forward and backward passes of an MLP, a panel of samples at a time.

A panel is [row, PANEL] float32: a row for each input, each unit's value and each unit's
gradient ("delta"), and a lane for each sample. Weights are only ever broadcast, so they stay
in PyTorch's [outputs, inputs] layout, and no layer is padded or transposed.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from paceline.ppo.fused.functions import activate
from paceline.ppo.fused.simd import PANEL, Pointer, at, rows_at, variable
from paceline.ppo.fused.tiles import (
    add_row_bias,
    dot_tile,
    multiply_each,
    product_tile,
    transpose,
    turned_tile,
)
from paceline.ppo.jit import helper

# A network is an int64 table with a row for each layer and these columns. WEIGHT and BIAS are
# offsets into the parameter vector; INPUT, VALUE and DELTA are offsets into a panel.
N_IN, N_OUT, WEIGHT, BIAS, INPUT, VALUE, DELTA, ACTIVATION = range(8)
Table = Any

ONES = 0
"""The first row of a panel is all ones: the input that a bias multiplies."""

_TURNED = PANEL
"""The next PANEL rows are room for as many inputs, transposed."""
_WORTH_TURNING = 16  # Outputs.


def lay_out(sizes: tuple[int, ...], activation: int, offset: int) -> tuple[Table, int]:
    """Return the table of a network whose parameters start at `offset`, and its panel's size."""
    layers = []
    source, row = 1 + PANEL, 1 + PANEL + sizes[0]
    for n_in, n_out in pairwise(sizes):
        bias = offset + n_in * n_out
        rows = (source * PANEL, row * PANEL, (row + n_out) * PANEL)
        layers.append((n_in, n_out, offset, bias, *rows, activation))
        offset, source, row = bias + n_out, row, row + 2 * n_out
    # An odd number of rows keeps the same row of different panels in different cache sets.
    return np.array(layers, np.int64), (row | 1) * PANEL


def _product(finish: Any, extra_stride: int) -> Any:
    """Make a product of any number of rows, from tiles of 6, 4, 2 and 1."""
    six, four, two, one = (product_tile(rows, PANEL, finish) for rows in (6, 4, 2, 1))

    @helper
    def product(
        out: Pointer,
        extra: Pointer,
        a: Pointer,
        row_stride: int,
        depth_stride: int,
        b: Pointer,
        depth: int,
        rows: int,
    ) -> None:
        while rows > 0:
            if rows >= 6 and rows != 8:
                six(out, extra, a, row_stride, depth_stride, b, depth)
                done = 6
            elif rows >= 4:
                four(out, extra, a, row_stride, depth_stride, b, depth)
                done = 4
            elif rows >= 2:
                two(out, extra, a, row_stride, depth_stride, b, depth)
                done = 2
            else:
                one(out, extra, a, row_stride, depth_stride, b, depth)
                done = 1
            out, a = at(out, done * PANEL), at(a, done * row_stride)
            extra = at(extra, done * extra_stride)
            rows -= done

    return product


_affine = _product(add_row_bias, 1)
_chain_rule = _product(multiply_each, PANEL)
_dot_3x4, _dot_3x1, _dot_1x4, _dot_1x1 = (dot_tile(r, c) for r in (3, 1) for c in (4, 1))
_turned_6, _turned_4 = turned_tile(6), turned_tile(4)


@helper
def forward(layers: Table, parameters: Pointer, panel: Pointer) -> None:
    """Fill the panel's values from its inputs. Hidden deltas get the activation's slopes."""
    for index in range(len(layers)):
        n_in, n_out = layers[index, N_IN], layers[index, N_OUT]
        weight, bias = at(parameters, layers[index, WEIGHT]), at(parameters, layers[index, BIAS])
        values = at(panel, layers[index, VALUE])
        _affine(
            values, bias, weight, n_in, variable(1), at(panel, layers[index, INPUT]), n_in, n_out
        )
        if index < len(layers) - 1:
            slopes = at(panel, layers[index, DELTA])
            activate(layers[index, ACTIVATION], rows_at(values, 0), rows_at(slopes, 0), n_out)


@helper
def backward(layers: Table, parameters: Pointer, panel: Pointer) -> None:
    """Carry the last layer's deltas back to the first, turning each slope into a delta."""
    for index in range(len(layers) - 1, 0, -1):
        n_in, n_out = layers[index, N_IN], layers[index, N_OUT]
        weight = at(parameters, layers[index, WEIGHT])
        above, below = at(panel, layers[index, DELTA]), at(panel, layers[index - 1, DELTA])
        _chain_rule(below, below, weight, variable(1), n_in, above, n_out, n_in)


@helper
def _add_dots(
    out: Pointer, a: Pointer, rows: int, b: Pointer, columns: int, work: tuple[Pointer, int, int]
) -> None:
    """Add the dot product of each row of `a` with each row of `b` to out[rows, columns]."""
    turned, panel_size, panels = at(work[0], _TURNED), work[1], work[2]
    for block in range(0, columns, PANEL):
        stop, row = min(block + PANEL, columns), 0
        if stop - block == PANEL and rows >= _WORTH_TURNING:
            for start in range(0, panels * panel_size, panel_size):
                transpose(at(turned, start), at(b, start + block * PANEL))
            while rows - row >= 4:
                target, left = at(out, row * columns + block), at(a, row * PANEL)
                if rows - row >= 6 and rows - row != 8:
                    _turned_6(target, columns, left, turned, panel_size, panels)
                    row += 6
                else:
                    _turned_4(target, columns, left, turned, panel_size, panels)
                    row += 4
        while row < rows:
            tall = rows - row >= 3
            left = at(a, row * PANEL)
            column = block
            while column < stop:
                wide = stop - column >= 4
                target, right = at(out, row * columns + column), at(b, column * PANEL)
                if tall and wide:
                    _dot_3x4(target, columns, left, right, panel_size, panels)
                elif tall:
                    _dot_3x1(target, columns, left, right, panel_size, panels)
                elif wide:
                    _dot_1x4(target, columns, left, right, panel_size, panels)
                else:
                    _dot_1x1(target, columns, left, right, panel_size, panels)
                column += 4 if wide else 1
            row += 3 if tall else 1


@helper
def add_gradients(
    layers: Table, gradient: Pointer, work: Pointer, panel_size: int, panels: int
) -> None:
    """Add the weights' and biases' gradients, summed over consecutive panels, to `gradient`."""
    for index in range(len(layers)):
        n_in, n_out = layers[index, N_IN], layers[index, N_OUT]
        weight, bias = at(gradient, layers[index, WEIGHT]), at(gradient, layers[index, BIAS])
        inputs, deltas = at(work, layers[index, INPUT]), at(work, layers[index, DELTA])
        _add_dots(weight, deltas, n_out, inputs, n_in, (work, panel_size, panels))
        _add_dots(bias, at(work, ONES), variable(1), deltas, n_out, (work, panel_size, panels))
