"""Whole training against the peers, at equal settings."""

from pathlib import Path

from benchmarks import trainers
from benchmarks.harness import Program, at_each_thread_count, race


def work(env, steps, n_envs=1, n_steps=2048, batch_size=64, n_epochs=10, net_arch=(64, 64), **more):
    sizes = {"n_envs": n_envs, "n_steps": n_steps, "batch_size": batch_size, "n_epochs": n_epochs}
    return {"env": env, "steps": steps, **sizes, "net_arch": net_arch, **more}


def title(arguments):
    network = "x".join(map(str, arguments["net_arch"]))
    sizes = "{n_envs}, {n_steps}/{batch_size}/{n_epochs}".format(**arguments)
    prefix = "One minibatch: " if arguments.get("per_minibatch") else ""
    return f"{prefix}{arguments['env']} ({sizes}, {network}), {arguments['steps']:,} steps"


# The work, the peer that the targets refer to, the floor and the goal.
ROWS = [
    (work("CartPole-v1", 20_480), "SB3", 20, 50),
    (work("CartPole-v1", 81_920, 8, 128, 256, 4), "SB3", 7, 10),
    (work("HalfCheetah-v5", 20_480), "SB3", 8, 11),
    (work("HalfCheetah-v5", 40_960, 16, 256, 512, 10, (256, 256)), "SB3", 1.5, 2),
    (work("Pendulum-v1", 20_480, 8, 128, 256, 10, (32,), per_minibatch=True), "SB3", 25, 50),
    (work("Pendulum-v1", 40_960), "rl-tools", 1.0, 1.5),
]


def run(only, rounds):
    for arguments, peer, floor, goal in ROWS:
        if only not in title(arguments):
            continue
        contenders = {"paceline": [Program(trainers.paceline, arguments)]}
        if max(arguments["net_arch"]) <= 64:  # Which gets one thread by default.
            on_two = {**arguments, "threads": 2}
            contenders["paceline, threads=2"] = [Program(trainers.paceline, on_two)]
        if peer == "SB3":
            contenders["SB3"] = at_each_thread_count(trainers.sb3, arguments)
        else:
            contenders["rl-tools"] = at_each_thread_count(
                trainers.rl_tools, arguments, **best_blas()
            )
        contenders["SBX"] = [Program(trainers.sbx, arguments)]
        unit = "minibatches/s" if arguments.get("per_minibatch") else "steps/s"
        if unit == "steps/s":
            contenders["bare environment"] = [Program(trainers.bare, arguments)]
        yield race(
            title(arguments), contenders, rounds, peer=peer, floor=floor, goal=goal, unit=unit
        )


def best_blas():
    """OpenBLAS does not recognise every CPU with AVX-512, and then falls back to slow kernels."""
    cpuinfo = Path("/proc/cpuinfo")
    has_avx512 = cpuinfo.exists() and "avx512f" in cpuinfo.read_text()
    return {"OPENBLAS_CORETYPE": "SkylakeX"} if has_avx512 else {}
