"""PPO: collect, estimate advantages, update, record."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from paceline.base.errors import NonFiniteError
from paceline.envs import infos
from paceline.envs.transitions import Pulse, Transitions
from paceline.ppo.estimates import Estimator, explained_variance
from paceline.ppo.protocols import LOSSES, Collector, Learner, Order, Update
from paceline.ppo.state import Ended, TrainingState
from paceline.ppo.streams import Purpose, stream
from paceline.settings.schedules import Rates
from paceline.settings.schema import Settings
from paceline.timing.laps import add_durations
from paceline.timing.recorder import Recorder

Metrics = dict[str, Any]
# Beyond these, a weight's square or a variance is not finite in float32.
_MAX_WEIGHT, _MAX_LOG_STD = 1e19, 44


class Iteration(NamedTuple):
    state: TrainingState
    metrics: Metrics
    ended: Ended


class Trainer:
    """Iterates from a state. After an error its parts are unusable, but no state is."""

    def __init__(
        self,
        collector: Collector,
        learner: Learner,
        settings: Settings,
        seed: int,
        recorder: Recorder,
    ) -> None:
        self._collector, self._learner, self._recorder = collector, learner, recorder
        self._settings, self._seed = settings, seed
        self._estimator: Estimator | None = None
        self._order: Order | None = None
        self._first_step = 0

    def restart_episodes(self) -> None:
        """Have the next iteration begin new episodes."""
        self._estimator = self._order = None

    def prepare(self, state: TrainingState) -> None:
        """Reset the environments, unless their episodes can go on from the last call."""
        if self._estimator is None or self._order is not None:  # An overlapped rollout was dropped.
            self._order = None
            self._start(state)

    def iterate(
        self, state: TrainingState, total: int, schedule: Callable[[float], Rates], pulse: Pulse
    ) -> Iterator[Iteration]:
        """Yield each iteration, until there are `total` steps."""
        settings, recorder, self._first_step = self._settings, self._recorder, state.steps
        while state.steps < total:
            estimator = self._estimator or self._start(state)
            order = self._order or self._request(state, state.steps, state.iteration, total)
            rollout, self._order = self._collector.receive(recorder, pulse), None
            size = int(np.count_nonzero(rollout.transitions.valid))
            steps, iteration = state.steps + size, state.iteration + 1
            if settings.overlap and steps < total:
                self._order = self._request(state, steps, iteration, total)
            ended = estimator.count_episodes(rollout.transitions, state.steps)
            episodes = state.episodes.including(ended)
            is_masked = state.is_masked or not rollout.transitions.masks.all()
            state = replace(
                state, steps=steps, iteration=iteration, episodes=episodes, is_masked=is_masked
            )
            rates = schedule(max(0.0, 1 - steps / total))
            metrics = dict.fromkeys((*LOSSES, "explained_variance"))
            recorder.charge("other")

            is_remainder = len(rollout.log_probs) < settings.n_steps and size < settings.batch_size
            if size and not is_remainder:
                batch, state = estimator.estimate(rollout, order.policy, state, self._learner)
                rng = stream(self._seed, Purpose.MINIBATCHES, iteration)
                try:
                    update = _usable(self._learner.update(batch, rates, rng, pulse))
                except NonFiniteError as error:
                    raise NonFiniteError(
                        f"Training diverged in the update at step {steps:,}: {error}. Lower "
                        "learning_rate, or set normalize_obs or normalize_reward if those are huge."
                    ) from None
                state = replace(
                    state, policy=replace(state.policy, weights=update.weights), adam=update.adam
                )
                metrics |= {**update.losses, "explained_variance": explained_variance(batch)}
                recorder.charge("update")
                self._record_minibatches(update)
            metrics |= _policy_metrics(state, rates) | _users_metrics(state, rollout.transitions)
            yield Iteration(state, _progress_metrics(state) | metrics, ended)

    def _start(self, state: TrainingState) -> Estimator:
        each = state.steps // self._settings.n_envs
        self._collector.start(state.policy, self._seed, state.iteration, each)
        self._estimator = Estimator(self._settings)
        self._recorder.charge("setup")
        return self._estimator

    def _request(self, state: TrainingState, steps: int, iteration: int, total: int) -> Order:
        """Order a rollout, which the collector cuts short at the end of the budget."""
        size = (self._settings.n_steps, total - steps)
        follows_on, keys = steps > self._first_step, self._settings.log_info
        order = Order(state.policy, self._seed, iteration, *size, follows_on, keys)
        self._collector.request(order)
        return order

    def _record_minibatches(self, update: Update) -> None:
        add_durations(self._recorder.lane.span("minibatch"), update.minibatch_s)
        self._recorder.account.minibatches.extend(update.minibatch_s)


def _usable(update: Update) -> Update:
    """The last step of an update can ruin the weights with no loss left to show it."""
    for name in update.adam.first_moments:
        weight, limit = update.weights[name], _MAX_LOG_STD if name == "log_std" else _MAX_WEIGHT
        if weight.size and not (largest := np.abs(weight).max()) < limit:
            raise NonFiniteError(f"{name} reached a size of {largest:.3g}")
    return update


def _progress_metrics(state: TrainingState) -> Metrics:
    return {
        "steps": state.steps,
        "iteration": state.iteration,
        "episodes": state.episodes.count,
        "mean_return": state.episodes.mean_return,
        "mean_length": state.episodes.mean_length,
    }


def _users_metrics(state: TrainingState, transitions: Transitions) -> Metrics:
    metrics = {f"info/{key}": mean for key, mean in infos.means(transitions.sums).items()}
    if successes := state.episodes.successes:
        metrics["success_rate"] = sum(successes) / len(successes)
    return metrics


def _policy_metrics(state: TrainingState, rates: Rates) -> Metrics:
    metrics = {name: value for name, value in rates._asdict().items() if value is not None}
    if state.policy.architecture.n_gaussian:
        metrics["std"] = float(np.exp(state.policy.weights["log_std"], dtype=np.float64).mean())
    return metrics
