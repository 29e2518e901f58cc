"""Find the environment that a name stands for."""

import contextlib
import functools
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from paceline.base.errors import InputError, brief, did_you_mean, missing_extra
from paceline.base.paths import as_path
from paceline.base.text import read_text
from paceline.envs.adapters import dm_control
from paceline.envs.headless import choose_renderer
from paceline.settings import references

_GYMNASIUM_OPTIONS = ("max_episode_steps", "disable_env_checker")
_EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}


def _example(file: str) -> str:
    """With the file's own environment, if its text shows one."""
    path = as_path(file, "env")
    found = (
        re.search(r"^class (\w+)\(.*Env\b", read_text(path, 10**7), re.M)
        if path.is_file()
        else None
    )
    return f"{file}:{found[1] if found else 'make_env'}"


def look_up(name: str) -> Callable[..., Any] | EnvSpec:
    """Return a registered environment's spec, or a function that makes the environment."""
    if references.is_not_repeatable(name):
        raise InputError(
            f"The environment could not be stored: {name}. Pass it again as env=, or put it in a "
            "file and pass --env file.py:name."
        )
    if dm_control.is_task(name):
        return functools.partial(dm_control.DmControl, name)
    place, _, last = name.rpartition(":")
    if name.endswith(".py"):
        raise InputError(f"Name the function or class in the file too, as in {_example(name)}")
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
    spec: EnvSpec, kwargs: Mapping[str, Any], max_episode_steps: int | None, is_ours: bool
) -> Any:
    """With `is_ours` a reset is sure to come first, so the wrapper that checks that is left out."""
    if "mujoco" in str(spec.entry_point) and kwargs.get("render_mode") != "human":
        choose_renderer()
    own = {key: kwargs[key] for key in kwargs if key not in _GYMNASIUM_OPTIONS}
    check_arguments(creator_of(spec), {**spec.kwargs, **own}, spec.id)
    # Gymnasium's checker would report a malformed result first, with less to go on.
    options = {"disable_env_checker": True, **kwargs}
    options.setdefault("max_episode_steps", max_episode_steps)
    with _naming_extras(spec):
        return gym.make(replace(spec, order_enforce=False) if is_ours else spec.id, **options)


def creator_of(spec: EnvSpec) -> Callable[..., Any]:
    entry = spec.entry_point
    if entry is None:
        raise InputError(f"{spec.id} is registered without an entry point.")
    with _naming_extras(spec):
        return load_env_creator(entry) if isinstance(entry, str) else entry


@contextlib.contextmanager
def _naming_extras(spec: EnvSpec) -> Iterator[None]:
    try:
        yield
    except gym.error.DependencyNotInstalled as error:
        for package, extra in _EXTRAS.items():
            if str(spec.entry_point).startswith(package):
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
