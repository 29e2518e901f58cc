"""Rules about the networks, and the libraries that run them."""

from paceline.findings.view import View, sampled_s
from paceline.timing.evidence import Cost, Finding, Networks
from paceline.timing.sections import duration, rate

_SMALL = 0.4
"""A network is small if no more than this share of its time is arithmetic."""
_DROP_IN = "from paceline.sb3 import PPO  # In place of stable_baselines3's."
_PACELINE = 'from paceline import PPO\n\nPPO(env_id, recipe="sb3").learn(steps)'


def _networks(view: View) -> Networks | None:
    seen = [process.networks for process in view.account.processes if process.networks]
    return max(seen, key=lambda each: each.parameters, default=None)


def _is_library(cost: Cost) -> bool:
    return cost.phase in ("policy", "update") and cost.cause in ("checks", "network", "library")


def framework_overhead(view: View) -> Finding | None:
    networks = _networks(view)
    if networks is None or networks.arithmetic_share > _SMALL:
        return None
    network_s = view.sampled_s(lambda cost: _is_library(cost) and cost.cause == "network")
    cost_s = view.sampled_s(_is_library) - network_s * networks.arithmetic_share
    env_s = view.in_simulators(
        lambda lane: (
            lane.seconds("env_step", "env_reset")
            - sampled_s(lane, lambda cost: cost.phase == "env_step" and cost.cause == "library")
        )
    )
    if cost_s < max(env_s, view.working_s / 3) or env_s <= 0:
        return None
    fix = "Make fewer calls, on more at a time: more environments in a vector, and larger "
    fix += "minibatches. For PPO, paceline's own trainer has no such overhead."
    has_drop_in = any("paceline.sb3" in each.libraries for each in view.account.processes)
    is_plain_sb3 = view.library == "stable_baselines3" and not has_drop_in
    return Finding(
        id="framework-overhead",
        measured=f"Networks of {networks.parameters:,} parameters spend "
        f"{duration(cost_s / view.steps)} a step in library calls. The environment alone would "
        f"allow {rate(view.steps / env_s)}.",
        cost_s=cost_s,
        where=view.where(_is_library),
        fix=fix,
        code=_DROP_IN if is_plain_sb3 else _PACELINE,
    )


def float64(view: View) -> Finding | None:
    networks = _networks(view)
    if networks is None or not networks.float64_parameters:
        return None
    size = networks.float64_parameters
    # In float32, the arithmetic would take half as long, and the calls the same.
    arithmetic = 2 * networks.arithmetic_share / (1 + networks.arithmetic_share)
    network_s = view.sampled_s(lambda cost: cost.cause == "network")
    return Finding(
        id="float64",
        measured=f"{size:,} of the networks' {networks.parameters:,} parameters are float64.",
        cost_s=network_s * arithmetic * size / max(size, networks.parameters) / 2,
        where=view.where(lambda cost: cost.cause == "network"),
        fix="Compute in float32, convert the observations, and remove any "
        "torch.set_default_dtype(torch.float64).",
        code='PPO(env, dtype="float32")'
        if view.library == "paceline"
        else "network.float()\nobservation = torch.as_tensor(observation, dtype=torch.float32)",
    )


def distribution_checks(view: View) -> Finding | None:
    cost_s = view.sampled_s(lambda cost: cost.cause == "checks")
    return Finding(
        id="distribution-checks",
        measured=f"torch.distributions validates its arguments, for "
        f"{duration(cost_s / view.steps)} a step.",
        cost_s=cost_s,
        where=view.where(lambda cost: cost.cause == "checks"),
        fix="Turn the checks off, once the program works. python -O does so too.",
        code="torch.distributions.Distribution.set_default_validate_args(False)",
        race=view.race(python_flag="-O"),
    )
