"""A SIMD vector type for Numba, so that kernels do not depend on automatic vectorisation.

One SIMD instruction works on several floats at once, and each position in its register is called a
lane. The kernels are built from these:

    Row      `PANEL` float32 values, which is 32 with AVX-512 and otherwise 16. It behaves like a
             small NumPy array: + - * / < > == work lane by lane, and a plain number is broadcast.
             LLVM keeps it in AVX-512, AVX2, SSE or NEON registers.
    panel    A matrix of shape [n, PANEL], which is n Rows one after another in memory. In `mlp`,
             each row holds one unit's values, and each lane belongs to one sample.
    tile     A small block of a matrix product's result, computed in registers (see `tiles`).
    Pointer  The address of a float32. `pointer[i]` reads or writes one float.
    Rows     The address of a panel. `rows[i]` reads or writes one Row.
    block    A Row of `BLOCK` values on every CPU, for layers that are narrower than `PANEL`.

For example, this compiled code applies a ReLU to a float32 array of shape [n, PANEL]:

    rows = rows_at(at(array, 0), 0)
    for i in range(n):
        rows[i] = where(rows[i] < 0.0, 0.0, rows[i])

Nothing checks a pointer's bounds.

The functions marked `@intrinsic` can be called only from compiled code, and their bodies run while
Numba compiles the caller. They receive the types of the arguments, and return a signature with a
function, `generate`, which writes LLVM instructions through `builder` in place of the call.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config
from numba.extending import lower_builtin, models, register_model, type_callable

Pointer = Any
"""A `float32*` inside compiled code, made by `at`."""
Row = Any
"""`PANEL` float32 values inside compiled code."""
Rows = Any
"""A pointer whose elements are Rows, made by `rows_at`."""

_CPU_FEATURES = getattr(config, "CPU_FEATURES", None)  # NUMBA_CPU_FEATURES sets this.
if _CPU_FEATURES is None:
    _CPU_FEATURES = codegen.get_host_cpu_features()
LANES = 16 if "+avx512f" in _CPU_FEATURES else 8
"""The number of floats in one AVX-512 or AVX2 register."""
PANEL = 2 * LANES
"""The number of floats in a Row, and so the width of a panel."""
BLOCK = 16

# These are Numba's types, for the signatures of intrinsics.
POINTER = types.CPointer(types.float32)
INDEX = types.int64
# These are LLVM's types for a Row, and for the same bits read as integers.
_FLOATS = ir.VectorType(ir.FloatType(), PANEL)
_INTEGERS = ir.VectorType(ir.IntType(32), PANEL)

# A float32 is a sign bit, 8 bits that hold its exponent plus a bias, and 23 bits of fraction.
_EXPONENT_BIAS = 127
_FRACTION_BITS = 23
_FRACTION_MASK = (1 << _FRACTION_BITS) - 1
_BITS_OF_ONE = _EXPONENT_BIAS << _FRACTION_BITS


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's `intrinsic`, typed so that mypy accepts calls that leave out the first parameter.

    Numba itself passes that parameter, which is its typing context.
    """
    return extending.intrinsic(function)


class _LlvmType(types.Type):
    """A Numba type for plain LLVM values: a `Row` of `width` floats, its `Flags`, or `Rows`.

    Flags are the result of a comparison.
    """

    def __init__(self, role: str, width: int) -> None:
        self.role = role
        self.width = width
        vector = ir.VectorType(ir.IntType(1) if role == "Flags" else ir.FloatType(), width)
        self.llvm_type = vector.as_pointer() if role == "Rows" else vector
        super().__init__(f"paceline.{role}{width}")


@register_model(_LlvmType)
class _LlvmTypeModel(models.PrimitiveModel):
    """Tells Numba how a `_LlvmType` is represented."""

    def __init__(self, manager: Any, kind: _LlvmType) -> None:
        super().__init__(manager, kind, kind.llvm_type)  # type: ignore[no-untyped-call]


_ROW = _LlvmType("Row", PANEL)
_ROWS = _LlvmType("Rows", PANEL)
_BLOCKS = _LlvmType("Rows", BLOCK)


def _width_of(role: str, *kinds: Any) -> int | None:
    """Return the width of the first of these Numba types that has this role, if any has."""
    matching = (kind for kind in kinds if isinstance(kind, _LlvmType) and kind.role == role)
    return next((kind.width for kind in matching), None)


def broadcast(builder: Any, scalar: Any, count: int) -> Any:
    """Emit the instructions that copy `scalar` into each of `count` lanes."""
    zeros = ir.VectorType(scalar.type, count)(None)
    in_first_lane = builder.insert_element(zeros, scalar, ir.IntType(32)(0))
    all_from_first_lane = ir.VectorType(ir.IntType(32), count)(None)
    return builder.shuffle_vector(in_first_lane, in_first_lane, all_from_first_lane)


def _as_row(context: Any, builder: Any, kind: Any, value: Any, width: int = PANEL) -> Any:
    """Broadcast `value` if its Numba type, `kind`, is a number. A vector is left as it is."""
    if isinstance(kind, _LlvmType):
        return value
    return broadcast(builder, context.cast(builder, value, kind, types.float32), width)


def _arguments_as_rows(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    pairs = zip(signature.args, values, strict=True)
    width = signature.return_type.width
    return [_as_row(context, builder, kind, value, width) for kind, value in pairs]


def _type_with_width(role: str, width: int | None) -> _LlvmType | None:
    return None if width is None else _LlvmType(role, width)


def _define_operator(function: Any, result_role: str, emit: Callable[[Any, Any, Any], Any]) -> None:
    """Define a binary operator for two Rows, or for a Row and a number.

    Numba needs two things for that: a rule for the result's type, and the instructions to emit.
    """

    @type_callable(function)
    def _(_context: Any) -> Any:
        return lambda a, b: _type_with_width(result_role, _width_of("Row", a, b))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_arguments_as_rows(context, builder, signature, values))

    for kinds in ((_LlvmType, _LlvmType), (_LlvmType, types.Number), (types.Number, _LlvmType)):
        lower_builtin(function, *kinds)(generate)


_define_operator(operator.add, "Row", ir.IRBuilder.fadd)
_define_operator(operator.iadd, "Row", ir.IRBuilder.fadd)
_define_operator(operator.sub, "Row", ir.IRBuilder.fsub)
_define_operator(operator.isub, "Row", ir.IRBuilder.fsub)
_define_operator(operator.mul, "Row", ir.IRBuilder.fmul)
_define_operator(operator.imul, "Row", ir.IRBuilder.fmul)
_define_operator(operator.truediv, "Row", ir.IRBuilder.fdiv)
_define_operator(operator.itruediv, "Row", ir.IRBuilder.fdiv)
_define_operator(operator.lt, "Flags", lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define_operator(operator.gt, "Flags", lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_define_operator(operator.eq, "Flags", lambda builder, a, b: builder.fcmp_ordered("==", a, b))


# The next four functions define `rows[i]` and `rows[i] = value`. LLVM's `gep` adds an index to a
# pointer, as `pointer + i` does in C.
@type_callable(operator.getitem)
def _type_load(_context: Any) -> Any:
    return lambda rows, index: _type_with_width("Row", _width_of("Rows", rows))


@lower_builtin(operator.getitem, _LlvmType, types.Integer)  # type: ignore[untyped-decorator]
def _load(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
    rows, index = values
    return builder.load(builder.gep(rows, [index]), align=4)


@type_callable(operator.setitem)
def _type_store(_context: Any) -> Any:
    return lambda rows, index, value: types.void if _width_of("Rows", rows) else None


@lower_builtin(operator.setitem, _LlvmType, types.Integer, types.Any)  # type: ignore[untyped-decorator]
def _store(context: Any, builder: Any, signature: Any, values: Any) -> None:
    rows, index, value = values
    row = _as_row(context, builder, signature.args[2], value, signature.args[0].width)
    builder.store(row, builder.gep(rows, [index]), align=4)


@intrinsic
def non_literal(_: Any, number: Any) -> Any:
    """Return an integer constant as an ordinary int64.

    Numba gives each literal a type of its own, and would compile a helper again for each of them.
    """
    return INDEX(INDEX), lambda _context, _builder, _signature, values: values[0]


@intrinsic
def at(_: Any, base: Any, offset: Any) -> Any:
    """Point at element `offset` of a contiguous float32 array, or that far past a pointer."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        start = values[0]
        if isinstance(base, types.Array):
            start = context.make_array(base)(context, builder, start).data
        return builder.gep(start, [values[1]])

    return POINTER(base, INDEX), generate


@intrinsic
def rows_at(_: Any, base: Any, row: Any) -> Any:
    """Return the `Rows` that begin `row` Rows past `base`, which is a `Pointer` or `Rows`."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.gep(builder.bitcast(values[0], _ROWS.llvm_type), [values[1]])

    return _ROWS(base, INDEX), generate


@intrinsic
def blocks_at(_: Any, base: Any, offset: Any) -> Any:
    """Return the address of the blocks that begin `offset` floats past the `Pointer` `base`."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.bitcast(builder.gep(values[0], [values[1]]), _BLOCKS.llvm_type)

    return _BLOCKS(base, INDEX), generate


@intrinsic
def filled(_: Any, number: Any) -> Any:
    """Return a Row with `number` in every lane."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return _as_row(context, builder, number, values[0])

    return _ROW(number), generate


@intrinsic
def where(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose between two Rows or numbers lane by lane, as `np.where` does."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(*_arguments_as_rows(context, builder, signature, values))

    return _LlvmType("Row", condition.width)(condition, if_true, if_false), generate


@intrinsic
def total(_: Any, row: Any) -> Any:
    """Return the sum of a Row's lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        function_type = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _FLOATS])
        name = f"llvm.vector.reduce.fadd.v{PANEL}f32"
        reduce = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(reduce, [ir.FloatType()(0), values[0]], fastmath=("reassoc",))

    return types.float32(_ROW), generate


@intrinsic
def square_root(_: Any, row: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        function_type = ir.FunctionType(_FLOATS, [_FLOATS])
        name = f"llvm.sqrt.v{PANEL}f32"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, function_type, name), values
        )

    return _ROW(_ROW), generate


def _in_every_lane(integer: int) -> Any:
    return _INTEGERS([integer] * PANEL)


@intrinsic
def floor_and_power_of_two(_: Any, row: Any) -> Any:
    """Return `floor(row)` and `2 ** (floor(row) - 127)`, for values from 1 to 254.

    The power is made by writing `floor(row)` into the exponent bits of a float.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floor = builder.fptosi(values[0], _INTEGERS)
        power = builder.bitcast(builder.shl(floor, _in_every_lane(_FRACTION_BITS)), _FLOATS)
        results = [builder.sitofp(floor, _FLOATS), power]
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(_ROW, 2)(_ROW), generate


@intrinsic
def split_exponent(_: Any, row: Any) -> Any:
    """Write positive values as `m * 2 ** e`, and return `m`, from 1 to 2, and the integer `e`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], _INTEGERS)
        fraction = builder.and_(bits, _in_every_lane(_FRACTION_MASK))
        mantissa = builder.bitcast(builder.or_(fraction, _in_every_lane(_BITS_OF_ONE)), _FLOATS)
        biased_exponent = builder.lshr(bits, _in_every_lane(_FRACTION_BITS))
        exponent = builder.sub(biased_exponent, _in_every_lane(_EXPONENT_BIAS))
        results = [mantissa, builder.sitofp(exponent, _FLOATS)]
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(_ROW, 2)(_ROW), generate
