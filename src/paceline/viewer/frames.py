"""Frames as the page gets them: JSON, with each image compressed into a `data:` address."""

import base64
import io
from typing import Any, NamedTuple

import msgspec
import numpy as np
from PIL import Image

from paceline.runs.frames.reader import Frame, Recording

_HISTORY_FRAMES, _HISTORY_BYTES, _MAX_DEPTH = 240, 2_000_000, 32
_MAX_SIDE, _LOSSLESS_PIXELS, _FEW_LEVELS = 4096, 256 * 256, 16
_KINDS = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg"}


def compressed(pixels: Any) -> bytes:
    """A small picture stays exact. For a large one, JPEG is several times quicker."""
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    if image.mode == "RGBA" or image.width * image.height <= _LOSSLESS_PIXELS:
        image.save(file, "PNG", compress_level=1)
    else:
        image.save(file, "JPEG", quality=90, subsampling=0)
    return file.getvalue()


class Wanted(NamedTuple):
    """That frame, that episode's first, or else the newest."""

    number: int | None
    episode: int | None
    known: str | None
    """The id of the frame that the page has, whose state need not be sent."""
    holds: bool
    """Whether the page is paused, and asks only how the recording has grown."""


def frame_at(recording: Recording, wanted: Wanted) -> dict[str, Any]:
    kept = recording.refresh()
    data: dict[str, Any] = {"fps": recording.head.fps, "first": kept.start, "end": kept.stop}
    if not kept:
        return data
    newest, number = recording.frame(kept[-1]), wanted.number
    data["episodes"] = [recording.first_episode(), newest.episode]
    if wanted.holds:
        return data
    if wanted.episode is not None:
        number = recording.start_of(min(wanted.episode, newest.episode))
    frame = newest if number is None else recording.frame(number)
    data |= {"number": frame.number, "episode": frame.episode, "static": _static_id(frame)}
    data |= {"take": recording.head.take, "id": f"{recording.head.take}-{frame.number}"}
    return (
        data if data["id"] == wanted.known else {**data, "state": _json(frame.state.load(), True)}
    )


def static_at(recording: Recording, number: int) -> dict[str, Any]:
    frame = recording.frame(number) if recording.refresh() else None
    if frame is None or frame.static is None:
        return {"static": None, "state": {}}
    return {"static": _static_id(frame), "state": _json(frame.static.load(), True)}


def history_before(recording: Recording, number: int) -> list[dict[str, Any]]:
    """The frames just before, for trails and charts, without their images."""
    kept, size = recording.refresh(), 0
    frames: list[dict[str, Any]] = []
    for each in reversed(range(max(kept.start, number - _HISTORY_FRAMES), min(number, kept.stop))):
        frame = recording.frame(each)
        # An image is only read, while other values are converted one by one.
        if size > _HISTORY_BYTES or len(frames) * frame.state.size > 32 * _HISTORY_BYTES:
            break
        state = _json(frame.state.load(), False)
        size += len(state)
        frames.append({"number": frame.number, "episode": frame.episode, "state": state})
    return frames[::-1]


def _static_id(frame: Frame) -> int | None:
    return None if frame.static is None else frame.static.record.tag


def _json(state: dict[Any, Any], with_images: bool) -> msgspec.Raw:
    """NaN and infinity become null."""

    def convert(value: Any, key: Any, depth: int, is_thorough: bool) -> Any:
        if depth > _MAX_DEPTH:
            return None
        if isinstance(value, dict):
            return {
                str(name): convert(each, name, depth + 1, is_thorough)
                for name, each in value.items()
            }
        if isinstance(value, list) and is_thorough:
            return [convert(each, None, depth + 1, True) for each in value]
        if _is_image(value, key):
            return {"$image": _address(value)} if with_images else {}
        return value

    def hook(array: Any) -> Any:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"JSON has no {type(array).__name__} keys")
        return convert(array, None, 0, False) if _is_image(array, None) else array.tolist()

    try:  # Lists hold the bulk, so they are left to the encoder, unless it meets a key it refuses.
        return msgspec.Raw(msgspec.json.encode(convert(state, None, 0, False), enc_hook=hook))
    except (TypeError, RecursionError):
        return msgspec.Raw(msgspec.json.encode(convert(state, None, 0, True), enc_hook=hook))


def _is_image(value: Any, key: Any) -> bool:
    if isinstance(value, bytes):
        return value.startswith(tuple(_KINDS))
    if not isinstance(value, np.ndarray):
        return False
    if key == "image":
        return value.ndim == 2 or (value.ndim == 3 and bool({*value.shape[::2]} & {1, 3, 4}))
    return value.dtype == np.uint8 and value.ndim == 3 and value.shape[2] in (3, 4)


def _address(image: Any) -> str:
    data = image if isinstance(image, bytes) else compressed(_as_bytes(image))
    kind = next(name for start, name in _KINDS.items() if data.startswith(start))
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _as_bytes(pixels: Any) -> Any:
    """Channels go last. Values from 0 to 1 or to 255 are taken so; others are stretched."""
    if pixels.ndim == 3:
        pixels = pixels if pixels.shape[2] in (1, 3, 4) else np.moveaxis(pixels, 0, 2)
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels
    is_grid = pixels.ndim == 2 and pixels.max() < _FEW_LEVELS  # Such as a grid world's cells.
    if pixels.dtype == np.uint8 and not is_grid:
        return pixels
    values = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0).clip(-1e300, 1e300)
    low, high = min(0.0, values.min()), max(1.0, values.max())
    high = 255.0 if low == 0 and 1 < high <= 255 and pixels.ndim == 3 else high
    return np.rint((values - low) * (255 / (high - low))).astype(np.uint8)
