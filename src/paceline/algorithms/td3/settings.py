"""TD3's own settings, with SB3's names and defaults, and its default recipe."""

from dataclasses import dataclass

from paceline.settings.fields import Group, setting, with_default
from paceline.settings.off_policy import TwinCriticSettings, off_policy_schema
from paceline.settings.structures import QNetArch, Schedule
from paceline.settings.values import real


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TD3Settings(TwinCriticSettings):
    """The settings of a TD3 run, parsed and checked."""

    learning_rate: float | Schedule = with_default(TwinCriticSettings, "learning_rate", 1e-3)
    policy_delay: int = with_default(TwinCriticSettings, "policy_delay", 2)
    net_arch: QNetArch = with_default(TwinCriticSettings, "net_arch", "400,300")

    # fmt: off
    target_policy_noise: float = setting(0.2, real(0), Group.LOSS,
        "The standard deviation of the noise that smooths the target's action.")
    target_noise_clip: float = setting(0.5, real(0), Group.LOSS,
        "Clip that noise to within this distance of 0.")
    # fmt: on

    def describe_updates(self) -> str:
        sentence = super().describe_updates()
        if self.action_noise is None:
            sentence += " From then on TD3 explores only with action_noise, such as 'normal 0.1'."
        return sentence


_RECIPE = {
    "net_arch": [128, 128],
    # With ReLU, the actor settles early on a mediocre gait.
    "activation": "silu",
    "batch_size": 128,
    # With a higher rate or longer returns, Hopper's return peaks early and then decays.
    "learning_rate": 5e-4,
    "n_steps": 2,
    "train_freq": 8,
    "gradient_steps": "0.5 per step",
    "learning_starts": 10_000,
    "tau": 0.02,
    "action_noise": "normal 0.1",
    "normalize_obs": True,
}
_FOR_LARGE_OBSERVATIONS = {"normalize_obs": False}  # The reason is the same as for SAC.
SCHEMA = off_policy_schema("td3", TD3Settings, _RECIPE, _FOR_LARGE_OBSERVATIONS)
