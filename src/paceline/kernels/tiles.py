"""The innermost loops of the matrix products, written as LLVM vector code.

A tile is a block of a product's result, such as 6 rows of `PANEL` floats, that is small enough to
stay in registers while the whole sum over k is added up. Each number that is loaded from memory
then serves several multiplications. A caller covers its result with tiles. BLAS libraries work in
this way too, and call the loop a micro-kernel: see Goto and van de Geijn (2008), "Anatomy of
high-performance matrix multiplication". But calling BLAS costs more than a 64-wide product takes,
and a compiler does not keep twelve accumulators in registers by itself.

Each `..._tile` function returns an intrinsic (see `simd`) for one size of tile. Python's loops in
`generate` run during compilation, and so are unrolled. Only `cgutils.for_range` emits a real loop.
The length of the sum over k is called the depth, and strides are counted in floats.
"""

import itertools
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils

from paceline.kernels.emitter import Emitter
from paceline.kernels.simd import BLOCK, INDEX, LANES, PANEL, POINTER, intrinsic

_VECTORS_PER_ROW = PANEL // LANES

Epilogue = Callable[[Emitter, Any, Any, int, int], Any]
"""The last operation on a vector of a product, before it is stored.

Its arguments are the emitter, the vector, a pointer to the other operand, the vector's row in the
tile, and its position in the flattened tile.
"""


def add_row_bias(emit: Emitter, product: Any, bias: Any, row: int, _position: int) -> Any:
    """The epilogue `product[r, j] + bias[r]`."""
    return emit.builder.fadd(product, emit.broadcast(emit.offset(bias, row)))


def add_each(emit: Emitter, product: Any, terms: Any, _row: int, position: int) -> Any:
    """The epilogue `product[r, j] + terms[r, j]`."""
    return emit.builder.fadd(product, emit.load(emit.offset(terms, position)))


def multiply_each(emit: Emitter, product: Any, factors: Any, _row: int, position: int) -> Any:
    """The epilogue `product[r, j] * factors[r, j]`."""
    return emit.builder.fmul(product, emit.load(emit.offset(factors, position)))


def product_tile(rows: int, width: int, epilogue: Epilogue) -> Any:
    """Make `tile(out, operand, a, row_stride, k_stride, b, depth)`, a tile of the product A B:

        out[r, j] = epilogue(sum(a[r * row_stride + k * k_stride] * b[k, j] for k), operand)

    `out` is [rows, width] and `b` is [depth, width], both contiguous. Swapping the two strides
    transposes A.
    """
    columns = range(0, width, LANES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, operand, a, row_stride, k_stride, b, depth = arguments
        emit = Emitter(builder)
        accumulators = emit.accumulators(rows, len(columns))
        with cgutils.for_range(builder, depth) as k:
            a_column = emit.offset(a, k.index, k_stride)
            b_row = emit.offset(b, k.index, width)
            a_pointers = (emit.offset(a_column, row, row_stride) for row in range(rows))
            emit.add_outer_product(accumulators, a_pointers, b_row)
        for row in range(rows):
            for accumulator, column in zip(accumulators[row], columns, strict=True):
                position = row * width + column
                result = epilogue(emit, builder.load(accumulator), operand, row, position)
                emit.store(result, emit.offset(out, position))

    @intrinsic
    def tile(
        _: Any, out: Any, operand: Any, a: Any, row_stride: Any, k_stride: Any, b: Any, depth: Any
    ) -> Any:
        return types.void(POINTER, POINTER, POINTER, INDEX, INDEX, POINTER, INDEX), generate

    return tile


def dot_tile(rows: int, columns: int) -> Any:
    """Make `tile(out, out_stride, a, b, panel_stride, n_panels)`, a tile of the product A Bᵀ:

        out[r * out_stride + c] += sum(a[p, r, lane] * b[p, c, lane] for p for lane)

    `a` is [n_panels, rows, PANEL] and `b` is [n_panels, columns, PANEL], with `panel_stride` floats
    from one panel to the next. `columns` is 4 or 1.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, out_stride, a, b, panel_stride, n_panels = arguments
        emit = Emitter(builder)
        accumulators = emit.accumulators(rows, columns)
        with cgutils.for_range(builder, n_panels) as panel:
            a_panel = emit.offset(a, panel.index, panel_stride)
            b_panel = emit.offset(b, panel.index, panel_stride)
            for lane in range(0, PANEL, LANES):
                left = [emit.load(emit.offset(a_panel, row * PANEL + lane)) for row in range(rows)]
                for column in range(columns):
                    right = emit.load(emit.offset(b_panel, column * PANEL + lane))
                    for row in range(rows):
                        emit.add_product(accumulators[row][column], left[row], right)
        for row in range(rows):
            vectors = [builder.load(accumulator) for accumulator in accumulators[row]]
            if columns == 1:
                vectors *= 4  # `horizontal_sums` takes four. The repeated sums are dropped below.
            four_sums = emit.horizontal_sums(*vectors)
            sums = emit.shuffle(four_sums, four_sums, range(columns))
            target = emit.offset(out, row, out_stride)
            emit.store(builder.fadd(emit.load(target, sums.type), sums), target)

    return _with_dot_signature(generate)


@intrinsic
def four_dots(_: Any, out: Any, a: Any, x: Any, length: Any) -> Any:
    """Add four rows of the product A x to `out`:

        out[r] += sum(a[r * length + k] * x[k] for k in range(length))

    The sum runs on to a multiple of `LANES`, so `x` must be padded with zeros and `a` be finite.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, a, x, length = arguments
        emit = Emitter(builder)
        (accumulators,) = emit.accumulators(1, 4)
        start, step = cgutils.intp_t(0), cgutils.intp_t(LANES)
        with cgutils.for_range_slice(builder, start, length, step) as (k, _):
            vector = emit.load(emit.offset(x, k))
            for row, accumulator in enumerate(accumulators):
                a_row = emit.offset(a, row, length)
                emit.add_product(accumulator, emit.load(emit.offset(a_row, k)), vector)
        sums = emit.horizontal_sums(*map(builder.load, accumulators))
        emit.store(builder.fadd(emit.load(out, sums.type), sums), out)

    return types.void(POINTER, POINTER, POINTER, INDEX), generate


def transposed_dot_tile(rows: int) -> Any:
    """Make a tile like `dot_tile`'s with `PANEL` columns, for a `b` whose panels are transposed:

        out[r * out_stride + c] += sum(a[p, r, lane] * b[p, lane, c] for p for lane)

    Each lane of an accumulator is then a result of its own, which saves the sums across lanes.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, out_stride, a, b, panel_stride, n_panels = arguments
        emit = Emitter(builder)
        accumulators = emit.accumulators(rows, _VECTORS_PER_ROW)
        with cgutils.for_range(builder, n_panels) as panel:
            a_panel = emit.offset(a, panel.index, panel_stride)
            b_panel = emit.offset(b, panel.index, panel_stride)
            with cgutils.for_range(builder, cgutils.intp_t(PANEL)) as lane:
                a_column = emit.offset(a_panel, lane.index)
                b_row = emit.offset(b_panel, lane.index, PANEL)
                a_pointers = (emit.offset(a_column, row * PANEL) for row in range(rows))
                emit.add_outer_product(accumulators, a_pointers, b_row)
        for row in range(rows):
            emit.add_to_memory(accumulators[row], emit.offset(out, row, out_stride))

    return _with_dot_signature(generate)


def _with_dot_signature(generate: Callable[..., None]) -> Any:
    @intrinsic
    def tile(
        _: Any, out: Any, out_stride: Any, a: Any, b: Any, panel_stride: Any, n_panels: Any
    ) -> Any:
        return types.void(POINTER, INDEX, POINTER, POINTER, INDEX, INDEX), generate

    return tile


@intrinsic
def transpose(_: Any, out: Any, source: Any) -> Any:
    """Write the transpose of the [PANEL, PANEL] matrix at `source` to `out`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, source = arguments
        emit = Emitter(builder)
        for top, left in itertools.product(range(0, PANEL, LANES), repeat=2):
            square = [
                emit.load(emit.offset(source, (top + row) * PANEL + left)) for row in range(LANES)
            ]
            for row, vector in enumerate(_transpose_in_registers(emit, square)):
                emit.store(vector, emit.offset(out, (left + row) * PANEL + top))

    return types.void(POINTER, POINTER), generate


def _transpose_in_registers(emit: Emitter, rows: list[Any]) -> list[Any]:
    """Transpose a [LANES, LANES] matrix, given as a vector for each row.

    The first round swaps the two off-diagonal elements of every 2x2 block. The next swaps the two
    off-diagonal quarters of every 4x4 block, and so on. `size` is the side of what is swapped.
    """
    size = 1
    while size < LANES:
        # `i & size` is set if row or lane i lies in the second half of its block.
        lanes_of_upper = [LANES + i - size if i & size else i for i in range(LANES)]
        lanes_of_lower = [LANES + i if i & size else i + size for i in range(LANES)]
        swapped = []
        for i in range(LANES):
            if i & size:
                swapped.append(emit.shuffle(rows[i - size], rows[i], lanes_of_lower))
            else:
                swapped.append(emit.shuffle(rows[i], rows[i + size], lanes_of_upper))
        rows = swapped
        size *= 2
    return rows


def indirect_tile(rows: int, n_blocks: int) -> Any:
    """Make `tile(out, out_rows, a, a_rows, a_columns, b, strides)`, a tile of the product A B.

    With `out_gap, b_gap, b_stride = strides`, for each of `n_blocks` blocks i of `BLOCK` columns j:

        out[out_rows[r] + i * out_gap + j] +=
            sum(a[a_rows[r] + a_columns[k]] * b[i * b_gap + k * b_stride + j] for k)

    `out_rows`, `a_rows` and `a_columns` are int64 arrays of offsets, so A need not exist as a
    matrix in memory. r runs up to `rows` or to the end of `a_rows`.
    """
    offsets_type = types.int64[::1]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, out_rows, a, a_rows, a_columns, b, strides = arguments
        out_gap, b_gap, b_stride = cgutils.unpack_tuple(builder, strides)
        as_array = context.make_array(offsets_type)
        out_rows = as_array(context, builder, out_rows)
        a_rows = as_array(context, builder, a_rows)
        a_columns = as_array(context, builder, a_columns)
        emit = Emitter(builder)
        exists = [builder.icmp_signed("<", cgutils.intp_t(r), a_rows.nitems) for r in range(rows)]
        row_starts = []
        for row in range(rows):
            # A row past the end of `a_rows` is computed as a copy of the first, and is not stored.
            index = builder.select(exists[row], cgutils.intp_t(row), cgutils.intp_t(0))
            row_starts.append(emit.offset(a, builder.load(emit.offset(a_rows.data, index))))
        grids = [emit.accumulators(rows, BLOCK // LANES) for _ in range(n_blocks)]
        with cgutils.for_range(builder, a_columns.nitems) as k:
            column = builder.load(emit.offset(a_columns.data, k.index))
            b_row = emit.offset(b, k.index, b_stride)
            a_pointers = [emit.offset(start, column) for start in row_starts]
            for block, grid in enumerate(grids):  # LLVM loads each element of A only once.
                emit.add_outer_product(grid, a_pointers, emit.offset(b_row, block, b_gap))
        for row in range(rows):
            with builder.if_then(exists[row], likely=True):
                target = emit.offset(out, builder.load(emit.offset(out_rows.data, row)))
                for block, grid in enumerate(grids):
                    emit.add_to_memory(grid[row], emit.offset(target, block, out_gap))

    @intrinsic
    def tile(
        _: Any, out: Any, out_rows: Any, a: Any, a_rows: Any, a_columns: Any, b: Any, strides: Any
    ) -> Any:
        of_a = (POINTER, offsets_type, offsets_type)
        return types.void(POINTER, offsets_type, *of_a, POINTER, types.UniTuple(INDEX, 3)), generate

    return tile
