"""Read thousands of damaged files of each kind, and check the time and memory that it takes."""

from benchmarks.harness import Program, verdict
from tests.fuzzing import READERS, fuzz

_CASES = 3000
_MAX_S = 5
_MAX_MB = 500


def run(only, _rounds):
    print(f"\n{_CASES:,} damaged files of each kind: limits {_MAX_S} s each, and {_MAX_MB} MB")
    for kind in (each for each in READERS if only in each):
        found = Program(fuzz, {"kind": kind, "cases": _CASES, "seed": 1}).run()
        text = "{read:>5} read, {refused:>5} refused, slowest {slowest_s:.2f} s, {peak_mb:.0f} MB"
        is_met = found["slowest_s"] <= _MAX_S and found["peak_mb"] <= _MAX_MB
        yield verdict(f"  {kind:<12}{text.format(**found)}", is_met)
