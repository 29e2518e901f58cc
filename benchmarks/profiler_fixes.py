"""Profile other people's programs, and race each finding's fix against its estimate.

The programs are not part of this repository. A row is skipped unless its variable is set:

- CLEANRL_PATH: a PYTHONPATH with a checkout of CleanRL, tyro, and the Gymnasium 0.29 that it needs.
- RL_ZOO_PATH: a PYTHONPATH with rl_zoo3 and what it needs.

A gain is the share of the time per step that a fix saves, with set-up left out on both sides.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

from benchmarks.harness import ROOT, thread_limits, verdict
from benchmarks.profiler_lines import other_programs
from tests import slow_envs
from tests.planted import CORES

_LIMIT_FACTOR = 2
_RUN_SCRIPT = "import runpy\nrunpy.run_module({module!r}, run_name='__main__', alter_sys=True)"
_PETTINGZOO_LOOP = """
from mpe2 import simple_spread_v4
env = simple_spread_v4.parallel_env()
for seed in range(200):
    env.reset(seed=seed)
    while env.agents:
        env.step({agent: env.action_space(agent).sample() for agent in env.agents})
"""
_STYLE_LOOP = """
import numpy as np
from tests import slow_envs
env = {env}
env.reset()
action = np.ones(2, np.float32)
for _ in range({steps}):
    if env.step(action)[3]:
        env.reset()
"""


@dataclass(frozen=True)
class Job:
    """A program, as `code` for a script of its own, or else as arguments for Python."""

    steps: int
    arguments: tuple = ()
    code: str = ""
    variables: dict = field(default_factory=dict)
    n_other_programs: int = 0
    env_id: str = ""

    def profile(self):
        with tempfile.TemporaryDirectory() as scratch, other_programs(self.n_other_programs):
            Path(scratch, "program.py").write_text(self.code)
            program = ["program.py"] if self.code else []
            command = [sys.executable, "-m", "paceline", "profile", "--out=out", *program]
            variables = {**os.environ, **thread_limits(1), **self.variables}
            subprocess.run(
                [*command, *self.arguments],
                cwd=scratch,
                env=variables,
                check=True,
                capture_output=True,
            )
            return json.loads(Path(scratch, "out/profile.json").read_text())

    def with_variables(self, **variables):
        return replace(self, variables={**self.variables, **variables})


def _jobs():
    if path := os.environ.get("CLEANRL_PATH"):

        def cleanrl(script, env_id, steps, *flags):
            arguments = (
                "-m",
                f"cleanrl.{script}",
                f"--env-id={env_id}",
                f"--total-timesteps={steps}",
            )
            return Job(steps, (*arguments, *flags), variables={"PYTHONPATH": path}, env_id=env_id)

        yield "CleanRL PPO", cleanrl("ppo", "CartPole-v1", 20_480)
        busy = cleanrl("ppo", "CartPole-v1", 4096).with_variables(**thread_limits(CORES))
        yield "CleanRL PPO, busy", replace(busy, n_other_programs=CORES)
        yield "CleanRL DQN", cleanrl("dqn", "CartPole-v1", 30_000)
        flags = ["--learning-starts=1000"]
        yield "CleanRL SAC", cleanrl("sac_continuous_action", "Pendulum-v1", 1400, *flags)
    if path := os.environ.get("RL_ZOO_PATH"):
        flags = ("--algo=ppo", "--env=CartPole-v1", "-n=10240", "--eval-freq=5000", "--seed=0")
        yield "RL Zoo", Job(10_240, ("-m", "rl_zoo3.train", *flags), variables={"PYTHONPATH": path})
    yield "PettingZoo loop", Job(15_000, code=_PETTINGZOO_LOOP)
    sizes = {"Market": 5000, "Summary": 500, "Cart": 80_000, "Drone": 80_000, "Spring": 40_000}
    for name, steps in (sizes | {"Heat": 200}).items():
        code = _STYLE_LOOP.format(env=f"slow_envs.{name}()", steps=steps)
        yield name, Job(steps, code=code, variables={"PYTHONPATH": str(ROOT)})


def _fixed(name, job, finding, scratch):
    """Return the job with a finding's fix applied, or None if the fix is to change the machine."""
    code = finding["code"]
    match finding["id"]:
        case "thread-oversubscription":
            return job.with_variables(**thread_limits(1))
        case "distribution-checks":
            return job.with_variables(PYTHONOPTIMIZE="1")
        case "allocation-churn":
            assignments = finding["fix"].split("`")[1].split()
            return job.with_variables(**dict(each.split("=") for each in assignments))
        case "framework-overhead" if name == "RL Zoo":
            return replace(job, arguments=("-m", "paceline.sb3", *job.arguments))
        case "framework-overhead":
            code = f"env_id, steps = {job.env_id!r}, {job.steps}\n{code}"
            return replace(job, code=code, arguments=(), variables={})
        case "wrapper-overhead" if "RecordEpisodeStatistics" in code:
            drop = (
                "import gymnasium\ngymnasium.wrappers.RecordEpisodeStatistics = lambda env: env\n"
            )
            code = drop + _RUN_SCRIPT.format(module=job.arguments[1])
            return replace(job, code=code, arguments=job.arguments[2:])
        case "numpy-on-scalars" if name == "PettingZoo loop":
            _rewrite_package("mpe2", code, scratch)
            return job.with_variables(PYTHONPATH=str(scratch))
        case "numpy-on-scalars" | "pandas-in-step":
            env = "Spring(np)" if name == "Spring" else f"rewritten_env({name!r}, {code!r})"
            return replace(job, code=_STYLE_LOOP.format(env=f"slow_envs.{env}", steps=job.steps))
    return None


def _rewrite_package(package, code, scratch):
    """Copy an installed package to `scratch`, and apply each block of a finding's code to it."""
    folder = scratch / package
    shutil.copytree(Path(find_spec(package).origin).parent, folder, dirs_exist_ok=True)
    for block in code.split("\n\n"):
        [path] = folder.rglob(block.partition(":")[0].rpartition("/")[2])
        source, _ = slow_envs.rewrite(path.read_text(), block)
        path.write_text(f"{source}\nimport math, statistics\n")


def _gain(job, fixed, first_profile, rounds):
    ratios = []
    for number in range(rounds):
        before = job.profile() if number else first_profile
        ratios.append(before["steps_per_s"] / fixed.profile()["steps_per_s"])
    return 1 - statistics.median(ratios)


def run(only, rounds):
    print(f"\n{'Programs and their findings':<34}{'estimate':>10}{'gain':>8}")
    for name, job in _jobs():
        if only not in name:
            continue
        profile = job.profile()
        yield verdict(
            f"  {name}: {profile['steps']:,} steps of {job.steps:,}", profile["steps"] == job.steps
        )
        for finding in profile["findings"]:
            with tempfile.TemporaryDirectory() as scratch:
                fixed = _fixed(name, job, finding, Path(scratch))
                gain = None if fixed is None else _gain(job, fixed, profile, rounds)
            text = f"    {finding['id']:<30}{finding['share'] or 0:>10.0%}"
            if gain is None:
                print(f"{text}   not raced", flush=True)
                continue
            is_close = gain / _LIMIT_FACTOR <= finding["share"] <= gain * _LIMIT_FACTOR
            yield verdict(f"{text}{gain:>8.0%}", is_close)
