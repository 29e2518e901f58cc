"""The settings that the algorithms with a replay buffer share, with SB3's names."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from paceline.base.errors import InputError
from paceline.settings import structures
from paceline.settings.common import Settings
from paceline.settings.fields import Group, setting
from paceline.settings.recipes import PLAIN_RECIPE, EnvKind
from paceline.settings.schedules import Curve, curve_of
from paceline.settings.schema import Schema
from paceline.settings.structures import QNetArch, Schedule, or_schedule
from paceline.settings.values import Expected, boolean, choice, count, real

_DEFAULT = "default"
_DEFAULT_LARGE = "default-large"
_PER_STEP = " per step"
_MAX_BUFFER_SIZE = 2**31 - 1
_noise_kind = choice("normal", "ornstein-uhlenbeck", ou="ornstein-uhlenbeck", gaussian="normal")
# These are SB3's θ and dt for Ornstein-Uhlenbeck noise.
_OU_THETA = 0.15
_OU_DT = 0.01


def _train_freq(value: Any) -> int:
    """Parse a number of steps, which SB3 also writes as `(4, "step")`."""
    if isinstance(value, list | tuple) and len(value) == 2 and value[1] == "step":
        value = value[0]
    if "episode" in str(value):
        raise Expected("a number of steps", " Give the usual length of an episode.")
    return count()(value)


def _gradient_steps(value: Any) -> int | str:
    try:
        words = value.lower().split() if isinstance(value, str) else []
        if words[1:] == _PER_STEP.split():
            return f"{real(0, 1e6)(words[0])!r}{_PER_STEP}"
        return count(-1)(value)
    except Expected as expected:
        rule = "a whole number, -1 for one update a step, or a ratio such as '0.25 per step'"
        raise Expected(rule, expected.hint) from None


def _action_noise(value: Any) -> str | None:
    """Parse `none`, or a kind and a standard deviation. A number alone means normal noise."""
    words = re.split(r"[\s:=]+", str(value).strip().lower())
    if words in (["none"], ["null"]):
        return None
    try:
        if len(words) > 2:
            raise Expected("two words")
        kind = _noise_kind(words[0]) if len(words) == 2 else "normal"
        return f"{kind} {real(0, 1e6)(words[-1])!r}"
    except Expected as expected:
        rule = "none, or a kind and its sigma, such as 'normal 0.1' or 'ornstein-uhlenbeck 0.5'"
        raise Expected(rule, expected.hint) from None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OffPolicySettings(Settings):
    """The defaults here are SAC's. TD3 and DQN declare those that differ again."""

    # fmt: off
    learning_rate: float | Schedule = setting(3e-4, or_schedule(real(0)), Group.ROLLOUTS,
        "Adam's learning rate.")
    lr_schedule: Schedule = setting("constant", or_schedule(structures.schedule_shape),
        Group.ROLLOUTS,
        "How the learning rate changes: constant, linear (down to 0), or linear with an end, "
        "such as 'linear to 1e-5'.")
    batch_size: int = setting(256, count(), Group.ROLLOUTS,
        "The number of samples in a minibatch.")
    train_freq: int = setting(1, _train_freq, Group.ROLLOUTS,
        "Pause for updates each time that every environment has taken this many steps.")
    gradient_steps: int | str = setting(1, _gradient_steps, Group.ROLLOUTS,
        "The number of updates in each pause. A ratio such as '0.25 per step' counts the steps of "
        "all environments, and -1 means 1 per step.")

    buffer_size: int = setting(1_000_000, count(1, _MAX_BUFFER_SIZE), Group.REPLAY,
        "The number of transitions that the replay buffer holds.")
    save_replay_buffer: bool = setting(True, boolean, Group.REPLAY,
        "Keep the replay buffer in the run folder, so that a resumed run goes on with it.")
    forget_share: float = setting(0.0, real(0, 0.99), Group.REPLAY,
        "Leave the oldest transitions out of minibatches: this share of all that were collected.")
    learning_starts: int = setting(100, count(0), Group.REPLAY,
        "Act at random for this many steps, and only then begin to update.")

    gamma: float = setting(0.99, real(0, 1), Group.LOSS,
        "The discount factor.")
    n_steps: int = setting(1, count(1, 10_000), Group.LOSS,
        "The number of rewards that a target sums before it bootstraps (n-step returns).")
    tau: float = setting(0.005, real(0, 1), Group.LOSS,
        "The share of the way that a target network moves towards its network, each time it moves.")

    activation: str = setting("relu", structures.activation, Group.NETWORK,
        "The activation of the hidden layers: tanh, relu, silu, elu or gelu.")
    # fmt: on

    def check(self) -> None:
        self.learning_rate_curve()
        needs_torch = {
            "device": self.device not in ("auto", "cpu"),
            "learner": self.learner == "torch",
            "dtype": self.dtype != "float32",
        }
        name = next((name for name, is_given in needs_torch.items() if is_given), None)
        if name is not None:
            raise InputError(
                f"{name}={getattr(self, name)} needs the torch learner, which only PPO has. SAC, "
                f"TD3 and DQN train in float32 on the CPU. Leave {name} out, or use PPO."
            )

    def learning_rate_curve(self) -> Curve:
        return curve_of(self, "learning_rate", "lr_schedule", real(0))

    @property
    def steps_between_updates(self) -> int:
        return self.train_freq * self.n_envs

    @property
    def is_update_count_a_ratio(self) -> bool:
        """Whether `gradient_steps` counts updates for each step, and not for each pause."""
        return isinstance(self.gradient_steps, str) or self.gradient_steps == -1

    @property
    def updates_per_step(self) -> float:
        """The number of updates for each transition that is collected."""
        if isinstance(self.gradient_steps, str):
            return float(self.gradient_steps.removesuffix(_PER_STEP))
        if self.gradient_steps == -1:
            return 1.0
        return self.gradient_steps / (self.train_freq * self.n_envs)

    def describe_updates(self) -> str:
        """Say how much is learned from each step, which more environments can lower."""
        sentence = self.describe_rate(self.updates_per_step)
        if self.n_envs > 1 and not self.is_update_count_a_ratio:
            with_one = f"{self.updates_per_step * self.n_envs:.3g}{_PER_STEP}"
            sentence += f" To keep the rate of one environment, set gradient_steps='{with_one}'."
        return sentence

    def describe_rate(self, updates_per_step: float) -> str:
        noun = "update" if updates_per_step == 1 else "updates"
        return (
            f"Making {updates_per_step:.3g} {noun} per step, with minibatches of "
            f"{self.batch_size:,}, after the first {self.learning_starts:,} steps."
        )

    def random_action_rate(self, steps: Any, total_steps: int) -> Any:
        """The probability of a uniformly random action after `learning_starts`.

        `steps` is the run's step count, or an array of them.
        """
        return 0.0

    def noise_process(self) -> tuple[float, float]:
        """Return the a and b of the action noise x ← a x + b z, where z is standard normal."""
        return 0.0, 0.0


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TwinCriticSettings(OffPolicySettings):
    """What SAC and TD3 share: an actor for continuous actions, and two critics."""

    # fmt: off
    action_noise: str | None = setting(None, _action_noise, Group.REPLAY,
        "Noise to add to actions in training, where they range from -1 to 1: 'normal 0.1', or "
        "'ornstein-uhlenbeck 0.5', which is correlated in time. The number is SB3's sigma.")
    policy_delay: int = setting(1, count(), Group.ROLLOUTS,
        "Train the actor once in this many updates of the critics.")
    net_arch: QNetArch = setting("256,256", structures.q_net_arch, Group.NETWORK,
        "The widths of the hidden layers: 256,256 for the actor and both critics, or "
        "'{pi: [64], qf: [128, 128]}'.")
    # fmt: on

    def noise_process(self) -> tuple[float, float]:
        if self.action_noise is None:
            return 0.0, 0.0
        kind, sigma = self.action_noise.split()
        if kind == "normal":
            return 0.0, float(sigma)
        return 1 - _OU_THETA * _OU_DT, float(sigma) * math.sqrt(_OU_DT)


def off_policy_schema(
    algorithm: str,
    settings_type: type[OffPolicySettings],
    recipe: Mapping[str, Any],
    for_large_observations: Mapping[str, Any] | None = None,
    other_recipes: Mapping[str, Mapping[str, Any]] | None = None,
) -> Schema:
    """The schema of an algorithm with one tuned `recipe`, and its changes for large inputs."""
    recipes = {_DEFAULT: recipe}
    if for_large_observations:
        recipes[_DEFAULT_LARGE] = {**recipe, **for_large_observations}

    def default_recipe(_env: object, kind: EnvKind) -> str:
        return _DEFAULT_LARGE if kind.large_observation and for_large_observations else _DEFAULT

    return Schema(
        algorithm=algorithm,
        settings_type=settings_type,
        recipes={**recipes, PLAIN_RECIPE: {}, **(other_recipes or {})},
        default_recipe=default_recipe,
        defaults_for=lambda _kind: {},
        network_settings=("net_arch", "activation"),
    )
