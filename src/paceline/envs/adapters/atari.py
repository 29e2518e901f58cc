"""Make Atari games from names such as `ALE/Pong-v5`, on ale-py's native vector environment."""

import importlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

from paceline.base.errors import InputError, did_you_mean, require_extra, short_repr
from paceline.envs.adapters.atari_start import FirePresser, redraw_empty_waits
from paceline.envs.ram import require_memory
from paceline.envs.spaces.layout import MIN_IMAGE_SIDE
from paceline.settings.common import ATARI_SETTINGS, Settings
from paceline.settings.recipes import atari_game
from paceline.settings.values import Parser, boolean, count, parse, real
from paceline.timing.system import usable_cores

_FRAMES_IN_HALF_AN_HOUR = 108_000
_EMULATOR_BYTES = 1_000_000
_DEFAULTS = Settings()
_ALE_OPTIONS: dict[str, Parser[Any]] = {
    "img_height": count(MIN_IMAGE_SIDE, 1024),
    "img_width": count(MIN_IMAGE_SIDE, 1024),
    "grayscale": boolean,
    "maxpool": boolean,
    "full_action_space": boolean,
    "continuous": boolean,
    "continuous_action_threshold": real(0, 1),
}
"""The options that `env_kwargs` may pass on to ale-py, with their parsers."""
_SETTING_FOR_ALE_OPTION = {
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
"""The options of ale-py that are refused in `env_kwargs`, with the setting to use for each."""


class AtariProtocol(NamedTuple):
    """The settings that decide how a game is played, and so what its scores mean."""

    sticky_actions: float
    terminal_on_life_loss: bool
    noop_max: int
    fire_on_reset: bool
    atari_protocol: str
    frame_skip: int
    frame_stack: int
    max_episode_steps: int | None


def protocol_of(env: object, settings: Settings) -> AtariProtocol | None:
    """Return the protocol if `env` names an Atari game. Otherwise refuse any Atari setting."""
    if atari_game(env):
        return AtariProtocol._make(getattr(settings, name) for name in AtariProtocol._fields)
    for name in ATARI_SETTINGS:
        if getattr(settings, name) != getattr(_DEFAULTS, name):
            raise InputError(
                f"{name} is a setting of Atari games that are given by name, such as ALE/Pong-v5. "
                "It would do nothing here."
            )
    return None


def describe(settings: Settings) -> str:
    """Return a line that tells the user the protocol, since scores depend on it."""
    names = (*ATARI_SETTINGS, "clip_reward", "frame_skip", "frame_stack")
    rules = ", ".join(f"{name}={str(getattr(settings, name)).lower()}" for name in names)
    return (
        f"Atari protocol: {rules}. Scores are whole, unclipped games of up to "
        f"{settings.max_episode_steps or _FRAMES_IN_HALF_AN_HOUR:,} frames."
    )


class AtariGames(VectorEnv[Any, Any, Any]):
    """Copies of one game, in which an episode is a whole game and rewards are not clipped.

    A lost life is only reported, in `lost_life`, and the trainer decides what it means. ale-py's
    own `episodic_life` would restart the game instead, so that later lives are never played.
    """

    autoreset_mode = AutoresetMode.SAME_STEP

    def __init__(
        self,
        name: str,
        num_envs: int,
        protocol: AtariProtocol,
        options: Mapping[str, Any],
        threads: int | None,
    ) -> None:
        self.spec = spec_of(name)
        self.protocol = protocol
        self.num_envs = num_envs
        options = _parse_options(options)
        pixels = options.get("img_height", 84) * options.get("img_width", 84) * protocol.frame_stack
        # At most, a pixel has three colours, and a game holds three copies of its observation.
        bytes_per_game = _EMULATOR_BYTES + 3 * 3 * pixels
        require_memory(num_envs * bytes_per_game, f"{num_envs:,} Atari games")
        max_frames = protocol.max_episode_steps or _FRAMES_IN_HALF_AN_HOUR
        self.metadata = {"autoreset_mode": self.autoreset_mode}
        is_as_published = protocol.atari_protocol == "sb3"
        self._always_waits = is_as_published and protocol.noop_max > 0
        self._games = importlib.import_module("ale_py.vector_env").AtariVectorEnv(
            self.spec.kwargs["game"],
            num_envs,
            num_threads=min(num_envs, threads or usable_cores()),
            autoreset_mode=self.autoreset_mode,
            repeat_action_probability=protocol.sticky_actions,
            # ale-py's longest wait is one frame less than its `noop_max`.
            noop_max=protocol.noop_max + 1 if self._always_waits else protocol.noop_max,
            use_fire_reset=protocol.fire_on_reset and not is_as_published,
            frameskip=min(protocol.frame_skip, _FRAMES_IN_HALF_AN_HOUR),
            stack_num=protocol.frame_stack,
            max_num_frames_per_episode=min(max_frames, 2**30),  # ale-py takes a 32-bit integer.
            episodic_life=False,
            life_loss_info=False,
            reward_clipping=False,
            **options,
        )
        self.observation_space = self._games.observation_space
        self.single_observation_space = self._games.single_observation_space
        self.action_space = self._games.action_space
        self.single_action_space = self._games.single_action_space
        self.lost_life = np.zeros(num_envs, bool)
        """Which games lost a life in the latest step, but did not end."""
        self._fire_presser = None
        fire = importlib.import_module("ale_py").Action.FIRE
        # The wrappers take FIRE to be action 1. The two games that have it elsewhere get no press.
        has_fire = self._games.ale.get_action_set()[1] == fire
        if is_as_published and protocol.fire_on_reset and has_fire:
            self._fire_presser = FirePresser(num_envs, options.get("continuous", False))

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        """Reset the games. `seed` may be a list, with a seed for each game."""
        seeds = np.array(seed) if isinstance(seed, list) else seed
        observations, info = self._games.reset(seed=seeds, options=options)
        began = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        self._begin_games(began, observations, info)
        self._lives = info["lives"]
        return observations, info

    def step(self, actions: Any) -> Any:
        if self._fire_presser is not None:
            actions = self._fire_presser.override(actions)
        result = self._games.step(actions)
        observations, _, terminated, truncated, info = result
        ended = terminated | truncated
        if ended.any():
            self._begin_games(ended, observations, info)
        # When a game has ended, `lives` already counts those of the next game.
        self.lost_life = (info["lives"] < self._lives) & ~ended
        if self._fire_presser is not None:
            # Some games run on for a few frames with no life left.
            self._fire_presser.begin_lives(self.lost_life & (info["lives"] > 0))
        self._lives = info["lives"]
        return result

    def _begin_games(self, began: NDArray[np.bool_], observations: Any, info: Any) -> None:
        if self._always_waits:
            redraw_empty_waits(self._games, observations, info, began)
        if self._fire_presser is not None:
            self._fire_presser.begin_games(began)

    def close_extras(self, **_: Any) -> None:
        self._games = None  # Dropping the last reference ends ale-py's threads.


class AtariGame(gym.Env[Any, Any]):
    """One game as an ordinary environment, with the observations of training and `info["lives"]`.

    ale-py's vector environment cannot render. So for rendering there is a second emulator, which
    observes the whole screen in colour, and gets the same seed and the same actions as the first.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 60}  # noqa: RUF012

    def __init__(self, name: str, protocol: AtariProtocol, options: Mapping[str, Any]) -> None:
        options = dict(options)
        self.render_mode = options.pop("render_mode", None)
        if self.render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode={self.render_mode!r} is not supported; use 'rgb_array'.")
        self._emulators = [AtariGames(name, 1, protocol, options, threads=1)]
        if self.render_mode:
            whole_screen = {**options, "img_height": 210, "img_width": 160, "grayscale": False}
            unstacked = protocol._replace(frame_stack=1)
            self._emulators.append(AtariGames(name, 1, unstacked, whole_screen, threads=1))
        self.observation_space = self._emulators[0].single_observation_space
        self.action_space = self._emulators[0].single_action_space
        self._observations: list[Any] = []
        """The latest observation of each emulator."""
        self._autoreset_results: list[Any] = []
        """Each emulator's (observations, info) of the game that it began when the last ended."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        results = self._autoreset_results
        self._autoreset_results = []
        if not results or seed is not None:
            seed = int(self.np_random.integers(2**31)) if seed is None else seed % 2**31
            results = [emulator.reset(seed=[seed]) for emulator in self._emulators]
        self._observations = [observations[0] for observations, _ in results]
        _, info = results[0]
        self._lives = int(info["lives"][0])
        return self._observations[0], {"lives": self._lives}

    def step(self, action: Any) -> Any:
        if not isinstance(self.action_space, gym.spaces.Box) and action not in self.action_space:
            raise InputError(f"The action {short_repr(action)} is not in {self.action_space}.")
        actions = np.array([action], self.action_space.dtype)
        results = [emulator.step(actions) for emulator in self._emulators]
        _, rewards, terminations, truncations, first_info = results[0]
        terminated, truncated = bool(terminations[0]), bool(truncations[0])
        if terminated or truncated:
            # The emulators have begun the next game, which the observations and lives belong to.
            self._autoreset_results = [(observations, info) for observations, *_, info in results]
            self._observations = [info["final_obs"][0] for *_, info in results]
            if terminated:
                self._lives = 0
        else:
            self._autoreset_results = []
            self._observations = [observations[0] for observations, *_ in results]
            self._lives = int(first_info["lives"][0])
        reward = float(rewards[0])
        return self._observations[0], reward, terminated, truncated, {"lives": self._lives}

    def render(self) -> Any:
        if len(self._observations) < 2:  # There is no second emulator, or no reset yet.
            return None
        (screen,) = self._observations[1]  # This is a stack of one frame.
        return screen

    def close(self) -> None:
        for emulator in self._emulators:
            emulator.close()


def spec_of(name: str) -> gym.envs.registration.EnvSpec:
    """Return the registered spec of the game that `name` stands for, or refuse an unknown game."""
    _load_ale(name)
    env_id = f"ALE/{atari_game(name)}-v5"
    if env_id not in gym.registry:
        suggestion = did_you_mean(env_id, (key for key in gym.registry if key.startswith("ALE/")))
        raise InputError(f"There is no Atari game {short_repr(atari_game(name))}.{suggestion}")
    return gym.registry[env_id]


def _load_ale(name: str) -> None:
    require_extra(name, "atari", "ale_py")
    ale = importlib.import_module("ale_py")
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)  # Otherwise each game prints a banner.


def _parse_options(options: Mapping[str, Any]) -> dict[str, Any]:
    for key in options:
        if key in _SETTING_FOR_ALE_OPTION:
            setting = _SETTING_FOR_ALE_OPTION[key]
            raise InputError(f"For Atari, use the setting {setting}, not {key}.")
        if key not in _ALE_OPTIONS:
            raise InputError(
                f"An Atari game cannot be made with {short_repr(key)}. It takes "
                f"{', '.join(_ALE_OPTIONS)}.{did_you_mean(key, _ALE_OPTIONS)}"
            )
    return {key: parse(key, _ALE_OPTIONS[key], value) for key, value in options.items()}
