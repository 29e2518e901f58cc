"""Find the environment that a name stands for, and make one that Gymnasium has registered."""

import contextlib
import functools
import importlib.util
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from paceline.base.errors import InputError, did_you_mean, missing_extra, require_extra, short_repr
from paceline.base.paths import as_path
from paceline.base.text import read_text
from paceline.envs.adapters import dm_control
from paceline.envs.adapters.headless import choose_renderer
from paceline.envs.adapters.installed import package_that_registers
from paceline.settings import references

_GYMNASIUM_OPTIONS = ("max_episode_steps", "disable_env_checker")
"""The arguments that `gym.make` uses itself, and does not pass on to the environment."""
_EXTRA_FOR_PACKAGE = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}


def look_up(name: str) -> Callable[..., Any] | EnvSpec:
    """Return a registered environment's spec, or a function that makes the environment.

    `name` is a Gymnasium id, `module:id`, `module:function`, `file.py:function` or a task of
    dm_control. An id without a version stands for the latest version.
    """
    if name == references.UNKNOWN_ENV:
        raise InputError("This policy names no environment. Give one with --env, or as env=.")
    if references.is_not_repeatable(name):
        raise InputError(
            f"The environment could not be stored: {name}. Pass it again as env=, or name it with "
            "--env, as an id or as file.py:name."
        )
    if dm_control.is_task(name):
        return functools.partial(dm_control.DmControl, name)
    if name.endswith(".py"):
        example = f"{name}:{_guess_name_in_file(name)}"
        raise InputError(f"Name the function or class in the file too, as in {example}")
    module_name, _, short_name = name.rpartition(":")
    if module_name.startswith("mpe2."):
        require_extra(name, "mpe", "mpe2")
    if module_name:
        module = references.load_module(module_name)  # Importing it may register the id.
        if short_name not in gym.registry and references.is_reference(name):
            is_id_without_version = any(spec.name == short_name for spec in gym.registry.values())
            if hasattr(module, short_name) or not is_id_without_version:
                return references.find(name)  # type: ignore[no-any-return]
    if short_name in gym.registry:
        return gym.registry[short_name]
    versions = [
        spec for spec in gym.registry.values() if spec.id == f"{short_name}-v{spec.version}"
    ]
    if versions:
        return max(versions, key=lambda spec: spec.version or 0)
    if "/" in short_name and (maker := _registered_with_pettingzoo(short_name)):
        return maker
    package = package_that_registers(short_name)
    if package is not None:
        raise InputError(
            f"There is no environment {short_repr(short_name)} until {package} is imported. Name "
            f"it as {package}:{short_name}."
        )
    advice = (
        did_you_mean(short_name, gym.registry)
        or " For your own, give module:id, module:function or file.py:function."
    )
    if re.fullmatch(r"\w+(\.\w+)+_v\d+", name):
        advice = f" Name the module's function too: {name}:parallel_env, or {name}:env."
    if name.endswith((".x86_64", ".exe", ".app")):
        advice = f" A Unity build is named {references.UNITY}{name}."
    raise InputError(f"There is no environment {short_repr(short_name)}.{advice}")


def _registered_with_pettingzoo(name: str) -> Callable[..., Any] | None:
    """Return a function that makes the environment, in the parallel API if it has that."""
    if importlib.util.find_spec("pettingzoo") is None:
        return None
    pettingzoo = importlib.import_module("pettingzoo")
    for api in ("parallel", "aec"):
        if name in getattr(pettingzoo, f"{api}_registry", ()):  # Older versions have no registry.
            return functools.partial(pettingzoo.make, api, name)
    return None


def _guess_name_in_file(file: str) -> str:
    """Return the name of the first environment class in the file's text, or an example name."""
    path = as_path(file, "env")
    if path.is_file():
        match = re.search(r"^class (\w+)\(.*Env\b", read_text(path, 10**7), re.MULTILINE)
        if match:
            return match[1]
    return "make_env"


def make_registered(
    spec: EnvSpec, kwargs: Mapping[str, Any], max_episode_steps: int | None, skip_order_check: bool
) -> Any:
    """Make a registered environment with `gym.make`.

    `skip_order_check` leaves out Gymnasium's wrapper that refuses a step before the first reset.
    """
    if "mujoco" in str(spec.entry_point) and kwargs.get("render_mode") != "human":
        choose_renderer()
    env_kwargs = {key: value for key, value in kwargs.items() if key not in _GYMNASIUM_OPTIONS}
    check_arguments(creator_of(spec), {**spec.kwargs, **env_kwargs}, spec.id)
    # Gymnasium's checker would report a malformed result before paceline does, with less detail.
    options = {"disable_env_checker": True, **kwargs}
    options.setdefault("max_episode_steps", max_episode_steps)
    spec_or_id = replace(spec, order_enforce=False) if skip_order_check else spec.id
    with _explain_missing_packages(spec):
        return gym.make(spec_or_id, **options)


def make_registered_vector(
    maker: object, kwargs: dict[str, Any], max_episode_steps: int | None, n_envs: int
) -> Any:
    """Make the vector environment that is registered for an id. `maker` is from `look_up`."""
    if not isinstance(maker, EnvSpec) or maker.vector_entry_point is None:
        subject = f"{maker.id} has none" if isinstance(maker, EnvSpec) else "env is not an id"
        raise InputError(
            f"vectorized takes an id's registered vector environment, but {subject}. Leave "
            "vectorized out."
        )
    if max_episode_steps is not None:
        kwargs = {"max_episode_steps": max_episode_steps, **kwargs}
    entry_point: Any = maker.vector_entry_point
    creator = creator_of(replace(maker, entry_point=entry_point))
    check_arguments(creator, {**maker.kwargs, **kwargs, "num_envs": n_envs}, maker.id)
    return gym.make_vec(maker.id, n_envs, vectorization_mode="vector_entry_point", **kwargs)


def creator_of(spec: EnvSpec) -> Callable[..., Any]:
    """Import and return the class or the function that makes a registered environment."""
    entry = spec.entry_point
    if entry is None:
        raise InputError(f"{spec.id} is registered without an entry point.")
    with _explain_missing_packages(spec):
        return load_env_creator(entry) if isinstance(entry, str) else entry


@contextlib.contextmanager
def _explain_missing_packages(spec: EnvSpec) -> Iterator[None]:
    """Replace Gymnasium's error for a missing package with one that names the extra to install."""
    try:
        yield
    except gym.error.DependencyNotInstalled as error:
        for package, extra in _EXTRA_FOR_PACKAGE.items():
            if str(spec.entry_point).startswith(package):
                raise missing_extra(spec.id, extra) from None
        raise InputError(f"{spec.id} cannot be made: {error}") from None


def check_arguments(function: Callable[..., Any], kwargs: Mapping[str, Any], name: str) -> None:
    """Refuse `kwargs` if `function` cannot be called with them.

    They are checked before the call, so that a `TypeError` from inside the function is not
    mistaken for a wrong argument.
    """
    if problem := explain_arguments(function, kwargs):
        raise InputError(
            f"{name} cannot be made with env_kwargs={short_repr(dict(kwargs))}: {problem}"
        )


@contextlib.contextmanager
def refusing_unknown_keywords(maker: Any, kwargs: Mapping[str, Any], name: str) -> Iterator[None]:
    """PettingZoo's functions take any keyword and pass it on, so only calling them shows a typo."""
    try:
        yield
    except TypeError as error:
        unknown = [key for key in kwargs if f"unexpected keyword argument {key!r}" in str(error)]
        if not (unknown and is_from_pettingzoo(maker)):
            raise
        raise InputError(
            f"{name} cannot be made with env_kwargs={short_repr(dict(kwargs))}: it has no argument "
            f"{unknown[0]!r}."
        ) from None


def is_from_pettingzoo(maker: Any) -> bool:
    module = getattr(getattr(maker, "func", maker), "__module__", "")
    return str(module).startswith(("pettingzoo.", "mpe2."))


def explain_arguments(function: Any, kwargs: Mapping[str, Any], *args: Any) -> str | None:
    """Say why `function` cannot be called with these arguments, or return None if it can."""
    signature = signature_of(function)
    if signature is None:
        return None
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        unknown = [key for key in kwargs if key not in signature.parameters]
        return f"{error}.{did_you_mean(unknown[0], signature.parameters) if unknown else ''}"
    return None


def signature_of(function: Callable[..., Any]) -> inspect.Signature | None:
    """Return the signature of `function`, or None for a compiled one that does not give it."""
    try:
        return inspect.signature(function)
    except ValueError:
        return None
