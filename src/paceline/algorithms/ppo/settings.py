"""PPO's own settings, with SB3's names and defaults."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from paceline.algorithms.ppo import recipes
from paceline.base.warnings import warn
from paceline.settings import structures
from paceline.settings.fields import Group, setting
from paceline.settings.multi_agent import MultiAgentSettings
from paceline.settings.schedules import ADAPTIVE, curve_of
from paceline.settings.schema import Schema
from paceline.settings.structures import SAME, Encoder, NetArch, Schedule, or_schedule
from paceline.settings.values import boolean, choice, count, optional, or_word, real

_schedule = or_schedule(structures.schedule_shape)
_rate_schedule = or_schedule(or_word(structures.schedule_shape, ADAPTIVE))
_DESIRED_KL = 0.01
_SCHEDULED_SETTINGS = (
    *("learning_rate", "lr_schedule", "clip_range", "clip_schedule"),
    *("clip_range_vf", "ent_coef", "ent_schedule"),
)
_positive = real(0, above=True)


class ScheduledValues(NamedTuple):
    """The values that the scheduled settings have during one update."""

    learning_rate: float
    clip_range: float
    clip_range_vf: float | None
    ent_coef: float


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PPOSettings(MultiAgentSettings):
    """The settings of a PPO run, parsed and checked."""

    # fmt: off
    n_steps: int = setting(2048, count(), Group.ROLLOUTS,
        "The number of steps that each environment takes in a rollout.")
    batch_size: int = setting(64, count(), Group.ROLLOUTS,
        "The number of samples in a minibatch.")
    n_epochs: int = setting(10, count(), Group.ROLLOUTS,
        "The number of passes over each rollout.")
    learning_rate: float | Schedule = setting(3e-4, or_schedule(real(0)), Group.ROLLOUTS,
        "Adam's learning rate.")
    lr_schedule: Schedule = setting("constant", _rate_schedule, Group.ROLLOUTS,
        "How the learning rate changes: constant, linear (down to 0), linear with an end, such as "
        "'linear to 1e-5', or adaptive, which aims at desired_kl.")
    desired_kl: float = setting(_DESIRED_KL, _positive, Group.ROLLOUTS,
        "With lr_schedule=adaptive, the rate falls after an update whose approximate KL divergence "
        "is over twice this, and rises after one under half of it.")
    max_grad_norm: float = setting(0.5, real(0, above=True, infinite=True), Group.ROLLOUTS,
        "Clip the gradient's global norm to this value. inf turns clipping off.")
    target_kl: float | None = setting(None, optional(_positive), Group.ROLLOUTS,
        "End an update early once a minibatch's approximate KL divergence exceeds 1.5 times this.")

    gamma: float = setting(0.99, real(0, 1), Group.LOSS,
        "The discount factor.")
    gae_lambda: float = setting(0.95, real(0, 1), Group.LOSS,
        "The lambda of generalised advantage estimation (GAE).")
    time_horizon: int | None = setting(None, optional(count()), Group.LOSS,
        "Cut GAE off and bootstrap from the critic each time an episode has run this many steps.")
    normalize_advantage: bool = setting(True, boolean, Group.LOSS,
        "Standardise the advantages of each minibatch.")
    clip_range: float | Schedule = setting(0.2, or_schedule(_positive), Group.LOSS,
        "Clip the probability ratio to within this distance of 1.")
    clip_schedule: Schedule = setting("constant", _schedule, Group.LOSS,
        "How clip_range changes: constant, linear (down to 0), or linear with an end.")
    clip_range_vf: float | Schedule | None = setting(None, structures.value_clip, Group.LOSS,
        "Clip each value to within this distance of its estimate in the rollout. With same, it "
        "follows clip_range.")
    vf_clip_loss: str = setting("clipped", choice("clipped", "max"), Group.LOSS,
        "The value loss under clip_range_vf: clipped takes the clipped error alone, as SB3 does, "
        "and max the larger of the clipped and the unclipped error, as CleanRL does.")
    ent_coef: float | Schedule = setting(0.0, or_schedule(real()), Group.LOSS,
        "The weight of the entropy bonus.")
    ent_schedule: Schedule = setting("constant", _schedule, Group.LOSS,
        "How ent_coef changes, given like clip_schedule.")
    vf_coef: float = setting(0.5, real(0), Group.LOSS,
        "The weight of the value loss, which is the mean squared error.")

    net_arch: NetArch = setting("64,64", structures.net_arch, Group.NETWORK,
        "The widths of the hidden layers: 64,64 for both the actor and the critic, or "
        "'{pi: [64], vf: [128, 128]}'.")
    activation: str = setting("tanh", structures.activation, Group.NETWORK,
        "The activation of the hidden layers: tanh, relu, silu, elu or gelu.")
    log_std_init: float = setting(0.0, real(-20, 20), Group.NETWORK,
        "The initial log standard deviation of continuous actions.")
    ortho_init: bool = setting(True, boolean, Group.NETWORK,
        "Start from orthogonal weights. Otherwise they are uniform, as in PyTorch.")
    encoder: Encoder = setting("auto", structures.encoder, Group.NETWORK,
        "The network that encodes images: auto, nature, simple, small, impala, or convolutions as "
        "'[[channels, kernel, stride], ...]', which also take a small grid. Your own nn.Module, as "
        "module:name, encodes the whole observation.")
    features_dim: int = setting(256, count(1, 65_536), Group.NETWORK,
        "The number of features that a built-in encoder makes of each image.")
    lstm_hidden_size: int | None = setting(None, optional(count(1, 16_384)), Group.NETWORK,
        "Put an LSTM of this width before the hidden layers, to give the policy memory.")
    sequence_length: int = setting(64, count(), Group.NETWORK,
        "Backpropagate through the LSTM for at most this many steps.")
    shared: str = setting("encoder", structures.sharing, Group.NETWORK,
        "What the actor and the critic share: none, encoder, or all, which is everything but "
        "their output layers.")

    n_learners: int = setting(1, count(1, 256), Group.COMPUTE,
        "The number of processes that share each minibatch of the torch learner, with a GPU each "
        "if the device is one.")
    # fmt: on

    @property
    def grids_are_images(self) -> bool:
        return isinstance(self.encoder, tuple)

    @property
    def learner_count(self) -> int:
        return self.n_learners

    @property
    def steps_between_updates(self) -> int:
        return self.n_steps * self.n_envs

    def for_learning(self) -> Self:
        """Leave out the user's objects that a learner does not use. They may not be picklable."""
        unused = ("env_kwargs", "wrappers", "eval_env", *_SCHEDULED_SETTINGS)
        defaults = type(self)()
        return replace(self, **{name: getattr(defaults, name) for name in unused})

    def check(self) -> None:
        super().check()
        self.schedule()
        is_unused = self.lr_schedule != ADAPTIVE and not self.policy_settings
        if is_unused and self.desired_kl != _DESIRED_KL:
            warn("desired_kl does nothing without lr_schedule=adaptive.")

    def for_envs(self, n_envs: int, rollout_size: int | None) -> Self:
        n_steps = self.n_steps if rollout_size is None else -(-rollout_size // n_envs)
        samples = n_steps * n_envs
        if self.batch_size > samples:
            warn(
                f"batch_size={self.batch_size} is more than a rollout's "
                f"n_steps * n_envs = {samples} samples, so it is lowered to {samples}."
            )
        return replace(self, n_steps=n_steps).with_n_envs(n_envs)

    def for_agents(self, n_envs: int, n_agents: int, rollout_size: int | None) -> Self:
        """`batch_size` stays, since the size of a rollout depends on which agents decide."""
        n_steps = self.n_steps if rollout_size is None else -(-rollout_size // (n_envs * n_agents))
        return replace(self, n_envs=n_envs, n_steps=n_steps)

    def with_n_envs(self, n_envs: int) -> Self:
        return replace(self, n_envs=n_envs, batch_size=min(self.batch_size, self.n_steps * n_envs))

    def schedule(self) -> Callable[[float], ScheduledValues]:
        """Make the function from the remaining share of the run, 1 down to 0, to the values."""
        learning_rate = curve_of(self, "learning_rate", "lr_schedule", real(0))
        clip_range = curve_of(self, "clip_range", "clip_schedule", real(0))
        if self.clip_range_vf == SAME:
            clip_range_vf = clip_range
        else:
            clip_range_vf = curve_of(self, "clip_range_vf", None, real(0))
        ent_coef = curve_of(self, "ent_coef", "ent_schedule", real())
        curves = (learning_rate, clip_range, clip_range_vf, ent_coef)
        return lambda remaining: ScheduledValues(*(curve(remaining) for curve in curves))


SCHEMA = Schema(
    algorithm="ppo",
    settings_type=PPOSettings,
    recipes=recipes.RECIPES,
    default_recipe=recipes.default_recipe,
    defaults_for=recipes.defaults_for,
    network_settings=(
        "net_arch",
        "activation",
        "encoder",
        "features_dim",
        "lstm_hidden_size",
        "shared",
        "policies",
        "central_critic",
        "critic_keys",
    ),
)
