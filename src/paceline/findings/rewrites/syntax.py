"""Parse one line of a function, change its expressions, and write it out again."""

import ast
import warnings
from collections.abc import Callable

ONCE = "  # Once, in __init__."
_MAX_LINE_LENGTH = 200
"""A profile stores no more of a line than this."""

Replacer = Callable[[ast.expr], ast.expr | None]
"""It returns what is to replace an expression, or None to leave that and look inside it."""


def parse_line(source: str) -> ast.stmt | None:
    """Parse a statement, or the head of a block. A part of a longer statement may give None."""
    if len(source) >= _MAX_LINE_LENGTH:
        return None
    source = source.removeprefix("el") if source.startswith("elif ") else source
    for text in (source, f"{source}\n    ..."):
        try:
            with warnings.catch_warnings(action="ignore"):  # Python has warned of the line before.
                statements = ast.parse(text).body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
        return statements[0] if len(statements) == 1 else None
    return None


def rewritten(source: str, replace: Replacer) -> str | None:
    """Return a line with its expressions replaced, or None if none of them was."""
    statement = parse_line(source)
    if statement is None:
        return None
    before = ast.dump(statement)
    _Transformer(replace).visit(statement)  # It changes the statement in place.
    if ast.dump(statement) == before:
        return None
    if source.partition("#")[0].rstrip().endswith(","):  # The line only looks like a tuple.
        value = getattr(statement, "value", None)
        if not isinstance(value, ast.Tuple) or not isinstance(statement, ast.Expr | ast.Assign):
            return None
        keyword = (
            f"{ast.unparse(statement.targets[0])}=" if isinstance(statement, ast.Assign) else ""
        )
        return f"{keyword}{', '.join(map(ast.unparse, value.elts))},"
    text = ast.unparse(statement).removesuffix("\n    ...")
    return f"el{text}" if source.startswith("elif ") else text


class _Transformer(ast.NodeTransformer):
    def __init__(self, replace: Replacer) -> None:
        self._replace = replace

    def visit(self, node: ast.AST) -> ast.AST:
        node = (self._replace(node) if isinstance(node, ast.expr) else None) or node
        # A method, an attribute or `~` needs the type that the expression beneath it has now.
        is_inverted = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert)
        return node if is_inverted or isinstance(node, ast.Attribute) else self.generic_visit(node)


def expression(template: str, *parts: ast.expr) -> ast.expr:
    """Fill the `{}` of a template with expressions."""
    text = template.format(*(f"({ast.unparse(part)})" for part in parts))
    return ast.parse(text, mode="eval").body


def library_call(node: ast.expr) -> tuple[str, str]:
    """For a call such as `np.linalg.norm(x)`, return "np" and "linalg.norm"."""
    name = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
    module, _, function = name.partition(".")
    return (module, function) if module in ("np", "numpy", "torch", "th") else ("", "")
