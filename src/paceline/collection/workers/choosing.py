"""Decide how many workers `workers=auto` stands for."""

import pickle

import cloudpickle

from paceline.base.errors import InputError
from paceline.base.warnings import warn
from paceline.envs.make import EnvSource
from paceline.envs.random_play import seconds_per_step
from paceline.settings.common import Settings
from paceline.timing.system import usable_cores

_TRIAL_S = 0.02
_MIN_STEP_S = 20e-6
"""With quicker steps, it takes a long run to repay the half second in which workers start."""
_EXCHANGE_S = 100e-6
"""Roughly what it costs to hear from one worker and to answer it."""


def choose_workers(source: EnvSource, settings: Settings, ray: str | None) -> int:
    """Return one worker for each core if that is faster, and otherwise as few as possible."""
    if ray is not None:
        raise InputError("workers=auto counts this machine's cores. With ray, give a number.")
    most = min(usable_cores(), settings.n_envs)
    # ale-py's vector has a thread for each core.
    is_one_vector = source.is_atari or settings.vectorized
    if most < 2 or is_one_vector or source.is_instance:
        return settings.n_workers
    if not _can_be_sent(source):
        warn(f"workers=auto takes no workers, because {source.label} cannot be pickled.")
        return settings.n_workers
    # A trial would start a Unity player twice, and nothing could stop a step that hangs in it.
    if source.is_unity or settings.step_timeout is not None:
        return most
    try:
        step_s = seconds_per_step(source, _TRIAL_S)
    except Exception as error:
        error.add_note(
            f"In a copy of {source.label} that workers=auto played at random, to time its step. "
            "A number of workers needs no such trial."
        )
        raise
    if step_s is None or step_s < _MIN_STEP_S:
        return settings.n_workers
    saved_s = step_s * settings.steps_between_updates * (1 - 1 / most)
    return most if saved_s > most * _EXCHANGE_S else settings.n_workers


def _can_be_sent(source: EnvSource) -> bool:
    try:
        cloudpickle.dumps(source)
    except (pickle.PicklingError, TypeError, RuntimeError):
        return False
    return True
