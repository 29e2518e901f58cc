"""Each rule, on the recorded profiles of a real program with its fault and without it."""

import re
from pathlib import Path

import pytest
from planted import FAULTS, names_the_fault, recorded_profile

from paceline.findings import diagnose
from paceline.runs.profile import read_profile


def diagnosed(fault, planted):
    """Return a recorded account with its findings, and those findings by id."""
    account = read_profile(recorded_profile(fault, planted))
    account.findings = diagnose(account)
    return account, {finding.id: finding for finding in account.findings}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found_with_its_evidence_and_a_fix(fault):
    account, findings = diagnosed(fault, planted=True)
    assert fault in findings, account
    assert names_the_fault(findings[fault]), account
    assert findings[fault].code
    assert f"Finding {fault}" in str(account)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_fixed_program_does_not_get_the_finding(fault):
    account, findings = diagnosed(fault, planted=False)
    assert account.working_s > 0.25, "A shorter run gets no findings, whatever its faults."
    assert fault not in findings, account


def test_a_leak_has_no_cost_in_time():
    _, findings = diagnosed("memory-growth", planted=True)
    assert findings["memory-growth"].cost_s is None


def test_the_manual_has_an_entry_for_each_finding():
    page = (Path(__file__).parents[2] / "docs/findings.md").read_text()
    assert sorted(re.findall(r"^- \*\*`([a-z0-9-]+)`\*\*:", page, re.MULTILINE)) == sorted(FAULTS)
