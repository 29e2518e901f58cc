"""Run every rule, and keep the findings that cost enough to matter."""

from paceline.findings import environments, lines, machine, networks, program, trends, workers
from paceline.findings.queueing import without_queueing
from paceline.findings.view import AccountView
from paceline.timing.account import Account
from paceline.timing.data.evidence import Finding

_RULES_ABOUT_CODE = (
    networks.framework_overhead,
    networks.float64,
    networks.distribution_checks,
    environments.slow_env,
    environments.slow_reset,
    environments.wrapper_overhead,
    environments.render_in_loop,
    lines.pandas_in_step,
    lines.numpy_on_scalars,
    lines.allocation_churn,
    program.logging,
)
"""These read the account without its time queued for a core, which must not hide or cause them."""
_OTHER_RULES = (
    workers.stragglers,
    workers.worker_overhead,
    machine.thread_oversubscription,
    machine.cpu_contention,
    machine.background_thread,
    program.gc_pauses,
    trends.slowing_down,
    trends.memory_growth,
)
_MIN_RUN_S = 0.25
_MIN_SHARE = 0.05
"""A finding that costs less than this share of the run is dropped, so no rule has to check that."""


def can_diagnose(account: Account) -> bool:
    """Whether the account holds enough for the rules to judge it."""
    return account.steps > 0 and account.working_s >= _MIN_RUN_S


def diagnose(account: Account) -> list[Finding]:
    """Return the account's findings, costliest first. Two of them may count the same seconds."""
    if not can_diagnose(account):
        return []
    findings = []
    for rules, view in (
        (_RULES_ABOUT_CODE, AccountView(without_queueing(account))),
        (_OTHER_RULES, AccountView(account)),
    ):
        for rule in rules if view.working_s > 0 else ():
            finding = rule(view)
            if finding is None:
                continue
            if finding.cost_s is not None:
                # Less work also means less queueing, so the share holds for the whole wall time.
                cost_s = finding.cost_s * (account.working_s / view.working_s)
                finding.cost_s = min(max(cost_s, 0.0), account.working_s)
                finding.share = finding.cost_s / account.working_s
            if finding.share is None or finding.share >= _MIN_SHARE:
                findings.append(finding)
    return sorted(findings, key=lambda finding: -(finding.share or 0))
