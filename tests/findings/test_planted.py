"""Each finding, on a real program with the fault and on the same program without."""

import importlib
import re
from pathlib import Path

import pytest

from benchmarks.harness import Program
from benchmarks.planted import FAULTS
from benchmarks.profiling import planted_fault
from paceline import profile

pytestmark = pytest.mark.alone

NAMED = {
    "framework-overhead": "The environment alone would allow",
    "slow-env": "computes.*solve_contacts",
    "background-thread": "thread sender.*serialise_frames",
    "slow-reset": "load_map",
    "wrapper-overhead": "The wrapper Smoothing",
    "render-in-loop": 'render_mode="human"',
    "logging": r"log \(planted.py:\d+\)",
    "slowing-down": "env_step.*scan_history",
}


def findings_of(fault, planted):
    importlib.import_module("torch")
    with profile() as account:
        FAULTS[fault](planted, size=1)
    return {finding.id: finding for finding in account.findings}, account


def test_planted_memory_growth():
    """In a new process: this one has so much freed memory that a leak might not show."""
    result = Program(planted_fault, {"fault": "memory-growth", "rounds": 1}).run()
    assert (result["costs"], "memory-growth" in result["without"]) == ([None], False)


IN_PROCESS = sorted(set(FAULTS) - {"memory-growth"})


def is_named(fault, findings):
    return fault in findings and re.search(
        NAMED.get(fault, ""), f"{findings[fault].measured} {findings[fault].where}"
    )


@pytest.mark.parametrize("fault", IN_PROCESS)
def test_planted(fault):
    findings, account = findings_of(fault, planted=True)
    if not is_named(fault, findings):  # In a second or two, a stall of the host can outweigh it.
        findings, account = findings_of(fault, planted=True)
    assert is_named(fault, findings), account
    assert findings[fault].code or "More workers need" in findings[fault].fix
    assert f"Finding {fault}" in str(account)


# Whether this machine has other work is not ours to say: test_rules.py has the case without.
@pytest.mark.parametrize("fault", [each for each in IN_PROCESS if each != "cpu-contention"])
def test_left_out(fault):
    findings, account = findings_of(fault, planted=False)
    assert fault not in findings, account


def test_the_manual_has_an_entry_for_each():
    page = (Path(__file__).parents[2] / "docs/findings.md").read_text()
    assert sorted(re.findall(r"^\| `([a-z0-9-]+)` \|", page, re.MULTILINE)) == sorted(FAULTS)
