"""Read the observations of one of an agent's sensors."""

import io
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from paceline.base.errors import short_repr
from paceline.envs.spaces.layout import MIN_IMAGE_SIDE, Leaf, image_axes
from paceline.envs.unity.messages import PNG, UNCOMPRESSED, ProtocolError

MAX_SENSOR_SIZE = 2**24
_MAX_CHANNELS = 1024
_SPATIAL = 2
"""The property of an axis that is an image's height or width."""
_FLOAT = np.dtype("<f4")


class Sensor:
    """It is described by its first observation.

    A sensor with three axes is an image if it suits an encoder, and is then read as
    bytes. Any other is read as floats.
    """

    def __init__(self, first: Any, flatten_images: bool = False) -> None:
        self.name: str = first.name
        self._shape = tuple(first.shape)
        # Older packages give each agent a vector sensor, even if it is empty.
        is_plausible = self._shape == (0,) or (0 < len(self._shape) <= 3 and min(self._shape) > 0)
        if not is_plausible or math.prod(self._shape) > MAX_SENSOR_SIZE:
            raise self._error(
                f"has the shape {short_repr(self._shape)}. A sensor can have 1 to 3 axes, and "
                f"up to {MAX_SENSOR_SIZE:,} numbers"
            )
        self._n_bytes = _FLOAT.itemsize * math.prod(self._shape)
        self.may_be_camera = len(self._shape) == 3
        self._is_image = self.may_be_camera and not flatten_images and _suits_an_encoder(first)
        dtype = "uint8" if self._is_image else "float32"
        self.space = Leaf("box", self._shape, dtype, is_image=self._is_image)

    def read(self, observation: Any) -> NDArray[Any]:
        if observation.compression != UNCOMPRESSED:
            pixels = self._decode_pngs(observation)
            if not self._is_image:
                return pixels.astype(np.float32) / 255
            return pixels if pixels.dtype == np.uint8 else np.rint(pixels).astype(np.uint8)
        data = observation.floats.data
        if len(data) != self._n_bytes:
            raise self._error(
                f"sent {len(data) // _FLOAT.itemsize:,} numbers, but its shape is {self._shape}. "
                "All the agents of a behaviour need the same sensors"
            )
        values: NDArray[Any] = np.ndarray(self._shape, _FLOAT, data)
        return self._as_bytes(values) if self._is_image else values

    def _as_bytes(self, image: NDArray[Any]) -> NDArray[np.uint8]:
        pixels = np.rint(image * 255)
        if not 0 <= pixels.min() <= pixels.max() <= 255:
            raise self._error(
                f"runs from {image.min():.4g} to {image.max():.4g}, but is taken for an image. "
                "Scale it to the range 0 to 1, or give --env-kwargs flatten_images=true"
            )
        return pixels.astype(np.uint8)  # type: ignore[no-any-return]

    def _decode_pngs(self, observation: Any) -> NDArray[Any]:
        """Return values from 0 to 255, in the sensor's shape. A mean of channels is fractional.

        Each PNG holds three channels, and several follow each other if there are more.
        """
        if observation.compression != PNG or len(self._shape) != 3:
            raise self._error("has a compression that is unknown, or is not for its shape")
        data = observation.pngs
        planes: list[NDArray[np.uint8]] = []
        while data and len(planes) <= _MAX_CHANNELS:
            length = _length_of_png(data)
            planes.extend(self._decode_png(data[:length]))
            data = data[length:]
        if not planes:
            raise self._error("sent no PNG")
        is_channels_first = planes[0].shape == self._shape[1:]
        n_channels = self._shape[0 if is_channels_first else 2]
        mapping = list(observation.channel_mapping) or _default_mapping(len(planes), n_channels)
        has_one_size = len({plane.shape for plane in planes}) == 1
        is_complete = set(mapping) - {-1} == set(range(n_channels))
        if not (has_one_size and is_complete and len(mapping) == len(planes)):
            raise self._error(f"sent {len(planes)} channels that do not fit its {n_channels}")
        sources: list[list[NDArray[np.uint8]]] = [[] for _ in range(n_channels)]
        for channel, plane in zip(mapping, planes, strict=True):
            if channel >= 0:
                sources[channel].append(plane)
        channels = [each[0] if len(each) == 1 else np.mean(each, axis=0) for each in sources]
        return np.stack(channels, axis=0 if is_channels_first else 2)

    def _decode_png(self, data: bytes) -> NDArray[np.uint8]:
        """Return [channels, height, width]. The size is checked before anything is unpacked."""
        width, height = (int.from_bytes(data[start : start + 4], "big") for start in (16, 20))
        # Images have their channels first from version 3 of Unity's package, and last before.
        if (height, width) not in (self._shape[1:], self._shape[:2]):
            raise self._error(f"sent something other than a PNG of its shape {self._shape}")
        try:
            with Image.open(io.BytesIO(data), formats=["PNG"]) as image:
                pixels = np.asarray(
                    image if image.mode in ("RGB", "RGBA") else image.convert("RGB")
                )
        except (OSError, ValueError, SyntaxError):  # Pillow raises each of these for a bad file.
            raise self._error("sent a damaged PNG") from None
        return np.moveaxis(pixels, 2, 0)

    def _error(self, problem: str) -> ProtocolError:
        return ProtocolError(f"the sensor {short_repr(self.name)} {problem}")


def _suits_an_encoder(observation: Any) -> bool:
    """An encoder tells the channels by the shape, which misleads if there are very many."""
    shape = tuple(observation.shape)
    axes = image_axes(shape)[-2:]
    properties = observation.axis_properties
    declared = tuple(axis for axis, each in enumerate(properties) if each == _SPATIAL)
    is_large = min(shape[axis] for axis in axes) >= MIN_IMAGE_SIDE
    return is_large and (len(declared) != 2 or declared == axes)


def _length_of_png(data: bytes) -> int:
    """Follow the chunks of the PNG with which `data` begins, up to its last."""
    offset = 8  # The signature comes first. A chunk is a length, a kind, data and a checksum.
    while offset < len(data):
        kind = data[offset + 4 : offset + 8]
        offset += 12 + int.from_bytes(data[offset : offset + 4], "big")
        if kind == b"IEND":
            break
    return offset


def _default_mapping(n_planes: int, n_channels: int) -> list[int]:
    """Say to which channel each plane adds, or -1. A single channel is the mean of the colours."""
    if n_channels == 1:
        return [0 if plane < 3 else -1 for plane in range(n_planes)]
    return [plane if plane < n_channels else -1 for plane in range(n_planes)]
