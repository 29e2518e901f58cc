"""The innermost loops of the matrix products, written as LLVM vector code.

A compiler does not keep a block of twelve accumulators in registers by itself, and BLAS costs
more to call than a 64-wide product takes.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from paceline.ppo.fused.simd import INDEX, LANES, PANEL, POINTER, broadcast, intrinsic

_INT32 = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Vectors:
    """Emits vector instructions."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def offset(self, pointer: Any, index: Any, stride: Any = 1) -> Any:
        index, stride = (cgutils.intp_t(n) if isinstance(n, int) else n for n in (index, stride))
        return self.builder.gep(pointer, [self.builder.mul(index, stride)])

    def load(self, pointer: Any, kind: Any = _VECTOR) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, kind.as_pointer()), align=4)

    def store(self, value: Any, pointer: Any) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=4)

    def shuffle(self, a: Any, b: Any, lanes: Sequence[int]) -> Any:
        order = ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
        return self.builder.shuffle_vector(a, b, order)

    def broadcast(self, pointer: Any) -> Any:
        return broadcast(self.builder, self.builder.load(pointer), LANES)

    def accumulators(self, rows: int, columns: int) -> list[list[Any]]:
        slots = [
            [cgutils.alloca_once(self.builder, _VECTOR) for _ in range(columns)]
            for _ in range(rows)
        ]
        for row in slots:
            for slot in row:
                self.builder.store(_VECTOR(None), slot)
        return slots

    def add_product(self, slot: Any, a: Any, b: Any) -> None:
        fmuladd = cgutils.get_or_insert_function(
            self.builder.module,
            ir.FunctionType(_VECTOR, [_VECTOR] * 3),
            f"llvm.fmuladd.v{LANES}f32",
        )
        self.builder.store(self.builder.call(fmuladd, [a, b, self.builder.load(slot)]), slot)

    def add_outer_product(self, slots: list[list[Any]], scalars: Iterable[Any], b: Any) -> None:
        """To each row of `slots`, add the float at its pointer times the vectors at `b`."""
        vectors = [self.load(self.offset(b, column * LANES)) for column in range(len(slots[0]))]
        for row, pointer in zip(slots, scalars, strict=True):
            scalar = self.broadcast(pointer)
            for slot, vector in zip(row, vectors, strict=True):
                self.add_product(slot, scalar, vector)

    def add_row(self, slots: list[Any], out: Any) -> None:
        for column, slot in enumerate(slots):
            target = self.offset(out, column * LANES)
            self.store(self.builder.fadd(self.load(target), self.builder.load(slot)), target)

    def sum_each(self, a: Any, b: Any, c: Any, d: Any) -> Any:
        """Reduce four vectors to one vector of their four sums."""

        def fold(x: Any, y: Any, low: list[int], step: int) -> Any:
            lanes = [start + lane for start in range(0, LANES, 4) for lane in low]
            high = [lane + step for lane in lanes]
            return self.builder.fadd(self.shuffle(x, y, lanes), self.shuffle(x, y, high))

        interleave = [0, LANES, 1, LANES + 1]
        sums = fold(
            fold(a, b, interleave, 2), fold(c, d, interleave, 2), [0, 1, LANES, LANES + 1], 2
        )
        while (half := sums.type.count // 2) >= 4:
            halves = (self.shuffle(sums, sums, range(n, n + half)) for n in (0, half))
            sums = self.builder.fadd(*halves)
        return sums


_Finish = Callable[[_Vectors, Any, Any, int, int], Any]


def add_row_bias(emit: _Vectors, product: Any, bias: Any, row: int, _: int) -> Any:
    return emit.builder.fadd(product, emit.broadcast(emit.offset(bias, row)))


def add_each(emit: _Vectors, product: Any, terms: Any, _: int, position: int) -> Any:
    return emit.builder.fadd(product, emit.load(emit.offset(terms, position)))


def multiply_each(emit: _Vectors, product: Any, factors: Any, _: int, position: int) -> Any:
    return emit.builder.fmul(product, emit.load(emit.offset(factors, position)))


def product_tile(rows: int, width: int, finish: _Finish) -> Any:
    """Make `tile(out, extra, a, row_stride, depth_stride, b, depth)`, which sets

        out[r, j] = finish(sum(a[r * row_stride + k * depth_stride] * b[k, j] for k), extra)

    where `out` is [rows, width] and `b` is [depth, width], both contiguous.
    """
    columns = range(0, width, LANES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, extra, a, row_stride, depth_stride, b, depth = arguments
        emit = _Vectors(builder)
        slots = emit.accumulators(rows, len(columns))
        with cgutils.for_range(builder, depth) as loop:
            a_k, b_k = emit.offset(a, loop.index, depth_stride), emit.offset(b, loop.index, width)
            scalars = (emit.offset(a_k, row, row_stride) for row in range(rows))
            emit.add_outer_product(slots, scalars, b_k)
        for row in range(rows):
            for slot, column in zip(slots[row], columns, strict=True):
                position = row * width + column
                result = finish(emit, builder.load(slot), extra, row, position)
                emit.store(result, emit.offset(out, position))

    @intrinsic
    def tile(
        _: Any, out: Any, extra: Any, a: Any, row_stride: Any, stride: Any, b: Any, depth: Any
    ) -> Any:
        return types.void(POINTER, POINTER, POINTER, INDEX, INDEX, POINTER, INDEX), generate

    return tile


def dot_tile(rows: int, columns: int) -> Any:
    """Make `tile(out, out_stride, a, b, panel_stride, panels)`, which does

        out[r * out_stride + c] += sum(a[p, r, lane] * b[p, c, lane] for p for lane)

    for `rows` rows and 4 columns or 1. The rows of `a` and `b` are `PANEL` wide.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, out_stride, a, b, panel_stride, panels = arguments
        emit = _Vectors(builder)
        slots = emit.accumulators(rows, columns)
        with cgutils.for_range(builder, panels) as loop:
            a_p, b_p = (emit.offset(x, loop.index, panel_stride) for x in (a, b))
            for lane in range(0, PANEL, LANES):
                left = [emit.load(emit.offset(a_p, row * PANEL + lane)) for row in range(rows)]
                for column in range(columns):
                    right = emit.load(emit.offset(b_p, column * PANEL + lane))
                    for row in range(rows):
                        emit.add_product(slots[row][column], left[row], right)
        for row in range(rows):
            sums = emit.sum_each(*[builder.load(slot) for slot in slots[row]] * (4 // columns))
            sums = emit.shuffle(sums, sums, range(columns))
            target = emit.offset(out, row, out_stride)
            emit.store(builder.fadd(emit.load(target, sums.type), sums), target)

    return _summing_tile(generate)


@intrinsic
def transpose(_: Any, out: Any, source: Any) -> Any:
    """Of a [PANEL, PANEL] block, a square of registers at a time."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit, lanes = _Vectors(builder), range(LANES)
        for top, left in itertools.product(range(0, PANEL, LANES), repeat=2):
            rows = [emit.load(emit.offset(arguments[1], (top + n) * PANEL + left)) for n in lanes]
            for step in (1 << bit for bit in range(LANES.bit_length() - 1)):
                # Swap the two off-diagonal parts, each `step` wide, of every pair of rows.
                upper = [LANES + n - step if n & step else n for n in lanes]
                lower = [LANES + n if n & step else n + step for n in lanes]
                rows = [
                    emit.shuffle(rows[n & ~step], rows[n | step], lower if n & step else upper)
                    for n in lanes
                ]
            for n, row in enumerate(rows):
                emit.store(row, emit.offset(arguments[0], (left + n) * PANEL + top))

    return types.void(POINTER, POINTER), generate


def turned_tile(rows: int) -> Any:
    """Make `dot_tile(rows, PANEL)` for a transposed `b`, which leaves no lanes to add up:

    out[r * out_stride + c] += sum(a[p, r, lane] * b[p, lane, c] for p for lane)
    """
    columns = range(0, PANEL, LANES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, out_stride, a, b, panel_stride, panels = arguments
        emit = _Vectors(builder)
        slots = emit.accumulators(rows, len(columns))
        with cgutils.for_range(builder, panels) as loop:
            a_p, b_p = (emit.offset(x, loop.index, panel_stride) for x in (a, b))
            with cgutils.for_range(builder, cgutils.intp_t(PANEL)) as lane:
                a_k = emit.offset(a_p, lane.index)
                scalars = (emit.offset(a_k, row * PANEL) for row in range(rows))
                emit.add_outer_product(slots, scalars, emit.offset(b_p, lane.index, PANEL))
        for row in range(rows):
            emit.add_row(slots[row], emit.offset(out, row, out_stride))

    return _summing_tile(generate)


def _summing_tile(generate: Callable[..., None]) -> Any:
    @intrinsic
    def tile(_: Any, out: Any, out_stride: Any, a: Any, b: Any, stride: Any, panels: Any) -> Any:
        return types.void(POINTER, INDEX, POINTER, POINTER, INDEX, INDEX), generate

    return tile


def gathering_tile(rows: int) -> Any:
    """Make `tile(out, out_rows, a, a_rows, a_depth, b, b_stride)`, which does

        out[out_rows[r] + j] += sum(a[a_rows[r] + a_depth[k]] * b[k * b_stride + j] for k)

    for a panel of j, and the first `rows` of `a_rows`, or all of them if they are fewer.
    """
    columns, table = range(0, PANEL, LANES), types.int64[::1]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, out_rows, a, a_rows, a_depth, b, b_stride = arguments
        out_rows, a_rows, a_depth = (
            context.make_array(table)(context, builder, each)
            for each in (out_rows, a_rows, a_depth)
        )
        emit, starts = _Vectors(builder), []
        exists = [builder.icmp_signed("<", cgutils.intp_t(r), a_rows.nitems) for r in range(rows)]
        for row in range(rows):  # One that does not exist repeats the first, and is not stored.
            index = builder.select(exists[row], cgutils.intp_t(row), cgutils.intp_t(0))
            starts.append(emit.offset(a, builder.load(emit.offset(a_rows.data, index))))
        slots = emit.accumulators(rows, len(columns))
        with cgutils.for_range(builder, a_depth.nitems) as loop:
            offset = builder.load(emit.offset(a_depth.data, loop.index))
            b_k = emit.offset(b, loop.index, b_stride)
            emit.add_outer_product(slots, (emit.offset(each, offset) for each in starts), b_k)
        for row in range(rows):
            with builder.if_then(exists[row], likely=True):
                start = emit.offset(out, builder.load(emit.offset(out_rows.data, row)))
                emit.add_row(slots[row], start)

    @intrinsic
    def tile(
        _: Any, out: Any, out_rows: Any, a: Any, a_rows: Any, a_depth: Any, b: Any, stride: Any
    ) -> Any:
        return types.void(POINTER, table, POINTER, table, table, POINTER, INDEX), generate

    return tile
