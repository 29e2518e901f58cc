"""Run every rule, and keep what costs enough."""

from paceline.findings import environments, machine, networks, program, trends, workers
from paceline.findings.view import View
from paceline.timing.account import Account
from paceline.timing.evidence import Finding

_RULES = (
    networks.framework_overhead,
    networks.float64,
    networks.distribution_checks,
    environments.slow_env,
    environments.slow_reset,
    environments.wrapper_overhead,
    environments.render_in_loop,
    workers.stragglers,
    workers.worker_overhead,
    machine.thread_oversubscription,
    machine.cpu_contention,
    machine.background_thread,
    program.logging,
    program.gc_pauses,
    trends.slowing_down,
    trends.memory_growth,
)
_LEAST_SHARE, _SHORTEST_S = 0.05, 0.25


def diagnose(account: Account) -> list[Finding]:
    """The findings, costliest first. Their costs may overlap."""
    if not account.steps or account.working_s < _SHORTEST_S:
        return []
    view = View(account)
    findings = [finding for rule in _RULES if (finding := rule(view))]
    for finding in findings:
        if finding.cost_s is not None:
            finding.cost_s = min(max(finding.cost_s, 0.0), account.working_s)
            finding.share = finding.cost_s / account.working_s
    kept = [each for each in findings if each.share is None or each.share >= _LEAST_SHARE]
    return sorted(kept, key=lambda each: -(each.share or 0))
