"""Start games and lives as the wrappers of SB3 and CleanRL do, on ale-py's vector environment.

Those wrappers wait for 1 to `noop_max` frames, and then take a step of FIRE and one of action 2.
After a lost life they take a step of NOOP, and then the same two. ale-py can only step all its
games together, so here those actions take the place of the agent's for as many steps.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DISCRETE_ACTIONS = np.array([0, 1, 2])
_CONTINUOUS_ACTIONS = np.array([[0, 0, 0], [0, 0, 1], [1, math.pi / 2, 0]], np.float32)
"""NOOP, FIRE and action 2, which in the full set is UP. A row is radius, angle and fire."""
_NOOP, _FIRE, _DONE = 0, 1, 3


class FirePresser:
    """Keeps each game's position in the sequence NOOP, FIRE, action 2."""

    def __init__(self, num_envs: int, is_continuous: bool) -> None:
        self._sequence: Any = _CONTINUOUS_ACTIONS if is_continuous else _DISCRETE_ACTIONS
        self._positions = np.full(num_envs, _DONE)

    def begin_games(self, which: NDArray[np.bool_]) -> None:
        self._positions[which] = _FIRE

    def begin_lives(self, which: NDArray[np.bool_]) -> None:
        self._positions[which] = _NOOP

    def override(self, actions: Any) -> Any:
        """Return this step's actions: the agent's, except in games that are in the sequence."""
        is_pressing = self._positions < _DONE
        if not is_pressing.any():
            return actions
        actions = actions.copy()
        actions[is_pressing] = self._sequence[self._positions[is_pressing]]
        self._positions[is_pressing] += 1
        return actions


def redraw_empty_waits(games: Any, observations: Any, info: Any, began: NDArray[np.bool_]) -> None:
    """Reset again each game that `began` with no wait, and put its new frames in `observations`.

    ale-py draws a wait from 0 up, and the wrappers from 1.
    """
    while (again := began & (info["episode_frame_number"] == 0)).any():
        new_observations, new_info = games.reset(options={"reset_mask": again})
        observations[again] = new_observations[again]
        for key in ("episode_frame_number", "frame_number", "lives"):
            info[key][again] = new_info[key][again]
