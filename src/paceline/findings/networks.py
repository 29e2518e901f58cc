"""Rules about the networks, and the libraries that run them."""

from paceline.findings.view import AccountView, sampled_s
from paceline.timing.account import Lane
from paceline.timing.data.evidence import Cost, Finding, Networks
from paceline.timing.display.sections import duration, rate

_SMALL_ARITHMETIC_SHARE = 0.4
"""A network is small if no more than this share of its time is arithmetic."""
_DROP_IN_CODE = "from paceline.sb3 import {agent}  # In place of {package}'s."
_RL_ZOO_CODE = "# In a shell, with the same arguments:\n# python -m paceline.sb3 -m rl_zoo3.train"


def framework_overhead(view: AccountView) -> Finding | None:
    """The networks are so small that the overhead of library calls dominates the run."""
    networks = _largest_networks(view)
    if networks is None or networks.arithmetic_share > _SMALL_ARITHMETIC_SHARE:
        return None
    network_s = view.sampled_s(lambda cost: _is_library_call(cost) and _is_network(cost))
    cost_s = view.sampled_s(_is_library_call) - network_s * networks.arithmetic_share
    env_s = view.mean_over_simulators(_environment_alone_s)
    if cost_s < max(env_s, view.working_s / 3) or env_s <= 0:
        return None
    fix = "Make fewer calls, on more at a time: more environments, and larger minibatches."
    code = _fused_code(view)
    if code is not None:
        fix += " Or train with paceline, which has no such overhead."
    return Finding(
        id="framework-overhead",
        measured=f"Networks of {networks.parameters:,} parameters spend "
        f"{duration(cost_s / view.steps)} a step in library calls. The environment alone would "
        f"allow {rate(view.steps / env_s)}.",
        cost_s=cost_s,
        where=view.where(_is_library_call),
        fix=fix,
        code=code,
    )


def _fused_code(view: AccountView) -> str | None:
    """The code that trains as the program does on paceline's kernels, if they can."""
    training = view.account.training
    is_plain_sb3 = view.library == "stable_baselines3" and not view.uses("paceline.sb3")
    if is_plain_sb3 and training is not None and training.algo == "ppo_mask":
        return _DROP_IN_CODE.format(agent="MaskablePPO", package="sb3_contrib")
    has_other_algorithm = training is not None and training.algo.upper() != view.agent
    if has_other_algorithm or view.library == "pettingzoo":
        return None
    arguments = "env_id"
    if is_plain_sb3 and view.uses("rl_zoo3"):
        return _RL_ZOO_CODE
    if is_plain_sb3:
        return _DROP_IN_CODE.format(agent=view.agent, package="stable_baselines3")
    if view.library == "stable_baselines3":
        arguments += ', recipe="sb3"'
    elif view.library == "cleanrl" and training is not None and training.recipe:
        arguments += f', recipe="{training.recipe}"'
    return f"from paceline import {view.agent}\n\n{view.agent}({arguments}).learn(steps)"


def _environment_alone_s(lane: Lane) -> float:
    """The time of a lane's steps and resets, less what a learning library adds to each step."""
    library_s = sampled_s(lane, lambda cost: cost.phase == "env_step" and cost.cause == "library")
    return lane.seconds("env_step", "env_reset") - library_s


def float64(view: AccountView) -> Finding | None:
    """A network has float64 parameters, which make its arithmetic take twice as long."""
    networks = _largest_networks(view)
    if networks is None or not networks.float64_parameters:
        return None
    n_float64 = networks.float64_parameters
    n_total = max(n_float64, networks.parameters)
    # The recorded share a assumes float32. Doubling the arithmetic makes it 2a / (1 + a).
    arithmetic_share = 2 * networks.arithmetic_share / (1 + networks.arithmetic_share)
    float64_arithmetic_s = view.sampled_s(_is_network) * arithmetic_share * n_float64 / n_total
    if view.library == "paceline" and view.agent == "PPO":  # The others have no float64.
        code = 'PPO(env, dtype="float32")'
    else:
        code = "network.float()\nobservation = torch.as_tensor(observation, dtype=torch.float32)"
    return Finding(
        id="float64",
        measured=f"{n_float64:,} of the networks' {networks.parameters:,} parameters are float64.",
        cost_s=float64_arithmetic_s / 2,
        where=view.where(_is_network),
        fix="Compute in float32, convert the observations, and remove any "
        "torch.set_default_dtype(torch.float64).",
        code=code,
    )


def distribution_checks(view: AccountView) -> Finding | None:
    """`torch.distributions` spends time on validating its arguments."""
    cost_s = view.sampled_s(_is_validation)
    return Finding(
        id="distribution-checks",
        measured="torch.distributions validates its arguments, for "
        f"{duration(cost_s / view.steps)} a step.",
        cost_s=cost_s,
        where=view.where(_is_validation),
        fix="Turn the checks off, once the program works. python -O does so too.",
        code="torch.distributions.Distribution.set_default_validate_args(False)",
        race=view.race_command(python_flag="-O"),
    )


def _largest_networks(view: AccountView) -> Networks | None:
    """The networks of the process that has the most parameters."""
    seen = [process.networks for process in view.account.processes if process.networks]
    return max(seen, key=lambda networks: networks.parameters, default=None)


def _is_library_call(cost: Cost) -> bool:
    return cost.phase in ("policy", "update") and cost.cause in ("checks", "network", "library")


def _is_network(cost: Cost) -> bool:
    return cost.cause == "network"


def _is_validation(cost: Cost) -> bool:
    return cost.cause == "checks"
