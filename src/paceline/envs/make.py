"""Make an environment from whatever the user has."""

from dataclasses import dataclass, field
from typing import Any

from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from paceline.base.errors import InputError, brief
from paceline.envs import names
from paceline.envs.adapters import dm_control
from paceline.envs.adapters.atari import AtariGame, AtariGames, Protocol, protocol_of, spec_of
from paceline.envs.dialects import AnyEnv, adapt, is_environment
from paceline.envs.wrappers import wrap
from paceline.settings import references
from paceline.settings.recipes import atari_game
from paceline.settings.request import Request
from paceline.settings.schema import Settings, holds_not_repeatable, parse_settings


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
        return EnvSource(env).open(0)  # A short `rollout` would feel the reading of the settings.
    given: dict[str, Any] = {"env_kwargs": env_kwargs, "max_episode_steps": max_episode_steps}
    frames = {"frame_skip": frame_skip, "frame_stack": frame_stack}
    given |= {name: value for name, value in frames.items() if value is not None}
    if atari_game(env):
        given |= {name: more_kwargs.pop(name) for name in Protocol._fields if name in more_kwargs}
    settings = Request(env, None, None, parse_settings(given)).settings()
    settings.env_kwargs.update(more_kwargs)
    return EnvSource.of(env, settings).open(0)


@dataclass(frozen=True, eq=False)
class EnvSource:
    """How to make each copy of an environment. Workers receive one."""

    env: Any
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    max_episode_steps: int | None = None
    frame_skip: int = 1
    frame_stack: int = 1
    atari: Protocol | None = None
    threads: int | None = None
    """For Atari's emulators. None is one for each core."""

    @classmethod
    def of(cls, env: Any, settings: Settings) -> "EnvSource":
        wrapping = (settings.max_episode_steps, settings.frame_skip, settings.frame_stack)
        threads = 1 if settings.n_workers else settings.threads
        return cls(env, settings.env_kwargs, *wrapping, protocol_of(env, settings), threads)

    @property
    def is_atari(self) -> bool:
        return self.atari is not None

    @property
    def is_instance(self) -> bool:
        """Whether the user made the environment, and so is the one to close it."""
        return is_environment(self.env)

    @property
    def label(self) -> str:
        """What messages call the environment."""
        if isinstance(self.env, str):
            return references.label(self.env)
        if self.is_instance:
            core = getattr(self.env, "unwrapped", self.env)
            return getattr(getattr(core, "spec", None), "id", None) or type(core).__name__
        return str(getattr(self.env, "__name__", type(self.env).__name__))

    @property
    def stored_name(self) -> str:
        """What files call it: a name that makes it again, or the mark that there is none."""
        if isinstance(self.env, str):
            return references.portable(self.env)
        if self.is_instance:
            return references.not_repeatable(self.label)
        return references.name_of(self.env)

    def check(self) -> Any:
        """Import what a name stands for, and refuse an unknown one, without making anything.

        Returns the class or the function that makes the environment, unless that is paceline's.
        """
        if atari_game(self.env):
            spec_of(self.env)
        elif isinstance(self.env, str) and dm_control.is_task(self.env):
            dm_control.find_task(self.env)
        elif isinstance(self.env, str):
            maker = names.look_up(self.env)
            return names.creator_of(maker) if isinstance(maker, EnvSpec) else maker
        return None

    def open(self, index: int, *, is_ours: bool = False) -> AnyEnv:
        """Make copy number `index`. `is_ours`: only paceline will step it."""
        if self.is_atari:
            assert self.atari is not None
            return AtariGame(self.env, self.atari, self.env_kwargs)
        if holds_not_repeatable(self.env_kwargs):
            raise InputError(f"env_kwargs could not be stored: {self.env_kwargs}. Pass it again.")
        maker = names.look_up(self.env) if isinstance(self.env, str) else self.env
        time_limit = self.max_episode_steps
        if isinstance(maker, EnvSpec):
            made = names.make_registered(maker, _own(self.env_kwargs), time_limit, is_ours)
            time_limit = None
        elif callable(maker) and not self.is_instance:
            made = self._call(maker, index)
        elif self.env_kwargs and self.is_instance:
            raise InputError(
                "env_kwargs are for making an environment, but env is already made. "
                "Pass its id or a function that makes one."
            )
        else:
            made = maker
        env = adapt(made)
        if not isinstance(env, VectorEnv):
            return wrap(env, time_limit, self.frame_skip, self.frame_stack)
        if (time_limit, self.frame_skip, self.frame_stack) != (None, 1, 1):
            if not self.is_instance:
                env.close()
            raise InputError(
                "max_episode_steps, frame_skip and frame_stack wrap single environments, but env "
                "is a vector of them. Pass a function that makes one, and n_envs."
            )
        return env

    def open_atari(self, n_envs: int) -> AtariGames:
        """Make `n_envs` copies of a game, as one vector environment."""
        assert self.atari is not None
        return AtariGames(self.env, n_envs, self.atari, self.env_kwargs, self.threads)

    def _call(self, function: Any, index: int) -> Any:
        kwargs = _own(self.env_kwargs)
        signature = names.signature_of(function)
        if signature is not None and "env_index" in signature.parameters:
            kwargs["env_index"] = index
        names.check_arguments(function, kwargs, self.label)
        made = function(**kwargs)
        if not is_environment(made):
            raise InputError(f"{self.label} returned {brief(made)}, which is not an environment.")
        return made


def _own(value: Any) -> Any:
    """Copy lists and dicts, so that no environment changes another's, or the recorded settings."""
    if type(value) is dict:
        return {key: _own(each) for key, each in value.items()}
    return type(value)(map(_own, value)) if type(value) in (list, tuple) else value
