"""SAC's own settings, with SB3's names and defaults, and its default recipe."""

from dataclasses import dataclass
from typing import Any

from paceline.settings.fields import Group, setting
from paceline.settings.off_policy import TwinCriticSettings, off_policy_schema
from paceline.settings.values import Expected, count, optional, real

_AUTO = "auto"


def _ent_coef(value: Any) -> float | str:
    word = value.strip().lower() if isinstance(value, str) else ""
    try:
        if word.startswith(f"{_AUTO}_"):
            return f"{_AUTO}_{real(0, above=True)(word.removeprefix(f'{_AUTO}_'))!r}"
        return _AUTO if word == _AUTO else real(0)(value)
    except Expected as expected:
        rule = "auto, auto with a first value such as auto_0.1, or a number, 0 or more"
        raise Expected(rule, expected.hint) from None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SACSettings(TwinCriticSettings):
    """The settings of a SAC run, parsed and checked."""

    # fmt: off
    ent_coef: float | str = setting(_AUTO, _ent_coef, Group.LOSS,
        "The weight of the entropy bonus. auto learns it, starting from 1, and auto_0.1 from 0.1.")
    target_entropy: float | None = setting(_AUTO, optional(real(), _AUTO), Group.LOSS,
        "The entropy that a learned ent_coef aims at. auto is -1 for each dimension of the action.")
    target_update_interval: int = setting(1, count(), Group.LOSS,
        "Move the target critics once in this many updates.")
    # fmt: on

    @property
    def fixed_ent_coef(self) -> float | None:
        """The entropy coefficient, unless it is learned."""
        return None if isinstance(self.ent_coef, str) else self.ent_coef

    @property
    def initial_ent_coef(self) -> float:
        """The value from which a learned entropy coefficient starts."""
        _, _, first_value = str(self.ent_coef).partition(f"{_AUTO}_")
        return float(first_value or 1)


_RECIPE = {
    "net_arch": [64, 64],
    # With ReLU and fewer random steps, some seeds settle early on a poor policy.
    "activation": "silu",
    "batch_size": 64,
    "learning_rate": 2e-3,
    "train_freq": 8,
    "gradient_steps": "0.5 per step",
    "policy_delay": 2,
    "learning_starts": 5000,
    # A small critic that keeps seeing its first failures stays too cautious: on LunarLander it then
    # hovers for good. A small buffer cures that too, but makes Hopper unlearn in a long run.
    "forget_share": 0.25,
    "n_steps": 3,
    "tau": 0.03,
    "ent_coef": "auto_0.1",
    "normalize_obs": True,
}
# With normalised observations, Ant learns only to end its episodes quickly.
_FOR_LARGE_OBSERVATIONS = {"net_arch": [128, 128], "normalize_obs": False}
# One of ML-Agents' trainer files gives the other settings, among them the updates for each step.
_OTHER_RECIPES = {"ml-agents": {"activation": "silu", "train_freq": 8, "gradient_steps": -1}}
SCHEMA = off_policy_schema("sac", SACSettings, _RECIPE, _FOR_LARGE_OBSERVATIONS, _OTHER_RECIPES)
