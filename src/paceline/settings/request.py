"""What the user asked for, and how that becomes the settings of a run.

Settings come in layers, of which the later wins: the defaults, what the kind of environment calls
for, the recipe, the config file, and the arguments or flags.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from paceline.base.errors import InputError, short_repr
from paceline.base.warnings import warn
from paceline.settings import references
from paceline.settings.common import ATARI_SETTINGS, Settings
from paceline.settings.config import Config, read_optional_config
from paceline.settings.fields import holds_not_repeatable, to_plain
from paceline.settings.multi_agent import ANY_OTHER
from paceline.settings.recipes import (
    ATARI_FRAMES,
    PLAIN_RECIPE,
    EnvKind,
    atari_game,
    frame_defaults,
)
from paceline.settings.schema import Schema
from paceline.settings.structures import is_custom

DEFAULT_STEPS = 200_000

# Saved weights depend on these, and on the schema's `network_settings`.
_FIXED_FOR_A_POLICY = ("normalize_obs", "clip_obs", "frame_stack")
# These too stay as they are for the whole of a run.
_FIXED_FOR_A_RUN = (
    *ATARI_SETTINGS,
    "normalize_reward",
    "clip_reward",
    "reward_limit",
    "reward_scale",
    "env_kwargs",
    "wrappers",
    "obs_keys",
    "vectorized",
    "max_episode_steps",
    "frame_skip",
    "fixed",
    "seed",
)
# A run on several players can go on in the Editor, of which there is only one.
_FOR_THE_EDITOR = {"n_envs": 1, "workers": 0, "eval_every": None}
_UNKNOWN_KIND = EnvKind()
_CONFIG_ADVICE = "Use {agent}(config=...)."


@dataclass(frozen=True, eq=False)
class Request:
    """The user's choices, before the environment is open."""

    schema: Schema
    env: Any
    given: dict[str, Any] = field(default_factory=dict)
    """The parsed settings that take precedence over the recipe."""
    recipe: str | None = None
    steps: int | None = None
    rollout_size: int | None = None
    """An ML-Agents file's steps of a rollout, over all environments."""
    behavior_steps: dict[str, int] | None = None
    """For a Unity game, the `max_steps` of each section of an ML-Agents file."""
    notes: tuple[str, ...] = ()
    """Sentences that tell the user how a file of ML-Agents' or RL Zoo's was understood."""
    ray: str | None = None
    """The address of the cluster that the workers run on."""

    @classmethod
    def of(
        cls,
        schema: Schema,
        env: Any,
        recipe: Any,
        config: Path | None,
        settings: Mapping[str, Any],
        behavior: Any = None,
        ray: Any = None,
    ) -> "Request":
        """Read the config file, and check the arguments as the user gave them."""
        schemas = functools.partial(schema.require_own, advice=_CONFIG_ADVICE)
        file = read_optional_config(config, schemas, behavior, env)
        return cls.with_config(file, env, recipe, settings, ray)

    @classmethod
    def with_config(
        cls, file: Config, env: Any, recipe: Any, settings: Mapping[str, Any], ray: Any
    ) -> "Request":
        """Check the arguments as the user gave them, for the algorithm that `file` was read for."""
        schema = file.schema
        given = schema.parse(settings, also_known=("recipe", "config", "behavior", "steps"))
        if env is None:
            env = file.env
        has_own_rollouts = bool({"n_steps", "update_every"} & set(given))
        if isinstance(env, str):
            # The environment may change the working directory.
            env = references.with_absolute_path(env)
        recipe = file.recipe if recipe is None else schema.parse_recipe(recipe)
        if file.is_from_run and recipe != file.recipe:
            warn(
                f"recipe={recipe} changes nothing, since a run's config.yaml holds every setting "
                "and overrides it. To use the recipe, name the environment and leave the file out."
            )
        own_sections = given.pop("policy_settings", {})
        given = _overridden(file.settings, given, env)
        for label, own in own_sections.items():  # They add to the sections of the file.
            sections = given.get("policy_settings", {})
            given["policy_settings"] = sections | {label: sections.get(label, {}) | own}
        return cls(
            schema,
            env,
            given=given,
            recipe=recipe,
            steps=file.steps,
            rollout_size=None if has_own_rollouts else file.rollout_size,
            behavior_steps=file.behavior_steps,
            notes=file.notes,
            ray=ray,
        )

    def recipe_name(self, kind: EnvKind = _UNKNOWN_KIND) -> str:
        return self.recipe or self.schema.default_recipe(self.env, kind)

    def settings(self, kind: EnvKind = _UNKNOWN_KIND) -> Settings:
        """Combine the layers. Without `kind`, the result serves only to open the environments."""
        lower_layers = {
            **frame_defaults(self.env),
            **self.schema.defaults_for(kind),
            **self.schema.recipes[self.recipe_name(kind)],
        }
        return self.schema.settings_type(**(self.schema.parse(lower_layers) | self.given))

    def final_settings(self, kind: EnvKind, n_envs: int, n_agents: int | None = None) -> Settings:
        """The settings of the run, once its environments are open.

        `n_agents` is given only for multi-agent environments.
        """
        if self.given.get("n_envs", n_envs) != n_envs:
            raise InputError(
                f"n_envs={self.given['n_envs']}, but env is a vector of {n_envs}. Leave n_envs "
                "out, and give the vector its size as it is made."
            )
        if n_agents is not None:
            settings = self.settings(kind).for_agents(n_envs, n_agents, self.rollout_size)
            if self.rollout_size is not None and references.is_unity(self.env):
                per_policy: dict[str, Any] = {"update_every": self.rollout_size}
                return replace(settings, **per_policy)
            return settings
        return self.settings(kind).for_envs(n_envs, self.rollout_size)

    def resuming(self, saved: Config, env_name: str | None) -> "Request":
        """Fill in what was not asked for from a run. `env_name` is our `env`'s stored name."""
        policy_changes = self._policy_changes(saved)
        changes = policy_changes + self._changes(saved, _FIXED_FOR_A_RUN)
        if self.recipe not in (None, saved.recipe):
            changes.insert(0, f"recipe was {saved.recipe} and is now {self.recipe}")
        if env_name and saved.env and not _may_be_same_env(saved.env, env_name):
            changes.insert(0, f"the environment was {saved.env} and is now {env_name}")
        advice = ""
        if not policy_changes:
            advice = (
                " To train its policy further with that change, "
                f"use {self.schema.class_name}.load and a new folder."
            )
        refuse_changes("Cannot resume the run", changes, advice)
        given = {name: value for name, value in self.given.items() if name != "seed"}
        inherited = saved.settings | (
            _FOR_THE_EDITOR if env_name == references.UNITY_EDITOR else {}
        )
        return replace(
            self,
            env=saved.env if self.env is None else self.env,
            given=_overridden(inherited, given, saved.env),
            recipe=saved.recipe,
            steps=self.steps or saved.steps,
        )

    def loading(self, saved: Config, env_name: str | None, is_instance: bool) -> "Request":
        """Fill in what was not asked for from a saved policy, as far as it suits our `env`.

        `is_instance` says that the user has already made the environment.
        """
        refuse_changes("Cannot load the policy", self._policy_changes(saved))
        inherited = dict(saved.settings)
        if env_name is not None and not _is_same_env(saved.env or "", env_name):
            inherited |= {"env_kwargs": {}, "vectorized": False}
            if not _may_be_same_env(saved.env or "", env_name):
                inherited |= {"max_episode_steps": None, "env_parameters": {}}
        if env_name is not None and bool(atari_game(saved.env)) != bool(atari_game(env_name)):
            # A game that the user made comes with its wrappers, and counts its limit in steps.
            for name in (*ATARI_SETTINGS, *ATARI_FRAMES, "max_episode_steps"):
                inherited.pop(name, None)
        if self.env is not None:  # These were meant for the run's own folder and environment.
            inherited |= dict.fromkeys(("eval_every", "eval_env", "save_every"))
        recipe = saved.recipe
        if is_instance:
            for name in ("n_envs", "env_kwargs", "workers", "overlap", "step_timeout"):
                inherited.pop(name, None)
            if "n_envs" in self.schema.recipes.get(recipe or "", {}):
                recipe = PLAIN_RECIPE
        if self.env == references.UNITY_EDITOR:
            inherited |= _FOR_THE_EDITOR
        given = _overridden(inherited, self.given, self.env or saved.env)
        return Request(self.schema, self.env, given, recipe)

    def _policy_changes(self, saved: Config) -> list[str]:
        return self._changes(saved, (*self.schema.network_settings, *_FIXED_FOR_A_POLICY))

    def _changes(self, saved: Config, names: tuple[str, ...]) -> list[str]:
        """Describe how the given settings among `names` differ from the saved ones."""
        then = saved.all_settings()
        asked = self.schema.settings_type(**_overridden(saved.settings, self.given, saved.env))
        if references.is_unity(saved.env):  # Its env_kwargs only say how to run the player.
            names = tuple(name for name in names if name != "env_kwargs")
        changes = []
        sections = saved.settings.get("policy_settings") or self.given.get("policy_settings")
        for label in sections or [ANY_OTHER]:
            before, now = to_plain(then.for_policy(label)), to_plain(asked.for_policy(label))
            changes += [
                f"{name} was {short_repr(before[name])} and is now {short_repr(now[name])}"
                for name in names
                if name in before and _is_change(name, before[name], now[name])
            ]
        return list(dict.fromkeys(changes))


def _overridden(lower: Mapping[str, Any], upper: Mapping[str, Any], env: Any) -> dict[str, Any]:
    """Lay settings over those of a file or of a run, also where single policies had their own."""
    replaced = {*upper, "update_every"} if "n_steps" in upper else set(upper)
    merged = {name: value for name, value in lower.items() if name not in replaced}
    if "policy_settings" in merged:
        merged["policy_settings"] = {
            label: {name: value for name, value in own.items() if name not in replaced}
            for label, own in merged["policy_settings"].items()
        }
    merged |= upper
    if "env_kwargs" in upper and references.is_unity(env):
        merged["env_kwargs"] = lower.get("env_kwargs", {}) | upper["env_kwargs"]
    return merged


def _is_change(name: str, before: Any, now: Any) -> bool:
    if before == now or holds_not_repeatable(before):
        return False
    if name == "seed":
        return now is not None
    if name == "encoder":
        # The user's module may have moved. Whether it is the same shows when it gets its weights.
        return not (is_custom(before) and is_custom(now))
    return True


def refuse_changes(action: str, changes: list[str], advice: str = "") -> None:
    if changes:
        raise InputError(f"{action}: {'; '.join(changes)}.{advice}")


def _may_be_same_env(first: str, second: str) -> bool:
    """An id can be compared with a function or an instance only once both are open."""
    if references.is_unity(first) or references.is_unity(second):
        return _is_same_env(first, second)
    if references.is_not_repeatable(first) or references.is_not_repeatable(second):
        return True
    if references.is_reference(first) != references.is_reference(second):
        return True
    return _is_same_env(first, second)


def _is_same_env(first: str, second: str) -> bool:
    """A Unity game may be built anew under any name, or played in the Editor."""
    are_unity = references.is_unity(first) and references.is_unity(second)
    return are_unity or identity(first) == identity(second)


def identity(name: str) -> str:
    """An environment's name in a form that stays the same if the project moves or respells it."""
    game = atari_game(name)
    if game:
        return f"ALE/{game}-v5"
    module, _, last_part = name.rpartition(":")
    if references.is_reference(name):
        module_name = Path(module).name.removesuffix(".py").rpartition(".")[2]
        return f"{module_name}:{last_part}"
    return last_part.removesuffix("-v0") if last_part.startswith("dm_control/") else last_part
