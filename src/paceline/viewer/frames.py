"""Convert a recording's frames to JSON for the page, with each image as a compressed data URL."""

import base64
import io
from typing import Any, NamedTuple

import msgspec
import numpy as np
from PIL import Image

from paceline.runs.frames.reader import Frame, Recording

_HISTORY_FRAMES = 240
_HISTORY_BYTES = 2_000_000
_MAX_DEPTH = 32
_MAX_SIDE = 4096
_LOSSLESS_PIXELS = 256 * 256
_MAX_GRID_LEVELS = 16
_IMAGE_SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg"}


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


class FrameRequest(NamedTuple):
    """Asks for the first frame of `episode`, or else for frame `number`, or else for the newest."""

    number: int | None
    episode: int | None
    known_id: str | None
    """The id of the frame that the page already has. Its state need not be sent again."""
    is_paused: bool
    """A paused page needs no frame, and asks only how far the recording has grown."""


def frame_at(recording: Recording, request: FrameRequest) -> dict[str, Any]:
    """Return the range of frames that the recording has, and the frame that was asked for."""
    on_disk = recording.refresh()
    data: dict[str, Any] = {"fps": recording.info.fps, "first": on_disk.start, "end": on_disk.stop}
    if not on_disk:
        return data
    newest = recording.frame(on_disk[-1])
    data["episodes"] = [recording.first_episode(), newest.episode]
    if request.is_paused:
        return data
    number = request.number
    if request.episode is not None:
        number = recording.start_time_of(min(request.episode, newest.episode))
    frame = newest if number is None else recording.frame(number)
    data |= {"number": frame.number, "episode": frame.episode, "static": _static_id(frame)}
    data |= {"take": recording.info.take, "id": f"{recording.info.take}-{frame.number}"}
    if data["id"] != request.known_id:
        data["state"] = _to_json(frame.state.load(), with_images=True)
    return data


def static_at(recording: Recording, number: int) -> dict[str, Any]:
    """Return the static layer that lies beneath that frame."""
    frame = recording.frame(number) if recording.refresh() else None
    if frame is None or frame.static is None:
        return {"static": None, "state": {}}
    return {"static": _static_id(frame), "state": _to_json(frame.static.load(), with_images=True)}


def history_before(recording: Recording, number: int) -> list[dict[str, Any]]:
    """Return the frames just before that one, without their images, for trails and charts."""
    on_disk = recording.refresh()
    earlier = range(max(on_disk.start, number - _HISTORY_FRAMES), min(number, on_disk.stop))
    frames: list[dict[str, Any]] = []
    json_bytes = 0
    for earlier_number in reversed(earlier):
        frame = recording.frame(earlier_number)
        # The limit on bytes read is higher, because images are only read and never converted.
        if json_bytes > _HISTORY_BYTES or len(frames) * frame.state.size > 32 * _HISTORY_BYTES:
            break
        state = _to_json(frame.state.load(), with_images=False)
        json_bytes += len(state)
        frames.append({"number": frame.number, "episode": frame.episode, "state": state})
    return frames[::-1]


def _static_id(frame: Frame) -> int | None:
    return None if frame.static is None else frame.static.record.tag


def _to_json(state: dict[Any, Any], with_images: bool) -> msgspec.Raw:
    """Encode a state as JSON. NaN and infinity become null."""

    def convert(value: Any, key: Any, depth: int, visit_lists: bool) -> Any:
        if depth > _MAX_DEPTH:
            return None
        if isinstance(value, dict):
            return {
                str(name): convert(each, name, depth + 1, visit_lists)
                for name, each in value.items()
            }
        if isinstance(value, list) and visit_lists:
            return [convert(each, None, depth + 1, True) for each in value]
        if _is_image(value, key):
            return {"$image": _data_url(value)} if with_images else {}
        return value

    def convert_array(array: Any) -> Any:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"JSON has no {type(array).__name__} keys")
        return convert(array, None, 0, False) if _is_image(array, None) else array.tolist()

    # Most of the data is in lists, so at first the encoder gets them unconverted, which is faster.
    # They are converted only if it fails, as it does on a dict key that JSON cannot hold.
    try:
        converted = convert(state, None, 0, visit_lists=False)
        return msgspec.Raw(msgspec.json.encode(converted, enc_hook=convert_array))
    except (TypeError, RecursionError):
        converted = convert(state, None, 0, visit_lists=True)
        return msgspec.Raw(msgspec.json.encode(converted, enc_hook=convert_array))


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


def _data_url(image: Any) -> str:
    data = image if isinstance(image, bytes) else compress_image(_to_uint8(image))
    kind = next(name for signature, name in _IMAGE_SIGNATURES.items() if data.startswith(signature))
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _to_uint8(pixels: Any) -> Any:
    """Convert an image to uint8 with its channels last.

    Values from 0 to 1, and colour values from 0 to 255, keep their meaning. Any other range is
    stretched to fill 0 to 255.
    """
    if pixels.ndim == 3:
        pixels = pixels if pixels.shape[2] in (1, 3, 4) else np.moveaxis(pixels, 0, 2)
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels
    # An array of a few small values, such as a grid world's cells, would otherwise look black.
    is_grid = pixels.ndim == 2 and pixels.max() < _MAX_GRID_LEVELS
    if pixels.dtype == np.uint8 and not is_grid:
        return pixels
    values = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0).clip(-1e300, 1e300)
    low, high = min(0.0, values.min()), max(1.0, values.max())
    high = 255.0 if low == 0 and 1 < high <= 255 and pixels.ndim == 3 else high
    return np.rint((values - low) * (255 / (high - low))).astype(np.uint8)
