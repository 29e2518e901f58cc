"""Profile the programs of `tests/planted.py`, to check their findings or to record them."""

import importlib
import json
import statistics
import sysconfig

import msgspec

from benchmarks.harness import ROOT, Program, verdict
from tests import planted

_RECORDING_ATTEMPTS = 10
_MIN_RECORDING_S = 0.4
"""A much shorter run gets no findings at all, so it would prove nothing about a rule."""


def _profile(fault, is_planted, size=1):
    from paceline import profile

    for library in ("torch", "pandas"):  # Importing them is no part of any fault.
        importlib.import_module(library)
    with profile() as account:
        planted.FAULTS[fault](is_planted, size)
    return account


def measure_fault(fault, rounds):
    """Run a program with and without its fault, and return the estimated and the true costs."""
    estimates_s = []
    true_costs_s = []
    found_without = set()
    for _ in range(rounds):
        with_fault = _profile(fault, is_planted=True)
        without_fault = _profile(fault, is_planted=False)
        estimates_s += [
            finding.cost_s
            for finding in with_fault.findings
            if finding.id == fault and planted.names_the_fault(finding)
        ]
        true_costs_s.append(with_fault.working_s - without_fault.working_s)
        found_without |= {finding.id for finding in without_fault.findings}
    return {
        "estimates_s": estimates_s,
        "true_costs_s": true_costs_s,
        "found_without": sorted(found_without),
    }


def check_findings(rounds):
    """Each fault must be found in every round, never without it, and within a third of its cost."""
    print(f"\n{'Planted faults':<26}found   estimate   truth   findings without it")
    for fault in planted.FAULTS:
        result = Program(measure_fault, {"fault": fault, "rounds": rounds}).run()
        times_found = len(result["estimates_s"])
        is_met = times_found == rounds and fault not in result["found_without"]
        figures = f"{'-':>11}{'-':>8}"
        if times_found and None not in result["estimates_s"]:  # A leak has no cost in time.
            estimate_s = statistics.median(result["estimates_s"])
            true_s = statistics.median(result["true_costs_s"])
            is_met = is_met and abs(estimate_s - true_s) <= true_s / 3
            figures = f"{estimate_s:>9.2f} s{true_s:>6.2f} s"
        others = ", ".join(result["found_without"])
        yield verdict(f"  {fault:<24}{times_found}/{rounds}  {figures}   {others}", is_met)


def record_profile(fault, is_planted):
    """Write a program's profile for the tests, from a run that no other program disturbed."""
    expects_contention = fault == "cpu-contention" and is_planted
    size = 1
    for _ in range(_RECORDING_ATTEMPTS):
        account = _profile(fault, is_planted, size)
        if account.working_s < _MIN_RECORDING_S:
            size *= 3
        elif expects_contention or all(each.id != "cpu-contention" for each in account.findings):
            _drop_own_frames(account)
            path = planted.recorded_profile(fault, is_planted)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(_portable_json(account) + "\n")
            return {"is_recorded": True}
    return {"is_recorded": False}


def _drop_own_frames(account):
    """Remove this benchmark's frames from the stacks, which leaves the planted program's."""
    for lane in account.lanes:
        for cost in lane.costs:
            cost.stack = tuple(
                location
                for location in cost.stack
                if not location.is_users or location.file == planted.__file__
            )


def _portable_json(account):
    """A short `profile.json` with no summary, no findings and none of this machine's folders."""
    from paceline.runs.profile import FORMAT_VERSION

    def shorten(value):
        if isinstance(value, dict):
            return {key: shorten(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [shorten(item) for item in value]
        if isinstance(value, float):
            return float(f"{value:.5g}")
        if isinstance(value, str):
            return _relative_path(value)
        return value

    raw_account = msgspec.to_builtins(msgspec.structs.replace(account, findings=[]))
    data = {"format_version": FORMAT_VERSION, "account": shorten(raw_account)}
    return json.dumps(data, separators=(",", ":"))


def _relative_path(text):
    _, separator, inside = text.rpartition("/site-packages/")
    if separator:
        return f"site-packages/{inside}"
    return text.removeprefix(f"{ROOT}/").removeprefix(f"{sysconfig.get_path('stdlib')}/")


def record_profiles(only=""):
    print("\nRecording the profiles in tests/findings/profiles, which needs an idle machine")
    for fault in (name for name in planted.FAULTS if only in name):
        for is_planted in (True, False):
            result = Program(record_profile, {"fault": fault, "is_planted": is_planted}).run()
            variant = "planted" if is_planted else "fixed"
            yield verdict(f"  {fault:<24}{variant:<8}", result["is_recorded"])
