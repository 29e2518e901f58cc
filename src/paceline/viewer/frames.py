"""Answer the page's requests for a recording's frames."""

from typing import Any, NamedTuple

from paceline.runs.frames.reader import Frame, Recording
from paceline.viewer.states import Detail, state_json

_HISTORY_FRAMES = 240
_HISTORY_BYTES = 64_000_000
_LIVE_HISTORY_BYTES = 500_000
_TRAIL_FRAMES = 60
_TRAIL_BYTES = 1_000_000
_MAX_JSON_BYTES = 4_000_000


class FrameRequest(NamedTuple):
    """Asks for the first frame of `episode`, or else for frame `number`, or else for the newest."""

    number: int | None
    episode: int | None
    known_id: str | None
    """The id of the frame that the page already has. Its state need not be sent again."""
    is_paused: bool
    """A paused page needs no frame, unless another `Stream` has opened the folder since."""


def frame_at(recording: Recording, request: FrameRequest) -> dict[str, Any]:
    """Return the range of frames that the recording has, and the frame that was asked for."""
    on_disk = recording.refresh()
    data: dict[str, Any] = {"fps": recording.info.fps, "first": on_disk.start, "end": on_disk.stop}
    if not on_disk:
        return data
    newest = recording.frame(on_disk[-1])
    data["episodes"] = [recording.first_episode(), newest.episode]
    take = recording.info.take
    if request.is_paused and (request.known_id or "").startswith(f"{take}-"):
        return data
    number = request.number
    if request.episode is not None:
        number = recording.start_time_of(min(request.episode, newest.episode))
    frame = newest if number is None else recording.frame(number)
    data |= {"number": frame.number, "episode": frame.episode, "static": _static_id(frame)}
    data |= {"take": take, "id": f"{take}-{frame.number}"}
    if data["id"] != request.known_id:
        data["state"] = state_json(frame.state.load(), Detail.ALL)
    return data


def static_at(recording: Recording, number: int) -> dict[str, Any]:
    """Return the static layer that lies beneath that frame."""
    frame = recording.frame(number) if recording.refresh() else None
    if frame is None or frame.static is None:
        return {"static": None, "state": {}}
    return {"static": _static_id(frame), "state": state_json(frame.static.load(), Detail.ALL)}


def history_before(
    recording: Recording, number: int, first: int = 0, is_live: bool = False
) -> list[dict[str, Any]]:
    """Return the frames from `first` on that come just before `number`, for charts and trails.

    A live page asks with every frame that it shows. It gets none if they are too large, so that
    watching takes little from the simulation.
    """
    on_disk = recording.refresh()
    numbers = range(max(on_disk.start, first, number - _HISTORY_FRAMES), min(number, on_disk.stop))
    expected_bytes = len(numbers) * recording.frame(numbers[-1]).state.size if numbers else 0
    if is_live and expected_bytes > _LIVE_HISTORY_BYTES:
        return []
    frames: list[dict[str, Any]] = []
    stored_bytes = 0
    json_bytes = 0
    for frame in map(recording.frame, reversed(numbers)):
        stored_bytes += frame.state.size
        if stored_bytes > _HISTORY_BYTES or json_bytes > _MAX_JSON_BYTES:
            break
        is_in_trails = not is_live and len(frames) < _TRAIL_FRAMES and json_bytes < _TRAIL_BYTES
        state = state_json(frame.state.load(), Detail.THINGS if is_in_trails else Detail.NUMBERS)
        json_bytes += len(state)
        frames.append({"number": frame.number, "episode": frame.episode, "state": state})
    return frames[::-1]


def _static_id(frame: Frame) -> int | None:
    return None if frame.static is None else frame.static.record.tag
