"""What travels beside the steps: engine settings and parameters to Unity, and its statistics.

A message is a channel's UUID, an int32 length and a payload. All numbers are little-endian.
"""

import struct
from collections.abc import Iterator, Mapping
from uuid import UUID

from paceline.envs.agents.statistics import Statistics
from paceline.envs.unity.messages import ProtocolError
from paceline.settings.unity.options import PlayerOptions
from paceline.settings.unity.parameters import MAX_PARAMETERS, Sampler

_ENGINE = UUID("e951342c-4f7e-11ea-b238-784f4387d1f7").bytes_le
_PARAMETERS = UUID("534c891e-810f-11ea-a9d0-822485860400").bytes_le
_STATISTICS = UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520").bytes_le
_HEADER = struct.Struct("<16si")

_RESOLUTION, _QUALITY, _TIME_SCALE, _TARGET_FRAME_RATE, _CAPTURE_FRAME_RATE = range(5)
_CONSTANT, _SAMPLER = range(2)
_SAMPLER_CODES = {"uniform": 0, "gaussian": 1, "multirangeuniform": 2}
# The last is a histogram, of which the mean is kept.
_AGGREGATIONS = {0: "mean", 1: "latest", 2: "sum", 3: "mean"}


class SideChannels:
    """Holds the messages for one player until its next step. `seed` seeds its samplers."""

    def __init__(self, options: PlayerOptions, seed: int) -> None:
        self.statistics = Statistics()
        self._options = options
        self._seed = seed
        self._samplers: dict[str, Sampler] = {}
        self._outgoing = b""

    def set_env_parameters(self, samplers: Mapping[str, Sampler]) -> None:
        """Only what has changed is sent, since sending a sampler starts its numbers again."""
        for number, (name, sampler) in enumerate(samplers.items()):
            if self._samplers.get(name) != sampler:
                self._samplers[name] = sampler
                seed = (self._seed * MAX_PARAMETERS + number) % 2**31
                self._send(_PARAMETERS, _parameter(name, sampler, seed))

    def begin(self) -> None:
        """Start again with all that a new player has to be told."""
        options, samplers = self._options, self._samplers
        self._outgoing = b""
        self._send(_ENGINE, struct.pack("<iii", _RESOLUTION, options.width, options.height))
        self._send(_ENGINE, struct.pack("<ii", _QUALITY, options.quality_level))
        self._send(_ENGINE, struct.pack("<if", _TIME_SCALE, options.time_scale))
        self._send(_ENGINE, struct.pack("<ii", _TARGET_FRAME_RATE, options.target_frame_rate))
        self._send(_ENGINE, struct.pack("<ii", _CAPTURE_FRAME_RATE, options.capture_frame_rate))
        self._samplers = {}
        self.set_env_parameters(samplers)

    def _send(self, channel: bytes, payload: bytes) -> None:
        self._outgoing += _HEADER.pack(channel, len(payload)) + payload

    def take_outgoing(self) -> bytes:
        outgoing = self._outgoing
        self._outgoing = b""
        return outgoing

    def read(self, data: bytes) -> None:
        """Keep the statistics. The messages of a game's own channels are not for us."""
        try:
            for channel, payload in _split(data):
                if channel == _STATISTICS:
                    self._read_statistic(payload)
        except struct.error:
            raise ProtocolError("a side channel's message is cut off") from None

    def _read_statistic(self, payload: bytes) -> None:
        (length,) = struct.unpack_from("<I", payload)
        name, value = struct.unpack_from(f"<{length}sf", payload, 4)
        # The first versions of ML-Agents send no aggregation.
        code = int.from_bytes(payload[8 + length : 12 + length], "little")
        if code not in _AGGREGATIONS:
            raise ProtocolError(f"a statistic has the unknown aggregation {code}")
        self.statistics.add(name.decode("ascii", "replace"), value, _AGGREGATIONS[code])


def _split(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    offset = 0
    while offset < len(data):
        channel, length = _HEADER.unpack_from(data, offset)
        (payload,) = struct.unpack_from(f"{length}s", data, offset + _HEADER.size)
        offset += _HEADER.size + length
        yield channel, payload


def _parameter(name: str, sampler: Sampler, default_seed: int) -> bytes:
    key = struct.pack("<i", len(name)) + name.encode("ascii")
    numbers = struct.pack(f"<{len(sampler.numbers)}f", *sampler.numbers)
    if sampler.kind == "constant":
        return key + struct.pack("<i", _CONSTANT) + numbers
    if sampler.kind == "multirangeuniform":
        numbers = struct.pack("<i", len(sampler.numbers)) + numbers
    seed = default_seed if sampler.seed is None else sampler.seed
    return key + struct.pack("<iii", _SAMPLER, seed, _SAMPLER_CODES[sampler.kind]) + numbers
