"""Find the environment that a name stands for."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from paceline.base.errors import InputError, brief, did_you_mean, missing_extra
from paceline.envs.adapters import dm_control
from paceline.envs.headless import choose_renderer
from paceline.settings import references

_GYMNASIUM_OPTIONS = ("max_episode_steps", "disable_env_checker")
_EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}


def look_up(name: str) -> Callable[..., Any] | gym.envs.registration.EnvSpec:
    """Return a registered environment's spec, or a function that makes the environment."""
    if references.is_not_repeatable(name):
        raise InputError(
            f"The environment could not be stored: {name}. Pass it again, as env= or --env."
        )
    if name.startswith(dm_control.PREFIX) and name not in gym.registry:
        return functools.partial(dm_control.DmControl, name)
    place, _, last = name.rpartition(":")
    if name.endswith(".py"):
        raise InputError(f"Name the function or class in the file too, as in {name}:make_env")
    if place:
        module = references.load_module(place)
        if last not in gym.registry and references.is_reference(name):
            has_versions = any(spec.name == last for spec in gym.registry.values())
            if hasattr(module, last) or not has_versions:
                return references.find(name)  # type: ignore[no-any-return]
    if last in gym.registry:
        return gym.registry[last]
    versions = [spec for spec in gym.registry.values() if spec.id == f"{last}-v{spec.version}"]
    if versions:
        return max(versions, key=lambda spec: spec.version or 0)
    raise InputError(
        f"There is no environment {brief(last)}."
        + (
            did_you_mean(last, gym.registry)
            or " For your own, give module:id, module:function or file.py:function."
        )
    )


def make_registered(
    spec: gym.envs.registration.EnvSpec, kwargs: Mapping[str, Any], max_episode_steps: int | None
) -> Any:
    entry = spec.entry_point
    if "mujoco" in str(entry) and kwargs.get("render_mode") != "human":
        choose_renderer()
    try:
        creator = load_env_creator(entry) if isinstance(entry, str) else entry
        if creator is None:
            raise InputError(f"{spec.id} is registered without an entry point.")
        own = {key: kwargs[key] for key in kwargs if key not in _GYMNASIUM_OPTIONS}
        check_arguments(creator, {**spec.kwargs, **own}, spec.id)
        # Gymnasium's checker would report a malformed result first, with less to go on.
        options = {"disable_env_checker": True, **kwargs}
        options.setdefault("max_episode_steps", max_episode_steps)
        return gym.make(spec.id, **options)
    except gym.error.DependencyNotInstalled as error:
        for package, extra in _EXTRAS.items():
            if str(entry).startswith(package):
                raise missing_extra(spec.id, extra) from None
        raise InputError(f"{spec.id} cannot be made: {error}") from None


def check_arguments(function: Callable[..., Any], kwargs: Mapping[str, Any], name: str) -> None:
    """Refuse arguments that `function` does not take, so that its own errors stay its own."""
    signature = signature_of(function)
    if signature is None:
        return
    try:
        signature.bind(**kwargs)
    except TypeError as error:
        unknown = [key for key in kwargs if key not in signature.parameters]
        nearest = did_you_mean(unknown[0], signature.parameters) if unknown else ""
        raise InputError(
            f"{name} cannot be made with env_kwargs={brief(dict(kwargs))}: {error}.{nearest}"
        ) from None


def signature_of(function: Callable[..., Any]) -> inspect.Signature | None:
    """None for a compiled function that does not publish one."""
    try:
        return inspect.signature(function)
    except ValueError:
        return None
