"""python -m benchmarks [TABLE ...] [--only TEXT] [--rounds N]"""

import argparse
import importlib
import sys

from paceline.runs.provenance import provenance

# A table's module is imported only to run it, since most need peers that others do not.
TABLES = {
    "training": "training:run",
    "solving": "solving:run",
    "many-envs": "many_envs:run",
    "fast": "fast_recipe:run",
    "off-policy": "off_policy:run",
    "targets": "targets:run",
    "multi-agent": "multi_agent:run",
    "multi-agent-learning": "multi_agent:run_learning",
    "unity": "unity:run",
    "unity-oracle": "unity_oracle:run",
    "environments": "environments:run",
    "torch": "pytorch:run",
    "sb3": "dropin:run",
    "zoo": "zoo:run",
    "profiling": "profiling:run",
    "profiler-lines": "profiler_lines:run",
    "profiler-fixes": "profiler_fixes:run",
    "watching": "watching:run",
    "footprint": "footprint:run",
    "off-policy-footprint": "off_policy_footprint:run",
    "fuzzing": "damaged_files:run",
    "learning": "learning:run",
    "suites": "suites:run",
    "atari": "atari:run",
    "gpu": "gpu:run",
    "chart": "chart:run",
    "return-chart": "return_chart:run",
}


def table(name):
    module, function = TABLES[name].split(":")
    return getattr(importlib.import_module(f"benchmarks.{module}"), function)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(TABLES)}; by default, training")
    parser.add_argument("--only", default="", help="run the rows whose name holds this text")
    parser.add_argument("--rounds", type=int, default=3, help="paired runs of each row")
    options = parser.parse_args()
    for name in set(options.tables) - set(TABLES):
        parser.error(f"there is no table {name!r}")
    print(provenance(), flush=True)
    verdicts = [
        met
        for name in options.tables or ["training"]
        for met in table(name)(options.only, options.rounds)
    ]
    print(f"\n{sum(verdicts)} of {len(verdicts)} targets met")
    return 0 if verdicts and all(verdicts) else 1


sys.exit(main())
