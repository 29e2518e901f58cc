"""Look at the values that a line works on, without running any of the user's code."""

import inspect
import re
import sys
from types import FrameType
from typing import Any, Literal

from paceline.timing.data.evidence import Operands

_MAX_VECTOR_SIZE = 8
"""Up to this size, Python's own loop over a vector is quicker than a call of NumPy."""
_MAX_TENSOR_SIZE = 64
_CALLS_TO_INSPECT = 50
_NAME = r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*"
_NAME_WITH_INDEX = re.compile(rf"(?<![\w.])({_NAME})(?:\[([^\[\]]*)\])?")
_STRING = re.compile(r"""(["']).*?\1""")
_ASSIGNMENT_TARGET = re.compile(rf"^{_NAME}\s*=(?!=)")
_MAKES_AN_ARRAY = re.compile(r"\.(zeros|ones|empty|full|eye|arange|linspace|tile|rand\w*)[(.]")
"""These calls make an array whose size no name in the line shows."""

_Kind = Literal["number", "vector", "tensor", "large", "unknown", "numpy", "torch", "code"]
_NOT_FOUND = object()
_UNKNOWN = object()


class LineOperands:
    """What the names in one line hold, and what the line passes to NumPy's Python functions."""

    def __init__(self, frame: FrameType, source: str) -> None:
        """`frame` is about to run the line."""
        self.tables: dict[str, Any] = {}
        """By name, each DataFrame and Series of `self` that has been the same object throughout."""
        self._named: set[_Kind] = {"large"} if _MAKES_AN_ARRAY.search(source) else set()
        self._passed: set[_Kind] = set()
        self._n_calls = 0
        code = _ASSIGNMENT_TARGET.sub("", _STRING.sub("''", source).partition("#")[0])
        for name, index in _NAME_WITH_INDEX.findall(code):
            found_name, value = _look_up(frame, name)
            if _is_table(value) and found_name.startswith("self."):
                self.tables[found_name] = value
            self._named.add(_kind_of(_indexed(frame, value, index) if index else value))

    def forget_replaced_tables(self, frame: FrameType) -> None:
        tables = self.tables.items()
        self.tables = {name: table for name, table in tables if _look_up(frame, name)[1] is table}

    def note_numpy_call(self, callee: FrameType) -> None:
        if self._n_calls < _CALLS_TO_INSPECT:
            self._n_calls += 1
            first_parameter = callee.f_code.co_varnames[: min(1, callee.f_code.co_argcount)]
            self._passed.update(_kind_of(callee.f_locals.get(name)) for name in first_parameter)

    def if_tiny(self) -> Operands:
        kinds = self._named | self._passed
        if "large" in kinds or "unknown" in self._passed:
            return ""
        if kinds & {"torch", "tensor"}:
            return "tensors" if "tensor" in kinds or "unknown" not in kinds else ""
        if "numpy" in kinds and not kinds & {"vector", "unknown"}:
            return "scalars"
        return "arrays" if self._passed else ""


def _kind_of(value: Any) -> _Kind:
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    cls = type(value)
    if issubclass(cls, (int, float, getattr(numpy, "generic", int))):
        return "number"
    if cls is getattr(numpy, "ndarray", None):
        if not value.ndim:
            return "number"
        return "vector" if value.ndim == 1 and value.size <= _MAX_VECTOR_SIZE else "large"
    if cls in (list, tuple):
        is_tiny = len(value) <= _MAX_VECTOR_SIZE
        return (
            "vector" if is_tiny and all(_kind_of(each) == "number" for each in value) else "large"
        )
    if cls is getattr(torch, "Tensor", None):
        return "tensor" if value.numel() <= _MAX_TENSOR_SIZE else "large"
    if value is not None and (value is numpy or value is torch):
        return "numpy" if value is numpy else "torch"
    is_code = value is _NOT_FOUND or callable(value) or cls is type(sys)
    return "code" if is_code else "unknown"


def _indexed(frame: FrameType, value: Any, index: str) -> Any:
    """Look a number or a row up, if the index is whole numbers and names that hold them."""
    numpy = sys.modules.get("numpy")
    if type(value).__name__ == "Tensor":
        return value
    if type(value) not in (list, tuple, getattr(numpy, "ndarray", None)):
        return _UNKNOWN
    for part in map(str.strip, index.split(",")):
        position = 0 if re.fullmatch(r"-?\d+", part) else _look_up(frame, part)[1]
        if _kind_of(position) != "number" or _kind_of(value) == "number" or not len(value):
            return _UNKNOWN
        value = value[0]  # Every position has the same shape.
        if type(value) not in (list, tuple) and _kind_of(value) not in ("vector", "large"):
            return value
    return value


def _is_table(value: object) -> bool:
    cls = type(value)
    return cls.__name__ in ("DataFrame", "Series") and cls.__module__.startswith("pandas")


def _look_up(frame: FrameType, dotted_name: str) -> tuple[str, Any]:
    """Follow a name's attributes until it reaches an array, a table or one of their libraries.

    Returns the part of the name that was followed, and its value.
    """
    name, *attributes = dotted_name.split(".")
    value = frame.f_locals.get(name, frame.f_globals.get(name, _NOT_FOUND))
    for attribute in attributes:
        if _is_table(value) or _kind_of(value) not in ("code", "unknown"):
            break
        name = f"{name}.{attribute}"
        value = _attribute_of(value, attribute)
    return name, value


def _attribute_of(owner: Any, name: str) -> Any:
    """Do what `inspect.getattr_static` does, but without reading an instance's `__dict__`.

    Python makes that dict on first use, and from then on all of the instance's attributes are
    slower to reach. For CartPole, that would add a seventh to every step.
    """
    if issubclass(type(owner), type):
        return inspect.getattr_static(owner, name, _UNKNOWN)
    in_class = inspect.getattr_static(type(owner), name, _UNKNOWN)
    if hasattr(type(in_class), "__get__"):  # Reading a property would run the user's code.
        return in_class
    try:
        return object.__getattribute__(owner, name)
    except AttributeError:
        return _UNKNOWN
