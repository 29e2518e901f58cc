"""Encode a simulation's state as MessagePack, with an extension type for NumPy arrays."""

import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from paceline.base.errors import InputError, short_repr

ARRAY_EXTENSION = 1
"""The code of the MessagePack extension type that holds an array as `[dtype, shape, bytes]`."""
_NUMERIC_KINDS = "biuf"
_MAX_DEPTH = 32
_FAST_PATH_RETRY_AFTER = 256
_SCALAR_CONVERTERS: dict[type, Any] = {
    **dict.fromkeys((np.float64, np.float32, np.float16, np.longdouble), float),
    **{np.dtype(code).type: int for code in np.typecodes["AllInteger"]},
    np.bool_: bool,
}
_SUBCLASS_CONVERTERS: dict[type, Any] = {float: float, int: int, str: str.__str__, Mapping: dict}
_ENCODING_ERRORS = (TypeError, ValueError, OverflowError, RuntimeError)


def _convert(value: Any) -> Any:
    """Convert a value that msgspec cannot encode to one that it can."""
    scalar_converter = _SCALAR_CONVERTERS.get(type(value))
    if scalar_converter:
        return scalar_converter(value)
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        return _convert_array(np.asarray(value))
    for kind, converter in _SUBCLASS_CONVERTERS.items():
        if isinstance(value, kind):
            return converter(value)
    if isinstance(value, Sequence):
        return list(value)
    raise TypeError("it is not a number, text, a list, a dict or an array")


def _convert_array(array: Any) -> Any:
    if array.dtype.names:
        return {name: array[name] for name in array.dtype.names}
    if array.dtype.kind in "UO" or (array.dtype.kind in _NUMERIC_KINDS and not array.ndim):
        return array.tolist()
    if array.dtype.kind not in _NUMERIC_KINDS or array.dtype.itemsize > 8:
        raise TypeError(f"its type is {array.dtype}")
    parts = (array.dtype.str, array.shape, array.tobytes())
    return msgspec.msgpack.Ext(ARRAY_EXTENSION, msgspec.msgpack.encode(parts))


_encode_any = msgspec.msgpack.Encoder(enc_hook=_convert).encode
# This is the fast path. `float.conjugate` turns an np.float64 into a float without running any
# Python, in half the time of `_convert`. Unlike `float`, it raises an error for every other type.
_encode_floats = msgspec.msgpack.Encoder(enc_hook=float.conjugate).encode


class Encoder:
    """Tries the fast path first. After a state that it fails on, it is skipped for a while."""

    def __init__(self) -> None:
        self._fast_path_skips = 0

    def encode(self, state: Any, name: str) -> bytes:
        if not isinstance(state, Mapping):
            raise InputError(f"{name} must be a dict, but it is {short_repr(state)}.")
        if self._fast_path_skips:
            self._fast_path_skips -= 1
        else:
            try:
                return _encode_floats(state)
            except _ENCODING_ERRORS:
                self._fast_path_skips = _FAST_PATH_RETRY_AFTER
        try:
            return _encode_any(state)
        except _ENCODING_ERRORS as error:
            raise InputError(_explain_failure(state, name, error)) from None


def _explain_failure(value: Any, path: str, error: Exception) -> str:
    """Return an error message that names the innermost value which cannot be encoded."""
    for _ in range(_MAX_DEPTH):
        for accessor, child in _children(value):
            try:
                _encode_any(child)
            except _ENCODING_ERRORS as cause:
                value = child
                path += accessor
                error = cause
                break
        else:
            return f"{path} is {short_repr(value)}, which cannot be sent: {error}."
    return f"{path[:60]}... contains itself, or is nested too deeply to be sent."


def _children(value: Any) -> Iterator[tuple[str, Any]]:
    """Yield each item of a container, with the text that leads to it, such as `[3]` or `.x`."""
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield "'s key", key
            yield f"[{short_repr(key)}]", each
    elif isinstance(value, list | tuple | deque):
        yield from ((f"[{index}]", each) for index, each in enumerate(value))
    elif dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        yield from ((f".{each.name}", getattr(value, each.name, None)) for each in fields)


def _decode_array(code: int, data: memoryview) -> Any:
    name, shape, content = msgspec.msgpack.decode(data, type=tuple[str, list[int], bytes])
    if code != ARRAY_EXTENSION or np.dtype(name).kind not in _NUMERIC_KINDS:
        raise ValueError(f"it holds an unknown extension, {code} of {short_repr(name)}")
    # An empty array could claim billions of empty rows, so its shape is ignored.
    return np.frombuffer(content, name).reshape(shape) if content else []


def decode(data: bytes) -> dict[Any, Any]:
    """Decode a state. Raises `ValueError` for bytes that `Encoder` did not write."""
    try:
        return msgspec.msgpack.decode(data, type=dict[Any, Any], ext_hook=_decode_array)
    except (msgspec.DecodeError, TypeError, SyntaxError, RecursionError) as error:
        raise ValueError(error) from None
