"""Find out which libraries a program is written with, so that advice can fit it."""

import sys

from paceline.timing.data.evidence import Training

_NAMES_BY_MODULE = {
    "stable_baselines3": "stable_baselines3",
    "rl_zoo3": "rl_zoo3",
    "sbx": "sbx",
    "torchrl": "torchrl",
    "torch": "torch",
    "jax": "jax",
    "pettingzoo": "pettingzoo",
    "paceline.algorithms.ppo.trainer": "paceline",
    "paceline.training.off_policy.trainer": "paceline",
    "paceline.sb3": "paceline.sb3",
}
"""If one of these modules is loaded, the account says that the program uses that library."""

# CleanRL's programs are single files that people copy, so they are known by their arguments.
_CLEANRL_ARGUMENTS = frozenset({"torch_deterministic", "total_timesteps", "exp_name"})
_CLEANRL_ALGORITHMS = {
    "clip_coef": "ppo",
    "autotune": "sac",
    "policy_noise": "td3",
    "start_e": "dqn",
}
"""By an argument that only it has, each algorithm of CleanRL's that paceline has too."""
_CLEANRL_VARIANTS = frozenset(
    {"n_atoms", "q_lambda", "target_entropy_scale", "int_coef", "e_policy"}
)
"""C51, PQN, discrete SAC, RND and PPG have those arguments too, and one of these."""


def libraries() -> list[str]:
    names = [name for module, name in _NAMES_BY_MODULE.items() if module in sys.modules]
    if _cleanrl_arguments():
        names.append("cleanrl")
    return list(dict.fromkeys(names))


def cleanrl_training() -> Training | None:
    """The algorithm of a CleanRL program. For PPO, also the recipe that has CleanRL's settings."""
    arguments = _cleanrl_arguments()
    if not arguments:
        return None
    algorithms = (algo for name, algo in _CLEANRL_ALGORITHMS.items() if name in arguments)
    algorithm = "other" if arguments & _CLEANRL_VARIANTS else next(algorithms, "other")
    if algorithm != "ppo":
        return Training(algorithm)
    if "NoopResetEnv" in _main_variables():
        return Training(algorithm, "atari")
    return Training(algorithm, "continuous" if "Normal" in _main_variables() else "classic")


def _cleanrl_arguments() -> set[str]:
    """The names of a CleanRL program's arguments. For any other program, the set is empty."""
    arguments = _main_variables().get("args")
    is_record = hasattr(type(arguments), "__dataclass_fields__")
    if not is_record and type(arguments).__name__ != "Namespace":
        return set()
    names = set(getattr(arguments, "__dict__", ()))
    return names if names >= _CLEANRL_ARGUMENTS else set()


def _main_variables() -> dict[str, object]:
    return getattr(sys.modules.get("__main__"), "__dict__", {})
