"""States as MessagePack, with an extension type for NumPy's arrays."""

import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from paceline.base.errors import InputError, brief

ARRAY = 1
"""The extension that holds `[dtype, shape, bytes]`."""
_NUMBERS, _MAX_DEPTH, _RETRY_AFTER = "biuf", 32, 256
_SCALARS: dict[type, Any] = {
    **dict.fromkeys((np.float64, np.float32, np.float16, np.longdouble), float),
    **{np.dtype(code).type: int for code in np.typecodes["AllInteger"]},
    np.bool_: bool,
}
_SUBCLASSED: dict[type, Any] = {float: float, int: int, str: str.__str__, Mapping: dict}
_UNENCODABLE = (TypeError, ValueError, OverflowError, RuntimeError)


def _plain(value: Any) -> Any:
    """What msgspec has no way of its own for."""
    if convert := _SCALARS.get(type(value)):
        return convert(value)
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        return _plain_array(np.asarray(value))
    for kind, plain in _SUBCLASSED.items():
        if isinstance(value, kind):
            return plain(value)
    if isinstance(value, Sequence):
        return list(value)
    raise TypeError("it is not a number, text, a list, a dict or an array")


def _plain_array(array: Any) -> Any:
    if array.dtype.names:
        return {name: array[name] for name in array.dtype.names}
    if array.dtype.kind in "UO" or (array.dtype.kind in _NUMBERS and not array.ndim):
        return array.tolist()
    if array.dtype.kind not in _NUMBERS or array.dtype.itemsize > 8:
        raise TypeError(f"its type is {array.dtype}")
    parts = (array.dtype.str, array.shape, array.tobytes())
    return msgspec.msgpack.Ext(ARRAY, msgspec.msgpack.encode(parts))


_encode_any = msgspec.msgpack.Encoder(enc_hook=_plain).encode
# `float.conjugate` turns an np.float64 into a float without running any Python, in half the time
# of `_plain`. Unlike `float`, it refuses all else.
_encode_floats = msgspec.msgpack.Encoder(enc_hook=float.conjugate).encode


class Encoder:
    def __init__(self) -> None:
        self._slow_turns = 0

    def encode(self, state: Any, name: str) -> bytes:
        if not isinstance(state, Mapping):
            raise InputError(f"{name} must be a dict, but it is {brief(state)}.")
        if self._slow_turns:
            self._slow_turns -= 1
        else:
            try:
                return _encode_floats(state)
            except _UNENCODABLE:
                self._slow_turns = _RETRY_AFTER
        try:
            return _encode_any(state)
        except _UNENCODABLE as error:
            raise InputError(_culprit(state, name, error)) from None


def _culprit(value: Any, place: str, error: Exception) -> str:
    """Follow the failure down to the value that causes it."""
    for _ in range(_MAX_DEPTH):
        for step, child in _children(value):
            try:
                _encode_any(child)
            except _UNENCODABLE as cause:
                value, place, error = child, place + step, cause
                break
        else:
            return f"{place} is {brief(value)}, which cannot be sent: {error}."
    return f"{place[:60]}... contains itself, or is nested too deeply to be sent."


def _children(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield "'s key", key
            yield f"[{brief(key)}]", each
    elif isinstance(value, list | tuple | deque):
        yield from ((f"[{index}]", each) for index, each in enumerate(value))
    elif dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        yield from ((f".{each.name}", getattr(value, each.name, None)) for each in fields)


def _array(code: int, data: memoryview) -> Any:
    name, shape, content = msgspec.msgpack.decode(data, type=tuple[str, list[int], bytes])
    if code != ARRAY or (dtype := np.dtype(name)).kind not in _NUMBERS:
        raise ValueError(f"it holds an unknown extension, {code} of {brief(name)}")
    # An empty array may claim any number of empty rows.
    return np.frombuffer(content, dtype).reshape(shape) if content else []


def decode(data: bytes) -> dict[Any, Any]:
    """Raises `ValueError` for what `Encoder` did not write."""
    try:
        return msgspec.msgpack.decode(data, type=dict[Any, Any], ext_hook=_array)
    except (msgspec.DecodeError, TypeError, SyntaxError, RecursionError) as error:
        raise ValueError(error) from None
