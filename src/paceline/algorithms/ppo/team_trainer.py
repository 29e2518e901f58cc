"""PPO's loop for many agents. Each policy learns by itself, from the decisions of its own group.

That is independent PPO (de Witt et al., 2020, "Is independent learning all you need in the
StarCraft multi-agent challenge?"). With a critic that sees the state it is MAPPO (Yu et al., 2022,
"The surprising effectiveness of PPO in cooperative multi-agent games").
"""

from collections.abc import Iterator
from dataclasses import replace

from paceline.algorithms.ppo.learner import Batch
from paceline.algorithms.ppo.pacing import Pacing
from paceline.algorithms.ppo.settings import PPOSettings
from paceline.algorithms.ppo.team_batches import TeamBatchMaker
from paceline.algorithms.ppo.updating import (
    NO_LOSSES,
    Updater,
    scheduled_metrics,
    std_metrics,
)
from paceline.base.errors import NonFiniteError, short_repr
from paceline.collection.seeding import Purpose, make_rng
from paceline.collection.teams.protocols import Team, TeamRequest, TeamRollout
from paceline.envs.stepping.transitions import ProgressCallback
from paceline.networks.compute import choose_compute
from paceline.settings.schedules import ADAPTIVE
from paceline.training.algorithm import Iteration, Metrics, TeamContext
from paceline.training.bookkeeping import divergence_error
from paceline.training.team_state import TeamState
from paceline.training.teams import bookkeeping
from paceline.training.teams.forming import with_newcomers
from paceline.training.teams.new_policies import PolicyMaker


class PPOTeamTrainer:
    """A `Trainer` whose logging interval is one rollout, and the updates that are then due."""

    def __init__(
        self,
        state: TeamState,
        settings: PPOSettings,
        context: TeamContext,
        maker: PolicyMaker,
    ) -> None:
        self._settings = settings
        self._is_adaptive = settings.lr_schedule == ADAPTIVE
        self._context = context
        self._maker = maker
        self._updaters: dict[str, Updater] = {}
        self._batch_makers: dict[str, TeamBatchMaker] = {}
        self._settings_of: dict[str, PPOSettings] = {}
        self._held: dict[str, list[Batch]] = {}
        """The samples that each policy has not yet learned from."""
        self._pacing = Pacing(settings, self._settings_of)
        self._add_learners(state)
        self._has_episodes = False
        """Whether the environments are in episodes that the next rollout can go on with."""
        self._pending: TeamRequest | None = None
        """The request that the collector is working on."""

    def _add_learners(self, state: TeamState) -> None:
        context = self._context
        for name, own in state.states.items():
            if name not in self._updaters and state.source_of(name) is None:
                settings = self._settings.for_policy(state.groups[name].label)
                self._settings_of[name] = settings
                compute = choose_compute(own.policy.spec, settings, settings.batch_size)
                self._updaters[name] = Updater(
                    own, settings, compute, context.recorder, context.notify
                )

    def restart_episodes(self) -> None:
        self._has_episodes = False

    def prepare(self, state: TeamState) -> None:
        # If the last call of `train` left an overlapped rollout behind, its steps are dropped.
        if self._has_episodes and self._pending is None:
            return
        self._pending = None
        context = self._context
        n_waiting = context.collector.start(self._maker.team(state), context.seed, state.iteration)
        self._pacing.start(n_waiting)
        self._held = {}
        self._batch_makers = {}
        self._has_episodes = True
        context.recorder.charge("setup")

    def train(
        self, state: TeamState, total_steps: int, on_progress: ProgressCallback
    ) -> Iterator[Iteration]:
        schedule = self._settings.schedule()
        recorder = self._context.recorder
        self.prepare(state)
        request = self._request_rollout(state, total_steps, is_first=True)
        while True:
            rollout = self._context.collector.receive(recorder, on_progress)
            self._pending = None
            if rollout.newcomers:
                state = with_newcomers(state, rollout.newcomers, self._maker)
                self._add_learners(state)
            collected_by = self._policies_that_acted(request.team, state)
            state, finished = bookkeeping.count(rollout, state)
            due = self._policies_due(rollout, state, total_steps)
            if self._settings.overlap and state.steps < total_steps:
                # Workers collect the next rollout during the update, with the policies before it.
                self._request_rollout(state, total_steps, is_first=False)
            recorder.charge("other")

            state = self._add_batches(rollout, collected_by, due, state)
            remaining = max(0.0, 1 - state.steps / total_steps)
            state, by_policy = self._update_each(
                rollout, collected_by, due, remaining, state, on_progress
            )
            shared = scheduled_metrics(schedule(remaining))
            if self._is_adaptive:  # Each policy has a rate of its own.
                del shared["learning_rate"]
            metrics = bookkeeping.team_metrics(state, shared, by_policy, rollout)
            yield Iteration(state, metrics, finished)

            if state.steps >= total_steps:
                return
            request = self._pending or self._request_rollout(state, total_steps, is_first=False)

    def _policies_due(self, rollout: TeamRollout, state: TeamState, total_steps: int) -> list[str]:
        names = state.names_by_key()
        n_samples = {names[key]: len(each.rewards) for key, each in rollout.experiences.items()}
        n_rows, n_decisions = len(rollout.decisions), int(rollout.decisions.sum())
        return self._pacing.count(n_samples, n_rows, n_decisions, state.steps >= total_steps)

    def _request_rollout(
        self, state: TeamState, total_steps: int, *, is_first: bool
    ) -> TeamRequest:
        """The number of steps is settled beforehand, so that it cannot depend on the workers."""
        self._pending = TeamRequest(
            self._maker.team(state),
            self._context.seed,
            state.iteration,
            rows=self._pacing.next_rows(total_steps - state.steps),
            is_first=is_first,
            log_info=self._settings.log_info,
        )
        self._context.collector.request(self._pending)
        return self._pending

    def _policies_that_acted(self, requested: Team, state: TeamState) -> Team:
        """A newcomer acted with its first policy, which `state` still has."""
        current = self._maker.team(state)
        return current._replace(policies={**current.policies, **requested.policies})

    def _add_batches(
        self, rollout: TeamRollout, collected_by: Team, due: list[str], state: TeamState
    ) -> TeamState:
        """Hold each policy's new samples. Return the state with them added to the normalisers."""
        states = dict(state.states)
        for name, updater in self._updaters.items():
            key = state.key_of(name)
            is_wanted = name in due or self._pacing.holds_samples_of(name)
            if is_wanted and key in rollout.experiences:
                if name not in self._batch_makers:
                    settings = self._settings_of[name]
                    self._batch_makers[name] = TeamBatchMaker(settings, updater.learner)
                batch, states[name] = self._batch_makers[name].make_batch(
                    rollout.experiences[key], collected_by.policies[key], states[name]
                )
                self._held.setdefault(name, []).append(batch)
        return replace(state, states=states)

    def _update_each(
        self,
        rollout: TeamRollout,
        collected_by: Team,
        due: list[str],
        remaining: float,
        state: TeamState,
        on_progress: ProgressCallback,
    ) -> tuple[TeamState, dict[str, Metrics]]:
        """Update the policies that are due. Return the new state, and each policy's metrics.

        `remaining` is the share of the budget that is left.
        """
        n_decisions = int(rollout.decisions.sum())
        states = dict(state.states)
        metrics = {}
        for name, updater in self._updaters.items():
            scheduled = updater.scheduled(states[name], remaining)
            losses = NO_LOSSES
            if name in due:
                batch = Batch.joined(self._held.pop(name))
                stream = collected_by.stream_of(state.key_of(name))
                rng = make_rng(self._context.seed, Purpose.MINIBATCHES, state.iteration, 0, stream)
                try:
                    states[name], losses = updater.update(
                        batch, scheduled, states[name], rng, lambda _: on_progress(n_decisions)
                    )
                except NonFiniteError as error:
                    cause = NonFiniteError(f"for the policy {short_repr(name)}, {error}")
                    raise divergence_error(state.steps, cause) from None
            metrics[name] = losses | std_metrics(states[name].policy)
            if any(self._settings.policy_settings.values()) or self._is_adaptive:
                metrics[name] |= scheduled_metrics(scheduled)
        return replace(state, states=states), metrics
