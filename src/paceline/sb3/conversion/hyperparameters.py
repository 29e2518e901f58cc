"""Carry the settings that SB3 and paceline share, so that training goes on as it was."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from stable_baselines3.common import noise

from paceline.base.warnings import warn
from paceline.settings.common import Settings
from paceline.settings.fields import to_plain
from paceline.settings.off_policy import OffPolicySettings
from paceline.settings.schedules import curve_of
from paceline.settings.schema import Schema
from paceline.settings.structures import SAME
from paceline.settings.values import Expected, real

_SCHEDULES = {"learning_rate": "lr_schedule", "clip_range": "clip_schedule", "clip_range_vf": None}
"""The settings that SB3 takes a function for, and the setting that gives each one's shape."""
_NOT_CARRIED = ("seed", "device")
_NOISES = {
    "normal": noise.NormalActionNoise,
    "ornstein-uhlenbeck": noise.OrnsteinUhlenbeckActionNoise,
}


def _shared_names(sb3_class: type, schema: Schema) -> list[str]:
    parameters = inspect.signature(sb3_class).parameters
    return [name for name in schema.fields if name in parameters and name not in _NOT_CARRIED]


def settings_of(model: Any, sb3_class: type, schema: Schema) -> dict[str, Any]:
    """Return parsed settings. One that cannot cross is left at its default, with a warning."""
    given: dict[str, Any] = {"n_envs": model.n_envs}
    for name in _shared_names(sb3_class, schema):
        value = getattr(model, name)
        try:
            ours = _our_settings(name, value)
            given |= {name: schema.fields[name].parser(each) for name, each in ours.items()}
        except Expected as expected:
            warn(
                f"{name} does not cross, because here it must be {expected.rule}. The actions are "
                f"the same, but further training takes {name}={schema.fields[name].default_text}."
            )
    return given


def _our_settings(name: str, value: Any) -> dict[str, Any]:
    if name in _SCHEDULES and callable(value):
        return _straight_line(name, value)
    if name == "train_freq":
        return {name: (value.frequency, value.unit.value)}
    if name == "action_noise" and value is not None:
        process = getattr(value, "base_noise", value)
        kinds = [kind for kind, noise_class in _NOISES.items() if type(process) is noise_class]
        if not kinds or np.any(process._mu) or np.ptp(process._sigma):
            raise Expected("normal or Ornstein-Uhlenbeck noise, with a mean of 0 and one sigma")
        return {name: f"{kinds[0]} {np.ravel(process._sigma)[0]:.7g}"}
    return {name: value}


def _straight_line(name: str, schedule: Callable[[float], float]) -> dict[str, Any]:
    values = np.array([float(schedule(remaining)) for remaining in np.linspace(1, 0, 11).tolist()])
    start, end = values[[0, -1]].tolist()
    shape_name = _SCHEDULES[name]
    if not np.ptp(values):
        return {name: start}
    if shape_name is None or not np.allclose(values, np.linspace(start, end, 11), 1e-6, 1e-12):
        raise Expected("constant" if shape_name is None else "constant or linear")
    return {name: start, shape_name: f"linear to {end!r}" if end else "linear"}


def sb3_arguments(settings: Settings, sb3_class: type, schema: Schema, venv: Any) -> dict[str, Any]:
    """The arguments of SB3's constructor, apart from the policy and the environment."""
    arguments = {name: getattr(settings, name) for name in _shared_names(sb3_class, schema)}
    is_same_clip = arguments.get("clip_range_vf") == SAME
    for name, shape_name in _SCHEDULES.items():
        if arguments.get(name) not in (None, SAME):
            arguments[name] = _sb3_schedule(curve_of(settings, name, shape_name, real(0)))
    if is_same_clip:
        arguments["clip_range_vf"] = arguments["clip_range"]
    if not isinstance(settings, OffPolicySettings):
        arguments["ent_coef"] = curve_of(settings, "ent_coef", "ent_schedule", real())(1.0)
        # A rollout keeps its size, though the model may have another number of environments.
        arguments["n_steps"] = max(2, arguments["n_steps"] * settings.n_envs // venv.num_envs)
        arguments["batch_size"] = max(2, arguments["batch_size"])
        return arguments
    arguments["gradient_steps"] = 0
    if settings.updates_per_step:  # That ratio stays, whatever the number of environments.
        per_vector_step = settings.updates_per_step * venv.num_envs
        updates = max(1, round(per_vector_step * settings.train_freq))
        steps = max(1, round(updates / per_vector_step))
        arguments |= {"gradient_steps": updates, "train_freq": steps}
    if arguments.get("target_entropy", "auto") is None:
        arguments["target_entropy"] = "auto"
    if arguments.get("action_noise") is not None:
        kind, sigma = arguments["action_noise"].split()
        mean = np.zeros(venv.action_space.shape)
        arguments["action_noise"] = _NOISES[kind](mean, mean + float(sigma))
    return arguments


def changed_settings(settings: Settings, schema: Schema, names: Iterable[str]) -> list[str]:
    """Those of the settings `names` that the algorithm has, and that differ from SB3's default."""
    ours, defaults = to_plain(settings), schema.plain({})
    return [name for name in names if ours.get(name) != defaults.get(name)]


def _sb3_schedule(curve: Callable[[float], float]) -> Any:
    """Return a number, or a function that a zip can hold without any code of paceline's."""
    # The curve is only sampled, since a function of the user's may be wrapped in one of ours.
    values = [float(curve(remaining / 100)) for remaining in range(101)]
    if len(set(values)) == 1:
        return values[0]

    def schedule(remaining: float) -> float:
        position = min(max(remaining, 0.0), 1.0) * 100
        index = min(int(position), 99)
        return values[index] + (values[index + 1] - values[index]) * (position - index)

    return schedule
