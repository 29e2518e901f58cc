"""The flat arrays that a batch of environments fills, and the interface of such a batch."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from paceline.envs.spaces.layout import Spaces
from paceline.envs.spaces.observations import FlatObservation
from paceline.envs.spaces.plan import SpacePlan
from paceline.envs.stepping.infos import InfoSums
from paceline.timing.account import Phase
from paceline.timing.recording.recorder import Recorder

RUNNING, TERMINATED, TRUNCATED, LIFE_LOST = range(4)
"""The outcomes of a step. A lost life in an Atari game ends the return, but not the episode."""

PHASES_OF_A_STEP: list[Phase] = ["env_step", "env_reset", "other"]
"""What a loop times for each environment: its step, any reset, and any report of progress."""

ProgressCallback = Callable[[int], float]
"""A function that a long loop calls between steps, with the number of steps that it has taken.

It returns the clock time at which it wants to be called again.
"""


class FinalObservation(NamedTuple):
    """The last observation of a truncated episode, from which its return is bootstrapped.

    `row` and `env` index the episode's last step. The observation is kept apart because the next
    row of the transitions is needed for the next episode.
    """

    row: int
    env: int
    observation: FlatObservation
    mask: NDArray[np.bool_] | None = None
    """Its flat action mask, if the transitions keep those and the environment gave one."""


class Pauses(NamedTuple):
    """Work to do between steps, such as the updates of an off-policy algorithm."""

    rows: range
    """`call(row)` runs before the actions of each of these rows are chosen."""
    call: Callable[[int], object]
    phase: Phase
    """The phase to charge that time to."""


NO_PAUSES = Pauses(range(0), lambda _row: None, "other")


@dataclass
class Transitions:
    """T steps in each of N environments, with a row for each step.

    The action of step t is chosen from row t of `observations`, `pixels` and `masks`, and leads to
    row t + 1. So those arrays have one more row than the others.
    """

    observations: NDArray[np.float32]  # [T + 1, N, size]
    pixels: NDArray[np.uint8]  # [T + 1, N, n_pixels]
    masks: NDArray[np.bool_]  # [T + 1, N, n_logits]
    rewards: NDArray[np.float64]  # [T, N]
    outcomes: NDArray[np.uint8]  # [T, N]
    valid: NDArray[np.bool_]  # [T, N]
    """False for a step in which next-step autoreset only reset, and ignored the action."""
    successes: NDArray[np.uint8]  # [T, N]
    """At each episode's last step, whether it succeeded, as a code from `infos`."""
    final_observations: list[FinalObservation]
    sums: list[InfoSums]
    """Each environment's sums of the `log_info` keys. The list is empty if there are no keys."""
    keeps_final_masks: bool = False
    """Whether to read the action masks of the final observations, which Q-learning needs."""

    @classmethod
    def empty(cls, plan: SpacePlan, rows: int, n_envs: int) -> "Transitions":
        """Allocate `rows` steps. Every action starts out legal, and every step valid."""
        observations, pixels = plan.observations.empty(rows + 1, n_envs)
        return cls(
            observations=observations,
            pixels=pixels,
            masks=np.ones((rows + 1, n_envs, plan.actions.n_logits), bool),
            rewards=np.zeros((rows, n_envs)),
            outcomes=np.zeros((rows, n_envs), np.uint8),
            valid=np.ones((rows, n_envs), bool),
            successes=np.zeros((rows, n_envs), np.uint8),
            final_observations=[],
            sums=[],
        )

    @property
    def observed(self) -> FlatObservation:
        """The `observations` and the `pixels` together."""
        return FlatObservation(self.observations, self.pixels)

    def ended(self, rows: int | slice = slice(None)) -> NDArray[np.bool_]:
        """Return which steps were the last of an episode."""
        outcomes = self.outcomes[rows]
        return (outcomes == TERMINATED) | (outcomes == TRUNCATED)  # type: ignore[no-any-return]

    def restarts(self, rows: int | slice = slice(None)) -> NDArray[np.bool_]:
        """Return after which steps a recurrent policy's hidden state must be cleared."""
        return self.ended(rows) | ~self.valid[rows]

    def finals_from(self, row: int) -> list[FinalObservation]:
        """Return the final observations of the episodes that were truncated in `row` or later."""
        finals = self.final_observations
        first = len(finals)
        while first and finals[first - 1].row >= row:
            first -= 1
        return finals[first:]

    def valid_samples(self, array: NDArray[Any]) -> NDArray[Any]:
        """Flatten a [T, N, ...] array to [n, ...], without the steps that are not `valid`."""
        flat = array.reshape(self.valid.size, *array.shape[2:])  # This makes no copy.
        return flat if self._valid_indices is None else flat.take(self._valid_indices, axis=0)

    @functools.cached_property
    def _valid_indices(self) -> NDArray[np.intp] | None:
        """It is None if every step is valid. It is first read once all the rows are filled."""
        return None if self.valid.all() else np.flatnonzero(self.valid)

    def allocate_next(self, plan: SpacePlan, rows: int) -> "Transitions":
        """Allocate the next `rows` steps, starting from the last observations and masks here."""
        after = Transitions.empty(plan, rows, self.rewards.shape[1])
        after.observations[0], after.pixels[0] = self.observed.at(-1)
        after.masks[0] = self.masks[-1]
        return after

    def first(self, rows: int) -> "Transitions":
        """Return a view of the first `rows` steps, for transitions that were filled that far."""
        return Transitions(
            observations=self.observations[: rows + 1],
            pixels=self.pixels[: rows + 1],
            masks=self.masks[: rows + 1],
            rewards=self.rewards[:rows],
            outcomes=self.outcomes[:rows],
            valid=self.valid[:rows],
            successes=self.successes[:rows],
            final_observations=self.final_observations,
            sums=self.sums,
        )

    @classmethod
    def concatenate_envs(cls, parts: Sequence["Transitions"]) -> "Transitions":
        """Concatenate transitions along the axis of the environments, in the order given."""
        final_observations = []
        first_env = 0
        for part in parts:
            for final in part.final_observations:
                final_observations.append(final._replace(env=final.env + first_env))
            first_env += part.rewards.shape[1]
        final_observations.sort(key=lambda final: (final.row, final.env))
        names = ("observations", "pixels", "masks", "rewards", "outcomes", "valid", "successes")
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts], 1) for name in names
        }
        sums = [each for part in parts for each in part.sums]
        return cls(**arrays, final_observations=final_observations, sums=sums)


class Roster(NamedTuple):
    """The agents of a multi-agent environment that are known before it is played."""

    spaces: dict[str, Spaces]
    """Each agent's spaces, by its name."""
    is_complete: bool
    """Whether no other agent can appear."""
    has_behaviors: bool = False
    """Whether they are a Unity game's, whose agents of one name always have the same spaces."""


class EnvInfo(NamedTuple):
    """What is known about a batch of environments once they have been made."""

    spaces: Spaces
    """With many agents, these are the first one's."""
    n_envs: int
    registered_id: str | None
    identities: frozenset[tuple[int, int]]
    """The process id and the `id` of each environment object beneath its wrappers.

    Two batches that have one of these in common step the same environment.
    """
    roster: Roster | None = None
    """It is None for environments of one agent."""
    n_workers: int = 0


class EnvBatch(Protocol):
    """Environments that step together. Each is reset when its episode ends."""

    info: EnvInfo

    def start(self, plan: SpacePlan, seeds: Sequence[int], steps: int) -> Transitions:
        """Reset every environment, and return transitions that hold only the first observations.

        `steps` is how many steps each environment took before, for the numbers in error messages.
        """

    def run(
        self,
        into: Transitions,
        act: Callable[[int], Any],
        env_actions: NDArray[np.float64],
        max_steps: int,
        recorder: Recorder,
        on_progress: ProgressCallback,
        pauses: Pauses = NO_PAUSES,
    ) -> int:
        """Step the environments, and return the number of rows that were filled.

        Args:
            into: The transitions to fill. Their first row holds the current observations.
            act: Called with the number of each row. It either writes the row's actions to
                `env_actions`, or returns a true value to stop the run.
            env_actions: The [N, size] array from which the actions are read.
            max_steps: No new row is begun once the environments have taken this many valid steps
                in all.
            recorder: Receives the time spent in the policy, in steps and in resets.
            on_progress: Called at the start, and then at the times that it asks for.
            pauses: What to do between rows.
        """

    def location(self, env: int, steps_ago: int) -> str:
        """Name environment `env` and one of its recent steps, as the start of an error message."""

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """Call a method of each environment, and return the results."""

    def close(self) -> None:
        """Close the environments if paceline made them. The user's own instance stays open."""
