"""The flat arrays that a batch of environments fills, and the interface of such a batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from paceline.envs.actions import ActionPlan
from paceline.envs.infos import Sums
from paceline.envs.layout import Spaces
from paceline.envs.observations import ObservationPlan, Observed
from paceline.timing.recorder import Recorder

RUNNING, TERMINATED, TRUNCATED, LIFE_LOST = range(4)
"""What a step led to. A lost life ends the return, but not the episode."""

Pulse = Callable[[int], float]
"""Called between steps with the count so far. Returns the clock time to call it next."""


class Plan:
    """Both spaces, resolved once."""

    def __init__(self, spaces: Spaces) -> None:
        self.spaces = spaces
        self.observations = ObservationPlan(spaces.observation)
        self.actions = ActionPlan(spaces.action)


class CutOff(NamedTuple):
    """The true last observation of an episode that a time limit ended."""

    row: int
    env: int
    observation: Observed


@dataclass
class Transitions:
    """T rows of steps in N environments. Row t + 1 of `observations` follows row t's action."""

    observations: NDArray[np.float32]  # [T + 1, N, size]
    pixels: NDArray[np.uint8]  # [T + 1, N, n_pixels]
    masks: NDArray[np.bool_]  # [T + 1, N, n_logits]
    rewards: NDArray[np.float64]  # [T, N]
    outcomes: NDArray[np.uint8]  # [T, N]
    valid: NDArray[np.bool_]  # [T, N], False where next-step autoreset made a transition up
    successes: NDArray[np.uint8]  # [T, N], as in `infos`, at each episode's last step
    cut_off: list[CutOff]
    sums: list[Sums]
    """Of `info`'s numbers, for each environment; or none if no key is asked for."""

    @classmethod
    def empty(cls, plan: Plan, rows: int, n_envs: int) -> "Transitions":
        return cls(
            *plan.observations.empty(rows + 1, n_envs),
            np.ones((rows + 1, n_envs, plan.actions.n_logits), bool),
            np.zeros((rows, n_envs)),
            np.zeros((rows, n_envs), np.uint8),
            np.ones((rows, n_envs), bool),
            np.zeros((rows, n_envs), np.uint8),
            [],
            [],
        )

    @property
    def observed(self) -> Observed:
        return Observed(self.observations, self.pixels)

    def ended(self, rows: int | slice = slice(None)) -> NDArray[np.bool_]:
        """Which steps were an episode's last."""
        outcomes = self.outcomes[rows]
        return (outcomes == TERMINATED) | (outcomes == TRUNCATED)  # type: ignore[no-any-return]

    def restarts(self, rows: int | slice = slice(None)) -> NDArray[np.bool_]:
        """After which steps a memory must be cleared."""
        return self.ended(rows) | ~self.valid[rows]

    def following(self, plan: Plan, rows: int) -> "Transitions":
        """Empty transitions that start where these end."""
        after = Transitions.empty(plan, rows, self.rewards.shape[1])
        after.observations[0], after.pixels[0] = self.observed.at(-1)
        after.masks[0] = self.masks[-1]
        return after

    def first(self, rows: int) -> "Transitions":
        seen = (self.observations[: rows + 1], self.pixels[: rows + 1], self.masks[: rows + 1])
        steps: tuple[Any, Any, Any, Any] = (
            self.rewards[:rows],
            self.outcomes[:rows],
            self.valid[:rows],
            self.successes[:rows],
        )
        return Transitions(*seen, *steps, self.cut_off, self.sums)

    @classmethod
    def side_by_side(cls, parts: Sequence["Transitions"]) -> "Transitions":
        """Join the transitions of different environments, in the order given."""
        cut_off, first_env = [], 0
        for part in parts:
            cut_off += [each._replace(env=each.env + first_env) for each in part.cut_off]
            first_env += part.rewards.shape[1]
        names = ("observations", "pixels", "masks", "rewards", "outcomes", "valid", "successes")
        arrays = {
            name: np.concatenate([getattr(part, name) for part in parts], 1) for name in names
        }
        sums = [each for part in parts for each in part.sums]
        return cls(**arrays, cut_off=sorted(cut_off, key=lambda each: each[:2]), sums=sums)


class EnvInfo(NamedTuple):
    """What opening the environments showed."""

    spaces: Spaces
    n_envs: int
    registered_id: str | None
    cores: frozenset[tuple[int, int]]
    """The process and the `id` of each object beneath the wrappers."""


class EnvBatch(Protocol):
    """Environments that step together, and restart each episode that ends."""

    info: EnvInfo

    def start(self, plan: Plan, seeds: Sequence[int], steps: int) -> Transitions:
        """Reset all of them, and return 0 rows. `steps` is where the count in messages starts."""

    def run(
        self,
        into: Transitions,
        act: Callable[[int], Any],
        controls: NDArray[np.float64],
        max_steps: int,
        recorder: Recorder,
        pulse: Pulse,
    ) -> int:
        """Fill `into`, and return the number of rows filled.

        For each row, `act(row)` sets the [N, size] `controls`, or returns true to stop. Made-up
        transitions do not count towards `max_steps`, after which no new row is begun.
        """

    def place(self, env: int, steps_ago: int) -> str:
        """Name an environment, and one of its latest steps, for an error message."""

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """Call a method of each environment."""

    def close(self) -> None:
        """Close the environments that paceline made."""
