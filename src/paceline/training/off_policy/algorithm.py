"""What the algorithms with a replay buffer have in common, as `training` sees them."""

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

import numpy as np

from paceline.base.errors import InputError
from paceline.base.imports import garbage_collection_paused
from paceline.base.warnings import warn
from paceline.envs.ram import require_memory
from paceline.envs.spaces.plan import SpacePlan
from paceline.networks.adam import AdamState
from paceline.networks.compute import Compute, choose_compute
from paceline.networks.spec import TWIN_CRITICS, Head, Mlp, NetworkSpec, Shapes, ValueHead
from paceline.settings.off_policy import OffPolicySettings, TwinCriticSettings
from paceline.settings.schema import Schema
from paceline.training.algorithm import Trainer, TrainerContext
from paceline.training.state import TARGET_PREFIX, TrainingState

if TYPE_CHECKING:
    from paceline.training.off_policy.learner import Learner
    from paceline.training.off_policy.loop import OffPolicyLoop

_Settings = TypeVar("_Settings", bound=OffPolicySettings)
# A wider range of an action is more likely a stand-in for "no bound" than a real one.
_MAX_PLAUSIBLE_RANGE = 1e4
# Parameters times samples. It is lower than PPO's, because updates take most of these runs' time.
_MIN_WORK_FOR_THREADS = 1_000_000


class OffPolicyAlgorithm(ABC, Generic[_Settings]):
    """An `Algorithm`. A subclass gives its schema, its networks and its learner."""

    schema: Schema
    networks_with_targets: ClassVar[tuple[str, ...]]

    @abstractmethod
    def mlps(self, plan: SpacePlan, settings: _Settings) -> dict[str, Mlp]:
        """The networks for these spaces. Raises if the algorithm cannot take the actions."""

    @abstractmethod
    def learner_type(self) -> "type[Learner[_Settings]]":
        """Import the learner, and with it Numba, which `predict` does not need."""

    def network_spec(self, plan: SpacePlan, settings: _Settings) -> NetworkSpec:
        if plan.observations.images:
            raise InputError(
                f"{self.schema.class_name} takes vector observations, but this environment's hold "
                "an image. Use PPO (--algo ppo), or wrap the environment to give a vector."
            )
        return NetworkSpec(self.mlps(plan, settings), settings.activation, is_orthogonal=False)

    def select_compute(self, plan: SpacePlan, spec: NetworkSpec, settings: _Settings) -> Compute:
        settings.check()
        _warn_of_huge_bounds(plan)
        # The learner holds six floats for a parameter, and two training states four each.
        require_memory(
            14 * 4 * spec.n_parameters, f"The network, with {spec.n_parameters:,} parameters,"
        )
        # It also holds each unit's value and delta, for each sample of a minibatch.
        n_units = sum(sum(mlp.widths) for mlp in spec.mlps.values())
        require_memory(2 * 4 * n_units * settings.batch_size, f"batch_size={settings.batch_size:,}")
        return choose_compute(spec, settings, settings.batch_size, _MIN_WORK_FOR_THREADS)

    def make_trainer(
        self, state: TrainingState, settings: _Settings, context: TrainerContext
    ) -> Trainer[TrainingState]:
        with garbage_collection_paused():
            learner_type = self.learner_type()
            trainer_type = _trainer_type(has_many_agents=context.collector.info.roster is not None)
        return trainer_type(learner_type, self.networks_with_targets, state, settings, context)

    def trainer_state_shapes(self, weight_shapes: Shapes) -> Shapes:
        targets = {
            TARGET_PREFIX + name: shape
            for name, shape in weight_shapes.items()
            if name.partition(".")[0] in self.networks_with_targets
        }
        return AdamState.array_shapes(weight_shapes) | targets


def _trainer_type(has_many_agents: bool) -> "type[OffPolicyLoop]":
    """Import the trainer, and with it Numba."""
    if has_many_agents:
        from paceline.training.off_policy.behavior_trainer import BehaviorTrainer

        return BehaviorTrainer
    from paceline.training.off_policy.trainer import OffPolicyTrainer

    return OffPolicyTrainer


def threads_for(spec: NetworkSpec, settings: OffPolicySettings) -> int:
    return choose_compute(spec, settings, settings.batch_size, _MIN_WORK_FOR_THREADS).threads


def actor_and_twin_critics(
    agent: str, plan: SpacePlan, head: Head, settings: TwinCriticSettings
) -> dict[str, Mlp]:
    """The networks of SAC or TD3, whose name `agent` is for the errors."""
    actions = plan.actions
    if actions.heads:
        others = "DQN (--algo dqn) or PPO" if actions.size == 1 else "PPO (--algo ppo)"
        raise InputError(
            f"{agent} takes continuous actions, as a Box, but this environment has discrete ones. "
            f"Use {others}."
        )
    if not all(math.isfinite(high - low) for low, high in actions.bounds.T.tolist()):
        raise InputError(
            f"{agent} needs finite bounds for each action, but this environment's are infinite. "
            "Give its Box the range that actions really have, or use PPO (--algo ppo)."
        )
    n_inputs = plan.observations.size
    critic = Mlp(n_inputs + actions.n_gaussian, settings.net_arch.qf, (ValueHead(),))
    actor = Mlp(n_inputs, settings.net_arch.pi, (head,))
    return {"actor": actor, **dict.fromkeys(TWIN_CRITICS, critic)}


def _warn_of_huge_bounds(plan: SpacePlan) -> None:
    low, high = plan.actions.bounds
    if (high - low > _MAX_PLAUSIBLE_RANGE).any():
        widest = np.argmax(high - low)
        warn(
            f"An action ranges from {low[widest]:g} to {high[widest]:g}, and exploration covers "
            "all of that. If useful actions are much smaller, give the Box tighter bounds."
        )
