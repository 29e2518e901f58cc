"""Make an environment from whatever the user has."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from paceline.base.errors import InputError, short_repr
from paceline.envs import names
from paceline.envs.adapters import dm_control
from paceline.envs.adapters.atari import AtariGame, AtariGames, AtariProtocol, protocol_of, spec_of
from paceline.envs.adapters.detection import AnyEnv, adapt, is_environment, is_pettingzoo
from paceline.envs.agents.interface import AgentEnv
from paceline.envs.agents.pettingzoo import adapt_pettingzoo
from paceline.envs.named_wrappers import is_among, maker_of, wrap, wrappers_around
from paceline.envs.stepping.wrappers import (
    vector_with_keys,
    with_frames,
    with_keys,
    with_time_limit,
)
from paceline.envs.unity import opening as unity
from paceline.settings import references
from paceline.settings.common import Settings
from paceline.settings.fields import holds_not_repeatable, parse_fields
from paceline.settings.recipes import atari_game, frame_defaults
from paceline.settings.wrappers import Wrapper


def make(
    env: Any,
    *,
    env_kwargs: dict[str, Any] | None = None,
    max_episode_steps: int | None = None,
    frame_skip: int | None = None,
    frame_stack: int | None = None,
    **more_kwargs: Any,
) -> Any:
    """Return a Gymnasium environment, or for a vector of them a Gymnasium vector environment.

    Args:
        env: A Gymnasium id, `module:id`, `module:function`, `file.py:function`, `ALE/Pong-v5` or
            `dm_control/cheetah-run`; an environment of Gymnasium, old Gym, dm_env or SB3; or a
            function that returns one.
        env_kwargs: Arguments for making it. Further keyword arguments are added to these, except
            for the Atari settings, such as `sticky_actions`.
        max_episode_steps: A time limit in simulator steps, in place of a registered one.
        frame_skip: Simulator steps for each action. Their rewards are summed. By default 1, and
            for Atari 4.
        frame_stack: How many of the latest observations to stack on a new first axis. By default
            1, which adds no axis, and for Atari 4.
    """
    options = (env_kwargs, max_episode_steps, frame_skip, frame_stack)
    if is_environment(env) and not more_kwargs and all(each is None for each in options):
        # Parsing the settings would take a noticeable share of a short `rollout`.
        return EnvSource(env).open(0)
    given: dict[str, Any] = {"env_kwargs": env_kwargs, "max_episode_steps": max_episode_steps}
    frames = {"frame_skip": frame_skip, "frame_stack": frame_stack}
    given |= {name: value for name, value in frames.items() if value is not None}
    if atari_game(env):
        for name in AtariProtocol._fields:
            if name in more_kwargs:
                given[name] = more_kwargs.pop(name)
    settings = Settings(**parse_fields(Settings, frame_defaults(env) | given))
    settings.env_kwargs.update(more_kwargs)
    return EnvSource.of(env, settings).open(0)


@dataclass(frozen=True, eq=False)
class EnvSource:
    """Everything that is needed to make copies of an environment, here or in a worker."""

    env: Any
    """A name, a function that makes an environment, or an instance, as `make` takes it."""
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    max_episode_steps: int | None = None
    frame_skip: int = 1
    frame_stack: int = 1
    atari: AtariProtocol | None = None
    threads: int | None = None
    """The number of threads for Atari's emulators. None gives one for each core."""
    wrappers: tuple[Wrapper, ...] = ()
    obs_keys: Sequence[str] = ()
    grids_are_images: bool = False
    vector_size: int | None = None
    """If it is set, the id's registered vector environment is made, with this many in it."""
    reads_state: bool = False
    """Whether the `state()` of a multi-agent environment is needed."""
    env_parameters: dict[str, Any] = field(default_factory=dict)
    seed: int | None = None
    """A Unity player needs these two as it starts. Other environments get them afterwards."""

    @classmethod
    def of(cls, env: Any, settings: Settings) -> "EnvSource":
        wrapping = (settings.max_episode_steps, settings.frame_skip, settings.frame_stack)
        threads = 1 if settings.n_workers else settings.threads
        atari = protocol_of(env, settings)
        if atari is not None and (settings.wrappers or settings.obs_keys):
            raise InputError(
                "An Atari game runs in ale-py's own vector, which takes no wrappers or obs_keys. "
                "Use the Atari settings, or pass a function that makes and wraps the game."
            )
        if references.is_unity(env):
            unity.require_settings_for_unity(settings)
        return cls(
            env,
            settings.env_kwargs,
            *wrapping,
            atari,
            threads,
            settings.wrappers,
            settings.obs_keys,
            settings.grids_are_images,
            env_parameters=settings.env_parameters,
            seed=settings.seed,
        )

    @property
    def is_unity(self) -> bool:
        return references.is_unity(self.env)

    @property
    def is_atari(self) -> bool:
        return self.atari is not None

    @property
    def is_instance(self) -> bool:
        """Whether the user made the environment, and so is the one to close it."""
        return is_environment(self.env)

    @property
    def label(self) -> str:
        """The short name by which messages call the environment."""
        if isinstance(self.env, str):
            return references.label(self.env)
        if self.is_instance:
            unwrapped = getattr(self.env, "unwrapped", self.env)
            return getattr(getattr(unwrapped, "spec", None), "id", None) or type(unwrapped).__name__
        return str(getattr(self.env, "__name__", type(self.env).__name__))

    @property
    def stored_name(self) -> str:
        """The name that files store: one that makes the environment again, or says none can."""
        if isinstance(self.env, str):
            return references.with_absolute_path(self.env)
        if self.is_instance:
            return references.not_repeatable(self.label)
        return references.reference_to(self.env)

    def check(self) -> Any:
        """Import what the environment's name stands for, and refuse an unknown name.

        No environment is made. Returns the class or the function that makes it, or None if `env`
        is not a name, or is an Atari game, a Unity game or a dm_control task.
        """
        for wrapper in self.wrappers:
            maker_of(wrapper)
        if atari_game(self.env):
            spec_of(self.env)
        elif self.is_unity:
            unity.executable_of(self.env)
        elif isinstance(self.env, str) and dm_control.is_task(self.env):
            dm_control.find_task(self.env)
        elif isinstance(self.env, str):
            maker = names.look_up(self.env)
            return names.creator_of(maker) if isinstance(maker, EnvSpec) else maker
        return None

    def open(self, index: int, *, skip_order_check: bool = False) -> AnyEnv:
        """Make copy number `index`, with its adapter and its wrappers.

        `skip_order_check` saves a wrapper, for a caller that always resets before it steps.
        """
        return self.adapted(*self.make_unadapted(index, skip_order_check=skip_order_check))

    def open_any(self, index: int, *, skip_order_check: bool = False) -> AnyEnv | AgentEnv:
        """Do as `open` does, but also take an environment of many agents."""
        if self.is_unity:
            game = unity.open_game(self.env, self.env_kwargs, self.env_parameters, index, self.seed)
            game.time_limit = self.max_episode_steps or math.inf
            return game
        made, time_limit = self.make_unadapted(index, skip_order_check=skip_order_check)
        if isinstance(made, AgentEnv):
            return made
        if not is_pettingzoo(made):
            return self.adapted(made, time_limit)
        with contextlib.ExitStack() as on_failure:
            if not self.is_instance:
                on_failure.callback(made.close)
            env = self._adapted_agents(made, time_limit)
            on_failure.pop_all()
        return env

    def _adapted_agents(self, made: Any, time_limit: int | None) -> AgentEnv:
        if (self.frame_skip, self.frame_stack) != (1, 1):
            raise InputError(
                "frame_skip and frame_stack are for environments of one agent. For PettingZoo, use "
                "SuperSuit's, as in --wrappers supersuit:frame_stack_v1."
            )
        for wrapper in self.wrappers:
            made = wrap(made, maker_of(wrapper), _copy_containers(wrapper.kwargs))
        env = adapt_pettingzoo(made, self.obs_keys, self.grids_are_images)
        if time_limit is not None:
            env.time_limit = time_limit
        return env

    def make_unadapted(self, index: int, *, skip_order_check: bool) -> tuple[Any, int | None]:
        """Return what the environment's maker gives, and the time limit that it still needs."""
        if self.is_atari:
            assert self.atari is not None
            return AtariGame(self.env, self.atari, self.env_kwargs), None
        if self.is_unity:
            raise InputError(
                f"{self.label} is a Unity game, which can only be trained on and evaluated in. The "
                "report of a run on it shows where the time went."
            )
        if holds_not_repeatable(self.env_kwargs):
            raise InputError(f"env_kwargs could not be stored: {self.env_kwargs}. Pass it again.")
        maker = names.look_up(self.env) if isinstance(self.env, str) else self.env
        time_limit = self.max_episode_steps
        if self.vector_size is not None:
            kwargs = _copy_containers(self.env_kwargs)
            made = names.make_registered_vector(maker, kwargs, time_limit, self.vector_size)
            time_limit = None
        elif isinstance(maker, EnvSpec):
            kwargs = _copy_containers(self.env_kwargs)
            made = names.make_registered(maker, kwargs, time_limit, skip_order_check)
            time_limit = None  # `gym.make` has applied it.
        elif callable(maker) and not self.is_instance:
            made = self._call_maker(maker, index)
        elif self.env_kwargs and self.is_instance:
            raise InputError(
                "env_kwargs are for making an environment, but env is already made. "
                "Pass its id or a function that makes one."
            )
        else:
            made = maker
        return made, time_limit

    def adapted(self, made: Any, time_limit: int | None) -> AnyEnv:
        """Give the result of `make_unadapted` its adapter and its wrappers."""
        if self.is_atari:
            return cast(AtariGame, made)
        env = adapt(made)
        if not isinstance(env, VectorEnv):
            env = with_time_limit(env, time_limit)
            applied = wrappers_around(env)
            for wrapper in self.wrappers:
                maker = maker_of(wrapper)
                if not is_among(maker, wrapper.kwargs, applied):
                    env = wrap(env, maker, _copy_containers(wrapper.kwargs))
            return with_frames(with_keys(env, self.obs_keys), self.frame_skip, self.frame_stack)
        if self.wrappers or (time_limit, self.frame_skip, self.frame_stack) != (None, 1, 1):
            if not self.is_instance:
                env.close()
            advice = "Pass a function that makes one, and n_envs."
            raise InputError(
                "wrappers, max_episode_steps, frame_skip and frame_stack wrap single environments, "
                "but env is a vector of them. "
                + (advice if self.vector_size is None else "Leave vectorized out.")
            )
        return vector_with_keys(env, self.obs_keys)

    def open_atari(self, n_envs: int) -> AtariGames:
        """Make `n_envs` copies of a game, as one vector environment."""
        assert self.atari is not None
        return AtariGames(self.env, n_envs, self.atari, self.env_kwargs, self.threads)

    def _call_maker(self, function: Any, index: int) -> Any:
        """Call the function that makes the environment, with `env_index` if it declares that."""
        kwargs = _copy_containers(self.env_kwargs)
        signature = names.signature_of(function)
        if signature is not None and "env_index" in signature.parameters:
            kwargs["env_index"] = index
        names.check_arguments(function, kwargs, self.label)
        with names.refusing_unknown_keywords(function, kwargs, self.label):
            made = function(**kwargs)
        if not is_environment(made):
            raise InputError(
                f"{self.label} returned {short_repr(made)}, which is not an environment."
            )
        return made


def _copy_containers(value: Any) -> Any:
    """Copy the dicts, lists and tuples in `value`, but not the other objects in them.

    An environment that changes its arguments then affects neither its siblings nor the settings.
    """
    if type(value) is dict:
        return {key: _copy_containers(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_copy_containers, value))
    return value
