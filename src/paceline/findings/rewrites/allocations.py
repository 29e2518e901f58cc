"""Forms of lines that write into an array which is made once, in place of making a new one."""

import ast
import re

from paceline.findings.rewrites.syntax import ONCE, expression, library_call, parse_line

_UFUNCS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
}
_ELEMENTWISE = ("abs", "sqrt", "exp", "log", "sin", "cos", "tanh", "minimum", "maximum", "clip")
_FILLS = {"zeros": 0, "zeros_like": 0, "ones": 1, "ones_like": 1}
_GENERAL_FORM = [
    f"self.buffer = np.empty(shape){ONCE}",
    "np.multiply(a, b, out=self.buffer)  # Most of NumPy's functions take out=.",
]


def faster_form(source: str) -> list[str]:
    """Return the lines to run once, followed by the lines to use in place of `source`."""
    statement = parse_line(source)
    if isinstance(statement, ast.AugAssign):
        return _for_update_in_place(statement)
    if not isinstance(statement, ast.Assign) or len(statement.targets) != 1:
        return _GENERAL_FORM
    target = ast.unparse(statement.targets[0])
    buffer = _buffer_for(target)
    value = statement.value
    module, function = library_call(value)
    if module in ("np", "numpy") and function in _FILLS:
        made = f"{buffer} = {ast.unparse(value)}{ONCE}"
        return [made, f"{buffer}.fill({_FILLS[function]})", f"{target} = {buffer}"]
    calls = _calls_into(buffer, value)
    # The target is the buffer from the second step on, so only the first call may read it.
    if not calls or any(target in _names_in(call) for call in calls[1:]):
        return _GENERAL_FORM
    return [_empty(buffer), *calls[:-1], f"{target} = {calls[-1]}"]


def _for_update_in_place(statement: ast.AugAssign) -> list[str]:
    target = ast.unparse(statement.target)
    buffer = _buffer_for(f"{target} change")
    calls = _calls_into(buffer, statement.value)
    if not calls:
        return [f"# If {target} is made in each step, make it once, in __init__."]
    update = ast.AugAssign(statement.target, statement.op, expression(buffer))
    return [_empty(buffer), *calls, ast.unparse(update)]


def _buffer_for(target: str) -> str:
    words = re.findall(r"\w+", target.removeprefix("self."))
    return f"self.{'_'.join(words)}_buffer"


def _empty(buffer: str) -> str:
    return f"{buffer} = np.empty(shape, dtype){ONCE} Give it the result's shape and type."


def _calls_into(buffer: str, node: ast.expr) -> list[str]:
    """The calls that compute an expression into `buffer`. Operands but one stay as they are."""
    module, function = library_call(node)
    if isinstance(node, ast.BinOp) and type(node.op) in _UFUNCS:
        function, operands = _UFUNCS[type(node.op)], [node.left, node.right]
    elif isinstance(node, ast.Call) and module in ("np", "numpy") and function in _ELEMENTWISE:
        operands = [] if node.keywords else node.args
    else:
        operands = []
    if not operands:
        return []
    arguments = [ast.unparse(operand) for operand in operands]
    earlier: list[str] = []
    for index, operand in enumerate(operands):
        if not earlier and (earlier := _calls_into(buffer, operand)):
            arguments[index] = buffer
    return [*earlier, f"np.{function}({', '.join(arguments)}, out={buffer})"]


def _names_in(code: str) -> set[str]:
    names = (
        node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name | ast.Attribute)
    )
    return {ast.unparse(node) for node in names}
