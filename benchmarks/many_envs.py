"""Hundreds and thousands of CartPoles: Gymnasium's in NumPy, envpool's, and gymnax's under rejax.

rejax needs an older gymnax and JAX than SBX does, so REJAX_PYTHON names a Python that has it.
"""

import json
import os
import subprocess
from pathlib import Path

from benchmarks import trainers
from benchmarks.harness import Program, median, race, verdict

_SIZES = {"n_steps": 32, "batch_size": 2048, "n_epochs": 2, "net_arch": [64, 64]}
_STEPS = 256 * 32 * 256


def numpy_cartpoles(n_envs, seed):
    return trainers.paceline("CartPole-v1", _STEPS, seed, n_envs=n_envs, vectorized=True, **_SIZES)


def envpool_cartpoles(n_envs, seed):
    import envpool

    pool = envpool.make_gymnasium("CartPole-v1", num_envs=n_envs, seed=seed)
    return trainers.paceline(pool, _STEPS, seed, n_envs=n_envs, **_SIZES)


def rejax(n_envs, seed):
    work = json.dumps({"n_envs": n_envs, "seed": seed, "steps": _STEPS, **_SIZES})
    script = Path(__file__).with_name("rejax_side.py")
    return json.loads(subprocess.check_output([os.environ["REJAX_PYTHON"], script, work]))


def run(only, rounds):
    if only in (name := "CartPole (256, 32/2048/2, 64x64) against rejax"):
        contenders = {
            "paceline": [Program(numpy_cartpoles, {"n_envs": 256})],
            "paceline on envpool": [Program(envpool_cartpoles, {"n_envs": 256})],
            "rejax": [
                Program(rejax, {"n_envs": 256}, "every core"),
                Program(rejax, {"n_envs": 256}, "1 core", {"REJAX_CORES": "1"}),
            ],
        }
        yield race(name, contenders, rounds, peer="rejax", floor=1.4, goal=2.5)
    if only in (name := "The share of bookkeeping"):
        print(f"\n{name}")
        for n_envs in (256, 1024, 4096):
            programs = [
                Program(numpy_cartpoles, {"n_envs": n_envs, "seed": n}) for n in range(rounds)
            ]
            runs = [program.run() for program in programs]
            shares = [each["shares"] for each in runs]
            parts = ", ".join(f"{phase} {median(shares, phase):.1%}" for phase in shares[0])
            text = f"  {n_envs:>5} environments: {median(runs, 'rate'):,.0f} steps/s; {parts}"
            yield verdict(f"{text}; limit 10%, goal 5%", median(shares, "other") <= 0.1)
