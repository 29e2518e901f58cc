"""Convert a simulation's state to JSON for the page, with each image as a compressed data URL."""

import base64
import enum
import io
from typing import Any

import msgspec
import numpy as np
from PIL import Image

_MAX_DEPTH = 32
_MAX_EXACT_INTEGER = 2**53
_MAX_CHARTS = 16
_MAX_SIDE = 4096
_LOSSLESS_PIXELS = 256 * 256
_MAX_GRID_LEVELS = 16
_IMAGE_SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg"}
_PLAIN_TYPES = (float, str, bool, type(None))


class Detail(enum.Enum):
    """How much of a state the page needs."""

    ALL = enum.auto()
    THINGS = enum.auto()
    """This is for trails and charts. An image keeps its place, but has no pixels."""
    NUMBERS = enum.auto()
    """This is for charts alone. A list also loses the items that come too late to be charted."""


def state_json(state: dict[Any, Any], detail: Detail) -> msgspec.Raw:
    """Encode a state as JSON.

    NaN and infinity become null, and an integer that JavaScript would round becomes text. An image
    becomes `{"$image": URL}`, and a value that JSON has no form for `{"$unknown": description}`.
    """
    max_items = _MAX_CHARTS if detail is Detail.NUMBERS else None

    def convert(value: Any, key: Any, depth: int) -> Any:
        """The `key` of a list's item is that of the list. Floats skip this call, for speed."""
        if type(value) in _PLAIN_TYPES:
            return value
        if isinstance(value, int):
            return value if abs(value) < _MAX_EXACT_INTEGER else str(value)
        if depth > _MAX_DEPTH:
            return {"$unknown": "nested too deeply"}
        if isinstance(value, dict):
            return {
                str(name): each if type(each) is float else convert(each, name, depth + 1)
                for name, each in value.items()
            }
        if _is_image(value, key):
            return {"$image": _data_url(value) if detail is Detail.ALL else None}
        if isinstance(value, np.ndarray) and not value.ndim:
            return convert(value.item(), key, depth)
        if isinstance(value, np.ndarray) and _holds_plain_numbers(value, key):
            return value[:max_items].tolist()
        if isinstance(value, np.ndarray) and value.ndim == 1:
            value = value.tolist()
        if isinstance(value, list | tuple | np.ndarray):
            return [
                each if type(each) is float else convert(each, key, depth + 1)
                for each in value[:max_items]
            ]
        if isinstance(value, bytes):
            return {"$unknown": f"{len(value):,} bytes"}
        return str(value)  # MessagePack also has dates.

    return msgspec.Raw(msgspec.json.encode(convert(state, None, 0)))


def _holds_plain_numbers(array: Any, key: Any) -> bool:
    """Whether the array is no stack of images, and has no integer that JavaScript would round."""
    if array.ndim > 3 and _is_image(array[0], key):
        return False
    if array.dtype.kind not in "iu":
        return True
    return max(-int(array.min()), int(array.max())) < _MAX_EXACT_INTEGER


def _is_image(value: Any, key: Any) -> bool:
    if isinstance(value, bytes):
        return value.startswith(tuple(_IMAGE_SIGNATURES))
    if not isinstance(value, np.ndarray):
        return False
    if key == "image":
        if value.ndim == 3:  # The channels may come first or last.
            return value.shape[0] in (1, 3, 4) or value.shape[2] in (1, 3, 4)
        return value.ndim == 2
    return value.dtype == np.uint8 and value.ndim == 3 and value.shape[2] in (3, 4)


def compress_image(pixels: Any) -> bytes:
    """Compress a small image as PNG, which is exact, and a large one as JPEG, which is faster."""
    image = Image.fromarray(pixels)
    file = io.BytesIO()
    image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    if image.mode == "RGBA" or image.width * image.height <= _LOSSLESS_PIXELS:
        image.save(file, "PNG", compress_level=1)
    else:
        image.save(file, "JPEG", quality=90, subsampling=0)
    return file.getvalue()


def _data_url(image: Any) -> str:
    data = image if isinstance(image, bytes) else compress_image(_to_uint8(image))
    kind = next(name for signature, name in _IMAGE_SIGNATURES.items() if data.startswith(signature))
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _to_uint8(pixels: Any) -> Any:
    """Convert an image to uint8 with its channels last. NaN is black."""
    if pixels.ndim == 3:
        pixels = pixels if pixels.shape[2] in (1, 3, 4) else np.moveaxis(pixels, 0, 2)
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels
    # An array of a few small values, such as a grid world's cells, would otherwise look black.
    if pixels.dtype == np.uint8 and (pixels.ndim == 3 or pixels.max() >= _MAX_GRID_LEVELS):
        return pixels
    values = pixels.astype(np.float64)
    black, white = _black_and_white(values[np.isfinite(values)].clip(-1e300, 1e300), pixels)
    shares = (np.nan_to_num(values, nan=black).clip(black, white) - black) / (white - black)
    return np.rint(255 * shares).astype(np.uint8)


def _black_and_white(finite: Any, pixels: Any) -> tuple[float, float]:
    """Return the values that are to be black and white.

    Values from 0 to 1, and colours from 0 to 255, keep their meaning. A grid's levels count from
    0, and any other range is stretched.
    """
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    if low >= 0 and high <= 1:
        return 0.0, 1.0
    if low >= 0 and high <= 255 and pixels.ndim == 3:
        return 0.0, 255.0
    if low >= 0 and high < _MAX_GRID_LEVELS and pixels.dtype.kind in "iu":
        return 0.0, high
    if low == high:  # An image of one value is a middle grey.
        return low - abs(low), high + abs(high)
    return low, high
