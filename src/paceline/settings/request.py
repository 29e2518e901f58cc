"""What the user asked for, and how its layers become settings. Later wins."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from paceline.base.errors import InputError, brief
from paceline.settings import references
from paceline.settings.config import Config, read_config
from paceline.settings.recipes import RECIPES, default_recipe, parse_recipe
from paceline.settings.schema import Settings, holds_not_repeatable, parse_settings, to_plain

DEFAULT_STEPS = 200_000

_POLICY = ("net_arch", "activation", "normalize_obs", "frame_stack")
"""The settings that saved weights depend on."""
_RUN = (*_POLICY, "normalize_reward", "env_kwargs", "max_episode_steps", "frame_skip", "seed")
"""The settings that stay as they are for the whole of a run."""


@dataclass(frozen=True, eq=False)
class Request:
    env: Any
    steps: int | None
    recipe: str | None
    given: dict[str, Any]
    """Parsed settings that take precedence over the recipe."""

    @classmethod
    def of(
        cls, env: Any, recipe: Any, config: Path | None, settings: Mapping[str, Any]
    ) -> "Request":
        file = Config() if config is None else read_config(config)
        env = file.env if env is None else env
        return cls(
            references.portable(env) if isinstance(env, str) else env,  # It may change folder.
            file.steps,
            file.recipe if recipe is None else parse_recipe(recipe),
            {**file.settings, **parse_settings(settings, also_known=("recipe", "config", "steps"))},
        )

    def settings(self, continuous: bool = False) -> Settings:
        """The recipe, then the given settings. `continuous` chooses the default recipe."""
        recipe = parse_settings(RECIPES[self.recipe or default_recipe(continuous)])
        return Settings(**{**recipe, **self.given})

    def resolve(self, continuous: bool, n_envs: int) -> tuple[str, Settings]:
        """The recipe's name and the final settings, once the environments are open."""
        settings = replace(self.settings(continuous), n_envs=n_envs)
        if self.given.get("n_envs", n_envs) != n_envs:
            raise InputError(
                f"n_envs={self.given['n_envs']}, but env is a vector of {n_envs}. Leave n_envs out."
            )
        size = settings.n_steps * n_envs
        if settings.batch_size > size:
            warnings.warn(
                f"batch_size={settings.batch_size} is more than a rollout's "
                f"n_steps * n_envs = {size} samples, so it is lowered to {size}.",
                stacklevel=4,
            )
            settings = replace(settings, batch_size=size)
        return self.recipe or default_recipe(continuous), settings

    def resuming(self, saved: Config, env_name: str | None) -> "Request":
        """Take what was not asked for from a run. `env_name` is the stored name of our `env`."""
        changes = self._changes(saved, _RUN)
        if self.recipe not in (None, saved.recipe):
            changes.insert(0, f"recipe was {saved.recipe} and is now {self.recipe}")
        if env_name and saved.env and not _may_be_same_env(saved.env, env_name):
            changes.insert(0, f"the environment was {saved.env} and is now {env_name}")
        refuse_changes("Cannot resume the run", changes)
        given = {name: value for name, value in self.given.items() if name != "seed"}
        env = saved.env if self.env is None else self.env
        return Request(env, self.steps or saved.steps, saved.recipe, {**saved.settings, **given})

    def loading(self, saved: Config, env_name: str | None, is_instance: bool) -> "Request":
        """Take what was not asked for from a saved policy, as far as it applies to our `env`."""
        refuse_changes("Cannot load the policy", self._changes(saved, _POLICY))
        inherited = dict(saved.settings)
        if env_name is not None and not _is_same_env(saved.env or "", env_name):
            inherited["env_kwargs"] = {}
            if not _may_be_same_env(saved.env or "", env_name):
                inherited["max_episode_steps"] = None
        if is_instance:
            for name in ("n_envs", "env_kwargs", "workers", "overlap", "step_timeout"):
                inherited.pop(name, None)
        recipe = (
            "sb3"
            if is_instance and "n_envs" in RECIPES.get(saved.recipe or "", {})
            else saved.recipe
        )
        return Request(self.env, None, recipe, {**inherited, **self.given})

    def _changes(self, saved: Config, names: tuple[str, ...]) -> list[str]:
        before, now = to_plain(Settings(**saved.settings)), to_plain(Settings(**self.given))
        return [
            f"{name} was {brief(before[name])} and is now {brief(now[name])}"
            for name in names
            if name in self.given
            and before[name] != now[name]
            and (name, now[name]) != ("seed", None)
            and not holds_not_repeatable(before[name])
        ]


def refuse_changes(action: str, changes: list[str]) -> None:
    if changes:
        raise InputError(f"{action}: {'; '.join(changes)}.")


def _may_be_same_env(first: str, second: str) -> bool:
    """An id, and a function or an instance, can only be compared once they are open."""
    if references.is_not_repeatable(first) or references.is_not_repeatable(second):
        return True
    if references.is_reference(first) != references.is_reference(second):
        return True
    return _is_same_env(first, second)


def _is_same_env(first: str, second: str) -> bool:
    return _identity(first) == _identity(second)


def _identity(name: str) -> str:
    """A name without what changes when a project moves or is spelled another way."""
    place, _, last = name.rpartition(":")
    if references.is_reference(name):
        return f"{Path(place).name.removesuffix('.py').rpartition('.')[2]}:{last}"
    return last.removesuffix("-v0") if last.startswith("dm_control/") else last
