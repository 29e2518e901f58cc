"""DQN as `training` sees it, and its public class."""

from typing import TYPE_CHECKING

from paceline.algorithms.dqn.settings import SCHEMA, DQNSettings
from paceline.base.errors import InputError
from paceline.envs.spaces.plan import SpacePlan
from paceline.networks.spec import Mlp, QHead
from paceline.training.agent import Agent
from paceline.training.off_policy.algorithm import OffPolicyAlgorithm

if TYPE_CHECKING:
    from paceline.algorithms.dqn.learner import DQNLearner


class DQNAlgorithm(OffPolicyAlgorithm[DQNSettings]):
    schema = SCHEMA
    networks_with_targets = ("actor",)

    def mlps(self, plan: SpacePlan, settings: DQNSettings) -> dict[str, Mlp]:
        """The one network is the Q-function. Since it also acts, it is called the actor."""
        actions = plan.actions
        if not actions.heads:
            raise InputError(
                "DQN takes a Discrete action, but this environment's actions are continuous. "
                "Use SAC (--algo sac), TD3 or PPO."
            )
        if actions.size > 1:
            raise InputError(
                f"DQN takes one Discrete action, but this environment's has {actions.size} parts. "
                "Use PPO (--algo ppo)."
            )
        head = QHead(actions.n_logits)
        return {"actor": Mlp(plan.observations.size, tuple(settings.net_arch), (head,))}

    def learner_type(self) -> "type[DQNLearner]":
        from paceline.algorithms.dqn.learner import DQNLearner

        return DQNLearner


class DQN(Agent, algorithm=DQNAlgorithm()):
    """Deep Q-learning, for a discrete action, with the settings and maths of Stable-Baselines3.

    It takes the arguments of `PPO`, and has its members. The default recipe is tuned for return
    per second. `paceline train --algo dqn --help` describes the settings.
    """
