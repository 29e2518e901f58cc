"""A vector type for Numba, so that kernels say what runs side by side instead of hoping for it.

A `Row` is `PANEL` float32 values. It has arithmetic and comparisons, also with plain numbers,
which are broadcast as float32. LLVM maps it to AVX-512, AVX2, SSE or NEON registers.
Pointers are raw, so nothing here checks a bound.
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
Rows = Any
"""A pointer whose elements are rows, made by `rows_at`."""

_CHOSEN = getattr(config, "CPU_FEATURES", None)
_FEATURES = codegen.get_host_cpu_features() if _CHOSEN is None else _CHOSEN
LANES = 16 if "+avx512f" in _FEATURES else 8
"""The floats in one register."""
PANEL = 2 * LANES
"""The learner takes samples through the network this many at a time, one a lane."""

POINTER, INDEX = types.CPointer(types.float32), types.int64
_FLOATS = ir.VectorType(ir.FloatType(), PANEL)
_INTEGERS = ir.VectorType(ir.IntType(32), PANEL)


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's decorator. Callers leave out the first parameter, which its own type does not say."""
    return extending.intrinsic(function)


class _Native(types.Type):
    def __init__(self, name: str, native: Any) -> None:
        self.native = native
        super().__init__(f"paceline.{name}")


@register_model(_Native)
class _NativeModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Native) -> None:
        super().__init__(manager, kind, kind.native)  # type: ignore[no-untyped-call]


_ROW = _Native("Row", _FLOATS)
_FLAGS = _Native("Flags", ir.VectorType(ir.IntType(1), PANEL))
_ROWS = _Native("Rows", _FLOATS.as_pointer())


def broadcast(builder: Any, scalar: Any, count: int) -> Any:
    vector = ir.VectorType(scalar.type, count)(None)
    one = builder.insert_element(vector, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), count)(None))


def _as_row(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, _Native):
        return value
    return broadcast(builder, context.cast(builder, value, kind, types.float32), PANEL)


def _define(function: Any, result: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    """Give a binary operator a meaning for a row with a row or a number."""

    @type_callable(function)
    def _(_context: Any) -> Any:
        return lambda a, b: result if _ROW in (a, b) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return emit(builder, *(_as_row(context, builder, *pair) for pair in pairs))

    for kinds in ((_Native, _Native), (_Native, types.Number), (types.Number, _Native)):
        lower_builtin(function, *kinds)(lower)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _define(getattr(operator, _prefix + _name), _ROW, getattr(ir.IRBuilder, _instruction))
_define(operator.lt, _FLAGS, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define(operator.gt, _FLAGS, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_define(operator.eq, _FLAGS, lambda builder, a, b: builder.fcmp_ordered("==", a, b))


@type_callable(operator.getitem)
def _type_load(_context: Any) -> Any:
    return lambda rows, index: _ROW if rows == _ROWS else None


@lower_builtin(operator.getitem, _Native, types.Integer)  # type: ignore[untyped-decorator]
def _load(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
    return builder.load(builder.gep(values[0], [values[1]]), align=4)


@type_callable(operator.setitem)
def _type_store(_context: Any) -> Any:
    return lambda rows, index, value: types.void if rows == _ROWS else None


@lower_builtin(operator.setitem, _Native, types.Integer, types.Any)  # type: ignore[untyped-decorator]
def _store(context: Any, builder: Any, signature: Any, values: Any) -> None:
    row = _as_row(context, builder, signature.args[2], values[2])
    builder.store(row, builder.gep(values[0], [values[1]]), align=4)


@intrinsic
def variable(_: Any, number: Any) -> Any:
    """An integer as a plain int64. Given a literal, Numba compiles a helper again for its value."""
    return INDEX(INDEX), lambda _context, _builder, _signature, values: values[0]


@intrinsic
def at(_: Any, base: Any, offset: Any) -> Any:
    """Point at element `offset` of a contiguous float32 array, or past another pointer."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        start = values[0]
        if isinstance(base, types.Array):
            start = context.make_array(base)(context, builder, start).data
        return builder.gep(start, [values[1]])

    return POINTER(base, INDEX), generate


@intrinsic
def rows_at(_: Any, base: Any, row: Any) -> Any:
    """Point `row` rows past a pointer of either kind."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.gep(builder.bitcast(values[0], _ROWS.native), [values[1]])

    return _ROWS(base, INDEX), generate


@intrinsic
def filled(_: Any, number: Any) -> Any:
    return _ROW(number), lambda context, builder, _, values: _as_row(
        context, builder, number, *values
    )


@intrinsic
def where(_: Any, flags: Any, yes: Any, no: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return builder.select(*(_as_row(context, builder, *pair) for pair in pairs))

    return _ROW(_FLAGS, yes, no), generate


@intrinsic
def total(_: Any, row: Any) -> Any:
    """The sum of a row's lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _FLOATS])
        name = f"llvm.vector.reduce.fadd.v{PANEL}f32"
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(reduce, [ir.FloatType()(0), values[0]], fastmath=("reassoc",))

    return types.float32(_ROW), generate


@intrinsic
def power_of_two_below(_: Any, row: Any) -> Any:
    """For lanes from 1 to 254, `floor(row)` and `2 ** (floor(row) - 127)`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        field = builder.fptosi(values[0], _INTEGERS)
        power = builder.bitcast(builder.shl(field, _INTEGERS([23] * PANEL)), _FLOATS)
        return context.make_tuple(
            builder, signature.return_type, [builder.sitofp(field, _FLOATS), power]
        )

    return types.UniTuple(_ROW, 2)(_ROW), generate


@intrinsic
def split_exponent(_: Any, row: Any) -> Any:
    """For positive lanes, `m` from 1 to 2 and the whole number `e` with `row = m * 2 ** e`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], _INTEGERS)
        fraction = builder.and_(bits, _INTEGERS([0x7FFFFF] * PANEL))
        mantissa = builder.bitcast(builder.or_(fraction, _INTEGERS([0x3F800000] * PANEL)), _FLOATS)
        exponent = builder.sub(
            builder.lshr(bits, _INTEGERS([23] * PANEL)), _INTEGERS([127] * PANEL)
        )
        return context.make_tuple(
            builder, signature.return_type, [mantissa, builder.sitofp(exponent, _FLOATS)]
        )

    return types.UniTuple(_ROW, 2)(_ROW), generate
