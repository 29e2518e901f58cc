"""Translate the default recipe of paceline's SAC into SB3's arguments."""

from fractions import Fraction

_SAME_NAME = (
    "learning_rate",
    "buffer_size",
    "learning_starts",
    "batch_size",
    "tau",
    "gamma",
    "n_steps",
    "ent_coef",
    "target_entropy",
    "target_update_interval",
)
_ACTIVATIONS = {"relu": "ReLU", "tanh": "Tanh", "silu": "SiLU"}


def translate(env):
    """`left_out` holds what the recipe changes and SB3's SAC cannot, such as `policy_delay`."""
    from paceline import SAC

    with SAC(env, seed=0) as agent, SAC(env, recipe="sb3", seed=0) as plain:
        settings, sb3_defaults = agent.settings, plain.settings
    take = settings.pop
    n_envs = take("n_envs")
    arguments = {name: take(name) for name in _SAME_NAME}
    if arguments["target_entropy"] is None:
        arguments["target_entropy"] = "auto"
    arguments |= _update_schedule(take("train_freq"), take("gradient_steps"), n_envs)
    recipe = {
        "arguments": arguments,
        "n_envs": n_envs,
        "net_arch": _net_arch(take("net_arch")),
        "activation": _ACTIVATIONS[take("activation")],
        "normalize": {"norm_obs": take("normalize_obs"), "norm_reward": take("normalize_reward")},
    }
    left_out = {name: value for name, value in settings.items() if value != sb3_defaults[name]}
    return recipe | {"left_out": left_out}


def _update_schedule(train_freq, gradient_steps, n_envs):
    """SB3 takes a whole number of updates, so a fraction of one lengthens `train_freq`."""
    if not isinstance(gradient_steps, str):
        return {"train_freq": train_freq, "gradient_steps": gradient_steps}
    per_transition = Fraction(gradient_steps.removesuffix(" per step")).limit_denominator(1000)
    updates = per_transition * train_freq * n_envs
    return {"train_freq": train_freq * updates.denominator, "gradient_steps": updates.numerator}


def _net_arch(widths):
    if not isinstance(widths, dict):
        return widths
    return {"pi" if name == "pi" else "qf": each for name, each in widths.items()}
