"""TensorBoard event files, under SB3's tags. TensorBoard's own writers would start threads."""

import os
import socket
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from paceline.base.files import reporting_write_errors
from paceline.runs.metrics import is_number

_SAME_NAME_IN_SB3 = (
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
    **{name: f"train/{name}" for name in _SAME_NAME_IN_SB3},
}
_OFF_POLICY_TAGS = {
    **_TAGS,
    **{
        name: f"train/{name}"
        for name in ("actor_loss", "critic_loss", "ent_coef_loss", "loss", "n_updates")
    },
    "exploration_rate": "rollout/exploration_rate",
}
"""The tags of the rows that count `n_updates`. In PPO's rows, these names are the user's own."""


def tagged(row: Mapping[str, Any]) -> dict[str, float]:
    """Return a row's numbers under SB3's tags. The keys that the user added stay as they are."""
    scalars = {name: _to_scalar(value) for name, value in row.items() if name != "steps"}
    tags = _OFF_POLICY_TAGS if "n_updates" in row and "policy_loss" not in row else _TAGS
    numbers = {tags.get(name, name): value for name, value in scalars.items() if is_number(value)}
    if tags is _TAGS and "entropy" in numbers:
        numbers["train/entropy_loss"] = -numbers.pop("entropy")
    return numbers


def _to_scalar(value: Any) -> Any:
    """Convert a NumPy or PyTorch scalar to a Python number, and leave other values alone."""
    return value.item() if getattr(value, "shape", None) == () else value


class EventFile:
    """A new event file in `folder`, for a run that starts or resumes at `steps`.

    Its first events tell TensorBoard to discard what earlier files hold beyond `steps`.
    """

    def __init__(self, folder: Path, steps: int) -> None:
        from tensorboard.compat.proto import event_pb2
        from tensorboard.summary.writer.record_writer import RecordWriter

        self._event_class = event_pb2.Event
        name = f"events.out.tfevents.{time.time():.6f}.{socket.gethostname()}.{os.getpid()}"
        self._path = folder / name
        with reporting_write_errors(self._path):
            folder.mkdir(exist_ok=True)
            self._writer = RecordWriter(self._path.open("xb"))
        self._write(file_version="brain.Event:2")
        self._write(step=steps + 1, session_log={"status": event_pb2.SessionLog.START})

    def log(self, row: Mapping[str, Any]) -> None:
        values = [{"tag": str(tag), "simple_value": value} for tag, value in tagged(row).items()]
        self._write(step=row["steps"], summary={"value": values})

    def _write(self, **fields: Any) -> None:
        with reporting_write_errors(self._path):
            self._writer.write(
                self._event_class(wall_time=time.time(), **fields).SerializeToString()
            )
            self._writer.flush()

    def close(self) -> None:
        with reporting_write_errors(self._path):
            self._writer.close()
