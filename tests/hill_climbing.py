"""A second algorithm, as small as one can be, which shows that the framework needs nothing of PPO.

It differs from PPO wherever the seams allow: it has no critic and no gradient, it collects several
rollouts in a logging interval, and it has settings and a trainer state of its own.
"""

from dataclasses import dataclass, replace

import numpy as np

from paceline.collection.protocols import RolloutRequest
from paceline.collection.seeding import Purpose, make_rng
from paceline.networks.compute import choose_compute
from paceline.networks.spec import CategoricalHead, Mlp, NetworkSpec
from paceline.settings.common import Settings
from paceline.settings.fields import Group, setting
from paceline.settings.recipes import PLAIN_RECIPE
from paceline.settings.schema import Schema
from paceline.settings.values import count
from paceline.training.agent import Agent
from paceline.training.algorithm import Iteration
from paceline.training.bookkeeping import EpisodeCounter, metrics_row
from paceline.training.state import FinishedEpisodes, TrainerState

ROWS = 100


@dataclass(frozen=True, kw_only=True)
class ClimbSettings(Settings):
    n_candidates: int = setting(4, count(), Group.ROLLOUTS, "The policies to try in an iteration.")
    width: int = setting(4, count(), Group.NETWORK, "The width of the hidden layer.")


SCHEMA = Schema(
    algorithm="climb",
    settings_type=ClimbSettings,
    recipes={PLAIN_RECIPE: {}, "thorough": {"n_candidates": 8}},
    default_recipe=lambda env, kind: PLAIN_RECIPE,
    defaults_for=lambda kind: {},
    network_settings=("width",),
)


class ClimbTrainer:
    """Tries random changes to the weights, and keeps the one with the fewest ended episodes."""

    def __init__(self, settings, context):
        self._settings = settings
        self._context = context

    def prepare(self, state):
        """Every candidate begins new episodes, so there is nothing to prepare."""

    def restart_episodes(self):
        """Every candidate begins new episodes in any case."""

    def train(self, state, total_steps, on_progress):
        while state.steps < total_steps:
            rng = make_rng(self._context.seed, Purpose.MINIBATCHES, state.iteration)
            trials = []
            for number in range(self._settings.n_candidates):
                changes = self._changes(state, rng, scale=1.0 if number else 0.0)
                weights = {name: state.policy.weights[name] + changes[name] for name in changes}
                candidate = replace(state.policy, weights=weights)
                state, finished = self._try(candidate, state, on_progress)
                trials.append((finished, candidate, changes))
            finished, best, changes = min(trials, key=lambda trial: len(trial[0].returns))
            arrays = {f"trainer.last_change.{name}": change for name, change in changes.items()}
            state = replace(
                state,
                policy=best,
                trainer_state=TrainerState(0, arrays),
                iteration=state.iteration + 1,
            )
            self._context.recorder.charge("update")
            columns = zip(*(trial[0] for trial in trials), strict=True)
            metrics = metrics_row(state, {"fewest_episodes": len(finished.returns)}, [])
            yield Iteration(state, metrics, FinishedEpisodes(*map(np.concatenate, columns)))

    def _changes(self, state, rng, scale):
        """Random changes, which lean towards the last change that was kept."""
        last = {} if state.trainer_state is None else state.trainer_state.arrays
        changes = {}
        for name, weight in state.policy.weights.items():
            noise = rng.standard_normal(weight.shape, np.float32)
            changes[name] = scale * (noise + 0.5 * last.get(f"trainer.last_change.{name}", 0))
        return changes

    def _try(self, candidate, state, on_progress):
        collector, _, seed, recorder, *_ = self._context
        n_envs = self._settings.n_envs
        collector.start(candidate, seed, state.iteration, state.steps // n_envs)
        request = RolloutRequest(candidate, seed, state.iteration, ROWS, ROWS * n_envs, True, [])
        collector.request(request)
        rollout = collector.receive(recorder, on_progress)
        return EpisodeCounter(n_envs).count(rollout.transitions, state)


class ClimbAlgorithm:
    schema = SCHEMA

    def network_spec(self, plan, settings):
        heads = (CategoricalHead(plan.actions.heads),)
        return NetworkSpec({"actor": Mlp(plan.observations.size, (settings.width,), heads)}, "tanh")

    def select_compute(self, plan, spec, settings):
        return choose_compute(spec, settings, batch_size=1)

    def make_trainer(self, state, settings, context):
        return ClimbTrainer(settings, context)

    def trainer_state_shapes(self, weight_shapes):
        return {f"trainer.last_change.{name}": shape for name, shape in weight_shapes.items()}


class CLIMB(Agent, algorithm=ClimbAlgorithm()):
    """Hill climbing."""
