"""Atari games by name, on ale-py's native vector environment."""

import importlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from paceline.base.errors import InputError, brief, did_you_mean, require_extra
from paceline.envs.layout import MIN_IMAGE_SIDE
from paceline.envs.memory import require_memory
from paceline.settings.recipes import atari_game
from paceline.settings.request import ATARI
from paceline.settings.schema import Settings
from paceline.settings.values import Parser, boolean, count, parse, real
from paceline.timing.system import usable_cores

_HALF_AN_HOUR = 108_000  # Frames.
_EMULATOR_BYTES = 1_000_000
_DEFAULTS = Settings()
_OPTIONS: dict[str, Parser[Any]] = {
    "img_height": count(MIN_IMAGE_SIDE, 1024),
    "img_width": count(MIN_IMAGE_SIDE, 1024),
    "grayscale": boolean,
    "maxpool": boolean,
    "full_action_space": boolean,
    "continuous": boolean,
    "continuous_action_threshold": real(0, 1),
}
"""What `env_kwargs` may pass on to ale-py."""
_SETTINGS_INSTEAD = {
    "repeat_action_probability": "sticky_actions",
    "episodic_life": "terminal_on_life_loss",
    "life_loss_info": "terminal_on_life_loss",
    "noop_max": "noop_max",
    "use_fire_reset": "fire_on_reset",
    "reward_clipping": "clip_reward",
    "frameskip": "frame_skip",
    "stack_num": "frame_stack",
    "max_num_frames_per_episode": "max_episode_steps",
    "num_threads": "threads",
}


class Protocol(NamedTuple):
    """The rules of play, under the names of their settings."""

    sticky_actions: float
    terminal_on_life_loss: bool
    noop_max: int
    fire_on_reset: bool
    frame_skip: int
    frame_stack: int
    max_episode_steps: int | None


def protocol_of(env: object, settings: Settings) -> Protocol | None:
    """None for anything but an Atari game's name."""
    if atari_game(env):
        return Protocol._make(getattr(settings, name) for name in Protocol._fields)
    for name in ATARI:
        if getattr(settings, name) != getattr(_DEFAULTS, name):
            raise InputError(
                f"{name} is a setting of Atari games that are given by name, such as ALE/Pong-v5. "
                "It would do nothing here."
            )
    return None


def describe(settings: Settings) -> str:
    """A line that says how the games are played, since scores depend on it."""
    names = (*ATARI, "clip_reward", "frame_skip", "frame_stack")
    rules = ", ".join(f"{name}={str(getattr(settings, name)).lower()}" for name in names)
    return (
        f"Atari protocol: {rules}. Scores are whole, unclipped games of up to "
        f"{settings.max_episode_steps or _HALF_AN_HOUR:,} frames."
    )


class AtariGames(VectorEnv[Any, Any, Any]):
    """Whole games with raw rewards. What a lost life means is left to the trainer.

    ale-py's own `episodic_life` would restart the game, so that later lives are never played.
    """

    autoreset_mode = AutoresetMode.SAME_STEP

    def __init__(
        self,
        name: str,
        num_envs: int,
        protocol: Protocol,
        options: Mapping[str, Any],
        threads: int | None,
    ) -> None:
        self.spec, self.protocol, self.num_envs = spec_of(name), protocol, num_envs
        options = _checked(options)
        frame = options.get("img_height", 84) * options.get("img_width", 84)
        each_game = _EMULATOR_BYTES + 9 * frame * protocol.frame_stack  # In colour, held 3 times.
        require_memory(num_envs * each_game, f"{num_envs:,} Atari games")
        self.metadata = {"autoreset_mode": self.autoreset_mode}
        self._games = importlib.import_module("ale_py.vector_env").AtariVectorEnv(
            self.spec.kwargs["game"],
            num_envs,
            num_threads=min(num_envs, threads or usable_cores()),
            autoreset_mode=self.autoreset_mode,
            repeat_action_probability=protocol.sticky_actions,
            noop_max=protocol.noop_max,
            use_fire_reset=protocol.fire_on_reset,
            frameskip=min(protocol.frame_skip, _HALF_AN_HOUR),
            stack_num=protocol.frame_stack,
            max_num_frames_per_episode=min(protocol.max_episode_steps or _HALF_AN_HOUR, 2**30),
            episodic_life=False,
            life_loss_info=False,
            reward_clipping=False,
            **options,
        )
        for space in ("observation_space", "action_space"):
            for each in (space, f"single_{space}"):
                setattr(self, each, getattr(self._games, each))
        self.lost_life = np.zeros(num_envs, bool)
        """Which games lost a life in the latest step, and go on."""

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        """`seed` may hold one for each game."""
        seeds = np.array(seed) if isinstance(seed, list) else seed
        observations, info = self._games.reset(seed=seeds, options=options)
        self._lives = info["lives"]
        return observations, info

    def step(self, actions: Any) -> Any:
        result = *_, terminated, truncated, info = self._games.step(actions)
        # At game over, `lives` is already the next game's.
        self.lost_life = (info["lives"] < self._lives) & ~(terminated | truncated)
        self._lives = info["lives"]
        return result

    def close_extras(self, **_: Any) -> None:
        self._games = None  # Ends its threads.


class AtariGame(gym.Env[Any, Any]):
    """One game, seen as in training. `info` has its `lives`.

    ale-py's vector environment cannot render. So a twin of the game, which observes the whole
    screen in colour, gets the same seed and the same actions.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 60}  # noqa: RUF012

    def __init__(self, name: str, protocol: Protocol, options: Mapping[str, Any]) -> None:
        options = dict(options)
        self.render_mode = options.pop("render_mode", None)
        if self.render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode={self.render_mode!r} is not supported; use 'rgb_array'.")
        self._twins = [AtariGames(name, 1, protocol, options, 1)]
        if self.render_mode:
            screen = {**options, "img_height": 210, "img_width": 160, "grayscale": False}
            self._twins.append(AtariGames(name, 1, protocol._replace(frame_stack=1), screen, 1))
        self.observation_space = self._twins[0].single_observation_space
        self.action_space = self._twins[0].single_action_space
        self._next_games: list[Any] = []
        self._seen: list[Any] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        started, self._next_games = self._next_games, []
        if not started or seed is not None:
            seed = int(self.np_random.integers(2**31)) if seed is None else seed % 2**31
            started = [each.reset(seed=[seed]) for each in self._twins]
        self._seen = [observations[0] for observations, _ in started]
        self._lives = int(started[0][1]["lives"][0])
        return self._seen[0], {"lives": self._lives}

    def step(self, action: Any) -> Any:
        if not isinstance(self.action_space, gym.spaces.Box) and action not in self.action_space:
            raise InputError(f"The action {brief(action)} is not in {self.action_space}.")
        actions = np.array([action], self.action_space.dtype)
        results = [each.step(actions) for each in self._twins]
        _, rewards, terminated, truncated, info = results[0]
        ending = bool(terminated[0]), bool(truncated[0])
        self._next_games = [(each[0], each[4]) for each in results] if any(ending) else []
        if any(ending):  # The next game has begun, and the results are partly its own.
            self._seen = [each[4]["final_obs"][0] for each in results]
            self._lives = 0 if terminated[0] else self._lives
        else:
            self._seen, self._lives = [each[0][0] for each in results], int(info["lives"][0])
        return self._seen[0], float(rewards[0]), *ending, {"lives": self._lives}

    def render(self) -> Any:
        return self._seen[1][-1] if len(self._seen) > 1 else None

    def close(self) -> None:
        for each in self._twins:
            each.close()


def spec_of(name: str) -> gym.envs.registration.EnvSpec:
    _load_ale(name)
    wanted = f"ALE/{atari_game(name)}-v5"
    if wanted not in gym.registry:
        nearest = did_you_mean(wanted, (each for each in gym.registry if each.startswith("ALE/")))
        raise InputError(f"There is no Atari game {brief(atari_game(name))}.{nearest}")
    return gym.registry[wanted]


def _load_ale(name: str) -> None:
    require_extra(name, "atari", "ale_py")
    ale = importlib.import_module("ale_py")
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)  # Or each game prints a banner.


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    for key in options:
        if key in _SETTINGS_INSTEAD:
            raise InputError(f"For Atari, use the setting {_SETTINGS_INSTEAD[key]}, not {key}.")
        if key not in _OPTIONS:
            raise InputError(
                f"An Atari game cannot be made with {brief(key)}. It takes "
                f"{', '.join(_OPTIONS)}.{did_you_mean(key, _OPTIONS)}"
            )
    return {key: parse(key, _OPTIONS[key], value) for key, value in options.items()}
