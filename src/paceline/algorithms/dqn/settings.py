"""DQN's own settings, with SB3's names and defaults, and its default recipe."""

from dataclasses import dataclass
from typing import Any

from paceline.settings import structures
from paceline.settings.fields import Group, setting, with_default
from paceline.settings.off_policy import OffPolicySettings, off_policy_schema
from paceline.settings.structures import Schedule
from paceline.settings.values import boolean, count, real


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DQNSettings(OffPolicySettings):
    """The settings of a DQN run, parsed and checked."""

    learning_rate: float | Schedule = with_default(OffPolicySettings, "learning_rate", 1e-4)
    batch_size: int = with_default(OffPolicySettings, "batch_size", 32)
    train_freq: int = with_default(OffPolicySettings, "train_freq", 4)
    tau: float = with_default(OffPolicySettings, "tau", 1.0)

    # fmt: off
    max_grad_norm: float = setting(10.0, real(0, above=True, infinite=True), Group.ROLLOUTS,
        "Clip the gradient's global norm to this value. inf turns clipping off.")

    exploration_initial_eps: float = setting(1.0, real(0, 1), Group.REPLAY,
        "The probability of a random action at the start of the run.")
    exploration_final_eps: float = setting(0.05, real(0, 1), Group.REPLAY,
        "The probability of a random action once it has stopped falling.")
    exploration_fraction: float = setting(0.1, real(0, 1), Group.REPLAY,
        "The share of the run's steps over which that probability falls.")

    target_update_interval: int = setting(10_000, count(), Group.LOSS,
        "Move the target network once in this many steps, counted over all environments.")
    double_q: bool = setting(False, boolean, Group.LOSS,
        "Let the network choose the next action, and the target network only value it.")

    net_arch: list[int] = setting("64,64", structures.single_net_arch, Group.NETWORK,
        "The widths of the hidden layers.")
    # fmt: on

    def random_action_rate(self, steps: Any, total_steps: int) -> Any:
        """Epsilon falls in a straight line, and then stays at its final value."""
        falling_steps = self.exploration_fraction * total_steps
        share_left = (steps < falling_steps) * (1 - steps / max(falling_steps, 1))
        fall = self.exploration_initial_eps - self.exploration_final_eps
        return self.exploration_final_eps + share_left * fall


_RECIPE = {
    "batch_size": 64,
    "learning_rate": 1e-3,
    "train_freq": 8,
    "gradient_steps": "0.25 per step",
    "learning_starts": 1000,
    "n_steps": 3,
    "double_q": True,
    "target_update_interval": 500,
    "exploration_final_eps": 0.01,
    # With large values, the Huber loss all but ignores rare endings, and the policy forgets them.
    "normalize_reward": True,
}
SCHEMA = off_policy_schema("dqn", DQNSettings, _RECIPE)
