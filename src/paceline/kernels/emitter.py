"""Write LLVM's vector instructions, in the few operations that `tiles` needs.

This code runs while Numba compiles a kernel. Its arguments and results are not numbers, but LLVM's
names for values that will exist when the kernel runs.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from paceline.kernels.simd import LANES, broadcast

_INT32 = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def _as_llvm_index(number: Any) -> Any:
    return cgutils.intp_t(number) if isinstance(number, int) else number


class Emitter:
    """Emits instructions on vectors of `LANES` floats. A vector is one register, or half a Row."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def offset(self, pointer: Any, index: Any, stride: Any = 1) -> Any:
        """Return `pointer + index * stride`. The index and the stride may be Python integers."""
        distance = self.builder.mul(_as_llvm_index(index), _as_llvm_index(stride))
        return self.builder.gep(pointer, [distance])

    def load(self, pointer: Any, vector_type: Any = _VECTOR) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, vector_type.as_pointer()), align=4)

    def store(self, value: Any, pointer: Any) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=4)

    def shuffle(self, a: Any, b: Any, lanes: Sequence[int]) -> Any:
        """Return the vector `concatenate(a, b)[lanes]`."""
        order = ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
        return self.builder.shuffle_vector(a, b, order)

    def broadcast(self, pointer: Any) -> Any:
        """Return a vector that has the float at `pointer` in every lane."""
        return broadcast(self.builder, self.builder.load(pointer), LANES)

    def accumulators(self, rows: int, columns: int) -> list[list[Any]]:
        """Make a grid of vector variables that start at 0. LLVM keeps them in registers."""
        grid = [
            [cgutils.alloca_once(self.builder, _VECTOR) for _ in range(columns)]
            for _ in range(rows)
        ]
        for row in grid:
            for accumulator in row:
                self.builder.store(_VECTOR(None), accumulator)
        return grid

    def add_product(self, accumulator: Any, a: Any, b: Any) -> None:
        """Emit `accumulator += a * b`, as a fused multiply-add if the CPU has one."""
        multiply_add = cgutils.get_or_insert_function(
            self.builder.module,
            ir.FunctionType(_VECTOR, [_VECTOR] * 3),
            f"llvm.fmuladd.v{LANES}f32",
        )
        result = self.builder.call(multiply_add, [a, b, self.builder.load(accumulator)])
        self.builder.store(result, accumulator)

    def add_outer_product(self, grid: list[list[Any]], a_pointers: Iterable[Any], b: Any) -> None:
        """Emit `grid[r][c] += (the float at a_pointers[r]) * (vector number c at b)`."""
        vectors = [self.load(self.offset(b, column * LANES)) for column in range(len(grid[0]))]
        for row, pointer in zip(grid, a_pointers, strict=True):
            scalar = self.broadcast(pointer)
            for accumulator, vector in zip(row, vectors, strict=True):
                self.add_product(accumulator, scalar, vector)

    def add_to_memory(self, accumulators: list[Any], out: Any) -> None:
        """Add one row of accumulators to the consecutive floats at `out`."""
        for column, accumulator in enumerate(accumulators):
            target = self.offset(out, column * LANES)
            self.store(self.builder.fadd(self.load(target), self.builder.load(accumulator)), target)

    def horizontal_sums(self, a: Any, b: Any, c: Any, d: Any) -> Any:
        """Return the vector [sum(a), sum(b), sum(c), sum(d)].

        Each group of four lanes is reduced on its own first, and then the groups are added up.
        """
        interleaved = [0, LANES, 1, LANES + 1]
        ab = self._add_lanes_two_apart(a, b, interleaved)  # [a0 + a2, b0 + b2, a1 + a3, b1 + b3]
        cd = self._add_lanes_two_apart(c, d, interleaved)
        sums = self._add_lanes_two_apart(ab, cd, [0, 1, LANES, LANES + 1])
        while sums.type.count > 4:
            half = sums.type.count // 2
            low = self.shuffle(sums, sums, range(half))
            high = self.shuffle(sums, sums, range(half, 2 * half))
            sums = self.builder.fadd(low, high)
        return sums

    def _add_lanes_two_apart(self, a: Any, b: Any, pattern: list[int]) -> Any:
        """Shuffle each group of four lanes by `pattern` and by `pattern + 2`, and add the two."""
        low = [group + lane for group in range(0, LANES, 4) for lane in pattern]
        high = [lane + 2 for lane in low]
        return self.builder.fadd(self.shuffle(a, b, low), self.shuffle(a, b, high))
