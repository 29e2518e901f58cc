"""What the user asked for, and how its layers become settings. Later wins."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from paceline.base.errors import InputError, brief
from paceline.settings import references
from paceline.settings.config import Config, read_config
from paceline.settings.recipes import (
    ATARI_FRAMES,
    RECIPES,
    Kind,
    atari_game,
    beneath_every_recipe,
    default_recipe,
    parse_recipe,
)
from paceline.settings.schema import Settings, holds_not_repeatable, parse_settings, to_plain
from paceline.settings.structures import is_custom

DEFAULT_STEPS = 200_000

ATARI = ("sticky_actions", "terminal_on_life_loss", "noop_max", "fire_on_reset")

_POLICY = (
    *("net_arch", "activation", "encoder", "features_dim", "lstm_hidden_size", "shared"),
    *("normalize_obs", "frame_stack"),
)
"""The settings that saved weights depend on."""
_RUN = (
    *(*_POLICY, *ATARI, "normalize_reward", "clip_reward", "reward_scale"),
    *("env_kwargs", "max_episode_steps", "frame_skip", "seed"),
)
"""The settings that stay as they are for the whole of a run."""
_UNKNOWN_KIND = Kind()


@dataclass(frozen=True, eq=False)
class Request:
    env: Any
    steps: int | None
    recipe: str | None
    given: dict[str, Any]
    """Parsed settings that take precedence over the recipe."""
    rollout_size: int | None = None
    """Steps over all environments, which sets `n_steps` once their number is known."""
    notes: tuple[str, ...] = ()
    """How a foreign config file was understood."""
    ray: str | None = None
    """The address of the cluster that the workers run on."""

    @classmethod
    def of(
        cls,
        env: Any,
        recipe: Any,
        config: Path | None,
        settings: Mapping[str, Any],
        behavior: Any = None,
        ray: Any = None,
    ) -> "Request":
        if config is None and behavior is not None:
            raise InputError("behavior chooses within an ML-Agents file. Pass that as config.")
        file = Config() if config is None else read_config(config, behavior)
        env = file.env if env is None else env
        given = parse_settings(settings, also_known=("recipe", "config", "behavior", "steps"))
        return cls(
            references.portable(env) if isinstance(env, str) else env,  # It may change folder.
            file.steps,
            file.recipe if recipe is None else parse_recipe(recipe),
            {**file.settings, **given},
            None if "n_steps" in given else file.rollout_size,
            file.notes,
            ray,
        )

    def recipe_name(self, kind: Kind = _UNKNOWN_KIND) -> str:
        return self.recipe or default_recipe(self.env, kind)

    def settings(self, kind: Kind = _UNKNOWN_KIND) -> Settings:
        """What the kind of environment calls for, then the recipe, then the given settings."""
        beneath = {**beneath_every_recipe(self.env, kind), **RECIPES[self.recipe_name(kind)]}
        return Settings(**{**parse_settings(beneath), **self.given})

    def resolve(self, kind: Kind, n_envs: int) -> Settings:
        """The final settings, once the environments are open."""
        settings = replace(self.settings(kind), n_envs=n_envs)
        if self.rollout_size is not None:
            settings = replace(settings, n_steps=-(-self.rollout_size // n_envs))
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
        return settings

    def resuming(self, saved: Config, env_name: str | None) -> "Request":
        """Take what was not asked for from a run. `env_name` is the stored name of our `env`."""
        changes = self._changes(saved, _RUN)
        if self.recipe not in (None, saved.recipe):
            changes.insert(0, f"recipe was {saved.recipe} and is now {self.recipe}")
        if env_name and saved.env and not _may_be_same_env(saved.env, env_name):
            changes.insert(0, f"the environment was {saved.env} and is now {env_name}")
        advice = " To train its policy further with that change, use PPO.load and a new folder."
        refuse_changes(
            "Cannot resume the run", changes, advice * (not self._changes(saved, _POLICY))
        )
        given = {name: value for name, value in self.given.items() if name != "seed"}
        env = saved.env if self.env is None else self.env
        steps, given = self.steps or saved.steps, {**saved.settings, **given}
        return replace(self, env=env, steps=steps, recipe=saved.recipe, given=given)

    def loading(self, saved: Config, env_name: str | None, is_instance: bool) -> "Request":
        """Take what was not asked for from a saved policy, as far as it applies to our `env`."""
        refuse_changes("Cannot load the policy", self._changes(saved, _POLICY))
        inherited = dict(saved.settings)
        if env_name is not None and not _is_same_env(saved.env or "", env_name):
            inherited["env_kwargs"] = {}
            if not _may_be_same_env(saved.env or "", env_name):
                inherited["max_episode_steps"] = None
        if env_name is not None and bool(atari_game(saved.env)) != bool(atari_game(env_name)):
            # A game that the user made comes with its wrappers, and counts its limit in steps.
            for name in (*ATARI, *ATARI_FRAMES, "max_episode_steps"):
                inherited.pop(name, None)
        if self.env is not None:  # These were for the run's own folder and environment.
            inherited |= dict.fromkeys(("eval_every", "eval_env", "save_every"))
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
            # A module may have moved. Whether it is the same shows when it gets its weights.
            and not (name == "encoder" and is_custom(before[name]) and is_custom(now[name]))
        ]


def refuse_changes(action: str, changes: list[str], advice: str = "") -> None:
    if changes:
        raise InputError(f"{action}: {'; '.join(changes)}.{advice}")


def _may_be_same_env(first: str, second: str) -> bool:
    """An id, and a function or an instance, can only be compared once they are open."""
    if references.is_not_repeatable(first) or references.is_not_repeatable(second):
        return True
    if references.is_reference(first) != references.is_reference(second):
        return True
    return _is_same_env(first, second)


def _is_same_env(first: str, second: str) -> bool:
    return identity(first) == identity(second)


def identity(name: str) -> str:
    """A name without what changes when a project moves or is spelled another way."""
    place, _, last = name.rpartition(":")
    if game := atari_game(name):
        return f"ALE/{game}-v5"
    if references.is_reference(name):
        return f"{Path(place).name.removesuffix('.py').rpartition('.')[2]}:{last}"
    return last.removesuffix("-v0") if last.startswith("dm_control/") else last
