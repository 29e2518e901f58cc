"""TensorBoard event files, under SB3's tags. TensorBoard's own writers would start threads."""

import os
import socket
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from paceline.base.files import writing
from paceline.runs.metrics import is_number

_SAME = (
    *("approx_kl", "clip_fraction", "clip_range", "clip_range_vf", "explained_variance"),
    *("learning_rate", "value_loss", "std", "grad_norm", "ent_coef"),
)
_TAGS = {
    "mean_return": "rollout/ep_rew_mean",
    "mean_length": "rollout/ep_len_mean",
    "success_rate": "rollout/success_rate",
    "eval_mean_return": "eval/mean_reward",
    "eval_std_return": "eval/std_reward",
    "eval_mean_length": "eval/mean_ep_length",
    "eval_success_rate": "eval/success_rate",
    "steps_per_s": "time/fps",
    "wall_s": "time/time_elapsed",
    "iteration": "time/iterations",
    "episodes": "time/episodes",
    "policy_loss": "train/policy_gradient_loss",
    **{name: f"train/{name}" for name in _SAME},
}


def tagged(row: Mapping[str, Any]) -> dict[str, float]:
    """A row's numbers under SB3's tags. The user's own keys stay as they are."""
    plain = {name: _plain(value) for name, value in row.items() if name != "steps"}
    numbers = {_TAGS.get(name, name): value for name, value in plain.items() if is_number(value)}
    if "entropy" in numbers:
        numbers["train/entropy_loss"] = -numbers.pop("entropy")
    return numbers


def _plain(value: Any) -> Any:
    return value.item() if getattr(value, "shape", None) == () else value


class EventFile:
    """One more file in `folder`. TensorBoard forgets what earlier ones hold beyond `steps`."""

    def __init__(self, folder: Path, steps: int) -> None:
        from tensorboard.compat.proto import event_pb2
        from tensorboard.summary.writer.record_writer import RecordWriter

        self._event = event_pb2.Event
        name = f"events.out.tfevents.{time.time():.6f}.{socket.gethostname()}.{os.getpid()}"
        self._path = folder / name
        with writing(self._path):
            folder.mkdir(exist_ok=True)
            self._writer = RecordWriter(self._path.open("xb"))
        self._write(file_version="brain.Event:2")
        self._write(step=steps + 1, session_log={"status": event_pb2.SessionLog.START})

    def log(self, row: Mapping[str, Any]) -> None:
        values = [{"tag": str(tag), "simple_value": value} for tag, value in tagged(row).items()]
        self._write(step=row["steps"], summary={"value": values})

    def _write(self, **fields: Any) -> None:
        with writing(self._path):
            self._writer.write(self._event(wall_time=time.time(), **fields).SerializeToString())
            self._writer.flush()

    def close(self) -> None:
        with writing(self._path):
            self._writer.close()
