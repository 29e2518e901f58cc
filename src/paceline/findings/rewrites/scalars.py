"""Faster forms of NumPy's and PyTorch's calls on single numbers and tiny arrays."""

import ast
import functools

from paceline.findings.rewrites.syntax import expression, library_call, rewritten
from paceline.timing.data.evidence import Operands

_IN_MATH = (
    "sqrt",
    "exp",
    "log",
    "log2",
    "log10",
    "log1p",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "isnan",
    "isinf",
    "isfinite",
)
# Each table has the template of the faster form, by the function and its number of arguments.
_FOR_SCALARS = {
    **{(name, 1): f"math.{name}({{0}})" for name in _IN_MATH},
    **{(f"arc{name}", 1): f"math.a{name}({{0}})" for name in ("sin", "cos", "tan")},
    ("arctan2", 2): "math.atan2({0}, {1})",
    ("hypot", 2): "math.hypot({0}, {1})",
    ("deg2rad", 1): "math.radians({0})",
    ("rad2deg", 1): "math.degrees({0})",
    ("floor", 1): "{0} // 1",
    ("abs", 1): "abs({0})",
    ("square", 1): "{0} ** 2",
    ("power", 2): "{0} ** {1}",
    ("minimum", 2): "min({0}, {1})",
    ("maximum", 2): "max({0}, {1})",
    ("clip", 3): "min(max({0}, {1}), {2})",
    ("where", 3): "{1} if {0} else {2}",
}
_FOR_VECTORS = {
    ("clip", 3): "{module}.minimum({module}.maximum({0}, {1}), {2})",
    ("linalg.norm", 1): "math.hypot(*{0})",
    **{(name, 1): f"{name}({{0}})" for name in ("sum", "min", "max", "any", "all")},
    ("mean", 1): "statistics.fmean({0})",
    ("array_equal", 2): "list({0}) == list({1})",
}
_GIVES_A_NUMBER = ("float", "int", "abs", "min", "max", "len", "round")
_NUMPY_NAMES = {"clamp": "clip", "tensor": "array", "as_tensor": "asarray", "cat": "concatenate"}
_NUMPY_NAMES |= {"norm": "linalg.norm", "pow": "power"}
_SAME_IN_NUMPY = {name for name, _ in (*_FOR_SCALARS, *_FOR_VECTORS)} | {"stack", "dot", "sign"}


@functools.lru_cache(maxsize=1024)
def faster_form(source: str, operands: Operands) -> list[str] | None:
    """Return the lines to use in place of `source`, or None if no faster form is known."""
    if operands == "tensors":
        line = rewritten(source, _with_numpy) or source
        return [f"{line}  # With NumPy arrays or floats in place of the tensors."]
    if not operands:
        return None
    faster = rewritten(source, functools.partial(_with_python, has_vectors=operands == "arrays"))
    return None if faster is None else [faster]


def _with_python(node: ast.expr, has_vectors: bool) -> ast.expr | None:
    module, function = library_call(node)
    if not module or not isinstance(node, ast.Call) or node.keywords:
        return None
    for argument in node.args:
        is_none = isinstance(argument, ast.Constant) and argument.value is None
        if is_none or isinstance(argument, ast.Starred):
            return None
    if (
        function == "sqrt"
        and has_vectors
        and node.args
        and (vector := _vector_in_sum_of_squares(node.args[0]))
    ):
        return expression("math.hypot(*{})", vector)
    are_numbers = all(_is_number(argument, has_vectors) for argument in node.args)
    template = (_FOR_SCALARS if are_numbers else _FOR_VECTORS).get((function, len(node.args)))
    if template is None:
        return None
    return expression(template.replace("{module}", module), *node.args)


def _vector_in_sum_of_squares(node: ast.expr) -> ast.expr | None:
    """For `np.sum(np.square(x))` or `np.sum(x ** 2)`, return x."""
    match node:
        case ast.Call(args=[squares], keywords=[]) if library_call(node)[1] == "sum":
            match squares:
                case ast.Call(args=[vector]) if library_call(squares)[1] == "square":
                    return vector
                case ast.BinOp(left=vector, op=ast.Pow(), right=ast.Constant(value=2)):
                    return vector
    return None


def _is_number(node: ast.expr, has_vectors: bool) -> bool:
    """Whether an expression surely gives one number. With `has_vectors`, a name may hold more."""
    if isinstance(node, ast.BinOp):
        return _is_number(node.left, has_vectors) and _is_number(node.right, has_vectors)
    if isinstance(node, ast.UnaryOp):
        return _is_number(node.operand, has_vectors)
    if isinstance(node, ast.Compare):
        return all(_is_number(part, has_vectors) for part in (node.left, *node.comparators))
    if isinstance(node, ast.Call):
        name = ast.unparse(node.func)
        key = (library_call(node)[1], len(node.args))
        if name == "abs" or key in _FOR_SCALARS:
            return all(_is_number(argument, has_vectors) for argument in node.args)
        reduces = key in _FOR_VECTORS and not node.keywords
        return reduces or name in _GIVES_A_NUMBER or name.startswith("math.")
    is_name = isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
    return isinstance(node, ast.Constant) or (is_name and not has_vectors)


def _with_numpy(node: ast.expr) -> ast.expr | None:
    module, function = library_call(node)
    if module not in ("torch", "th") or not isinstance(node, ast.Call) or node.keywords:
        return None
    if function not in _NUMPY_NAMES and function not in _SAME_IN_NUMPY:
        return None
    name = _NUMPY_NAMES.get(function, function)
    if function in ("min", "max") and len(node.args) > 1:  # The second may be a tensor or an axis.
        return None
    return ast.Call(expression(f"np.{name}"), node.args, [])
