"""Read the Python that RL Zoo's files hold as text, such as `dict(activation_fn=nn.ReLU)`.

RL Zoo evaluates that text. Here it is only parsed, so a file cannot run code.
"""

import ast
from typing import Any

from paceline.settings.values import Expected

MAX_LENGTH = 2000
_RULE = "a dict of numbers, texts, lists and names, such as dict(net_arch=[64, 64])"


class Name:
    """Stands for a class that the text names, such as `nn.ReLU`."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __repr__(self) -> str:
        return self.__name__


def as_dict(value: Any) -> dict[str, Any]:
    """Parse a mapping, or the Python text of one."""
    if isinstance(value, str):
        if len(value) > MAX_LENGTH:
            raise Expected(f"at most {MAX_LENGTH:,} characters long")
        try:
            value = _value_of(ast.parse(" ".join(value.split()), mode="eval").body)
        # Python's parser gives the last two for text that is nested too deeply.
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            raise Expected(_RULE, " It is never evaluated, so it can compute nothing.") from None
    if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
        raise Expected(_RULE)
    return dict(value)


def _value_of(node: ast.expr | None) -> Any:
    match node:
        case ast.Call(func=ast.Name("dict"), args=[], keywords=keywords):
            return {each.arg: _value_of(each.value) for each in keywords}
        case ast.Dict(keys, values):
            return dict(zip(map(_value_of, keys), map(_value_of, values), strict=True))
        case ast.List(items) | ast.Tuple(items):
            return list(map(_value_of, items))
        case ast.Name(name) | ast.Attribute(attr=name):
            return float("inf") if name == "inf" else Name(name)
        case None:
            raise ValueError("** unpacks a dict")
    return ast.literal_eval(node)
