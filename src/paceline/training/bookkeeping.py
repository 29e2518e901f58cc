"""What every trainer does around its updates: count episodes, check weights, and report metrics."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from paceline.base.errors import NonFiniteError
from paceline.envs.stepping import infos
from paceline.envs.stepping.transitions import Transitions
from paceline.kernels.scan import running_sums
from paceline.networks.spec import Weights
from paceline.training.algorithm import Metrics
from paceline.training.state import EpisodeStatistics, FinishedEpisodes, TrainingState
from paceline.training.team_state import RunState

# Beyond these, a weight's square or a variance is not finite in float32.
_MAX_WEIGHT = 1e19
_MAX_LOG_STD = 44


class EpisodeCounter:
    """Sums the rewards and steps of the episodes in progress. Make a new one when they restart."""

    def __init__(self, n_envs: int) -> None:
        self._returns = np.zeros(n_envs)
        self._lengths = np.zeros(n_envs)
        self.lengths_so_far = np.zeros((0, n_envs))
        """[T, N]: the length of each episode after each step of the latest transitions."""

    def count(
        self, transitions: Transitions, state: TrainingState
    ) -> tuple[TrainingState, FinishedEpisodes]:
        """Return `state` with these steps and episodes added, and the episodes that finished."""
        ended = transitions.ended()
        returns = running_sums(transitions.rewards, ended, 1, self._returns)
        self.lengths_so_far = running_sums(transitions.valid, ended, 1, self._lengths)
        rows, envs = np.divmod(np.flatnonzero(ended), ended.shape[1])  # `nonzero` is slower.
        finished = FinishedEpisodes(
            steps=state.steps + transitions.valid.sum(axis=1).cumsum()[rows],
            envs=envs,
            returns=returns[rows, envs],
            lengths=self.lengths_so_far[rows, envs],
            successes=transitions.successes[rows, envs],
        )
        state = replace(
            state,
            steps=state.steps + int(np.count_nonzero(transitions.valid)),
            episodes=state.episodes.including(finished),
            is_masked=state.is_masked or not transitions.masks.all(),
        )
        return state, finished


@contextlib.contextmanager
def explaining_divergence(steps: int) -> Iterator[None]:
    try:
        yield
    except NonFiniteError as error:
        raise divergence_error(steps, error) from None


def divergence_error(steps: int, cause: NonFiniteError) -> NonFiniteError:
    """Add the step count and the way out to a `NonFiniteError` from an update."""
    return NonFiniteError(
        f"Training diverged in the update at step {steps:,}: {cause}. Lower "
        "learning_rate, or set normalize_obs or normalize_reward if those are huge."
    )


def largest_values(weights: Weights) -> dict[str, float]:
    """The largest absolute value in each array that has any."""
    return {name: float(np.abs(weight).max()) for name, weight in weights.items() if weight.size}


def require_usable(largest_weights: Mapping[str, float]) -> None:
    """The last step of an update can ruin the weights, with no later loss to show it."""
    for name, largest in largest_weights.items():
        limit = _MAX_LOG_STD if name == "log_std" else _MAX_WEIGHT
        if not largest < limit:  # This is also true of NaN.
            raise NonFiniteError(f"{name} reached a size of {largest:.3g}")


def episode_metrics(episodes: EpisodeStatistics) -> Metrics:
    metrics = {"mean_return": episodes.mean_return, "mean_length": episodes.mean_length}
    if episodes.successes:
        metrics["success_rate"] = sum(episodes.successes) / len(episodes.successes)
    return metrics


def metrics_row(state: RunState, own_metrics: Metrics, info_sums: list[infos.InfoSums]) -> Metrics:
    """An iteration's metrics: the run's progress, the algorithm's own, and then the user's."""
    of_episodes = episode_metrics(state.episodes)
    row = {
        "steps": state.steps,
        "iteration": state.iteration,
        "episodes": state.episodes.count,
        "mean_return": of_episodes["mean_return"],
        "mean_length": of_episodes["mean_length"],
        **own_metrics,
        **{f"info/{key}": mean for key, mean in infos.means(info_sums).items()},
    }
    return row | of_episodes
