"""TD3 as `training` sees it, and its public class."""

from typing import TYPE_CHECKING

from paceline.algorithms.td3.settings import SCHEMA, TD3Settings
from paceline.envs.spaces.plan import SpacePlan
from paceline.networks.spec import TWIN_CRITICS, DeterministicHead, Mlp
from paceline.training.agent import Agent
from paceline.training.off_policy.algorithm import OffPolicyAlgorithm, actor_and_twin_critics

if TYPE_CHECKING:
    from paceline.algorithms.td3.learner import TD3Learner


class TD3Algorithm(OffPolicyAlgorithm[TD3Settings]):
    schema = SCHEMA
    networks_with_targets = ("actor", *TWIN_CRITICS)

    def mlps(self, plan: SpacePlan, settings: TD3Settings) -> dict[str, Mlp]:
        head = DeterministicHead(plan.actions.n_gaussian)
        return actor_and_twin_critics("TD3", plan, head, settings)

    def learner_type(self) -> "type[TD3Learner]":
        from paceline.algorithms.td3.learner import TD3Learner

        return TD3Learner


class TD3(Agent, algorithm=TD3Algorithm()):
    """Twin delayed DDPG, for continuous actions, with the settings and maths of Stable-Baselines3.

    It takes the arguments of `PPO`, and has its members. The default recipe is tuned for return
    per second. For a slow simulator, `recipe="sb3"` learns more from each step.
    `paceline train --algo td3 --help` describes the settings.
    """
