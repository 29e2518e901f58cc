"""PPO as `training` sees it, and its public class."""

from paceline.algorithms.ppo.settings import SCHEMA, PPOSettings
from paceline.base.errors import InputError
from paceline.base.imports import garbage_collection_paused
from paceline.envs.ram import require_memory
from paceline.envs.spaces.plan import SpacePlan
from paceline.networks.adam import AdamState
from paceline.networks.compute import Compute, choose_compute
from paceline.networks.extractor import FeatureExtractor, warn_of_unused_encoder
from paceline.networks.spec import (
    CategoricalHead,
    GaussianHead,
    Mlp,
    NetworkSpec,
    Shapes,
    ValueHead,
)
from paceline.training.agent import Agent
from paceline.training.algorithm import TeamContext, Trainer, TrainerContext
from paceline.training.state import TrainingState
from paceline.training.team_state import TeamState
from paceline.training.teams.new_policies import PolicyMaker

# Small first outputs make the first policy nearly uniform, whatever the observation.
_ACTOR_OUTPUT_GAIN = 0.01


class PPOAlgorithm:
    """A `MultiAgentAlgorithm`."""

    schema = SCHEMA

    def network_spec(self, plan: SpacePlan, settings: PPOSettings) -> NetworkSpec:
        """An actor, whose outputs are the logits and then the Gaussian's means, and a critic."""
        widths = settings.net_arch
        if settings.shared == "all" and widths.pi != widths.vf:
            raise InputError(
                "shared=all gives the actor and the critic the same hidden layers, but net_arch "
                "gives them different ones. Give one list."
            )
        if settings.shared == "all" and plan.n_critic_only:
            raise InputError(
                "shared=all leaves the critic no hidden layer of its own, so it cannot see more "
                "than the actor. Use shared=encoder."
            )
        actor_heads = (
            CategoricalHead(plan.actions.heads),
            GaussianHead(plan.actions.n_gaussian, settings.log_std_init),
        )
        mlps = {
            "actor": Mlp(plan.actor_observations.size, widths.pi, actor_heads, _ACTOR_OUTPUT_GAIN),
            "critic": Mlp(plan.observations.size, widths.vf, (ValueHead(),)),
        }
        extractor = FeatureExtractor.if_needed(
            plan.actor_observations,
            settings.encoder,
            settings.features_dim,
            settings.lstm_hidden_size or 0,
            settings.shared,
        )
        return NetworkSpec(mlps, settings.activation, extractor, settings.ortho_init)

    def select_compute(
        self, plan: SpacePlan, spec: NetworkSpec, settings: PPOSettings, n_agents: int = 1
    ) -> Compute:
        warn_of_unused_encoder(plan.actor_observations, settings.encoder)
        _require_enough_memory(plan, spec, settings, n_agents)
        return choose_compute(spec, settings, settings.batch_size)

    def make_trainer(
        self, state: TrainingState, settings: PPOSettings, context: TrainerContext
    ) -> Trainer[TrainingState]:
        with garbage_collection_paused():  # This imports Numba, which `predict` does not need.
            from paceline.algorithms.ppo.trainer import PPOTrainer

        return PPOTrainer(state, settings, context)

    def make_team_trainer(
        self, state: TeamState, settings: PPOSettings, context: TeamContext
    ) -> Trainer[TeamState]:
        with garbage_collection_paused():
            from paceline.algorithms.ppo.team_trainer import PPOTeamTrainer

        maker = PolicyMaker.of(self, settings, state.grouping, context.seed)
        return PPOTeamTrainer(state, settings, context, maker)

    def trainer_state_shapes(self, weight_shapes: Shapes) -> Shapes:
        return AdamState.array_shapes(weight_shapes)


def _require_enough_memory(
    plan: SpacePlan, spec: NetworkSpec, settings: PPOSettings, n_agents: int
) -> None:
    observations, actions = plan.observations, plan.actions
    # A sample's floats are held up to four times: raw, scaled, in the learner's table and in a
    # copy. Its pixels are held for this rollout, for the last one, and in the encoder's layout.
    floats = observations.size + actions.size + actions.n_logits + spec.hidden_state_size
    sample_bytes = 4 * 4 * floats + 3 * observations.n_pixels + 150
    n_steps, n_envs = settings.n_steps, settings.n_envs
    rollout = f"A rollout of n_steps={n_steps:,} by n_envs={n_envs}"
    if n_agents > 1:
        rollout += f" by {n_agents:,} agents"
    require_memory(sample_bytes * n_steps * n_envs * n_agents, rollout)
    # Two training states and the learner each hold up to four floats for a parameter.
    parameters = spec.n_parameters + spec.estimate_extractor_parameters(observations)
    require_memory(3 * 4 * 4 * parameters, f"The network, with about {parameters:,} parameters,")


class PPO(Agent, algorithm=PPOAlgorithm()):
    """Proximal policy optimisation, with the settings and the maths of Stable-Baselines3.

    Args:
        env: Anything that `paceline.make` takes: an id, an environment, a vector environment, or
            a function that makes one. Or a PettingZoo environment, given in the same ways, or a
            Unity game, as `unity:BUILD` or `unity:editor`. It may be left out if `config` names it.
        recipe: A named set of settings. By default the kind of environment chooses one.
        config: A YAML file of our settings, RL Zoo's or ML-Agents', which overrides the recipe.
        behavior: Which behaviour of an ML-Agents file to use, if it holds several. Without it, each
            behaviour of a Unity game gets its own section.
        ray: Place the `workers` on the Ray cluster at this address, or `local`.
        **settings: These override both. `paceline train --help` describes them.

    Environments that the agent made stay open between calls of `learn`. They are closed by
    `close`, at the end of a `with` block, after an error, and when the agent is discarded.
    """
