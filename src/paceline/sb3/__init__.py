"""Drop-ins for Stable-Baselines3's algorithms, and conversion of models in both directions."""

import importlib.util
from typing import TYPE_CHECKING, Any

from paceline.base.errors import missing_extra

if importlib.util.find_spec("stable_baselines3") is None:
    raise ModuleNotFoundError(str(missing_extra("paceline.sb3", "sb3")), name="stable_baselines3")

if TYPE_CHECKING:
    from paceline.sb3.conversion.reading import from_sb3
    from paceline.sb3.conversion.writing import to_sb3
    from paceline.sb3.off_policy.algorithms import DQN, SAC, TD3
    from paceline.sb3.ppo.algorithm import PPO
    from paceline.sb3.ppo.maskable import MaskablePPO

__all__ = ["DQN", "PPO", "SAC", "TD3", "MaskablePPO", "from_sb3", "to_sb3"]

# The names load on first use, so that `python -m paceline.sb3` starts a script before PyTorch is
# imported. The script may set variables that PyTorch reads only then.
_HOMES = {
    **dict.fromkeys(("DQN", "SAC", "TD3"), "off_policy.algorithms"),
    "PPO": "ppo.algorithm",
    "MaskablePPO": "ppo.maskable",
    "from_sb3": "conversion.reading",
    "to_sb3": "conversion.writing",
}

if not TYPE_CHECKING:  # A type checker would take this to mean that every name exists.
    if importlib.util.find_spec("sb3_contrib") is None:
        __all__.remove("MaskablePPO")

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'paceline.sb3' has no attribute {name!r}")
        if name not in __all__:
            message = "MaskablePPO needs sb3-contrib: pip install sb3-contrib"
            raise ModuleNotFoundError(message, name="sb3_contrib")
        # Under `python -m paceline.sb3`, this import asks for the drop-ins, so it has to be first.
        importlib.import_module("sb3_contrib" if name == "MaskablePPO" else "stable_baselines3")
        return getattr(importlib.import_module(f"paceline.sb3.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
