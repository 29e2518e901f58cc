"""SAC as `training` sees it, and its public class."""

from typing import TYPE_CHECKING

from paceline.algorithms.sac.settings import SCHEMA, SACSettings
from paceline.base.errors import InputError
from paceline.envs.spaces.plan import SpacePlan
from paceline.networks.spec import TWIN_CRITICS, Mlp, SquashedGaussianHead
from paceline.training.agent import Agent
from paceline.training.off_policy.algorithm import OffPolicyAlgorithm, actor_and_twin_critics

if TYPE_CHECKING:
    from paceline.algorithms.sac.learner import SACLearner


class SACAlgorithm(OffPolicyAlgorithm[SACSettings]):
    """A `OneBehaviorAlgorithm`."""

    schema = SCHEMA
    networks_with_targets = TWIN_CRITICS

    def mlps(self, plan: SpacePlan, settings: SACSettings) -> dict[str, Mlp]:
        head = SquashedGaussianHead(plan.actions.n_gaussian, settings.initial_ent_coef)
        return actor_and_twin_critics("SAC", plan, head, settings)

    def learner_type(self) -> "type[SACLearner]":
        from paceline.algorithms.sac.learner import SACLearner

        return SACLearner

    def check_for_one_behavior(self, settings: SACSettings) -> None:
        for name in ("normalize_reward", "action_noise"):
            if getattr(settings, name):
                raise InputError(f"SAC cannot use {name} in a Unity game. Leave it out.")


class SAC(Agent, algorithm=SACAlgorithm()):
    """Soft actor-critic, for continuous actions, with the settings and maths of Stable-Baselines3.

    It takes the arguments of `PPO`, and has its members. The default recipe is tuned for return
    per second. For a slow simulator, `recipe="sb3"` learns more from each step.
    `paceline train --algo sac --help` describes the settings.
    """
